"""A scatter that fills a box becomes an update of a slice."""

import numpy as np
import pytest

from harness import Builder, check, live, model, rand, single


def box(*ranges):
    return np.stack(np.meshgrid(*map(list, ranges), indexing="ij"), -1)


def assigned_at(g, x, position):
    """x[:, :, position] = y, as PyTorch writes it."""
    columns = [np.arange(2).reshape(2, 1, 1), np.arange(3).reshape(3, 1), position]
    tuples = [g.Unsqueeze(g.Expand(column, [2, 3, 1]), [-1]) for column in columns]
    return g.ScatterND(x, g.Concat(*tuples, axis=-1), live(rand(2, 3, 1, 4)))


def at_a_live_position(position):
    g = Builder()
    return g.model(assigned_at(g, g.operand(live(rand(2, 3, 9, 4))), live([position])))


CACHE = rand(2, 3, 9, 4)
BOXES = [
    single("ScatterND", CACHE, box(range(2), range(1, 3), range(4, 7)), live(rand(2, 2, 3, 4))),
    single("ScatterND", CACHE, [[-1, 2]], live(rand(1, 9, 4))),
    single("ScatterND", CACHE, live([[1, -2, 3]]), rand(1, 4)),
    single("ScatterND", rand(5, 2, dtype=np.int64), [[1], [2]], live(rand(2, 2, dtype=np.int64))),
    single("ScatterElements", rand(3, 9), [[4, 5], [4, 5]], live(rand(2, 2)), axis=1),
    single("TensorScatter", CACHE, live(rand(2, 3, 2, 4)), live([7, 0]), opset=24),
    single("TensorScatter", CACHE, live(rand(2, 3, 2, 4)), opset=24),
    single(
        "TensorScatter", CACHE, live(rand(2, 3, 1, 4)), live([20, 8]), mode="circular", opset=24
    ),
    at_a_live_position(8),
    at_a_live_position(-9),
]
NO_BOXES = [
    single("ScatterND", CACHE, box(range(2), [0, 2]), live(rand(2, 2, 9, 4))),
    single("ScatterND", CACHE, box([1, 0], range(2)), live(rand(2, 2, 9, 4))),
    single("ScatterND", CACHE, box([-1, 0], range(2)), live(rand(2, 2, 9, 4))),
    single("ScatterND", CACHE, [[0, 0], [1, 1]], live(rand(2, 9, 4))),
    single("ScatterND", CACHE, box(range(2), range(2)), live(rand(2, 2, 9, 4)), reduction="add"),
    single("ScatterElements", rand(3, 9), [[4, 5], [5, 6]], live(rand(2, 2)), axis=1),
    single("TensorScatter", CACHE, live(rand(2, 3, 2, 4)), live([8, 0]), mode="circular", opset=24),
]


@pytest.mark.parametrize("case", BOXES)
def test_a_box_is_written_in_place(case):
    file = check(case)
    assert file.ops["DYNAMIC_UPDATE_SLICE"]
    assert not {"GATHER", "UNSORTED_SEGMENT_MAX"} & set(file.ops)


@pytest.mark.parametrize("case", NO_BOXES)
def test_what_is_no_box_is_scattered(case):
    assert "DYNAMIC_UPDATE_SLICE" not in check(case).ops


def test_a_box_in_a_constant_is_folded_and_one_in_integers_stays_there():
    g = Builder()
    filled = g.ScatterND(rand(3, 4, 5), box([1, 2], [2, 3], [1, 2, 3]), rand(2, 2, 3))
    assert check(g.model(g.Add(g.input("x", [3, 4, 5]), filled))).ops == {"ADD": 1}
    case = model(
        """(int8[4,3] x, int8[2,3] u) => (y) { a = DequantizeLinear(x, s)  b = DequantizeLinear(u, s)
        c = ScatterND(a, at, b)  y = QuantizeLinear(c, s, z) }""",
        s=0.1,
        z=np.int8(0),
        at=[[1], [2]],
    )
    assert check(case, "--target", "micro").ops == {"SLICE": 2, "CONCATENATION": 1}
    assert check(case).ops == {"DYNAMIC_UPDATE_SLICE": 1}
