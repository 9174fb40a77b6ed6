"""Scatters with constant indices, for the runtimes that have no kernel to reduce segments."""

import numpy as np
import pytest

from harness import Builder, check, convert, live, rand, refused, run_micro, single
from harness.micro import int8_flags, sqnr

MICRO = ("--target", "micro")


def overlap_add(frame, hop, frames, channels=1):
    length = (frames - 1) * hop + frame
    x = rand(1, channels * frame, frames)
    return single("Col2Im", x, [1, length], [1, frame], strides=[1, hop])


@pytest.mark.parametrize(
    ("frame", "hop", "frames", "channels"),
    [(16, 4, 5, 1), (10, 4, 7, 3), (5, 1, 9, 2), (4, 4, 3, 1), (4, 6, 3, 2), (6, 2, 1, 1)],
)
def test_an_overlap_add(frame, hop, frames, channels):
    check(overlap_add(frame, hop, frames, channels), *MICRO)


def test_patches_of_an_image():
    attributes = {"strides": [2, 1], "pads": [1, 0, 1, 2], "dilations": [1, 2]}
    check(single("Col2Im", rand(2, 2 * 6, 3 * 5), [6, 5], [3, 2], **attributes), *MICRO)


def test_frames_move_as_rows_and_need_no_table_of_samples():
    assert len(check(overlap_add(512, 128, 60), *MICRO).data) < 8000
    positions = (np.arange(60)[:, None] * 160 + np.arange(400)).ravel()
    g = Builder()
    zeros = np.zeros(positions.max() + 1, np.float32)
    y = g.ScatterElements(zeros, positions, g.input("x", positions.shape), reduction="add")
    assert len(check(g.model(y), *MICRO).data) < 8000 + zeros.nbytes


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize(
    "indices", [[3], [2, 0, -1], [1, 1, 4, 1, 1, 0, 1, 4], [5, 4, 3, 2, 1, 0], [2, 3, 2, 3, 4, 5]]
)
def test_a_scatter_of_rows(reduction, indices):
    updates = live(rand(len(indices), 3, seed=1))
    rows = np.array(indices)[:, None]
    check(single("ScatterND", rand(6, 3), rows, updates, reduction=reduction), *MICRO)


def test_many_updates_of_one_element_take_few_rounds():
    indices = np.zeros(1000, np.int64)
    case = single("ScatterElements", rand(3), indices, live(rand(1000)), reduction="add")
    assert check(case, *MICRO, atol=1e-4).ops["ADD"] <= 11


def test_a_huge_update_stays_in_its_row():
    updates = live(np.float32([3e38, 1e-30, 2e-30, 1]))
    case = single("ScatterElements", np.zeros(4, "f4"), [0, 2, 2, 3], updates, reduction="add")
    check(case, *MICRO, atol=0)


def test_an_overlap_add_runs_on_integers(tmp_path):
    g = Builder()
    case = g.model(g.Col2Im(g.input("x", [1, 16, 5]), [1, 32], [1, 16], strides=[1, 4]))
    file, feed = convert(case, *MICRO, *int8_flags(case, tmp_path), "--integer-only"), case.feed()
    assert sqnr(run_micro(file, feed), case, feed) > 25


def test_computed_indices_are_refused():
    indices = live(np.array([0, 2, 2]))
    case = single("ScatterElements", rand(4), indices, live(rand(3)), reduction="add")
    refused(case, *MICRO, match="has no UNSORTED_SEGMENT_SUM")


def test_litert_keeps_its_kernel():
    assert "GATHER" not in check(overlap_add(16, 4, 5)).ops
