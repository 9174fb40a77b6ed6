"""Dynamically quantized products: their weights keep their values."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

from harness import Builder, check, live, rand, single

f32, i8, u8 = np.float32, np.int8, np.uint8
DEPTH, CHANNELS, SCALE = 128, 96, f32(2**-7)


def dynamic(weights, zeros, op_type="MatMulInteger"):
    """Each sample is a unit vector, which no kernel rounds, so the result is the weights."""
    g, x = Builder(), np.eye(DEPTH, dtype=f32)
    x = x[..., None, None] if op_type == "ConvInteger" else x
    integers, step, offset = g.DynamicQuantizeLinear(live(x), outputs=3)
    sums = g.Cast(g.node(op_type, integers, weights, offset, zeros), to=1)
    return g.model(g.Mul(sums, g.Mul(step, np.broadcast_to(SCALE, np.shape(zeros)).copy())))


def hybrid_layers(file):
    return sum(
        graph.tensors[op.inputs[1]].type == TensorType.INT8
        for name, op, graph in file.operators
        if name in ("FULLY_CONNECTED", "CONV_2D")
    )


def matrix(dtype, low, high, *outliers):
    weights = rand(DEPTH, CHANNELS, dtype=dtype, low=low, high=high)
    weights[3, : len(outliers)] = outliers
    return weights


# The weights, their zero points, and how many operators and hybrid kernels they take.
WEIGHTS = {
    "symmetric": (matrix(i8, -127, 127), i8(0), 1, 1),
    "seven_bits": (matrix(u8, 0, 127), rand(CHANNELS, dtype=u8, low=50, high=90), 1, 1),
    "at_both_limits": (matrix(u8, 1, 255), u8(128), 1, 1),
    "one_lowest": (matrix(i8, -127, 127, -128), i8(0), 4, 1),
    "a_few_outliers": (matrix(u8, 40, 160, 0, 255, 240), u8(100), 4, 1),
    "all_values": (matrix(i8, -128, 127), i8(0), 2, 0),
    "filter_bank": (matrix(u8, 0, 255) * (rand(DEPTH, CHANNELS) > 0.8), u8(0), 2, 0),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_keep_their_values(name):
    weights, zeros, operators, hybrids = WEIGHTS[name]
    file = check(dynamic(weights, zeros), rtol=1e-5, atol=0)
    assert (len(file.operators), hybrid_layers(file)) == (operators, hybrids)
    assert len(file.data) < 1.25 * weights.size + 3000 and not file.warnings
    assert ("--quantize dynamic" in file.stdout) == (hybrids == 0)


@pytest.mark.parametrize("name", WEIGHTS)
def test_under_the_flag_all_are_hybrid_and_zeros_stay_zeros(name):
    weights, zeros, _, is_exact = WEIGHTS[name]
    tolerance = {"rtol": 1e-5, "atol": 0} if is_exact else {"rtol": 1.001, "atol": 0}
    assert hybrid_layers(check(dynamic(weights, zeros), "--quantize", "dynamic", **tolerance)) == 1
    check(dynamic(weights, zeros), "--quantize", "dynamic", rtol=0, atol=1.01 * SCALE)


@pytest.mark.parametrize(("name", "hybrids"), [("at_both_limits", 1), ("one_lowest", 0)])
def test_convolutions_keep_their_weights(name, hybrids):
    weights, zeros, _, _ = WEIGHTS[name]
    case = dynamic(weights.T[..., None, None].copy(), zeros, "ConvInteger")
    assert hybrid_layers(check(case, rtol=1e-5, atol=0)) == hybrids


@pytest.mark.parametrize(("channels", "hybrids"), [(128, 1), (64, 0)])
@pytest.mark.parametrize("window", [{"pads": [1] * 4}, {"strides": [2, 1], "pads": [2, 0, 1, 1]}])
def test_a_large_convolution_adds_what_was_clipped(channels, hybrids, window):
    weights = rand(channels, DEPTH, 3, 3, dtype=u8, low=40, high=160).copy()
    weights[0, 5, 0, 2], weights[9, 7, 1, 1], weights[9, 8, 2, 0] = 255, 250, 229
    g, x = Builder(), f32(rand(2, DEPTH, 5, 4) > 0)  # No kernel rounds 0 and 1.
    integers, step, offset = g.DynamicQuantizeLinear(live(x), outputs=3)
    sums = g.Cast(g.ConvInteger(integers, weights, offset, u8(100), **window), to=1)
    y = g.Relu(g.Add(g.Mul(sums, g.Mul(step, SCALE)), rand(channels, 1, 1)))
    file = check(g.model(y), rtol=1e-5, atol=1e-4)
    assert hybrid_layers(file) == hybrids and len(file.data) < 1.25 * weights.size


def test_the_rounding_of_the_input_does_not_meet_the_zero_points():
    weights, zeros, _, _ = WEIGHTS["seven_bits"]
    x = rand(DEPTH, DEPTH)
    exact = x @ ((weights - f32(zeros)) * SCALE)
    check(dynamic(weights, zeros), inputs={"x": x}, expected=[exact], rtol=0, atol=0.05)


def test_integer_sums_that_are_read_as_such_stay_exact():
    g = Builder()
    integers, _, offset = g.DynamicQuantizeLinear(live(rand(4, DEPTH)), outputs=3)
    case = g.model(g.MatMulInteger(integers, WEIGHTS["symmetric"][0], offset, i8(0)))
    assert hybrid_layers(check(case)) == hybrid_layers(check(case, "--quantize", "dynamic")) == 0


@pytest.mark.parametrize("is_open", [False, True])
def test_very_long_sums_are_exact(is_open):
    depth = 100_001
    a, b = np.ones((1, depth), u8), rand(depth, 2, dtype=u8, low=200)
    operands = (live(a, [1, "K"]), live(b, ["K", 2])) if is_open else (a, b)
    check(single("MatMulInteger", *operands), expected=[np.int32(a @ np.int64(b))])
