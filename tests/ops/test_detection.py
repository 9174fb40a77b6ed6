"""NonMaxSuppression."""

import numpy as np
import pytest

from harness import (
    Builder,
    check,
    convert,
    live,
    model,
    rand,
    reference,
    refused,
    run_litert,
    single,
)
from harness.runtimes import run_resized


@pytest.mark.parametrize("rows", [3, 20])
def test_fixed_rows_with_a_limit_that_arrives_in_the_call(rows):
    case = model(
        """(float[1,B,4] boxes, float[1,2,B] scores, int64[1] limit) => (y) {
            y = NonMaxSuppression(boxes, scores, limit, overlap) }""",
        overlap=[0.4],
    )

    feeds = [
        case.feed({"limit": [limit]}, {"B": count})
        for count, limit in [(12, 2), (12, 100), (2, 5), (30, 0), (30, 4)]
    ]
    file = convert(case, "--fixed-nms", rows)
    assert "sized_by_data" not in file.stderr
    for feed, actual in zip(feeds, run_resized(file, feeds), strict=True):
        expected = np.concatenate([reference(case, feed)["y"], np.full((rows, 3), -1)])[:rows]
        np.testing.assert_array_equal(actual["y"], expected)


def test_boxes_that_are_no_floats_are_refused():
    case = single("NonMaxSuppression", rand(1, 6, 4, dtype=bool), rand(1, 2, 6), [3])
    refused(case, match=r"input 0 must be float32 \[invalid_model\]")


def detector(classes, center=0, threshold=0.4):
    g = Builder()
    corners = rand(2, 30, 4, low=0)
    corners[:, ::4, 2] = 0 if center else corners[:, ::4, 0]  # Some have no area.
    boxes, scores = g.operand(live(corners)), g.operand(live(np.round(rand(2, classes, 30), 1)))
    return g.model(
        g.NonMaxSuppression(boxes, scores, [6], [threshold], [0.3], center_point_box=center)
    )


@pytest.mark.parametrize(
    "case",
    [
        detector(1),
        detector(3, center=1),
        detector(7),
        detector(2, threshold=0.0),
        detector(2, threshold=1.0),
    ],
)
def test_non_max_suppression_with_equal_scores_and_flat_boxes(case):
    file = check(case)
    assert file.shape(next(iter(file.outputs))) == [-1, 3]


@pytest.mark.parametrize("rows", [4, 50])
def test_fixed_nms_pads_or_cuts(rows):
    case = detector(3)
    (exact,) = run_litert(convert(case), case.feed()).values()
    padded = np.concatenate([exact, np.full((rows, 3), -1)])[:rows]
    check(case, "--fixed-nms", rows, expected=[padded]).assert_warns(f"exactly {rows} rows")
