"""The GPU keeps channels in fours, and what the spare ones hold must not reach a result."""

import numpy as np
import pytest

from harness import (
    check,
    model,
    rand,
)
from harness.random_graphs import check_seed

pytestmark = pytest.mark.full
f32, i8 = np.float32, np.int8
GPU = ("--target", "gpu", "--io-layout", "channels-last")
IMAGE, TABLE = rand(1, 3, 6, 6), rand(5, 4)


@pytest.mark.parametrize("product", ["Conv(t, w)", "MatMul(t, m)", "MatMul(t, p)"])
@pytest.mark.parametrize("function", ["Log(x)", "Reciprocal(x)", "Div(x, p)"])
def test_the_spare_channels_do_not_spoil_a_product(function, product):
    text = f"(float[1,3,3,3] x, float[1,3,3,3] p) => (y) {{ t = {function}  y = {product} }}"
    inputs = {"x": rand(1, 3, 3, 3, low=0.5), "p": rand(1, 3, 3, 3, low=0.5, seed=1)}
    assert check(model(text, w=rand(4, 3, 1, 1), m=rand(3, 5)), *GPU, inputs=inputs).is_whole_on_gpu


@pytest.mark.parametrize("reader", ["ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "CumSum"])
@pytest.mark.parametrize("function", ["Log", "Sqrt"])
def test_the_spare_channels_do_not_spoil_a_reduction(function, reader):
    text = f"(float[2,5] x) => (y) {{ s = Sub(x, one)  t = {function}(s)  y = {reader}(t, last) }}"
    case = model(text, one=1.0, last=1 if reader == "CumSum" else [1])
    assert check(case, *GPU, inputs={"x": rand(2, 5, low=2, high=3)}).is_whole_on_gpu


@pytest.mark.parametrize("dropped", [-np.inf, np.nan])
@pytest.mark.parametrize("reader", ["MatMul(t, m)", "ReduceSum(t, last)", "ReduceMean(t, last)"])
@pytest.mark.parametrize("kept", [(0, 2, 1), (1, 3, 1), (0, 4, 2), (7, 5, -1)])
def test_the_channels_that_a_slice_drops_do_not_spoil_a_sum(kept, reader, dropped):
    text = f"""(float[2,3,8] x) => (y) {{ s = Slice(x, start, end, last, step)  t = Neg(s)
      y = {reader} }}"""
    start, end, step = ([number] for number in kept)
    case = model(text, start=start, end=end, step=step, last=[2], m=rand(2, 5))
    x = np.full((2, 3, 8), dropped, f32)
    x[..., slice(*kept)] = rand(2, 3, 2)
    assert check(case, *GPU, inputs={"x": x}).is_whole_on_gpu


@pytest.mark.parametrize(("axis", "end", "channels"), [(1, 2, 6), (2, 4, 4)])
def test_a_slice_that_leaves_no_channels_in_spare_ones_needs_no_clearing(axis, end, channels):
    text = "(float[2,3,6] x) => (y) { s = Slice(x, start, end, axis)  y = MatMul(s, m) }"
    case = model(text, start=[0], end=[end], axis=[axis], m=rand(channels, 5))
    assert "PAD" not in check(case, *GPU).ops


def test_the_padding_of_a_max_pool_made_of_slices_does_not_spoil_a_product():
    assert check_seed(440087)
