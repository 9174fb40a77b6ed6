"""Layers that are very deep, that share their weights, or that stay float with int8 weights."""

import json

import numpy as np
import pytest

from harness import convert, model, rand, refused
from harness.calibrated import measured


@pytest.mark.parametrize(("least", "stays_float"), [(0.9, True), (-1, False)])
@pytest.mark.parametrize("layer", ["MatMul", "Conv"])
def test_a_layer_whose_sums_could_overflow_stays_float(layer, least, stays_float, quantize):
    shape, kernel = ((1, 80_000), (80_000, 2)) if layer == "MatMul" else [(2, 20_000, 2, 2)] * 2
    text = f"(float{list(shape)} x) => (y) {{ y = {layer}(x, w) }}"
    case = model(text, w=rand(*kernel, low=least))
    samples = {"x": rand(2, *shape, low=0.99 * least)}
    file = quantize(case, samples)
    assert bool({"FULLY_CONNECTED", "CONV_2D"} & set(file.float_ops)) == stays_float
    assert measured(file, case, samples) > 25


@pytest.mark.parametrize("depth", [33_000, 34_000])
def test_integer_only_refuses_a_product_that_could_overflow(depth, tmp_path):
    case = model(f"(float[2,{depth}] a, float[{depth},2] b) => (y) {{ y = MatMul(a, b) }}")
    samples = {"a": rand(2, 2, depth, low=0.99), "b": rand(2, depth, 2, low=0.99, seed=1)}
    np.savez(tmp_path / "s.npz", **samples)
    flags = ["--quantize", "int8", "--calibration", tmp_path / "s.npz", "--integer-only"]
    if depth * 255 * 255 < 2**31:
        assert measured(convert(case, *flags), case, samples) > 40
    else:
        refused(case, *flags, match="could pass int32")


def test_convolutions_that_share_their_weights_hold_them_once(quantize):
    weights = rand(32, 32, 3, 3) / 9
    steps = " ".join(f"t{i + 1} = Conv<pads=[1,1,1,1]>(t{i}, w)" for i in range(4))
    case = model(f"(float[1,32,6,6] t0) => (t4) {{ {steps} }}", w=weights)
    samples = {"t0": rand(8, 1, 32, 6, 6)}
    file = quantize(case, samples)
    assert len(file.data) < 2 * weights.size and measured(file, case, samples) > 30


def test_int8_weights_of_a_float_layer_do_not_take_in_a_skip(quantize, tmp_path):
    """The self-check would take their sum for exact weights."""
    text = '(float[4,4] x) => (y) { ["layer"] a = MatMul(x, w)  ["sum"] y = Add(a, x) }'
    case, saved, samples = model(text, w=rand(4, 4)), tmp_path / "s.json", {"x": rand(8, 4, 4)}
    quantize(case, samples, "--save-calibration", saved)
    statistics = json.loads(saved.read_text())
    statistics["recipe"].update(
        wide=dict.fromkeys(("layer", "sum"), "int8 weights"), equalizes=False
    )
    saved.write_text(json.dumps(statistics))
    file = convert(case, "--quantize", "int8", "--calibration", saved)
    assert file.float_ops["FULLY_CONNECTED"] == 1 and "self-check: passed" in file.stdout
    assert measured(file, case, samples) > 40


def test_a_type_for_the_output_of_a_state_alone_gets_a_warning(quantize):
    case = model("(float[1,8] x, float[1,8] h) => (g) { a = Add(x, h)  g = Tanh(a) }")
    file = quantize(case, {"x": rand(8, 1, 8)}, "--state", "h=g", "--output-type", "g:int8")
    assert file.dtype("g") == np.float32 and "type of its state" in file.warnings[0]
