"""Without samples, --integer-only refuses where the scales that it must choose ruin a result."""

import numpy as np
import pytest

from harness import Builder, convert, rand, reference, refused, run_litert
from harness.micro import sqnr
from harness.quantized import rounded, start, weights

ADVICE = "mostly rounding noise.*--calibration"


def convolved(g, dtype, channels=16):
    values = np.float32(np.random.default_rng(0).normal(size=(1, channels, 8, 8)))
    return g.Conv(start(g, dtype, values), weights(g, 8, channels, 3, 3))


def small(g, x):
    """Scaled so that its exponential is ordinary."""
    case = g.model(x)
    (values,) = reference(case, case.feed()).values()
    return g.Mul(x, np.float32(1 / values.std()))


def assert_is_good(case, *flags):
    file = convert(case, "--integer-only", *flags)
    assert sqnr(run_litert(file, case.feed()), case, case.feed()) > 15


@pytest.mark.parametrize(("dtype", "mode"), [(np.int8, "int8"), (np.uint16, "int16x8")])
def test_an_exponential_of_a_layer_needs_samples(dtype, mode, tmp_path):
    g = Builder()
    case = g.model(g.Exp(small(g, convolved(g, dtype)), name="grow"))
    refused(case, "--integer-only", match=f"'grow'.*{ADVICE} with --quantize {mode}")
    np.save(tmp_path / "x.npy", *case.feed().values())
    assert_is_good(case, "--quantize", mode, "--calibration", tmp_path / "x.npy")


def test_it_is_refused_inside_the_model_too():
    g = Builder()
    x = g.Conv(g.Exp(small(g, convolved(g, np.int16))), weights(g, 4, 8, 1, 1))
    refused(g.model(rounded(g, x, np.int16)), "--integer-only", match=ADVICE)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_three_layers_without_a_scale_between_them_are_too_many_for_8_bits(dtype):
    g = Builder()
    x = convolved(g, dtype)
    for _ in range(2):
        x = g.Conv(g.Relu(x), weights(g, 8, 8, 3, 3))
    case = g.model(rounded(g, x, dtype))
    if dtype == np.int8:
        refused(case, "--integer-only", match=ADVICE)
    else:
        assert_is_good(case)


@pytest.mark.parametrize(
    "after",
    [
        lambda g, x: x,
        lambda g, x: rounded(g, g.HardSwish(x), np.int8),
        lambda g, x: rounded(g, g.Mul(x, g.Sigmoid(x)), np.int8),
        lambda g, x: rounded(g, g.Add(g.LeakyRelu(x), rand(8, 1, 1)), np.int8),
    ],
)
def test_the_usual_gaps_of_8_bits_convert(after):
    g = Builder()
    assert_is_good(g.model(after(g, small(g, convolved(g, np.int8)))))


def test_samples_show_a_ruin_that_the_ranges_do_not(tmp_path):
    g = Builder()
    case = g.model(convolved(g, np.int8))
    convert(case, "--integer-only")
    np.save(tmp_path / "x.npy", rand(4, 16, 8, 8) / 10)
    flags = "--integer-only", "--calibration", tmp_path / "x.npy"
    refused(case, *flags, match="15 dB is out of reach.*--quantize int8")
    convert(case, *flags, "--quantize", "int8")


@pytest.mark.parametrize(("dtype", "mode"), [(np.uint8, "int8"), (np.uint16, "int16x8")])
def test_samples_give_a_normalization_its_scales(dtype, mode, tmp_path):
    g = Builder()
    x = g.LayerNormalization(start(g, dtype, rand(1, 16, 64)), rand(64), rand(64) / 9)
    case = g.model(rounded(g, x, dtype))
    np.save(tmp_path / "x.npy", *case.feed().values())
    file = convert(case, "--integer-only", "--quantize", mode, "--calibration", tmp_path / "x.npy")
    assert sqnr(run_litert(file, case.feed()), case, case.feed()) > (30 if mode == "int8" else 60)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("dtype", "hidden"), [(np.int8, -1e4), (np.uint16, -1e9)])
def test_a_mask_leaves_no_steps_for_the_scores(op_type, dtype, hidden):
    g = Builder()
    mask = np.triu(np.full((16, 16), hidden, np.float32), 1)
    y = g.node(op_type, g.Add(start(g, dtype, rand(16, 16) * 3), mask))
    refused(g.model(rounded(g, y, dtype)), "--integer-only", match=ADVICE)


@pytest.mark.parametrize(("dtype", "mode"), [(np.int8, "int8"), (np.uint16, "int16x8")])
def test_samples_make_room_beside_a_mask(dtype, mode, tmp_path):
    g = Builder()
    mask = np.triu(np.full((16, 16), -1e9, np.float32), 1)
    case = g.model(rounded(g, g.Softmax(g.Add(start(g, dtype, rand(1, 16, 16) * 3), mask)), dtype))
    np.save(tmp_path / "x.npy", *case.feed().values())
    assert_is_good(case, "--quantize", mode, "--calibration", tmp_path / "x.npy")


def test_a_long_softmax_without_a_scale_needs_a_clear_winner():
    g = Builder()
    scores = rand(1, 20000) * 4
    scores[0, 7] = 14
    assert_is_good(g.model(g.Softmax(start(g, np.int8, scores))))
    g = Builder()
    refused(g.model(g.Softmax(start(g, np.int16, rand(1, 60000)))), "--integer-only", match=ADVICE)


@pytest.mark.parametrize(
    "before",
    [
        lambda g, x: g.MatMul(x, weights(g, 32, 32, axis=1)),
        lambda g, x: g.Sub(x, g.ReduceMax(x, [-1])),
    ],
)
def test_a_variance_that_rounds_to_0_is_refused(before):
    g = Builder()
    x = before(g, start(g, np.int8, rand(8, 32) ** 3 * 4))
    x = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 1e-6)))
    y = rounded(g, g.MatMul(x, weights(g, 32, 4, axis=1)), np.int8)
    refused(g.model(y), "--integer-only", match=ADVICE)


def pooled(g, x):
    """Far smaller than its range lets one guess."""
    return g.Abs(g.Gelu(g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4)))


def shifted(g, x):
    """The normalization takes the shift away again."""
    square = g.Mul(x, g.Transpose(x, perm=[0, 1, 3, 2]))
    return g.Add(square, g.ReduceSum(square, [3]))


@pytest.mark.parametrize(
    ("dtype", "mode", "before"),
    [
        (np.int8, "int8", lambda g, x: rounded(g, pooled(g, x), np.int8)),
        (np.uint8, "int8", lambda g, x: rounded(g, g.Tanh(x), np.uint8)),
        (np.uint16, "int16x8", shifted),
    ],
    ids=["small_variance", "small_factor", "cancelling_terms"],
)
def test_a_normalization_with_few_steps_to_spare_needs_samples(dtype, mode, before, tmp_path):
    g = Builder()
    values = np.float32(np.random.default_rng(0).normal(size=(1, 8, 32, 32)))
    case = g.model(g.LayerNormalization(before(g, start(g, dtype, values)), rand(32)))
    refused(case, "--integer-only", match=ADVICE)
    np.save(tmp_path / "x.npy", values)
    assert_is_good(case, "--quantize", mode, "--calibration", tmp_path / "x.npy")


def test_a_normalization_right_after_a_16_bit_scale_converts():
    g = Builder()
    assert_is_good(g.model(g.LayerNormalization(start(g, np.uint16, rand(8, 64)), rand(64))))
