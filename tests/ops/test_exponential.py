"""Log1p and Expm1."""

import numpy as np
import pytest

from harness.evaluator import check_by_evaluator

f32 = np.float32


@pytest.mark.parametrize("op_type", ["Log1p", "Expm1"])
def test_relative_accuracy_near_zero_and_far_from_it(op_type):
    sizes = np.logspace(-30, 1.9, 300)
    x = f32([*sizes, *-sizes[sizes < 1], 0, -1, 0.5, -0.5, np.inf])
    check_by_evaluator(op_type, x, tolerance={"rtol": 5e-6, "atol": 0})
