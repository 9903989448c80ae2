"""Each recorded scenario, in each way that it was recorded, against its declared answer."""

import re
from pathlib import Path

import pytest

from tests.corpus.archive import case_names
from tfdbg_cli import open_dump
from tfdbg_cli.analysis.cause import diagnose

V2_VARIANTS = ("eager_health", "eager_values", "function_health", "function_values")
WITHOUT_A_SESSION = ("loss_scale", "diverging_late", "replaced_overflow")
RECORDINGS = [
    (name.removeprefix("why_"), variant)
    for name in case_names("why_*")
    for variant in (*V2_VARIANTS, "v1")
    if variant != "v1" or not any(word in name for word in WITHOUT_A_SESSION)
]
REASONS = {
    "clipped_overflow": "float16 overflow.*Minimum hides it",
    "constant_mask": "a mask, absorbed by .*Softmax",
    "discarded_branch": "SelectV2 never selects it",
    "discarded_gradient": "SelectV2 never selects it|SqrtGrad leaves it out",
    "diverging": "float32 overflow",
    "diverging_late": "float32 overflow",
    "half_overflow": "float16 overflow: the result passed 65,504",
    "loop_past_zero": "^square root of a negative",
    "loss_scale_settles": "loss scaling overflows on purpose",
    "loss_scale_stuck": "backward of Sqrt: .* at 0; every update is skipped",
    "mask_and_log": "^log of 0$",
    "masked_row": "^(a row|row 1) is wholly masked",
    "nan_batch": "bad (input )?data",
    "no_targets": "^0/0",
    "replaced_overflow": "float16 overflow.*SelectV2 hides it",
    "sqrt_at_zero": "^in the backward of Sqrt: the gradient of sqrt at 0",
    "where_gradient": "^in the backward of Log: .*division by 0.*through the branch not taken",
    "where_mask": "a mask, absorbed by .*Softmax",
}


@pytest.fixture
def diagnosis(case):
    return lambda name, variant: diagnose(open_dump(case(f"why_{name}").folder / variant))


def op_type(row):
    return row.op_type.removeprefix("_Mkl")


def check(finding, owed, variant):
    row, is_fed = finding.row, owed["fed_index"] and variant == "v1"
    assert op_type(row) == ("_Arg" if is_fed else owed["op_type"])
    assert (row.step, row.iteration) == (owed["step"], owed["iteration"] or 0)
    if variant.endswith("health"):
        assert finding.index is None
    else:
        assert list(finding.index) == owed["fed_index" if is_fed else "index"]
    related = {op_type(other): role for role, other in finding.related}
    role = owed["related"] and related[owed["related"]["op_type"]]
    if variant != "v1":
        place = owed["related"] if role == "the backward of" else owed
        assert (Path(finding.source.file).name, finding.source.line) == (
            place["file"],
            place["line"],
        )


@pytest.mark.parametrize(("name", "variant"), RECORDINGS)
def test_the_answer_is_the_declared_one(case, diagnosis, name, variant):
    expected, found = case(f"why_{name}").expected, diagnosis(name, variant)
    assert found.verdict == expected["verdict"]
    if (name, variant) == ("where_gradient", "v1"):  # The Session had no need to run the log.
        assert [(c.row.op_type, c.reason) for c in found.causes] == [
            ("Reciprocal", "division by 0")
        ]
        return
    for severity in ("causes", "warnings", "harmless"):
        findings, owed = getattr(found, severity), expected[severity]
        if name == "where_gradient" and severity == "harmless":
            continue  # The discarded log may be listed, since only its gradient does harm.
        assert len(findings) == len(owed), findings
        for finding, one in zip(findings, owed, strict=True):
            check(finding, one, variant)
    if name in REASONS:
        assert re.search(REASONS[name], [*found.causes, *found.warnings, *found.harmless][0].reason)


def test_no_recording_is_left_out(case):
    names = case_names("why_*")
    assert len(RECORDINGS) == sum(len(case(name).expected["variants"]) for name in names)


@pytest.mark.parametrize("variant", V2_VARIANTS)
def test_an_unrecorded_input_leaves_the_origin_open(diagnosis, variant):
    (cause,) = diagnosis("nan_batch", variant).causes
    assert not cause.is_certain
    assert cause.reason.startswith("born here or fed in")
    assert cause.operands[0].row is None


@pytest.mark.parametrize("variant", ["eager_values", "function_values", "v1"])
def test_values_give_the_operand_at_fault(diagnosis, variant):
    (cause,) = diagnosis("loop_past_zero", variant).causes
    assert cause.is_certain
    assert [operand.value for operand in cause.operands] == [-1]


def test_the_chain_ends_at_the_parameter(diagnosis):
    (cause,) = diagnosis("sqrt_at_zero", "v1").causes
    assert cause.chain[0] == cause.row
    assert cause.damage == "p"


@pytest.mark.parametrize("variant", V2_VARIANTS)
def test_a_cause_that_repeats_is_one_finding(diagnosis, variant):
    (cause,) = diagnosis("loss_scale_stuck", variant).causes
    assert cause.steps == 20


@pytest.mark.parametrize("name", ["diverging", "diverging_late"])
@pytest.mark.parametrize("style", ["eager", "function"])
def test_magnitudes_show_where_the_growth_began(case, diagnosis, name, style):
    update = case(f"why_{name}").expected["causes"][0]["growth_step"]
    assert diagnosis(name, f"{style}_values").causes[0].growth_began in (update, update + 1)
    assert diagnosis(name, f"{style}_health").causes[0].growth_began is None
