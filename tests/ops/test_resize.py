"""Resize on integers."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import check, rand, single


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_resize_of_bytes_rounds_and_saturates(mode):
    x = rand(1, 1, 4, 4, dtype=np.uint8) // 128 * np.uint8(255)
    case = single("Resize", x, None, [1, 1, 2, 2.0], mode=mode)
    check(case, expected=ReferenceEvaluator(case.proto).run(None, {"x": x}))


def test_an_antialiased_resize_of_bytes_rounds_after_each_axis():
    x = rand(1, 1, 8, 8, dtype=np.uint8)
    check(single("Resize", x, None, [1, 1, 0.5, 0.5], mode="linear", antialias=1))
