import json

import pytest

SCRIPT = ["# Where is the NaN?", "", "  lt -f has_inf_or_nan  # comment", "\t", "pt log:0[0, :]"]


@pytest.fixture
def batch(case, cli, tmp_path):
    def run(content, *options):
        (tmp_path / "script").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli(case("v1_nan_identity").dump, "--batch", tmp_path / "script", *options)

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(case, cli, batch, newline, encoding):
    dump, content = case("v1_nan_identity").dump, newline.join(SCRIPT).encode(encoding)
    expected = cli(dump, "lt", "-f", "has_inf_or_nan").out + cli(dump, "pt", "log:0[0, :]").out
    for shown in (batch(content), cli(dump, "--batch", "-", stdin=content)):
        assert (shown.code, shown.out, shown.err) == (0, expected, "")


def test_json_is_a_line_per_command(batch):
    listing, value = map(json.loads, batch("\n".join(SCRIPT), "--json").out.splitlines())
    assert (listing["tensors"][0]["health"], value["shape"]) == ("bad", [3])


@pytest.mark.parametrize(("options", "answers", "errors"), [([], 1, 1), (["--keep-going"], 2, 2)])
def test_an_error_names_its_line(batch, tmp_path, options, answers, errors):
    shown = batch("version\n\npt absent\nversion\nnonsense\n", *options)
    assert shown.err.startswith(f"ERROR: {tmp_path}/script:3: no tensor is named absent")
    assert (shown.out.count("tfdbg-cli"), shown.err.count("\n"), shown.code) == (answers, errors, 2)


def test_exit_ends_the_file(batch):
    shown = batch("exit\nnonsense")
    assert (shown.code, shown.out, shown.err) == (0, "", "")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"lt\0\nlt\0", "not text"), (b"x" * 10**6, "at most")],
    ids=["binary", "endless line"],
)
def test_what_is_no_script_gets_one_line(batch, content, message):
    shown = batch(content, "--keep-going")
    assert (shown.code, shown.err.count("\n"), message in shown.err) == (2, 1, True)


def test_a_missing_file_or_dump(case, cli, tmp_path):
    assert "cannot read" in cli(case("v1_names").dump, "--batch", tmp_path / "absent").err
    shown = cli(tmp_path, "--batch", "-", "--keep-going", stdin="lt\nlt\n")
    assert (shown.code, shown.err.count("ERROR: no dump in")) == (2, 1)


def test_damage_is_warned_of_once(case, cli):
    dump = case("v2_circular_buffer").dump
    assert cli(dump, "--batch", "-", stdin="lt --limit 1\n" * 2).err.count("WARNING") == 2
