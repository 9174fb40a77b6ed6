"""What LiteRT's GPU accelerator gets wrong by itself."""

import re

import numpy as np
import pytest

from harness import (
    Builder,
    assert_close,
    check,
    convert,
    live,
    model,
    rand,
    reference,
    refused,
    single,
)
from harness.random_graphs import check_seed
from harness.runtimes import run_gpu

pytestmark = pytest.mark.full
f32, i8 = np.float32, np.int8
GPU = ("--target", "gpu", "--io-layout", "channels-last")
IMAGE, TABLE = rand(1, 3, 6, 6), rand(5, 4)
COUNTS = rand(3, 5, dtype=np.int32)
MASK = np.tril(np.ones((4, 4), bool))[::-1, ::-1].copy()


def masked_softmax(mask):
    return model(
        "(float[2,4,4] x, bool[4,4] m) => (y) { b = Where(m, zero, low)  t = Tanh(x)  s = Add(t, b) "
        "p = Softmax(s)  n = IsNaN(p)  y = Where(n, zero, p) }",
        zero=0.0,
        low=-np.inf,
    ), {"m": mask}


def pointwise_int8(strides, groups):
    return model(
        f"""(float[1,8,8,8] x) => (y) {{ q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        k = DequantizeLinear(w, ws, z)
        c = Conv<strides=[{strides},{strides}], group={groups}>(a, k)
        r = QuantizeLinear(c, t, z)  y = DequantizeLinear(r, t, z) }}""",
        s=0.01,
        t=0.03,
        ws=0.004,
        z=i8(0),
        w=rand(8, 8 // groups, 1, 1, dtype=i8),
    )


ON_THE_GPU = {
    "pool_that_counts_its_padding": single(
        "AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1
    ),
    "pool_of_one_axis": single(
        "AveragePool", IMAGE[0], kernel_shape=[3], pads=[2, 0], count_include_pad=1
    ),
    "pool_with_infinite_padding": single("MaxPool", IMAGE, kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
    "pad_of_three_axes": single("Pad", rand(2, 3, 4), [1, 0, 2, 0, 1, 0]),
    "pad_of_a_lone_batch": single("Pad", IMAGE, [2, 0, 0, 1, 1, 0, 0, 0], f32(0.5)),
    "pad_of_a_lone_batch_int8": model(
        """(float[1,2,2,4] x) => (y) { q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        p = Pad(a, widths)  r = QuantizeLinear(p, s, z)  y = DequantizeLinear(r, s, z) }""",
        s=0.03,
        z=i8(5),
        widths=[2, 0, 0, 0, 0, 0, 0, 0],
    ),
    "constant_of_a_larger_batch": single("Sub", IMAGE, rand(3, 3, 6, 6)),
    "sum_along_a_lone_batch": model(
        "(float[1,3,2,2] x) => (y) { t = Tanh(x)  y = CumSum(t, first) }", first=0
    ),
    "reverse_sum": single("CumSum", TABLE, 0, reverse=1),
    "exclusive_sum": single("CumSum", rand(2, 3, 4), 1, reverse=1, exclusive=1),
    "odd_power": single("Pow", TABLE, 5.0),
    "even_power": single("Pow", TABLE, 6.0),
    "live_powers": single("Pow", f32([-2, -2, 2, -3]), live(f32([3, 2, 0.5, -1]))),
    "condition_of_lower_rank": single("Where", MASK, live(rand(2, 4, 4)), live(rand(4))),
    "live_positions": single("GatherElements", TABLE, live([[4, -1, 0, 2]])),
    "fixed_box": single("ScatterND", TABLE, [[1, 1], [1, 2]], live(rand(2))),
    "live_row": single("ScatterND", TABLE, live([[-2]]), rand(1, 4)),
    "live_rows": single("ScatterND", TABLE, live([[3], [0]]), rand(2, 4)),
    "summed_rows": single("ScatterND", TABLE, live([[3], [3]]), rand(2, 4), reduction="add"),
    "long_loop": single("LSTM", rand(12, 1, 3), rand(1, 8, 3), rand(1, 8, 2), hidden_size=2),
    "steep_leak": single("LeakyRelu", TABLE, alpha=1.7),
    "negative_leak": single("LeakyRelu", TABLE, alpha=-0.5),
    "negative_elu": single("Elu", TABLE, alpha=-2.0),
    "one_slope": single("PRelu", IMAGE, f32([0.3])),
    "log_softmax": single("LogSoftmax", TABLE),
    "split_of_integers": single("Split", rand(4, 2, dtype=np.int32), num_outputs=2, outputs=2),
    "dilated_pool": single("MaxPool", rand(1, 1, 4, 4), kernel_shape=[2, 2], dilations=[2, 2]),
    "multiplied_channels": single("Conv", rand(2, 3, 4, 4), rand(6, 1, 1, 1), group=3),
    "inverse_power_of_zero": single("Pow", f32([0, 4]), -1.5),
    "first_of_equal_maxima": single("ArgMax", rand(2, 3000).clip(max=0), axis=1),
    "largest_of_negative_scores": single("ArgMax", -rand(2, 5, low=1, high=2), axis=1),
    "log_softmax_of_low_scores": single("LogSoftmax", rand(2, 5) - 200),
    "reversed_channels": single("Slice", rand(2, 5), [-1], [-9], [1], [-1]),
    "constant_bounds": model(
        "(float[5,4] x) => (y) { t = Tanh(x)  y = Greater(t, bounds) }", bounds=rand(5, 4, seed=1)
    ),
    "constant_integer_bounds": single("GreaterOrEqual", COUNTS, COUNTS[0]),
    "pad_of_integers": single("Pad", COUNTS, [1, 1, 0, 2], np.int32(7)),
    "larger_bytes": single("Max", rand(3, 5, dtype=i8), rand(3, 5, dtype=i8, seed=1)),
    "bytes_that_wrap": single("Cast", np.int32([300, -200, 2**31 - 2, 5]), to=3),
    "spreading_by_three": single(
        "ConvTranspose", IMAGE, rand(3, 2, 4, 3), strides=[3, 3], pads=[0, 0, 1, 0]
    ),
    "normalization_with_its_mean": single(
        "LayerNormalization", rand(2, 2, 3, 4), rand(4), outputs=3
    ),
    "bits_that_are_read_on": model(
        "(float[2,3,5] x) => (y) { i = BitCast<to=6>(x)  j = Add(i, k)  f = BitCast<to=1>(j)  y = Mul(f, x) }",
        26,
        k=np.int32(1 << 23),
    ),
    "unsigned_bits": model(
        "(float[2,5] x) => (y) { i = BitCast<to=12>(x)  y = Cast<to=6>(i) }", 26
    ),
    "bytes_taken_from_a_table": model(
        "(int8[3,5] x) => (y) { y = Sub(c, x) }", c=rand(5, dtype=i8)
    ),
    "product_with_itself": model("(float[2,4,4] x) => (y) { y = MatMul(x, x) }"),
    "strided_pointwise_int8": pointwise_int8(strides=2, groups=1),
    "grouped_pointwise_int8": pointwise_int8(strides=1, groups=2),
    "grouped_and_strided_pointwise_int8": pointwise_int8(strides=2, groups=4),
}


@pytest.mark.parametrize("name", ON_THE_GPU)
def test_it_is_right_and_whole_on_the_gpu(name):
    file = check(ON_THE_GPU[name], *GPU, atol=0.031 if "int8" in name else 1e-4)
    assert file.is_whole_on_gpu
    assert not [line for line in file.warnings if "on the CPU:" in line]


@pytest.mark.parametrize("mask", [MASK, MASK & (np.arange(4) > 0)[:, None]])
def test_a_lane_may_begin_with_masked_scores_or_have_no_others(mask):
    case, inputs = masked_softmax(mask)
    assert check(case, *GPU, inputs=inputs).is_whole_on_gpu


def test_the_top_bit_of_a_uint32_is_shifted_too():
    words, counts = np.uint32([[0], [5], [2**31], [2**32 - 1]]), np.uint32([0, 1, 7, 31])
    check(single("BitShift", words, live(counts), direction="RIGHT"), *GPU)


@pytest.mark.parametrize("operator", ["Add", "Sub", "Min", "Equal", "Less", "Div", "Mod"])
@pytest.mark.parametrize("constant", [2**30 + 1, -(2**30) - 1, [7, 9, 2**30 + 1]])
def test_integer_constants_keep_their_digits_and_their_place(operator, constant):
    x = np.int32([[2**30, 2**30 + 1, 2**30 - 4], [-(2**30) + 2, 2, 4]])
    for call in (f"{operator}(x, c)", f"{operator}(c, x)"):
        case = model(f"(int32[2,3] x) => (y) {{ y = {call} }}", c=np.int32(constant))
        check(case, *GPU, inputs={"x": x})


def test_integers_have_no_spoilt_channels():
    text = "(float[2,70] x) => (y) { t = Sqrt(x)  y = ArgMax<axis=1>(t) }"
    check(model(text), *GPU, inputs={"x": rand(2, 70, low=1, high=2)})


def test_an_inverse_power_of_zero_is_found_infinite():
    text = "(float[2] x) => (y) { p = Pow(x, e)  i = IsInf(p)  y = Where(i, e, p) }"
    check(model(text, e=-1.5), *GPU, inputs={"x": f32([0, 4])})


def test_a_fraction_of_a_negative_base_is_nan():
    check(single("Pow", f32([-2, -2, 2, 0]), live(f32([0.5, 3, 0.5, 2]))), *GPU)


@pytest.mark.parametrize("base", [1.5, 2.0, 3.0, -2.0, 2.5, f32([[2]]), f32([2, 2, 2, 2])])
def test_a_constant_base_is_not_taken_for_the_exponent(base):
    case = model("(float[2,4] x) => (y) { y = Pow(base, x) }", base=base)
    exponents = f32([[0, 1, 3, 5], [-2, 4, 0.5, -1.25]])
    assert check(case, *GPU, inputs={"x": exponents}).is_whole_on_gpu


@pytest.mark.parametrize("divisor", [live(f32([np.inf, -np.inf, np.inf, 2, -4])), f32(np.inf)])
def test_the_remainder_of_a_division_by_infinity_is_the_dividend(divisor):
    assert check(single("Mod", f32([1, 2.5, -3, 7, -9]), divisor, fmod=1), *GPU).is_whole_on_gpu


NORMALIZATIONS = {
    "layer": ("LayerNormalization(x, gains)", 21),
    "layer_over_two_axes": ("LayerNormalization<axis=2>(x, gains)", 21),
    "root_mean_square": ("RMSNormalization(x, gains)", 23),
    "instance": ("InstanceNormalization(x, four, four)", 21),
    "group": ("GroupNormalization<num_groups=2>(x, four, four)", 21),
    "euclidean": ("LpNormalization(x)", 21),
    "length": ("ReduceL2(x, last)", 21),
}


@pytest.mark.parametrize("size", [0, 1e-3, 1, 3000])
@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_normalizations_keep_within_float16(name, size):
    call, opset = NORMALIZATIONS[name]
    constants = {"gains": rand(64, low=0.5), "four": rand(4, low=0.5), "last": [3]}
    case = model(f"(float[1,4,8,64] x) => (y) {{ y = {call} }}", opset, **constants)
    feed = {"x": rand(1, 4, 8, 64) * f32(size)}
    file = check(case, *GPU, inputs=feed, atol=1e-4)
    expected = reference(case, feed)["y"]
    outputs, is_whole = run_gpu(file, feed, half=True)
    assert is_whole
    np.testing.assert_allclose(outputs["y"], expected, atol=0.01 * abs(expected).max())


def test_a_fixed_number_of_detections_runs():
    case = single("NonMaxSuppression", rand(1, 16, 4), live(rand(1, 3, 16)), [4], [0.5], [0.6])
    refused(case, *GPU, match="--fixed-nms")
    rows = reference(case, case.samples)["t0_0"]
    expected = np.pad(rows, [(0, 14 - len(rows)), (0, 0)], constant_values=-1)
    check(case, *GPU, "--fixed-nms", 14, expected=[expected])


@pytest.mark.parametrize("flag", [True, False])
def test_a_branch_sees_what_the_gpu_has_computed(flag):
    case = model("""(float[2,4] x, bool c) => (y) { t = Tanh(x)
        r = If(c) <then_branch = yes () => (a) { e = Exp(t)  a = Mul(e, t) },
                   else_branch = no () => (b) { b = Neg(t) }>
        y = Sigmoid(r) }""")
    check(case, *GPU, inputs={"c": flag})


def test_branches_that_differ_in_a_later_result_are_refused():
    case = model("""(float[2,4] x, bool c) => (y, z) {
        y, z = If(c) <then_branch = yes () => (a, b) { a = Exp(x)  b = Concat<axis=0>(x, x) },
                      else_branch = no () => (d, e) { d = Neg(x)  e = Abs(x) }> }""")
    refused(case, *GPU, match=r"different shapes.*--value")
    expected = reference(case, {"x": TABLE[:2], "c": np.array(True)})
    outputs, _ = run_gpu(convert(case, *GPU, "--value", "c:1"), {"x": TABLE[:2]})
    assert_close(outputs["z"], expected["z"])


@pytest.mark.parametrize("target", ["gpu", "edgetpu"])
def test_the_bits_of_an_int64_are_not_narrowed(target):
    case = single("BitCast", np.float64([1.5]), to=7, opset=26)
    refused(case, "--target", target, match="BitCast.*no 64-bit integers")


@pytest.mark.parametrize("length", [1, 2, 4, 7])
def test_the_top_of_lanes_of_any_length(length):
    check(single("TopK", np.sort(rand(3, length)), [1], outputs=2), *GPU)


def test_the_square_of_a_float64_matrix_is_not_narrowed():
    g = Builder()
    x = g.input("x", [3, 3], np.float64)
    refused(g.model(g.MatMul(x, x)), *GPU, match="float64; --allow-narrowing")


def test_more_channels_than_a_dispatch_has_are_refused():
    refused(single("Relu", rand(280_000)), *GPU, match="at most 262140 channels")


def test_more_booleans_than_a_dispatch_has_stay_on_the_gpu_or_are_refused():
    def case(shape, output):
        text = f"(float{shape} x) => ({output}) {{ m = Less(x, zero)  y = Where(m, zero, x) }}"
        return model(text, zero=0.0)

    check(case([1, 65535, 1, 4], "m"), "--target", "gpu")
    check(case([1, 65536, 2, 2], "m"), "--target", "gpu")
    check(case([1, 65536, 1, 4], "y"), "--target", "gpu")
    refused(case([1, 65536, 1, 4], "m"), "--target", "gpu", match="Less.*at most 262140 booleans")


def test_weights_that_fit_no_texture_are_refused():
    def case(inputs, outputs, side):
        weights = rand(inputs, outputs, side, side)
        return single("ConvTranspose", rand(1, inputs, 2, 2), weights, strides=[2, 2])

    check(case(16, 3, 64), *GPU, atol=1e-4)
    refused(case(17, 3, 64), *GPU, match="ConvTranspose.*texture of 1 by 20480")
    refused(case(1, 65537, 2), *GPU, match="texture of 16385 by 4")


def test_what_the_gpu_cannot_run_is_refused_with_the_flag_that_helps():
    case = model("(float[6] x) => (y) { r = Relu(x)  y = NonZero(r) }")
    refused(case, *GPU, match=r"\(NonZero\).*no computed shape.*--outputs")
    convert(case, *GPU, "--outputs", "r")
    steps = live(rand(12, 1, 3), ["T", 1, 3])
    case = single("LSTM", steps, rand(1, 8, 3), rand(1, 8, 2), hidden_size=2)
    refused(case, *GPU, match="loops wrongly|no computed shape")
    check(case, *GPU, "--dim", "T=12", atol=1e-4)


def test_the_warnings_end_in_a_cut_that_runs_on_the_gpu():
    g = Builder()
    kept = g.Round(g.Relu(g.input("x", [4, 6])))
    case = g.model(g.Neg(g.ArgMin(kept, axis=1)))
    file = convert(case, *GPU)
    file.assert_warns("ROUND runs on the CPU under the older GPU delegate only")
    file.assert_warns("ARG_MIN runs on the CPU: ")
    assert re.match(r"--outputs (\S+)", file.warnings[-1])[1] == kept
    cut = check(
        case, *GPU, "--outputs", kept, expected=lambda feed: {kept: feed["x"].clip(0).round()}
    )
    assert cut.is_whole_on_gpu


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_random_graphs(first):
    assert sum(check_seed(seed, ["--target", "gpu"]) for seed in range(first, first + 20)) >= 12


OPEN_BATCH = {
    "multiplied_channels": "(y) { y = Conv<group=3>(x, depthwise) }",
    "leaving_tensor": "(t, y) { t = Conv(x, w)  y = Mul(t, three) }",
    "slice": "(y) { y = Slice(x, one, two, two) }",
    "leaving_for_a_slice": "(y, z) { t = Conv(x, w)  y = Mul(t, three)  z = Slice(t, one, two, two) }",
    "cumsum": "(y) { y = CumSum(x, zero) }",
    "pad": "(y) { y = Pad(x, widths) }",
}


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", OPEN_BATCH)
def test_the_accelerator_takes_an_open_batch_too(name, batch):
    constants = {"one": [1], "two": [2], "zero": 0, "three": 3.0, "widths": [1, 0, 0, 0] * 2}
    weights = {"w": rand(6, 3, 1, 1), "depthwise": rand(6, 1, 1, 1)}
    case = model(f"(float[N,3,4,4] x) => {OPEN_BATCH[name]}", **constants, **weights)
    file, feed = convert(case, *GPU, "--io-layout", "channels-last"), case.feed(None, {"N": batch})
    actual, _ = run_gpu(file, feed)
    for output, expected in reference(case, feed).items():
        assert_close(actual[output], expected)


@pytest.mark.parametrize(
    "nodes",
    ["y = NonZero(x)", "y, i = TopK<axis=0>(x, two)", "t = Log(x)  y = ReduceMean(t, last)"],
)
def test_what_the_accelerator_cannot_do_with_open_sizes_is_refused(nodes):
    case = model(f"(float[3,4,2,N] x) => (y) {{ {nodes} }}", two=[2], last=[3])
    refused(case, "--target", "gpu", match="takes no computed shape")


@pytest.mark.parametrize(
    ("left", "right", "stays"),
    [
        ([3, 1], [1], True),
        ([2, 3, 1], [1, 1], True),
        ([2, 3, 1], [2, 1], True),
        ([2, 3, 5], [1, 3], True),
        ([2, 1, 5], [2, 3], True),
        ([1, 3, 5], [2, 1], True),
        ([2, 3, 1], [1, 3], False),  # The copies would be the largest tensor.
    ],
)
def test_a_product_that_broadcasts_stays_on_the_gpu_or_warns(left, right, stays):
    file = check(single("MatMul", live(rand(*left, 4)), live(rand(*right, 4, 7))), *GPU)
    assert file.is_whole_on_gpu == stays
    assert ("broadcasts one matrix" in file.stderr) != stays


@pytest.mark.parametrize("flags", [(), ("--quantize", "float16")])
@pytest.mark.parametrize("weights_are_live", [False, True])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("Conv", [16, 16, 3, 3]),
        ("Conv", [16, 16, 1, 1]),
        ("Conv<group=16>", [16, 1, 3, 3]),
        ("ConvTranspose", [16, 16, 3, 3]),
    ],
)
def test_a_computed_bias_is_added_before_the_activation(layer, shape, weights_are_live, flags):
    weights = rand(*shape).astype(np.float16).astype(f32)
    more_inputs, constants = (f", float{shape} w", {}) if weights_are_live else ("", {"w": weights})
    case = model(
        f"""(float[1,16,5,5] x, float[16] b{more_inputs}) => (y) {{
            c = {layer}(x, w, b)  y = Relu(c)
        }}""",
        **constants,
    )
    assert check(case, *GPU, *flags).is_whole_on_gpu


def test_a_quantized_convolution_takes_a_computed_bias():
    case = model(
        """(int8[1,8,5,5] x, int32[8] b) => (int8[1,8,3,3] y) {
            y = QLinearConv(x, s, z, w, s, z, t, z, b)
        }""",
        s=0.01,
        t=0.05,
        z=i8(0),
        w=rand(8, 8, 3, 3, dtype=i8),
    )
    assert check(case, *GPU, steps=1).is_whole_on_gpu
