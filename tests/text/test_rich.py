import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.text.rich import (
    REGEX_MATCH_LINES_KEY,
    MenuItem,
    RichLine,
    RichTextLines,
    regex_find,
    rich_text_lines_from_rich_line_list,
    wrap_rich_text_lines,
)


def sample():
    return RichTextLines(["one", "two"], {1: [(0, 2, "bold")]}, {0: "first", "whole": 1})


def contents(text):
    return text.lines, text.font_attr_segs, text.annotations


def test_lines_join_with_strings_on_either_side():
    link, middle = MenuItem("x", "pt x:0"), RichLine("b", "bad")
    line = "a" + middle + "c" + RichLine("de", [link, "bold"])
    assert (line.text, len(line)) == ("abcde", 5)
    assert line.font_attr_segs == [(1, 2, "bad"), (3, 5, [link, "bold"])]
    assert (middle.text, middle.font_attr_segs) == ("b", [(0, 1, "bad")])
    with pytest.raises(TypeError):
        middle + 1


def test_a_link_can_be_disabled():
    link = MenuItem("x", "pt x:0")
    assert (link.caption, link.content, link.type) == ("x", "pt x:0", "command")
    link.disable()
    assert not link.is_enabled()
    link.enable()
    assert link.is_enabled()


def test_styles_and_annotations_move_with_their_rows():
    text = sample()
    text.extend(text)
    text.prepend("top", [(0, 1, "dim")])
    text.append_rich_line(RichLine("end", "ok"))
    assert contents(text.slice(3, 9)) == (
        ["one", "two", "end"],
        {1: [(0, 2, "bold")], 2: [(0, 3, "ok")]},
        {0: "first", "whole": 1},
    )
    assert text.font_attr_segs[0] == [(0, 1, "dim")]


def test_deferred_annotations_cost_nothing_until_read():
    calls = []
    lazy = RichTextLines("lazy")
    lazy.annotate_later(lambda: calls.append(1) or {0: "late"})
    text = sample()
    text.extend(lazy)
    assert not calls
    assert text.annotations == text.annotations == {0: "first", 2: "late", "whole": 1}
    assert calls == [1]


def test_search_leaves_the_original_alone():
    text = sample()
    found = regex_find(text, "o", "red")
    assert found.font_attr_segs == {0: [(0, 1, "red")], 1: [(0, 2, "bold"), (2, 3, "red")]}
    assert found.annotations[REGEX_MATCH_LINES_KEY] == [0, 1]
    assert contents(text) == contents(sample())


@given(
    st.lists(st.lists(st.tuples(st.text("ab ", max_size=9), st.sampled_from([None, "ok", "bad"])))),
    st.integers(1, 12),
)
def test_wrapping_keeps_every_character_and_its_style(pieces, columns):
    def styled(text):
        return [
            (character, [attr for a, b, attr in text.font_attr_segs.get(row, ()) if a <= at < b])
            for row, line in enumerate(text.lines)
            for at, character in enumerate(line)
        ]

    lines = [sum((RichLine(*piece) for piece in line), RichLine()) for line in pieces]
    text = rich_text_lines_from_rich_line_list(lines, {row: row for row in range(len(lines))})
    wrapped, rows = wrap_rich_text_lines(text, columns)
    assert styled(wrapped) == styled(text)
    assert all(len(line) <= columns for line in wrapped.lines)
    assert [wrapped.lines[row] for row in rows] == [line[:columns] for line in text.lines]
    assert wrapped.annotations == {new: old for old, new in enumerate(rows)}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: RichTextLines(7),
        lambda: sample().slice(-1, 2),
        lambda: regex_find(sample(), "[", "red"),
        lambda: wrap_rich_text_lines(sample(), 0),
        lambda: wrap_rich_text_lines("text", 5),
    ],
)
def test_misuse_is_a_value_error(misuse):
    with pytest.raises(ValueError):
        misuse()


def test_a_file_gets_the_plain_text(tmp_path):
    sample().write_to_file(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "one\ntwo\n"
