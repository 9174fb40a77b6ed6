"""Networks and measures for the tests of microcontrollers."""

import re

import numpy as np

from .models import Builder, rand
from .reference import reference


def arena_of(file):
    return int(re.search(r"or (\d+) with 64-bit", file.stdout)[1])


def int8_flags(case, folder, low=-1):
    """Writes samples for the input `x` into the folder, and gives the flags that use them."""
    shape = case.feed()["x"].shape
    np.save(folder / "x.npy", rand(24, *shape, low=low))
    return ("--quantize", "int8", "--calibration", folder / "x.npy")


def sqnr(actual, case, feed):
    (actual,), (expected,) = actual.values(), reference(case, feed).values()
    return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-20))


def recurrent(kind="LSTM", steps=49, size=64, batch=1, last=True, **attributes):
    g, gates = Builder(), {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * size
    sides = 2 if attributes.get("direction") == "bidirectional" else 1
    weights = rand(sides, gates, 10) / 3, rand(sides, gates, size) / 8, rand(sides, 2 * gates) / 4
    y = g.node(kind, g.input("x", [steps, batch, 10]), *weights, hidden_size=size, **attributes)
    return g.model(g.Gather(g.Reshape(y, [steps, -1]), -1) if last else y)
