"""Seeded damage to files of every format. It costs only what it hits, and is reported."""

import random

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.readers.helpers import checksum, cut, field, flip, framed, only, records_in, tensor_proto
from tfdbg_cli import open_dump
from tfdbg_cli.model.table import Stored

EVENT_FILES = ("execution", "graph_execution_traces")
V2_FILES = ("metadata", "source_files", "stack_frames", "graphs", *EVENT_FILES)


def damaged_versions(path, count):
    """Damages the file in turn. Yields the first offset that was hit, and whether it was cut."""
    sound, rng = path.read_bytes(), random.Random(path.name)
    for number in range(count):
        offset, is_cut = rng.randrange(len(sound)), number % 4 == 0
        cut(path, offset) if is_cut else flip(path, offset, 1 << rng.randrange(8))
        yield offset, is_cut
        path.write_bytes(sound)


def contents(dump):
    return [
        (row.time, row.health, row.stored == Stored.VALUE and row.value().tobytes()) for row in dump
    ]


def use_thoroughly(cli, path, tensor):
    """Any exception other than a UserError would come out of here."""
    commands = f"info\nlt -s std\npt {tensor} -n 0 -s -r [0,1]\n"
    for form in ([], ["--json"]):
        shown = cli(path, "--no-cache", "--keep-going", "--batch", "-", *form, stdin=commands)
        assert shown.code in (0, 2)


@pytest.mark.parametrize("suffix", V2_FILES)
def test_v2_damage_is_placed_and_costs_one_record(case_copy, suffix):
    path = only(f"*.{suffix}", case_copy("v2_function_full_tensor").dump)
    starts = [start for start, _ in records_in(path.read_bytes())]
    whole = contents(open_dump(path.parent, cache=False))
    for offset, is_cut in damaged_versions(path, 16):
        dump = open_dump(path.parent, cache=False)
        record = max(start for start in starts if start <= offset)
        if not (is_cut and offset == record):  # That leaves a sound file.
            assert (str(path), record) in [problem[:2] for problem in dump.problems]
        kept = contents(dump)
        if suffix not in EVENT_FILES:
            assert kept == whole
        else:
            assert set(kept) <= set(whole)
            lost_times = {entry[0] for entry in set(whole) - set(kept)}
            assert is_cut or len(lost_times) <= 1


def test_a_damaged_source_file_does_not_shift_the_others(case_copy):
    path = only("*.source_files", case_copy("v2_function_full_health").dump)
    flip(path, 20)
    assert str(open_dump(path.parent).find("log")[0].source) == "models.py:18"


@pytest.mark.parametrize("suffix", ["stack_frames", "graphs", *EVENT_FILES])
def test_nonsense_under_a_sound_checksum_raises_nothing(case_copy, cli, suffix):
    path = only(f"*.{suffix}", case_copy("v2_function_full_tensor").dump)
    payloads, rng = [payload for _, payload in records_in(path.read_bytes())], random.Random(0)
    for _ in range(8):
        changed = [bytearray(payload) for payload in payloads]
        for payload in rng.choices(changed, k=12):
            payload[rng.randrange(len(payload))] ^= 1 << rng.randrange(8)
        path.write_bytes(b"".join(framed(bytes(payload)) for payload in changed))
        use_thoroughly(cli, path.parent, "log")


@pytest.mark.parametrize("shape", [(10**12,), (2**40, 2**40), (-1,), (1,) * 65])
def test_a_shape_that_a_record_cannot_hold(case_copy, shape):
    tensor = tensor_proto(1, shape, field(4, bytes(4)))
    traces = only("*_traces", case_copy("v2_function_full_tensor").dump)
    traces.write_bytes(framed(field(10, field(4, 7) + field(5, tensor))) + traces.read_bytes())
    loss = only("*/loss_0_*", case_copy("v1_nan_identity").dump)
    loss.write_bytes(field(5, field(1, field(7, b"loss:0:DebugIdentity") + field(8, tensor))))
    for path, count in ((traces, 59), (loss, 28)):
        dump = open_dump(path)
        losses = [problem[:2] for problem in dump.problems if problem.loses_tensors]
        assert (len(dump), losses) == (count, [(str(path), 0)])


def test_a_length_that_a_file_cannot_hold(case_copy):
    path = only("*_traces", case_copy("v2_function_full_tensor").dump)
    sound, length = path.read_bytes(), (2**50).to_bytes(8, "little")
    path.write_bytes(sound + length + checksum(length) + bytes(100))
    dump = open_dump(path)
    assert (len(dump), [problem.offset for problem in dump.problems]) == (59, [len(sound)])


@pytest.mark.parametrize("op", ["float32", "string", "int4", "variant", "resource"])
def test_v1_damage_costs_one_file(case_copy, cli, op):
    """These files have no checksum, so a flip may go unseen. A cut may not."""
    folder = case_copy("v1_dtypes").dump
    path = only(f"*/{op}_0_*", folder)
    for _, is_cut in damaged_versions(path, 10):
        dump = open_dump(folder, cache=False)
        assert len(dump) == 38 - len(dump.problems)
        assert [problem.file for problem in dump.problems] in ([str(path)], [str(path)] * is_cut)
        use_thoroughly(cli, folder, op)


@pytest.mark.parametrize("pattern", ["*/_tfdbg_graph_*", "_tfdbg_core_*", "*/outside_0_*"])
def test_v1_damage_to_graphs_and_summaries_raises_nothing(case_copy, cli, pattern):
    folder = case_copy("v1_summary_bounds").dump
    for _ in damaged_versions(only(pattern, folder), 16):
        assert open_dump(folder, cache=False)["bad"].health == "bad"
        use_thoroughly(cli, folder, "outside")


def test_a_v1_file_of_zero_bytes(case_copy, cli):
    path = only("*/log_0_*", case_copy("v1_nan_identity").dump)
    path.write_bytes(b"")
    shown = cli(path, "lt", "--json")
    assert (shown.code, shown.json["total"]) == (0, 28)
    assert shown.err == f"WARNING: {path} at byte 0: the file is empty; it was skipped\n"


ARRAYS = {
    "a": np.linspace(0, 1, 12, dtype=np.float32),
    "b": np.asfortranarray(np.arange(6).reshape(2, 3)),
    "c": np.array(["one", "two"]),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_damage_is_never_silent(tmp_path, save):
    path = tmp_path / "arrays.npz"
    save(path, **ARRAYS)
    np.save(tmp_path / "sound.npy", 1)
    for _ in damaged_versions(path, 200):
        dump = open_dump(tmp_path, cache=False)
        assert len(dump) == 4 or {problem.file for problem in dump.problems} == {str(path)}
        for row in dump.rows[:-1]:
            assert any(np.array_equal(row.value(), array) for array in ARRAYS.values())


@pytest.mark.parametrize("file", ["a.npy", "c.npy", "a.safetensors"])
def test_damage_to_files_without_checksums_raises_nothing(tmp_path, cli, file):
    path, key = tmp_path / file, file[0]
    np.save(path, ARRAYS[key]) if file.endswith("npy") else save_file({key: ARRAYS[key]}, path)
    for _, is_cut in damaged_versions(path, 40):
        use_thoroughly(cli, path, key)
        if is_cut:
            shown = cli(path, "lt", "--no-cache")
            assert (shown.code, f"{path} at byte" in shown.err) == (2, True)


def test_a_file_that_shrinks_after_it_was_opened(tmp_path):
    np.save(tmp_path / "a.npy", ARRAYS["a"])
    dump = open_dump(tmp_path)
    cut(tmp_path / "a.npy", 130)
    assert dump["a"].health is None
    assert "ends at byte 130" in dump.problems[0].message
