"""Operators on bits."""

import numpy as np
import pytest

from harness import live
from harness.evaluator import check_by_evaluator


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_shifts_by_every_count(dtype, direction):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.max, info.max // 3, info.min // 7, 1], dtype)[:, None]
    counts = np.array([*range(66), info.max, info.min], dtype)
    check_by_evaluator("BitShift", x, live(counts), direction=direction)
