"""A quick share of the campaign and of the fuzzers, and the damage that they once failed on."""

import math
import random
import subprocess
import sys

import numpy as np
import pytest

from tests.corpus.archive import PROJECT
from tests.damage.parsers import PARSERS
from tests.damage.subjects import make_subjects
from tests.damage.trials import Broken, Harm, run_trial
from tests.readers.helpers import field, flip, framed, only, records_in, tensor_proto
from tfdbg_cli import UserError, open_dump
from tfdbg_cli.readers.tensorflow import tensors
from tfdbg_cli.readers.tensorflow.schema import parse


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    return make_subjects(tmp_path_factory.mktemp("subjects"))


def test_the_first_trials():
    command = [sys.executable, "-m", "tests.damage", "--trials", "300"]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert done.stdout.endswith("300 trials, 0 failed\n"), done.stdout + done.stderr
    assert (done.returncode, done.stderr) == (0, "")


def test_a_trial_fails_if_a_lost_fault_goes_unnoticed(case, case_copy):
    """Two whole dumps stand for a reader that misses the damage."""
    healthy = case_copy("why_constant_mask").folder / "eager_health"
    file = only("*.metadata", healthy)
    harm, faulty = Harm("cut", file, file.read_bytes()), case("v2_eager_full_health").dump
    with pytest.raises(Broken, match="healthy"):
        run_trial(faulty, healthy, harm, random.Random(0), print)


@pytest.mark.parametrize("name", PARSERS)
def test_each_fuzzer_on_its_seeds_with_a_byte_changed(subjects, tmp_path, name):
    seeds, rng = sorted(set(filter(None, PARSERS[name].seeds(subjects)))), random.Random(0)
    for number in range(40):
        data = bytearray(rng.choice(seeds))
        data[rng.randrange(len(data))] = rng.randrange(256)
        (folder := tmp_path / str(number)).mkdir()
        PARSERS[name].feed(bytes(data), folder)


@pytest.mark.parametrize("time", [math.nan, 1e308, -math.inf])
def test_a_first_record_with_an_absurd_time(case_copy, cli, time, recwarn):
    path = only("*.execution", case_copy("v2_function_full_health").dump)
    count = len(open_dump(path, cache=False))
    first, *rest = [payload for _, payload in records_in(path.read_bytes())]
    path.write_bytes(b"".join(map(framed, [field(1, time) + first[9:], *rest])))
    assert cli(path, "lt").out.startswith(f"{count} ")
    assert not recwarn


def test_a_string_with_a_number_that_is_no_character(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array(["cat"]))
    flip(path, -1)
    with pytest.raises(UserError, match="no character"):
        open_dump(path)["a"].value()


@pytest.mark.parametrize(("dtypes", "length"), [((1,) * 1000, 1 << 24), ((1, 14), 1)])
def test_a_list_that_repeats_values_without_end_or_mixes_types(dtypes, length):
    elements = [tensor_proto(d, [length], field(5, bytes(4)), field(13, 0)) for d in dtypes]
    variant = field(1, tensors.TENSOR_LIST.encode()) + b"".join(field(3, e) for e in elements)
    with pytest.raises(UserError, match="TensorList"):
        tensors.view_of(parse("Tensor", tensor_proto(21, [], field(15, variant))))


def test_no_lost_record_of_the_graph_makes_a_fault_harmless(case_copy, cli):
    dump = case_copy("v2_two_hosts").dump
    for path in dump.glob("*.graphs"):
        for start, _ in records_in(path.read_bytes()):
            flip(path, start + 12)
            assert cli(dump, "check", "--no-cache").code in (1, 3)
            flip(path, start + 12)


def test_a_file_gone_from_what_listen_stored(subjects, cli):
    (dump,) = subjects["listen"]
    with Harm("delete", sorted(dump.glob("*/tensor_*"))[2], None).done():
        shown = cli(dump, "check")
    assert (shown.code, "stored 4 files, and 3 files are here" in shown.err) == (3, True)
