"""All that the analyses know about ops: a neutral kind for each. A framework adds only names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import cache


class Kind(IntEnum):
    # Where values enter.
    CONSTANT = auto()
    INPUT = auto()
    LOAD = auto()  # The next batch of an input pipeline.
    UNINITIALIZED = auto()
    RANDOM = auto()
    # State. The first operand of the last three is the variable.
    VARIABLE = auto()
    READ = auto()
    ASSIGN = auto()
    UPDATE = auto()
    # Scratch space behind a handle, which is the first operand.
    STASH = auto()
    UNSTASH = auto()
    # These move values and compute none.
    COPY = auto()
    REARRANGE = auto()  # Every element of the first operand, in other places.
    PICK = auto()  # Some elements of the first operand.
    JOIN = auto()  # Elements of any operand.
    COLLECT = auto()  # Adds an element to a list.
    SELECT = auto()  # By the first operand, the second or the third.
    FILL = auto()  # The first operand, or where the second is true, the rest.
    CLAMP = auto()
    SWITCH = auto()
    MERGE = auto()
    CALL = auto()
    LOOP = auto()
    BRANCH = auto()
    FETCH = auto()
    # Arithmetic, element by element.
    CAST = auto()
    BOUNDED = auto()  # Finite wherever its input is.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    RECIPROCAL = auto()
    POWER = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    SQRT = auto()
    RSQRT = auto()
    SQRT_GRADIENT = auto()  # The second operand over twice the first.
    UNSCALE = auto()  # Undoes loss scaling, and has the update skipped if anything is not finite.
    ARC = auto()  # Defined on an interval only.
    # Arithmetic across elements.
    SUM = auto()
    MEAN = auto()
    EXTREME = auto()
    MATMUL = auto()
    NORMALIZE = auto()
    SOFTMAX = auto()
    CROSS_ENTROPY = auto()
    COMPLEX = auto()  # Makes complex numbers, which some writers cannot measure.
    # The result holds nothing of the operands' values, or is never a float.
    COMPARE = auto()
    FINITE_TEST = auto()
    SHAPE = auto()
    HANDLE = auto()
    OTHER = auto()


K = Kind
_TENSORFLOW = {
    K.CONSTANT: "Const HostConst _EagerConst",
    K.INPUT: "Placeholder(V2)? _Arg",
    K.LOAD: r"\w*IteratorGetNext\w* QueueDequeue\w*",
    K.UNINITIALIZED: "Empty",
    K.RANDOM: r"(Stateless|Stateful)?(Random\w+|TruncatedNormal\w*)",
    K.VARIABLE: "VarHandleOp Variable(V2)?",
    K.READ: "ReadVariableOp ResourceGather(Nd)?",
    K.ASSIGN: "Assign AssignVariableOp (Resource)?Scatter(Nd)?Update ResourceStridedSliceAssign",
    K.UPDATE: r"Assign(Add|Sub)(VariableOp)? (Resource)?(Sparse)?Apply\w+ ResourceScatter\w+",
    K.COPY: r"""Identity IdentityN Snapshot StopGradient PreventGradient EnsureShape DeepCopy
        PlaceholderWithDefault CheckNumerics(V2)? (Ref)?(Enter|Exit|NextIteration) _(Host)?Recv""",
    K.REARRANGE: """Reshape Transpose ExpandDims Squeeze BroadcastTo Tile ReverseV2 Roll
        TensorList(Stack|FromTensor|ConcatV2) Optional(From|Get)Value""",
    K.PICK: r"""(Strided)?Slice Gather(V2|Nd)? Unpack SplitV TopKV2 (Matrix)?DiagPart\w*
        MatrixBandPart TensorList(GetItem|PopBack|Gather)""",
    K.JOIN: r"""Concat(V2)? Pack Split Fill (Mirror)?Pad(V2)? OneHot TensorScatterUpdate
        StridedSliceGrad DynamicStitch Matrix(Set)?Diag(V\d)?""",
    K.COLLECT: "TensorList(PushBack|SetItem)",
    K.STASH: "StackPushV2 TensorArray(Write|Scatter)V3",
    K.UNSTASH: "StackPopV2 TensorArray(Read|Gather)V3",
    K.SELECT: "Select(V2)?",
    K.CLAMP: "Maximum Minimum ClipByValue Relu6?",
    K.SWITCH: "(Ref)?Switch",
    K.MERGE: "(Ref)?Merge",
    K.CALL: r"(Stateful)?PartitionedCall __(inference|forward|backward)_.*",
    K.LOOP: "(Stateless)?While",
    K.BRANCH: "(Stateless)?(If|Case)",
    K.FETCH: "_Retval",
    K.CAST: "Cast",
    K.BOUNDED: """Neg Abs Sign Tanh Sigmoid Sin Cos Atan Erf Floor Ceil Round Softplus Elu
        LeakyRelu""",
    K.ADD: "Add(V2|N)? BiasAdd",
    K.SUBTRACT: "Sub",
    K.MULTIPLY: "Mul Square SquaredDifference MulNoNan",
    K.DIVIDE: "(Real|Floor)?Div Xdivy FloorMod",
    K.RECIPROCAL: "Reciprocal Inv",
    K.POWER: "Pow",
    K.EXP: "Exp Expm1 Sinh Cosh",
    K.LOG: "Log",
    K.LOG1P: "Log1p",
    K.SQRT: "Sqrt",
    K.RSQRT: "Rsqrt",
    K.SQRT_GRADIENT: "SqrtGrad",
    K.ARC: "Asin Acos Atanh Acosh",
    K.SUM: "Sum Prod Cumsum Cumprod L2Loss EuclideanNorm (Unsorted)?SegmentSum BiasAddGrad",
    K.MEAN: "Mean",
    K.EXTREME: "Max Min MaxPool",
    K.MATMUL: r"(Batch)?MatMul(V\d)? Einsum (Depthwise)?Conv\w+ _?Fused(MatMul|Conv2D)",
    K.NORMALIZE: r"FusedBatchNorm\w* LRN",
    K.SOFTMAX: "(Log)?Softmax",
    K.CROSS_ENTROPY: "(Sparse)?SoftmaxCrossEntropyWithLogits",
    K.COMPLEX: r"Complex Conj I?FFT(\dD|ND)? RFFT(\dD|ND)? Eig",
    K.COMPARE: r"""(Not)?Equal (Less|Greater)(Equal)? Logical\w+ All Any Arg(Max|Min) InTopK\w*
        (Stateless)?Multinomial Where LoopCond Assert AsString String\w+ PrintV2""",
    K.FINITE_TEST: "Is(Nan|Inf|Finite)",
    K.SHAPE: r"""Shape ShapeN Size Rank (Zeros|Ones)Like BroadcastGradientArgs ConcatOffset Range
        VariableShape InvertPermutation (Var)?IsInitializedOp IsVariableInitialized
        TensorList(Length|ElementShape) OptionalHasValue RngReadAndSkip""",
    K.HANDLE: r"""NoOp \w*Dataset(V\d)? \w*Iterator(V\d)? EmptyTensorList TensorListReserve StackV2
        TensorArrayV3 OptionalNone DestroyResourceOp \w*SeedGenerator DisableCopyOnRead
        \w*SummaryWriter ControlTrigger""",
}
# Without "aten.", "_foreach_" and the underscore that marks an op as in place. Under inference
# mode, PyTorch also shows the composite ops, such as `linear`, that it otherwise takes apart.
_PYTORCH = {
    K.CONSTANT: "full full_like scalar_tensor new_full fill",
    K.UNINITIALIZED: r"(new_)?empty\w*",
    K.RANDOM: r"rand\w* normal uniform bernoulli (native_)?dropout multinomial exponential",
    K.VARIABLE: "Parameter Buffer",
    K.COPY: "clone detach alias lift_fresh contiguous",
    K.REARRANGE: r"""view(_as\w*)? _unsafe_view reshape\w* _reshape_alias t transpose permute
        expand(_as)? (un)?squeeze (un)?flatten repeat flip roll numpy_T mT movedim swap\w+
        pixel_(un)?shuffle""",
    K.PICK: r"""slice select narrow index index_select masked_select gather take embedding
        (unsafe_)?(split\w*|chunk) unbind as_strided unfold tri[lu] diagonal topk sort""",
    K.JOIN: r"""cat stack (constant_)?pad(_nd)? (slice|select|diagonal)_(backward|scatter) scatter
        index_(put|copy|fill) masked_scatter diag_embed""",
    K.SELECT: "where",
    K.FILL: "masked_fill",
    K.CLAMP: "clamp(_min|_max)? clip maximum minimum fmax fmin nan_to_num relu6? hardtanh",
    K.CAST: "_to_copy to type_as copy",
    K.BOUNDED: """neg abs sign sgn tanh sigmoid sin cos atan erf floor ceil round softplus gelu silu
        elu leaky_relu mish""",
    K.ADD: "add lerp",
    K.SUBTRACT: "r?sub",
    K.MULTIPLY: "mul square addcmul",
    K.DIVIDE: "div true_divide addcdiv remainder fmod floor_divide",
    K.RECIPROCAL: "reciprocal",
    K.POWER: "pow",
    K.EXP: "exp exp2 expm1 sinh cosh",
    K.LOG: "log log2 log10",
    K.LOG1P: "log1p",
    K.SQRT: "sqrt",
    K.RSQRT: "rsqrt",
    K.ARC: "asin acos atanh acosh logit erfinv",
    K.SUM: "sum prod cumsum cumprod norm linalg_vector_norm embedding_dense_backward",
    K.MEAN: r"mean var std nll_loss(2d|_nd)?(_forward)?",
    K.EXTREME: r"a?max a?min max_pool\dd(_with_indices)?",
    K.MATMUL: r"""b?mm addmm baddbmm mv addmv dot matmul linear einsum convolution(_backward)?
        conv(_transpose)?\dd""",
    K.NORMALIZE: r"(native_|cudnn_)?(layer|batch|group|rms)_norm _native_batch_norm\w*",
    K.SOFTMAX: r"_?(log_|safe_)?softmax logsumexp _?scaled_dot_product\w*(?<!backward)",
    K.CROSS_ENTROPY: "cross_entropy_loss",
    K.COMPARE: r"eq ne [lg][te] logical_\w+ all any arg(max|min|sort) equal nonzero",
    K.FINITE_TEST: "is(nan|inf|finite|neginf|posinf)",
    K.UNSCALE: "_amp_foreach_non_finite_check_and_unscale",
    K.SHAPE: "(zeros|ones)(_like)? new_(zeros|ones) zero arange eye linspace",
}
_COLLECTIVE = re.compile(r"(_?c10d\w*|_dtensor)\.\w+")
# What a rank gives to a collective, and what that overwrites. Its own rows are its results.
_SENT, _REPLACED = "c10d.sent", "c10d.replaced"
_ALIAS = "Alias"  # The recorder's name for memory that several ops wrote.

MOVES = frozenset({
    K.COPY, K.REARRANGE, K.PICK, K.JOIN, K.COLLECT, K.SELECT, K.FILL, K.SWITCH, K.MERGE,
    K.CALL, K.LOOP, K.BRANCH, K.FETCH, K.INPUT, K.READ, K.ASSIGN, K.VARIABLE, K.STASH,
    K.UNSTASH, K.CONSTANT, K.LOAD,
})  # fmt: skip
ELEMENTWISE = frozenset({
    K.COPY, K.SELECT, K.FILL, K.CLAMP, K.CAST, K.BOUNDED, K.ADD, K.SUBTRACT, K.MULTIPLY, K.DIVIDE,
    K.RECIPROCAL, K.POWER, K.EXP, K.LOG, K.LOG1P, K.SQRT, K.RSQRT, K.SQRT_GRADIENT, K.ARC,
})  # fmt: skip
# These can fail on ordinary numbers. Other arithmetic fails only by overflowing.
PARTIAL = frozenset({
    K.DIVIDE, K.RECIPROCAL, K.POWER, K.LOG, K.LOG1P, K.SQRT, K.RSQRT, K.SQRT_GRADIENT, K.ARC,
})  # fmt: skip
# These pass NaN and Inf on, but make neither out of finite numbers.
INNOCENT = MOVES | {K.BOUNDED, K.CLAMP, K.EXTREME}
SELECTS = frozenset({K.SELECT, K.FILL})
# These may leave out any element.
CHOOSES = SELECTS | {K.PICK, K.UNSTASH}
# These take -inf to mean "leave this element out".
TAKES_MASKS = frozenset({K.SOFTMAX, K.CROSS_ENTROPY, K.EXP, K.EXTREME})
# A mask is still a mask after these.
SHIFTS = frozenset({K.ADD, K.SUBTRACT, K.CAST})
SCALES = frozenset({K.MULTIPLY, K.DIVIDE})
BORDERS = frozenset({K.CALL, K.LOOP, K.BRANCH})
READS = frozenset({K.READ, K.VARIABLE, K.UNSTASH})
SOURCES = frozenset({K.CONSTANT, K.INPUT, K.LOAD, K.VARIABLE, K.READ})
WRITES = frozenset({K.ASSIGN, K.UPDATE})
CARRIES_NO_VALUE = frozenset({K.COMPARE, K.FINITE_TEST, K.SHAPE, K.HANDLE})

_GRADIENT_NAME = re.compile(r"(^|[/:])gradient(_tape|s(_\d+)?)/|[bB]ackward")
_FORWARD_NAME = re.compile(r"(.*[/:])?gradients(_\d+)?/(?P<forward>.+)_grad/[^/]+")
_RECORDED_GRADIENT = re.compile(r"\.(backward|grad)/|^GradScaler/")
_RECORDED_FORWARD = re.compile(r"(?P<forward>.+)\.backward/[^/]+")
_GRADIENT_FUNCTIONS = ("gradient", "gradients", "imperative_grad")
_DISCONTINUOUS = re.compile(
    r"(?i)sign|sgn|floor|ceil|round|trunc|histc|adam"
    r"|(threshold|relu6?|hardtanh|max_?pool\w*)_?(backward|grad)|addcdiv"
)
_FOR_INTEGERS = re.compile(r"(Floor|Truncate)?Mod|FloorDiv|Bitwise\w+|\w+Shift|Range|\w*Bincount")
_REPORTS = re.compile(r"PrintV2|Assert|Write\w*Summary")
_FASTER_KERNEL = re.compile(r"^_Mkl(Native)?")  # TensorFlow swaps these in on x86 processors.

_TRACE_NUMBER = re.compile(r"^(__\w+)_\d+$")
_VARIANT = re.compile(r"^aten\.(_foreach_)?(.*?)_?$")
# Outputs that hold working memory, a generator's state, or which of its inputs a Merge got.
_SCRATCH_SLOTS = {
    **dict.fromkeys(("Merge", "RefMerge"), (1,)),
    "aten.mkldnn_rnn_layer": (3,),
    **dict.fromkeys(("aten._cudnn_rnn", "aten.miopen_rnn"), (3, 4)),
    "aten.cudnn_batch_norm": (3,),
    **dict.fromkeys(("aten._embedding_bag", "aten._embedding_bag_forward_only"), (1, 2, 3)),
    "aten._ctc_loss": (1,),
    "aten._scaled_dot_product_efficient_attention": (2, 3),
    "FusedBatchNormV3": (5,),
}

_FIRST = slice(1)
_DATA_OPERANDS = {
    **dict.fromkeys((K.REARRANGE, K.PICK, K.SWITCH, K.SUM, K.MEAN, K.EXTREME), _FIRST),
    **dict.fromkeys((K.SELECT, K.ASSIGN, K.UPDATE, K.STASH), slice(1, None)),
    **dict.fromkeys((*CARRIES_NO_VALUE, K.READ, K.UNSTASH, K.UNINITIALIZED, K.LOAD), slice(0)),
}


def is_transfer(op_type: str) -> bool:
    """Whether the op only brings a value from another device. Users never wrote one."""
    return op_type in ("_Recv", "_HostRecv")


def is_sent(op_type: str) -> bool:
    """Whether the row is a value on its way to other ranks."""
    return op_type == _SENT


def is_handed_over(op_type: str) -> bool:
    """Whether a collective took the value. What came of it shows on other ranks, if anywhere."""
    return op_type in (_SENT, _REPLACED)


def is_received(op_type: str) -> bool:
    """Whether the row holds what other ranks sent."""
    return not is_handed_over(op_type) and bool(_COLLECTIVE.fullmatch(op_type))


def is_compiled(op_type: str) -> bool:
    """Whether it stands for all the ops of a graph that torch.compile has fused."""
    return op_type == "inductor.compiled_region"


def is_watch(op_type: str) -> bool:
    """Whether the row is an array that the program itself handed over, under a name of its own."""
    return op_type == "Watch"


def is_discontinuous(op_type: str) -> bool:
    """Whether its result jumps somewhere. Adam's update does at 0: it is about a sign."""
    return bool(_DISCONTINUOUS.search(op_type.replace("Assign", "")))


def pairs_outputs_with_operands(op_type: str) -> bool:
    return op_type == "IdentityN"


def is_log_softmax(op_type: str) -> bool:
    """Unlike a plain softmax, it shows a mask's -inf in its result."""
    return kind_of_op(op_type) is K.SOFTMAX and "logsoftmax" in op_type.lower().replace("_", "")


def averages_over_targets(op_type: str) -> bool:
    """Whether it is a mean that skips the elements whose label says to ignore them."""
    return "nll_loss" in op_type


def is_spread(op_type: str) -> bool:
    """Whether it is a variance or a deviation, which by default divides by one less than a mean."""
    return op_type in ("aten.var", "aten.std")


def may_write_variables(op_type: str) -> bool:
    """For a call, loop or branch: whether it may, as far as its type tells."""
    return not op_type.startswith(("Stateless", "PartitionedCall"))


def is_for_integers(op_type: str) -> bool:
    """Whether programs use it on counts and indices, and hardly ever on floats."""
    return bool(_FOR_INTEGERS.fullmatch(op_type))


def makes_no_data(op_type: str) -> bool:
    """Whether it makes a handle, blank memory, or the next scale of a loss."""
    is_bookkeeping = op_type in ("VarHandleOp", "aten._amp_update_scale_")
    return is_bookkeeping or kind_of_op(op_type) in (K.HANDLE, K.UNINITIALIZED)


def scratch_slots(op_type: str) -> tuple[int, ...]:
    """The outputs that are only the framework's own notes. Some differ from run to run."""
    return _SCRATCH_SLOTS.get(op_type, ())


@cache
def plain_type(op_type: str) -> str:
    """One name for an op and its in-place and `foreach` forms, or for all traces of a function."""
    return _TRACE_NUMBER.sub(r"\1", _VARIANT.sub(r"\2", op_type))


def only_reports(op_type: str) -> bool:
    """Whether it prints or logs its operands, and the program goes on as it would without."""
    return bool(_REPORTS.fullmatch(op_type))


def makes_floats(op_type: str) -> bool:
    """Whether the result is a real or complex float, whatever the operands are."""
    kind = kind_of_op(op_type)
    if kind in (K.DIVIDE, K.POWER):
        return op_type == "RealDiv"
    return kind in PARTIAL or kind in (K.EXP, K.SOFTMAX, K.NORMALIZE, K.CROSS_ENTROPY, K.COMPLEX)


def is_pipeline_function(name: str) -> bool:
    """Whether an input pipeline runs it, ahead of the steps and on threads of its own."""
    return name.startswith("Dataset_")


def is_named_exactly(op_type: str) -> bool:
    """Whether the recorder named the op, so that its name says whose gradient it is, if any's."""
    return "." in op_type or op_type in (_ALIAS, "Parameter", "Buffer")


def scales_loss(op_name: str) -> bool:
    """Whether its result only seeds the backward pass, and may overflow as gradients do."""
    return op_name.startswith("GradScaler/mul")


def is_gradient(op_name: str, op_type: str, functions: Iterable[str]) -> bool:
    """Going by how the frameworks name the ops that they add, and the functions that add them."""
    if is_named_exactly(op_type):
        return bool(_RECORDED_GRADIENT.search(op_name))
    if op_type.endswith("Grad") or _GRADIENT_NAME.search(op_name):
        return True
    return any(function in _GRADIENT_FUNCTIONS for function in functions)


def forward_name(op_name: str) -> str | None:
    """The name of the op that a gradient belongs to, where its own name gives that away."""
    match = _FORWARD_NAME.fullmatch(op_name) or _RECORDED_FORWARD.fullmatch(op_name)
    return match["forward"] if match else None


def data_operands(kind: Kind) -> slice:
    """The operands whose values can reach the result. The rest are indices, axes or conditions."""
    return _DATA_OPERANDS.get(kind, slice(None))


@cache
def kind_of_op(op_type: str) -> Kind:
    if op_type == _ALIAS:
        return K.JOIN
    if _COLLECTIVE.fullmatch(op_type):
        return K.COPY if is_handed_over(op_type) else K.ADD if "reduce" in op_type else K.INPUT
    name = _VARIANT.sub(r"\2", op_type)
    is_pytorch = name != op_type or name in _PYTORCH[K.VARIABLE].split()
    name = _FASTER_KERNEL.sub("", name)
    plain, patterns = _index(is_pytorch)
    if name in plain:
        return plain[name]
    match = patterns.fullmatch(name)
    return Kind[match.lastgroup] if match and match.lastgroup else K.OTHER


@cache
def _index(is_pytorch: bool) -> tuple[dict[str, Kind], re.Pattern[str]]:
    table = {
        kind: names.split() for kind, names in (_PYTORCH if is_pytorch else _TENSORFLOW).items()
    }
    plain = {name: kind for kind, names in table.items() for name in names if name.isidentifier()}
    patterns = {
        kind: [name for name in names if name not in plain] for kind, names in table.items()
    }
    groups = (f"(?P<{kind.name}>{'|'.join(names)})" for kind, names in patterns.items() if names)
    return plain, re.compile("|".join(groups))
