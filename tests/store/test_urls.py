"""What needs no server: logins, refusals, and reading ahead."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfdbg_cli.model.urls import split_credentials, without_credentials
from tfdbg_cli.store import read_ahead, remote

CONTENT = bytes(range(251)) * 400


@pytest.mark.parametrize(
    ("url", "shown", "login"),
    [
        ("s3://bucket/run@2/a:b", "s3://bucket/run@2/a:b", ""),
        ("s3://key:se/cr+et@bucket/run@2", "s3://bucket/run@2", "key:se/cr+et"),
        ("s3://key:12/ab@bucket/run", "s3://bucket/run", "key:12/ab"),
        ("sftp://me:p@ss@host:22/run", "sftp://host:22/run", "me:p@ss"),
        ("sftp://host:22/run@2", "sftp://host:22/run@2", ""),
        ("gs://token@bucket/run?signature=1", "gs://bucket/run", "token"),
        ("abfs://container@account/run", "abfs://container@account/run", ""),
    ],
)
def test_a_login_is_told_from_the_rest(url, shown, login):
    assert split_credentials(url)[:2] == (shown, login)
    assert without_credentials(f"diff '{url}' x") == f"diff '{shown}' x"


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("fsspec", ["s3://never-asked/run", "lt"], "remote"),
        ("distributed", ["dump", "lt", "--scheduler", "tcp://127.0.0.1:1"], "dask"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch, module, arguments, extra):
    monkeypatch.setitem(sys.modules, module, None)
    shown = cli(*arguments)
    assert (shown.code, shown.err.count("\n")) == (2, 1)
    assert f"{sys.executable} -m pip install 'tfdbg-cli[{extra}]'" in shown.err


def test_a_file_url_is_a_path(cli, case):
    assert cli(f"file://{case('v1_names').dump}", "info") == cli(case("v1_names").dump, "info")


def reading(spans):
    """What each read gave, and the requests that were made."""
    requests = []

    def fetch(url, offset, length):
        requests.append(length)
        return CONTENT[offset : offset + length]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(remote, "fetch", fetch)
        ahead = read_ahead.ReadAhead()
        ahead.expect([("x://a", len(CONTENT))])
        return [ahead.read("x://a", *span) for span in spans], requests


@given(st.lists(st.tuples(st.integers(0, len(CONTENT) + 99), st.integers(0, 40_000))))
def test_reading_ahead_changes_no_byte(spans):
    assert reading(spans)[0] == [CONTENT[offset:][:length] for offset, length in spans]


def test_reading_straight_on_takes_few_requests():
    pieces, requests = reading([(offset, 100) for offset in range(0, len(CONTENT), 100)])
    assert b"".join(pieces) == CONTENT
    assert len(requests) <= 4
