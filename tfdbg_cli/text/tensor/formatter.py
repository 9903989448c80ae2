"""A whole tensor as text, with tfdbg's signatures."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfdbg_cli.model.dtypes import Array
from tfdbg_cli.model.view import TensorView
from tfdbg_cli.text.rich import (
    FontAttr,
    RichLine,
    RichTextLines,
    rich_text_lines_from_rich_line_list,
)
from tfdbg_cli.text.tensor.body import (
    BEGIN_INDICES_KEY,
    METADATA_KEY,
    OMITTED_INDICES_KEY,
    ArrayText,
    Metadata,
    Selector,
)
from tfdbg_cli.text.tensor.highlight import HighlightOptions
from tfdbg_cli.text.tensor.summary import numeric_summary
from tfdbg_cli.text.tensor.words import printing

# A last part that is not a slot, such as a debug op. The colons of a slice divide nothing.
_SUFFIXED = re.compile(r"([^\[]*):(?!\d+(?:\[|$))([^:\[]*(?:\[.*)?)")


def tensor_heading(
    label: str | None,
    dtype_name: str | None,
    shape: Sequence[int] | str | None,
    tally: str = "",
) -> RichTextLines:
    """The lines of label, dtype and shape, less any that is None.

    `tally` follows the label. It comes from `HighlightOptions.tally`.
    """
    lines: list[RichLine | str] = []
    if label is not None:
        name = RichLine(label, "bold")
        if parts := _SUFFIXED.fullmatch(label):
            name = RichLine(parts[1], "bold") + ":" + RichLine(parts[2], "yellow")
        lines.append('Tensor "' + name + f'": {tally}'.rstrip())
    if dtype_name is not None:
        lines.append(f"  dtype: {dtype_name}")
    if shape is not None:
        lines.append(f"  shape: {shape if isinstance(shape, str) else tuple(shape)}")
    return rich_text_lines_from_rich_line_list(lines)


def format_tensor(
    tensor: object,
    tensor_label: str | None,
    include_metadata: bool = False,
    auxiliary_message: RichTextLines | None = None,
    include_numeric_summary: bool = False,
    np_printoptions: Mapping[str, Any] | None = None,
    highlight_options: HighlightOptions | None = None,
) -> RichTextLines:
    """A heading, the auxiliary message, a summary, and the values as NumPy prints them.

    Each line of values is annotated with the indices of its first element. `np_printoptions` are
    those of `np.set_printoptions`, and apply to this call only. Anything but a NumPy array or
    scalar is shown as its label and its `repr`.
    """
    if not isinstance(tensor, np.ndarray | np.generic):
        label = [] if tensor_label is None else [f'Tensor "{tensor_label}":', ""]
        return RichTextLines(label + repr(tensor).split("\n"))
    array = np.asanyarray(tensor)
    metadata = (str(array.dtype), array.shape) if include_metadata else (None, None)
    text = tensor_heading(tensor_label, *metadata)
    if text.lines:
        text.append("")
    if auxiliary_message:
        text.extend(auxiliary_message)
    if include_numeric_summary:
        text.append("Numeric summary:")
        text.extend(numeric_summary(array))
        text.append("")
    if highlight_options is None:
        text.extend(_values(array, np_printoptions or {}, []))
        return text
    # The criterion sees the whole array, so it may compare an element with the others.
    hits = np.broadcast_to(highlight_options.criterion(array), array.shape).astype(bool).ravel()
    style = (lambda _, positions: hits[positions], highlight_options.font_attr)
    text.extend(_values(array, np_printoptions or {}, [style]))
    text.lines[0] += " " + highlight_options.tally(int(hits.sum()), array.size)
    return text


def _values(
    array: Array, changes: Mapping[str, Any], styles: list[tuple[Selector, FontAttr]]
) -> RichTextLines:
    with printing(np.get_printoptions(), **changes):
        options: dict[str, Any] = dict(np.get_printoptions())
        # These have layouts of their own, in which we cannot tell where an element is.
        own_repr = type(array).__repr__ is not np.ndarray.__repr__ or options.get("override_repr")
        if own_repr or options["legacy"] == "1.13" or options["edgeitems"] < 1:
            return RichTextLines(repr(array).split("\n"))
    body = ArrayText(TensorView.of(array), options, styles)
    return body.slice(0, body.num_lines())


def locate_tensor_element(formatted: RichTextLines, indices: Sequence[Any]) -> tuple[Any, ...]:
    """Where an element is in a formatted tensor: `(is_omitted, row, start_col, end_col)`.

    `is_omitted` says that the row is an ellipsis. The columns are None if the element is not shown.
    An ascending list of index lists gives four lists.
    """
    metadata = formatted.annotations.get(METADATA_KEY)
    if not isinstance(metadata, Metadata):
        raise AttributeError("tensor_metadata is not available in annotations.")
    is_batch = len(indices) > 0 and np.ndim(indices[0]) > 0
    locations = metadata.text.locate_all(indices if is_batch else [indices])
    top = _top_row(formatted, metadata.text)
    found = [(omitted, top + row, start, end) for omitted, row, start, end in locations]
    return tuple(map(list, zip(*found, strict=True))) if is_batch else found[0]


def _top_row(formatted: RichTextLines, body: ArrayText) -> int:
    """Where the body starts, even if lines were since added above it or cut from it."""
    for row, note in formatted.annotations.items():
        if isinstance(row, int) and isinstance(note, dict):
            indices = note.get(BEGIN_INDICES_KEY, note.get(OMITTED_INDICES_KEY))
            if indices is not None:
                return row - body.locate(indices).row
    return formatted.num_lines() - body.num_lines()  # A scalar has no indices.
