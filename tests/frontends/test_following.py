"""--follow from the command line and in the UI, on a clock that only the pauses move."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from tests.frontends.screens import Screen
from tests.readers.growth import EVENT_FILES, GrowingCopy
from tfdbg_cli import open_dump
from tfdbg_cli.analysis import guard
from tfdbg_cli.commands.interpreter import run_line
from tfdbg_cli.commands.result import Display
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model import progress
from tfdbg_cli.readers.v2 import growing

TRACES = EVENT_FILES[1]


@pytest.fixture
def job(case, tmp_path, monkeypatch):
    """`job(name)` is a v2 dump with no events yet. Each pause does the next of its `work`."""
    monkeypatch.setattr(growing, "RECORDS_TO_SETTLE", 200)

    def start(name):
        fixture, _, variant = name.partition("/")
        copy = GrowingCopy(case(fixture).folder / (variant or "dump"), tmp_path / "dump")
        copy.work, copy.seconds = [], 0.0
        copy.write_program()

        def pause(_):
            copy.seconds += 0.25
            assert copy.seconds < 1000
            if copy.work:
                copy.work.pop(0)()

        monkeypatch.setattr(Session, "pause", pause)
        monkeypatch.setattr(time, "monotonic", lambda: copy.seconds)
        return copy

    return start


def write_gradually(copy, parts, up_to=1.0):
    events = copy.names(*EVENT_FILES)
    shares = np.linspace(0, up_to, parts + 1)[1:]
    copy.work += [lambda share=share: copy.grow_by_share(events, share) for share in shares]


def write_records(copy, suffix, counts, extra=0):
    (name,) = copy.names(suffix)
    ends = [*copy.record_starts(name), len(copy.contents[name])]
    copy.work += [lambda count=count: copy.grow(name, ends[count] + extra) for count in counts]


@pytest.mark.parametrize("command", ["check", "why"])
@pytest.mark.parametrize("variant", ["eager_health", "function_values"])
def test_it_stops_at_the_first_fault(cli, job, command, variant):
    copy = job(f"why_nan_batch/{variant}")
    write_gradually(copy, 200)
    outcome = cli(copy.target, command, "--follow", "--json")
    assert copy.work, "the job had not ended"
    copy.finish()
    expected = cli(copy.target, command, "--json")
    assert (outcome.code, outcome.err) == (expected.code, "")
    assert outcome.json["verdict"] == "fault"
    assert outcome.json["causes"][0]["id"] == expected.json["causes"][0]["id"]


def test_a_nan_whose_consumer_is_still_to_come_is_no_fault(cli, job):
    copy = job("why_discarded_branch/eager_health")
    write_records(copy, ".execution", [1, 1, 2, 4])
    assert cli(copy.target, "check", "--follow", "--timeout", 10).code == 0
    assert copy.seconds == 10


def test_but_is_one_if_the_writer_stays_quiet(cli, job):
    copy = job("why_discarded_branch/eager_health")
    write_records(copy, ".execution", [1])
    assert cli(copy.target, "check", "--follow").code == 1
    assert guard.QUIET < copy.seconds < guard.LONG_QUIET + 1


def test_a_writer_that_stalls_behind_its_usual_mask_raises_no_alarm(cli, job):
    copy = job("v2_benign_mask")
    copy.finish()
    rows = [row for row in open_dump(copy.target) if row.id % 2 == 0]
    second_mask = [row.id // 2 for row in rows if row.name == "masked:0"][1]
    shutil.rmtree(copy.target)
    copy = job("v2_benign_mask")
    write_records(copy, TRACES, [second_mask + 1], extra=20)
    outcome = cli(copy.target, "check", "--follow", "--timeout", 60, "--json")
    assert (outcome.code, outcome.json["causes"]) == (3, [])
    assert copy.seconds >= 60


def test_a_mask_in_every_step_costs_only_the_last_steps(cli, job, monkeypatch):
    judged, diagnose = [], guard.diagnose
    monkeypatch.setattr(guard, "diagnose", lambda dump: judged.append(dump) or diagnose(dump))
    copy = job("why_where_mask/function_health")
    (name,) = copy.names(TRACES)
    copy.contents[name] *= 2000  # The function is called again and again.
    write_gradually(copy, 37)
    assert cli(copy.target, "check", "--follow", "--timeout", 20).code == 0
    assert judged[-1].parts[0].table.at("step", -1) == 1999
    assert len(judged) > 30 and max(dump.step_count for dump in judged[-25:]) < 100


def test_a_fault_behind_a_loss_scale_is_caught(cli, job):
    copy = job("why_loss_scale_stuck/eager_health")
    write_gradually(copy, 40)
    assert cli(copy.target, "check", "--follow").code == 1


@pytest.mark.parametrize(("timeout", "code"), [(5, 0), (30, 3)])
def test_a_half_written_record_is_lost_only_once_its_writer_is_silent(cli, job, timeout, code):
    copy = job("why_healthy_training/eager_health")
    write_records(copy, ".execution", range(400, 800, 20), extra=7)
    outcome = cli(copy.target, "check", "--follow", "--timeout", timeout)
    assert outcome.code == code
    assert ("cut short" in outcome.out + outcome.err) == bool(code)


def half_written(job):
    copy = job("why_healthy_training/eager_health")
    write_records(copy, ".execution", [700], extra=7)
    copy.work.pop()()
    return copy


def test_each_command_of_a_batch_says_how_far_its_verdict_holds(job):
    copy = half_written(job)
    session = Session(str(copy.target), follow=True)

    def answers():
        return [run_line(session, line).result for line in ("check", "why", "info")]

    for result in answers():
        assert result.document(Display(100)).slice(0, 1).lines[0].startswith("HEALTHY  so far")
    assert (answers()[0].exit_code, answers()[0].json()["so_far"]) == (0, True)
    copy.seconds += 3
    assert [result.json()["verdict"] for result in answers()] == ["unknown"] * 3
    copy.finish()
    session.refresh()
    assert answers()[0].exit_code == 0


def test_the_screen_takes_back_healthy_when_the_writer_falls_silent(job, monkeypatch):
    copy = half_written(job)
    monkeypatch.setattr(Session, "pause", lambda _: (time.sleep(0.01), progress.checkpoint()))
    screen = Screen(copy.target, follow=True)
    assert "HEALTHY so far" in " ".join(str(screen).split())
    copy.seconds += 3
    screen.until(lambda screen: "records are missing" in screen)
    screen.app.jobs.close()


def test_strict_stops_at_a_warning(cli, job):
    copy = job("why_replaced_overflow/eager_health")
    write_gradually(copy, 3)
    assert cli(copy.target, "check", "--follow", "--strict").code == 1
    assert cli(copy.target, "check", "--follow", "--timeout", 10).code == 0


@pytest.mark.parametrize("options", [[], ["-f", "has_inf_or_nan"], ["--step", "20:30"]])
def test_lt_lists_each_row_once_as_it_comes(cli, job, options):
    copy = job("why_nan_batch/function_health")
    write_gradually(copy, 50)
    outcome = cli(copy.target, "lt", *options, "--follow", "--timeout", 20, "--json")
    updates = [json.loads(line)["tensors"] for line in outcome.out.splitlines()]
    assert len(updates) > 1
    expected = cli(copy.target, "lt", *options, "--json").json["tensors"]
    assert sorted(row["id"] for rows in updates for row in rows) == sorted(
        r["id"] for r in expected
    )


def test_lt_has_one_heading_and_ends_at_its_limit(cli, job):
    copy = job("why_nan_batch/eager_health")
    write_gradually(copy, 20)
    lines = cli(copy.target, "lt", "--follow", "--limit", 300).out.splitlines()
    assert sum(line.lstrip().startswith("@") for line in lines) == 300
    assert 1 <= len(lines) - 300 <= 2  # A column may be added, once there are iterations.
    assert copy.work


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pt x --follow", "--follow is for check, why, lt and info"),
        ("lt -s size --follow", "cannot sort"),
        ("lt --step -1 --follow", "no last step"),
        ("why loss --follow", "takes no TENSOR"),
        ("check --nonsense --follow", "--nonsense"),
        ("check --timeout 1", "only together with --follow"),
        ("check --follow --timeout nan", "nan"),
        ("check --follow --timeout 0", "no dump appeared"),
    ],
)
def test_refusals_come_before_any_waiting(cli, tmp_path, arguments, message):
    outcome = cli("--dump_dir", tmp_path / "absent", *arguments.split())
    assert outcome.code == 2
    assert message in outcome.err.splitlines()[-1]


@pytest.mark.parametrize("keys", ["", "T", "B"])
def test_the_screen_keeps_up_and_the_selection_stays(case, tmp_path, keys):
    copy = GrowingCopy(case("why_nan_batch").folder / "function_health", Path(tmp_path, "dump"))
    copy.write_program()
    copy.grow_by_share(copy.names(*EVENT_FILES), 0.5)
    screen = Screen(copy.target, follow=True).press(*keys, *["down"] * 30, "up", "up")
    assert "FAULT" not in screen and "problem" not in screen
    row, line = screen.row, screen.app.home.list.cursor - screen.app.home.list.top
    copy.finish()
    screen.until(lambda screen: "FAULT" in screen)
    assert "43 steps" in screen
    if keys == "B":
        assert row is None and screen.row.health == "bad"
    else:
        assert screen.row.id == row.id and screen.row.part is not row.part
        assert screen.app.home.list.cursor - screen.app.home.list.top == line
    screen.app.jobs.close()
