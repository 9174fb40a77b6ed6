"""Layers between floats, whose kernels find the scales of their inputs as they run."""

import json

import numpy as np
import pytest

from harness import convert, model, rand, reference, run_litert
from harness.calibrated import measured
from harness.tflite import dtype_of

WIDTH = 32


def uneven_tokens(seed=0):
    """No scale for each channel helps where whole tokens are small."""
    return {"x": rand(12, 1, 24, WIDTH, seed=seed) * np.geomspace(1, 50, 24, dtype="f4")[:, None]}


def normalized_layer():
    text = "(float[1,24,32] x) => (y) { a = MatMul(x, w)  y = LayerNormalization(a, gain, bias) }"
    return model(text, w=rand(WIDTH, WIDTH), gain=1 + rand(WIDTH) / 4, bias=rand(WIDTH, seed=1) / 4)


@pytest.fixture
def forced(quantize, tmp_path):
    """Converts with hybrid layers, whatever they gain."""

    def with_samples(case, samples, *flags):
        saved = tmp_path / "s.json"
        quantize(case, samples, "--save-calibration", saved, *flags)
        statistics = json.loads(saved.read_text())
        statistics["recipe"]["hybrid_layers"] = True
        saved.write_text(json.dumps(statistics))
        return convert(case, "--quantize", "int8", "--calibration", saved, *flags)

    return with_samples


def hybrid_kernels(file):
    """How many layers take floats and int8 weights."""
    return sum(
        [dtype_of(subgraph.tensors[k]) for k in operator.inputs[:2]] == [np.float32, np.int8]
        for name, operator, subgraph in file.operators
        if name in ("FULLY_CONNECTED", "CONV_2D")
    )


def test_a_layer_between_floats_gets_a_scale_for_each_token(quantize, tmp_path):
    case, saved = normalized_layer(), tmp_path / "s.json"
    file = quantize(case, uneven_tokens(), "--save-calibration", saved)
    assert file.float_ops["FULLY_CONNECTED"] == 1
    assert "QUANTIZE" not in file.ops and "DEQUANTIZE" not in file.ops
    assert len(file.data) < len(convert(case).data)
    assert measured(file, case, uneven_tokens(seed=1)) > 40
    assert convert(case, "--quantize", "int8", "--calibration", saved).data == file.data


@pytest.mark.parametrize("size", [0, 1e-4])
@pytest.mark.parametrize("flags", [(), ("--target", "gpu", "--target-sqnr", 35)])
def test_it_gains_no_bias_that_would_drown_a_small_token(flags, size, quantize):
    case, feed = normalized_layer(), {"x": rand(1, 24, WIDTH) * np.float32(size)}
    file = quantize(case, uneven_tokens(), *flags)
    assert ("precision, int8 weights" in file.stdout) == bool(flags)
    (actual,), (expected,) = run_litert(file, feed).values(), reference(case, feed).values()
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_layers_that_share_their_weights_get_it_too_and_hold_them_once(quantize):
    text = """(float[24,128] x) => (y) { a = MatMul(x, w)  b = LayerNormalization(a, gain)
        c = MatMul(b, w)  y = LayerNormalization(c, gain) }"""
    case = model(text, opset=20, w=rand(128, 128), gain=np.ones(128, "f4"))
    sizes = np.geomspace(1, 50, 24, dtype="f4")[:, None]
    file = quantize(case, {"x": rand(12, 24, 128) * sizes})
    assert file.float_ops["FULLY_CONNECTED"] == 2 and len(file.data) < 2 * 128 * 128
    assert measured(file, case, {"x": rand(12, 24, 128, seed=1) * sizes}) > 35


def test_a_convolution_between_floats_gets_a_scale_for_each_image(quantize):
    text = """(float[1,8,8,8] x) => (y) {
        c = Conv<pads=[1,1,1,1]>(x, w)  y = LayerNormalization<axis=1>(c, gain) }"""
    case = model(text, opset=20, w=rand(8, 8, 3, 3), gain=np.ones((8, 8, 8), "f4"))
    sizes = np.geomspace(1, 50, 12, dtype="f4").reshape(12, 1, 1, 1, 1)
    file = quantize(case, {"x": rand(12, 1, 8, 8, 8) * sizes})
    assert file.float_ops["CONV_2D"] == 1 and len(file.data) < len(convert(case).data)
    assert measured(file, case, {"x": rand(12, 1, 8, 8, 8, seed=1) * sizes}) > 40


@pytest.mark.parametrize("flags", [("--target", "micro"), ("--target", "gpu"), ("--integer-only",)])
def test_it_keeps_its_fixed_scales_without_hybrid_kernels(flags, quantize):
    file = quantize(normalized_layer(), uneven_tokens(), "--target-sqnr", 0, *flags)
    layers = {"FULLY_CONNECTED", "CONV_2D"}
    assert layers & set(file.ops) and not layers & set(file.float_ops)


def test_it_does_too_where_those_are_good_enough(quantize):
    file = quantize(normalized_layer(), {"x": rand(12, 1, 24, WIDTH)})
    assert "FULLY_CONNECTED" not in file.float_ops


@pytest.mark.parametrize("size", [0, 1e-3])
@pytest.mark.parametrize("layer", ["Conv(x, kernel)", "Conv(x, kernel, tiny)"])
def test_a_bias_of_little_or_nothing_is_left_as_it_is(layer, size, forced):
    text = f"(float[1,8,8,8] x) => (y) {{ c = {layer}  y = LayerNormalization<axis=1>(c, gain) }}"
    case = model(text, kernel=rand(8, 8, 3, 3), tiny=rand(8) / 1000, gain=np.ones((8, 6, 6), "f4"))
    file = forced(case, {"x": rand(8, 1, 8, 8, 8, low=-20, high=30)})
    feed = {"x": rand(1, 8, 8, 8) * np.float32(size)}
    assert hybrid_kernels(file) == 1
    actual, expected = run_litert(file, feed)["y"], reference(case, feed)["y"]
    np.testing.assert_allclose(actual, expected, atol=0.03 if size else 1e-6)


def test_the_bias_makes_up_for_the_rounded_weights_of_a_shifted_input(forced):
    text = "(float[24,32] x) => (y) { a = Gemm(x, w, b)  y = Erf(a) }"
    offsets, weights = rand(WIDTH) * 100, rand(WIDTH, WIDTH) / 4
    case = model(text, w=weights, b=-offsets @ weights)
    samples = {"x": rand(12, 24, WIDTH) + offsets}
    file = forced(case, samples)
    assert hybrid_kernels(file) == 1 and measured(file, case, samples) > 40


@pytest.mark.parametrize(
    "layer",
    [
        "p = Conv<pads=[1,1,1,1], strides=[2,2]>(a, kernel)  q = Identity(p)",
        "c = MatMul(a, w)  p, q = Split<axis=3, num_outputs=2>(c)",
    ],
    ids=["pad", "slices"],
)
def test_floats_reach_a_layer_through_pads_and_slices(layer, forced):
    text = f"(float[1,8,8,8] x) => (y, z) {{ a = Erf(x)  {layer}  y = Erf(p)  z = Mish(q) }}"
    case = model(text, kernel=rand(8, 8, 3, 3) / 4, w=rand(8, 16) / 4)
    samples = {"x": rand(8, 1, 8, 8, 8)}
    file = forced(case, samples)
    assert hybrid_kernels(file) == 1 and measured(file, case, samples) > 40


@pytest.mark.parametrize(
    ("attributes", "scale", "zero"),
    [
        ("", 0.002, np.int8(0)),
        ("", 0.002, np.int8(30)),
        ("<axis=0, block_size=16>", rand(2, 32, low=0.001, high=0.003), np.zeros((2, 32), "i1")),
    ],
    ids=["lowest", "zero point", "blocks"],
)
def test_weights_that_no_kernel_takes_are_rounded_anew(attributes, scale, zero, forced):
    text = f"""(float[24,32] x) => (y) {{
        w = DequantizeLinear{attributes}(q, scale, zero)  a = MatMul(x, w)  y = Erf(a) }}"""
    integers = rand(WIDTH, WIDTH, dtype=np.int8)
    integers[0] = -128
    case, samples = model(text, q=integers, scale=scale, zero=zero), {"x": rand(8, 24, WIDTH)}
    file = forced(case, samples)
    assert hybrid_kernels(file) == 1 and measured(file, case, samples) > 40


def test_its_result_gets_no_factors_that_a_product_would_take_back(forced):
    text = "(float[24,32] x) => (y) { a = Gemm(x, w, b)  y = LayerNormalization(a, gain) }"
    gains = np.geomspace(1, 100, WIDTH, dtype="f4")
    case = model(text, w=rand(WIDTH, WIDTH) * gains, b=rand(WIDTH) * gains, gain=1 / gains)
    samples = {"x": rand(12, 24, WIDTH)}
    file = forced(case, samples)
    assert hybrid_kernels(file) == 1 and file.ops == convert(case).ops
    assert measured(file, case, samples) > 40


def test_a_state_of_integers_is_not_written_by_one(forced):
    text = "(float[4,32] x, float[4,32] h) => (y, g) { a = Erf(x)  g = MatMul(a, w)  y = Neg(h) }"
    case = model(text, w=rand(WIDTH, WIDTH))
    samples = {"x": rand(8, 4, WIDTH), "h": rand(8, 4, WIDTH)}
    assert hybrid_kernels(forced(case, samples, "--state", "h=g")) == 1
    assert hybrid_kernels(forced(case, samples, "--state", "h=g", "--input-type", "h:int8")) == 0


@pytest.mark.parametrize(("least", "kernels"), [(0.9, 0), (-1, 1)])
@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_a_sum_that_could_overflow_stays_float(mode, least, kernels, forced):
    depth = 80_000
    weights = rand(depth, 2, low=least) / depth
    case = model(f"(float[1,{depth}] x) => (y) {{ a = MatMul(x, w)  y = Erf(a) }}", w=weights)
    samples = {"x": rand(2, 1, depth, low=0)}
    file = forced(case, samples) if mode == "int8" else convert(case, "--quantize", mode)
    assert hybrid_kernels(file) == kernels and len(file.data) < weights.nbytes / 3
    feed = {"x": np.ones((1, depth), "f4")}
    for xnnpack in (True, False):
        actual = run_litert(file, feed, xnnpack)["y"]
        np.testing.assert_allclose(actual, reference(case, feed)["y"], atol=1e-3)
