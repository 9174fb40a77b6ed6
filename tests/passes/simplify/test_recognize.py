"""Activations are recognized by what they compute, and near misses are left alone."""

import numpy as np
import pytest

from harness import check, model
from harness.compare import check_relative

SPELLINGS = [
    ("GELU", "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"),
    ("GELU", "h = Mul(half, x) a = Div(x, root) b = Erf(a) c = Add(one, b) y = Mul(c, h)"),
    ("HARD_SWISH", "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)"),
    ("HARD_SWISH", "a = HardSigmoid<alpha=0.16666667>(x) y = Mul(a, x)"),
    ("RELU6", "a = Max(x, zero) y = Min(a, six)"),
    ("L2_NORMALIZATION", "a = ReduceL2(x, last) b = Max(a, tiny) y = Div(x, b)"),
    (None, "a = Add(x, three) b = Clip(a, zero, seven) c = Mul(x, b) y = Div(c, six)"),
    (
        None,
        "a = Add(x, three) b = Clip(a, zero, six) c = Min(x, far) d = Mul(c, b) y = Div(d, six)",
    ),
]
LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize(("builtin", "nodes"), SPELLINGS)
def test_activations_are_recognized_by_what_they_compute(builtin, nodes):
    numbers = {"root": 2**0.5, "one": 1.0, "half": 0.5, "three": 3.0, "zero": 0.0, "six": 6.0}
    numbers |= {"seven": 7.0, "far": 500.0, "tiny": 1e-6, "last": [-1]}
    case = model(f"(float[42] x) => (y) {{ {nodes} }}", **numbers)
    file = check(case, inputs={"x": np.float32([*np.linspace(-8, 8, 40), -900, 900])})
    assert file.ops == {builtin: 1} if builtin else len(file.operators) > 1


@pytest.mark.parametrize("floor", [1.5e-8, 1e-10, 1e-12, 1e-30])
@pytest.mark.parametrize("clamp", ["Max(x, floor)", "Max(floor, x)", "Clip(x, floor)"])
def test_a_tiny_floor_is_no_relu(clamp, floor):
    case = model(f"(float[4] x) => (y) {{ t = {clamp}  y = Log(t) }}", floor=floor)
    assert "RELU" not in check_relative(case, x=[0, -1, 1e-20, 3.0]).ops


@pytest.mark.parametrize(
    ("low", "high", "ops"),
    [(0.0, 6.0, {"RELU6": 1}), (1e-9, 6.0, None), (0.0, 6.0000005, None), (-1e-9, 6.0, None)],
)
@pytest.mark.parametrize(
    "body", ["t = Max(x, low)  y = Min(t, high)", "t = Min(high, x)  y = Max(t, low)"]
)
def test_relu6_needs_its_exact_bounds(body, low, high, ops):
    case = model(f"(float[4] x) => (y) {{ {body} }}", low=low, high=high)
    file = check(case, inputs={"x": [-1, 0, 3, 7.0]}, rtol=0, atol=0)
    assert file.ops == ops if ops else "RELU6" not in file.ops


def test_a_tiny_slope_is_no_relu():
    case = model("(float[2] x) => (y) { t = Mul(x, k)  y = Max(x, t) }", k=1e-7)
    check_relative(case, x=[-1e6, 1.0])


GELU = "d = Div(x, root)  e = Erf(d)  s = Add(e, one)  h = Mul(s, half)"


@pytest.mark.parametrize(
    ("ending", "k", "x"),
    [
        ("g = Add(h, k)  y = Mul(x, g)", 1e-7, -1e6),
        ("m = Min(x, k)  y = Mul(m, h)", 1e30, 1e35),
        ("m = Max(x, k)  y = Mul(m, h)", 1e-12, 0.0),
        ("g = Mul(x, h)  m = Max(g, k)  n = Mul(m, two)  y = Mul(n, half)", -0.16995, -0.7518),
    ],
)
def test_near_misses_of_gelu(ending, k, x):
    text = f"(float[1] x) => (y) {{ {GELU}  {ending} }}"
    case = model(text, root=2**0.5, one=1.0, two=2.0, half=0.5, k=k)
    check_relative(case, x=[x])


def test_clip_at_the_lowest_float_holds_infinity_back():
    case = model("(float[2] x) => (y) { l = Log(x)  c = Clip(l, k)  y = Mul(c, x) }", k=LOWEST)
    check_relative(case, x=[0, 0.5])
    tame = model("(float[2] x) => (y) { t = Tanh(x)  y = Clip(t, k) }", k=LOWEST)
    assert check(tame).ops == {"TANH": 1}


def test_mish_as_exporters_spell_it_needs_no_softplus():
    case = model("(float[5] x) => (y) { s = Softplus(x)  t = Tanh(s)  y = Mul(x, t) }")
    assert sum(check_relative(case, x=[-30, -2, 0, 3, 50.0]).ops.values()) == 7
