"""Range."""

import numpy as np
import pytest

from harness import check, live, single


@pytest.mark.parametrize("form", [np.float32, lambda number: live(np.float32(number))])
@pytest.mark.parametrize(
    ("limit", "step", "count"), [(0.3, 0.1, 4), (0.5, 0.25, 2), (-0.3, -0.1, 4), (-1, 0.1, 0)]
)
def test_the_length_of_a_float_range(limit, step, count, form):
    case = single("Range", np.float32(0), form(limit), form(step))
    check(case, expected=[np.arange(count, dtype=np.float32) * np.float32(step)])


def test_a_live_range_of_int64():
    check(single("Range", np.int64(17 * 10**11), live(17 * 10**11 + 2**40 + 1), live(2**37)))
