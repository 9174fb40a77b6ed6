"""Models that come quantized, and inputs that take every value."""

import numpy as np

from .models import Builder, live, rand
from .reference import reference

f32 = np.float32
IMAGE = rand(1, 4, 8, 8, low=-3, high=4)


def every_value(dtype, shape=(1, 4, 8, 8)):
    values = np.random.default_rng(0).permutation(256) + np.iinfo(dtype).min
    return values.astype(dtype).reshape(shape)


def zero(dtype, offset):
    return np.array(offset + 128 * (dtype == np.uint8), dtype)


def sandwich(build, dtype=np.int8, scales=(0.03, 0.02), offsets=(-5, 9)):
    g = Builder()
    x = g.DequantizeLinear(live(every_value(dtype)), f32(scales[0]), zero(dtype, offsets[0]))
    return g.model(g.QuantizeLinear(build(g, x), f32(scales[1]), zero(dtype, offsets[1])))


def weights(g, *shape, axis=0, dtype=np.int8, offset=0):
    scales = rand(shape[axis], low=0.001, high=0.002) if axis is not None else f32(0.002)
    zeros = np.full(scales.shape, zero(dtype, offset))
    return g.DequantizeLinear(rand(*shape, dtype=dtype), scales, zeros, axis=axis or 0)


def scaling(low, high, dtype):
    """As quantizers choose it: uint16 spans the range, and the signed types are symmetric."""
    if dtype in (np.uint8, np.uint16):
        low, high = min(low, 0), max(high, 0)
        scale = f32((high - low) / np.iinfo(dtype).max)
        return scale, dtype(round(-low / scale))
    return f32(max(-low, high) / np.iinfo(dtype).max), dtype(0)


def rounded(g, x, dtype=np.uint16, share=1, domain=""):
    """To `share` of the range that it has on the model's samples. `g.step` becomes its scale."""
    case = g.model(x)
    (values,) = reference(case, case.feed()).values()
    g.step, zero = scaling(share * float(values.min()), share * float(values.max()), dtype)
    integers = g.node(domain + "QuantizeLinear", x, g.step, zero)
    return g.node(domain + "DequantizeLinear", integers, g.step, zero)


def start(g, dtype=np.uint16, values=IMAGE, shape=None):
    return rounded(g, g.operand(live(values, shape)), dtype)
