"""The tensor formatter: NumPy's `repr`, made lazy and fast, behind tfdbg's API.

digits -> words -> layout -> body turn elements into lines. `format_tensor` and the `pt` command
put a heading and a summary above that body.
"""

from tfdbg_cli.text.tensor.body import BEGIN_INDICES_KEY, OMITTED_INDICES_KEY, TensorText
from tfdbg_cli.text.tensor.formatter import format_tensor, locate_tensor_element, tensor_heading
from tfdbg_cli.text.tensor.highlight import HighlightOptions, count_matches, parse_ranges
from tfdbg_cli.text.tensor.summary import numeric_summary, summary_lines

__all__ = [
    "BEGIN_INDICES_KEY",
    "OMITTED_INDICES_KEY",
    "HighlightOptions",
    "TensorText",
    "count_matches",
    "format_tensor",
    "locate_tensor_element",
    "numeric_summary",
    "parse_ranges",
    "summary_lines",
    "tensor_heading",
]
