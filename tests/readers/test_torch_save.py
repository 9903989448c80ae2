"""The files in torch_files/ were written by PyTorch, each with its values in a .npz beside it."""

import io
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.helpers import cut, flip
from tfdbg_cli import open_dump
from tfdbg_cli.model.errors import DamageError, UserError
from tfdbg_cli.readers.arrays import torch_save
from tfdbg_cli.readers.arrays.pickles import Object, describe
from tfdbg_cli.readers.arrays.zips import local_header

FILES = Path(__file__).parent / "torch_files"
NAMES = ["checkpoint.pt", "layouts.pth", "legacy.bin", "newer.pt", "alone.pt", "objects.pt"]
NAMES += ["no_checksums.pt"]


def expected(name):
    with np.load((FILES / name).with_suffix(".npz")) as values:
        return {tuple(key.split(" ")): values[key] for key in values}


def tensors(dump):
    return {
        (row.name, row.dtype): row.value().astype(complex if "complex" in row.dtype else float)
        for row in dump
        if row.shape is not None
    }


def repacked(name, path, change=lambda member, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(FILES / name) as old, zipfile.ZipFile(path, "w", compression) as new:
        for member in old.namelist():
            if (data := change(member, old.read(member))) is not None:
                new.writestr(member, data)
    return path


def holding(pickled, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
    return path


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("openings", [1, 2])
def test_every_tensor_is_what_pytorch_reads(name, openings):
    dump = [open_dump(FILES / name) for _ in range(openings)][-1]
    found, wanted = tensors(dump), expected(name)
    assert list(found) == list(wanted)
    for key, value in wanted.items():
        np.testing.assert_array_equal(found[key], value, strict=True)
    assert dump.problems == []


def test_objects_are_opaque_and_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dump = open_dump(FILES / "objects.pt")
    assert "argparse.Namespace" in dump["options"].reason
    assert "eval" in dump["payload"].reason
    assert {dump[name].dtype for name in ("payload", "order", "best")} == {"object"}
    assert (dump["history"].dtype, dump["history"].health) == (None, None)
    with pytest.raises(UserError, match="never loaded"):
        dump["payload"].value()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["layouts.pth", "legacy.bin"])
def test_a_file_cut_short_keeps_the_tensors_that_are_whole(name, tmp_path):
    data, wanted, counts = (FILES / name).read_bytes(), expected(name), set()
    for length in range(len(data) - 30, 0, -97):
        (path := tmp_path / f"{length}{name}").write_bytes(data[:length])
        try:
            dump = open_dump(path, cache=False)
        except UserError:
            continue
        assert dump.problems
        counts.add(len(dump))
        for key, value in tensors(dump).items():
            np.testing.assert_array_equal(value, wanted[key])
    assert len(counts) > 3


@given(st.sampled_from(NAMES), st.data())
def test_a_changed_byte_is_never_a_crash(tmp_path_factory, name, data):
    content = bytearray((FILES / name).read_bytes())
    content[data.draw(st.integers(0, min(len(content), 2500) - 1))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.mktemp("changed") / name).write_bytes(content)
    try:
        dump = open_dump(path, cache=False)
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert len(dump.rows.values("health")) == len(dump)


def storages_in(path):
    """The start and length of each that is not empty."""
    with zipfile.ZipFile(path) as archive:
        members = [one for one in archive.infolist() if "/data/" in one.filename and one.file_size]
    return [(local_header(str(path), one.header_offset)[1], one.file_size) for one in members]


@pytest.mark.parametrize("name", ["checkpoint.pt", "layouts.pth", "newer.pt", "objects.pt"])
def test_a_changed_value_is_reported_and_never_shown(name, tmp_path, monkeypatch):
    monkeypatch.setattr(torch_save, "_BYTES_AT_ONCE", 7)
    shutil.copy(FILES / "alone.pt", tmp_path)  # So that something is always left to open.
    wanted = expected(name) | expected("alone.pt")
    for start, length in storages_in(FILES / name):
        flip(Path(shutil.copy(FILES / name, tmp_path)), start + length - 1, 1)
        dump = open_dump(tmp_path)
        assert {problem[:2] for problem in dump.problems} == {(str(tmp_path / name), start)}
        found = tensors(dump)
        assert len(found) + len(dump.problems) == len(wanted)
        for key, value in found.items():
            np.testing.assert_array_equal(value, wanted[key])


def test_a_changed_value_is_noticed_in_a_file_cut_short(tmp_path):
    path = Path(shutil.copy(FILES / "checkpoint.pt", tmp_path))
    flip(path, storages_in(path)[0][0])
    cut(path, -100)
    assert [problem.message for problem in open_dump(path).problems] == [
        "the archive is cut short",
        "model.0.weight: its storage fails its checksum",
    ]


def test_a_missing_storage_costs_only_its_tensors(tmp_path):
    def without_first(member, data):
        return None if member.endswith("/data/0") else data

    dump = open_dump(repacked("checkpoint.pt", tmp_path / "a.pt", without_first))
    assert [problem.message for problem in dump.problems] == [
        "model.0.weight: its values are missing or cut short"
    ]
    assert len(dump) == len(expected("checkpoint.pt")) - 1


def test_big_endian_storages(tmp_path):
    def swapped(member, data):
        if "/data/" in member:
            return np.frombuffer(data, np.float32).byteswap().tobytes()
        return b"big" if member.endswith("byteorder") else data

    dump = open_dump(repacked("alone.pt", tmp_path / "big.pt", swapped))
    np.testing.assert_array_equal(dump["big"].value(), np.eye(2))


def test_a_recompressed_archive_is_refused(tmp_path):
    path = repacked("alone.pt", tmp_path / "a.pt", compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(UserError, match="compressed"):
        open_dump(path)


def test_other_bin_files_are_ignored(tmp_path):
    shutil.copy(FILES / "alone.pt", tmp_path)
    (tmp_path / "tokens.bin").write_bytes(bytes(range(64)))
    dump = open_dump(tmp_path)
    assert (len(dump), dump.problems) == (1, [])


def test_deep_nesting_is_refused(tmp_path):
    with pytest.raises(UserError, match="nests over"):
        open_dump(holding(b"\x80\x02)" + b"\x85" * 100_000 + b".", tmp_path / "deep.pt"))


def test_a_list_that_holds_itself_ends(tmp_path):
    circle = []
    circle.append(circle)
    with pytest.raises(UserError, match="no arrays"):
        open_dump(holding(pickle.dumps(circle), tmp_path / "circle.pt"))


def rebuilt(node):
    if isinstance(node, Object):
        entries = {key: rebuilt(value) for key, value in node.entries}
        return entries if node.maker.endswith("dict") else list(map(rebuilt, node.elements))
    return tuple(map(rebuilt, node)) if isinstance(node, tuple) else node


PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(PLAIN_DATA, st.integers(1, pickle.HIGHEST_PROTOCOL))
def test_the_description_of_plain_data_is_that_data(data, protocol):
    assert rebuilt(describe(io.BytesIO(pickle.dumps(data, protocol)))) == data


@pytest.mark.parametrize("broken", [b"", b".", b"\x80\x02h\x05.", b"\x80\x02K\x01K\x02a.", b"(t"])
def test_a_broken_pickle_is_damage(broken):
    with pytest.raises(DamageError):
        describe(io.BytesIO(broken))
