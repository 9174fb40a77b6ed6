"""Normalizations at the corners of their specification."""

import numpy as np
import onnx
import pytest

from harness import check, rand, single


def test_mean_variance_normalization_with_empty_axes_takes_all():
    case = single("MeanVarianceNormalization", x := rand(2, 3, 4))
    empty = onnx.AttributeProto(name="axes", type=onnx.AttributeProto.INTS)
    case.proto.graph.node[0].attribute.append(empty)
    check(case, expected=[(x - x.mean()) / x.std()])


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_of_zeros_and_of_tiny_and_huge_rows(p):
    x = np.float32([[0, 0], [3e-30, 4e-30], [3e30, -4e30]])
    right = np.float32([[0, 0], [3, 4], [3, -4]]) / np.float32(7 if p == 1 else 5)
    check(single("LpNormalization", x, p=p), expected=[right])
