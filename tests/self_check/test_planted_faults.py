"""The self-check refuses the faults that planted_faults.cpp puts into a conversion."""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest

from harness import COMMAND, Case, command, convert, model, rand, refused, run_litert, run_micro
from harness.quantized import sandwich, weights

pytestmark = pytest.mark.full
LAST = ["--io-layout", "channels-last"]
IMAGE = "(float[1,3,8,8] x) => (y)"


@dataclass
class Victim:
    case: Case
    node: str  # The type of the first node whose result is wrong and still in the file.
    flags: list = field(default_factory=list)
    inputs: dict = field(default_factory=dict)  # On which the fault shows in the runtime.


def convolution(after="Identity(c)", gain=1, **constants):
    text = f"{IMAGE} {{ c = Conv<pads=[1,1,1,1]>(x, w, b)  y = {after} }}"
    return model(text, w=gain * rand(4, 3, 3, 3), b=rand(4), **constants)


def dense(gains=1.0):
    text = "(float[4,64] x) => (y) { y = Gemm<transB=1>(x, w, b) }"
    return model(text, w=(rand(32, 64) * gains).astype(np.float32), b=rand(32))


def quantized_convolution():
    return sandwich(lambda g, x: g.Conv(x, weights(g, 8, 4, 3, 3), rand(8)), scales=(0.03, 0.05))


LOOP = """(float[4] x, int64 n) => (y) {
    y = Loop(n, , x) <body = step(int64 i, bool go, float[4] a) => (bool on, float[4] b) {
        on = Identity(go)  b = Add(a, x) }> }"""
BRANCHES = """(float[4] x, bool c) => (y) {
    y = If(c) <then_branch = yes() => (float[4] a) { a = Sin(x) },
               else_branch = no() => (float[4] b) { b = Abs(x) }> }"""
STRIPS = model(
    """(float[1,2,32,32] x) => (y) {
        a = Conv(x, wide)  b = Relu(a)  y = Conv<strides=[2,2]>(b, narrow) }""",
    wide=rand(32, 2, 3, 3),
    narrow=rand(2, 32, 3, 3),
)

VICTIMS = {
    "pool_padded_with_zeros": Victim(
        model(f"{IMAGE} {{ y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x) }}"),
        "MaxPool",
        ["--target", "micro"],
        {"x": -np.ones((1, 3, 8, 8), np.float32)},
    ),
    "activation_lost": Victim(convolution("Relu(c)"), "Relu"),
    "upper_bound_lost": Victim(convolution("Clip(c, lo, hi)", 4, lo=0.0, hi=6.0), "Clip"),
    "operands_swapped": Victim(model("(float[5] a, float[5] b) => (y) { y = Sub(a, b) }"), "Sub"),
    "strict_comparison": Victim(
        model("(float[5] a, float[5] b) => (y) { y = LessOrEqual(a, b) }"),
        "LessOrEqual",
        inputs={"a": np.ones(5, np.float32), "b": np.ones(5, np.float32)},
    ),
    "epsilon_dropped": Victim(
        model(
            "(float[8] x) => (y) { s = Abs(x)  m = ReduceMean(s)  d = Add(m, e)  y = Div(x, d) }",
            e=1e-12,
        ),
        "Div",
        inputs={"x": np.zeros(8, np.float32)},
    ),
    "mask_multiplied": Victim(
        model(
            "(float[2,8] x, bool[8] m) => (y) { s = Where(m, x, low)  y = Softmax(s) }", low=-np.inf
        ),
        "Where",
    ),
    "square_transpose_dropped": Victim(
        model("(float[4,4] x) => (y) { t = Transpose(x)  y = Softmax(t) }"), "Softmax"
    ),
    "axis_not_moved": Victim(convolution("CumSum(c, axis)", axis=1), "CumSum", LAST),
    "open_size_taken_for_1": Victim(
        model("(float[1,N] x) => (y) { y = ReduceMean(x) }"), "ReduceMean"
    ),
    "quotient_rounded_down": Victim(
        model("(int32[16] x) => (y) { y = Div(x, k) }", k=np.int32(3)), "Div"
    ),
    "negative_index_kept": Victim(
        model("(int64[8] i) => (y) { y = Gather(table, i) }", table=rand(10, 4)), "Gather"
    ),
    "pixel_centers_lost": Victim(
        model(f'{IMAGE} {{ y = Resize<mode="linear">(x, , s) }}', s=[1.0, 1.0, 2.0, 2.0]), "Resize"
    ),
    "unlike_twins_merged": Victim(
        model("""(float[8] x) => (y) { a = LeakyRelu<alpha=0.1>(x)  b = LeakyRelu<alpha=0.2>(x)
                 y = Concat<axis=0>(a, b) }"""),
        "Concat",
    ),
    "loop_runs_once_more": Victim(model(LOOP), "Loop", inputs={"n": 2}),
    "branches_swapped": Victim(model(BRANCHES), "If"),
    "border_on_wrong_side": Victim(
        model(f"{IMAGE} {{ y = Conv<pads=[2,0,0,0]>(x, w) }}", w=rand(4, 3, 3, 3)), "Conv"
    ),
    "kernel_not_flipped": Victim(
        model(f"{IMAGE} {{ y = ConvTranspose<strides=[2,2]>(x, w) }}", w=rand(3, 4, 3, 3)),
        "ConvTranspose",
    ),
    "bias_off_by_a_thousandth": Victim(dense(), "Gemm"),
    "weights_rounded_unasked": Victim(dense(), "Gemm"),
    "scales_in_wrong_order": Victim(
        dense(np.linspace(1, 2, 32)[:, None]), "Gemm", ["--quantize", "dynamic"]
    ),
    "zero_point_lost": Victim(quantized_convolution(), "QuantizeLinear"),
    "bias_in_other_units": Victim(quantized_convolution(), "Conv"),
    "moved_integers_rescaled": Victim(quantized_convolution(), "Conv"),
    "weights_clipped": Victim(quantized_convolution(), "Conv"),
    "nibbles_swapped": Victim(dense(), "Gemm", ["--quantize", "int4"]),
    "calibrated_channels_mixed": Victim(convolution("Relu(c)"), "Relu", ["--quantize", "int8"]),
    "result_over_operand": Victim(convolution(), "Conv", ["--target", "micro", *LAST]),
    "strip_a_row_late": Victim(STRIPS, "Conv", ["--target", "micro", *LAST, "--max-arena", 80000]),
    "size_from_wrong_axis": Victim(
        model("(float[H,W] x) => (y) { s = Shape<start=1>(x)  y = Expand(one, s) }", one=[1.0]),
        "Expand",
        inputs={"x": rand(2, 5)},
    ),
    "outputs_swapped": Victim(model("(float[4] x) => (y, z) { y = Tanh(x)  z = Abs(x) }"), "Tanh"),
}


def results_of(file, victim):
    run = run_micro if "micro" in victim.flags else run_litert
    try:
        return run(file, victim.case.feed(victim.inputs))
    except (RuntimeError, ValueError) as error:
        return str(error)


@pytest.mark.parametrize("fault", VICTIMS)
def test_a_planted_fault_is_refused_and_blamed(fault, monkeypatch, tmp_path):
    victim = VICTIMS[fault]
    flags = list(victim.flags)
    if "int8" in flags:
        np.save(tmp_path / "samples.npy", rand(16, 3, 8, 8))
        flags += ["--calibration", tmp_path / "samples.npy"]
    sound = convert(victim.case, *flags)
    assert "self-check: passed" in sound.stdout

    monkeypatch.setattr(command, "COMMAND", COMMAND.parent / "tests" / "altered_command")
    monkeypatch.setenv("ONNX2LITE_FAULT", fault)
    monkeypatch.delenv("ONNX2LITE_VERIFY")
    spoilt = convert(victim.case, *flags, "--no-self-check")
    with pytest.raises(AssertionError):
        np.testing.assert_equal(results_of(spoilt, victim), results_of(sound, victim))

    message = refused(victim.case, *flags, match=r"\[self_check_failed\]")
    assert re.search(rf"node '.*' \({victim.node}\)", message), message
    assert "--disable-rule planted_fault avoids it" in message
    assert convert(victim.case, *flags, "--disable-rule", "planted_fault").data == sound.data
