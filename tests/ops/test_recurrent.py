"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from harness import Builder, check, live, rand, single


@pytest.mark.parametrize("position", [-1, -2, 0])
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_only_the_last_step_goes_without_the_sequence(position, direction):
    g = Builder()
    y = g.RNN(
        g.input("x", [12, 2, 3]), rand(1, 4, 3), rand(1, 4, 4), hidden_size=4, direction=direction
    )
    file = check(g.model(g.Gather(g.Squeeze(y, [1]), position)))
    assert ("DYNAMIC_UPDATE_SLICE" in file.ops) != ((position, direction) == (-1, "forward"))


@pytest.mark.parametrize(
    ("op_type", "gates", "extra"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 0.8}),
        (
            "LSTM",
            4,
            {
                "input_forget": 1,
                "activations": ["HardSigmoid", "Softsign", "Relu"] * 2,
                "activation_alpha": [0.3, 0.2],
                "activation_beta": [0.5, 0.4],
            },
        ),
    ],
)
@pytest.mark.parametrize("steps", [3, 20, "T"])
def test_recurrent_networks(op_type, gates, extra, steps):
    length = 6 if steps == "T" else steps
    x = live(rand(length, 3, 5), [steps, 3, 5])
    weights = rand(2, 4 * gates, 5), rand(2, 4 * gates, 4), rand(2, 8 * gates)
    state = [live(rand(2, 3, 4)), *([live(rand(2, 3, 4, seed=1)), rand(2, 12)] * (gates == 4))]
    case = single(
        op_type,
        x,
        *weights,
        live(np.int32([length, 2, 1])),
        *state,
        hidden_size=4,
        direction="bidirectional",
        outputs=2 + (gates == 4),
        **extra,
    )
    file = check(case, inputs=[{}, {}], atol=1e-4)
    assert file.ops["WHILE"] == (0 if steps == 3 else 2)
