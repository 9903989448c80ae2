"""Jobs of three ranks, from tests/corpus/ranks_job.py. The live suite runs `TestVerdicts` too."""

import shutil
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.ranks import ARCHIVE
from tests.test_fixtures import TELLTALE
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose
from tfdbg_cli.analysis.exchanges import Exchange, jobs
from tfdbg_cli.analysis.op_kinds import is_received
from tfdbg_cli.model import sharing
from tfdbg_cli.model.ranks import ranks_in, ranks_phrase, ranks_text
from tfdbg_cli.store import blocks
from tfdbg_cli.store.recording import row_fields


@pytest.fixture(scope="module")
def recorded_jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def job_copy(recorded_jobs, tmp_path):
    def copy(name, without=None):
        ignored = shutil.ignore_patterns(without) if without else None
        return shutil.copytree(recorded_jobs / name, tmp_path / name, ignore=ignored)

    return copy


def spread(finding):
    return (
        finding["op_type"],
        finding["rank"],
        finding["step"],
        finding["ranks"],
        finding["reached"],
    )


def rewrite_rows(path, change):
    content, pieces, offset = path.read_bytes(), [], 0
    while offset < len(content):
        block = blocks.Block("", offset, len(content), content)
        entries, offset = dict(block), block.end
        change(entries)
        pieces += blocks.encode(entries)
    path.write_bytes(b"".join(pieces))


class TestVerdicts:
    @pytest.mark.parametrize(
        ("name", "cause"),
        [
            ("bad_batch", ("Placeholder", 1, 2, [1], [0, 2])),
            ("bucket_views", ("Placeholder", 1, 2, [1], [0, 2])),
            ("compressed", ("Placeholder", 1, 2, [1], [0, 2])),
            ("sharded", ("Placeholder", 1, 2, [1], [0, 2])),
            ("log_of_zero", ("aten.log", 1, 2, [1], [0, 2])),
            ("everywhere", ("aten.log", 0, 2, [0, 1, 2], [])),
            ("pipeline", ("aten.sqrt", 0, 0, [0], [1, 2])),
            ("gathered", ("aten.sqrt", 2, 0, [2], [0, 1])),
            ("functional_sum", ("aten.sqrt", 2, 0, [2], [0, 1])),
            ("subgroups", ("aten.sqrt", 2, 0, [2], [0])),
            ("overflow", ("c10d.allreduce_", 0, 0, [0, 1, 2], [])),
        ],
    )
    def test_there_is_one_cause_on_the_rank_where_it_was_born(
        self, cli, recorded_jobs, name, cause
    ):
        outcome = cli(recorded_jobs / name, "check", "--json")
        assert list(map(spread, outcome.json["causes"])) == [cause]
        assert (outcome.code, outcome.json["warnings"]) == (1, [])

    @pytest.mark.parametrize("name", ["healthy", "scaled", "late"])
    def test_a_broadcast_mask_and_a_skipped_update_are_healthy(self, cli, recorded_jobs, name):
        assert cli(recorded_jobs / name, "check", "--strict").code == 0

    def test_why_walks_from_a_tensor_across_to_the_birthplace(self, cli, recorded_jobs):
        arguments = ("why", "first.weight", "--rank", 2)
        (cause,) = cli(recorded_jobs / "bad_batch", *arguments, "--json").json["causes"]
        assert spread(cause) == ("Placeholder", 1, 2, [1], [2])
        assert (cause["chain"][-1]["name"], cause["chain"][-1]["rank"]) == ("first.weight:0", 2)
        assert " on rank 2" in cli(recorded_jobs / "bad_batch", *arguments).out

    def test_each_reduced_bucket_is_the_sum_of_those_that_it_pairs_with(self, recorded_jobs):
        dump = open_dump(recorded_jobs / "log_of_zero")
        (job,) = jobs(dump.parts)
        buckets = [row for row in dump.find("bucket.grad/allreduce_") if row.step < 2]
        assert len(buckets) > 2 * 3
        for bucket in buckets:
            sent = job.contributions(Exchange.of(bucket)).rows
            assert [row.rank for row in sent] == [0, 1, 2]
            total = sum(row.field("fingerprint") for row in sent)
            assert bucket.field("fingerprint") == pytest.approx(total, abs=1e-5)

    def test_a_result_is_measured_only_once_it_is_there(self, recorded_jobs):
        dump = open_dump(recorded_jobs / "late")
        assert dump.find("allreduce_.sent").values("min") == [1, 2, 3]
        assert dump.find("allreduce_").values("min") == [6, 6, 6]

    def test_gradients_never_seem_to_come_from_outside(self, recorded_jobs):
        for name in ("bad_batch", "bucket_views", "compressed"):
            rows = open_dump(recorded_jobs / name).rows
            outside = [r for r in rows if r.op_type == "Placeholder" and r.nan]
            assert [row.rank for row in outside] == [1]


def test_the_report_says_which_ranks_it_reached(cli, recorded_jobs):
    for command in ("why", "check"):
        text = " ".join(cli(recorded_jobs / "bad_batch", command).out.split())
        assert text.startswith("FAULT rank 1, step 2:")
        assert "collectives carried it to ranks 0, 2" in text


def test_clocks_and_step_numbers_play_no_part(cli, job_copy):
    def delay(entries):
        entries["about"]["step"] += 50
        rows = entries["rows"].copy()
        times = rows.view([(name, f"<{c}") for name, c in row_fields("summary").items()])["time"]
        times += 86_400
        entries["rows"] = rows

    folder = job_copy("bad_batch")
    rewrite_rows(folder / "tfdbg.rank1.000000.rows", delay)
    causes = cli(folder, "why", "--json").json["causes"]
    assert list(map(spread, causes)) == [("Placeholder", 1, 52, [1], [0, 2])]


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        ("*rank1.*", "it arrived from rank 1, which is missing from the dump"),
        ("*rank1.*.rows", "it arrived from rank 1, whose record of it is lost"),
    ],
)
def test_a_fault_from_an_unseen_rank_is_said_to_be_so(cli, job_copy, lost, words):
    (cause,) = cli(job_copy("bad_batch", without=lost), "why", "--json").json["causes"]
    assert cause["reason"].startswith(words)
    assert (cause["certain"], cause["unseen_senders"], cause["ranks"]) == (False, [1], [0, 2])


def test_a_missing_bystander_does_not_hide_the_culprit(cli, job_copy):
    answer = cli(job_copy("bad_batch", without="*rank0.*"), "why", "--json").json
    assert [(cause["op_type"], cause["rank"]) for cause in answer["causes"]] == [("Placeholder", 1)]
    assert "rank 0 of 3 is missing from the dump" in answer["blind_spots"]


@pytest.mark.parametrize("rank", range(3))
def test_a_missing_rank_rules_out_healthy(cli, job_copy, rank):
    folder = job_copy("healthy", without=f"*rank{rank}.*")
    outcome = cli(folder, "check")
    assert outcome.code == 3
    assert f"rank {rank} of 3 is missing" in outcome.out
    assert cli(folder, "info", "--json").json["missing_ranks"] == [rank]


def test_each_machine_may_have_a_folder_of_its_own(cli, job_copy):
    folder = job_copy("bad_batch")
    for path in list(folder.iterdir()):
        machine = folder / ("second" if "rank1" in path.name else "first")
        machine.mkdir(exist_ok=True)
        path.rename(machine / path.name)
    answer = cli(folder, "why", "--json").json
    assert ([cause["reached"] for cause in answer["causes"]], answer["blind_spots"]) == (
        [[0, 2]],
        [],
    )


def test_jobs_side_by_side_are_never_paired_with_each_other(cli, job_copy, tmp_path):
    job_copy("bad_batch", without="*rank1.*")
    job_copy("bucket_views")
    causes = cli(tmp_path, "why", "--json").json["causes"]
    assert {cause["run"]: cause["certain"] for cause in causes} == {
        "bad_batch": False,
        "bucket_views": True,
    }


@pytest.mark.parametrize("cache", [True, False])
def test_twins_give_the_same_diagnosis_and_leave_their_parts_unloaded(
    cli, recorded_jobs, monkeypatch, cache
):
    from tfdbg_cli.analysis.cause.court import Court

    folder, flags = recorded_jobs / "log_of_zero", [] if cache else ["--no-cache"]
    in_place = cli(folder, *flags, "why", "--json").json
    monkeypatch.setattr(sharing, "FEWEST_PARTS", 2)
    assert cli(folder, *flags, "why", "--json").json == in_place
    dump = open_dump(folder, cache=cache)
    assert diagnose(dump).causes[0].row.part is dump.parts[1]
    assert [part.has_derived(Court) for part in dump.parts[1:]] == [True, False]


def test_listings_filter_by_rank(cli, recorded_jobs):
    def answer(*words):
        return cli(recorded_jobs / "pipeline", *words, "--json").json

    count = answer("lt", "--rank", 1)["total"]
    assert 0 < count < answer("lt")["total"]
    assert answer("lt", "--where", "rank == 1")["total"] == count
    assert answer("info", "--rank", 1)["tensors"] == count
    assert max(file["tensors"] for file in answer("ls", "--rank", 1)["files"]) == count
    assert [row["rank"] for row in answer("history", "mul", "--rank", 2)["rows"]] == [2]
    assert {node["rank"] for node in answer("graph", "--rank", 0)["nodes"]} == {0}
    assert answer("skipped", "sqrt", "--rank", 0)["recorded"]
    assert cli(recorded_jobs / "pipeline", "skipped", "sqrt", "--rank", 1).code == 2
    assert "it has ranks 0-2" in cli(recorded_jobs / "pipeline", "ls", "--rank", 7).err


def test_rows_of_many_parts_read_the_same_in_any_order(recorded_jobs):
    rows = open_dump(recorded_jobs / "bad_batch").rows
    order = np.random.default_rng(0).permutation(len(rows))
    assert rows[order].values("id") == np.array(rows.values("id"))[order].tolist()


def test_only_what_a_collective_gives_back_counts_as_received():
    assert all(map(is_received, ("c10d.recv_", "_c10d_functional.all_reduce")))
    assert not any(map(is_received, ("c10d.sent", "c10d.replaced", "aten.add")))


@given(st.sets(st.integers(0, 40), min_size=1))
def test_ranks_survive_being_written(ranks):
    assert ranks_in(ranks_text(ranks)) == sorted(ranks)


@pytest.mark.parametrize("text", ["", "0-9999999", "0-9,0-9", "-1", "x", None])
def test_nonsense_names_no_ranks(text):
    assert ranks_in(text) == []


def test_a_phrase_stays_short():
    assert ranks_phrase([3]) == "rank 3"
    assert ranks_phrase(range(0, 1024, 8)) == "ranks 0, 8, 16, 24, 32, ... (128 in all)"


def test_the_fixture_names_no_path_of_the_machine_that_made_it(recorded_jobs):
    for ledger in recorded_jobs.rglob("*.ledger"):
        assert not TELLTALE.search(ledger.read_bytes().replace(b"/venv/site-packages", b""))
