import pytest

from tfdbg_cli.analysis.op_kinds import Kind, forward_name, is_log_softmax, kind_of_op


@pytest.mark.parametrize(
    ("kind", "op_types"),
    [
        (Kind.LOG, "Log aten.log aten.log_ aten._foreach_log_"),
        (Kind.SOFTMAX, "Softmax LogSoftmax _MklSoftmax aten._softmax"),
        (Kind.MATMUL, "BatchMatMulV2 _MklNativeFusedMatMul Conv2DBackpropInput aten.addmm"),
        (Kind.ASSIGN, "AssignVariableOp ResourceScatterUpdate"),
        (Kind.UPDATE, "AssignSubVariableOp ResourceScatterAdd ResourceApplyAdam"),
        (Kind.CALL, "StatefulPartitionedCall __inference_step_12"),
        (Kind.OTHER, "MyOwnOp aten.Log log"),
    ],
)
def test_names_of_either_framework_have_one_kind(kind, op_types):
    assert {kind_of_op(op_type) for op_type in op_types.split()} == {kind}


def test_only_a_log_softmax_shows_its_mask():
    op_types = ("LogSoftmax", "aten._log_softmax", "Softmax", "aten._safe_softmax")
    assert list(map(is_log_softmax, op_types)) == [True, True, False, False]


def test_a_gradient_may_be_named_after_its_forward_op():
    assert forward_name("gradients_1/loss/log_grad/Reciprocal") == "loss/log"
    assert forward_name("gradient_tape/while/gradients/while/root_grad/SqrtGrad") == "while/root"
    assert forward_name("gradient_tape/Reciprocal") is None
