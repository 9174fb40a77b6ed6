"""Infinity and NaN reach the tests for them, and QuantizeLinear saturates on them."""

import numpy as np
import pytest

from harness import Builder, check, model, rand

INF = np.float32(np.inf)
LOWEST = np.finfo(np.float32).min
TARGETS = pytest.mark.parametrize("target", ["litert", "micro"])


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


def on_quotients(body, test, **constants):
    """`test` of the `t` that `body` makes of `q`, which is a / b."""
    text = f"(float[8] a, float[8] b) => (y) {{ q = Div(a, b)  {body}  y = {test}(t) }}"
    return model(text, **constants)


# In pairs: infinity and a number, opposite infinities, twice -inf, and two numbers.
QUOTIENTS = {"a": [1, 1, 1, -1, -1, -1, 2, 3.0], "b": [0, 1, 0, 0, 0, 0, 1, 1.0]}
INFINITY_TESTS = pytest.mark.parametrize("test", ["IsInf", "IsNaN"])


@TARGETS
@INFINITY_TESTS
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize("rows", [0.5, -INF, INF])
@pytest.mark.parametrize("places", [[0, 0, 1, 1, 2, 2, 4, 4], [0, 0, 0, 0, 2, 2, 0, 2]])
def test_tests_for_infinity_see_through_a_scatter(places, rows, reduction, test, target):
    body = f't = ScatterElements<reduction="{reduction}">(rows, places, q)'
    case = on_quotients(body, test, rows=np.full(5, rows, np.float32), places=places)
    check(case, "--target", target, inputs=QUOTIENTS)


@TARGETS
@INFINITY_TESTS
def test_an_overlap_add_keeps_the_infinities_that_are_tested(test, target):
    text = f"(float[1,2,4] x) => (y) {{ t = Col2Im(x, size, frame)  y = {test}(t) }}"
    x = np.float32([[[INF, 3e38, -INF, LOWEST], [3e38, INF, 0, 1]]])
    check(model(text, size=[1, 5], frame=[1, 2]), "--target", target, inputs={"x": x})


@TARGETS
@INFINITY_TESTS
@pytest.mark.parametrize(
    ("layer", "constants"),
    [
        ("MatMul(r, w)", {"w": np.full((2, 3), 0.25, np.float32)}),
        ("AveragePool<kernel_shape=[1,2]>(r)", {}),
        ("MaxPool<kernel_shape=[1,2]>(r)", {}),
    ],
)
def test_tests_for_infinity_see_through_a_layer(layer, constants, test, target):
    case = on_quotients(
        f"r = Reshape(q, shape)  t = {layer}", test, shape=[1, 1, 4, 2], **constants
    )
    check(case, "--target", target, inputs=QUOTIENTS)


def test_a_test_for_infinity_sees_through_a_ranking():
    check(on_quotients("t, at = TopK(q, k)", "IsInf", k=[6]), inputs=QUOTIENTS)


@TARGETS
@INFINITY_TESTS
@pytest.mark.parametrize("penalty", [-INF, LOWEST])
def test_a_masked_pool_is_only_as_infinite_as_its_mask(penalty, test, target):
    text = f"""(float[1,1,2,2] x, bool[2,2] keep) => (y) {{ m = Where(keep, x, penalty)
      p = MaxPool<kernel_shape=[1,2]>(m)  t = MatMul(p, w)  y = {test}(t) }}"""
    case = model(text, penalty=penalty, w=np.float32([[0, 0.5]]))
    check(case, "--target", target, inputs={"keep": np.array([[0, 0], [0, 1]], bool)})


@TARGETS
def test_is_nan_finds_the_fully_masked_rows_after_attention(target):
    text = """(float[2,2] x, bool[2,2] keep, float[2,3] v) => (y) { m = Where(keep, zero, penalty)
      s = Add(x, m)  p = Softmax(s)  t = MatMul(p, v)  y = IsNaN(t) }"""
    case = model(text, zero=0.0, penalty=-INF)
    check(case, "--target", target, inputs={"keep": np.array([[0, 0], [0, 1]], bool)})


def test_a_layer_is_copied_at_most_once():
    g = Builder()
    x = g.input("x", [2, 4])
    for seed in range(8):
        y = g.MatMul(g.Div(x, g.ReduceL2(x, [1])), rand(4, 4, seed=seed))
        x = g.Add(x, g.Where(g.IsNaN(y), np.float32(0), y))
    assert check(g.model(x)).ops["FULLY_CONNECTED"] <= 16


def test_a_layer_after_a_layer_is_not_copied():
    text = """(float[2,4] x) => (t, y) { h = MatMul(x, w)  r = Relu(h)  t = MatMul(r, w)
      y = IsInf(t) }"""
    assert check(model(text, w=rand(4, 4))).ops["FULLY_CONNECTED"] == 2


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


def test_quantize_needs_no_guard_after_a_normalization():
    text = """(float[2,8] x) => (y) { t = LayerNormalization<epsilon=1e-12>(x, gain)
      y = QuantizeLinear(t, scale) }"""
    assert "MINIMUM" not in check(model(text, gain=rand(8), scale=0.01), steps=1).ops
