import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.text.sparkline import sparkline


def test_bars_rise_with_the_values():
    assert sparkline(np.arange(8), 20).text == "▁▂▃▄▅▆▇█"
    assert sparkline(10.0 ** np.arange(8), 20).text == "▁▂▃▄▅▆▇█"


@pytest.mark.parametrize(("odd", "mark"), [(np.inf, "!"), (np.nan, "?"), (2, "█")])
def test_one_odd_value_in_a_million_stays_visible(odd, mark):
    values = np.ones(10**6)
    values[550_001] = odd
    assert sparkline(values, 10).text == f"▁▁▁▁▁{mark}▁▁▁▁"


@given(st.lists(st.floats()), st.integers(1, 12))
def test_any_values_fit_and_keep_their_worst(values, width):
    text = sparkline(np.array(values), width).text
    assert len(text) == min(len(values), width)
    assert ("!" in text) == np.isinf(values).any()
