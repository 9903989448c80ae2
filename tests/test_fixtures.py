"""Committed dumps disclose nothing about the machine that made them, and hold only our source."""

import re
import struct
from pathlib import PurePosixPath

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.corpus.archive import FIXTURES, PROJECT, SUFFIX, case_names, pack

EXAMPLES = ("examples/nan-loss", "examples/session")
OUR_SOURCE = re.compile(r"/project/(tests/corpus|examples)/[\w/]+\.py")
NEUTRAL_PATH = re.compile(
    r"/project/|/venv/lib/python3\.11/site-packages/|/usr/lib/python3\.11/|/tmp/__autograph_\w+\.py"
)
TELLTALE = re.compile(
    rb"""
      /(home|Users)/\w
    | /root/\.?[a-z]+/  # Some ops are named "root" too, as in "loop/root/_1".
    | /tmp/(?!__autograph_)
    | file://(?!/project/)
    | (?<!/venv/lib/python3\.11/)site-packages
    | tfdbg_events\.\d+\.(?!host\.)
    | tfevents\.\d+\.(?!host\.)
    | Copyright | Apache[ ]License
    """,
    re.VERBOSE,
)
# Field numbers: from a DebugEvent down to the host name, for each file that holds one.
HOST_FIELDS = {".source_files": (4, 2), ".graphs": (7, 8, 1), ".execution": (9, 8, 1)}


@pytest.fixture(params=[*case_names(), *EXAMPLES])
def published(request, case):
    """Every file of one fixture or example."""
    folder = PROJECT / request.param if request.param in EXAMPLES else case(request.param).folder
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return files


def split_records(path):
    """The whole records of a file, and the bytes left over."""
    data, start, records = path.read_bytes(), 0, []
    while start + 12 <= len(data):
        (length,) = struct.unpack_from("<Q", data, start)
        if start + length + 16 > len(data):
            break
        records.append(data[start + 12 : start + 12 + length])
        start += length + 16
    return records, data[start:]


def fields(messages, *numbers):
    """Descend through nested messages by field number, with no schema."""
    for number in numbers:
        parsed = [UnknownFieldSet(Empty.FromString(message)) for message in messages]
        messages = [field.data for each in parsed for field in each if field.field_number == number]
    return messages


def test_no_path_or_licence_text_leaks(published):
    for path in published:
        assert not TELLTALE.search(path.name.encode()), path
        assert not TELLTALE.search(path.read_bytes()), path


@pytest.mark.parametrize(
    "leak",
    [
        b"/home/user/train.py",
        b"/root/.example/train.py",
        b"file:///data/dump",
        b"/opt/conda/lib/python3.11/site-packages/keras",
        b"tfdbg_events.1700000000.gpu7.graphs",
        b"# Copyright 2015",
    ],
)
def test_a_leak_would_be_seen(leak):
    """The samples are made up."""
    assert TELLTALE.search(leak)


def test_records_hold_only_our_source_and_no_host_name(published):
    for path in (path for path in published if path.name.startswith("tfdbg_events.")):
        records, tail = split_records(path)
        assert not any(tail[12:]), f"{path} ends in a readable part of a record"
        if path.suffix in HOST_FIELDS:
            assert set(fields(records, *HOST_FIELDS[path.suffix])) <= {b"host"}
        for source in fields(records, 4):
            name = fields([source], 1)[0].decode()
            assert NEUTRAL_PATH.match(name) or not PurePosixPath(name).is_absolute()
            assert bool(fields([source], 3)) == bool(OUR_SOURCE.fullmatch(name)), name


@pytest.mark.parametrize("name", case_names("v2_*"))
def test_scrubbing_kept_every_record_and_damaged_tail(case, name):
    """The counts in expected.json were taken before the dump was scrubbed."""
    found = {}
    for path in case(name).dump.iterdir():
        records, tail = split_records(path)
        found[path.name] = {"records": len(records), "damaged_tail": bool(tail)}
    assert found == case(name).expected["files"]


def test_the_example_dump_was_made_by_the_script_beside_it():
    (path,) = (PROJECT / "examples" / "nan-loss").glob("*.source_files")
    embedded = "\n".join(line.decode() for line in fields(split_records(path)[0], 4, 3))
    assert embedded.strip() == (PROJECT / "examples" / "train.py").read_text().strip()


def test_equal_folders_pack_to_equal_bytes(case, case_copy, tmp_path):
    touched = case_copy("v1_names").folder
    (touched / "expected.json").touch()
    (touched / "expected.json").chmod(0o600)
    pack(case("v1_names").folder, tmp_path / "first")
    pack(touched, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_fixtures_stay_small():
    assert sum(path.stat().st_size for path in FIXTURES.glob(f"*{SUFFIX}")) < 4_000_000
