"""Whole stages of networks in which shuffles fold and branches merge."""

import numpy as np
import pytest

from harness import Builder, check, convert, rand, run_litert

LAST = ("--io-layout", "channels-last")
WIDTH = 12


def ints(*numbers):
    return np.int64(numbers)


def layer(g, x, outputs, inputs, kernel=1, **settings):
    weights = rand(outputs, inputs, kernel, kernel) / np.sqrt(inputs) / kernel * 2
    return g.Conv(x, np.float32(weights), rand(outputs), pads=[kernel // 2] * 4, **settings)


def shuffled_halves(g, x):
    groups = g.Transpose(g.Reshape(x, ints(-1, 2, WIDTH, 6, 6)), perm=[0, 2, 1, 3, 4])
    x = g.Reshape(groups, ints(-1, 2 * WIDTH, 6, 6))
    return [g.Slice(x, ints(k), ints(k + WIDTH), ints(1)) for k in (0, WIDTH)]


def even_and_odd(g, x):
    return [g.Slice(x, ints(k), ints(2 * WIDTH), ints(1), ints(2)) for k in (0, 1)]


def gathered_halves(g, x):
    order = np.random.default_rng(0).permutation(2 * WIDTH)
    return [g.Gather(x, half, axis=1) for half in np.split(order, 2)]


def shuffle_net(deal, blocks, batch=1):
    g = Builder()
    x = g.input("x", [batch, 3, 6, 6])
    x = g.Concat(*(g.Relu(layer(g, x, WIDTH, 3, 3)) for _ in range(2)), axis=1)
    for _ in range(blocks):
        kept, worked = deal(g, x)
        worked = layer(g, g.Relu(layer(g, worked, WIDTH, WIDTH)), WIDTH, 1, 3, group=WIDTH)
        x = g.Concat(kept, g.Relu(layer(g, worked, WIDTH, WIDTH)), axis=1)
    halved = layer(g, x, 2 * WIDTH, 1, 3, group=2 * WIDTH, strides=[2, 2])
    pooled = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    return g.model(layer(g, g.Concat(halved, pooled, axis=1), 5, 4 * WIDTH))


def has_steps(file):
    """Whether a slice leaves elements out between those that it takes."""
    buffers = [
        file.model.buffers[graph.tensors[op.inputs[3]].buffer]
        for name, op, graph in file.operators
        if name == "STRIDED_SLICE"
    ]
    return any((buffer.data.view(np.int32) != 1).any() for buffer in buffers)


@pytest.mark.parametrize("batch", [1, "N"])
@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("deal", [shuffled_halves, even_and_odd, gathered_halves])
def test_no_shuffle_is_left(deal, blocks, batch):
    file = check(shuffle_net(deal, blocks, batch), *LAST, dims={"N": [1, 3]})
    assert "GATHER" not in file.ops and not has_steps(file)
    results = [
        graph.tensors[op.outputs[0]] for name, op, graph in file.operators if name == "TRANSPOSE"
    ]
    assert all(len(tensor.shape) == 2 for tensor in results)  # To planes and back.
    assert file.ops["CONV_2D"] == 3 + 2 * blocks


@pytest.mark.parametrize("mode", ["int8", "int16x8", "dynamic"])
@pytest.mark.parametrize("deal", [shuffled_halves, even_and_odd])
def test_scales_move_with_their_channels(tmp_path, deal, mode):
    np.save(tmp_path / "x.npy", rand(4, 3, 6, 6))
    case, feed = shuffle_net(deal, 2), {"x": rand(1, 3, 6, 6)}
    flags = [*LAST, "--quantize", mode, "--calibration", tmp_path / "x.npy"]
    folded, plain = convert(case, *flags), convert(case, *flags, "--disable-rule=fold_shuffles")
    assert folded.data != plain.data
    (actual,), (expected,) = (run_litert(file, feed).values() for file in (folded, plain))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("group", [1, WIDTH])
@pytest.mark.parametrize("size", [6, 7])
def test_the_branches_of_repvgg_are_one_layer(stride, group, size):
    g = Builder()
    x = g.input("x", ["N", WIDTH, size, size])
    total = g.Add(
        *(
            layer(g, x, WIDTH, WIDTH // group, kernel, group=group, strides=[stride] * 2)
            for kernel in (1, 5)
        )
    )
    if stride == 1:
        total = g.Add(total, g.BatchNormalization(x, *rand(4, WIDTH, low=0.5)))
    file = check(g.model(g.Relu(total)), *LAST, dims={"N": [1, 2]})
    assert file.ops.total() - file.ops["PAD"] == 1


def test_a_dilated_window_takes_in_a_point():
    g = Builder()
    x = g.input("x", [1, 4, 7, 7])
    wide = g.Conv(x, rand(4, 4, 3, 3), dilations=[2, 2], pads=[2] * 4)
    assert check(g.model(g.Add(x, wide)), *LAST).ops == {"CONV_2D": 1}


def test_summed_products_are_one():
    g = Builder()
    x = g.input("x", [2, 3, 8])
    products = [g.Add(g.MatMul(x, rand(8, 8)), rand(8)) for _ in range(2)]
    assert check(g.model(g.Sum(*products, x))).ops == {"FULLY_CONNECTED": 1}


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(64, 64), (66, 69), (67, 71)])
@pytest.mark.parametrize(("kernel", "step", "border"), [(3, 2, 1), (5, 2, 2), (2, 2, 1), (4, 3, 1)])
def test_a_padded_pool_after_a_convolution(stride, size, kernel, step, border):
    g = Builder()
    x = g.Relu(layer(g, g.input("x", ["N", 3, *size]), 4, 3, 3, strides=[stride] * 2))
    y = g.MaxPool(x, kernel_shape=[kernel] * 2, strides=[step] * 2, pads=[border] * 4)
    check(g.model(y), *LAST, dims={"N": [1, 2]})


def test_integers_in_short_rows_are_multiplied_flat():
    g = Builder()
    file = check(g.model(g.Mul(g.input("x", [1024, 1], np.int32), np.int32(7))))
    assert file.ops == {"RESHAPE": 2, "MUL": 1}


def random_step(g, random, images):
    """A new image and its channels, from the latest ones."""
    x, width = images[-random.integers(1, min(len(images), 3) + 1)]
    other, more = images[random.integers(len(images))]
    kind, count = random.integers(9), int(random.integers(1, width + 1))
    if kind == 0 and width % 2 == 0:
        groups = g.Transpose(g.Reshape(x, ints(-1, 2, width // 2, 6, 6)), perm=[0, 2, 1, 3, 4])
        return g.Reshape(groups, ints(-1, width, 6, 6)), width
    if kind == 1:
        step = int(random.integers(1, 3))
        part = g.Slice(x, ints(width - count), ints(width), ints(1), ints(step))
        return part, -(-count // step)
    if kind == 2:
        return g.Gather(x, random.integers(0, width, count), axis=1), count
    if kind == 3:
        return g.Concat(x, other, axis=1), width + more
    if kind == 4:
        return layer(g, x, width, 1, 3, group=width), width
    if kind == 5:
        return g.MaxPool(g.Tanh(x), kernel_shape=[3, 3], pads=[1] * 4), width
    if kind == 6:
        return g.Add(layer(g, x, width, width, int(random.choice([1, 3]))), x), width
    return layer(g, x, 2 * count, width), 2 * count


@pytest.mark.parametrize("seed", range(60))
def test_random_routes_of_channels(seed):
    g, random = Builder(), np.random.default_rng(seed)
    images = [(layer(g, g.input("x", ["N" if seed % 2 else 1, 3, 6, 6]), 8, 3), 8)]
    for _ in range(12):
        images.append(random_step(g, random, images))
    outputs = [layer(g, x, 3, width) for x, width in images[-3:]]
    check(g.model(*outputs), *LAST, dims={"N": [2]}, atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("size", [4, "size"])
def test_a_head_that_joins_enlarged_images(mode, size):
    """As in SegFormer: a dense layer on each level, and one on all of them."""
    g = Builder()
    x = g.input("x", [1, 8, size, size])
    twice = np.float32([1, 1, 2, 2])
    fine = g.Abs(g.Resize(x, None, twice))
    levels = [g.Resize(layer(g, z, 64, 8), None, twice, mode=mode) for z in (x, g.Abs(x))]
    joined = g.Concat(levels[0], layer(g, fine, 64, 8), levels[1], axis=1)
    file = check(g.model(g.Relu(layer(g, joined, 16, 192))), *LAST, dims={"size": [1, 5]})
    assert file.ops["CONV_2D"] == 3


@pytest.mark.parametrize("has_skip", [False, True])
def test_a_window_over_doubled_pixels(has_skip):
    g = Builder()
    x = g.Resize(g.input("x", [2, 32, 17, 16]), None, np.float32([1, 1, 2, 2]))
    if has_skip:
        x = g.Concat(g.input("skip", [2, 5, 34, 32]), x, axis=1)
    file = check(g.model(g.Relu(layer(g, x, 6, 37 if has_skip else 32, 3))), *LAST)
    assert (file.ops["DEPTH_TO_SPACE"], file.ops["CONCATENATION"]) == (1, 0)


@pytest.mark.parametrize("size", [[12, 33], ["H", "W"]])
@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ([7, 7], {"pads": [3] * 4, "strides": [2, 2]}),
        ([7, 7], {}),
        ([6, 8], {"auto_pad": "SAME_UPPER"}),
        ([1, 31], {"pads": [0, 30, 0, 0]}),
        ([13, 13], {"pads": [12, 6, 12, 6], "dilations": [2, 1]}),
    ],
)
def test_large_depthwise_windows(size, kernel, settings):
    g = Builder()
    weights = rand(8, 1, *kernel) / 8
    y = g.Conv(g.input("x", [1, 8, *size]), weights, rand(8), group=8, **settings)
    file = check(g.model(g.Relu(y)), *LAST, dims={"H": [7, 10], "W": [8, 7]})
    assert file.ops["DEPTHWISE_CONV_2D"] > 1


def test_taps_whose_sum_would_overflow_stay_apart():
    weights = rand(8, 64, 3, 3) / 24
    weights[0, 0, 1, :2] = 2e38
    g = Builder()
    x = g.Resize(g.input("x", [1, 64, 16, 16]), None, np.float32([1, 1, 2, 2]))
    case = g.model(g.Conv(x, weights, pads=[1] * 4))
    assert "DEPTH_TO_SPACE" not in check(case, inputs={"x": rand(1, 64, 16, 16, low=0.1) / 8}).ops


def test_an_open_image_that_is_enlarged_to_join_a_fixed_one():
    g = Builder()
    x = g.Resize(g.input("x", [1, 96, "h", "w"]), None, np.float32([1, 1, 2, 2]))
    joined = g.Concat(x, g.input("skip", [1, 32, 8, 8]), axis=1)
    check(g.model(layer(g, joined, 32, 128)), dims={"h": 4, "w": 4})
