"""The forms that are quick or small under CMSIS-NN, and their near misses."""

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand, refused, run_micro
from harness.micro import arena_of, int8_flags, recurrent, sqnr

MICRO = ("--target", "micro")
SCALE, ZERO = 0.05, -20
SAME, FINER, COARSER = (SCALE, ZERO), (SCALE / 9, 11), (SCALE * 3, 0)
REDUCERS = {"MEAN", "SUM", "REDUCE_MAX"}


def on_integers(shape, layer, result, dtype=np.int8):
    """int16 has no zero points."""
    g = Builder()

    def grid(scale, zero):
        return np.float32(scale), dtype(zero if dtype == np.int8 else 0)

    x = g.DequantizeLinear(g.input("x", shape, dtype), *grid(*SAME))
    return g.model(g.QuantizeLinear(layer(g, x), *grid(*result)))


def within_a_step(case, *flags):
    noise = case.feed()["x"]
    limits = np.iinfo(noise.dtype)
    feeds = [noise, noise // 8 + ZERO, *(np.full_like(noise, q) for q in (limits.min, limits.max))]
    return check(case, *MICRO, *flags, inputs=[{"x": x} for x in feeds], steps=1)


def reduction(name, shape, axes, result, dtype=np.int8):
    return on_integers(shape, lambda g, x: g.node(name, x, axes), result, dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize(
    ("shape", "axes", "result", "builtin"),
    [
        ([1, 25, 5, 8], [1, 2], SAME, "AVERAGE_POOL_2D"),
        ([3, 4, 5, 2], [1, 2], SAME, "AVERAGE_POOL_2D"),
        ([6, 7], [1], SAME, "AVERAGE_POOL_2D"),
        ([1, 25, 5, 8], [1, 2], FINER, "DEPTHWISE_CONV_2D"),
        ([3, 7, 5], [1], COARSER, "DEPTHWISE_CONV_2D"),
        ([4, 1, 5, 3], [0, 2], FINER, "DEPTHWISE_CONV_2D"),
        ([1, 14, 15, 200], [1, 2], FINER, "DEPTHWISE_CONV_2D"),
        ([2, 3, 4, 5], [2, 3], FINER, "FULLY_CONNECTED"),
        ([9], [0], FINER, "FULLY_CONNECTED"),
    ],
)
def test_a_mean_of_adjacent_axes(shape, axes, result, builtin, dtype):
    file = within_a_step(reduction("ReduceMean", shape, axes, result, dtype))
    assert file.ops[builtin] == 1 and "MEAN" not in file.ops and "QUANTIZE" not in file.ops


@pytest.mark.parametrize(
    ("name", "result", "builtin"),
    [
        ("ReduceSum", SAME, "DEPTHWISE_CONV_2D"),
        ("ReduceSum", COARSER, "DEPTHWISE_CONV_2D"),
        ("ReduceMax", SAME, "MAX_POOL_2D"),
        ("ReduceMin", SAME, "MAX_POOL_2D"),
    ],
)
def test_other_reductions(name, result, builtin):
    file = within_a_step(reduction(name, [2, 6, 5], [1], result))
    assert file.ops[builtin] == 1 and not REDUCERS & set(file.ops)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [([3, 4, 5], [0, 2]), ([1, 33000, 2], [1]), ([33000, 2], [1]), ([2, 33000], [0])],
    ids=["apart", "long", "many", "wide"],
)
def test_a_mean_that_no_window_takes(shape, axes):
    assert within_a_step(reduction("ReduceMean", shape, axes, FINER)).ops["MEAN"] == 1


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(("terms", "is_replaced"), [(32767, True), (126, True), (124, False)])
def test_a_mean_onto_a_far_finer_scale_saturates(columns, terms, is_replaced):
    case = reduction("ReduceMean", [terms, columns], [0], (SCALE / 8000, 0), np.int16)
    assert ("MEAN" not in within_a_step(case).ops) == is_replaced


def test_a_mean_keeps_its_builtin_for_floats_and_for_the_npu():
    g = Builder()
    assert check(g.model(g.GlobalAveragePool(g.input("x", [1, 3, 4, 4]))), *MICRO).ops["MEAN"] == 1
    case = reduction("ReduceMean", [1, 4, 4, 3], [1, 2], SAME)
    assert convert(case, "--target", "ethos-u").ops["MEAN"] == 1


def pool(shape, kernel, strides, *flags, **attributes):
    def layer(g, x):
        return g.AveragePool(x, kernel_shape=kernel, strides=strides, **attributes)

    return within_a_step(on_integers(shape, layer, FINER), "--io-layout", "channels-last", *flags)


def takes_scratch(file):
    """Whether CMSIS-NN gives a depthwise convolution its path with scratch."""
    return any(
        op.builtinOptions.dilationWFactor == op.builtinOptions.dilationHFactor == 1
        for name, op, _ in file.operators
        if name == "DEPTHWISE_CONV_2D"
    )


@pytest.mark.parametrize(
    ("shape", "kernel", "strides", "attributes"),
    [
        ([1, 8, 25, 5], [24, 5], [24, 5], {}),
        ([1, 3, 8, 8], [7, 7], [7, 7], {}),
        ([1, 3, 9, 9], [4, 4], [2, 1], {}),
        ([1, 3, 8, 8], [5, 5], [1, 1], {"pads": [2, 2, 2, 2], "count_include_pad": 1}),
        ([1, 4, 100], [20], [10], {}),
        ([1, 4, 3, 50], [1, 12], [1, 6], {}),
        ([1, 4, 20, 20], [5, 5], [5, 5], {}),
    ],
)
def test_a_large_pool_with_two_scales_needs_no_scratch(shape, kernel, strides, attributes):
    assert not takes_scratch(pool(shape, kernel, strides, **attributes))


@pytest.mark.parametrize(
    ("shape", "kernel", "strides"),
    [
        ([1, 4, 9, 9], [3, 3], [1, 1]),
        ([1, 16, 32, 32], [4, 4], [1, 1]),
        ([1, 5, 32, 32], [4, 4], [4, 4]),
    ],
    ids=["small_window", "large_image", "large_in_int16"],
)
def test_a_pool_keeps_scratch_that_is_the_lesser_cost(shape, kernel, strides):
    assert takes_scratch(pool(shape, kernel, strides))


@pytest.mark.parametrize(("side", "is_pooled"), [(256, True), (260, False)])
def test_a_pool_in_int16_has_sums_that_fit_int32(side, is_pooled):
    g, lowest = Builder(), np.int8(-128)
    x = g.DequantizeLinear(g.input("x", [1, 1, 262, 262], np.int8), np.float32(SCALE), lowest)
    y = g.AveragePool(x, kernel_shape=[side, side], strides=[2, 2])
    case = g.model(g.QuantizeLinear(y, np.float32(SCALE / 3), lowest))
    assert ("AVERAGE_POOL_2D" in within_a_step(case).ops) == is_pooled


def test_a_core_without_helium_keeps_the_forms_that_are_quick_there():
    assert takes_scratch(pool([1, 4, 20, 20], [5, 5], [5, 5], "--cpu", "cortex-m7"))
    assert not takes_scratch(pool([1, 64, 25, 5], [24, 5], [24, 5], "--cpu", "cortex-m7"))
    difference = on_integers([4, 4], lambda g, x: g.Sub(x, g.Transpose(x)), COARSER)
    assert "SUB" in within_a_step(difference, "--cpu", "cortex-m7").ops


@pytest.mark.parametrize(("weight", "scale"), [(1, 1 / 20), (2, 1 / 16)])
def test_another_filter_is_no_pool(weight, scale):
    def layer(g, x):
        box = g.DequantizeLinear(np.full((4, 1, 4, 4), weight, np.int8), np.float32(scale))
        return g.Conv(x, box, group=4, strides=[2, 2])

    assert takes_scratch(within_a_step(on_integers([1, 4, 8, 8], layer, FINER)))


@pytest.mark.parametrize("name", ["Add", "Mul"])
@pytest.mark.parametrize(("rows", "is_repeated"), [(128, True), (129, False)])
def test_only_a_small_constant_is_written_out(name, rows, is_repeated):
    def layer(g, x):
        return g.node(name, g.DequantizeLinear(rand(4, dtype=np.int8), np.float32(0.01)), x)

    file = within_a_step(on_integers([rows, 4], layer, COARSER))
    ((op, graph),) = [(op, graph) for kind, op, graph in file.operators if kind == name.upper()]
    assert all(np.prod(graph.tensors[i].shape) == rows * 4 for i in op.inputs) == is_repeated


@pytest.mark.parametrize(
    ("size", "dtype", "axis", "is_added"),
    [
        (22, np.int8, None, True),
        (23, np.int8, None, False),
        (4, np.int16, None, False),
        (4, np.int8, 0, False),
    ],
    ids=["small", "large", "int16", "broadcast"],
)
def test_a_difference_as_a_sum(size, dtype, axis, is_added):
    def layer(g, x):
        return g.Sub(x, g.Transpose(x) if axis is None else g.Gather(x, [1], axis=axis))

    file = within_a_step(on_integers([size, size], layer, (SCALE * 1.3, 7), dtype))
    assert ("SUB" not in file.ops) == is_added


@pytest.mark.parametrize("is_int8", [False, True])
@pytest.mark.parametrize(
    ("kind", "size"), [("RNN", 32), ("RNN", 256), ("GRU", 32), ("GRU", 128), ("LSTM", 32)]
)
def test_a_short_network_takes_no_more_arena_than_a_long_one(kind, size, is_int8, tmp_path):
    def converted(steps):
        case = recurrent(kind, steps, size)
        file = convert(case, *MICRO, *int8_flags(case, tmp_path) * is_int8)
        feed = case.feed()
        assert sqnr(run_micro(file, feed, arena_of(file)), case, feed) > (25 if is_int8 else 90)
        return file

    one, short, long = map(converted, (1, 8, 9))
    assert "WHILE" not in one.ops and "WHILE" in short.ops
    assert arena_of(one) < arena_of(short) <= arena_of(long)


@pytest.mark.parametrize("flags", [(), ("--target", "ethos-u")])
def test_other_targets_unroll_a_short_network(flags):
    assert "WHILE" not in convert(recurrent("GRU", 8, size=32), *flags).ops


@pytest.mark.parametrize(
    ("kind", "steps", "size", "batch"), [("RNN", 3, 32, 16), ("RNN", 5, 128, 4), ("GRU", 2, 128, 4)]
)
def test_a_network_stays_unrolled_if_a_loop_would_copy_more(kind, steps, size, batch):
    assert "WHILE" not in check(recurrent(kind, steps, size, batch, last=False), *MICRO).ops


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("LSTM", {"clip": 0.5, "direction": "reverse"}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_a_short_loop_with_attributes(kind, attributes):
    assert "WHILE" in check(recurrent(kind, 8, size=5, last=False, **attributes), *MICRO).ops


def test_saved_statistics_of_unrolled_steps_keep_them_unrolled(tmp_path):
    case, saved = recurrent("LSTM", 8, size=32), tmp_path / "saved.json"
    reuse = ("--quantize", "int8", "--calibration", saved)
    convert(case, *int8_flags(case, tmp_path), "--save-calibration", saved)
    file, feed = convert(case, *MICRO, *reuse), case.feed()
    assert "WHILE" not in file.ops and sqnr(run_micro(file, feed), case, feed) > 25

    looping = convert(case, *MICRO, *int8_flags(case, tmp_path), "--save-calibration", saved)
    assert "WHILE" in looping.ops and convert(case, *MICRO, *reuse).data == looping.data
    refused(case, *reuse, match="calibrate again")


def test_a_target_that_needs_16_bits_keeps_the_steps_unrolled(tmp_path):
    case = recurrent("LSTM", 8, size=16)
    flags = *int8_flags(case, tmp_path), "--integer-only", "--target-sqnr", 46
    file, feed = convert(case, *MICRO, *flags), case.feed()
    assert "WHILE" not in file.ops and sqnr(run_micro(file, feed), case, feed) > 44


def test_a_sequence_that_nothing_reads_is_not_stored():
    def converted(sequence):
        text = f"(float[12,4,10] x) => (h) {{ {sequence}, h = RNN<hidden_size=64>(x, w, r) }}"
        return check(model(text, w=rand(1, 64, 10) / 3, r=rand(1, 64, 64) / 8), *MICRO)

    named, absent = converted("y"), converted('""')
    assert "WHILE" in named.ops and "SELECT_V2" not in named.ops
    assert arena_of(named) < arena_of(absent) + 4 * 4 * 64 * 4
