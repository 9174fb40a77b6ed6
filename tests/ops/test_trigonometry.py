"""Trigonometric and hyperbolic functions, and Erf."""

import numpy as np
import pytest

from harness import check, single


@pytest.mark.parametrize(
    ("op_type", "low", "high"),
    [
        ("Erf", -5, 5),
        ("Sinh", -80, 80),
        ("Cosh", -80, 80),
        ("Asinh", -1e30, 1e30),
        ("Acosh", 1, 1e30),
        ("Atanh", -0.999, 0.999),
        ("Asin", -1, 1),
        ("Acos", -1, 1),
        ("Atan", -1e9, 1e9),
        ("Tan", -1.5, 1.5),
    ],
)
def test_functions_keep_float_accuracy_near_zero_and_far_out(op_type, low, high):
    near = np.geomspace(1e-6, 0.9, 40) + max(low, 0)
    x = np.float32([*np.linspace(low, high, 400), *near])
    check(single(op_type, x), rtol=5e-6, atol=0 if op_type != "Acosh" else 1e-6)


@pytest.mark.parametrize("op_type", ["Asinh", "Acosh", "Atanh"])
def test_inverse_hyperbolic_functions_pass_infinity_and_nan_on(op_type):
    check(single(op_type, np.float32([np.inf, -np.inf, np.nan, 1, -1, 0])))
