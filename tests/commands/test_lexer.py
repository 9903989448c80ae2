import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.commands import lexer

texts = st.text(" \t\"'`[](){}>=#\\a1", max_size=12) | st.text()


def words_of(line):
    return [word.text for word in lexer.split(line).words]


@given(st.lists(texts, max_size=4))
def test_quoted_words_come_back_and_never_redirect(words):
    line = lexer.split(lexer.join(*words))
    assert ([word.text for word in line.words], line.unclosed) == (words, None)
    assert lexer.take_redirect(line.words)[1] is None


@given(texts)
def test_any_text_splits_into_words_that_lie_in_order(text):
    bounds = [bound for word in lexer.split(text).words for bound in (word.start, word.end)]
    assert [0, *bounds, len(text)] == sorted([0, *bounds, len(text)])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pt a:0[1, :] -r [[0, 1], [2, 3]]", ["pt", "a:0[1, :]", "-r", "[[0, 1], [2, 3]]"]),
        ("lt --where \"name == 'a b'\"", ["lt", "--where", "name == 'a b'"]),
        (r"lt -n dense_\d+  # layers", ["lt", "-n", r"dense_\d+"]),
        ("pt a#1", ["pt", "a#1"]),
        ("lt --where max>=1", ["lt", "--where", "max>=1"]),
    ],
)
def test_words(line, words):
    assert words_of(line) == words


@pytest.mark.parametrize(
    ("line", "redirect"),
    [
        *((line, ("f", False)) for line in ("lt > f", "lt >f", "lt> f", "lt>f")),
        ("lt >> 'my file'", ("my file", True)),
        ("lt --where max>0.5", None),
        ("lt --where 'a > b'", None),
        ("lt > '1'", ("1", False)),
    ],
)
def test_redirects(line, redirect):
    assert lexer.take_redirect(lexer.split(line).words)[1] == redirect
