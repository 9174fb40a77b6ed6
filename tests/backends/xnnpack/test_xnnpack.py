"""What is done for XNNPACK's sake, and what is told of it."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from harness import Builder, check, convert, model, rand, refused, run_litert, single


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("channels", "outputs", "kernel", "stride", "pads"),
    [
        (3, 64, 7, 2, [3] * 4),
        (3, 32, 9, 1, [4, 0, 2, 3]),
        (1, 16, 16, 2, [0, 1, 0, 0]),
        (1, 16, 3, 1, [1] * 4),
        (3, 8, 3, 2, [0, 0, 1, 1]),
        (1, 5, 3, 1, [1] * 4),
        (2, 4, 5, 3, [0, 4, 2, 1]),
    ],
)
def test_thin_integer_convolutions_are_folded_exactly(
    channels, outputs, kernel, stride, pads, dtype
):
    g, is_signed = Builder(), dtype == np.int8
    weights = rand(outputs, channels, kernel, kernel, dtype=dtype, low=-127 if is_signed else 0)
    grid = (
        (rand(outputs, low=0.5) / 200, np.zeros(outputs, dtype))
        if is_signed
        else (0.004, dtype(119))
    )
    x, bias = g.input("x", [2, channels, 37, 48], dtype), rand(outputs, dtype=np.int32) * 99
    y = g.QLinearConv(
        x, 0.02, dtype(9), weights, *grid, 0.05, dtype(70), bias, strides=[stride] * 2, pads=pads
    )
    case = g.model(y)
    folded, plain = check(case, steps=1), convert(case, "--disable-rule", "fold_columns")
    assert folded.data != plain.data
    np.testing.assert_equal(run_litert(folded, case.feed()), run_litert(plain, case.feed()))
    joins_taps = channels == 1 or outputs >= 32
    assert ("CONCATENATION" in folded.ops) == joins_taps


@pytest.mark.parametrize(
    ("body", "outside"),
    [
        ("y = Tanh(x)", []),
        ("y = LogSoftmax(x)", ["LOG_SOFTMAX"]),
        (
            "a = Tanh(x)  b = LogSoftmax(a)  c = Abs(b)  d = Sign(c)  y = Add(d, a)",
            ["LOG_SOFTMAX", "SIGN"],
        ),
        (
            "a = Tanh(x)  b = LogSoftmax(a)  c = Abs(x)  d = Sign(c)  y = Add(d, b)",
            ["SIGN", "LOG_SOFTMAX"],
        ),
    ],
)
def test_the_partitions_are_those_of_litert(body, outside, tmp_path):
    file = convert(model(f"(float[4,8] x) => (y) {{ {body} }}"), "--report", tmp_path / "r.json")
    told = json.loads((tmp_path / "r.json").read_text())["result"]["xnnpack"]
    interpreter = Interpreter(model_content=file.data)
    interpreter.allocate_tensors()
    count = sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
    assert told["partitions"] == count and f"{count} XNNPACK partition" in file.stdout
    assert [step["builtin"] for step in told["outside"]] == outside
    assert all(f"1 {name}" in file.stdout.split("XNNPACK")[1] for name in outside)


@pytest.mark.parametrize(
    ("case", "danger"),
    [
        (single("Mul", rand(8), 1e5), "becomes infinite"),
        (single("Max", rand(8), 1e-12), "becomes 0"),
        (single("LayerNormalization", rand(2, 8), rand(8)), "square overflows"),
        (single("Exp", rand(8)), "exponential overflows"),
        (single("ReduceSum", rand(5000)), "may overflow"),
    ],
)
def test_half_precision_warns_of_what_it_cannot_hold(case, danger):
    convert(case, "--allow-float16").assert_warns(danger)


def test_half_precision_is_silent_on_bounded_values():
    case = model("(float[8] x) => (y) { a = Tanh(x)  b = Mul(a, a)  y = Exp(b) }")
    assert not convert(case, "--allow-float16").warnings
    refused(case, "--allow-float16", "--target", "gpu", match="needs --target litert")


@pytest.mark.parametrize("reduction", ["ReduceMean", "ReduceSum"])
@pytest.mark.parametrize(
    ("shape", "axes", "is_on_integers"),
    [
        ("2,4096", [1], True),
        ("20000,3", [0], True),
        ("2,20000", [1], False),
        ("2,n", [1], False),
        ("20000,1", [0], False),
        ("2,100,200", [1, 2], False),
    ],
)
def test_a_long_row_of_integers_does_not_wrap(reduction, shape, axes, is_on_integers):
    text = f"""(float[{shape}] x) => (y) {{ q = QuantizeLinear(x, s, z)
      a = DequantizeLinear(q, s, z)  m = {reduction}(a, axes)  r = QuantizeLinear(m, s, z)
      y = DequantizeLinear(r, s, z) }}"""
    zeros = np.zeros([int(size) for size in shape.replace("n", "20000").split(",")], np.float32)
    case = model(text, s=0.5, z=np.int8(-128), axes=axes)
    file = check(case, inputs={"x": zeros}, atol=0)
    assert (file.ops["DEQUANTIZE"] == 1) == is_on_integers


def test_an_integer_pool_may_have_a_longer_stride_than_a_convolution():
    g, grid = Builder(), (np.float32(0.1), np.int8(3))
    x = g.DequantizeLinear(g.input("x", [1, 1, 70000], np.int8), *grid)
    y = g.QuantizeLinear(g.AveragePool(x, kernel_shape=[2], strides=[40000]), *grid)
    assert "AVERAGE_POOL_2D" in check(g.model(y), steps=1).ops
