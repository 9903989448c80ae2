"""Scrubbing changes where a dump seems to come from, and nothing that it says about tensors."""

import shutil

from tests.corpus.scrub import scrub
from tests.corpus.v2_facts import read_dump


def without_frames(records):
    return [record | {"user_frame": None} for record in records]


def test_tensorflow_reads_the_same_tensors_afterwards(live_case, tmp_path):
    original = live_case("v2_function_full_tensor")
    copy = shutil.copytree(original.dump, tmp_path / "dump")
    (sources,) = copy.glob("*.source_files")
    assert b"Copyright" in sources.read_bytes()

    scrub(copy)

    (sources,) = copy.glob("*.host.source_files")
    assert b"Copyright" not in sources.read_bytes()
    scrubbed = read_dump(copy)
    for kind in ("executions", "traces"):
        assert scrubbed[kind]
        assert without_frames(scrubbed[kind]) == without_frames(original.expected[kind])
