"""Pads, scales and bounds of slices that the model computes."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import Builder, check, live, rand
from harness.sizes import check_early

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def reversed_pads(g, pads, rank):
    """What PyTorch's tracer makes of F.pad's list, which begins with the last axis."""
    flat = g.Concat(*pads, [0] * (2 * rank - len(pads)), axis=0)
    pairs = g.Slice(g.Reshape(flat, [-1, 2]), [-1], [-(2**63) + 1], [0], [-1])
    return g.Cast(g.Reshape(g.Transpose(pairs, perm=[1, 0]), [-1]), to=INT64)


# Each gives the pads [0, 0, 1, 0, 0, n], of which the convolution must know the zeros.
MOVES = {
    "tracer": lambda g, n: reversed_pads(g, [[1], n], 3),
    "gather": lambda g, n: g.Gather(g.Concat(n, [0, 1], axis=0), [1, 1, 2, 1, 1, 0]),
    "pad": lambda g, n: g.Pad(g.Concat([1, 0, 0], n, axis=0), [2, 0]),
    "pad_with": lambda g, n: g.Concat(g.Pad([0, 0], [0, 1], 1), g.Pad(n, [2, 0]), axis=0),
    "rows": lambda g, n: g.Reshape(
        g.Concat(np.zeros((2, 2), np.int64), g.Reshape(g.Pad(n, [1, 0], 1), [2, 1]), axis=1), [6]
    ),
    "tile": lambda g, n: g.Gather(g.Tile(g.Concat([0, 1], n, axis=0), [3]), [3, 6, 4, 0, 3, 8]),
    "expand": lambda g, n: g.Gather(
        g.Reshape(g.Expand(g.Concat([0, 1], n, axis=0), [2, 3]), [6]), [3, 0, 4, 0, 3, 5]
    ),
    "split": lambda g, n: g.Split(g.Concat([7, 0, 0, 1, 0, 0], n, axis=0), [1, 6], outputs=2)[1],
    "floats": lambda g, n: g.Cast(
        g.Concat([0.0, 0.5, 1.5, 0.0, -0.5], g.Cast(n, to=FLOAT), axis=0), to=INT64
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_partly_computed_list_keeps_its_known_entries(move):
    g = Builder()
    x = g.input("x", [1, 4, "L"])
    y = g.Conv(g.Pad(x, MOVES[move](g, g.operand(live([2])))), rand(3, 4, 3))
    feeds = [{"x": rand(1, 4, length), "x1": [n]} for length, n in [(5, 2), (9, 0), (7, -2)]]
    assert check(g.model(y), inputs=feeds).shape(y) == [1, 3, -1]


def test_a_list_at_computed_positions_is_not_followed():
    g = Builder()
    pads = g.Gather([0, 3, 1], g.Concat([0], g.operand(live([1])), axis=0))
    y = g.Pad(g.input("v", ["L"]), pads)
    check(g.model(y), inputs=[{"x": [1]}, {"x": [2]}])


@pytest.mark.parametrize("scale", [0.5, 0.6, 0.7, 1.1, 1.5])
def test_resize_by_a_fraction(scale):
    g = Builder()
    y = g.Resize(g.input("x", [1, 2, "H", "W"]), None, [1, 1, scale, scale], mode="linear")
    check_early(g.model(y), dims={"H": [10, 7, 30, 90], "W": [3, 20, 50, 10]}, atol=1e-4)


def test_a_pyramid_stays_early_where_its_formulas_start_anew():
    g = Builder()
    y = g.input("x", [1, 1, "L"])
    for _ in range(12):
        y = g.Resize(y, None, [1, 1, 0.9], mode="linear")
    check_early(g.model(y), dims={"L": [100, 57]}, atol=1e-4)


def test_computed_scales_keep_the_channels_known():
    g = Builder()
    scales = g.Concat([1.0, 1.0], g.operand(live([1.5, 2.0])), axis=0)
    y = g.Conv(g.Resize(g.input("image", [1, 2, 4, 4]), None, scales), rand(3, 2, 1, 1))
    assert check(g.model(y)).shape(y) == [1, 3, -1, -1]


@pytest.mark.parametrize("flags", [[], ["--allow-empty-batch"]])
def test_a_scale_that_is_a_quotient_of_sizes_is_known(flags):
    g = Builder()
    sizes = g.Cast(g.Shape(g.input("x", [1, 2, "H", "W"]), start=2), to=FLOAT)
    scales = g.Concat([1.0, 1.0], g.Div(g.Mul(sizes, 2.0), sizes), axis=0)
    file = check_early(
        g.model(g.Resize("x", None, scales)), *flags, dims={"H": [3, 5], "W": [4, 1]}
    )
    assert "RESIZE_NEAREST_NEIGHBOR" in file.ops and "DIV" not in file.ops


def test_a_slice_to_a_rounded_size_or_to_the_end():
    g = Builder()
    size = g.Cast(g.Shape(g.input("x", ["L"])), to=FLOAT)
    end = g.Where(g.Greater(size, 6.5), g.Cast(g.Mul(size, 0.5), to=INT64), [2**63 - 1])
    check_early(g.model(g.Slice("x", [0], end)), dims={"L": [3, 6, 7, 20]})


@pytest.mark.parametrize("far", [2**31 - 1, -(2**31), 2**31, 10**9])
@pytest.mark.parametrize("near", [-1, 2])
def test_a_slice_to_a_number_or_to_a_far_end(far, near):
    g = Builder()
    is_short = g.Less(g.Shape(g.input("x", ["L"])), [4])
    ends = [g.Where(is_short, [near], [far]), g.Where(is_short, [far], [near])]
    parts = [g.Slice("x", [0], end) for end in ends] + [g.Slice("x", end, [7]) for end in ends]
    check(g.model(*parts), dims={"L": [9, 3, 1]})


def test_a_slice_to_just_before_the_largest_size():
    g = Builder()
    end = g.Add(g.Shape(g.input("x", ["L"])), [2**31 - 6])
    check(
        g.model(g.Slice("x", [1], g.Sub(end, g.Shape(g.input("z", ["M"]))))),
        dims={"L": [3, 9], "M": 2},
    )


def test_a_slice_by_a_stride_that_is_a_quotient_of_sizes_is_early():
    g = Builder()
    size = g.Cast(g.Shape(g.input("x", ["L"])), to=FLOAT)
    end = g.Cast(g.Div(size, g.Div(g.Mul(size, 2.0), size)), to=INT64)
    check_early(g.model(g.Slice("x", [0], end)), dims={"L": [3, 8]})
