"""Gathering and scattering."""

import numpy as np
import pytest

from harness import check, live, rand, single
from harness.evaluator import check_by_evaluator


def test_the_last_of_two_scattered_updates_wins():
    check(single("ScatterND", rand(4, 2), live([[1], [-3], [0]]), rand(3, 2)))


def test_the_mean_of_large_integers_does_not_overflow():
    data, updates = np.int32([2**31 - 1, -(2**31), -3]), np.int32([2**31 - 2, -(2**31) + 1, 0, -1])
    check_by_evaluator("ScatterElements", data, [0, 1, 2, 2], live(updates), reduction="mean")


@pytest.mark.parametrize("indices", [2, [1, 2, 3], [-2, -1], [0, 2, 4], [3, 4, 0, 1]])
def test_a_gather_that_only_slices_is_no_gather(indices):
    assert "GATHER" not in check(single("Gather", rand(3, 6), indices, axis=1)).ops


def test_gathering_nothing_from_an_open_tensor():
    check(single("Gather", live(rand(2, 3), ["N", 3]), np.zeros(0, np.int64), axis=1))


def test_a_folded_scatter_compares_uint64_without_a_sign():
    data, updates = np.uint64([1, 2**63 + 9]), np.uint64([2**63 + 5, 2**63 + 7, 3, 2**63 + 8])
    for reduction in ("max", "min"):
        check_by_evaluator(
            "ScatterElements", live(data), [0, 1, 0, 1], updates, reduction=reduction
        )
