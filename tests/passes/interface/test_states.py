"""States that are fed back from call to call."""

import numpy as np

from harness import Builder, convert, rand, reference, refused, run_micro

MICRO = ("--target", "micro")


def test_a_streaming_model_stays_right_for_100_steps():
    g = Builder()
    x, past = g.input("x", [1, 4, 1]), g.input("past", [1, 4, 6])
    window = g.Concat(past, x, axis=2)
    y, later = g.Tanh(g.Conv(window, rand(4, 4, 7))), g.Slice(window, [1], [7], [2])
    case = g.model(y, later)
    file = convert(case, *MICRO, "--state", f"past={later}", "--io-layout", "channels-last")
    assert file.shape("past") == file.shape(later) == [1, 6, 4]
    ours = theirs = np.zeros((1, 4, 6), "f4")
    for step in range(100):
        actual = run_micro(file, {"x": rand(1, 4, 1, seed=step), "past": ours}, 1 << 16)
        expected = reference(case, {"x": rand(1, 4, 1, seed=step), "past": theirs})
        np.testing.assert_allclose(actual[y], expected[y], atol=1e-5)
        ours, theirs = actual[later], expected[later]
    refused(case, "--state", f"x={later}", match="the state 'x' is")
