"""Models with 16-bit activations under --integer-only."""

import numpy as np
import pytest

from harness import Builder, check, convert, live, rand, refused, run_litert
from harness.micro import sqnr
from harness.quantized import IMAGE, rounded, start, weights

f32 = np.float32
FORCED = ("--integer-only",)
MICRO = ("--integer-only", "--target", "micro")


def assert_on_integers(file):
    """Micro's QUANTIZE has a clamp before it."""
    assert set(file.float_ops) <= {"DEQUANTIZE", "MAXIMUM", "MINIMUM", "RELU", "RELU6"}
    assert file.ops["DEQUANTIZE"] <= len(file.outputs)


def on_even_steps(g, seed=0):
    """uint16 from -3 to 5 that symmetric int16 holds exactly, so that one operator is judged."""
    steps = rand(1, 4, 8, 8, dtype=np.int32, low=-4800, high=6400, seed=seed) * 5
    parameters = f32(2**-13), np.uint16(24576)
    return g.DequantizeLinear(
        g.QuantizeLinear(live(f32(steps * 2.0**-13)), *parameters), *parameters
    )


def other(g):
    return on_even_steps(g, seed=1)


# Each with the steps of the model by which it may err: one for the coarser step, and the kernel's.
OPERATORS = {
    "conv": (lambda g, x: g.Conv(x, weights(g, 5, 4, 3, 3), rand(5), pads=[1, 0, 2, 1]), 2),
    "conv_relu6": (lambda g, x: g.Clip(g.Conv(x, weights(g, 5, 4, 3, 3)), 0.0, 6.0), 2),
    "groups": (lambda g, x: g.Conv(x, weights(g, 6, 2, 3, 3), group=2), 2),
    "depthwise": (lambda g, x: g.Conv(x, weights(g, 8, 1, 3, 3), group=4), 2),
    "transposed": (lambda g, x: g.ConvTranspose(x, weights(g, 4, 3, 2, 2, axis=1)), 2),
    "dense": (lambda g, x: g.Add(g.MatMul(x, weights(g, 8, 5, axis=1)), rand(5)), 2),
    "product": (lambda g, x: g.MatMul(x, other(g)), 2),
    "add": (lambda g, x: g.Add(x, other(g)), 1),
    "mul": (lambda g, x: g.Mul(x, other(g)), 1),
    "div": (lambda g, x: g.Div(x, g.Add(g.Abs(other(g)), 1.0)), 8),
    "concat": (lambda g, x: g.Concat(x, g.Neg(other(g)), axis=1), 2),
    "max_pool": (lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 2),
    "average_pool": (lambda g, x: g.AveragePool(x, kernel_shape=[2, 2]), 2),
    "mean": (lambda g, x: g.GlobalAveragePool(x), 1),
    "sum": (lambda g, x: g.ReduceSum(x, [1]), 2),
    "global_max": (lambda g, x: g.GlobalMaxPool(x), 2),
    "nearest": (lambda g, x: g.Resize(x, None, f32([1, 1, 2, 3])), 2),
    "bilinear": (lambda g, x: g.Resize(x, None, f32([1, 1, 2, 2]), mode="linear"), 4),
    "odd_ratio": (lambda g, x: g.Resize(x, None, None, [1, 4, 13, 5], mode="linear"), 5),
    "gather": (lambda g, x: g.Gather(x, live([3, 0, 7]), axis=2), 1),
    "shuffle": (lambda g, x: g.DepthToSpace(g.Conv(x, weights(g, 8, 4, 1, 1)), blocksize=2), 2),
    "reflect": (lambda g, x: g.Pad(x, [0, 0, 2, 1, 0, 0, 0, 3], mode="reflect"), 1),
    "tile": (lambda g, x: g.Tile(x, [1, 2, 1, 1]), 2),
    "leaky_relu": (lambda g, x: g.LeakyRelu(x, alpha=0.2), 2),
    "prelu": (lambda g, x: g.PRelu(x, rand(4, 1, 1, low=0, high=0.3)), 3),
    "sigmoid": (lambda g, x: g.Sigmoid(x), 8),
    "tanh": (lambda g, x: g.Tanh(x), 8),
    "softmax": (lambda g, x: g.Softmax(x), 32),
    "log_softmax": (lambda g, x: g.LogSoftmax(x), 8),
    "hard_swish": (lambda g, x: g.HardSwish(x), 3),
    "gelu": (lambda g, x: g.Gelu(x), 3),
    "erf": (lambda g, x: g.Erf(x), 2),
    "selu": (lambda g, x: g.Selu(x), 3),
    "mish": (lambda g, x: g.Mish(x), 3),
    "root": (lambda g, x: g.Sqrt(g.Relu(x)), 3),
    "exp": (lambda g, x: g.Exp(x), 3),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_on_asymmetric_uint16(name):
    g = Builder()
    build, steps = OPERATORS[name]
    case = g.model(rounded(g, build(g, on_even_steps(g))))
    for flags in (FORCED, MICRO):
        assert_on_integers(check(case, *flags, rtol=0, atol=(steps + 0.05) * g.step))


@pytest.mark.parametrize(
    ("dtype", "zero"),
    [(np.uint16, z) for z in (0, 1, 29000, 32767, 32768, 50001, 65535)] + [(np.int16, -20000)],
)
def test_every_zero_point_rounds_and_saturates_within_a_step(dtype, zero):
    parameters = f32(0.01), dtype(zero)
    g = Builder()
    integers = g.QuantizeLinear(live(np.linspace(-700, 700, 50001, dtype=f32)), *parameters)
    check(g.model(integers), *FORCED, steps=1)
    file = check(g.model(g.DequantizeLinear(integers, *parameters)), *MICRO, rtol=0, atol=0.0151)
    assert "CAST" not in file.ops
    assert any("twice its own" in warning for warning in file.warnings) == (zero != 32768)
    g = Builder()
    every = np.arange(65536).astype(dtype)
    check(g.model(g.DequantizeLinear(live(every), *parameters)), *FORCED, rtol=0, atol=0.0101)


def test_without_the_flag_an_asymmetric_tensor_keeps_its_step():
    g = Builder()
    assert not check(g.model(start(g))).warnings


def test_a_quantizer_that_drops_a_relu_gets_it_back_once():
    g = Builder()
    x = g.Conv(start(g, np.int16), weights(g, 5, 4, 3, 3))
    for after in (lambda x: g.MaxPool(x, kernel_shape=[2, 2]), g.Flatten, lambda x: x):
        parameters = f32(2e-5), np.uint16(0)
        x = after(g.DequantizeLinear(g.QuantizeLinear(x, *parameters), *parameters))
    file = check(g.model(x), *FORCED, rtol=0, atol=1e-4)
    assert not {"RELU", "MAXIMUM"} & set(file.ops)


@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 90), (np.int16, 0), (np.uint16, 30000)])
def test_weights_that_int8_does_not_hold_keep_their_values(dtype, zero):
    g = Builder()
    limits = np.iinfo(dtype)
    integers = rand(5, 4, 3, 3, dtype=dtype, low=limits.min, high=limits.max)
    filters = g.DequantizeLinear(integers, f32(0.2 / limits.max), dtype(zero))
    case = g.model(rounded(g, g.Relu(g.Conv(on_even_steps(g), filters, rand(5)))))
    file = check(case, *MICRO, rtol=0, atol=5 * g.step)
    assert file.ops["CONV_2D"] == 2
    file.assert_warns("sum of two layers")


def test_a_long_dense_layer_without_a_bias_does_not_overflow():
    g = Builder()
    matrix = g.DequantizeLinear(np.full((1024, 2), 127, np.int8), f32(0.001), np.int8(0))
    x = start(g, np.int16, rand(1, 1024, low=0.9))
    check(g.model(rounded(g, g.MatMul(x, matrix), np.int16)), *MICRO, rtol=0, atol=2.1 * g.step)


@pytest.mark.parametrize(
    ("before", "after"), [(np.uint8, np.int16), (np.int16, np.uint8), (np.int8, np.uint16)]
)
def test_a_layer_between_two_widths_has_the_wider(before, after):
    g = Builder()
    x = g.LeakyRelu(g.Conv(start(g, before), weights(g, 5, 4, 3, 3), rand(5)), alpha=0.5)
    case = g.model(rounded(g, x, after))
    steps = 1.01 if after == np.uint8 else 8
    assert_on_integers(check(case, *MICRO, rtol=0, atol=steps * g.step))


def test_layers_of_8_bits_beside_those_of_16_keep_their_kernels():
    g = Builder()
    x = rounded(g, g.Conv(start(g, np.int8), weights(g, 4, 4, 3, 3)), np.int8)
    x = rounded(g, g.Conv(x, weights(g, 4, 4, 3, 3)), np.int16)
    file = convert(g.model(x), *FORCED)
    results = [
        graph.tensors[op.outputs[0]] for name, op, graph in file.operators if name == "CONV_2D"
    ]
    assert results[0].type != results[1].type and not file.warnings


def network(dtype, domain="", batch=1):
    """With no rounding between a layer and its activation, nor within a normalization."""
    g = Builder()

    def q(x):
        return rounded(g, x, dtype, share=0.9, domain=domain)

    def conv(x, *shape, **attributes):
        bias = g.DequantizeLinear(rand(shape[0], dtype=np.int32) * 1000, f32(1e-5), np.int32(0))
        return g.Conv(x, weights(g, *shape), bias, pads=[shape[-1] // 2] * 4, **attributes)

    x = q(g.operand(live(IMAGE, [batch, 4, 8, 8])))
    stem = q(g.LeakyRelu(conv(x, 8, 4, 3, 3), alpha=0.1))
    x = q(g.HardSwish(conv(stem, 8, 1, 3, 3, group=8)))
    gate = q(g.HardSigmoid(conv(q(g.GlobalAveragePool(x)), 8, 8, 1, 1)))
    x = q(g.Relu(g.Add(conv(q(g.Mul(x, gate)), 8, 8, 1, 1), stem)))
    low = q(g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))
    x = q(g.Concat(x, q(g.Resize(low, None, f32([1, 1, 2, 2]))), axis=1))
    x = q(g.LayerNormalization(g.Reshape(x, [0, 16, 64]), rand(64), rand(64), epsilon=1e-12))
    x = q(g.Gelu(g.MatMul(x, weights(g, 64, 4, axis=1))))
    return g.model(q(g.Softmax(q(g.Gemm(g.Flatten(x), weights(g, 10, 64), transB=1)))))


@pytest.mark.parametrize(
    ("dtype", "domain", "batch", "flags"),
    [
        (np.int16, "", "N", FORCED),
        (np.uint16, "com.microsoft.", 1, (*FORCED, "--io-layout", "channels-last")),
        (np.uint16, "", 1, MICRO),
    ],
)
def test_a_tensor_without_a_scale_takes_the_width_of_its_neighbours(dtype, domain, batch, flags):
    case = network(dtype, domain, batch)
    file = check(case, *flags, rtol=0, atol=1e-3)
    assert_on_integers(file)
    assert sqnr(run_litert(file, case.feed()), case, case.feed()) > 50


@pytest.mark.parametrize("op_type", ["HardSwish", "Sqrt", "Log", "Reciprocal", "Softplus", "Sin"])
def test_a_table_is_short_and_within_a_step_of_every_input(op_type):
    g = Builder()
    every = np.arange(-32768, 32768).astype(np.int16)
    x = g.DequantizeLinear(live(every), f32(2**-12), np.int16(0))
    if op_type in ("Sqrt", "Log", "Reciprocal"):
        x = g.Max(x, 2.0**-12)
    case = g.model(g.QuantizeLinear(g.node(op_type, x), f32(2**-11.5), np.int16(0)))
    for flags in (FORCED, MICRO):
        file = check(case, *flags, steps=1)
        assert not file.float_ops and len(file.data) < 20_000


@pytest.mark.parametrize(("best", "steps"), [(1, 8), (8, 32), (20, 8)])
def test_many_low_scores_take_nothing_from_the_best(best, steps):
    """At 8, the roundings of 1,000 small weights add up in the sum, to about the root of that."""
    scores = rand(2, 1000)
    scores[:, 7] = best
    g = Builder()
    case = g.model(rounded(g, g.Softmax(start(g, np.int16, scores))))
    for flags in (FORCED, MICRO):
        file = check(case, *flags, rtol=0, atol=steps * g.step)
        assert_on_integers(file)
        (shares,) = run_litert(file, case.feed()).values()
        # Truncating would take half of the file's step, a whole one of the model's, from each.
        np.testing.assert_allclose(shares.mean(axis=1), 1e-3, atol=g.step / 2)


def exactly(g, steps, scale):
    return g.DequantizeLinear(live(np.int16(steps)), f32(scale), np.int16(0))


def shares_of(scores):
    terms = np.exp(scores - scores.max(axis=1, keepdims=True))
    return terms / terms.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("length", "scale", "step", "error"),
    [
        # Half of the sum is in terms under 1/32768 of the best, whose roots have 7 bits.
        (50000, 2**-11, 2**-15, 16),
        (1000, 2**-11, 0.3, 1),
        (8, 30, 2**-15, 1),  # The kernel overflows.
        (8, 1e-9, 2**-15, 1),
        (100, 2**-20, 2**-21, 4),  # The kernel's steps are too coarse.
    ],
)
def test_a_softmax_is_right_at_any_length_and_scale(length, scale, step, error):
    steps = rand(2, length, dtype=np.int16, low=-12000, high=-11000)
    steps[0, 3] = 11000
    steps[1, :2] = -32768, -11000
    g = Builder()
    case = g.model(g.QuantizeLinear(g.Softmax(exactly(g, steps, scale)), f32(step), np.int16(0)))
    exact = np.round(shares_of(steps * float(scale)) / step).clip(max=32767)
    check(case, *MICRO, expected=[np.int16(exact)], steps=error)


@pytest.mark.parametrize(("length", "error"), [(1, 0), (17, 2), (8000, 2), (65535, 5)])
def test_a_long_log_softmax_keeps_the_confidence_of_the_best(length, error):
    """Equal terms whose roots are 119 steps all err alike, by up to 1%, and may be half the sum."""
    steps = np.full((3, length), -12000)
    steps[1:, 0] = 11000, 32767
    g = Builder()
    y = g.QuantizeLinear(g.LogSoftmax(exactly(g, steps, 2**-11)), f32(2**-10), np.int16(0))
    exact = np.round(np.log(shares_of(steps * 2.0**-11)) * 2**10)
    check(g.model(y), *MICRO, expected=[np.int16(exact)], steps=error)


@pytest.mark.parametrize(
    ("length", "error"), [(128, 128 / 16384), (2048, 2048 / 16384), (30000, 1e-3)]
)
def test_int16x8_keeps_long_lanes_from_the_softmax_kernel(length, error, tmp_path):
    scores = rand(1, length)
    scores[0, 5] = 20
    np.save(tmp_path / "x.npy", scores)
    g = Builder()
    case = g.model(g.Softmax(g.Mul(live(scores), 1.5)))
    flags = "--quantize", "int16x8", "--calibration", tmp_path / "x.npy"
    file = check(case, *flags, rtol=0, atol=error)
    assert ("SOFTMAX" in file.float_ops) == (length > 2048)
    assert any("too little" in warning for warning in file.warnings) == (length == 2048)
    if length > 2048:
        refused(case, *flags, *FORCED, match="2,048 scores")


def test_a_log_softmax_of_an_open_batch_asks_micro_for_its_size():
    g = Builder()
    y = g.LogSoftmax(start(g, np.int16, rand(2, 200), ["N", 200]))
    refused(g.model(rounded(g, y)), *MICRO, match="pin it with --dim")


def test_a_log_softmax_tells_its_range_to_a_table():
    g = Builder()
    case = g.model(g.Exp(g.LogSoftmax(start(g, np.int16))))
    check(case, *FORCED, rtol=0, atol=1e-3)


def test_a_mean_may_be_far_smaller_than_its_terms():
    steps = rand(4, 2048, dtype=np.int16, low=-32000, high=32000)
    steps = np.concatenate([steps, rand(4, 2048, dtype=np.int16) - steps], axis=1)
    g = Builder()
    mean = g.ReduceMean(exactly(g, steps, 2**-10), [1])
    check(g.model(g.QuantizeLinear(mean, f32(2**-22), np.int16(0))), *MICRO, steps=1)


@pytest.mark.parametrize(("op_type", "scale"), [("Tanh", 1e-8), ("Tanh", 30), ("Sigmoid", 3)])
def test_a_gate_takes_any_scale_of_its_input(op_type, scale):
    g = Builder()
    case = g.model(g.node(op_type, exactly(g, [-32768, -900, -1, 0, 1, 2, 32767], scale)))
    check(case, *MICRO, rtol=0, atol=2 * min(scale, 2**-15))


def test_a_quotient_of_an_unbounded_one_is_refused():
    g = Builder()
    x = start(g, np.int16)
    y = g.Div(g.Abs(g.Div(x, other(g))), g.Add(g.Abs(x), 1.0))
    refused(g.model(y), *FORCED, match="range of an input")


def test_a_range_beyond_the_next_rounding_is_no_refusal():
    g = Builder()
    x = g.Add(g.Mul(start(g, np.int16), rand(4, 1, 1) / 100), 5.0)
    check(g.model(g.QuantizeLinear(x, f32(1e-4), np.int16(0))), *FORCED)


def test_the_best_of_16_bit_scores_is_exact():
    g = Builder()
    check(g.model(g.ArgMax(on_even_steps(g), axis=1)), *FORCED)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.ReduceMin(x, [2]), "no kernel for it on 16-bit integers"),
        (lambda g, x: g.ReduceMean(g.Tile(x, [1, 1, 32, 16])), "overflows on more than 65,536"),
    ],
)
def test_no_operator_falls_back_to_8_bits(build, cause):
    g = Builder()
    case = g.model(rounded(g, build(g, on_even_steps(g))))
    refused(case, *MICRO, match=cause)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.GlobalAveragePool(x), "overflows"),
        (lambda g, x: g.Softmax(x), "overflows"),
        (lambda g, x: g.LogSoftmax(x), "overflows"),
        (lambda g, x: g.ReduceSum(x, [3]), "overflows"),
        (lambda g, x: g.Resize(x, None, None, [1, 4, 13, 5], mode="linear"), "rounds the ratio"),
    ],
)
def test_kernels_that_fail_on_some_sizes_need_them_pinned(build, cause):
    g = Builder()
    case = g.model(rounded(g, build(g, start(g, shape=[1, 4, "H", "W"]))))
    refused(case, *FORCED, match=f"{cause}.*--dim")
    convert(case, *FORCED, "--dim", "H=8", "--dim", "W=8")


def test_an_odd_resize_of_an_open_batch_does_not_drift():
    g = Builder()
    x = start(g, np.int16, rand(2, 1, 600, 3), ["N", 1, 600, 3])
    x = rounded(g, g.Resize(x, None, f32([1, 1, 1.5, 1]), mode="linear"), np.int16)
    check(g.model(x), *FORCED, rtol=0, atol=5 * g.step)


@pytest.mark.parametrize(
    ("op_type", "values"), [("Tanh", rand(64) / 1000), ("Sigmoid", rand(64, low=-9, high=-5))]
)
def test_small_results_of_a_gate_keep_their_steps(op_type, values):
    g = Builder()
    case = g.model(rounded(g, g.node(op_type, start(g, np.int16, values)), np.int16))
    (x,) = case.feed().values()
    step = np.abs(x).max() / f32(32767)
    x = np.float64(np.round(x / step) * step)
    # ONNX Runtime's own sigmoid errs by more than such a step.
    exact = np.tanh(x) if op_type == "Tanh" else 1 / (1 + np.exp(-x))
    check(case, *MICRO, expected=[f32(exact)], rtol=0, atol=1.6 * g.step)


def test_a_table_rounds_to_float32_as_the_model_does():
    g = Builder()
    x = g.DequantizeLinear(live(np.arange(-40, 40, dtype=np.int16)), f32(0.1), np.int16(0))
    check(g.model(g.QuantizeLinear(g.Floor(x), f32(0.01), np.int16(0))), *FORCED, steps=1)


def test_a_table_ends_where_an_asymmetric_input_does():
    g = Builder()
    case = g.model(g.Exp(start(g, values=rand(256, low=-20, high=1))))
    check(case, *FORCED, rtol=0, atol=2e-3)


def test_a_gate_keeps_the_tails_that_16_bits_tell_apart():
    g, steps = Builder(), np.arange(-32768, 32768, 16).astype(np.int16)
    x = g.DequantizeLinear(live(steps), f32(2**-12), np.int16(0))
    case = g.model(g.QuantizeLinear(g.Sigmoid(g.Mul(x, 3.0)), f32(2**-15), np.int16(0)))
    (actual,) = run_litert(convert(case, *FORCED), case.feed()).values()
    expected = np.minimum(2**15 / (1 + np.exp(-3 * 2.0**-12 * steps)), 32767)
    np.testing.assert_allclose(actual, expected, atol=3)
