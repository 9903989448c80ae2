"""Eager executions as a graph: a row per output, edges from tensor ids, and names for the ops."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfdbg_cli.model.builder import GraphBuilder, Interned
from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.graph import NO_OUTPUT
from tfdbg_cli.model.source import Frame
from tfdbg_cli.model.statistics import Columns
from tfdbg_cli.model.table import UNKNOWN, Stored, narrowed, occurrences, scatter
from tfdbg_cli.readers.tensorflow.tensors import DTYPES
from tfdbg_cli.readers.v2.events import Events
from tfdbg_cli.readers.v2.functions import Function, Functions
from tfdbg_cli.readers.v2.history import History
from tfdbg_cli.readers.v2.stacks import Stacks, frame_ids

SCOPE = "eager"

_FLOATS = [DTYPES.index(f"float{bits}") for bits in (16, 32, 64)]
_CALL = re.compile(r"__(?:inference|forward|backward)_(?P<name>.*?)(_\d+)?")
# These take a handle, to a variable or the like, as their first input.
_USES_HANDLE = re.compile(
    r".*VariableOp|Resource.*|TensorList(?!From|Reserve|Scatter|Split).*|Optional(Has|Get)Value"
    r"|IteratorGetNext.*|MakeIterator"
)


class Inputs(NamedTuple):
    """Those of all executions, end to end."""

    owners: Array
    ids: Array
    rows: Array  # The row that made each, or -1 if it came from outside.


class Executions:
    """Arrays by execution, unless their names say otherwise."""

    _places: Array  # By row, as are the tensors. Both are known once `rows` has been called.
    _tensors: Array

    def __init__(self, events: Events, stacks: Stacks, functions: Functions) -> None:
        self._events, self._functions = events, functions
        self._templates = events.templates
        self._types = [str(template.type) for template in self._templates]
        self._stacks = [stacks.number(t.location) for t in self._templates]
        self._own_frames = [stacks.own_frames(stack) for stack in self._stacks]
        self._roles = [stacks.role(stack) for stack in self._stacks]
        self._inner_frames = [stacks.inner_frames(stack) for stack in self._stacks]
        self.callees = [self._callee(template) for template in range(len(self._templates))]
        self.templates = self._column(events.records, "template")
        self.times = events.records.get("time", np.empty(0))
        self.is_call = self.are(_CALL)

        input_owners, input_ids = self._ids(events.inputs)
        output_owners, output_ids = self._ids(events.outputs)
        self._output_counts = np.bincount(output_owners, minlength=len(self))
        # An op without outputs still gets a row, since it may write to a variable.
        row_counts = np.maximum(self._output_counts, 1)
        self._first_rows = np.cumsum(row_counts) - row_counts
        self.row_owners = np.repeat(np.arange(len(self)), row_counts)
        self._row_has_output = self._output_counts[self.row_owners] > 0
        self._row_ids = np.full(len(self.row_owners), UNKNOWN)
        self._row_ids[self._row_has_output] = output_ids
        self.inputs = Inputs(input_owners, input_ids, self._producers(input_owners, input_ids))

    def __len__(self) -> int:
        return len(self.templates)

    def sites(self, numbers: Interned[object]) -> Array:
        """A function is one site wherever it is called from; an op is its type and its code."""
        return self._sites(numbers, self._inner_frames)

    def _sites(self, numbers: Interned[object], places: Sequence[object]) -> Array:
        keys = [
            self._title(template) if _CALL.fullmatch(op_type) else (op_type, places[template])
            for template, op_type in enumerate(self._types)
        ]
        return self._by_execution([numbers[key] for key in keys])

    def callee(self, execution: int) -> Function | None:
        return self.callees[int(self.templates[execution])]

    def floats(self, execution: int) -> list[int]:
        """The slots that are known to be floats which no filter excluded."""
        stored = self._events.tensors
        if "stored" not in stored:
            return []
        own = stored["record"] == self._events.records["record"][execution]
        if np.count_nonzero(own) != self._output_counts[execution]:
            return []  # There are handles among them, so the slots are unknown.
        own &= stored["stored"] != Stored.NOTHING
        if "dtype" in stored:  # The modes that do not say it cover only floats.
            own &= np.isin(stored["dtype"], _FLOATS)
        return list(stored["ordinal"][own].tolist())

    def first_frame_ids(self) -> set[str]:
        return set(frame_ids(self._templates[self.templates[0]].location)) if len(self) else set()

    def rows(
        self, steps: Array, places: Array, graph: GraphBuilder, history: History
    ) -> tuple[Columns, Array, Array]:
        """The columns; then each row's number of inputs, and all inputs as edge targets.

        `places` says where in the part each row will stand.
        """
        if not len(self):
            return {}, np.empty(0, np.int8), np.empty(0, np.int8)
        if history.scope is None:
            history.scope = graph.add_scope(SCOPE)
        owners, scope = self.row_owners, history.scope
        ops, first_runs = self._name_ops(steps, graph, scope, history)
        slots = np.arange(len(owners)) - self._first_rows[owners]
        slots[~self._row_has_output] = NO_OUTPUT
        width = int(slots.max()) + 2
        keys, codes = np.unique(ops[owners] * width + slots + 1, return_inverse=True)
        numbers = [graph.tensors[key // width, key % width - 1] for key in keys.tolist()]
        self._places, self._tensors = places, np.array(numbers)[codes]
        columns = {
            "tensor": self._tensors,
            "hidden": (~self._row_has_output).astype(np.int8),
            "step": steps[owners],
            "time": self.times[owners],
            "bytes": self._events.records["bytes"][owners],
            "device": self._devices(slots),
        }
        self._enter_values(columns)

        targets, input_tensors = self._edges(graph, scope, history)
        counts = np.bincount(self.inputs.owners, minlength=len(self))
        starts = np.cumsum(counts) - counts
        for op, run in first_runs.items():
            graph.inputs[op] = input_tensors[starts[run] : starts[run] + counts[run]].tolist()
        row_counts = counts[owners]
        shifts = np.repeat(starts[owners] - (np.cumsum(row_counts) - row_counts), row_counts)
        return columns, row_counts, targets[np.arange(len(shifts)) + shifts]

    def enter_outputs(self, history: History) -> None:
        """So that later executions find the rows that these made."""
        if len(self):
            made = self._row_has_output
            history.add_outputs(self._row_ids[made], self._places[made], self._tensors[made])

    def _name_ops(
        self, steps: Array, graph: GraphBuilder, scope: int, history: History
    ) -> tuple[Array, dict[int, int]]:
        """The op of each execution, and the first execution of each op that is new.

        An op is the nth of its type in a visit to a line, so it is the same in every step. A line
        reached by several call paths in a step has ops for each. Coming back to it is an iteration.
        A library's ops also go by its own lines, so that its setup does not shift their numbers.
        Calls of a function from several lines, or of several traces, are ops that share a name.
        """
        paths, sites = Interned[tuple[Frame, ...]](), Interned[object]()
        path = self._by_execution([paths[frames] for frames in self._own_frames])
        lines, variants = [frames[-1:] for frames in self._own_frames], Interned[object]()
        site = self._sites(sites, list(zip(lines, self._roles, strict=True)))
        variant = self._by_execution([variants[k] for k in zip(self._types, lines, strict=True)])
        visit = np.cumsum(
            np.concatenate([[0], (path[1:] != path[:-1]) | (steps[1:] != steps[:-1])])
        )
        ordinal = occurrences(site, visit)
        route = _arrival_order(site, path, steps)
        namesake = (route * len(sites) + site) * (int(ordinal.max()) + 1) + ordinal
        keys = namesake * len(variants) + variant
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        ops, first_runs = np.empty(len(firsts), np.int64), {}
        titles, site_keys = list(map(self._title, range(len(self._templates)))), list(sites)
        order = np.argsort(firsts)
        traits = (
            column[firsts[order]].tolist() for column in (self.templates, route, site, ordinal)
        )
        for code, template, arrival, place, nth in zip(order.tolist(), *traits, strict=True):
            name_key, op_type = (arrival, site_keys[place], nth), self._types[template]
            if name_key not in history.names:
                title, taken = titles[template], history.namesakes[titles[template]]
                history.names[name_key] = f"{title}_{taken}" if taken else title
                history.namesakes[title] += 1
            op_key = name_key, op_type, lines[template]
            if (op := history.ops.get(op_key)) is None:
                op = history.ops[op_key] = graph.add_op(history.names[name_key], op_type, scope)
                graph.stacks[op], first_runs[op] = self._stacks[template], int(firsts[code])
            ops[code] = op
        self._link_callees(ops[codes], graph)
        return ops[codes], first_runs

    def _link_callees(self, ops: Array, graph: GraphBuilder) -> None:
        """Calls from one line may run several traces of a function."""
        calls = np.flatnonzero(self.is_call)
        for op, template in dict.fromkeys(
            zip(ops[calls].tolist(), self.templates[calls].tolist(), strict=True)
        ):
            scopes = graph.callees.setdefault(op, [])
            if (callee := self.callees[template]) and callee.scope not in scopes:
                graph.callees[op] = [*scopes, callee.scope]  # A fork shares the old list.

    def _title(self, template: int) -> str:
        if call := _CALL.fullmatch(self._types[template]):
            return re.sub(r"^__backward_(.*)_\d+$", r"\1_backward", call["name"])
        frames = self._own_frames[template]
        function = frames[-1].function if frames else ""
        return (f"{function}/" if function.isidentifier() else "") + self._types[template]

    def _callee(self, template: int) -> Function | None:
        if graph_id := self._templates[template].graph_id:
            return self._functions.function(graph_id)
        # Under a gradient tape, a call does not say which graph it runs.
        if not (call := _CALL.fullmatch(self._types[template])):
            return None
        named = [f for f in self._functions.by_id.values() if f.name == call["name"]]
        return named[0] if len(named) == 1 else None

    def _producers(self, owners: Array, ids: Array) -> Array:
        if not len(self._row_ids):
            return np.empty(0, np.int64)
        order = np.argsort(self._row_ids, kind="stable")
        rows = order[np.searchsorted(self._row_ids[order], ids) % len(order)]
        is_found = (self._row_ids[rows] == ids) & (self.row_owners[rows] < owners)
        return np.where(is_found, rows, UNKNOWN)

    def _edges(self, graph: GraphBuilder, scope: int, history: History) -> tuple[Array, Array]:
        """For each input, its target and its tensor.

        Each tensor from outside becomes one Placeholder, numbered by its first use.
        """
        targets, tensors = history.producers(self.inputs.ids)
        is_near = (targets < 0) & (self.inputs.rows >= 0)
        rows = self.inputs.rows[is_near]
        targets[is_near], tensors[is_near] = self._places[rows], self._tensors[rows]
        is_outside, known = targets < 0, history.outsiders
        ids, firsts, codes = np.unique(
            self.inputs.ids[is_outside], return_index=True, return_inverse=True
        )
        new = [id for id in ids[np.argsort(firsts)].tolist() if id not in known]
        names = [f"additional_input_{len(known) + number}" for number in range(len(new))]
        ops = graph.add_ops(names, ["Placeholder"] * len(names), scope)
        known.update(zip(new, [graph.tensors[op, 0] for op in ops], strict=True))
        tensors[is_outside] = np.array(list(map(known.__getitem__, ids.tolist())), np.int64)[codes]
        targets[is_outside] = ~tensors[is_outside]
        return targets, tensors

    def _enter_values(self, columns: Columns) -> None:
        stored = dict(self._events.tensors)
        columns["withheld"] = self._row_has_output.astype(np.int8)
        if not stored:
            return
        owners = np.searchsorted(self._events.records["record"], stored.pop("record"))
        slots = stored.pop("ordinal").astype(np.int64)
        counts = np.bincount(owners, minlength=len(self))
        uneven = np.flatnonzero((counts > 0) & (counts < self._output_counts))
        if len(uneven):
            firsts = np.searchsorted(self.inputs.owners, np.flatnonzero(self.are(_USES_HANDLE)))
            handles = set(self.inputs.ids[firsts[firsts < len(self.inputs.ids)]].tolist())
            starts = np.searchsorted(owners, uneven).tolist()
            for run, start in zip(uneven.tolist(), starts, strict=True):
                count = counts[run]
                slots[start : start + count] = self._slots_with_values(run, count, handles)
        fits = slots < self._output_counts[owners]
        rows = (self._first_rows[owners] + slots)[fits]
        columns["withheld"][rows] = 0
        fitting = {name: column[fits] for name, column in stored.items()}
        scatter(fitting, rows, columns, len(self.row_owners))

    def _slots_with_values(self, run: int, count: int, handles: set[int]) -> list[int]:
        """Handles leave no tensor in the record, and the record does not say which they are."""
        first = self._first_rows[run]
        ids = self._row_ids[first : first + self._output_counts[run]].tolist()
        slots = [slot for slot, id in enumerate(ids) if id not in handles]
        slots = slots if len(slots) >= count else list(range(len(ids)))
        returns_handle_first = self._types[self.templates[run]].startswith("TensorList")
        return slots[-count:] if returns_handle_first else slots[:count]

    def _devices(self, slots: Array) -> Array:
        known = self._functions.devices
        devices = [
            [known.get(id, UNKNOWN) for id in t.device_ids] or [UNKNOWN] for t in self._templates
        ]
        counts = np.array(list(map(len, devices)))
        templates = self.templates[self.row_owners]
        places = (np.cumsum(counts) - counts)[templates] + np.clip(slots, 0, counts[templates] - 1)
        return np.asarray(np.concatenate(devices)[places])

    def _ids(self, table: Columns) -> tuple[Array, Array]:
        """The execution that each id belongs to, and the ids."""
        records = self._column(self._events.records, "record")
        return np.searchsorted(records, self._column(table, "record")), self._column(table, "id")

    def are(self, pattern: re.Pattern[str]) -> Array:
        """Which executions have a type that matches."""
        return self._by_execution([bool(pattern.fullmatch(op_type)) for op_type in self._types]) > 0

    def _by_execution(self, by_template: list[int] | list[bool]) -> Array:
        return np.asarray(np.array(by_template, np.int64)[self.templates])

    @staticmethod
    def _column(table: Columns, name: str) -> Array:
        return table.get(name, np.empty(0)).astype(np.int64)


def _arrival_order(sites: Array, paths: Array, steps: Array) -> Array:
    """Numbers the call paths that reach each site, in each step, as they first arrive."""
    _, routes = np.unique(narrowed(sites * (int(paths.max()) + 1) + paths), return_inverse=True)
    _, firsts, codes = np.unique(
        steps.astype(np.int64) * (int(routes.max()) + 1) + routes,
        return_index=True,
        return_inverse=True,
    )
    order = np.argsort(firsts)
    numbers = np.empty(len(firsts), np.int64)
    numbers[order] = occurrences(sites[firsts[order]], steps[firsts[order]])
    return np.asarray(numbers[codes])
