"""A guard is left out only where it is proved idle, however large the values are."""

import numpy as np
import pytest

from harness import assert_close, check, convert, model, rand, reference, run_litert
from harness.runtimes import run_gpu

INF = np.float32(np.inf)
LARGEST = np.finfo(np.float32).max
GPU = ("--target", "gpu")
TARGETS = pytest.mark.parametrize("target", ["litert", "micro"])
# The product of these two overflows in its first element.
HUGE = np.float32([[3e38, 1], [0, 1]])
WEIGHTS = np.float32([[1.5, 0], [0, 2.5]])


def check_in_half(case, inputs):
    """On the GPU in float32, and then in half precision."""
    file = check(case, *GPU, inputs=inputs)
    feed = case.feed(inputs)
    actual, _ = run_gpu(file, feed, half=True)
    assert_close(actual["y"], reference(case, feed)["y"], atol=2e-3)


@pytest.mark.parametrize(
    "normalization",
    [
        "n = LayerNormalization(x, gain)",
        "s = Mul(x, x)  m = ReduceMean(s, last)  v = Add(m, eps)  d = Sqrt(v)  n = Div(x, d)",
    ],
)
def test_a_layer_after_a_normalization_needs_no_clamp(normalization):
    text = (
        f"(float[2,8] x) => (y) {{ {normalization}  h = MatMul(n, w)  y = QuantizeLinear(h, k) }}"
    )
    case = model(text, gain=rand(8), last=[1], eps=1e-5, w=rand(8, 4), k=0.1)
    file = check(case, "--target", "micro", inputs={"x": rand(2, 8) * 1e15}, steps=1)
    assert not {"MINIMUM", "RELU", "RELU6"} & set(file.ops)


def test_a_quotient_by_the_statistic_of_another_tensor_keeps_its_clamp():
    text = """(float[1,2] x, float[1,2] z) => (y) { s = Mul(z, z)  m = ReduceMean(s, last)
      v = Add(m, eps)  d = Sqrt(v)  n = Div(x, d)  y = QuantizeLinear(n, k) }"""
    case = model(text, last=[1], eps=1e-5, k=0.1)
    check(case, "--target", "micro", inputs={"x": [[1e15, -1e15]]})


def test_a_bound_is_proved_through_a_chain_of_any_length():
    steps = "  ".join(
        f"t{i + 1} = {'Softplus' if i % 500 == 0 else 'Neg'}(t{i})" for i in range(3000)
    )
    text = f"(float[4] x) => (y) {{ t0 = Tanh(x)  {steps}  y = Clip(t3000, , largest) }}"
    assert "MINIMUM" not in check(model(text, largest=LARGEST)).ops


def test_the_inverse_root_of_a_large_offset_that_cancels():
    text = "(float[2] x) => (y) { t = Add(x, offset)  y = Pow(t, power) }"
    check(model(text, offset=2000.0, power=-0.5), inputs={"x": [-2000.0, 1]})


@pytest.mark.parametrize("sign", [1, -1])
def test_clip_holds_back_the_infinity_of_a_layer(sign):
    text = "(float[2,2] x) => (y) { h = MatMul(x, w)  c = Clip(h, low, high)  y = Mul(c, tiny) }"
    case = model(text, w=WEIGHTS, low=-LARGEST, high=LARGEST, tiny=1e-30)
    check(case, inputs={"x": sign * HUGE})


@pytest.mark.parametrize(("reduction", "sign"), [("max", -1), ("min", 1)])
def test_a_row_without_updates_keeps_the_infinity_of_a_layer(reduction, sign):
    text = f"""(float[2,2] x, float[2,2] w) => (y) {{ h = MatMul(x, w)
      s = ScatterND<reduction="{reduction}">(h, rows, updates)  y = IsInf(s) }}"""
    check(model(text, rows=[[1]], updates=[[1.0, 1]]), inputs={"x": sign * HUGE, "w": WEIGHTS})


def test_attention_with_a_mask_that_a_product_makes():
    text = """(float[1,1,2,2] q, float[2,2] a, float[2,2] b) => (y) { mask = MatMul(a, b)
      y = Attention(q, q, q, mask) }"""
    inputs = {"a": [[-1e30, 0], [0, 1]], "b": [[1e30, 1e30], [0, 1]]}
    check(model(text, opset=23), inputs=inputs)


@TARGETS
def test_is_inf_finds_the_overflow_of_a_layer(target):
    text = """(float[2,2] x, float[2,2] z) => (y) { h = MatMul(x, w)  gate = Sigmoid(z)
      t = Mul(h, gate)  y = IsInf(t) }"""
    check(model(text, w=WEIGHTS), "--target", target, inputs={"x": HUGE})


@TARGETS
def test_is_inf_finds_the_overflow_of_large_integers(target):
    text = "(int32[2] i) => (y) { x = Cast<to=1>(i)  a = Mul(x, k)  t = Div(a, n)  y = IsInf(t) }"
    check(model(text, k=1e30, n=3.0), "--target", target, inputs={"i": np.int32([2**30, 1])})


@pytest.mark.parametrize("sign", [1, -1])
def test_is_nan_finds_the_rows_whose_scores_overflow(sign):
    text = """(float[2,2] q, float[2,2] k) => (y) { s = MatMul(q, k)  t = Add(s, mask)
      p = Softmax(t)  y = IsNaN(p) }"""
    case = model(text, mask=[[0, -INF], [0, 0]])
    inputs = {"q": [[sign * 1e30, 0], [1, 1]], "k": [[1e30, 1], [0, 1]]}
    check(case, "--target", "micro", inputs=inputs)
    # LiteRT's own file leaves this to XNNPACK.
    assert run_litert(convert(case), case.feed(inputs))["y"].tolist() == [[True] * 2, [False] * 2]


@pytest.mark.full
def test_the_gpus_remainder_by_the_infinity_of_a_layer():
    text = """(float[2,2] x, float[2,2] w, float[2,2] a) => (y) { h = MatMul(x, w)
      y = Mod<fmod=1>(a, h) }"""
    check(model(text), *GPU, inputs={"x": [[3e38, 1], [4, 1]], "w": WEIGHTS})


@pytest.mark.full
def test_the_gpus_softmax_of_a_row_that_begins_with_the_infinity_of_a_layer():
    weights = np.float32([[-1e30] + [0] * 39])
    text = "(float[1,1] x) => (y) { h = MatMul(x, w)  y = Softmax(h) }"
    check(model(text, w=weights), *GPU, inputs={"x": [[1e20]]})


@pytest.mark.full
@pytest.mark.parametrize(
    "scores",
    [
        "d = Mul(x, x)  s = Neg(d)",
        "d = Mul(x, x)  n = Neg(d)  s = Add(n, prior)",
        "s = Mul(x, cold)",
    ],
)
def test_low_scores_that_no_mask_made_keep_their_order_on_the_gpu(scores):
    text = f"(float[1,2] x) => (y) {{ {scores}  y = Softmax(s) }}"
    check(model(text, prior=[0.5, 1], cold=-1e5), *GPU, inputs={"x": [[300.0, 301]]})


@pytest.mark.full
def test_a_mask_of_large_integers_in_half_precision():
    text = """(float[2,2] x, int32[2,2] i) => (y) { mask = Cast<to=1>(i)  t = Tanh(x)
      s = Add(t, mask)  y = Softmax(s) }"""
    check_in_half(model(text), {"i": np.int32([[-1, 0], [-1, -1]]) * 10**9})


@pytest.mark.full
def test_an_index_from_the_quotient_of_a_large_integer_in_half_precision():
    text = """(int32[2] i) => (y) { q = Div(i, hundred)  x = Cast<to=1>(q)  t = Add(x, one)
      y = Cast<to=6>(t) }"""
    check_in_half(model(text, hundred=np.int32(100), one=1.0), {"i": np.int32([1_000_100, 300])})


@pytest.mark.parametrize("activation", ["Gelu", "HardSwish"])
def test_an_activation_that_dips_below_0_comes_back_to_it(activation):
    text = f"""(float[2] x) => (y) {{ m = Min(x, top)  h = {activation}(m)  a = Abs(h)
      y = Pow(a, power) }}"""
    check(model(text, opset=20, top=-1.0, power=-0.5), inputs={"x": [-50.0, -1]})


def test_unsigned_integers_stand_for_negative_numbers_too():
    text = """(uint8[2] x) => (y) { a = Add(x, one)  d = DequantizeLinear(a, k, middle)
      m = Min(d, tiny)  e = Mul(m, huge)  y = QuantizeLinear(e, k, zero) }"""
    integers = {"one": np.uint8(1), "middle": np.uint8(128), "zero": np.int16(0)}
    case = model(text, opset=21, k=0.1, tiny=1e-12, huge=-1e12, **integers)
    check(case, inputs={"x": np.uint8([3, 200])})


@pytest.mark.parametrize(("reduction", "low", "high"), [("min", -1.0, 1e30), ("max", -1e30, 1.0)])
def test_a_row_without_updates_keeps_its_range(reduction, low, high):
    text = f"""(float[3] x, int64[2,1] rows) => (y) {{ c = Clip(x, low, high)
      s = ScatterND<reduction="{reduction}">(c, rows, updates)  a = Abs(s)
      y = QuantizeLinear(a, k, zero) }}"""
    case = model(text, opset=21, low=low, high=high, updates=[0.5, 0.2], k=1.0, zero=np.int16(0))
    check(case, inputs={"x": [1e15, 1, -1e15], "rows": [[1], [1]]})


@pytest.mark.parametrize("sign", [1, -1])
def test_clip_holds_back_a_mean_whose_sum_overflows(sign):
    text = """(float[1,2] x) => (y) { c = Clip(x, low, high)  m = ReduceMean(c, last)
      d = Clip(m, low, high)  y = Mul(d, tiny) }"""
    case = model(text, last=[1], low=-LARGEST, high=LARGEST, tiny=1e-30)
    check(case, inputs={"x": [[sign * INF] * 2]})


@pytest.mark.parametrize("offset", [2**60, 2**63 - 200])
def test_small_integers_survive_an_offset_that_a_double_rounds(offset):
    text = """(uint8[2] x) => (y) { c = Cast<to=7>(x)  d = Min(c, top)  a = Add(d, offset)
      s = Sub(a, offset)  m = Mul(s, k)  y = ArgMax(m) }"""
    check(model(text, top=100, offset=offset, k=2**40), inputs={"x": np.uint8([1, 99])})


@pytest.mark.parametrize("operator", ["Neg", "Abs"])
def test_the_lowest_int64_stays_negative(operator):
    text = f"""(int64[2] x) => (y) {{ m = Min(x, zero)  n = {operator}(m)  c = Min(n, top)
      y = ArgMin(c) }}"""
    check(model(text, zero=0, top=63), inputs={"x": np.int64([5, -(2**63)])})


def test_clip_holds_back_a_normalization_whose_gain_overflows():
    text = """(float[1,2] x) => (y) { s = Mul(x, x)  m = ReduceMean(s, last)  v = Add(m, eps)
      d = Sqrt(v)  g = Div(gain, d)  n = Mul(x, g)  c = Clip(n, low, high)  y = Mul(c, eps) }"""
    case = model(text, last=[1], eps=1e-30, gain=1e30, low=-LARGEST, high=LARGEST)
    inputs = case.feed({"x": [[1e-15, -1e-15]]})
    # The builtin DIV has no infinity to hold back.
    assert_close(run_litert(convert(case), inputs)["y"], reference(case, inputs)["y"])


@pytest.mark.parametrize("wave", ["Sin", "Cos"])
def test_an_input_angle_is_reduced_although_it_needs_no_clamp(wave):
    text = f"(uint16[64] i) => (y) {{ x = Cast<to=1>(i)  a = Mul(x, k)  y = {wave}(a) }}"
    check(model(text, k=1000.0), inputs={"i": np.arange(64, dtype=np.uint16) * 1000 + 7})
