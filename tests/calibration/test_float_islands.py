"""Cheap arithmetic beside a float operator stays float, where the samples show a gain."""

import numpy as np
import pytest

from harness import model, rand, run_litert
from harness.calibrated import measured

SCALINGS = {
    "a reciprocal": "r = Reciprocal(root)  n = Mul(s, r)",
    "a quotient": "n = Div(s, root)",
    "a power": "r = Pow(mean, minus_half)  n = Mul(r, s)",
}


@pytest.mark.parametrize("scaling", SCALINGS)
def test_an_rms_normalization_does_not_round_a_stream_with_huge_tokens(scaling, quantize):
    case = model(
        f"""(float[24,32] x) => (y) {{ s = Sin(x)  square = Pow(s, two)
            mean = ReduceMean(square, last)  root = Sqrt(mean)  {SCALINGS[scaling]}
            y = MatMul(n, w) }}""",
        opset=20,
        two=2.0,
        minus_half=-0.5,
        last=[1],
        w=rand(32, 32),
    )
    sizes = np.geomspace(0.001, 1, 24, dtype="f4")[:, None]
    file = quantize(case, {"x": rand(12, 24, 32) * sizes})
    assert "higher precision" not in file.stdout and "FULLY_CONNECTED" not in file.float_ops
    assert measured(file, case, {"x": rand(12, 24, 32, seed=1) * sizes}) > 30


def normalization(gain=1):
    text = """(float[24,32] x) => (y) { square = Mul(x, x)  mean = ReduceMean(square, last)
        root = Sqrt(mean)  r = Reciprocal(root)  n = Mul(x, r)  y = Mul(n, gain) }"""
    samples = {"x": rand(12, 24, 32) * np.geomspace(0.2, 1, 24, dtype="f4")[:, None]}
    return model(text, opset=20, last=[1], gain=np.float32(gain)), samples


def run_on_reals(file, feed):
    """Converts at the ports x and y, if those are int8."""
    x, given, made = feed["x"], file.inputs["x"].quantization, file.outputs["y"].quantization
    if file.dtype("x") == np.int8:
        x = np.int8(np.clip(np.round(x / given.scale[0]) + given.zeroPoint[0], -128, 127))
    y = run_litert(file, {**feed, "x": x})["y"]
    return {"y": (np.float32(y) - made.zeroPoint[0]) * made.scale[0] if y.dtype == np.int8 else y}


@pytest.mark.parametrize("flag", ["--input-type", "--output-type"])
def test_a_float_region_leaves_a_port_its_integer_type(flag, quantize):
    case, samples = normalization()
    file = quantize(case, samples, flag, "int8")
    assert file.dtype("x" if flag == "--input-type" else "y") == np.int8
    assert measured(file, case, samples, run_on_reals) > 35


def test_an_integer_output_of_a_float_region_warns_of_mixed_ranges(quantize):
    case, samples = normalization(gain=[500] * 16 + [1] * 16)
    file = quantize(case, samples, "--output-type", "int8")
    assert "MUL" in file.float_ops and "very different ranges" in file.warnings[0]
    assert measured(file, case, samples, run_on_reals) > 35


@pytest.mark.parametrize("flag", ["--input-type", "--output-type"])
def test_a_float_region_in_a_loop_leaves_a_port_its_integer_type(flag, quantize):
    text = """(float[24,32] x, int64[1] n) => (y) { y = Loop(n, , x) <body = step
        (int64 i, bool c, float[24,32] h) => (bool d, float[24,32] g) { d = Identity(c)
            square = Mul(h, h)  mean = ReduceMean(square, last)  root = Sqrt(mean)
            r = Reciprocal(root)  g = Mul(h, r) }> }"""
    case = model(text, opset=20, last=[1])
    samples = {**normalization()[1], "n": np.int64([[1], [2]] * 6)}
    file = quantize(case, samples, flag, "int8")
    assert file.dtype("x" if flag == "--input-type" else "y") == np.int8
    assert measured(file, case, samples, run_on_reals) > 35


def test_a_float_sum_keeps_the_depth_of_its_mask(quantize):
    text = """(float[4,4] x) => (y) { a = MatMul(x, w)  s = Add(x, mask)  p = Softmax(s)
        y = Mul(p, a) }"""
    case = model(text, w=rand(4, 4), mask=np.float32([0, -1e9, 0, 0]))
    file = quantize(case, {"x": rand(8, 4, 4)}, "--keep-float", "Add,Softmax")
    y = run_litert(file, {"x": np.float32([[1, 100, -1, 0]] * 4)})["y"]
    assert y.any() and not y[:, 1].any()
