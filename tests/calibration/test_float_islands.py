"""Cheap arithmetic beside a float operator stays float, where the samples show a gain."""

import numpy as np
import pytest

from harness import model, rand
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
