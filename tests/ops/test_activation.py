"""Activations at the ends of their range."""

import numpy as np
import pytest

from harness import check, single

TARGETS = pytest.mark.parametrize("target", ["litert", "micro"])


@TARGETS
def test_softplus_is_right_far_below_zero(target):
    x = np.float32([-80, -40, -17, -9, -3, -0.5, 0, 1e-20, 2, 30, 1e30])
    right = np.logaddexp(x.astype(float), 0).astype(np.float32)
    check(single("Softplus", x), "--target", target, expected=[right], rtol=1e-6, atol=0)
