"""The names that the program has for its modules, parameters and optimizer state."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.parameter import is_lazy

from tfdbg_cli.capture.pytorch.memory import Memories, Variable
from tfdbg_cli.model.source import Owner, owner_of

# What DistributedDataParallel, torch.compile and their like put around the program's model.
_WRAPPED = frozenset({"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"})
_PARALLEL = frozenset({"DistributedDataParallel", "DataParallel"})


class Names:
    """Paths are those of `state_dict`. Any model after the first has its class as a prefix."""

    def __init__(self, memories: Memories) -> None:
        self._memories = memories
        self._paths: dict[int, tuple[weakref.ref[Module], str]] = {}
        self._roots = weakref.WeakValueDictionary[str, Module]()
        self._unnamed = 0

    def enter(self, module: Module, parent: str | None, frame: FrameType) -> str:
        """The path of a module that is being called. Its tensors may have moved since last time."""
        path = self._path_of(module)
        if path is None:
            holder = self._outermost_holder(module, frame)
            if has_state(holder) or holder is not module:
                self._adopt(holder, self._path_of(holder), parent)
            path = self._path_of(module)
        if path is None:  # It has nothing to tell it from others, and may be made anew each time.
            return _joined(parent, type(module).__name__)
        self._label_own(module, path)
        return path or type(module).__name__

    def adopt_optimizer(self, optimizer: Any, frame: FrameType) -> None:
        """Name its parameters by the models that hold them, or else by the program's variables."""
        unknown = {id(p): p for p in parameters_of(optimizer) if not self.variable(p)}
        if not unknown:
            return
        bound = list(_bindings(frame))
        models = [value for _, value in bound if issubclass(type(value), Module)]
        for model in sorted(filter(_is_built, models), key=lambda m: -len(list(m.modules()))):
            if any(id(p) in unknown and not self.variable(p) for p in model.parameters()):
                self._adopt(model, self._path_of(model), None)
        for name, value in bound:
            if id(value) in unknown:
                self._label(value, Variable(name, "Parameter", None, name))

    def label_state(self, optimizer: Any) -> list[tuple[Tensor, Variable]]:
        """Name whatever an optimizer holds, and give the state that had no name."""
        found = []
        for parameter in parameters_of(optimizer):
            if not self.variable(parameter) and _is_plain(parameter):
                name, self._unnamed = f"parameter_{self._unnamed}", self._unnamed + 1
                self._label(parameter, Variable(name, "Parameter", None, name))
            owner, state = self.variable(parameter), optimizer.state.get(parameter)
            for key, value in state.items() if owner and isinstance(state, dict) else ():
                if owner and isinstance(value, Tensor):
                    variable = Variable(f"{owner.name}.{key}", "Buffer", owner.module, owner.name)
                    if self._label(value, variable):
                        found.append((value, variable))
        return found

    def variable(self, tensor: Tensor) -> Variable | None:
        spot = self._memories.locate(tensor) if _is_plain(tensor) else None
        return spot.memory.variables.get(spot.geometry) if spot else None

    def _label(self, tensor: Tensor, variable: Variable) -> bool:
        spot = self._memories.locate(tensor) if _is_plain(tensor) else None
        return spot.memory.label(spot.geometry, variable) if spot else False

    def _label_own(self, module: Module, path: str) -> None:
        for kind, tensors in (("Parameter", module._parameters), ("Buffer", module._buffers)):
            for key, tensor in tensors.items():
                if tensor is not None and not self.variable(tensor):
                    name = _joined(path, key)
                    self._label(tensor, Variable(name, kind, path or type(module).__name__, name))

    def _path_of(self, module: Module) -> str | None:
        reference, path = self._paths.get(id(module), (None, None))
        return path if reference and reference() is module else None

    def _adopt(self, root: Module, prefix: str | None, parent: str | None) -> None:
        while type(root).__name__ in _PARALLEL and self._path_of(root) is None:
            wrapper, root = root, root.get_submodule("module")
            self._remember(wrapper, type(wrapper).__name__)
            prefix = self._path_of(root)
        if prefix is None:
            prefix = self._free_prefix(root, parent)
        for relative, module in root.named_modules():
            if self._path_of(module) is None:
                steps = [step for step in relative.split(".") if step not in _WRAPPED]
                self._remember(module, _joined(prefix, *steps))
            self._label_own(module, self._path_of(module) or "")

    def _remember(self, module: Module, path: str) -> None:
        paths, key = self._paths, id(module)
        paths[key] = (weakref.ref(module, lambda _: paths.pop(key, None)), path)

    def _free_prefix(self, root: Module, parent: str | None) -> str:
        stem = _joined(parent, type(root).__name__)
        is_first = "" not in self._roots and next(root.parameters(), None) is not None
        prefix, count = "" if is_first else stem, 0
        while prefix in self._roots:
            count += 1
            prefix = f"{stem}_{count}"
        self._roots[prefix] = root
        return prefix

    def _outermost_holder(self, module: Module, frame: FrameType | None) -> Module:
        """A method such as `generate` calls the parts of a model without calling the model."""
        holder = module
        while frame is not None:
            code = frame.f_code
            if code.co_argcount and code.co_varnames[0] == "self":
                owner = locals_of(frame).get("self")
                if _is_built(owner) and any(part is holder for part in owner.modules()):  # type: ignore[union-attr]
                    holder = owner  # type: ignore[assignment]
            frame = frame.f_back
        return holder


def has_state(module: Module) -> bool:
    return any(part._parameters or part._buffers for part in module.modules())


def parameters_of(optimizer: Any) -> list[Tensor]:
    return [p for group in getattr(optimizer, "param_groups", ()) for p in group["params"]]


def _is_plain(tensor: Tensor) -> bool:
    """Whether it has strided storage of its own."""
    is_subclass = type(tensor) not in (Parameter, Tensor)
    if is_subclass and (is_lazy(tensor) or hasattr(tensor, "__tensor_flatten__")):
        return False
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return not is_wrapped and torch._C._has_storage(tensor) and not tensor.is_nested


def _is_built(value: object) -> bool:
    return issubclass(type(value), Module) and "_modules" in vars(value)


def _joined(*steps: str | None) -> str:
    return ".".join(filter(None, steps))


def _bindings(frame: FrameType | None) -> Iterator[tuple[str, Any]]:
    """The variables of the program's running functions, innermost first."""
    while frame is not None:
        if owner_of(frame.f_code.co_filename) != Owner.FRAMEWORK:
            variables = locals_of(frame)
            yield from variables.items()
            yield from list(getattr(variables.get("self"), "__dict__", {}).items())
            yield from list(frame.f_globals.items())
        frame = frame.f_back


def locals_of(frame: FrameType) -> dict[str, Any]:
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # Before Python 3.13 the frame keeps the snapshot, and with it tensors that the program frees.
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_function and isinstance(snapshot, dict) and sys.getrefcount(snapshot) <= 3:
        for name in variables.keys() & {*frame.f_code.co_varnames, *frame.f_code.co_cellvars}:
            del snapshot[name]
    return variables
