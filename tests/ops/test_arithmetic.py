"""Arithmetic on the whole range of integers, and powers."""

import numpy as np
import pytest

from harness import check, live, model, rand, single
from harness.compare import check_relative

INF = np.float32(np.inf)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
)
@pytest.mark.parametrize(
    ("op_type", "function"),
    [
        ("Add", np.add),
        ("Mul", np.multiply),
        ("BitwiseAnd", np.bitwise_and),
        ("BitwiseOr", np.bitwise_or),
    ],
)
def test_integers_are_exact_over_their_whole_range(dtype, op_type, function):
    limits = np.iinfo(dtype)
    a, b = (rand(40, dtype=dtype, low=limits.min, high=limits.max, seed=k) for k in range(2))
    if op_type in ("Add", "Mul") and a.itemsize > 2:  # The kernels' overflow is undefined.
        a, b = a >> (a.itemsize * 4 + 1), b >> (a.itemsize * 4 + 1)
    file = check(single(op_type, a, live(b)), expected=[function(a, b)])
    assert not file.warnings


def test_division_keeps_all_64_bits():
    a = rand(500, dtype=np.int64, low=-(2**62), high=2**62) >> rand(500, dtype=int, low=0, high=62)
    b = (a[::-1] >> 7) | 1
    assert check(single("Div", a, live(b))).warnings == []


@pytest.mark.parametrize(
    "exponent", [np.int32(-1), np.int64(-2), live(np.int32([-3, -3, 2, -1, 0]))]
)
def test_an_integer_to_a_negative_power(exponent):
    check(single("Pow", np.int32([1, -1, 3, -2, 7]), exponent))


def test_an_inverse_root_is_rsqrt_only_above_zero():
    assert "RSQRT" not in check_relative(single("Pow", np.float32([0, 4, INF]), -0.5)).ops
    text = "(float[3] x) => (y) { s = Mul(x, x)  t = Add(s, eps)  y = Pow(t, p) }"
    assert "RSQRT" in check(model(text, eps=1e-6, p=-0.5)).ops
