"""Zeros, tiny floors, masks and infinities: no rewrite may lose them, and guards must see them."""

import numpy as np
import pytest

from harness import Builder, check, live, model, rand, single

INF = np.float32(np.inf)
LOWEST = np.finfo(np.float32).min
TARGETS = pytest.mark.parametrize("target", ["litert", "micro"])


def exactly(case, *flags, **inputs):
    """By relative error alone."""
    return check(case, *flags, inputs=inputs, rtol=1e-5, atol=0)


@pytest.mark.parametrize("floor", [1.5e-8, 1e-10, 1e-12, 1e-30])
@pytest.mark.parametrize("clamp", ["Max(x, floor)", "Max(floor, x)", "Clip(x, floor)"])
def test_a_tiny_floor_is_no_relu(clamp, floor):
    case = model(f"(float[4] x) => (y) {{ t = {clamp}  y = Log(t) }}", floor=floor)
    assert "RELU" not in exactly(case, x=[0, -1, 1e-20, 3.0]).ops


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
    exactly(case, x=[-1e6, 1.0])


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
    exactly(case, x=[x])


def test_clip_at_the_lowest_float_holds_infinity_back():
    case = model("(float[2] x) => (y) { l = Log(x)  c = Clip(l, k)  y = Mul(c, x) }", k=LOWEST)
    exactly(case, x=[0, 0.5])
    tame = model("(float[2] x) => (y) { t = Tanh(x)  y = Clip(t, k) }", k=LOWEST)
    assert check(tame).ops == {"TANH": 1}


def test_an_inverse_root_is_rsqrt_only_above_zero():
    assert "RSQRT" not in exactly(single("Pow", np.float32([0, 4, INF]), -0.5)).ops
    text = "(float[3] x) => (y) { s = Mul(x, x)  t = Add(s, eps)  y = Pow(t, p) }"
    assert "RSQRT" in check(model(text, eps=1e-6, p=-0.5)).ops


@TARGETS
def test_softplus_is_right_far_below_zero(target):
    x = np.float32([-80, -40, -17, -9, -3, -0.5, 0, 1e-20, 2, 30, 1e30])
    right = np.logaddexp(x.astype(float), 0).astype(np.float32)
    check(single("Softplus", x), "--target", target, expected=[right], rtol=1e-6, atol=0)


def test_mish_as_exporters_spell_it_needs_no_softplus():
    case = model("(float[5] x) => (y) { s = Softplus(x)  t = Tanh(s)  y = Mul(x, t) }")
    assert sum(exactly(case, x=[-30, -2, 0, 3, 50.0]).ops.values()) == 7


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_of_zeros_and_of_tiny_and_huge_rows(p):
    x = np.float32([[0, 0], [3e-30, 4e-30], [3e30, -4e30]])
    right = np.float32([[0, 0], [3, 4], [3, -4]]) / np.float32(7 if p == 1 else 5)
    check(single("LpNormalization", x, p=p), expected=[right])


def test_factors_that_would_vanish_are_not_merged():
    case = model("(float[1] x) => (y) { t = Mul(x, k)  y = Mul(t, k) }", k=1e-25)
    exactly(case, x=[1e38])


def test_a_large_offset_is_not_folded_into_weights():
    case = model("(float[1,4] x) => (y) { t = Sub(x, k)  y = MatMul(t, w) }", k=1e7, w=rand(4, 3))
    check(case, inputs={"x": np.float32([[0, 1, 2, 3]]) + 1e7})


@TARGETS
@pytest.mark.parametrize("penalty", [-INF, LOWEST])
@pytest.mark.parametrize("axis", [-1, 0])
@pytest.mark.parametrize(
    "masking",
    [
        "m = Where(keep, zero, penalty)  s = Add(x, m)",
        "s = Where(keep, x, penalty)",
        "m = Where(keep, zero, penalty)  t = Add(m, x)  s = Add(t, m)",
        "m = Where(keep, zero, penalty)  t = Add(x, m)  s = Mul(t, half)",
    ],
)
def test_is_nan_finds_the_fully_masked_rows(masking, axis, penalty, target):
    text = f"""(float[3,3] x, bool[3,3] keep) => (y) {{ {masking}
      p = Softmax<axis={axis}>(s)  bad = IsNaN(p)  y = Where(bad, zero, p) }}"""
    keep = np.array([[0, 0, 0], [0, 1, 0], [0, 1, 1]], bool)
    case = model(text, zero=0.0, half=0.5, penalty=penalty)
    check(case, "--target", target, inputs={"keep": keep})


def test_a_mask_that_hides_no_whole_row_needs_no_guard():
    text = "(float[3,3] x) => (y) { t = Tanh(x)  s = Add(t, m)  p = Softmax(s)  y = IsNaN(p) }"
    causal = np.triu(np.full((3, 3), -INF), 1)
    assert check(model(text, m=causal)).ops == {"TANH": 1, "ADD": 1, "SOFTMAX": 1, "NOT_EQUAL": 1}


@TARGETS
@pytest.mark.parametrize(
    "test", ["IsInf(t)", "IsInf<detect_positive=0>(t)", "IsNaN(t)", "Equal(t, t)", "Less(t, inf)"]
)
@pytest.mark.parametrize(
    "body",
    [
        "t = Div(a, b)",
        "q = Div(a, b)  t = Mul(q, half)",
        "q = Div(a, b)  t = Sub(q, q)",
        "q = Div(a, b)  t = Mul(q, b)",
        "q = Abs(b)  t = Pow(q, power)",
        "q = Mul(a, big)  t = Mul(q, big)",
        "t = Add(a, lowest)",
        "t = Mul(b, lowest)",
        "q = Div(a, b)  r = Expand(q, shape)  t = Transpose(r)",
    ],
)
def test_tests_for_infinity_see_through_clamping(body, test, target):
    constants = {"half": 0.5, "power": -0.5, "big": 1e30, "lowest": LOWEST, "inf": INF}
    text = f"(float[6] a, float[6] b) => (y) {{ {body}  y = {test} }}"
    inputs = {"a": [1, -1, 0, 2, -INF, 0], "b": [0, 0, 0, 1, 2, -3.0]}
    check(model(text, shape=[2, 6], **constants), "--target", target, inputs=inputs)


@TARGETS
@pytest.mark.parametrize("source", ["Div(a, b)", "Log(b)", "Exp(a)", "Where(low, lowest, a)"])
def test_quantize_saturates_where_the_model_makes_huge_values(source, target):
    text = f"""(float[4] a, float[4] b) => (y) {{ low = Less(a, b)  t = {source}
      q = QuantizeLinear(t, scale, zero)  y = DequantizeLinear(q, scale, zero) }}"""
    case = model(text, scale=0.5, zero=np.int8(62), lowest=LOWEST)
    check(case, "--target", target, inputs={"a": [60, -1, 2, 1.0], "b": [0, 0, 1e-12, 1]})


def test_quantize_saturates_a_mask_that_is_an_input():
    text = """(float[4] scores, float[4] mask) => (y) { t = Add(scores, mask)
      y = QuantizeLinear(t, scale, zero) }"""
    check(model(text, scale=0.05, zero=np.int8(3)), inputs={"mask": [0, -1e9, LOWEST, 1e9]})


def test_quantize_needs_no_guard_after_an_offset():
    text = "(float[2,4] x) => (y) { t = Sub(x, mean)  y = QuantizeLinear(t, scale) }"
    assert "MINIMUM" not in check(model(text, mean=rand(4), scale=0.01), steps=1).ops


def test_quantize_needs_no_guard_behind_a_normalization():
    text = """(float[2,8] x) => (y) { t = LayerNormalization<epsilon=1e-12>(x, gain)
      y = QuantizeLinear(t, scale) }"""
    assert "MINIMUM" not in check(model(text, gain=rand(8), scale=0.01), steps=1).ops


def test_a_fully_masked_query_of_attention_gives_zeros():
    q, keep = rand(1, 2, 3, 4), np.array([[0, 0, 0], [1, 0, 0], [1, 1, 1]], bool)
    for mask in (keep, live(keep), live(np.where(keep, 0, -INF).astype(np.float32))):
        check(single("Attention", q, q, q, mask, softcap=2.0, opset=23))


@pytest.mark.parametrize(("queries", "keys", "past"), [(4, 6, 0), (1, 3, 0), (3, 3, 0), (2, 2, 3)])
def test_the_causal_mask_of_multi_head_attention(queries, keys, past):
    g = Builder()
    cache = [None, None, None, rand(1, 2, past, 4), rand(1, 2, past, 4, seed=1)] if past else []
    operands = [g.input("q", [1, queries, 8]), rand(1, keys, 8), rand(1, keys, 8, seed=1), *cache]
    results = g.node(
        "com.microsoft.MultiHeadAttention", *operands, num_heads=2, unidirectional=1, outputs=3
    )
    check(g.model(*results))
