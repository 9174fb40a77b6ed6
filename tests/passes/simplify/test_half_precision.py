"""A float16 model is computed in float32, and keeps its weights in float16."""

import numpy as np
import onnx

from harness import Builder, check, model, rand

f16 = np.float16


def test_a_float16_model_casts_only_at_its_edges():
    g, half, single_precision = Builder(), onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    x = g.Cast(g.input("x", [3, 32]), to=half)
    for _ in range(2):
        wide = g.Cast(x, to=single_precision)
        wide = g.Div(wide, g.Sqrt(g.Add(g.ReduceMean(g.Mul(wide, wide), [-1]), 1e-6)))
        x = g.Mul(g.Reshape(g.Cast(wide, to=half), [3, 32]), rand(32, dtype=f16))
        x = g.Add(g.MatMul(x, rand(32, 32, dtype=f16) / 4), rand(32, dtype=f16))
    file = check(g.model(x), atol=5e-3)
    assert file.ops["CAST"] == 3  # The first norm, in float32, sees the rounded input.


def test_a_step_function_still_sees_the_rounding_to_float16():
    case = model("(float[2] x) => (y) { h = Cast<to=10>(x)  y = Floor(h) }")
    check(case, inputs={"x": [0.9999, 0.99]}, expected=[np.array([1, 0], f16)])
