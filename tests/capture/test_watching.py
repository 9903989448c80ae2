"""`tfdbg_cli.record` with NumPy arrays alone, and the disk budget."""

import errno
import math

import ml_dtypes
import numpy as np
import pytest

import tfdbg_cli
from tfdbg_cli.capture import journal, writer
from tfdbg_cli.capture.options import bytes_recorded
from tfdbg_cli.model.fingerprint import fingerprint
from tfdbg_cli.model.table import Stored

GRID = np.arange(12, dtype=np.float32).reshape(3, 4) - 4


def run(folder, value_at, steps, **options):
    """Also gives the most that the folder ever held."""
    most = 0
    with tfdbg_cli.record(folder, quiet=True, **options) as recorder:
        for step in range(steps):
            recorder.watch("x", value_at(step))
            recorder.step()
            most = max(most, bytes_recorded(folder))
    return tfdbg_cli.open_dump(folder), max(most, bytes_recorded(folder))


def messages(dump):
    return [problem.message for problem in dump.problems]


@pytest.mark.parametrize(
    ("mode", "known"),
    [
        ("nan-inf", {}),
        ("norm", {"norm": math.sqrt(170)}),
        ("max-abs", {"max_abs": 7}),
        ("summary", {"min": -4, "max": 7, "mean": 1.5, "std": GRID.std(dtype=float)}),
    ],
)
def test_each_mode_keeps_its_measures(tmp_path, mode, known):
    row = run(tmp_path, lambda _: GRID, 1, mode=mode)[0]["x"]
    assert (row.health, row.dtype, row.shape, row.step) == ("ok", "float32", (3, 4), 0)
    assert {name: row.field(name) for name in known} == pytest.approx(known)
    assert (row.field("mean") is None) == (mode != "summary")
    assert "--mode full" in row.reason
    assert row.source.file == __file__


def test_the_fingerprint_is_of_the_row_major_order(tmp_path):
    table = run(tmp_path, lambda _: GRID.T, 1)[0].parts[0].table
    assert table.at("fingerprint", 0) == pytest.approx(fingerprint([GRID.T.ravel()]))


@pytest.mark.parametrize(
    "array",
    [GRID.T, GRID.astype(">f8"), GRID.astype(ml_dtypes.bfloat16), GRID > 0, GRID[:0], 2.5, [1j]],
)
def test_full_mode_keeps_values(tmp_path, array):
    value = run(tmp_path, lambda _: array, 2, mode="full")[0].find("x")[1].value()
    assert value.shape == np.shape(array)
    np.testing.assert_array_equal(value, array)


def test_what_is_no_array_of_numbers_is_skipped(tmp_path, cli):
    row = run(tmp_path, lambda _: {"a": 1}, 1)[0]["x"]
    assert (row.health, row.reason) == (None, "A dict is not an array of numbers.")
    assert cli(tmp_path, "check").code == 3


def test_a_bad_array_is_copied_before_the_program_changes_it(tmp_path, capsys):
    with tfdbg_cli.record(tmp_path) as recorder:
        recorder.watch("loss", array := np.array([1, np.nan]))
        array[:] = 0
    np.testing.assert_array_equal(tfdbg_cli.open_dump(tmp_path)["loss"].value(), [1, np.nan])
    verdict = capsys.readouterr().err
    assert verdict.startswith("FAULT")
    assert verdict.endswith(f"Open it with: tfdbg-cli {tmp_path}\n")


def test_an_exception_keeps_the_unfinished_step(tmp_path):
    with pytest.raises(KeyError), tfdbg_cli.record(tmp_path, quiet=True) as recorder:
        recorder.watch("x", GRID)
        raise KeyError
    assert len(dump := tfdbg_cli.open_dump(tmp_path)) == 1
    assert not dump.problems


def test_stop_on_fault(tmp_path):
    with pytest.raises(SystemExit) as stop:
        run(tmp_path, lambda step: np.inf if step == 2 else 0.0, 9, stop_on_fault=True)
    assert stop.value.code == 1
    assert tfdbg_cli.open_dump(tmp_path).step_count == 3


def test_a_step_that_never_ends_is_written_in_pieces(tmp_path):
    with tfdbg_cli.record(tmp_path, quiet=True, mode="nan-inf") as recorder:
        for _ in range(journal.MOST_ROWS_IN_MEMORY + 1):
            recorder.watch("x", True)
        assert len(recorder.journal.rows) == 1
    assert tfdbg_cli.open_dump(tmp_path).find("x")[-1].iteration == journal.MOST_ROWS_IN_MEMORY


def test_an_old_dump_is_replaced_only_when_asked_and_other_files_never(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, lambda _: GRID, 300, budget="100kB")
    with pytest.raises(tfdbg_cli.UserError, match="already holds a dump"):
        run(tmp_path, lambda _: GRID, 1)
    assert len(run(tmp_path, lambda _: GRID, 1, overwrite=True)[0]) == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_one_recording_at_a_time(tmp_path):
    with tfdbg_cli.record(tmp_path / "a", quiet=True):  # noqa: SIM117
        with pytest.raises(tfdbg_cli.UserError, match="already recording"):
            run(tmp_path / "b", lambda _: GRID, 1)


def test_a_long_healthy_run_stays_within_budget_and_healthy(tmp_path, cli):
    dump, most = run(tmp_path, lambda _: GRID, 2000, budget="100kB")
    assert 80_000 < most <= 100_000
    first, *_, last = dump.rows.values("step")
    assert last == 1999
    assert messages(dump) == [
        f"steps 0 to {first - 1} had to go for --budget; the ledger shows nothing new there"
    ]
    assert cli(tmp_path, "check").code == 0


def test_the_first_fault_outlives_the_steps_after_it(tmp_path, cli):
    dump, most = run(
        tmp_path, lambda step: GRID + (np.nan if step >= 500 else 0), 2000, budget="100kB"
    )
    assert most <= 100_000
    assert {499, 500, 1999} < set(dump.rows.values("step"))
    assert np.isnan(dump.find("x", step=500)[0].value()).all()
    assert cli(tmp_path, "--json", "check").json["causes"][0]["step"] == 500


def test_dropped_steps_that_were_not_measured_leave_the_verdict_unknown(tmp_path, cli):
    dump, _ = run(tmp_path, lambda step: GRID if step else "text", 1000, budget="100kB")
    assert "step 0 had to go for --budget, and held unmeasured tensors" in messages(dump)
    assert cli(tmp_path, "check").code == 3


def test_values_go_before_rows(tmp_path):
    dump, most = run(tmp_path, lambda _: np.ones(2000), 100, budget="200kB", mode="full")
    assert most <= 200_000
    assert dump.rows.values("step") == list(range(100))
    assert dump.rows[0].reason == "Its value was dropped to keep within --budget."
    assert dump.rows[99].value().sum() == 2000
    assert messages(dump)[0].startswith("the values of steps 0 to ")


def test_a_value_that_cannot_fit_is_reported(tmp_path):
    dump, most = run(tmp_path, lambda _: np.ones(100_000), 3, budget="200kB", mode="full")
    assert most < 20_000
    assert (dump.rows[0].stored, dump.rows[0].health) == (Stored.SUMMARY, "ok")
    assert messages(dump) == ["3 values did not fit within --budget"]


def test_ranks_share_the_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    dump, most = run(tmp_path, lambda _: GRID, 1000, budget="400kB")
    assert most <= 100_000
    assert dump.parts[0].rank == 3


def test_a_full_disk_costs_only_the_steps_after_it(tmp_path, monkeypatch, capsys, cli):
    append, room = writer.Writer._append, [30_000]

    def append_what_fits(self, name, pieces):
        data = b"".join(pieces)
        room[0] -= append(self, name, [data[: room[0]]])
        if not room[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        return len(data)

    monkeypatch.setattr(writer.Writer, "_append", append_what_fits)
    dump, _ = run(tmp_path, lambda _: GRID, 200)
    (complaint,) = capsys.readouterr().err.splitlines()
    assert complaint.endswith("No space left on device. The program goes on.")
    assert 0 < dump.step_count < 200
    assert f"stopped in step {dump.step_count + 1}" in complaint
    assert cli(tmp_path, "check").code == 3


def test_a_changed_byte_in_a_value_is_reported_and_costs_only_that_value(tmp_path, cli):
    run(tmp_path, lambda step: GRID + step, 2, mode="full")
    (path,) = tmp_path.glob("*.values")
    content = bytearray(path.read_bytes())
    content[GRID.nbytes + 5] ^= 1
    path.write_bytes(content)
    assert cli(tmp_path, "--json", "pt", "x", "--step", "0").json["values"] == GRID.tolist()
    refusal = cli(tmp_path, "pt", "x", "--step", "1")
    assert refusal.code == 2
    assert f"the value at byte {GRID.nbytes} fails its checksum" in refusal.err


def test_pt_gives_a_scalar_from_its_statistics(tmp_path, cli):
    run(tmp_path, lambda _: np.float32(0.75), 1)
    assert cli(tmp_path, "pt", "x").out.endswith("as its statistics give it: 0.75\n")
