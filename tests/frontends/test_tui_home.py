"""The home page: the verdict, the list, the tabs, and moving between rows."""

import re
import shutil

import numpy as np
import pytest

from tests.frontends.screens import LOOP, NAN_LOSS, Screen
from tfdbg_cli import open_dump

CAUSE = ("loss/log:0", 5)


@pytest.fixture
def screen():
    return Screen(NAN_LOSS)


def listed(screen):
    return list(screen.app.home.list.selection.rows)


def test_it_opens_on_the_verdict_with_the_first_bad_element_of_the_cause(cli):
    screen = Screen(NAN_LOSS, (80, 24))
    assert cli(NAN_LOSS, "why").out.splitlines()[0] in screen.lines[1]
    assert screen.selected == CAUSE
    assert screen.status == "[3, 1] = -inf"
    assert "2 -inf" in screen.styled("cursor")[-1]


def test_an_input_shows_the_element_that_was_fed_in(screen):
    screen.press("<")
    assert screen.selected == ("classifier/probabilities:0", 5)
    assert screen.status == "[3, 1] = 0.0"


def test_several_consumers_are_offered_in_a_menu(screen):
    assert "Consumers of loss/log:0" in screen.press(">")
    assert screen.press("esc").selected == CAUSE
    assert screen.press(">", "enter").selected == ("loss/weighted:0", 5)
    assert screen.press("!", ">").click("gradient_tape/loss/Mul:0").row.op_type == "Mul"
    assert screen.row.name == "gradient_tape/loss/Mul:0"


def test_steps_keep_the_tensor_and_the_element(screen):
    before = open_dump(NAN_LOSS).find("loss/log:0", step=4)[0].value()[3, 1]
    assert screen.press("[").selected == ("loss/log:0", 4)
    assert screen.status == f"[3, 1] = {before!s}"
    assert screen.press(*"]]]]").selected == ("loss/log:0", 7)
    assert screen.message == "loss/log:0 has no later step."


def test_without_steps_the_same_keys_walk_a_loop():
    screen = Screen(LOOP).run("pt drain/Less:0 -n 0")
    assert [screen.press(key).row.iteration for key in "]}}{["] == [1, 2, 3, 2, 1]


def test_next_bad_visits_every_bad_row_in_order_and_goes_round(screen):
    bad = [row.id for row in open_dump(NAN_LOSS) if row.health == "bad"]
    screen.press("g")
    assert [screen.press("n").row.id for _ in bad] == bad
    assert screen.press("n").row.id == bad[0]
    assert "round the end" in screen.message
    assert screen.press("N").row.id == bad[-1]


def test_rows_of_unknown_health_are_never_called_clean(case):
    screen = Screen(case("v2_function_shape").dump)
    assert "UNKNOWN" in screen.lines[1]
    assert "could not be judged" in screen.press("n").message
    assert "not judged" in screen.press("B").lines[-3]


def test_the_filter_narrows_as_it_is_typed_and_keeps_the_selection(screen):
    screen.press("f", *"LOSS/ log")
    assert {row.name for row in listed(screen)} == {"loss/log:0"}
    assert screen.selected == CAUSE
    assert screen.press("up", "enter").selected == ("loss/log:0", 4)
    assert len(listed(screen.press("esc"))) == 361


def test_an_abandoned_filter_leaves_no_trace(screen):
    before = screen.text
    assert "No tensors" in screen.press("f", *"zzz")
    assert screen.press("esc").text == before


def test_the_filter_takes_a_condition(screen, cli):
    screen.press("f", *"max >")
    assert "cannot read the condition" in screen.message
    screen.press(*" 30", "enter")
    expected = cli(NAN_LOSS, "lt", "--where", "max > 30", "--json").json["tensors"]
    assert [row.id for row in listed(screen)] == [row["id"] for row in expected] != []


def test_going_to_a_hidden_row_lifts_the_filter_and_back_restores_it(screen):
    screen.press("B")
    assert {row.health for row in listed(screen)} == {"bad"}
    assert len(listed(screen.press("<"))) == 361
    assert "probabilities" in screen.styled("cursor")[-1]
    assert len(listed(screen.press("backspace"))) == 84


def test_a_heading_sorts_and_then_reverses(screen):
    names = sorted(row.name for row in listed(screen))
    assert [row.name for row in listed(screen.click("name"))] == names
    assert [row.name for row in listed(screen.click("name↑"))] == names[::-1]


def test_sorting_by_a_statistic_shows_it(screen):
    screen.press("S").click("max_abs").press("R")
    assert "max_abs↓" in screen
    assert screen.row.field("max_abs") == np.nanmax(open_dump(NAN_LOSS).rows.numbers("max_abs"))


def test_the_tree_rolls_health_up(screen):
    rows = [row for row in open_dump(NAN_LOSS) if row.name.startswith("attention/")]
    line = next(line for line in screen.press("T").lines if "+ attention/" in line)
    assert line.split()[3:6] == [str(len(rows)), str(sum(r.health == "bad" for r in rows)), "bad"]
    assert screen.selected == CAUSE
    assert "weighted:0" not in screen.press("left", "left")
    assert "weighted:0" in screen.press("enter")
    assert screen.press("n", "n").selected == ("loss/weighted:0", 5)


def test_search_selects_matching_rows_until_it_is_left(screen):
    assert screen.press("g").run("/^Soft").selected == ("attention/softmax:0", 0)
    assert screen.press("n").selected == ("classifier/probabilities:0", 0)
    assert screen.run("/").selected == ("attention/softmax:0", 1)
    assert screen.run("/softmax").styled("match")[0] == "softmax"
    assert screen.press("esc", "n").row.health == "bad"


def test_each_tab_follows_the_selection(screen):
    assert f"{screen.row.summary().mean:.4g}" in screen.press("2")
    assert f"▸@{screen.row.id} " in screen.press("3")
    assert f"▸@{screen.press('[').row.id} " in screen
    assert "┌ classifier/probabilities:0" in screen.press("4")
    assert "log = tf.math.log(" in screen.press("5").styled("resting")[-1]
    assert '"loss"' in screen.styled("green")
    assert "weighted = " in screen.press("j").styled("resting")[-1]


def test_at_80_columns_the_tabs_keep_health_and_pictures_in_view():
    screen = Screen(NAN_LOSS, (80, 24))
    assert "12 nan" in screen.press("3").text.partition("▸@")[2]
    assert "Histogram" in screen.press("2") and "›" not in screen  # noqa: RUF001
    assert "Heatmap" in screen.press("tab").run("/Heat")


def test_a_tall_screen_shows_the_line_of_code_at_once():
    screen = Screen(NAN_LOSS, (120, 40))
    assert "log = tf.math.log(" in screen and "-81.7369" in screen
    assert "-81.7369" not in screen.click("log = tf.math.log(")


def test_links_walk_the_graph_without_leaving_its_tab(screen):
    screen.press("4", "tab", "up", "enter")
    assert screen.selected == ("classifier/probabilities:0", 5)
    assert "▸classifier/probabilities:0" in screen
    assert screen.click("loss/log:0", -1).selected == CAUSE


def test_a_row_without_a_value_shows_what_is_held(case):
    screen = Screen(case("v2_function_full_health").dump, (140, 30))
    assert "No value is stored" in screen
    assert "has no stored value" in screen.run("@[0]").message


def test_statistics_in_place_of_a_value_fit_a_small_screen(case):
    screen = Screen(case("v1_numeric_summary").dump, (80, 24)).run("pt scores:0")
    assert re.search(r"min +\S+ +max +\S+ ", screen.text) and "No value is stored" in screen


def test_the_labels_of_runs_do_not_crowd_out_a_history(case):
    screen = Screen(case("v1_wrapper_runs").dump, (80, 24)).press("3")
    assert re.search(r"id +step +min +health", screen.text)


def test_the_summary_does_not_repeat_a_long_title():
    screen = Screen(NAN_LOSS, (80, 60)).press("<", "2")
    assert "Heatmap" in screen and "float32 (4, 3)" not in screen


def test_the_footer_offers_only_what_the_dump_can_do(screen):
    arrays = Screen(NAN_LOSS.with_name("two-runs"))
    for hint in ("<> in/out", "[] step"):
        assert hint in screen and hint not in arrays


def test_filters_fit_the_title_of_a_narrow_list():
    screen = Screen(NAN_LOSS, (80, 24))
    assert "Tensors  -n loss -t Log ─" in screen.run("lt -n loss -t Log")
    assert "… ─┐┌" in screen.run("lt -n gradient_tape/classifier/logits")


def test_help_is_laid_out_for_the_pane():
    text = Screen(NAN_LOSS, (80, 50)).run("help lt").text
    condition = text[text.index("A condition") : text.index("finite elements")]
    assert all(len(line.strip("│┃ ")) > 50 for line in condition.splitlines()[:-1])


def test_back_and_forward_keep_every_position(screen):
    screens = [screen.press("page down", "tab", "up").text]
    screens.append(screen.run("ps train.py").press("page down", "down").text)
    screens.append(screen.run("pt @20").text)
    assert [screen.run("prev").text for _ in range(2)] == screens[1::-1]
    assert "first screen" in screen.run("prev").message
    assert [screen.run("next").text for _ in range(2)] == screens[1:]


def test_the_mouse_selects_scrolls_and_turns_tabs(screen):
    assert screen.click("loss/sum:0").selected == ("loss/sum:0", 5)
    assert "first bad at" in screen.click("History")
    line = screen.app.home.list.cursor
    screen.console.turn_wheel(10, 10, 1)
    assert screen.app.home.list.cursor == line + 3
    screen.console.click(screen.places("┃")[0][0], 3)
    assert "Maximum:0" in screen


def test_damage_is_announced_in_the_header(case_copy):
    dump = case_copy("v2_function_full_health").dump
    traces = next(dump.glob("*.graph_execution_traces"))
    traces.write_bytes(traces.read_bytes()[:-5])
    assert traces.name[-22:] in Screen(dump, (300, 30)).click("problem")


def test_steps_stay_in_their_run(tmp_path):
    for run in "ab":
        shutil.copytree(NAN_LOSS, tmp_path / run)
    screen = Screen(tmp_path).press(*"]]]]")
    assert (screen.row.run, screen.row.step) == ("a", 7)
    assert (screen.press("}").row.run, screen.row.step) == ("b", 0)
