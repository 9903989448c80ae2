"""A terminal debugger for traced tensors.

Names are imported on first use, so that the command starts quickly and a recorded program loads
only the recorder.
"""

from __future__ import annotations

import importlib

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfdbg_cli.capture.recorder import record as record
    from tfdbg_cli.model.dump import Dump as Dump
    from tfdbg_cli.model.errors import UserError as UserError
    from tfdbg_cli.model.rows import Row as Row
    from tfdbg_cli.readers.opening import open_dump as open_dump
    from tfdbg_cli.text.rich import MenuItem as MenuItem
    from tfdbg_cli.text.rich import RichLine as RichLine
    from tfdbg_cli.text.rich import RichTextLines as RichTextLines
    from tfdbg_cli.text.rich import regex_find as regex_find
    from tfdbg_cli.text.rich import wrap_rich_text_lines as wrap_rich_text_lines
    from tfdbg_cli.text.tensor import HighlightOptions as HighlightOptions
    from tfdbg_cli.text.tensor import format_tensor as format_tensor
    from tfdbg_cli.text.tensor import locate_tensor_element as locate_tensor_element
    from tfdbg_cli.text.tensor import numeric_summary as numeric_summary

_EXPORTS = {
    "capture.recorder": "record",
    "model.dump": "Dump",
    "model.errors": "UserError",
    "model.rows": "Row",
    "readers.opening": "open_dump",
    "text.rich": "MenuItem RichLine RichTextLines regex_find wrap_rich_text_lines",
    "text.tensor": "HighlightOptions format_tensor locate_tensor_element numeric_summary",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
