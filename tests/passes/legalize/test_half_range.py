"""Masks and floors keep their meaning in half precision, which lacks their constants."""

import numpy as np
import pytest

from harness import check, convert, model, rand, reference
from harness.runtimes import run_gpu, run_on_arm

pytestmark = pytest.mark.full
f32 = np.float32
LOWEST = float(np.finfo(f32).min)
GPU, ARM = ("--target", "gpu"), ("--allow-float16",)
# Each has a row that is all 0, and the mask one that is all 1 too.
X = f32([[0, 0, 0, 0], [0, 0.5, 2, 0], [1, 0.25, 3, 0.125], [0, 0, 0, 0]])
MASK = f32([[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
CONSTANTS = {
    "one": 1.0,
    "lowest": LOWEST,
    "huge": 1e9,
    "large": 1e4,
    "penalties": f32([-1e9, -1e9, LOWEST, -1e5]),
    "tiny": 1e-10,
    "tinier": 1e-20,
    "small": 1e-5,
    "last": [1],
    "image": [1, 4, 2, 2],
    "square": [4, 4],
    "shifts": f32([1, 2, 3, 4]).reshape(4, 1, 1),
    "gains": f32([1e9, 2e9, 3e9, 4e9]).reshape(4, 1, 1),
    "bank": rand(4, 4, low=0.1),
    "identity": np.eye(4, dtype=f32),
    "ones": np.ones(4, f32),
    "fraction": 0.3,
    "inverse": -0.75,
}
SOFTMAX = "s = Add(x, a)  y = Softmax(s)"
MASKS = {
    "lowest float": f"i = Sub(one, m)  a = Mul(i, lowest)  {SOFTMAX}",
    "negative mask": f"i = Sub(m, one)  a = Mul(huge, i)  {SOFTMAX}",
    "subtracted": "a = Mul(m, huge)  s = Sub(x, a)  y = Softmax(s)",
    "quotient": f"i = Sub(m, one)  a = Div(i, tiny)  {SOFTMAX}",
    "two factors": f"i = Sub(m, one)  b = Mul(i, large)  a = Mul(b, large)  {SOFTMAX}",
    "after a layer": f"i = Sub(m, one)  b = MatMul(i, identity)  a = Mul(b, huge)  {SOFTMAX}",
    "table": "a = Mul(x, penalties)  y = Exp(a)",
    "by channel": "r = Reshape(x, image)  a = Mul(r, gains)  b = Sub(a, shifts)  y = Tanh(b)",
    "maximum": "a = Mul(x, huge)  s = Sub(m, a)  t = ReduceMax(s, last)  y = Relu(t)",
    "input": "t = Tanh(x)  s = Add(t, given)  y = Softmax(s)",
}
NORMALIZED = "q = Mul(x, x)  s = ReduceSum(q, last)"
FLOORS = {
    "log of a sum": "d = Add(x, tiny)  y = Log(d)",
    "log of a floor": "d = Max(tiny, x)  y = Log(d)",
    "log of a clip": "d = Clip(x, tiny, one)  y = Log(d)",
    "log after a layer": "b = MatMul(x, bank)  d = Add(b, tiny)  y = Log(d)",
    "log of a view": "d = Add(x, tiny)  t = Transpose(d)  y = Log(t)",
    "log of a root": "d = Add(x, tiny)  r = Sqrt(d)  y = Log(r)",
    "over a norm": "n = ReduceL2(x, last)  d = Add(n, tiny)  y = Div(x, d)",
    "over a sum": "n = ReduceSum(x, last)  d = Add(n, tiny)  y = Div(x, d)",
    "over a magnitude": "n = Abs(x)  d = Add(n, tinier)  y = Div(x, d)",
    "over a floor": "n = ReduceSum(x, last)  d = Max(n, tiny)  y = Div(x, d)",
    "floor over floor": "p = Mul(x, m)  n = Add(p, tiny)  d = Add(x, tiny)  y = Div(n, d)",
    "reciprocal": "d = Add(x, tiny)  r = Reciprocal(d)  y = Mul(x, r)",
    "subnormal reciprocal": "d = Add(x, small)  r = Reciprocal(d)  y = Mul(x, r)",
    "over a root": f"{NORMALIZED}  d = Add(s, tinier)  r = Sqrt(d)  y = Div(x, r)",
    "inverse root": f"{NORMALIZED}  d = Add(s, tiny)  r = Sqrt(d)  i = Reciprocal(r)  y = Mul(x, i)",
    "root of a floor": f"{NORMALIZED}  d = Max(s, tiny)  r = Sqrt(d)  y = Div(x, r)",
    "small root": "d = Add(x, small)  r = Sqrt(d)  y = Reciprocal(r)",
    "power": "d = Add(x, small)  y = Pow(d, fraction)",
    "inverse power": "d = Add(x, tiny)  p = Pow(d, inverse)  y = Mul(x, p)",
    "layer normalization": "y = LayerNormalization<epsilon=1e-12>(x, ones)",
    "root mean square": "y = RMSNormalization<epsilon=1e-12>(x, ones)",
}
GRAPHS = MASKS | FLOORS


def case_of(lines, x=X):
    inputs = {"x": x, "m": MASK, "given": (1 - MASK) * LOWEST}
    declared = ", ".join(f"float[4,4] {name}" for name in inputs)
    case = model(f"({declared}) => (y) {{ {lines} }}", 23, **CONSTANTS)
    case.samples.update(inputs)
    return case


def assert_near(outputs, name):
    case = case_of(GRAPHS[name])
    expected = reference(case, case.samples)["y"]
    np.testing.assert_allclose(outputs["y"], expected, rtol=0.01, atol=0.003, err_msg=name)


@pytest.mark.parametrize("name", GRAPHS)
def test_on_the_gpu(name):
    case = case_of(GRAPHS[name])
    file = check(case, *GPU, inputs=case.samples)
    outputs, is_whole = run_gpu(file, case.samples, half=True)
    assert is_whole and not file.warnings
    assert_near(outputs, name)


def test_in_xnnpack_on_arm():
    cases = map(case_of, GRAPHS.values())
    jobs = [(check(case, *ARM, inputs=case.samples), case.samples) for case in cases]
    for name, (_, outputs) in zip(GRAPHS, run_on_arm(jobs), strict=True):
        assert_near(outputs, name)


@pytest.mark.parametrize("flags", [GPU, ARM], ids=["gpu", "arm"])
@pytest.mark.parametrize("name", FLOORS)
def test_float32_keeps_what_lies_near_a_floor(name, flags):
    case = case_of(FLOORS[name], X * f32(1e-10))
    check(case, *flags, inputs=case.samples)


@pytest.mark.parametrize("flags", [GPU, ARM], ids=["gpu", "arm"])
def test_float32_keeps_a_sum_below_its_epsilon(flags):
    case = case_of(FLOORS["log of a sum"], X * f32(-3e-11))
    check(case, *flags, inputs=case.samples)


@pytest.mark.parametrize("flags", [GPU, ARM], ids=["gpu", "arm"])
def test_float32_keeps_the_differences_within_a_given_mask(flags):
    case = case_of(MASKS["input"])
    check(case, *flags, inputs=case.samples | {"given": (MASK - 2) * f32(1e9)})


@pytest.mark.parametrize("flags", [GPU, ARM], ids=["gpu", "arm"])
@pytest.mark.parametrize(
    ("lines", "ops"),
    [
        ("y = Mul(x, large)", {"MUL"}),
        ("d = Add(x, fraction)  y = Log(d)", {"ADD", "LOG"}),
        ("d = Add(x, tiny)  y = Div(d, m)", {"ADD", "DIV"}),
        ("b = MatMul(x, bank)  c = Mul(b, large)  y = Add(c, fraction)", {"FULLY_CONNECTED"}),
    ],
)
def test_constants_that_do_no_harm_need_no_guard(lines, ops, flags):
    assert set(convert(case_of(lines), *flags).ops) - {"RESHAPE"} == ops


def test_a_root_at_its_floor_equals_the_root_of_the_floor():
    text = """(float[4,4] x) => (y) {
        q = Mul(x, x)  d = Max(q, small)  r = Sqrt(d)  y = LessOrEqual(r, root) }"""
    case, feed = model(text, small=1e-5, root=np.sqrt(f32(1e-5))), {"x": X * f32(1e-3)}
    assert run_gpu(convert(case, *GPU), feed, half=True)[0]["y"].all()


def test_a_floor_stays_within_xnnpack():
    assert "1 XNNPACK partition" in convert(case_of(FLOORS["over a sum"]), *ARM).stdout
