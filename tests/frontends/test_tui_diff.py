import numpy as np
import pytest

from tests.frontends.screens import Screen


@pytest.fixture
def screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ramp = np.arange(3000.0).reshape(100, 30)
    spoiled = ramp.copy()
    spoiled[0, 1], spoiled[80, 20] = -7, -8
    np.savez("a", h0=ramp, h1=ramp, h2=ramp, h3=ramp)
    np.savez("b", h0=ramp, h1=spoiled, h2=ramp, h3=ramp.T)
    return Screen("a.npz").run("diff b.npz")


def test_the_report_comes_first_and_leads_to_the_pair(screen):
    assert "DIFFERENT  h1: the values differ" in screen
    screen.press("enter")
    assert "A: h1  float64" in screen
    assert "B: h1  float64" in screen
    assert screen.styled("marked") == ["1.0000", "-7.0000"]


@pytest.mark.parametrize("key", "n*")
def test_both_values_follow_one_cursor(screen, key):
    screen.press("3", key, key)
    assert "[80, 20] = 2420.0" in screen
    assert "[80, 20] = -8.0" in screen
    screen.press("]")
    assert screen.text.count("[80, 20] = 2420.0") == 2
    assert screen.styled("marked") == []


def test_the_list_goes_from_difference_to_difference(screen):
    assert "2 of 4" in screen.press("2")
    screen.press("n")
    assert "the shapes differ" in screen
    assert "(30, 100)" in screen
    assert "2 of 4" in screen.press("n")
    assert "1 of 4" in screen.click("h0")
    assert "3 of 4" in screen.press("/", *"h2", "enter")


@pytest.mark.parametrize("size", [(80, 24), (40, 10), (12, 4), (200, 60)])
def test_it_is_drawn_at_any_size_and_can_be_left(screen, size):
    screen.resize(*size)
    for tab in "123":
        screen.press(tab, "down", "right", "]")
    assert screen.press("q").app.page is screen.app.home
