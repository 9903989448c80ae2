"""Finds the tensors in the description of a torch.save pickle, and names them by their keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.readers.arrays.pickles import Global, Object, Reference

MOST_NESTING = 200
MOST_OBJECTS = 2_000_000  # Counted each time that one is referred to.
_LONGEST_KEY = 500

_STORAGE_DTYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt8": "int8",
    "QInt32": "int32",  # Any other kind counts its size in bytes.
}
_TENSOR = "torch._utils._rebuild_tensor"
_TYPED_TENSOR = f"{_TENSOR}_v3"  # Its storage is plain bytes.
_PLAIN = frozenset(
    {f"{m}.{n}" for m in ("builtins", "__builtin__") for n in ("list", "dict", "set", "frozenset")}
    | {"collections.OrderedDict", "collections.defaultdict", "torch.Size", "_codecs.encode"}
)
_MODULE_TABLES = ("_modules", "_parameters", "_buffers")  # A state dict leaves these out of a name.


class Storage(NamedTuple):
    key: str
    dtype: str
    size: int


class Tensor(NamedTuple):
    storage: Storage
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    flags: frozenset[str]  # "neg" and "conj" are views that PyTorch has not yet carried out.


class Opaque(NamedTuple):
    maker: str
    holds_numbers: bool  # If so, its health is unknown.


class Contents:
    """`found` has each tensor and opaque object under its key, in the order of the file."""

    def __init__(self, top: Any) -> None:
        self.found: list[tuple[str, Tensor | Opaque]] = []
        self.storages: dict[str, Storage] = {}
        self._entered: set[int] = set()
        self._visits = 0
        try:
            self._visit(top, "", 0, None)
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            raise DamageError("its pickle describes a tensor wrongly") from error

    def _visit(self, node: Any, key: str, depth: int, owner: str | None) -> None:
        """`owner` is the maker of the opaque object that the node is part of."""
        self._visits += 1
        if depth > MOST_NESTING or self._visits > MOST_OBJECTS:
            raise DamageError(
                f"it nests over {MOST_NESTING} deep, or holds over {MOST_OBJECTS:,} objects"
            )
        if isinstance(node, Reference):
            self._storage(node)
            self.found.append((key, Opaque(owner or "torch.Storage", holds_numbers=True)))
        elif isinstance(node, Object) and (tensor := self._tensor(node)):
            self.found.append((key, tensor))
        elif isinstance(node, Object) and node.maker.startswith("numpy."):
            self.found.append((key, Opaque("NumPy object", _is_float_array(node))))
        elif id(node) not in self._entered:
            if isinstance(node, Object) and node.maker not in _PLAIN and owner is None:
                owner = node.maker
                self.found.append((key, Opaque(owner, holds_numbers=False)))
            self._entered.add(id(node))
            for name, child in _children(node):
                if type(child) in (Object, Reference, tuple):
                    name = "" if owner and name in _MODULE_TABLES else name
                    self._visit(child, ".".join(filter(None, (key, name))), depth + 1, owner)
            if owner is None:  # Inside an object, whose parts refer to each other, once is enough.
                self._entered.remove(id(node))

    def _tensor(self, node: Object) -> Tensor | None:
        maker, arguments = node.maker, node.arguments
        for _ in range(2):  # A parameter may wrap a subclass, which wraps the tensor.
            if maker.startswith("torch._utils._rebuild_parameter"):
                maker, arguments = arguments[0].maker, arguments[0].arguments
            elif maker.startswith("torch._tensor._rebuild_from_type"):
                maker, arguments = arguments[0].name, arguments[2]
        if not maker.startswith(_TENSOR):
            return None
        reference, offset, shape, strides, *rest = arguments
        storage = self._storage(reference)
        dtype = rest.pop(2).name.removeprefix("torch.") if maker == _TYPED_TENSOR else storage.dtype
        if len(shape) != len(strides) or not all(map(_is_count, (offset, *shape, *strides))):
            raise ValueError(maker)
        metadata = rest[2].entries if len(rest) > 2 and rest[2] else []
        flags = frozenset(name for name, is_set in metadata if is_set and type(name) is str)
        return Tensor(storage, dtype, offset, tuple(shape), tuple(strides), flags)

    def _storage(self, reference: Reference) -> Storage:
        _, kind, key, _, count, *view = reference.id
        if type(key) is not str or not _is_count(count) or any(view):
            raise ValueError("storage")
        dtype = _STORAGE_DTYPES.get(kind.name.rpartition(".")[2].removesuffix("Storage"), "uint8")
        return self.storages.setdefault(key, Storage(key, dtype, count))._replace(dtype=dtype)


def _is_float_array(node: Object) -> bool:
    """A NumPy scalar is a plain number, and an array of integers can hold no NaN."""
    if node.maker.endswith((".scalar", ".dtype")):
        return False
    parts = node.state if type(node.state) is tuple else node.arguments
    dtypes = [part for part in parts if isinstance(part, Object) and part.maker == "numpy.dtype"]
    return not any(dtype.arguments[0][:1] in "biuSU" for dtype in dtypes)


def _is_count(number: Any) -> bool:
    return type(number) is int and 0 <= number < 1 << 63


def _children(node: Any) -> Iterator[tuple[str, Any]]:
    if type(node) is tuple:
        yield from ((str(number), child) for number, child in enumerate(node))
    elif isinstance(node, Object):
        yield "", node.arguments
        yield from _children(tuple(node.elements))
        for number, (key, child) in enumerate(node.entries):
            yield _spelled(key) or f"#{number}", child
        yield "", node.state


def _spelled(key: Any) -> str:
    if isinstance(key, Global):
        key = key.name
    return str(key)[:_LONGEST_KEY] if isinstance(key, str | float) or _is_count(key) else ""
