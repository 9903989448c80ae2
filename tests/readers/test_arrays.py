"""Files that NumPy and the safetensors library wrote."""

import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

from tests.readers.helpers import cut
from tfdbg_cli import UserError, open_dump
from tfdbg_cli.store import inflating

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64"]
LAYOUTS = {
    "plain": lambda array: array,
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "scalar": lambda array: array[1, 2, 3, ...],
    "empty": lambda array: array[:, :0],
}


def sample(dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    if "float" in array.dtype.name or array.dtype.kind == "c":
        array[1, 0, 2] = np.nan
    return array


def save_each(path, **arrays):
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / name, array)


def npy_header(path, shape, descr="<f4"):
    with path.open("wb") as file:
        header = {"descr": descr, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        return file.tell()


@pytest.mark.parametrize("save", [save_each, np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_files_of_every_dtype(tmp_path, save, layout):
    dtypes = [*NUMBERS, "complex128", "longdouble", "U3", "S3", "datetime64[s]"]
    arrays = {f"a{number}": LAYOUTS[layout](sample(dtype)) for number, dtype in enumerate(dtypes)}
    save(tmp_path / "arrays.npz", **arrays)
    dump = open_dump(tmp_path / "arrays.npz")
    assert (dump.tensor_names(), dump.problems) == (list(arrays), [])
    for row, array in zip(dump, arrays.values(), strict=True):
        nan = np.isnan(array).sum() if array.dtype.kind in "fc" else 0
        assert (row.shape, row.nan, row.health) == (array.shape, nan, "bad" if nan else "ok")
        assert row.dtype == ("string" if array.dtype.kind in "SU" else array.dtype.name)
        assert_array_equal(row.value(), array)
        assert_array_equal(row.view()[..., None].read(), array[..., None])
        if array.ndim:
            assert_array_equal(row.view()[::-1, :, 1].read(), array[::-1, :, 1])


def test_safetensors_of_every_dtype(tmp_path):
    dtypes = [*NUMBERS, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]
    arrays = {np.dtype(dtype).name: sample(dtype) for dtype in dtypes}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    save_file(arrays, tmp_path / "model.safetensors", metadata={"format": "np"})
    dump = open_dump(tmp_path / "model.safetensors")
    assert (len(dump), dump.problems) == (len(arrays), [])
    for name, array in arrays.items():
        assert (dump[name].dtype, dump[name].shape) == (array.dtype.name, array.shape)
        assert dump[name].value().tobytes() == array.tobytes()
        assert dump[name].nan == ("float" in name or "complex" in name)


def test_files_and_keys_come_in_natural_order(tmp_path):
    save_each(tmp_path / "run", **{f"step_{step}": np.zeros(1) for step in (10, 2, 1)})
    save_file({f"layer.{n}": np.zeros(1) for n in (10, 9)}, tmp_path / "run" / "z.safetensors")
    names = ["step_1", "step_2", "step_10", "layer.9", "layer.10"]
    assert open_dump(tmp_path / "run").tensor_names() == names


def test_equal_keys_in_several_files_stay_apart(tmp_path):
    for step in (1, 2):
        np.savez(tmp_path / f"step_{step}", loss=step, **{f"only_{step}": 0})
    dump = open_dump(tmp_path)
    assert dump.tensor_names() == ["step_1::loss", "only_1", "step_2::loss", "only_2"]
    assert dump["step_2::loss"].value() == 2
    assert len(dump.find("loss")) == 2


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickled_arrays_are_refused_and_never_run(tmp_path):
    pickled = np.array([Trap(tmp_path / "sprung")], object)
    np.save(tmp_path / "a.npy", pickled)
    np.savez(tmp_path / "b.npz", objects=pickled, numbers=np.ones(2))
    with pytest.raises(UserError, match="pickled"):
        open_dump(tmp_path / "a.npy")
    dump = open_dump(tmp_path / "b.npz")
    assert dump.tensor_names() == ["numbers"]
    assert "objects.npy: it holds pickled" in dump.problems[0].message
    assert not (tmp_path / "sprung").exists()


def test_a_dtype_that_numpy_saves_as_raw_bytes_is_refused_with_advice(tmp_path):
    np.save(tmp_path / "a.npy", sample(ml_dtypes.bfloat16))
    with pytest.raises(UserError, match="safetensors"):
        open_dump(tmp_path / "a.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_cut_short_keeps_its_whole_members(tmp_path, save):
    path = tmp_path / "a.npz"
    save(path, first=sample("f4"), second=np.asfortranarray(sample("i8")), last=sample("f8"))
    with zipfile.ZipFile(path) as archive:
        start = archive.getinfo("last.npy").header_offset
    cut(path, start + 80)
    dump = open_dump(path)
    assert dump.tensor_names() == ["first", "second"]
    assert_array_equal(dump["second"].value(), sample("i8"))
    assert start in [problem.offset for problem in dump.problems]


@pytest.mark.parametrize("shape", [(10**12,), (2**40, 2**40), (-1,), (1,) * 65])
def test_a_shape_that_a_npy_file_cannot_hold(tmp_path, shape):
    npy_header(tmp_path / "a.npy", shape)
    with pytest.raises(UserError, match=r"a\.npy at byte 0: (cut short|a tensor claims)"):
        open_dump(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "entry",
    [
        {"dtype": "F32", "shape": [10**12], "data_offsets": [0, 4 * 10**12]},
        {"dtype": "F32", "shape": [10**12], "data_offsets": [0, 4]},
        {"dtype": "F32", "shape": [1], "data_offsets": [-4, 0]},
        {"dtype": "F32", "shape": [1.5], "data_offsets": [0, 4]},
        {"dtype": "F3", "shape": [1], "data_offsets": [0, 4]},
        {"dtype": [], "shape": None},
        None,
    ],
)
def test_a_wrong_entry_in_a_safetensors_header_costs_only_itself(tmp_path, entry):
    sound = {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}
    header = json.dumps({"sound": sound, "wrong": entry}).encode()
    path = tmp_path / "a.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<f", 1.5))
    dump = open_dump(path)
    assert [row.value() for row in dump] == [1.5]
    assert [problem.message.partition(":")[0] for problem in dump.problems] == ["wrong"]


def test_a_safetensors_header_longer_than_its_file(tmp_path):
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", 2**60) + b"{}")
    with pytest.raises(UserError, match="header is cut short"):
        open_dump(tmp_path)


def test_an_empty_tensor_with_a_vast_axis_costs_nothing(tmp_path, cli):
    npy_header(tmp_path / "a.npy", (10**12, 0))
    assert "array([], shape=(1000000000000, 0)" in cli(tmp_path, "pt", "a", "-s").out
    assert cli(tmp_path, "pt", "a", "--json").json["elided"]


@pytest.mark.parametrize("words", [["a"], ["a[::1000, 5]"], ["a[-1, -3:]", "-s"], ["a", "--json"]])
def test_a_screen_of_a_billion_elements_costs_one_screen(tmp_path, cli, monkeypatch, words):
    from tfdbg_cli.store import ranges

    path = tmp_path / "a.npy"
    start = npy_header(path, (50_000, 20_000))
    with path.open("r+b") as file:  # The file is sparse.
        file.seek(start + 4 * (10**9 - 1))
        file.write(struct.pack("<f", 7.5))
    read_array, counts = ranges.read_array, []

    def counting(path, offset, count, dtype):
        counts.append(count * dtype.itemsize)
        return read_array(path, offset, count, dtype)

    monkeypatch.setattr(ranges, "read_array", counting)
    shown = cli(path, "pt", *words)
    assert shown.code == 0
    assert sum(counts) < 200_000
    if "--json" in words:
        assert (shown.json["health"], shown.json["elided"]) == (None, True)
    else:
        assert counts
        assert ("7.5" in shown.out) == (words != ["a[::1000, 5]"])


def test_a_compressed_array_is_inflated_about_once_in_any_order(tmp_path, monkeypatch):
    array = np.random.default_rng(0).standard_normal((400, 500))
    np.savez_compressed(tmp_path / "a.npz", a=array)
    row, fetched = open_dump(tmp_path / "a.npz")["a"], []

    def read_bytes(path, offset, length, read=inflating.read_bytes):
        fetched.append(length)
        return read(path, offset, length)

    monkeypatch.setattr(inflating, "read_bytes", read_bytes)
    monkeypatch.setattr(inflating, "_LEAST_PIECE", 100_000)
    assert_array_equal(np.concatenate(list(row.view()[::-1].blocks(500))), array[::-1].ravel())
    assert array.nbytes < sum(fetched) < 2.5 * array.nbytes
    fetched.clear()
    assert row.view()[-1, -1].read() == array[-1, -1]
    assert sum(fetched) < array.nbytes / 4


def test_many_small_values_are_measured_only_once(tmp_path):
    path = tmp_path / "a.safetensors"
    save_file({f"layer{n}": np.ones(2, np.float32) for n in range(1200)}, path)
    for waiting in (1200, 0):
        rows = open_dump(path).rows
        assert rows.unmeasured("health").sum() == waiting
        assert set(rows.values("health")) == {"ok"}
