"""Recurrent networks on integers."""

import re

import numpy as np
import pytest

from harness import Builder, check, convert, live, rand, run_litert, run_micro, single
from harness.micro import int8_flags, recurrent, sqnr

MICRO = ("--target", "micro")


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("steps", [6, 49])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_networks_are_integer_throughout(kind, steps, last, tmp_path):
    case = recurrent(kind, steps, last=last)
    file, feed = convert(case, *MICRO, *int8_flags(case, tmp_path), "--integer-only"), case.feed()
    assert file.float_ops == {"MAXIMUM": 1, "MINIMUM": 1, "DEQUANTIZE": 1}  # Around the edges.
    assert min(sqnr(runtime(file, feed), case, feed) for runtime in (run_micro, run_litert)) > 22
    assert last == (not file.ops.keys() & {"DYNAMIC_UPDATE_SLICE", "CONCATENATION"})
    matrices = {
        (id(graph), op.inputs[1]) for name, op, graph in file.operators if name == "CONV_2D"
    }
    assert 1 <= len(matrices) <= 3


@pytest.mark.parametrize("steps", [8, 12])
@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_first_state_beyond_all_later_ones_is_not_clipped(kind, gates, steps, tmp_path):
    g = Builder()
    weights = rand(1, gates * 16, 10) / 3, rand(1, gates * 16, 16) / 8
    x, h = g.input("x", [steps, 1, 10]), g.input("h", [1, 1, 16])
    case = g.model(g.node(kind, x, *weights, None, None, h, hidden_size=16))
    samples = {"x": rand(40, steps, 1, 10), "h": rand(40, 1, 1, 16) * 2}
    np.savez(tmp_path / "samples.npz", **samples)
    flags = "--quantize", "int8", "--calibration", tmp_path / "samples.npz", "--integer-only"
    file, feed = convert(case, *MICRO, *flags), {name: x[0] for name, x in samples.items()}
    assert "WHILE" in file.ops and sqnr(run_micro(file, feed), case, feed) > 26


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_the_fused_lstm(direction, tmp_path):
    case = recurrent(steps=20, size=16, batch=2, last=False, direction=direction)
    file = check(case, *MICRO, "--fused-lstm")
    file.assert_warns("reset the interpreter")
    file, feed = (
        convert(case, *MICRO, "--fused-lstm", *int8_flags(case, tmp_path), "--integer-only"),
        case.feed(),
    )
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in file.ops and "WHILE" not in file.ops
    reported = float(re.search(r"SQNR ([0-9.]+)", file.stdout)[1])
    for runtime in (run_micro, run_litert):
        assert sqnr(runtime(file, feed), case, feed) > max(reported - 4, 28)


def test_an_lstm_that_the_builtin_cannot_do_stays_a_loop():
    check(recurrent(steps=12, clip=0.5), *MICRO, "--fused-lstm").assert_warns(
        "not fused: .* a clip"
    )
    weights = rand(12, 1, 3), rand(1, 8, 3), rand(1, 8, 2)
    started = single("LSTM", *weights, None, None, live(rand(1, 1, 2)), hidden_size=2)
    check(started, *MICRO, "--fused-lstm").assert_warns("does not start at zero")
    check(single("LSTM", *weights, hidden_size=2, outputs=3), *MICRO, "--fused-lstm")
