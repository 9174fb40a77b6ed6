"""What reaches a cast, a rounding, a comparison or a test for NaN has the model's last bit."""

import numpy as np
import pytest

from harness import check, live, model, rand, run_litert, single

TARGETS = [[], ["--target", "gpu"]]
WHOLE = np.arange(1, 401, dtype=np.float32)
JUMPS = ["Cast<to=7>(r)", "Floor(r)", "Ceil(r)", "Equal(r, whole)", "Less(r, whole)"]


@pytest.mark.parametrize("flags", TARGETS, ids=["litert", "gpu"])
@pytest.mark.parametrize("jump", JUMPS)
@pytest.mark.parametrize("root", ["Sqrt(x)", "Pow(x, half)"])
def test_the_root_of_a_square_is_whole(root, jump, flags):
    case = model(f"(float[400] x) => (y) {{ r = {root}  y = {jump} }}", half=0.5, whole=WHOLE)
    check(case, *flags, inputs={"x": WHOLE**2})


def test_a_root_is_followed_through_moves_and_loops():
    text = """(float[400] x, int64 n) => (y) {
        r = Sqrt(x)  m = Max(r, one)
        s = Loop(n, , m) <body = body (int64 i, bool go, float[400] s) => (bool more, float[400] next) {
            more = Identity(go)  q = Mul(s, s)  next = Sqrt(q) }>
        y = Floor(s) }"""
    check(model(text, one=1.0), inputs=[{"x": WHOLE**2, "n": n} for n in (0, 3)])


def test_the_side_of_a_grid_from_its_open_size():
    text = """(float[N] x) => (y) {
        n = Shape(x)  f = Cast<to=1>(n)  r = Sqrt(f)  side = Cast<to=7>(r)
        shape = Concat<axis=0>(side, side)  y = Reshape(x, shape) }"""
    check(model(text), dims={"N": [4, 441, 1764, 1369]})


def test_a_deviation_at_its_floor():
    text = """(float[16] x) => (y) {
        v = Max(x, floor)  s = Sqrt(v)  y = LessOrEqual(s, root) }"""
    for floor in np.float32([1e-5, 1e-6, 3e-7, 1e-12]):
        check(model(text, floor=floor, root=np.sqrt(floor)))


def test_the_root_of_minus_infinity_is_still_nan():
    text = "(float[3] x) => (r, y) { r = Sqrt(x)  y = Floor(r) }"
    check(model(text), inputs={"x": [-np.inf, np.inf, -0.5]})


def test_other_roots_stay_in_xnnpack():
    after_layer = (
        "(float[2,4] x) => (y) { m = MatMul(x, w)  q = Mul(m, m)  r = Sqrt(q)  y = Floor(r) }"
    )
    before_layer = (
        "(float[2,4] x) => (y) { q = Abs(x)  r = Sqrt(q)  m = MatMul(r, w)  y = Floor(m) }"
    )
    for text in (after_layer, before_layer):
        assert "POW" not in check(model(text, w=rand(4, 4))).ops


@pytest.mark.parametrize("flags", TARGETS, ids=["litert", "gpu"])
@pytest.mark.parametrize("mean", ["ReduceMean(x, axes)", "GlobalAveragePool(x)"])
def test_the_mean_of_equal_numbers_is_that_number(mean, flags):
    case = model(f"(float[1,400,1,7] x) => (y) {{ r = {mean}  y = Ceil(r) }}", axes=[2, 3])
    check(case, *flags, inputs={"x": WHOLE.reshape(1, 400, 1, 1).repeat(7, 3)})


def test_the_searches_are_jumps_too():
    for search in (
        "d = Sub(r, whole)  y = NonZero(d)",
        "c = Concat<axis=0>(r, whole)  y = Unique(c)",
    ):
        case = model(f"(float[400] x) => (y) {{ r = Sqrt(x)  {search} }}", whole=WHOLE)
        check(case, inputs={"x": WHOLE**2})


def test_one_factor_is_no_layer():
    text = "(float[400,1] x) => (y) { m = MatMul(x, w)  r = Sqrt(m)  y = Floor(r) }"
    check(model(text, w=[[0.25]]), inputs={"x": 4 * WHOLE[:, None] ** 2})


@pytest.mark.parametrize("pads", ["0,0,0,0", "3,3,3,3", "1,2,1,0"])
def test_a_pool_of_equal_numbers_gives_that_number(pads):
    text = f"""(float[1,400,8,9] x) => (y, z) {{
        r = AveragePool<kernel_shape=[7,7], pads=[{pads}]>(x)
        y = Floor(r)  z = Ceil(r) }}"""
    check(model(text), inputs={"x": WHOLE.reshape(1, 400, 1, 1) * np.ones((8, 9), np.float32)})


@pytest.mark.parametrize(
    "lines",
    [
        "s = ReduceSum(x, last)  r = Div(s, count)",
        "s = MatMul(x, ones)  r = Div(s, count)",
        "s = ReduceSum(x, last)  t = Mul(s, tenth)  r = Mul(t, ten)",
    ],
)
def test_arithmetic_before_a_jump_is_not_regrouped(lines):
    text = f"(float[400,7] x) => (y, z) {{ {lines}  y = Floor(r)  z = Ceil(r) }}"
    case = model(text, last=[1], count=7.0, ones=np.ones((7, 1), np.float32), tenth=0.3, ten=10 / 3)
    check(case, inputs={"x": WHOLE[:, None].repeat(7, 1)})


def test_a_layer_before_a_jump_still_takes_in_its_factor():
    text = "(float[2,4] x) => (y) { m = MatMul(x, w)  d = Div(m, c)  y = Greater(d, c) }"
    assert "DIV" not in check(model(text, w=rand(4, 4), c=0.3)).ops


def test_whole_powers_on_the_gpu():
    case = model("(float[7] x) => (y) { p = Pow(ten, x)  y = Floor(p) }", ten=10.0)
    check(case, "--target", "gpu", inputs={"x": np.float32([-1, 0, 1, 2, 3, 4, 5])})


def test_logarithmic_buckets():
    text = (
        "(float[400] x) => (y) { l = Log(x)  d = Div(l, unit)  m = Mul(d, k)  y = Cast<to=7>(m) }"
    )
    for base in (2, 10, 16):
        check(model(text, unit=np.float32(np.log(base)), k=8.0), inputs={"x": WHOLE})


WITH_NAN = np.float32([1, np.nan, -3, 4, 0, 2, np.nan, np.nan] * 4).reshape(1, 2, 4, 4)
WITH_NAN[0, 1, 2:] = 1


@pytest.mark.parametrize("flags", [[], ["--target", "micro"]], ids=["litert", "micro"])
@pytest.mark.parametrize(
    "lines",
    [
        "t = Exp(x)",
        "t = Clip(x, low, high)",
        "e = Exp(x)  t = Tanh(e)",
        "c = Clip(x, low, high)  m = Add(c, row)  t = Sigmoid(m)",
        "n = Transpose<perm=[0,1,3,2]>(x)  t = Max(x, n)",
        "l = Log(x)  t = Min(l, row)",
        "e = Exp(x)  t = MatMul(e, w)",
        "t = AveragePool<kernel_shape=[2,2]>(x)",
        "t = Softplus(x)",
        "t = Sign(x)",
    ],
)
def test_is_nan_finds_its_nan(lines, flags):
    text = f"(float[1,2,4,4] x) => (y) {{ {lines}  y = IsNaN(t) }}"
    check(
        model(text, low=-2.0, high=3.0, row=rand(4), w=rand(4, 2)), *flags, inputs={"x": WITH_NAN}
    )


def test_nan_is_not_below_infinity():
    text = "(float[1,2,4,4] x) => (y) { e = Exp(x)  y = Less(e, infinity) }"
    check(model(text, infinity=np.inf), inputs={"x": WITH_NAN})


def test_a_clamp_passes_nan_on():
    check(single("Clip", WITH_NAN, -2.0, 3.0))
    check(single("Max", WITH_NAN, rand(4)))


@pytest.mark.parametrize("op_type", ["Sin", "Cos"])
@pytest.mark.parametrize("shape", [[10], ["N"], [1, 1, 1, 2, 5]])
def test_waves_of_huge_inputs(op_type, shape):
    x = np.float32([1.7e9, -1.7e9, 3e7, 2e6, 1, -1e-20, 0, 1e8, np.inf, np.nan])
    check(single(op_type, live(x.reshape([-1] if shape == ["N"] else shape), shape)), atol=2e-5)


@pytest.mark.parametrize("given", ["float32", "int64"])
def test_waves_of_timestamps(given):
    text = f"({given.removesuffix('32')}[4] t) => (y) {{ f = Cast<to=1>(t)  a = Mul(f, quarter)  y = Sin(a) }}"
    times = np.array([1700000000, 1700000128, 1710000000, 100000000], given)
    check(model(text, quarter=0.25), inputs={"t": times}, atol=2e-5)


def test_computed_angles_stay_in_xnnpack():
    case = model("(float[9,1] x) => (y) { a = Mul(x, w)  y = Sin(a) }", w=rand(4))
    assert set(check(case).ops) == {"MUL", "MAXIMUM", "MINIMUM", "SIN"}


def test_angles_from_a_layer_stay_in_xnnpack():
    case = model("(float[9,3] x) => (y) { a = MatMul(x, w)  y = Sin(a) }", w=rand(3, 4))
    assert set(check(case).ops) == {"FULLY_CONNECTED", "MAXIMUM", "MINIMUM", "SIN"}


def test_waves_stay_within_one():
    x = np.float32([[1e9], [-1e15], [1e20], [3e37]])
    for lines in ("y = Sin(x)", "m = MatMul(x, w)  y = Cos(m)"):
        file = check(model(f"(float[4,1] x) => (y) {{ {lines} }}", w=rand(1, 8)))
        assert abs(run_litert(file, {"x": x})["y"]).max() <= 1 + 2**-23


@pytest.mark.parametrize(
    "swish",
    [
        "r = HardSwish(x)",
        "a = Add(x, three)  b = Clip(a, zero, six)  c = Mul(x, b)  r = Div(c, six)",
    ],
)
def test_the_hard_swish_of_a_whole_number_is_whole(swish):
    text = f"(float[400] x) => (y) {{ {swish}  y = Ceil(r) }}"
    numbers = {"three": 3.0, "zero": 0.0, "six": 6.0} if "Clip" in swish else {}
    check(model(text, **numbers), inputs={"x": WHOLE})


@pytest.mark.parametrize("n", [3, 5, 10])
def test_the_factors_of_a_product_stay_apart_before_a_jump(n):
    text = """(float[2,2] q, float[2,2] k) => (y) {
        a = Mul(q, f)  b = Mul(k, f)  p = MatMul(a, b)  y = Ceil(p) }"""
    x = np.eye(2, dtype=np.float32) * n
    check(model(text, f=1 / n), inputs={"q": x, "k": x})


def test_summed_filters_stay_apart_before_a_jump():
    text = """(float[1,1,1,400] x) => (y) {
        a = Conv(x, u)  b = Conv(x, v)  c = Add(a, b)  y = Ceil(c) }"""
    case = model(text, u=np.float32([[[[0.1]]]]), v=np.float32([[[[0.2]]]]))
    check(case, inputs={"x": WHOLE.reshape(1, 1, 1, 400) * 10})
