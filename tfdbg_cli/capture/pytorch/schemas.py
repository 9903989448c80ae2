"""What each op reads and writes, worked out once from its schema."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tfdbg_cli.capture.journal import Arguments
from tfdbg_cli.capture.pytorch.algebra import AFFINE
from tfdbg_cli.capture.pytorch.runs import Run

_LONGEST_LIST, _LONGEST_TEXT = 64, 200  # Of an argument that is recorded.
_PLAIN = frozenset({bool, int, float})

# These compute nothing, and leave each element where it was.
_IDLE = re.compile(
    r"aten\.(detach_?|alias|_conj|_neg_view|set_|resize_(as_)?|record_stream|_local_scalar_dense"
    r"|_efficientzerotensor|is_\w+|sym_\w+)|prim\..*|profiler\..*"
)
_OVERWRITES = re.compile(
    r"aten\.(_foreach_)?(zero|fill|copy|uniform|normal|bernoulli|random|exponential|geometric"
    r"|cauchy|log_normal)_"
)
_READS_ONLY_SHAPE = re.compile(r"aten\.(\w+_like|new_(empty\w*|zeros|ones|full))")
_KEEPS_ELEMENTS = re.compile(
    r"aten\.(view|_unsafe_view|_reshape_alias|t|transpose|permute|(un)?squeeze|expand|detach)_?"
)
_SAME_ORDER = re.compile(r"aten\.(view|_unsafe_view|_reshape_alias|(un)?squeeze|detach)_?")
_OVER_LISTS = re.compile(r"aten\._(foreach_\w+|amp_foreach_\w+|fused_(adam|sgd|adagrad)\w*)")
# It fills one rank's share of a blank buffer, and returns that share and the buffer.
_PACKS_SHARD = "fsdp.all_gather_copy_in"
_KEEPS_STATISTICS = re.compile(r"backward|elemt|no_training|no_update|functional")


class Use(NamedTuple):
    is_read: bool
    is_written: bool


_READ, _UPDATE = Use(is_read=True, is_written=False), Use(is_read=True, is_written=True)
_OVERWRITE, _NONE = Use(is_read=False, is_written=True), Use(is_read=False, is_written=False)


class Schema:
    func: Any  # Held, since it is known by its id.
    call: Callable[..., Any]  # The same, without its wrapper in Python.

    @classmethod
    def of(cls, func: Any) -> Schema:
        if isinstance(func, torch._ops.HigherOrderOperator):
            schema = cls.opaque("higher_order", func.__name__)
        else:
            namespace, _, name = func._schema.name.partition("::")
            schema = cls(namespace, name, func._schema.arguments, is_view=_is_view(func))
        schema.func = func
        schema.call = func._op if type(func) is torch._ops.OpOverload else func
        return schema

    @classmethod
    def opaque(cls, namespace: str, name: str) -> Schema:
        """An op that runs other ops out of sight."""
        return cls(namespace, name, [], is_opaque=True)

    def __init__(
        self,
        namespace: str,
        name: str,
        declared: Sequence[Any],
        *,
        is_view: bool = False,
        is_opaque: bool = False,
    ) -> None:
        self.name, self.type = name, f"{namespace}.{name}"
        self.is_view, self.is_opaque = is_view, is_opaque
        self._names = [argument.name for argument in declared]
        self._uses = {argument.name: self._use_of(argument) for argument in declared}
        # PyTorch leaves out what is at its default. Later pairs take the place of these.
        self._defaults: Arguments = tuple(
            (argument.name, _as_argument(argument.default_value))
            for argument in declared
            if argument.has_default_value() and argument.default_value is not None
        )
        self.is_idle = bool(_IDLE.fullmatch(self.type))
        self.is_entry = self.name == "lift_fresh"  # A tensor made from Python or NumPy data.
        self.is_collective = "c10d" in namespace or name == "shard_dim_alltoall"
        self.fills_first_result_only = self.type == _PACKS_SHARD
        self.is_uninitialized = is_uninitialized(self.type)
        self.is_in_place = name.endswith("_")
        self.may_not_wait = "non_blocking" in self._names
        self.may_be_foreseen = self.is_uninitialized or bool(AFFINE.fullmatch(self.type))
        self.keeps_elements = bool(_KEEPS_ELEMENTS.fullmatch(self.type))
        self.keeps_order = bool(_SAME_ORDER.fullmatch(self.type))
        self.is_over_lists = bool(_OVER_LISTS.fullmatch(self.type))
        self.checks_gradients = self.name == "_amp_foreach_non_finite_check_and_unscale_"
        self.updates_scale = self.name == "_amp_update_scale_"
        # Batch and instance norm write these without declaring it.
        self.tracks = "running_mean" in self._names and not _KEEPS_STATISTICS.search(self.name)
        self._is_special = self.is_opaque or self.is_over_lists or self.tracks

    def named(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._names, args, strict=False), **kwargs)

    def runs(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Run]:
        """One, or one for each element of the lists of a `foreach` or fused op."""
        if not self._is_special:
            pairs = zip(self._names, args)  # noqa: B905, since a keyword triples its cost.
            return [self._run((*pairs, *kwargs.items()) if kwargs else pairs, self._uses)]
        if self.is_opaque:
            return [Run(list(tensors_in([args, list(kwargs.values())])), [])]
        given, uses = self.named(args, kwargs), self._uses
        if self.tracks and given.get("training", given.get("use_input_stats", True)):
            uses = {**uses, "running_mean": _UPDATE, "running_var": _UPDATE}
        if not self.is_over_lists:
            return [self._run(given.items(), uses)]
        if "grads" in given and given.get("grad_scale") is None:  # Nothing to unscale.
            uses = {**uses, "grads": _READ}
        lists = {name: value for name, value in given.items() if type(value) is list}
        flags = {n: v for n, v in given.items() if n not in lists and uses[n] is _UPDATE}
        shared = {name: value for name, value in given.items() if name not in flags}
        runs = []
        for i in range(len(args[0])):
            own = {name: values[i] if values else None for name, values in lists.items()}
            runs.append(self._run((shared | own).items(), uses, i))
        return [*runs, self._run(flags.items(), uses)] if flags else runs

    def _run(
        self, given: Iterable[tuple[str, Any]], uses: dict[str, Use], element: int | None = None
    ) -> Run:
        operands: list[Tensor] = []
        targets: list[Tensor] = []
        arguments = self._defaults
        for name, value in given:
            if type(value) in _PLAIN:
                arguments += ((name, value),)
            elif isinstance(value, Tensor):
                is_read, is_written = uses[name]
                if is_read:
                    operands.append(value)
                if is_written:
                    targets.append(value)
            elif type(value) is list and (tensors := [v for v in value if isinstance(v, Tensor)]):
                is_read, is_written = uses[name]
                operands += tensors * is_read
                targets += tensors * is_written
            elif value is not None:
                arguments += ((name, _as_argument(value)),)
        return Run(operands, targets, arguments, element)

    def _use_of(self, argument: Any) -> Use:
        is_self = argument.name == "self"
        if is_self and _READS_ONLY_SHAPE.fullmatch(self.type):
            return _NONE
        if self.type == _PACKS_SHARD and argument.name == "all_gather_output":
            return _NONE
        if not (argument.alias_info and argument.alias_info.is_write):
            return _READ
        if argument.is_out or (is_self and _OVERWRITES.fullmatch(self.type)):
            return _OVERWRITE
        return _UPDATE


def is_uninitialized(op_type: str) -> bool:
    return op_type.startswith(("aten.empty", "aten.new_empty"))


def _is_view(func: Any) -> bool:
    """Under inference mode this includes ops such as `to`, which only sometimes give a view."""
    is_undeclared = func._schema.name in ("aten::_unsafe_view", "aten::unsafe_split")
    return bool(func.is_view) or is_undeclared or torch.Tag.inplace_view in func.tags


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _as_argument(value: Any) -> Any:
    """Something short that can be hashed and written as JSON."""
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, list | tuple):
        return tuple(map(_as_argument, value[:_LONGEST_LIST]))
    if isinstance(value, str | complex | torch.dtype | torch.device | torch.layout):
        return str(value).removeprefix("torch.")[:_LONGEST_TEXT]
    return str(value) if isinstance(value, torch.memory_format) else type(value).__name__
