"""A hit and near misses for each rule of passes/fuse/."""

import numpy as np

from harness import check, model, rand
from harness.rules import LAST, POOL, Rule, rule_tests

RULES = {
    "affine_into_producer": Rule(
        "a = Conv(x, w)  b = Mul(a, gain)  y = Add(b, shift)",
        [
            "a = Conv(x, w)  y = Mul(a, tiny)",
            "a = Conv(x, w)  b = Relu(a)  y = Add(b, shift)",
            "a = Conv(x, w)  b = Mul(a, gain)  y = Max(a, b)",
            "a = Conv<pads=[1,1,1,1]>(x, w)  y = Mul(a, plane)",
        ],
        flags=LAST,
    ),
    "merge_factors": Rule(
        "a = Mul(x, two)  y = Mul(a, three)",
        [
            "a = Mul(x, small)  y = Mul(a, small)",
            "a = Mul(x, two)  b = Mul(a, three)  y = Max(a, b)",
        ],
        constants={"small": 1e-20},
    ),
    "merge_pads": Rule(
        "a = Pad(x, border)  y = Pad(a, wide)",
        [
            "a = Pad(x, border, one)  y = Pad(a, wide)",
            'a = Pad<mode="reflect">(x, border)  y = Pad(a, wide)',
        ],
        takes_infinity=True,
    ),
    "same_padding": Rule(
        "a = Pad(x, border)  y = Conv(a, w)",
        [
            "a = Pad(x, border)  y = Conv<strides=[2,2]>(a, w)",
            "a = Pad(x, border, one)  y = Conv(a, w)",
        ],
        flags=LAST,
    ),
    "affine_into_consumer": Rule(
        "a = Add(x, shift)  y = Conv(a, w)",
        ["a = Add(x, shift)  y = Conv<pads=[1,1,1,1]>(a, w)", "a = Mul(x, plane)  y = Conv(a, w)"],
        flags=LAST,
    ),
    "affine_as_depthwise": Rule(
        "a = Mul(x, last)  y = Add(a, last)",
        ["a = Mul(x, plane)  y = Add(a, last)"],
        constants={"last": rand(6)},
    ),
    "fuse_activation": Rule(
        "a = Conv(x, w)  y = Clip(a, zero, six)",
        ["a = Conv(x, w)  b = Relu(a)  y = Sub(b, a)", "a = Tanh(x)  y = Relu(a)"],
        flags=LAST,
    ),
    "zeros_for_max_pool": Rule(
        f"a = Relu(x)  y = {POOL}(a)",
        [
            f"a = LeakyRelu(x)  y = {POOL}(a)",
            "a = Relu(x)  p = Pad(a, wide, low)  y = MaxPool<kernel_shape=[5,5]>(p)",
            "a = Relu(x)  p = Pad(a, channel, low)  y = MaxPool<kernel_shape=[2,2]>(p)",
            "a = Relu(x)  p = Pad(a, border, low)  y = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(p)",
        ],
        flags=LAST,
        constants={"low": -np.inf, "channel": [0, 1, 0, 0, 0, 0, 0, 0]},
    ),
    "depth_to_space": Rule(
        'a = Conv(x, w1)  y = DepthToSpace<blocksize=2, mode="CRD">(a)',
        ["a = Conv(x, w1)  y = SpaceToDepth<blocksize=2>(a)"],
        flags=LAST,
    ),
    "merge_slices": Rule(
        "a = Slice(x, at0, at2, at1)  b = Slice(x, at2, at4, at1)  y = Max(a, b)",
        [
            "a = Slice(x, at0, at2, at1)  b = Slice(x, at1, at3, at1)  y = Max(a, b)",
            "a = Slice(x, at0, at2, at2)  b = Slice(x, at2, at4, at2)  y = Max(a, b)",
        ],
        takes_infinity=True,
    ),
}

test_hit, test_near_miss = rule_tests(RULES)


def test_a_max_pool_of_open_size_pads_with_zeros():
    text = """(float[1,2,h,w] x) => (y) { a = Relu(x)
      y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(a) }"""
    assert "PADV2" not in check(model(text), *LAST, dims={"h": [4, 7], "w": [6, 8]}).ops
