"""Models that come quantized."""

import json

import numpy as np
import pytest

from harness import Builder, check, convert, live, model, rand, refused, run_litert, single
from harness.quantized import every_value, sandwich, weights

LAST = ("--io-layout", "channels-last")
f32 = np.float32


def other(g, x):
    return g.DequantizeLinear(live(every_value(np.int8)[::-1, ::-1].copy()), f32(0.01), np.int8(20))


AS_BUILTINS = ("--disable-rule", "upsample_by_joining,pad_by_joining,pool_by_depthwise")
FUSIONS = {
    "ABS": lambda g, x: g.Abs(x),
    "ELU": lambda g, x: g.Elu(x),
    "EXP": lambda g, x: g.Exp(x),
    "GELU": lambda g, x: g.Gelu(x),
    "HARD_SWISH": lambda g, x: g.HardSwish(x),
    "LEAKY_RELU": lambda g, x: g.LeakyRelu(x, alpha=0.2),
    "LOGISTIC": lambda g, x: g.Sigmoid(x),
    "TANH": lambda g, x: g.Tanh(x),
    "SOFTMAX": lambda g, x: g.Softmax(x),
    "RELU": lambda g, x: g.Relu(x),
    "RELU6": lambda g, x: g.Clip(x, 0.0, 6.0),
    "RELU_N1_TO_1": lambda g, x: g.Clip(x, -1.0, 1.0),
    "PRELU": lambda g, x: g.PRelu(x, rand(4, 1, 1, low=0, high=0.3)),
    "ADD": lambda g, x: g.Add(x, other(g, x)),
    "SUB": lambda g, x: g.Sub(other(g, x), x),
    "MUL": lambda g, x: g.Mul(x, other(g, x)),
    "MAXIMUM": lambda g, x: g.Max(x, other(g, x)),
    "MINIMUM": lambda g, x: g.Min(x, 0.7),
    "CONCATENATION": lambda g, x: g.Concat(x, other(g, x), axis=1),
    "BATCH_MATMUL": lambda g, x: g.MatMul(x, other(g, x)),
    "FULLY_CONNECTED": lambda g, x: g.Add(g.MatMul(x, weights(g, 8, 5, axis=1)), rand(5)),
    "CONV_2D": lambda g, x: g.Relu(g.Conv(x, weights(g, 5, 4, 3, 3), rand(5), pads=[1, 0, 2, 1])),
    "DEPTHWISE_CONV_2D": lambda g, x: g.Conv(x, weights(g, 8, 1, 3, 3), group=4),
    "TRANSPOSE_CONV": lambda g, x: g.ConvTranspose(
        x, weights(g, 4, 3, 2, 2, axis=1), strides=[2, 2]
    ),
    "MAX_POOL_2D": lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "AVERAGE_POOL_2D": lambda g, x: g.AveragePool(x, kernel_shape=[2, 2]),
    "MEAN": lambda g, x: g.GlobalAveragePool(x),
    "SUM": lambda g, x: g.ReduceSum(x, [1]),
    "REDUCE_MAX": lambda g, x: g.ReduceMax(x, [2]),
    "REDUCE_MIN": lambda g, x: g.ReduceMin(x, [2]),
    "RESIZE_BILINEAR": lambda g, x: g.Resize(x, None, f32([1, 1, 2, 2]), mode="linear"),
    "RESIZE_NEAREST_NEIGHBOR": lambda g, x: g.Resize(x, None, f32([1, 1, 2, 3])),
    "PADV2": lambda g, x: g.Pad(x, [0, 0, 1, 1] * 2, 0.5),
    "MIRROR_PAD": lambda g, x: g.Pad(x, [0, 0, 2, 2] * 2, mode="reflect"),
    "GATHER": lambda g, x: g.Gather(x, live([3, 0]), axis=2),
    "TILE": lambda g, x: g.Tile(x, [1, 2, 1, 1]),
}


@pytest.mark.parametrize("builtin", FUSIONS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_fusions_stay_within_a_step_on_every_value(builtin, dtype):
    file = check(sandwich(FUSIONS[builtin], dtype), *AS_BUILTINS, steps=1)
    assert file.ops[builtin] == 1 and not file.float_ops, file.ops


@pytest.mark.parametrize("builtin", FUSIONS)
def test_no_fusion_rounds_what_the_model_leaves_float(builtin):
    g = Builder()
    x = g.Sin(g.DequantizeLinear(live(every_value(np.int8)), f32(0.03), np.int8(0)))
    assert check(g.model(FUSIONS[builtin](g, x)), *AS_BUILTINS, atol=1e-4).float_ops[builtin] == 1


@pytest.mark.parametrize(
    ("build", "scales", "reason"),
    [
        (lambda g, x: g.Elu(x, alpha=0.5), (0.03, 0.02), "not quantized"),
        (lambda g, x: g.Sigmoid(g.Relu(x)), (0.001, 0.001), "too coarse"),
        (lambda g, x: g.Sin(x), (0.03, 0.02), "no integer kernel"),
        (lambda g, x: g.Log(g.Relu(x)), (0.03, 0.02), "errs by more than a step"),
        (
            lambda g, x: g.Resize(x, None, None, [1, 4, 13, 13], mode="linear"),
            (0.03, 0.02),
            "errs by",
        ),
        (lambda g, x: g.Conv(x, rand(2, 4, 1, 1)), (0.03, 0.02), "not symmetric 8-bit"),
        (lambda g, x: g.Conv(x, weights(g, 2, 4, 3, 3, offset=70)), (0.03, 0.02), "not symmetric"),
        (lambda g, x: g.Add(x, other(g, x)), (30, 1e-5), "too far apart"),
    ],
)
def test_what_stays_float_is_right_and_says_why(build, scales, reason, tmp_path):
    check(sandwich(build, scales=scales), "--report", tmp_path / "r.json", steps=1)
    floats = json.loads((tmp_path / "r.json").read_text())["result"]["float_operators"]
    assert any(reason in entry["reason"] for entry in floats), floats


@pytest.mark.parametrize(
    ("builtin", "build", "step", "offset"),
    [
        ("LOGISTIC", FUSIONS["LOGISTIC"], 1 / 256, -128),
        ("SOFTMAX", FUSIONS["SOFTMAX"], 1 / 256, -128),
        ("TANH", FUSIONS["TANH"], 1 / 128, 0),
        ("TANH", FUSIONS["TANH"], 1 / 128, -128),
        ("LOG_SOFTMAX", lambda g, x: g.LogSoftmax(x), 1 / 16, 127),
        ("DEPTHWISE_CONV_2D", FUSIONS["AVERAGE_POOL_2D"], 0.2, -128),
    ],
)
def test_a_kernel_with_a_fixed_scale_stays_within_a_step(builtin, build, step, offset):
    def checked(ratio):
        return check(sandwich(build, scales=(0.2, step / ratio), offsets=(-5, offset)), steps=1)

    for ratio in (0.3, 0.9, 1.2, 1.35, 1.5, 1.65, 1.888, 1.9, 255 / 128):
        checked(ratio)
    assert checked(1).ops[builtin] == 1 and not checked(1).float_ops


@pytest.mark.parametrize(
    ("builtin", "scale", "offset"),
    [("LOGISTIC", 1 / 255, -128), ("LOGISTIC", 0.9998 / 255, -128), ("TANH", 2 / 255, -1)],
)
def test_a_calibrated_saturating_function_runs_on_integers(builtin, scale, offset):
    case = sandwich(FUSIONS[builtin], scales=(0.2, scale), offsets=(-5, offset))
    assert not check(case, steps=1).float_ops


@pytest.mark.parametrize("reduction", ["ReduceMean", "ReduceSum"])
@pytest.mark.parametrize("target", ["gpu", "micro"])
def test_a_reduction_in_stages_does_not_clip_in_between(reduction, target):
    def build(g, x):
        x = g.Reshape(x, [2, 4, 2, 4, 2, 2])
        return getattr(g, reduction)(
            x, [0, 1, 3, 5] if reduction == "ReduceSum" else [0, 1, 2, 3, 5]
        )

    scales = (0.03, 0.004 if reduction == "ReduceMean" else 0.03)
    check(sandwich(build, scales=scales), "--target", target, steps=1)


def test_a_finer_average_pool_becomes_a_convolution():
    file = check(sandwich(FUSIONS["AVERAGE_POOL_2D"], scales=(0.03, 0.005)), steps=1)
    assert file.ops["DEPTHWISE_CONV_2D"] == 1 and not file.float_ops


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_weights_with_a_zero_point_keep_the_uint8_kernel(dtype):
    case = sandwich(
        lambda g, x: g.Conv(x, weights(g, 5, 4, 3, 3, axis=None, dtype=dtype, offset=-9))
    )
    assert not check(case, steps=1).float_ops


def test_zero_points_for_each_channel_are_taken_out_where_the_weights_fit():
    def build(g, x):
        integers, zeros = rand(8, 5, dtype=np.uint8, high=127), np.uint8([0, 40, 64, 90, 127])
        return g.MatMul(x, g.DequantizeLinear(integers, np.full(5, 0.002, f32), zeros, axis=1))

    assert not check(sandwich(build), steps=1).float_ops


def test_a_dead_channel_leaves_the_lowest_weight_of_another_alone():
    g = Builder()
    x = g.DequantizeLinear(live(np.full((1, 256), 64, np.int8)), f32(0.03), np.int8(0))
    integers = np.int8([[-128] + [63] * 255, [1] * 256]).T.copy()
    y = g.Gemm(x, g.DequantizeLinear(integers, f32([0.002, 1e-12]), axis=1), f32([-61, 1.5]))
    assert not check(g.model(g.QuantizeLinear(y, f32(0.02), np.int8(0))), steps=1).float_ops


def softmax(op_type, length):
    g = Builder()
    x = g.DequantizeLinear(live(np.zeros((1, length), np.int8)), f32(0.1), np.int8(-20))
    y = g.QuantizeLinear(g.node(op_type, x, name="scores"), f32(1 / 256), np.int8(-128))
    return g.model(y)


def test_a_long_softmax_does_not_abort_tflite_micro():
    flags = ("--target", "micro", "--integer-only")
    even, peaked = np.zeros((1, 1000), np.int8), np.zeros((1, 1000), np.int8)
    peaked[0, :3] = [70, 60, 50]
    case = softmax("Softmax", 1000)
    check(case, *flags, inputs={"x": even}, steps=1)
    # The other scores weigh up to 1/32768 each, which is 8 steps in all.
    file = check(case, *flags, inputs={"x": peaked}, steps=8)
    assert not file.float_ops
    for op_type, length in (("Softmax", 2049), ("LogSoftmax", 4096)):
        refused(softmax(op_type, length), *flags, match="'scores'.*so many scores are alike")


def test_a_huge_bias_on_a_dead_channel_stays_on_integers():
    def build(g, x):
        integers, scales = rand(2, 4, 1, 1, dtype=np.int8), f32([0.002, 1e-9])
        return g.Conv(x, g.DequantizeLinear(integers, scales, axis=0), f32([0.1, 1.5]))

    assert not check(sandwich(build), steps=1).float_ops


def test_float_weights_of_quantization_aware_training_become_int8():
    def build(g, x):
        scales, zeros = np.full(50, 0.004, f32), np.zeros(50, np.int8)
        rounded = g.QuantizeLinear(rand(50, 4, 3, 3) / 4, scales, zeros, axis=0)
        return g.Clip(
            g.Conv(x, g.DequantizeLinear(rounded, scales, zeros, axis=0), rand(50)), -0.5, 2.0
        )

    file = check(sandwich(build), steps=1)
    assert not file.float_ops and len(file.data) < 50 * 36 * 4


def test_int16_activations():
    g = Builder()
    x = g.DequantizeLinear(
        live(rand(1, 4, 6, 6, dtype=np.int16, low=-9999, high=9999)), f32(1e-4), np.int16(0)
    )
    y = g.QuantizeLinear(g.Conv(x, weights(g, 3, 4, 3, 3), rand(3)), f32(2e-4), np.int16(0))
    assert not check(g.model(y), steps=1).float_ops


KERNELS = [rand(4, 4, 3, 3, dtype=np.int8), rand(4, low=0.001, high=0.002), np.zeros(4, np.int8)]


def chain(count=3):
    """Convolutions, each followed by dequantize, BatchNormalization, PRelu and quantize."""
    g = Builder()
    x = g.QuantizeLinear(
        g.Mul(g.Sub(live(rand(1, 4, 8, 8, low=0, high=255)), 127.5), 1 / 128),
        f32(1 / 128),
        np.int8(0),
    )
    for k in range(count):
        x = g.QLinearConv(
            x, f32(1 / 128), np.int8(0), *KERNELS, f32(0.01), np.int8(3), pads=[1] * 4
        )
        x = g.DequantizeLinear(x, f32(0.01), np.int8(3))
        x = g.BatchNormalization(
            x, f32([0.9, -0.7, 0.5, 1]), rand(4, seed=k) / 4, rand(4) / 4, rand(4, low=0.8)
        )
        x = g.QuantizeLinear(g.PRelu(x, rand(4, 1, 1, low=0.1, high=0.4)), f32(1 / 128), np.int8(0))
    return g.model(g.DequantizeLinear(x, f32(1 / 128), np.int8(0)))


def test_the_normalization_chain_is_exact_by_default():
    file = check(chain(), *LAST, atol=2.01 / 128)
    assert [file.ops[name] for name in ("PRELU", "DEPTHWISE_CONV_2D", "TRANSPOSE")] == [3, 3, 0]


def test_integer_only_folds_the_chain_and_warns():
    file = check(chain(), *LAST, "--integer-only", atol=4 / 128)
    assert (file.float_ops, file.ops["PRELU"], file.ops["DEPTHWISE_CONV_2D"]) == (
        {"DEQUANTIZE": 1},
        3,
        0,
    )
    file.assert_warns("BatchNormalization.*precision_lost")


def test_integer_only_centres_weights_that_have_a_zero_point_for_each_channel():
    case = sandwich(lambda g, x: g.MatMul(x, weights(g, 8, 3, axis=1, offset=-40)))
    check(case, "--integer-only", steps=1).assert_warns("not symmetric")


@pytest.mark.parametrize("function", ["Sqrt(f)", "Sin(f)", "Pow(f, power)", "Pow(power, f)"])
def test_integer_only_has_no_table_for_a_function_of_an_open_size(function):
    case = model(
        f"""(int8[N,3] x) => (y) {{ n = Shape<end=1>(x)  f = Cast<to=1>(n)  r = {function}
          d = DequantizeLinear(x, s)  m = Mul(d, r)  y = QuantizeLinear(m, s, z) }}""",
        power=1.5,
        s=0.1,
        z=np.int8(0),
    )
    refused(case, "--integer-only", match="'r' .* stays float, .* the range of an input is unknown")


def test_integer_only_names_what_is_in_the_way():
    refused(
        sandwich(lambda g, x: g.CumSum(x, 1, name="sums")),
        "--integer-only",
        match="'sums'.*no integer kernel",
    )


def test_interface_types_add_and_drop_the_conversions():
    case = sandwich(FUSIONS["ELU"])
    real = convert(case, "--input-type", "float32", "--output-type", "float32")
    assert real.ops == {"QUANTIZE": 1, "ELU": 1, "DEQUANTIZE": 1}
    shifted = convert(case, "--input-type", "x:uint8")
    assert "x: uint8 [1,4,8,8], scale 0.0299999993, zero point 123" in shifted.stdout
    x = every_value(np.int8)
    (y,) = run_litert(convert(case), {"x": x}).values()
    np.testing.assert_array_equal(*run_litert(shifted, {"x": x.view(np.uint8) ^ 128}).values(), y)
    (reals,) = run_litert(real, {"x": (x + f32(5)) * f32(0.03)}).values()
    np.testing.assert_allclose(reals, (y - f32(9)) * 0.02, atol=1e-6)
    refused(single("Relu", rand(3)), "--input-type", "int8", match="has no scale")


@pytest.mark.parametrize(("dtype", "scale"), [(np.int16, 10), (np.int8, 1e4)])
@pytest.mark.parametrize("op_type", ["Identity", "Abs"])
def test_a_far_finer_scale_saturates(dtype, scale, op_type):
    g = Builder()
    limits = np.iinfo(dtype)
    x = live(np.array([limits.min, -2, -1, 0, 1, 77, limits.max], dtype))
    y = g.node(op_type, g.DequantizeLinear(x, f32(scale), dtype(0)))
    assert not check(g.model(g.QuantizeLinear(y, f32(1e-4), dtype(0))), "--target=micro").float_ops


@pytest.mark.parametrize("bounds", [(0.0, 6.0), (-1.0, 1.0)])
@pytest.mark.parametrize("before", [lambda g, x: x, lambda g, x: g.Add(x, x)])
def test_a_clamp_may_lie_billions_of_steps_away(bounds, before):
    case = sandwich(lambda g, x: g.Clip(before(g, x), *bounds), scales=(1e-10, 1e-10))
    assert not check(case, "--target=micro", steps=1).float_ops
