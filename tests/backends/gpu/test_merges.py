"""Operators that the GPU would merge into their neighbours, and get wrong."""

import numpy as np
import pytest

from harness import (
    check,
    convert,
    model,
    rand,
    reference,
)
from harness.runtimes import run_gpu

pytestmark = pytest.mark.full
f32, i8 = np.float32, np.int8
GPU = ("--target", "gpu", "--io-layout", "channels-last")
IMAGE, TABLE = rand(1, 3, 6, 6), rand(5, 4)


WIDENED_BESIDE_A_LAYER = {
    "conv": "t = {op}(x, k)  y = Conv(t, w)",
    "depthwise": "t = {op}(k, x)  y = Conv<group=3>(t, depthwise)",
    "transposed": "t = {op}(x, k)  y = ConvTranspose<strides=[2,2]>(t, transposed)",
    "before_dense": "t = {op}(column, row)  y = MatMul(t, m)",
    "after_dense": "t = MatMul(x, to_one)  y = {op}(t, row)",
    "gray_to_color": "e = Expand(x, color)  t = {op}(e, k)  y = Conv(t, w)",
}


@pytest.mark.parametrize("flags", [[], ["--quantize", "float16"]])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize("form", WIDENED_BESIDE_A_LAYER)
def test_a_constant_that_makes_the_channels_is_not_merged_into_a_layer(form, op, flags):
    body = WIDENED_BESIDE_A_LAYER[form].format(op=op)
    weights = {
        "k": rand(1, 3, 1, 1, low=0.5),
        "row": rand(3, low=0.5),
        "w": rand(4, 3, 3, 3),
        "depthwise": rand(3, 1, 3, 3),
        "transposed": rand(3, 4, 2, 2),
        "m": rand(3, 5),
        "to_one": rand(5, 1),
    }
    halves = {name: w.astype(np.float16).astype(f32) for name, w in weights.items()}
    text = f"(float[1,1,5,5] x, float[4,1] column) => (y) {{ {body} }}"
    assert check(model(text, color=[1, 3, 5, 5], **halves), *GPU, *flags).is_whole_on_gpu


@pytest.mark.parametrize(("x", "k"), [("1,2,2,3", (3,)), ("1,2,2,1", ()), ("1,2,2,1", (2, 3))])
def test_only_a_list_that_makes_the_channels_needs_a_tile(x, k):
    case = model(f"(float[{x}] x) => (y) {{ y = Mul(x, k) }}", k=rand(*k))
    assert "TILE" not in check(case, "--target", "gpu").ops


@pytest.mark.parametrize("operands", ["p, v", "v, p"])
@pytest.mark.parametrize(
    ("x", "v"), [("1,2,3,4", "1,1,1,8"), ("1,2,3,4", "1,2,3,1"), ("1,1,1,4", "1,2,3,8")]
)
def test_a_pad_of_the_channels_is_not_merged_into_a_sum_that_broadcasts(x, v, operands):
    text = f"(float[{x}] x, float[{v}] v) => (y) {{ p = Pad(x, pads)  y = Add({operands}) }}"
    assert check(model(text, pads=[0] * 7 + [4]), "--target", "gpu").is_whole_on_gpu


def test_a_padded_shortcut_needs_no_copy():
    text = "(float[1,2,3,4] x, float[1,2,3,8] v) => (y) { p = Pad(x, pads)  y = Add(p, v) }"
    assert "NEG" not in check(model(text, pads=[0] * 7 + [4]), "--target", "gpu").ops


@pytest.mark.parametrize("pads", [[0, 0, 0, 0, 0, 0, 0, 4], [0, 1, 1, 0, 0, 1, 1, 0]])
def test_a_quantized_pad_before_a_sum_that_broadcasts(pads):
    text = """(float[1,2,3,4] x, float[1,1,1,1] v) => (y) {
      xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)  p = Pad(xd, pads)
      pq = QuantizeLinear(p, s, z)  pd = DequantizeLinear(pq, s, z)
      vq = QuantizeLinear(v, s, z)  vd = DequantizeLinear(vq, s, z)  t = Add(pd, vd)
      tq = QuantizeLinear(t, s, z)  y = DequantizeLinear(tq, s, z) }"""
    assert check(model(text, pads=pads, s=1 / 32, z=i8(0)), "--target", "gpu").is_whole_on_gpu


@pytest.mark.parametrize(
    ("widths", "reader"),
    [
        ([0, 0, 1, 1], "y = Conv(p, w)"),
        ([0, 0, 1, 1], "t = Mul(p, k)  y = Conv(t, w)"),
        ([0, 0, 1, 1], "y = Conv<group=4>(p, depthwise)"),
        ([0, 0, 1, 1], "y = MaxPool<kernel_shape=[3,3]>(p)"),
        ([0, 0, 1, 1], "y = AveragePool<kernel_shape=[3,3]>(p)"),
        ([0, 4, 0, 0], "y = Add(p, v)"),
    ],
)
def test_a_pad_keeps_its_filler_before_what_would_merge_it(widths, reader):
    text = f"(float[1,4,5,5] x, float[1,8,5,5] v) => (y) {{ p = Pad(x, pads, two)  {reader} }}"
    weights = {"w": rand(4, 4, 3, 3), "depthwise": rand(4, 1, 3, 3), "k": rand(4, 1, 1)}
    assert check(model(text, pads=[0] * 4 + widths, two=2.0, **weights), *GPU).is_whole_on_gpu


@pytest.mark.parametrize("reader", ["Sin(t)", "MatMul(t, m)"])
def test_a_constant_makes_the_channels_of_an_open_size(reader):
    case = model(
        f"(float[n,1] x) => (y) {{ t = Mul(x, k)  y = {reader} }}", k=rand(3), m=rand(3, 5)
    )
    inputs = {"x": rand(4, 1)}
    outputs, _ = run_gpu(convert(case, "--target", "gpu"), inputs)
    np.testing.assert_allclose(outputs["y"], reference(case, inputs)["y"], atol=1e-5)


OTHER_READERS = {
    "output": "z = Identity(t)",
    "on_the_cpu": "z = ArgMin<axis=1>(t)",
    "after_the_cpu": "e = Tanh(x)  i = ArgMin<axis=1>(e)  f = Cast<to=1>(i)  "
    "m = ReduceMax(f)  z = Sub(t, m)",
}


@pytest.mark.parametrize("other_reader", OTHER_READERS)
@pytest.mark.parametrize(
    "pair",
    [
        "t = Conv(x, w)  y = Add(t, c)",
        "t = ConvTranspose(x, w)  y = Mul(t, c)",
        "t = Mul(x, c)  y = Conv(t, w)",
        "t = Pad(x, widths)  y = Conv(t, w)",
        "u = Tanh(x)  t = Add(x, u)  y = ReduceSum(t)",
        "t = Exp(x)  a = Add(t, one)  b = Log(a)  d = Tanh(b)  y = Mul(x, d)",
        "u = Exp(x)  a = Add(u, one)  t = Log(a)  d = Tanh(t)  y = Mul(x, d)",
    ],
)
def test_a_tensor_that_leaves_the_gpu_is_not_merged_away(pair, other_reader):
    text = f"(float[1,4,5,5] x) => (y, z) {{ {pair}  {OTHER_READERS[other_reader]} }}"
    widths = [0, 0, 1, 2, 0, 0, 2, 0]
    check(model(text, w=rand(4, 4, 3, 3), c=rand(4, 1, 1), widths=widths, one=1.0), *GPU)


@pytest.mark.parametrize("shape", [[1, 4], [3, 4], [1, 1, 4], [1, 2, 3, 4]])
@pytest.mark.parametrize("kind", ["float", "int32"])
def test_a_sum_that_is_reduced_is_still_an_output(kind, shape):
    text = f"({kind}{shape} a, {kind}{shape} b) => (t, y) {{ t = Add(a, b)  y = ReduceSum(t) }}"
    assert check(model(text), *GPU).is_whole_on_gpu


@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(("reduction", "sign"), [("ReduceMin", 1), ("ReduceMax", -1)])
def test_the_extreme_of_a_sum_is_no_summand(reduction, sign, dtype, axes):
    a, b = (rand(2, 3, 5, low=10, high=20) * sign).astype(dtype)
    kind = "float" if dtype == np.float32 else "int32"
    text = f"({kind}[3,5] a, {kind}[3,5] b) => (y) {{ t = Add(a, b)  y = {reduction}(t, axes) }}"
    assert check(model(text, axes=axes), *GPU, inputs={"a": a, "b": b}).is_whole_on_gpu
