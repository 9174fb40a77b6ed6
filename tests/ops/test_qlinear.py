"""The QLinear operators, both ONNX's and ONNX Runtime's."""

import numpy as np
import pytest

from harness import Builder, check, live, rand, refused, run_litert, single
from harness.quantized import every_value

MS = "com.microsoft."
f32 = np.float32

X, S, Z = every_value(np.uint8), f32(0.02), np.uint8(120)
INPUT, OUTPUT = [X, S, Z], [f32(0.03), np.uint8(100)]
KERNELS = [rand(4, 4, 3, 3, dtype=np.int8), rand(4, low=0.001, high=0.002), np.zeros(4, np.int8)]
MATRIX = [rand(8, 5, dtype=np.int8), f32(0.002), np.int8(0)]
QLINEAR = [
    ("QLinearConv", [*INPUT, *KERNELS, *OUTPUT, np.int32([5, -900, 0, 77])], {"pads": [1] * 4}),
    ("QLinearMatMul", [*INPUT, *MATRIX, *OUTPUT], {}),
    (MS + "QGemm", [X.reshape(32, 8), S, Z, *MATRIX, np.int32([1, 2, 300, 4, 5]), *OUTPUT], {}),
    (MS + "QLinearAdd", [*INPUT, live(X[:, :1]), S, Z, *OUTPUT], {}),
    (MS + "QLinearMul", [*INPUT, X[0, 0, 0], S, Z, *OUTPUT], {}),
    (MS + "QLinearSigmoid", [*INPUT, f32(1 / 256), np.uint8(0)], {}),
    (MS + "QLinearLeakyRelu", [*INPUT, *OUTPUT], {"alpha": 0.1}),
    (MS + "QLinearSoftmax", [*INPUT, f32(1 / 256), np.uint8(0)], {"axis": 1, "opset": 13}),
    (MS + "QLinearAveragePool", [*INPUT, *OUTPUT], {"kernel_shape": [2, 2], "channels_last": 1}),
    (MS + "QLinearGlobalAveragePool", [*INPUT, *OUTPUT], {"channels_last": 0}),
]


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"), QLINEAR, ids=[row[0] for row in QLINEAR]
)
def test_qlinear_operators_run_on_integers(op_type, operands, attributes):
    g = Builder()
    file = check(g.model(g.node(op_type, live(operands[0]), *operands[1:], **attributes)), steps=1)
    assert not file.float_ops and "CAST" not in file.ops


def test_qlinear_concat_and_where():
    g = Builder()
    x = g.operand(live(X))
    joined = g.node(MS + "QLinearConcat", *OUTPUT, x, S, Z, x, *OUTPUT, axis=1)
    check(g.model(joined, g.node(MS + "QLinearWhere", X > 99, x, S, Z, x, *OUTPUT, S, Z)), steps=1)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("ReduceMean", [], {"axes": [2], "keepdims": 0}),
        ("ConvTranspose", KERNELS, {"strides": [2, 2]}),
    ],
)
def test_qlinear_operators_that_onnx_runtime_lacks(op_type, operands, attributes):
    g = Builder(opset=17)
    reals = [
        g.DequantizeLinear(live(X), S, Z),
        *[g.DequantizeLinear(*KERNELS, axis=1)] * bool(operands),
    ]
    spelt_out = g.model(g.QuantizeLinear(g.node(op_type, *reals, **attributes), *OUTPUT))
    expected = list(run_litert(check(spelt_out, steps=1), {"x": X}).values())
    check(
        single(f"{MS}QLinear{op_type}", *INPUT, *operands, *OUTPUT, **attributes),
        expected=expected,
        steps=1,
    )


def test_scales_of_the_wrong_length_are_refused():
    operands = [*INPUT, KERNELS[0], rand(3, low=0.1), np.zeros(3, np.int8), *OUTPUT]
    refused(single("QLinearConv", *operands), match="QLinearConv.*3 scales")
