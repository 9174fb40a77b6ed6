"""Running sums and products."""

import numpy as np
import pytest

from harness import check, live, model, rand
from harness.evaluator import check_by_evaluator

f32 = np.float32


@pytest.mark.parametrize(("op", "running"), [("CumSum", np.cumsum), ("CumProd", np.cumprod)])
def test_a_live_axis(op, running):
    case = model(f"(float[N,3,T] x, int64 axis) => (y) {{ y = {op}(x, axis) }}", opset=26)
    feeds = [{"x": rand(2, 3, 5 + axis), "axis": axis} for axis in range(-3, 3)]
    file = check(case, inputs=feeds, expected=lambda feed: [running(feed["x"], feed["axis"])])
    assert "sized_by_data" not in file.stderr


@pytest.mark.parametrize("length", [1, 5, 300])
@pytest.mark.parametrize("is_open", [False, True])
def test_running_products_and_sums(length, is_open):
    x = rand(3, length, low=0.9, high=1.1)
    shape = [3, "T"] if is_open else None
    check_by_evaluator("CumProd", live(x, shape), np.int64(1), reverse=1, exclusive=1)
    x[0, :2], x[1], x[2, -1] = -np.inf, x[1] * 1e4, np.inf
    check_by_evaluator("LogCumSumExp", live(x, shape), axis=1)


def test_a_running_product_overflows_only_where_a_prefix_does():
    check_by_evaluator(
        "CumProd", f32([1e-30, 1e30, 1e30, 1e-30]), np.int64(0), tolerance={"atol": 0}
    )
