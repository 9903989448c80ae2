"""Every case by name."""

from collections.abc import Callable
from typing import NamedTuple

from . import tracer_cases, v1_cases, v2_cases, v2_process_cases
from .facts import Facts
from .scenarios import SCENARIOS, recording

V2_MODES = ("NO_TENSOR", "CURT_HEALTH", "CONCISE_HEALTH", "FULL_HEALTH", "SHAPE", "FULL_TENSOR")
TRACER_MODES = ("nan-inf", "norm", "max-abs", "summary", "part-tensor", "full-tensor")


class Recipe(NamedTuple):
    """After `prepare()`, `build(dump, *arguments)` writes a dump and returns its facts."""

    about: str
    build: Callable[..., Facts]
    arguments: tuple[object, ...]
    prepare: Callable[[], None] = lambda: None
    dump: str = "dump"


def v1(about: str, build: Callable[..., Facts], *arguments: object) -> Recipe:
    return Recipe(about, build, arguments, v1_cases.prepare)


def v2(about: str, build: Callable[..., Facts], *arguments: object) -> Recipe:
    return Recipe(about, build, arguments)


def tracer(about: str, *mode_and_flags: str) -> Recipe:
    return Recipe(about, tracer_cases.trace, mode_and_flags, tracer_cases.prepare)


RECIPES: dict[str, Recipe] = {
    "v1_nan_identity": v1("log(0) makes -inf, then NaN", v1_cases.nan_step, "DebugIdentity"),
    "v1_nan_count": v1("the same step, NaN counts only", v1_cases.nan_step, "DebugNanCount"),
    "v1_numeric_summary": v1("the same, summaries only", v1_cases.nan_step, "DebugNumericSummary"),
    "v1_summary_muted": v1(
        "healthy tensors leave no file",
        v1_cases.nan_step,
        "DebugNumericSummary(mute_if_healthy=true)",
    ),
    "v1_summary_bounds": v1("finite values counted as infinite", v1_cases.summary_bounds),
    "v1_optimized": v1("the NaN step after default graph rewrites", v1_cases.optimized),
    "v1_two_devices": v1("a NaN crosses from CPU:0 to CPU:1", v1_cases.two_devices),
    "v1_while": v1("Enter/Merge/Switch loop with gradients", v1_cases.loop, False),
    "v1_while_v2": v1("functional loop with accumulators", v1_cases.loop, True),
    "v1_while_v2_unlowered": v1("a loop that stays one While node", v1_cases.unlowered_loop),
    "v1_dtypes": v1("every dtype, scalars, empty and uninitialized tensors", v1_cases.dtypes),
    "v1_names": v1("node names that make file names ambiguous", v1_cases.awkward_names),
    "v1_wrapper_runs": v1("a session root with several run_* folders", v1_cases.wrapper_runs),
    "v1_reused_folder": v1("two different runs dumped to one folder", v1_cases.reused_folder),
    **{
        f"v2_{style}_{mode.lower()}": v2(
            f"log(0) bug, {style}, {mode}", v2_cases.nan_step, mode, style == "function"
        )
        for style in ("eager", "function")
        for mode in V2_MODES
    },
    **{
        f"v2_dtypes_{mode.lower()}": v2(f"dtype coverage of {mode}", v2_cases.dtypes, mode)
        for mode in ("FULL_HEALTH", "SHAPE", "FULL_TENSOR")
    },
    "v2_nested": v2("the same op name in two function graphs", v2_cases.nested),
    "v2_outer_tape": v2("a backward function that leaves no traces", v2_cases.outer_tape),
    "v2_control_flow": v2("while + cond, gradients", v2_cases.control_flow, "FULL_HEALTH"),
    "v2_control_flow_values": v2("the same, values", v2_cases.control_flow, "FULL_TENSOR"),
    "v2_circular_buffer": v2("the NaN's origin has been dropped", v2_cases.circular_buffer),
    "v2_keras_fit": v2("Keras fit with a loss that takes log(0)", v2_cases.keras_fit),
    "v2_benign_mask": v2("a harmless -inf mask, then a real NaN", v2_cases.benign_mask),
    "v2_two_runs": v2("two file sets, different run ids", v2_process_cases.two_runs),
    "v2_two_hosts": v2("two file sets, one run id", v2_process_cases.shared_run_id),
    "v2_killed_buffered": v2("SIGKILL, default buffer", v2_process_cases.killed, 1000),
    "v2_killed_unbuffered": v2("SIGKILL, no buffer", v2_process_cases.killed, -1),
    **{f"tt_{mode.replace('-', '_')}": tracer(f"trace mode {mode}", mode) for mode in TRACER_MODES},
    "tt_summary_signatures": tracer(
        "every signature, in a fingerprint folder",
        "summary",
        "--signatures=size,min,max,max-abs,norm,mean,var,sparsity --use_fingerprint_subdirectory=1",
    ),
    "tt_brief": tracer("indices for names", "full-tensor", "--submode=brief"),
    "tt_inspect": tracer("prose output", "nan-inf", "--inspect_trace=1"),
    "tt_filters": tracer(
        "user filters and the skip reasons they cause",
        "norm",
        "--trace_scalar=1 --trace_level=7 --op_range=4:999 --use_temp_cache=1 "
        "--included_opnames=logits --excluded_optypes=Relu",
    ),
    "tt_tpu_report_only": Recipe(
        "full_tensor_summary report, no values", tracer_cases.tpu_report, (), tracer_cases.prepare
    ),
    **{
        f"why_{name}": Recipe(scenario.about, recording.record, (name,), dump=".")
        for name, scenario in SCENARIOS.items()
    },
}
