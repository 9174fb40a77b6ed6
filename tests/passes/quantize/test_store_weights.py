"""Weights in float16."""

import numpy as np
import pytest

from harness import Builder, check, model, rand, reference, single


def test_float16_weights_stay_float16():
    case = single("MatMul", rand(2, 300, dtype=np.float16), rand(300, 200, dtype=np.float16) / 8)
    assert len(check(case, atol=4e-3).data) < 2 * 300 * 200 + 2000


@pytest.mark.parametrize("source", ["model", "flag"])
def test_a_convolution_with_float16_weights_has_a_float16_bias(source):
    """XNNPACK in LiteRT 2.19 computes garbage otherwise."""
    dtype = np.float16 if source == "model" else np.float32
    g = Builder()
    x = g.Conv(
        g.input("x", [1, 8, 4, 4], dtype), rand(5, 8, 3, 3, dtype=dtype), rand(5, dtype=dtype)
    )
    case = g.model(g.Add(x, rand(5, 1, 1, dtype=dtype) / 3))
    file = check(case, *["--quantize", "float16"] * (source == "flag"), atol=0.01)
    widened = {op.outputs[0] for name, op, _ in file.operators if name == "DEQUANTIZE"}
    assert [set(op.inputs[1:]) for name, op, _ in file.operators if name == "CONV_2D"] == [widened]


@pytest.mark.parametrize(
    ("body", "k", "x"),
    [
        ("t = Sub(x, k)  y = MatMul(t, w)", [100.0, 30, 45, 9], rand(8, 4) / 8 + [100, 30, 45, 9]),
        ("t = Mul(x, k)  y = MatMul(t, w)", [1e-7, 1, 1, 1], rand(8, 4) * [1e7, 1, 1, 1]),
        ("t = MatMul(x, w)  y = Mul(t, k)", 1e-7, rand(8, 4)),
        ("t = Mul(w, k)  y = MatMul(x, t)", 1e-7, rand(8, 4)),
    ],
)
def test_float16_rounds_only_weights_that_it_can_hold(body, k, x):
    case = model(f"(float[8,4] x) => (y) {{ {body} }}", k=k, w=rand(4, 512))
    inputs = {"x": np.float32(x)}
    largest = np.abs(reference(case, inputs)["y"]).max()
    check(case, "--quantize", "float16", inputs=inputs, rtol=0, atol=1e-3 * largest)
