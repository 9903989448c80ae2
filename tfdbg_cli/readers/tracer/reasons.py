"""The tracer's verdicts in plain words, each with the flag that would change it."""

from __future__ import annotations

from tfdbg_cli.readers.tracer.report import Report

NOT_RUN = "not-traced-not-in-exec-path"
NOT_WRITTEN = (
    "The tracer wrote nothing for it: its branch was not taken, its loop never ran, "
    "or no op uses it. Fetch an unused tensor to have it traced."
)
STALE = (
    "It is in a branch or a loop, and the tracer's cache still holds what it did a step earlier, "
    "so it may not have run. --trace_mode=norm clears the cache at every step."
)
FOR_VALUES = "For values, trace with --trace_mode=full-tensor."

_BY_NAME = "--included_opnames=OP"
_LOOP_GATE = "Enter, Exit, Merge, Switch, LoopCond or NextIteration"
_EXPLANATIONS = {
    "special-whileloop-op": f"It is a loop's own {_LOOP_GATE}, which only passes values on. "
    "No flag traces it.",
    "control-flow-op": "It is the Switch or Merge of a branch, which only passes values on. "
    "No flag traces it; look at the op that feeds it.",
    "unsafe-op": "Tracing an Assign is not safe. No flag traces it; look at the value it assigns.",
    "device-mismatch": "It runs on the host, outside the replicated TPU computation. "
    "No flag traces it; TensorTracer.trace_cpu does.",
    "not-in-exec-path": "The fetches that the tracer was given do not need it. "
    "Add it to them to trace it.",
    "in-control-flow": "It is inside a branch or an inner loop. Trace without --use_temp_cache, "
    "and on a TPU with a mode that keeps numbers, such as --trace_mode=norm.",
    "outside-op-range": f"Its op lies outside --op_range. Widen that, or trace it with {_BY_NAME}.",
    "user-excluded": "It matches --excluded_opnames or --excluded_optypes. "
    f"Drop it from those, or trace it with {_BY_NAME}.",
    "non-numeric-tensor": "It is a string, a resource or a variant, and holds no numbers. "
    "No flag traces it.",
    "feeds-special-whileloop-op": f"It feeds a loop's {_LOOP_GATE}. "
    "No flag traces it; put a tf.identity in between.",
    "dynamic-shape": "Its shape is not known until the graph runs, which this mode needs. "
    f"Trace it with --trace_mode=norm or with {_BY_NAME}.",
    "scalar": "It is a scalar. Trace it with --trace_scalar=1.",
    "unsafe-scalar": "It is a scalar that even --trace_scalar passes over, such as a constant, "
    f"a comparison, a slice or a read of a variable. Trace it with {_BY_NAME}.",
}
# The --trace_level from which each op type is traced. All others have level 2.
_LEVELS = {
    7: "Const Shape ShapeN VariableShape Range Fill OneHot BroadcastGradientArgs",
    6: "Identity Cast Reshape ExpandDims Squeeze Gather GatherNd StopGradient PreventGradient",
    5: "Concat ConcatV2 Slice StridedSlice Pack Tile SplitV DynamicPartition CollectivePermute",
    4: "Pad RandomUniformInt GreaterEqual",
    3: "Add AddV2 AddN BiasAdd Sum CrossReplicaSum",
    1: "Mul MatMul Square Exp Rsqrt Mean Variance Maximum Select RandomUniform",
}
_LEVEL_OF = {op_type: level for level, types in _LEVELS.items() for op_type in types.split()}


def why_untraced(report: Report, tensor: str, op_type: str) -> str:
    verdict = report.verdict(tensor)
    if verdict is None and report.has_trace_points:
        return (
            "The program names its own trace points, so nothing else is traced. "
            "Mark it with tensor_tracer.trace_tensor."
        )
    if verdict is None:
        hint = " --use_fingerprint_subdirectory leaves the reasons out." * report.is_proto
        return f"The report does not say why it was not traced.{hint}"
    rule = verdict.removeprefix("not-traced-")
    if rule == "less-interesting-op":
        explanation = (
            "The tracer ranks its op type as less interesting. "
            f"Trace it with --trace_level={_LEVEL_OF.get(op_type, 2)} or with {_BY_NAME}."
        )
    else:
        explanation = _EXPLANATIONS.get(rule, "The tracer passed over it.")
    return f"{explanation} [{verdict}]"
