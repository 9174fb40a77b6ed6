"""Float layers whose 8-bit weights are widened in each call, one layer after the other."""

import numpy as np
import pytest

from harness import Builder, check, rand

f32, i8, u8 = np.float32, np.int8, np.uint8
WIDTH, LAYERS = 512, 9
SCALES = rand(WIDTH, low=0.5) / 2000
GRIDS = {
    "one_scale": (f32(4e-4), i8(0)),
    "one_zero_point": (f32(4e-4), u8(131)),
    "scales": (SCALES, np.zeros(WIDTH, i8)),
    "zero_points": (SCALES, rand(WIDTH, dtype=u8, low=120, high=136)),
}


def chain(shape, grid, is_convolution=False):
    """The layers share their weights, and an operator outside XNNPACK stands before each."""
    g, (scales, zero_points) = Builder(), GRIDS[grid]
    limits = np.iinfo(zero_points.dtype)
    steps = rand(WIDTH, WIDTH, dtype=zero_points.dtype, low=limits.min, high=limits.max)
    steps, axis = (steps[..., None, None], 0) if is_convolution else (steps, 1)
    weights, y = g.DequantizeLinear(steps, scales, zero_points, axis=axis), g.input("x", shape)
    for k in range(LAYERS):
        y, bias = g.Atan(y), rand(WIDTH, seed=k)
        y = g.Conv(y, weights, bias) if is_convolution else g.Add(g.MatMul(y, weights), bias)
        y = g.Relu(y) if k % 2 else y
    return g.model(y)


def assert_ordered(file, signatures=1):
    """The weights of each product depend on the one before, so LiteRT cannot widen them earlier."""
    waiting = 0
    for graph in file.model.subgraphs:
        sources, last = {}, None
        for op in graph.operators:
            before = set(op.inputs).union(*(sources.get(x, ()) for x in op.inputs))
            sources |= dict.fromkeys(op.outputs, before)
            if getattr(op.builtinOptions, "adjY", False):
                waiting += last in sources[op.inputs[1]]
                last = op.outputs[0]
    assert waiting == (LAYERS - 1) * signatures
    assert "sized_by_data" not in file.stderr


@pytest.mark.full
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("shape", [[4, 5, WIDTH], ["N", "T", WIDTH]], ids=["fixed", "open"])
def test_each_layer_waits_for_its_input(shape, grid):
    dims = {"N": [2, 1], "T": [3, 40]} if "N" in shape else None
    file = check(chain(shape, grid), dims=dims, atol=1e-4)
    assert file.ops["BATCH_MATMUL"] == LAYERS and len(file.data) < 1.2 * WIDTH**2
    assert_ordered(file)


def test_a_pointwise_convolution_is_a_product_too():
    file = check(chain([1, WIDTH, 2, 3], "scales", is_convolution=True), atol=1e-4)
    assert "CONV_2D" not in file.ops
    assert_ordered(file)


@pytest.mark.full
@pytest.mark.parametrize("size", [[4, 5], ["H", "W"]], ids=["fixed", "open"])
@pytest.mark.parametrize("grid", ["scales", "zero_points"])
@pytest.mark.parametrize(
    ("window", "taps"),
    [
        ({"pads": [1] * 4}, 9),
        ({"pads": [2, 0, 1, 3], "dilations": [1, 2]}, 9),
        ({"strides": [2, 1]}, 0),
    ],
)
def test_a_convolution_is_a_product_for_each_tap(size, grid, window, taps):
    g, (scales, zero_points) = Builder(), GRIDS[grid]
    steps = rand(WIDTH, WIDTH, 3, 3, dtype=zero_points.dtype, low=100, high=127)
    weights = g.DequantizeLinear(steps, scales, zero_points, axis=0)
    y = g.Relu(g.Conv(g.input("x", [1, WIDTH, *size]), weights, rand(WIDTH), **window))
    file = check(g.model(y), dims={"H": [3, 6], "W": [4, 3]}, atol=1e-4)
    assert file.ops["BATCH_MATMUL"] == taps and len(file.data) < 1.02 * steps.size


@pytest.mark.full
@pytest.mark.parametrize(
    ("grid", "side"), [*((grid, 4) for grid in GRIDS), ("one_scale", 1), ("scales", 1)]
)
def test_huge_inputs_do_not_overflow_the_sums(grid, side):
    """For few rows, XNNPACK's kernel sums the integers before it scales them."""
    g, (scales, zero_points) = Builder(), GRIDS[grid]
    steps = rand(WIDTH, WIDTH, 3, 3, dtype=zero_points.dtype, low=0, high=127)
    weights = g.DequantizeLinear(steps, scales, zero_points, axis=0)
    case = g.model(g.Conv(g.input("x", [1, WIDTH, side, side]), weights, pads=[1] * 4))
    file = check(case, inputs={"x": rand(1, WIDTH, side, side) * f32(1e36)}, atol=1e32)
    assert file.ops["BATCH_MATMUL"] == 9


def test_an_empty_batch():
    case = chain(["N", WIDTH], "scales")
    assert_ordered(check(case, "--allow-empty-batch", dims={"N": [0, 2]}, atol=1e-4))


def test_each_signature_waits():
    case = chain(["N", WIDTH], "scales")
    assert_ordered(check(case, "--signature=a:N=2", "--signature=b:N=7", atol=1e-4), 2)


@pytest.mark.parametrize(
    ("grid", "flags"), [("one_zero_point", ()), ("scales", ("--allow-float16",))]
)
def test_where_it_would_be_slow_or_underflow_they_are_widened_once(grid, flags):
    assert check(chain(["N", WIDTH], grid), *flags, atol=1e-4).ops["FULLY_CONNECTED"] == LAYERS
