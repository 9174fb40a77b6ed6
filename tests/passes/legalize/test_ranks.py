"""Tensors with more axes than a kernel takes."""

import pytest

from harness import check, live, rand, single


@pytest.mark.parametrize("op_type", ["Add", "Less", "Pow"])
def test_broadcasting_beyond_the_kernels_ranks(op_type):
    check(
        single(op_type, rand(2, 1, 2, 1, 2, 1, 2, 3, low=0.5), live(rand(1, 2, 1, 2, 1, 2, 1, 3)))
    )


def test_movement_beyond_the_kernels_ranks():
    x = rand(*[2] * 8)
    check(single("Transpose", x, perm=[7, 5, 3, 1, 6, 4, 2, 0]))
    check(single("Pad", x, [1, 0] * 8))
    check(single("ReduceSum", x, [0, 2, 4, 7]))
