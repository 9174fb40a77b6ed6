"""Quantization that measures its own error, loses less, and meets a target."""

import json
import re

import numpy as np
import pytest

from harness import Builder, convert, model, rand, refused, run_litert, run_micro
from harness.calibrated import measured


def reported(file):
    return float(re.search(r"SQNR (-?[0-9.]+) dB", file.stdout)[1])


def images(seed=0):
    return {"x": rand(32, 1, 8, 6, 6, seed=seed)}


def uneven(activation, depthwise=False):
    """The first of four layers gives channels that differ a hundredfold, which the second evens out."""
    g, gains = Builder(), np.geomspace(1, 100, 16, dtype="f4")
    x = g.Conv(
        g.input("x", [1, 8, 6, 6]), rand(16, 8, 1, 1) * gains[:, None, None, None] / 4, name="wide"
    )
    x = g.Mul(x, g.Sigmoid(x)) if activation == "Swish" else g.node(activation, x)
    if depthwise:
        x = g.Conv(x, rand(16, 1, 3, 3) / gains[:, None, None, None], group=16, pads=[1] * 4)
    else:
        x = g.Conv(x, rand(16, 16, 1, 1) / gains[:, None, None], name="even")
    for name in ("third", "fourth"):
        x = g.Relu(g.Conv(x, rand(16, 16, 3, 3, seed=len(name)) / 6, pads=[1] * 4, name=name))
    return g.model(x)


@pytest.mark.parametrize("mode", ["float16", "dynamic", "int4", "int8", "int16x8"])
def test_the_reported_sqnr_is_that_of_litert(mode, quantize, tmp_path):
    case = model(
        "(float[4,128] x) => (y) { a = MatMul(x, v)  b = Relu(a)  y = MatMul(b, w) }",
        v=rand(128, 64),
        w=rand(64, 64),
    )
    file = quantize(case, {"x": rand(32, 4, 128)}, "--report", tmp_path / "r.json", mode=mode)
    (output,) = json.loads((tmp_path / "r.json").read_text())["result"]["outputs"]
    assert output["sqnr_db"] == pytest.approx(reported(file), abs=0.06)
    assert reported(file) == pytest.approx(measured(file, case, {"x": rand(16, 4, 128)}), abs=2)
    assert "used 32 samples" in file.stdout
    assert len(file.warnings) == (mode == "int16x8")


def test_integer_only_is_measured_on_a_model_that_came_quantized(quantize):
    text = """(float[1,64] x) => (y) { q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
      e = Mul(d, k)  y = Div(e, k) }"""
    case = model(text, s=1 / 127, z=np.int8(0), k=np.geomspace(1, 8, 64, dtype="f4"))
    samples = {"x": rand(20, 1, 64)}
    file = quantize(case, samples, "--integer-only", mode=None)
    assert reported(file) == pytest.approx(measured(file, case, samples), abs=2)


def test_a_poor_output_gets_a_warning_whose_flags_help(quantize):
    case = uneven("Abs")
    file = quantize(case, images(), "--target-sqnr", 0)
    file.assert_warns(r"SQNR of only .* from '(wide|even)'.*--target-sqnr 20.*\[low_accuracy\]")
    names = re.search(r"--keep-float (\S+)", file.stderr)[1]
    better = quantize(case, images(), "--keep-float", names)
    assert not better.warnings and measured(better, case, images(1)) > reported(file) + 6


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Swish"])
def test_uneven_channels_are_equalized(activation, depthwise, quantize):
    case = uneven(activation, depthwise)
    file = quantize(case, images(), "--target", "micro", "--integer-only")
    # Micro's QUANTIZE does not saturate, so the input is clamped.
    assert file.float_ops == {"MAXIMUM": 1, "MINIMUM": 1, "DEQUANTIZE": 1}
    for runtime in (run_litert, run_micro):
        assert measured(file, case, images(1), runtime) > 25


@pytest.mark.parametrize("activation", ["Relu", "Swish", "Tanh", "HardSwish", "Sigmoid"])
def test_equalizing_is_exact_in_float(activation, quantize):
    case = uneven(activation)
    assert measured(quantize(case, images(), "--target-sqnr", 100), case, images(1)) > 100


def test_weights_are_rounded_against_the_samples(quantize, tmp_path):
    """Inputs that move together, of which the layer wants the small differences."""
    weights = rand(64, 64)
    case = model("(float[8,64] x) => (y) { y = MatMul(x, w) }", w=weights - weights.mean(0))
    samples = {"x": rand(32, 8, 1) + rand(32, 8, 64) / 30}
    saved = tmp_path / "s.json"
    fitted = quantize(case, samples, "--save-calibration", saved, mode="int16x8")
    statistics = json.loads(saved.read_text())
    statistics["recipe"]["rounds_adaptively"] = False
    saved.write_text(json.dumps(statistics))
    nearest = convert(case, "--quantize", "int16x8", "--calibration", saved)
    assert measured(fitted, case, samples) > measured(nearest, case, samples) + 6


@pytest.mark.parametrize("flags", [(), ("--integer-only",)])
@pytest.mark.parametrize("depth", [-1e4, -1e9])
def test_a_mask_does_not_take_the_range_of_the_scores(depth, flags, quantize):
    text = """(float[1,12,12] x, float[1,1,12] keep) => (y) {
      gone = Sub(one, keep)  mask = Mul(gone, depth)  scores = Add(x, mask)  y = Softmax(scores) }"""
    case, keep = model(text, one=1.0, depth=depth), np.float32(np.arange(12) < 9)
    samples = {"x": rand(20, 1, 12, 12) * 3, "keep": np.tile(keep, (20, 1, 1, 1))}
    assert measured(quantize(case, samples, *flags), case, samples) > 25


MASKINGS = {
    "factor": "gone = Sub(one, keep)  mask = Mul(gone, depth)  scores = Add(s, mask)",
    "choice": "c = Greater(keep, zero)  mask = Where(c, zero, depth)  scores = Add(s, mask)",
    "filler": "c = Greater(keep, zero)  scores = Where(c, s, depth)",
}


def masked(form, depth, end="y = Softmax(scores)"):
    text = f"""(float[1,6,6] x, float[1,1,6] keep) => (y) {{
      s = MatMul(x, w)  {MASKINGS[form]}  {end} }}"""
    case = model(text, w=rand(6, 6), zero=0.0, one=1.0, depth=np.float32(depth))
    unpadded = {"x": rand(8, 1, 6, 6), "keep": np.ones((8, 1, 1, 6), "f4")}
    return case, unpadded, unpadded | {"keep": unpadded["keep"] * np.float32(np.arange(6) < 3)}


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize(
    ("form", "depth"),
    [(form, depth) for form in MASKINGS for depth in (-1e4, np.finfo("f4").min)]
    + [("choice", -np.inf), ("filler", -np.inf)],
)
def test_a_mask_that_hid_nothing_in_the_samples_still_hides(form, depth, mode, quantize):
    case, unpadded, padded = masked(form, depth)
    file = quantize(case, unpadded, mode=mode)
    assert measured(file, case, padded) > 30
    assert "FULLY_CONNECTED" not in file.float_ops


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_such_a_mask_hides_in_the_lane_with_the_lowest_scores(mode, quantize):
    text = """(float[1,6,6] x, float[1,1,6] keep) => (y) {
      c = Greater(keep, zero)  scores = Where(c, x, depth)  y = Softmax(scores) }"""
    case = model(text, zero=0.0, depth=-1e4)
    _, unpadded, padded = masked("filler", -1e4)
    lanes = {"x": unpadded["x"] + 3 * np.arange(6, dtype="f4")[:, None]}
    assert measured(quantize(case, unpadded | lanes, mode=mode), case, padded | lanes) > 25


def test_such_a_mask_hides_from_a_maximum_too(quantize):
    end = "last = Constant<value_ints=[2]>()  y = ReduceMax(scores, last)"
    case, unpadded, padded = masked("factor", -1e4, end)
    assert measured(quantize(case, unpadded), case, padded) > 30


def test_such_a_mask_is_refused_where_nothing_may_stay_float(quantize):
    case, unpadded, _ = masked("factor", -1e4)
    quantize(case, unpadded, "--integer-only", action=refused, match="hides nothing in any sample")


GONE = "gone = Sub(one, keep)  mask = Mul(gone, depth)"
PADDINGS = {
    "factor": f"{GONE}  scores = Add(s, mask)",
    "positive_factor": "m = Sub(keep, one)  k = Neg(depth)  mask = Mul(m, k)  scores = Add(s, mask)",
    "cancelled": "k = Neg(depth)  m = Mul(keep, k)  mask = Add(m, depth)  scores = Add(s, mask)",
    "position_bias": f"{GONE}  both = Add(mask, bias)  scores = Add(s, both)",
    "whole_rows": """rows = Transpose<perm=[0,2,1]>(keep)  pairs = Mul(keep, rows)
      gone = Sub(one, pairs)  mask = Mul(gone, depth)  both = Add(mask, bias)  scores = Add(s, both)""",
}


def padded_samples(form, depth, end="y = Softmax(scores)"):
    text = f"""(float[1,6,6] x, float[1,1,6] keep) => (y) {{
      s = MatMul(x, w)  {PADDINGS[form]}  {end} }}"""
    case = model(text, w=rand(6, 6), bias=rand(6, 6, seed=1), one=1.0, depth=np.float32(depth))
    keep = np.float32(np.arange(6) < 3 + np.arange(16).reshape(16, 1, 1, 1) % 4)
    return case, {"x": rand(16, 1, 6, 6), "keep": keep}


@pytest.mark.parametrize(("mode", "least"), [("int8", 28), ("int16x8", 40)])
@pytest.mark.parametrize("depth", [-1e4, -1e9, np.finfo("f4").min])
@pytest.mark.parametrize("form", PADDINGS)
def test_a_mask_that_hides_in_the_samples_spares_the_scores(form, depth, mode, least, quantize):
    case, samples = padded_samples(form, depth)
    file = quantize(case, samples, mode=mode)
    assert measured(file, case, samples) > least
    assert "FULLY_CONNECTED" not in file.float_ops


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("form", ["factor", "positive_factor", "position_bias"])
def test_a_mask_that_can_be_cut_off_runs_on_integers(form, mode, quantize):
    case, samples = padded_samples(form, -1e9)
    assert not {"SUB", "MUL", "ADD"} & set(quantize(case, samples, mode=mode).float_ops)
    assert measured(quantize(case, samples, "--integer-only", mode=mode), case, samples) > 28


def test_ones_of_a_mask_cancel_in_int16_and_twos_do_not_overflow(quantize):
    text = """(float[1,6,6] x, float[1,1,6] keep) => (y) { both = Add(keep, causal)
      gone = Sub(two, both)  mask = Mul(gone, depth)  scores = Add(x, mask)  y = Softmax(scores) }"""
    case = model(text, causal=np.tri(6, dtype="f4"), two=2.0, depth=-1e9)
    _, unpadded, padded = masked("factor", -1e9)
    assert measured(quantize(case, unpadded, mode="int16x8"), case, padded) > 40


@pytest.mark.parametrize("depth", [-1e4, np.finfo("f4").min])
def test_a_mask_that_hides_in_the_samples_spares_a_maximum(depth, quantize):
    end = "last = Constant<value_ints=[2]>()  y = ReduceMax(scores, last)"
    case, samples = padded_samples("factor", depth, end)
    assert measured(quantize(case, samples), case, samples) > 30


def test_saved_statistics_of_an_infinite_mask_give_the_same_bytes(quantize, tmp_path):
    case, samples = padded_samples("position_bias", np.finfo("f4").min)
    file = quantize(case, samples, "--save-calibration", tmp_path / "s.json")
    again = convert(case, "--quantize", "int8", "--calibration", tmp_path / "s.json")
    assert again.data == file.data


def test_an_offset_does_not_take_the_range_of_the_input(quantize):
    case = model("(float[1,16] x) => (y) { t = Sub(x, k)  y = Tanh(t) }", k=300.0)
    samples = {"x": rand(20, 1, 16) + 300}
    assert measured(quantize(case, samples), case, samples) > 35


def test_attention_over_many_tokens_stays_float(quantize):
    text = """(float[300,16] x) => (y) { q = MatMul(x, a)  k = MatMul(x, b)  v = MatMul(x, c)
      t = Transpose(k)  s = MatMul(q, t)  p = Softmax(s)  o = MatMul(p, v)  y = MatMul(o, a) }"""
    case = model(text, a=rand(16, 16) / 2, b=rand(16, 16, seed=1) / 2, c=rand(16, 16, seed=2))
    samples = {"x": rand(8, 300, 16)}
    file = quantize(case, samples)
    assert "SOFTMAX" in file.float_ops and measured(file, case, samples) > 25


@pytest.mark.parametrize(
    ("flags", "width", "runtime"),
    [
        ((), "float|int8 weights", run_litert),
        (("--target", "micro", "--integer-only"), "int16", run_micro),
    ],
)
def test_a_target_is_met_with_few_layers_in_higher_precision(
    flags, width, runtime, quantize, tmp_path
):
    case, saved = uneven("Abs", depthwise=True), tmp_path / "s.json"
    file = quantize(case, images(), *flags, "--target-sqnr", 25, "--save-calibration", saved)
    kept = re.search(f"kept in higher precision, (?:{width}): (.*)", file.stdout)[1]
    assert "wide" in kept and "third" not in kept and "fourth" not in kept
    assert measured(file, case, images(1), runtime) > 24
    again = convert(case, "--quantize", "int8", "--calibration", saved, *flags)
    assert again.data == file.data and "not measured" in again.stdout
    assert convert(case, "--target-sqnr", 25, "--calibration", saved, *flags).data == file.data
    refused(case, "--target-sqnr", 30, "--calibration", saved, *flags, match="takes samples")


def test_a_target_out_of_reach_is_refused_with_the_best_figure(quantize):
    flags = ("--target-sqnr", 90, "--integer-only")
    quantize(uneven("Relu"), images(), *flags, action=refused, match=r"the best was [2-5]\d")


@pytest.mark.parametrize("activation", ["Relu", "Swish"])
def test_saved_statistics_give_the_same_bytes(activation, quantize, tmp_path):
    case, saved = uneven(activation), tmp_path / "s.json"
    file = quantize(case, images(), "--save-calibration", saved)
    assert json.loads(saved.read_text())["recipe"]["equalizes"]
    assert convert(case, "--quantize", "int8", "--calibration", saved).data == file.data


def test_the_number_of_threads_changes_no_byte(quantize):
    case = uneven("Abs")
    assert len({quantize(case, images(), "--threads", count).data for count in (1, 3, 64)}) == 1
