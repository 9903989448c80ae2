"""Columns line up on a terminal, in any script."""

import pytest

from tfdbg_cli.text.captions import flowed
from tfdbg_cli.text.table import Table
from tfdbg_cli.text.width import shortened, width_of

WIDTHS = {"loss": 4, "损失": 4, "e\u0301": 1, "หนัก": 3, "हुं": 1}


@pytest.mark.parametrize(("text", "columns"), [*WIDTHS.items(), ("\x1b", 4)])
def test_width(text, columns):
    assert width_of(text) == columns


def test_a_table_pads_by_columns_and_not_by_characters():
    table = Table.of(["name", "x"], [[text, "|"] for text in WIDTHS])
    assert table.slice(1, table.num_lines()).lines == [
        f"{text}{' ' * (4 - columns)}  |" for text, columns in WIDTHS.items()
    ]


def test_lines_are_filled_by_columns():
    assert [line.text for line in flowed(["损失", "损失", "a"], 8)] == ["损失", "损失 a"]


def test_a_wide_character_is_never_cut_in_half():
    assert [shortened("损失函数", width) for width in (4, 5, 8)] == ["损…", "损失…", "损失函数"]
