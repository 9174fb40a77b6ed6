"""Layers among float operators, where a few channels are far larger than the rest."""

import json

import numpy as np
import pytest

from harness import Builder, convert, model, rand, run_micro
from harness.calibrated import measured

WIDTH, HIDDEN = 32, 64


def tokens(shape=(1, 24, WIDTH), seed=0):
    return {"x": rand(12, *shape, seed=seed)}


def outliers(count, size):
    return np.where(np.arange(count) % 16 == 3, size, 1).astype("f4")


def normalized(g, x):
    return g.LayerNormalization(x, 1 + rand(WIDTH) / 4, rand(WIDTH, seed=1) / 4)


def feed_forward(activation, size=200):
    """The second layer takes back the size of the hidden outliers."""
    g, gains = Builder(opset=20), outliers(HIDDEN, size)
    x = g.input("x", [1, 24, WIDTH])
    n = normalized(g, x)
    h = g.MatMul(n, rand(WIDTH, HIDDEN) * gains / 4)
    if activation == "SwiGLU":
        h = g.Mul(g.Mul(h, g.Sigmoid(h)), g.MatMul(n, rand(WIDTH, HIDDEN, seed=1) / 4))
    else:
        h = g.node(activation, h)
    return g.model(normalized(g, g.Add(x, g.MatMul(h, rand(HIDDEN, WIDTH) / gains[:, None]))))


@pytest.mark.parametrize("activation", ["Gelu", "HardSwish", "SwiGLU", "Relu"])
def test_hidden_outliers_get_scales_of_their_own(activation, quantize, tmp_path):
    case, saved = feed_forward(activation), tmp_path / "s.json"
    file = quantize(case, tokens(), "--save-calibration", saved)
    assert "higher precision" not in file.stdout
    assert convert(case, "--quantize", "int8", "--calibration", saved).data == file.data
    # Equalization must be enough without hybrid kernels too.
    statistics = json.loads(saved.read_text())
    statistics["recipe"]["hybrid_layers"] = False
    saved.write_text(json.dumps(statistics))
    fixed = convert(case, "--quantize", "int8", "--calibration", saved)
    assert "FULLY_CONNECTED" not in fixed.float_ops
    for each in (file, fixed):
        assert measured(each, case, tokens(seed=1)) > (24 if activation == "SwiGLU" else 28)


def test_they_do_in_micro_too(quantize):
    case = feed_forward("HardSwish")
    file = quantize(case, tokens(), "--target", "micro")
    assert measured(file, case, tokens(seed=1), run_micro) > 28


@pytest.mark.parametrize("activation", ["Gelu", "SwiGLU"])
def test_those_scales_are_exact_in_float(activation, quantize):
    case = feed_forward(activation)
    file = quantize(case, tokens(), "--target-sqnr", 100)
    assert file.float_ops["MUL"] > convert(case).float_ops["MUL"]
    assert measured(file, case, tokens(seed=1)) > 100


def after_normalization(shape, size, readers=1):
    """A few channels of the stream have offsets, which the layers ignore."""
    g, gains = Builder(opset=20), outliers(WIDTH, size)
    x = g.Add(g.input("x", shape), gains - 1)
    n = g.LayerNormalization(x, np.full(WIDTH, size, "f4") / gains, rand(WIDTH) / 4)
    weights = [rand(WIDTH, WIDTH, seed=seed) for seed in range(readers)]
    return g.model(*(g.MatMul(n, w) for w in weights))


@pytest.mark.parametrize("shape", [(1, 24, WIDTH), (1, 1, 24, WIDTH)])
@pytest.mark.parametrize("readers", [1, 2])
def test_outliers_of_a_normalization_are_equalized_wherever_its_gain_went(shape, readers, quantize):
    """One reader takes the gain into its weights. Before two, it is a product or a convolution."""
    file = quantize(after_normalization(shape, 100, readers), tokens(shape))
    assert "FULLY_CONNECTED" not in file.float_ops and "higher precision" not in file.stdout
    assert measured(file, after_normalization(shape, 100, readers), tokens(shape, 1)) > 30


def test_float_regions_grow_as_far_with_samples_as_with_their_statistics(quantize, tmp_path):
    text = """(float[32,32] x) => (y) { a = Gelu(x)  b = Mul(a, k)  c = Transpose(b)
        d = MatMul(c, w)  e = Add(d, x)  y = Erf(e) }"""
    case, saved = model(text, k=rand(WIDTH), w=rand(WIDTH, WIDTH)), tmp_path / "s.json"
    file = quantize(case, tokens((32, WIDTH)), "--save-calibration", saved)
    assert convert(case, "--quantize", "int8", "--calibration", saved).data == file.data


def test_even_channels_get_no_factors(quantize):
    case = after_normalization((1, 24, WIDTH), 1)
    assert quantize(case, tokens()).float_ops["MUL"] == convert(case).float_ops["MUL"]


@pytest.mark.parametrize("place", ["no_floats_before", "no_layer_after"])
def test_other_activations_stay_on_integers(place, quantize):
    g = Builder(opset=20)
    x = g.Add(g.input("x", [1, 24, WIDTH]), outliers(WIDTH, 100))
    y = g.MatMul(normalized(g, g.Sin(x)), rand(WIDTH, WIDTH) / 4)
    if place == "no_floats_before":
        y = g.MatMul(g.Relu(y), rand(WIDTH, WIDTH, seed=1) / 4)
        y = g.MatMul(g.HardSwish(y), rand(WIDTH, WIDTH, seed=2))
    else:
        y = g.HardSwish(y)
    file = quantize(g.model(y), tokens())
    assert file.ops["HARD_SWISH"] == 1 and "HARD_SWISH" not in file.float_ops


@pytest.mark.parametrize(("share", "least"), [(0.01, 20), (0, 35)])
def test_quiet_channels_keep_room_only_if_others_fire_rarely(share, least, quantize):
    """About half of the channels never fire in the samples."""
    gains = np.where(np.arange(256) == 0, 1000, 1).astype("f4")

    def samples(seed):
        fires = rand(16, 4, 256, low=0, seed=seed) < share
        return {"x": rand(16, 4, 256, low=0, seed=seed + 1) * gains / 10 + np.float32(fires) * 2}

    case = model("(float[4,256] x) => (y) { y = MatMul(x, w) }", w=rand(256, 32) / gains[:, None])
    file = quantize(case, samples(0))
    assert "FULLY_CONNECTED" not in file.float_ops and measured(file, case, samples(2)) > least


def test_a_convolution_keeps_fine_scales_although_its_samples_differ_in_brightness(quantize):
    gains = np.geomspace(1, 100, 16, dtype="f4")[:, None, None]
    text = "(float[1,8,8,8] x) => (y) { a = Conv(x, v)  b = Relu(a)  y = Conv(b, w) }"
    case = model(text, v=rand(16, 8, 1, 1) * gains[:, None], w=rand(8, 16, 1, 1) / gains)
    samples = {"x": rand(8, 1, 8, 8, 8) * np.float32([1, 0.25] * 4).reshape(8, 1, 1, 1, 1)}
    assert measured(quantize(case, samples), case, samples) > 32
