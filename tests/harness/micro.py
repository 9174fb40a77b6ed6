"""Networks and measures for the tests of microcontrollers."""

import re

import numpy as np

from .models import Builder, rand
from .reference import reference

STEP = 1 / 64


def rounded(g, x, dtype=np.int8, zero=0):
    scale = np.float32(STEP if dtype == np.int8 else STEP / 256)
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, dtype(zero)), scale, dtype(zero))


def weights(g, *shape, axis=0):
    """With a scale for each position of `axis`, or one for all if that is None."""
    integers = rand(*shape, dtype=np.int8, low=-127)
    if axis is None:
        return g.DequantizeLinear(integers, np.float32(2e-3))
    return g.DequantizeLinear(integers, np.linspace(5e-4, 3e-3, shape[axis], dtype="f4"), axis=axis)


def quantized(shape, layer, dtype=np.int8):
    g = Builder()
    zero = 5 if dtype == np.int8 else 0
    return g.model(rounded(g, layer(g, rounded(g, g.input("x", shape), dtype, zero)), dtype, zero))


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
