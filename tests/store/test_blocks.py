import numpy as np
import pytest

from tfdbg_cli.model.errors import DamageError
from tfdbg_cli.store import blocks

ENTRIES = {
    "numbers": np.arange(12, dtype=np.int16).reshape(3, 4)[:, ::2],
    "constant": np.broadcast_to(np.float64(np.nan), 10**6),
    "one": np.array([7]),
    "none": np.empty(0, np.int8),
    "json": {"names": ["café", "\udcff", None]},
}
DATA = b"".join(blocks.encode(ENTRIES))


def load(path, data, offset=0):
    path.write_bytes(data)
    return dict(blocks.Block(str(path), offset, len(data)))


def test_entries_come_back_and_a_constant_takes_one_element(tmp_path):
    np.testing.assert_equal(load(tmp_path / "block", DATA + DATA, len(DATA)), ENTRIES)
    assert len(DATA) < 500


def test_every_cut_and_every_changed_byte_is_noticed(tmp_path):
    for at in range(len(DATA)):
        for data in (DATA[:at], DATA[:at] + bytes([DATA[at] ^ 1]) + DATA[at + 1 :]):
            with pytest.raises(DamageError):
                load(tmp_path / "block", data)
