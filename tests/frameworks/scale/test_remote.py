"""A dump behind an s3:// URL gives the answers that it gives on disk, from few of its bytes."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.corpus.archive import PROJECT
from tests.readers.helpers import cut, flip, only, records_in
from tfdbg_cli import open_dump
from tfdbg_cli.frontends.history import History
from tfdbg_cli.readers.following import Follower
from tfdbg_cli.store import remote

VALUES = np.random.default_rng(0).standard_normal((24, 256, 256), np.float32)


def size_of(folder, pattern="*"):
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def assert_same_answers(cli, folder, url, *more):
    dump = open_dump(folder)
    lines = ["info", "lt", "lt -f has_inf_or_nan", "why", "ls", *more]
    for row in (dump.rows[0], dump.rows[-1]):
        lines += [f"pt @{row.id} -s", f"ni @{row.id} -a"]
    local, far = (
        cli(place, "--batch", "-", "--keep-going", stdin="\n".join(lines))
        for place in (folder, url)
    )
    assert far.out.replace("s3://dumps", "") == local.out
    assert (far.code, far.err.replace("s3://dumps", "")) == (local.code, local.err)


@pytest.mark.parametrize(
    "name",
    [
        *("v1_wrapper_runs", "v1_while_v2_unlowered", "v2_two_hosts", "v2_killed_unbuffered"),
        *("v2_dtypes_full_tensor", "tt_full_tensor", "tt_nan_inf", "tt_summary"),
    ],
)
def test_tensorflows_formats(s3, case, cli, name):
    assert_same_answers(cli, case(name).dump, s3.upload(case(name).dump))


def test_a_recording(s3, cli, tmp_path):
    (tmp_path / "job.py").write_text("import torch\n(torch.zeros(4).log() * 0).sum()\n")
    record = ["-m", "tfdbg_cli", "record", "-o", tmp_path / "dump", "--mode", "full", "--"]
    subprocess.run([sys.executable, *record, sys.executable, tmp_path / "job.py"], timeout=300)
    assert open_dump(tmp_path / "dump").format == "recording"
    assert_same_answers(cli, tmp_path / "dump", s3.upload(tmp_path / "dump"), "ps job.py")


def test_array_files_whole_and_damaged(s3, cli, tmp_path):
    folder = shutil.copytree(PROJECT / "tests/readers/torch_files", tmp_path / "arrays")
    np.save(folder / "a b#1.npy", np.asfortranarray(VALUES[0]))
    np.savez_compressed(folder / "packed.npz", x=VALUES[0, 0], y=[np.nan])
    np.savez(folder / "short.npz", x=VALUES[0, 0], y=VALUES[0, 1])
    cut(folder / "short.npz", 1500)
    (folder / "empty.npy").touch()
    url = s3.upload(folder)
    local, far = open_dump(folder), open_dump(url)
    assert far.rows.records("mean") == local.rows.records("mean")
    assert [problem[1:] for problem in far.problems] == [one[1:] for one in local.problems] != []


def test_a_url_may_name_a_file_or_the_inside_of_a_dump(s3, case):
    for name, pattern in (("v2_nested", "*.graphs"), ("v1_two_devices", "*CPU_1")):
        s3.upload(case(name).dump)
        url = f"s3://dumps{only(pattern, case(name).dump)}/"
        assert open_dump(url).tensor_names() == open_dump(case(name).dump).tensor_names()


def test_diff_takes_a_url(s3, cli, tmp_path):
    np.save(tmp_path / "a.npy", [1.0, 2.0])
    np.save(tmp_path / "b.npy", [1.0, 3.0])
    url = s3.upload(tmp_path)
    assert cli(tmp_path / "a.npy", "diff", f"{url}/a.npy").code == 0
    assert cli(tmp_path / "a.npy", "diff", f"{url}/b.npy").code == 1


@pytest.mark.parametrize("name", ["large_v1", "large_v2"])
def test_one_tensor_of_tensorflows_costs_its_own_bytes(s3, large, cli, name):
    url, local = s3.upload(large / name), open_dump(large / name)
    row = min((row for row in local if row.size > 100_000), key=lambda row: row.value().nbytes)
    assert cli(url, "pt", f"@{row.id}").out == cli(large / name, "pt", f"@{row.id}").out
    program = size_of(large / name, "*.source_files") + size_of(large / name, "_tfdbg_graph_*")
    assert row.value().nbytes <= s3.served.bytes - program < (size_of(large / name) - program) / 5
    assert_array_equal(open_dump(url).rows[-1].value(), local.rows[-1].value())


@pytest.mark.parametrize("kind", ["npy", "npz", "safetensors"])
def test_one_array_costs_its_own_bytes(s3, tmp_path, kind):
    from safetensors.numpy import save_file

    arrays = {f"t{number}": values for number, values in enumerate(VALUES)}
    if kind == "npy":
        for name, values in arrays.items():
            np.save(tmp_path / name, values)
    elif kind == "npz":
        np.savez(tmp_path / "all", **arrays)
    else:
        save_file(arrays, tmp_path / "all.safetensors")
    assert_array_equal(open_dump(s3.upload(tmp_path))["t7"].value(), VALUES[7])
    assert VALUES[7].nbytes <= s3.served.bytes < VALUES.nbytes / 3


def test_a_value_that_indexing_left_unread_is_verified_when_it_is_used(s3, large, tmp_path):
    folder = shutil.copytree(large / "large_v2" / "dump", tmp_path / "v2")
    traces = only("*_traces", folder)
    start, payload = next(one for one in records_in(traces.read_bytes()) if len(one[1]) > 1 << 20)
    cut(traces, start + len(payload) + 16)
    flip(traces, start + 1_000_000)
    (tmp_path / "npz").mkdir()
    np.savez(tmp_path / "npz" / "a", x=VALUES[0], y=VALUES[1])
    flip(tmp_path / "npz" / "a.npz", 100_000)
    (tmp_path / "pt").mkdir()
    saved = bytearray((PROJECT / "tests/readers/torch_files/alone.pt").read_bytes())
    saved[saved.index(np.eye(2, dtype=np.float32).tobytes())] ^= 1
    (tmp_path / "pt" / "a.pt").write_bytes(saved)
    words = {folder: "checksum", tmp_path / "npz": "CRC", tmp_path / "pt": "checksum"}
    for damaged, word in words.items():
        dump = open_dump(s3.upload(damaged))
        indexed = len(dump.problems)
        assert dump.rows.values("health").count(None) == 1
        assert [word in problem.message for problem in dump.problems[indexed:]] == [True]


def test_small_files_are_fetched_together_and_once(s3, case):
    folder = case("v1_dtypes").dump
    url = s3.upload(folder)
    s3.latency = 0.05
    assert len(open_dump(url)) == len(open_dump(folder))
    assert s3.served.most_at_once >= 4
    assert s3.served.bytes <= size_of(folder) * 1.25


def test_the_index_is_cached_until_a_file_changes(s3, tmp_path):
    np.save(tmp_path / "a", [1.0])
    url = s3.upload(tmp_path)
    assert open_dump(url)["a"].shape == (1,)
    s3.reset()
    assert (open_dump(url)["a"].shape, s3.served.bytes) == ((1,), 0)
    np.save(tmp_path / "a", np.ones(2, np.float32))  # Its size stays the same.
    assert open_dump(s3.upload(tmp_path))["a"].shape == (2,)


def test_following_takes_in_new_files(s3, tmp_path):
    follower = Follower(f"s3://dumps{tmp_path}")
    assert follower.read() is None
    for name in "ab":
        np.save(tmp_path / name, [1.0])
    s3.upload(tmp_path)
    assert follower.read().tensor_names() == ["a", "b"]


def test_a_failed_request_is_one_line_and_never_indexed_as_damage(s3, case, cli):
    url = s3.upload(case("v2_nested").dump)
    s3.refusals = {".graphs": "400 ExpiredToken"}
    shown = cli(url, "lt")
    assert (shown.code, shown.out, shown.err.count("\n")) == (2, "", 1)
    s3.reset()
    assert open_dump(url).problems == []


def test_a_denied_bucket_says_how_to_sign_in(s3, cli):
    s3.refusals = {"/locked": "403 AccessDenied"}
    shown = cli("s3://locked/run", "lt")
    assert (shown.code, shown.err.count("\n")) == (2, 1)
    assert "access was denied" in shown.err
    assert "aws configure" in shown.err


@pytest.mark.parametrize("url", ["s3://dumps/absent", "s3://absent/run"])
def test_what_is_not_there(s3, cli, url):
    assert cli(url, "lt").err == f"ERROR: cannot open {url}: No such file or directory\n"


def test_a_login_in_the_url_is_used_and_never_kept_or_shown(s3, case, cli, home, monkeypatch):
    monkeypatch.setattr(remote, "_logins", {})
    folder = case("v2_killed_unbuffered").dump
    url = s3.upload(folder).replace("//", "//own-key:hush/hush@")
    shown = [cli(url, "info"), cli(url, "info", "--json"), cli(folder, "diff", url)]
    assert [one.err for one in shown if "ERROR" in one.err] == []
    assert all("s3://dumps/" in one.out for one in shown[:2])
    assert s3.served.keys == {"own-key"}
    shown += [cli(url + "/absent", "lt"), cli(url, "info", url), cli(url + "?signature=hush", "lt")]
    s3.refusals = {"/dumps": "403 AccessDenied"}
    shown.append(cli(url, "lt"))
    History().add(f"diff {url}")
    kept = [path.read_bytes().decode("latin-1") for path in home.rglob("*") if path.is_file()]
    assert len(kept) > 1
    for text in (*kept, *(one.out + one.err for one in shown)):
        assert "hush" not in text
        assert "own-key" not in text
