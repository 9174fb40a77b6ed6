"""An axis that arrives in the call makes no shape late."""

import numpy as np
import pytest

from harness import check, model, rand


@pytest.mark.parametrize(("op", "running"), [("CumSum", np.cumsum), ("CumProd", np.cumprod)])
def test_a_live_axis(op, running):
    case = model(f"(float[N,3,T] x, int64 axis) => (y) {{ y = {op}(x, axis) }}", opset=26)
    feeds = [{"x": rand(2, 3, 5 + axis), "axis": axis} for axis in range(-3, 3)]
    file = check(case, inputs=feeds, expected=lambda feed: [running(feed["x"], feed["axis"])])
    assert "sized_by_data" not in file.stderr
