import stat

import pytest

from tfdbg_cli.store.atomic import appending, replacing


@pytest.mark.parametrize(("writing", "after"), [(replacing, b"new"), (appending, b"oldnew")])
def test_a_link_and_its_file_s_mode_survive(tmp_path, writing, after):
    path, link = tmp_path / "file", tmp_path / "link"
    path.write_bytes(b"old")
    path.chmod(0o640)
    link.symlink_to(path)
    with writing(str(link)) as file:
        file.write(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (after, 0o640)
    assert link.is_symlink()


@pytest.mark.parametrize("writing", [replacing, appending])
@pytest.mark.parametrize("name", ["old", "new"])
def test_an_interrupted_write_leaves_no_trace(tmp_path, writing, name):
    (tmp_path / "old").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), writing(str(tmp_path / name)) as file:
        file.write(bytes(100_000))
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"old"}
