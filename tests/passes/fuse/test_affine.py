"""Factors and offsets fold into layers, unless that loses precision."""

import numpy as np

from harness import Builder, check, model, rand
from harness.compare import check_relative

LAST = ("--io-layout", "channels-last")


def test_normalization_padding_and_activation_fold_into_the_convolution():
    g = Builder()
    x = g.Conv(
        g.Pad(g.input("x", [1, 3, 8, 8]), [0, 0, 0, 0, 0, 0, 1, 1]),
        rand(4, 3, 3, 3),
        strides=[2, 2],
    )
    x = g.BatchNormalization(x, rand(4), rand(4, seed=1), rand(4, seed=2), rand(4, low=0.5))
    y = g.Clip(g.Sub(g.Div(x, rand(4, 1, 1, low=0.5)), 0.25), 0.0, 6.0)
    assert check(g.model(y), *LAST).ops == {"CONV_2D": 1}


def test_factors_that_would_vanish_are_not_merged():
    case = model("(float[1] x) => (y) { t = Mul(x, k)  y = Mul(t, k) }", k=1e-25)
    check_relative(case, x=[1e38])


def test_a_large_offset_is_not_folded_into_weights():
    case = model("(float[1,4] x) => (y) { t = Sub(x, k)  y = MatMul(t, w) }", k=1e7, w=rand(4, 3))
    check(case, inputs={"x": np.float32([[0, 1, 2, 3]]) + 1e7})
