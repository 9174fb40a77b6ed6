"""What TFLite Micro gets wrong as firmware has it. Each run_micro() also looks for those forms."""

import re

import numpy as np
import pytest

from harness import (
    check,
    convert,
    live,
    model,
    rand,
    reference,
    refused,
    run_litert,
    run_micro,
    single,
)
from harness.cmsis import wrong_forms
from harness.micro import STEP, quantized, rounded, weights

MICRO = ("--target", "micro")
RECENT = {"REVERSE_V2", "REDUCE_MIN", "REDUCE_ALL", "DYNAMIC_UPDATE_SLICE"}


def check_replaced(case, *flags, steps=1):
    """The file for Micro, whose integer kernels would be wrong as they are written for LiteRT."""
    assert wrong_forms(convert(case, *flags, "--disable-rule", "pool_by_depthwise"))
    file = check(case, *MICRO, *flags, atol=1.01 * steps * STEP)
    assert file.ops["DEQUANTIZE"] == 1
    return file


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("shape", [[1, 16], [3, 7], [2, 3, 8]])
def test_a_dense_layer_keeps_its_scales_as_a_convolution(shape, dtype):
    case = quantized(shape, lambda g, x: g.MatMul(x, weights(g, shape[-1], 6, axis=1)), dtype)
    file, feed = check_replaced(case), case.feed()
    assert file.ops["CONV_2D"] == 1
    (ours,), (dense,) = run_micro(file, feed).values(), run_litert(convert(case), feed).values()
    np.testing.assert_allclose(ours, dense, atol=1.01 * STEP / (1 if dtype == np.int8 else 256))


def test_a_dense_layer_of_one_scale_runs_on_two_axes():
    def case(depth):
        return quantized([1, 6, depth], lambda g, x: g.MatMul(x, weights(g, depth, 5, axis=None)))

    assert check_replaced(case(16)).ops["FULLY_CONNECTED"] == 1
    assert "RESHAPE" not in check(case(15), *MICRO, atol=1.01 * STEP).ops


@pytest.mark.parametrize("second", [rand(4, 3), live(rand(2, 1, 2, 4, 3))], ids=["dense", "live"])
def test_a_float_product_of_five_axes(second):
    check(single("MatMul", rand(2, 3, 2, 5, 4), second), *MICRO)


def conv_1d(channels, length, kernel, stride, pads):
    def layer(g, x):
        return g.Conv(x, weights(g, 4, channels, kernel), strides=[stride], pads=pads)

    return quantized([1, channels, length], layer)


@pytest.mark.parametrize(
    ("channels", "length", "kernel", "stride", "pads"),
    [
        (8, 64, 3, 2, [1, 1]),
        (2, 20, 3, 2, [0, 0]),
        (1, 43, 8, 4, [0, 0]),
        (4, 21, 5, 2, [2, 2]),
        (4, 20, 7, 2, [2, 3]),
        (4, 22, 4, 3, [2, 0]),
    ],
)
def test_a_strided_convolution_on_one_row(channels, length, kernel, stride, pads):
    check_replaced(conv_1d(channels, length, kernel, stride, pads))


@pytest.mark.parametrize(
    ("length", "kernel", "stride", "pads"),
    [(64, 3, 2, [1, 1]), (21, 3, 2, [0, 0]), (20, 3, 2, [0, 1]), (20, 4, 1, [1, 2])],
)
def test_a_row_keeps_the_fast_path_where_that_is_right(length, kernel, stride, pads):
    file = check(conv_1d(8, length, kernel, stride, pads), *MICRO, atol=1.01 * STEP)
    ((op, graph),) = [(op, graph) for name, op, graph in file.operators if name == "CONV_2D"]
    assert graph.tensors[op.inputs[0]].shape[1] == 1


@pytest.mark.parametrize("axis", [1, None])
@pytest.mark.parametrize(("kernel", "strides"), [([1, 2], [1, 3]), ([2, 1], [2, 4])])
def test_a_filter_is_widened_where_the_sums_would_overrun_their_scratch(kernel, strides, axis):
    def layer(g, x):
        return g.ConvTranspose(x, weights(g, 3, 5, *kernel, axis=axis), strides=strides)

    file = check_replaced(quantized([1, 3, 4, 5], layer))
    assert file.ops["TRANSPOSE_CONV"] == 1 and "PAD" not in file.ops


def test_a_strip_of_one_row():
    def layers(g, x):
        x = rounded(g, g.Conv(x, weights(g, 64, 1, 1, 1)))
        return g.Conv(x, weights(g, 1, 64, 1, 3), strides=[1, 2])

    case = quantized([1, 1, 4, 200], layers)
    message = refused(case, *MICRO, "--max-arena", 1000, match="least that was reached")
    least = re.search(r"reached is (\d+)", message)[1]
    file, feed = convert(case, *MICRO, "--max-arena", least), case.feed()
    assert file.ops["CONV_2D"] == 8
    np.testing.assert_equal(run_micro(file, feed), run_micro(convert(case, *MICRO), feed))


def test_a_row_that_is_too_long_for_cmsis_nn_is_refused():
    refused(conv_1d(1, 2**16, 3, 1, [0, 0]), *MICRO, match="at most 65535.*--shape")
    check(conv_1d(1, 2**16 - 1, 3, 1, [0, 0]), *MICRO, atol=1.01 * STEP)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("groups", [2, 12])
def test_groups_are_split_on_integers(groups, dtype):
    def layer(g, x):
        return g.Conv(x, weights(g, 3 * groups, 2, 1, 3), group=groups, strides=[1, 2])

    assert check_replaced(quantized([1, 2 * groups, 1, 10], layer, dtype)).ops["CONV_2D"] == groups


def test_float_groups_stay():
    assert (
        check(single("Conv", rand(1, 4, 5, 5), rand(6, 2, 3, 3), group=2), *MICRO).ops["CONV_2D"]
        == 1
    )


@pytest.mark.parametrize(
    ("shape", "perm"), [([2, 3, 4, 3, 5], [4, 2, 0, 3, 1]), ([8, 9400], [1, 0])], ids=str
)
def test_an_int8_transpose(shape, perm):
    check_replaced(quantized(shape, lambda g, x: g.Transpose(x, perm=perm)), steps=0)


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("kernel", "height"), [(2, 6), (2, 7), (3, 6)])
def test_a_pool_of_several_images(pool, kernel, height):
    def layer(g, x):
        return g.node(pool, x, kernel_shape=[kernel] * 2, strides=[2, 2])

    file = check_replaced(quantized([3, 4, height, 5], layer), "--io-layout", "channels-last")
    assert ("TRANSPOSE" in file.ops) != ((kernel, height) == (2, 6))


def extreme(kind, shape, other):
    return quantized(shape, lambda g, x: g.node(kind, x, rounded(g, g.input("b", other), zero=5)))


@pytest.mark.parametrize("kind", ["Max", "Min"])
@pytest.mark.parametrize(
    "shapes", [([1, 3, 1, 1], [5, 3, 4, 1]), ([2, 3, 4, 5], [3, 1, 1]), ([2, 3, 1, 1], [4, 5])]
)
def test_an_int8_extreme_with_a_value_for_each_row(kind, shapes):
    check_replaced(extreme(kind, *shapes))


@pytest.mark.parametrize("other", [[1, 3, 1, 5], [1, 3, 4, 1], [2, 1, 1, 1]])
def test_other_broadcasts_of_an_extreme_stay(other):
    assert "RESHAPE" not in check(extreme("Max", [2, 3, 4, 5], other), *MICRO, atol=1.01 * STEP).ops


def test_int8_pads_and_maxima_of_few_axes():
    check_replaced(quantized([3, 5], lambda g, x: g.Pad(x, [1, 0, 2, 3])), steps=0)
    check_replaced(quantized([5], lambda g, x: g.Max(x, rounded(g, g.input("floor", [5]), zero=5))))


@pytest.mark.parametrize(
    "case",
    [
        single("Slice", rand(3, 4, 5), [-1], [-99], [1], [-1]),
        single("Slice", rand(2, 3, 2, 4, 3), [-1, -1], [-99, -99], [0, 3], [-1, -1]),
        single("ReduceMin", rand(3, 4, 5), [0, 2]),
        single("ReduceMin", rand(3, 4, dtype=np.int8), [1]),
        quantized([6, 9], lambda g, x: g.ReduceMin(g.Mul(x, np.float32(3)), [1])),
        quantized([6, 9], lambda g, x: g.ReduceMin(x, [1])),
        single("RNN", rand(12, 2, 3), rand(1, 4, 3), rand(1, 4, 4), hidden_size=4),
        single("ScatterND", rand(5, 3), [[1], [2]], live(rand(2, 3))),
        single("Sub", np.int32([7, -(2**31), 0]), live(np.int32([9, -(2**31), -5]))),
    ],
    ids=lambda case: case.proto.graph.node[-1].op_type,
)
def test_recent_builtins_are_composed_of_old_ones(case):
    assert not check(case, *MICRO).ops.keys() & {*RECENT, "SUB"}


HUGE = np.float32([1e9, 3e38, np.inf, -1e9, -3e38, -np.inf, 0.5, -0.5])


@pytest.mark.parametrize(
    ("scale", "zero", "guards"),
    [
        (0.02, np.int8(-3), {"MAXIMUM", "MINIMUM"}),
        (0.02, np.int8(-128), {"RELU6"}),
        (0.02, np.uint8(0), {"RELU6"}),
        (0.03, np.int8(-128), {"RELU", "MINIMUM"}),
        (1e-4, np.int16(0), {"MAXIMUM", "MINIMUM"}),
    ],
)
def test_quantize_saturates_on_any_input(scale, zero, guards):
    text = "(float[8] x) => (y) { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"
    ends = np.iinfo(zero.dtype)
    steps = np.clip(np.round(HUGE.astype(float) / scale) + zero, ends.min, ends.max) - zero
    file = check(
        model(text, s=scale, z=zero),
        *MICRO,
        inputs={"x": HUGE},
        expected=[np.float32(steps * scale)],
    )
    assert file.ops.keys() - {"QUANTIZE", "DEQUANTIZE"} == guards


@pytest.mark.parametrize("flags", [MICRO, ("--runtime-version", "2.14")])
@pytest.mark.parametrize(
    ("body", "is_guarded"),
    [
        ("t = MatMul(x, w)", True),
        ("u = Tanh(x)  t = MatMul(u, w)", False),
        ("u = Tanh(x)  v = Mul(u, big)  t = MatMul(v, w)", True),
        ("u = Sigmoid(x)  t = LayerNormalization(u, gain)", False),
    ],
)
def test_only_a_proved_bound_spares_the_guard(body, is_guarded, flags):
    text = f"""(float[2,8] x) => (y) {{ {body}
      q = QuantizeLinear(t, s, z)  y = DequantizeLinear(q, s, z) }}"""
    case = model(text, w=rand(8, 8), big=1e12, gain=rand(8), s=0.02, z=np.int8(3))
    file = check(case, *flags, inputs={"x": rand(2, 8) * 1e12}, atol=0.021)
    assert ("MINIMUM" in file.ops) == is_guarded


def test_an_int16_input_saturates_in_litert():
    case = single("QuantizeLinear", np.float32([1e9, -1e9, np.inf, 40, 1]), 1e-3, np.int16(0))
    assert not check(case).float_ops


def test_an_inner_int16_tensor_saturates_in_litert():
    text = """(float[2,8] x) => (y) { t = MatMul(x, w)
      q = QuantizeLinear(t, s, z)  y = DequantizeLinear(q, s, z) }"""
    check(model(text, w=rand(8, 8), s=1e-3, z=np.int16(0)), inputs={"x": rand(2, 8) * 1e12})


@pytest.mark.parametrize("sign", [1, -1])
def test_the_last_node_of_a_branch_keeps_its_other_result(sign):
    text = """(float[8] x, float[1] c) => (y, z) { test = Greater(c, zero)
      y, z = If(test) <then_branch = yes () => (a, b) { a = Neg(x)  b = Sigmoid(a) },
                       else_branch = no () => (d, e) { d = Abs(x)  e = Tanh(d) }> }"""
    check(model(text, zero=0.0), *MICRO, inputs={"c": [float(sign)]})


def test_the_last_node_of_a_loop_keeps_what_every_round_reads():
    text = """(float[8] x, float[8] step) => (y) { y = Loop(rounds, , x)
      <body = round (int64 i, bool go, float[8] h) => (bool again, float[8] next) {
        again = Identity(go)  t = Tanh(h)  next = Add(step, t) }> }"""
    assert "WHILE" in check(model(text, rounds=12), *MICRO).ops


def test_states_may_be_copied_back_in_any_order():
    """A delay line hands one state's input on as the next one's output."""
    text = """(float[2,4] x, float[2,4] a, float[2,4] b) => (y, a_next, b_next, flat) {
      y = Add(x, b)  a_next = Tanh(x)  b_next = Identity(a)  flat = Reshape(b, list) }"""
    case = model(text, list=[8])
    file = convert(case, *MICRO, "--state", "a=a_next", "--state", "b=b_next")
    offsets = np.frombuffer(file.metadata["OfflineMemoryAllocation"], "i4")[3:]
    graph = file.model.subgraphs[0]
    for state in offsets[graph.inputs[1:]]:
        assert all(abs(state - offsets[graph.outputs]) >= 32)
    feed = case.feed()
    for name, actual in run_micro(file, feed).items():
        np.testing.assert_allclose(actual, reference(case, feed)[name], atol=1e-6)


def test_a_branch_in_a_loop_whose_variables_swap():
    text = """(float[8] x, float[8] w) => (y, z) { y, z = Loop(rounds, , x, w)
      <body = round (int64 i, bool go, float[8] a, float[8] b) => (bool on, float[8] p, float[8] q) {
        on = Identity(go)  top = ReduceMax(a)  test = Greater(top, half)  p = Identity(b)
        u, v = If(test) <then_branch = yes () => (c, d) { c = Sub(x, a)  d = Tanh(c) },
                         else_branch = no () => (e, f) { e = Identity(b)  f = Add(w, e) }>
        q = Mul(u, v) }> }"""
    assert {"WHILE", "IF"} <= check(model(text, rounds=11, half=0.5), *MICRO).ops.keys()


def transposed(shape, kernel, stride, **attributes):
    def layer(g, x):
        filters = weights(g, shape[1], 3, kernel, kernel, axis=1)
        return g.ConvTranspose(x, filters, rand(3) / 4, strides=[stride] * 2, **attributes)

    return quantized(shape, layer)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "attributes"),
    [
        ([1, 3, 4, 5], 4, 2, {"pads": [1] * 4}),
        ([2, 16, 4, 5], 5, 2, {"pads": [1, 1, 2, 2]}),
        ([1, 20, 4, 5], 5, 3, {"pads": [1] * 4}),
        ([1, 3, 1, 5], 5, 1, {"pads": [2] * 4}),
        ([1, 3, 4, 5], 3, 2, {"output_padding": [1, 0]}),
        ([1, 3, 4, 5], 3, 2, {"output_padding": [0, 1]}),
        ([1, 3, 4, 5], 2, 3, {}),
    ],
)
def test_a_transposed_convolution_is_computed_whole(shape, kernel, stride, attributes):
    assert check_replaced(transposed(shape, kernel, stride, **attributes)).ops["SLICE"] == 1


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "padding"), [(17, 4, 2, 1), (3, 6, 2, 2), (3, 3, 2, 0)]
)
def test_other_transposed_convolutions_stay(channels, kernel, stride, padding):
    case = transposed([1, channels, 4, 5], kernel, stride, pads=[padding] * 4)
    assert not {"SLICE", "PAD"} & set(check(case, *MICRO, atol=1.01 * STEP).ops)
