"""64-bit and unsigned types keep every bit, or are refused."""

import math

import numpy as np
import pytest

from harness import (
    check,
    convert,
    live,
    model,
    rand,
    refused,
    run_litert,
    run_micro,
    single,
)

MICRO, GPU = ["--target", "micro"], ["--target", "gpu"]
NARROWING = "--allow-narrowing"
WIDE = ["int64", "uint32", "uint64"]


def spread(dtype, *shape, seed=0):
    """Numbers from all over the type, with its ends, and some that differ in the last bit only."""
    info = np.iinfo(dtype)
    numbers = rand(*shape, dtype=dtype, low=info.min, high=info.max, seed=seed).ravel()
    numbers[::3] >>= np.array(np.arange(len(numbers[::3])) * 7 % info.bits, dtype)
    edges = np.array([info.max, info.max - 1, info.min + 1, info.max // 2 + 1, 1], dtype)
    numbers[np.random.default_rng(seed).choice(numbers.size, 5, replace=False)] = edges
    return numbers.reshape(shape)


def doubles(*shape, seed=0):
    """They are all 1 in float32, apart from some at the edges."""
    numbers = 1 + rand(*shape, dtype=np.float64, seed=seed).ravel() * 1e-12
    numbers[::5] *= -1
    numbers[1:6] = [0.0, -0.0, np.inf, -1e300, 1e-300]
    return np.random.default_rng(seed).permutation(numbers).reshape(shape)


def numbers_of(dtype, *shape, seed=0):
    return doubles(*shape, seed=seed) if dtype == "float64" else spread(dtype, *shape, seed=seed)


def assert_bits(case, expected, *flags):
    """The judge of check() compares floats within float32's rounding."""
    file = convert(case, *flags)
    assert not [line for line in file.warnings if "precision_lost" in line]
    runs = [run_litert(file, case.feed(), xnnpack) for xnnpack in (False, True)]
    for outputs in runs + ([run_micro(file, case.feed())] if "micro" in flags else []):
        for actual, right in zip(outputs.values(), expected, strict=True):
            np.testing.assert_array_equal(actual, right)


@pytest.mark.parametrize("dtype", [*WIDE, "float64"])
def test_orders(dtype):
    a, b = numbers_of(dtype, 4, 6), numbers_of(dtype, 4, 6, seed=1)
    b[0] = a[0]
    binary = {
        "Less": np.less,
        "GreaterOrEqual": np.greater_equal,
        "Equal": np.equal,
        "Max": np.maximum,
        "Min": np.minimum,
    }
    for op_type, function in binary.items():
        assert_bits(single(op_type, a, live(b)), [function(a, b)])
    assert_bits(single("Greater", a, b[1]), [a > b[1]])
    assert_bits(single("ReduceMax", a, [1], keepdims=0), [a.max(1)])
    assert_bits(single("ReduceMin", a, [0], keepdims=0), [a.min(0)])
    assert_bits(single("ArgMax", a, axis=1, keepdims=0), [a.argmax(1)])
    assert_bits(single("ArgMin", a, axis=0, keepdims=0), [a.argmin(0)])
    order = np.argsort(a, 1, kind="stable")[:, :3]
    assert_bits(
        single("TopK", a, [3], largest=0, outputs=2), [np.take_along_axis(a, order, 1), order]
    )


def test_a_float64_nan_fails_every_comparison():
    a, b = np.float64([np.nan, 1, np.nan, -np.nan, 2]), np.float64([1, np.nan, np.nan, -np.inf, 3])
    for op_type, function in {"Less": np.less, "LessOrEqual": np.less_equal}.items():
        assert_bits(single(op_type, a, live(b)), [function(a, b)])
    assert_bits(single("Equal", a, live(b)), [a == b])
    assert_bits(single("Min", a, live(b)), [np.minimum(a, b)])
    assert_bits(single("IsNaN", a), [np.isnan(a)])


def test_the_last_of_the_largest_int64():
    t = np.int64([1704000000001, 1704000000000, 1704000000001, 5 + 2**32])
    assert_bits(single("ArgMax", t, select_last_index=1, keepdims=0), [2])


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_unsigned_division(dtype):
    a, b = spread(dtype, 60), np.maximum(spread(dtype, 60, seed=1), 1)
    for divisor in (live(b), b, np.array(3, dtype), np.array(np.iinfo(dtype).max, dtype)):
        value = getattr(divisor, "value", divisor)
        assert_bits(single("Div", a, divisor), [a // value])
        assert_bits(single("Mod", a, divisor), [a % value])


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_casts_between_uint64_and_floats(real):
    numbers = np.uint64([0, 5, 2**53, 2**63, 2**63 + 2**41, 2**64 - 2**41])
    tie = np.uint64([2**63 + 2**39 + 1])
    assert_bits(single("Cast", tie, to=1), [np.float32([2**63 + 2**40])])
    assert_bits(single("Cast", numbers, to=1 if real == np.float32 else 11), [real(numbers)])
    assert_bits(single("Cast", real(numbers), to=13), [numbers])


def test_signed_division_at_the_ends_of_int64():
    a = np.int64([-6 * 10**18, 6 * 10**18, -(2**63), -(2**63), -1, 2**63 - 1])
    b = np.int64([5 * 10**18, -5 * 10**18, 7, -(2**63), -(2**63), -1])
    quotients = np.int64([-1, -1, -(2**63 // 7), 1, 0, 1 - 2**63])
    assert_bits(single("Div", a, live(b)), [quotients])
    assert_bits(single("Mod", a, live(b), fmod=1), [a - quotients * b])


def test_an_exponent_past_int32():
    case = single("Pow", np.int32([-1, -1, 0, 1]), live(np.int64([2**31, 2**32 + 1, 2**32, 2**40])))
    assert_bits(case, [[1, -1, 0, 1]])


def test_shrinking_long_integers():
    case = single("Shrink", np.int32([2**24 + 3, -(2**30) - 1, 1]), bias=2.0, lambd=1.5)
    assert_bits(case, [[2**24 + 1, -(2**30) + 1, 0]])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_an_odd_exponent_past_2_to_the_24(dtype):
    base = np.float32([-1, -1, -2, 1, -1, -2])
    exponent = np.array([2**24 + 1, 2**24 + 2, 2**30 + 1, 2**24 + 1, -(2**30) - 1, 3], dtype)
    for given in (exponent, live(exponent)):
        assert_bits(single("Pow", base, given), [[-1, 1, -np.inf, 1, -1, -8]])
    assert convert(single("Pow", base, exponent % 9)).ops == {"POW": 1}


@pytest.mark.parametrize(
    ("dtype", "bits"), [("int32", 30), ("uint32", 31), ("int64", 40), ("uint64", 40)]
)
def test_the_norm_of_integers(dtype, bits):
    x = rand(300, 3, dtype=dtype, low=0, high=2**bits)
    x >>= np.array(np.arange(300)[:, None] % bits, dtype)
    # Zero, a whole root, and one that is just short of whole.
    x[:4] = [[0, 0, 0], [2**24 + 1, 0, 0], [3 * 9999991, 4 * 9999991, 0], [2 * 9999**2, 19998, 0]]
    roots = [math.isqrt(sum(int(n) ** 2 for n in row)) for row in x]
    assert_bits(single("ReduceL2", x, [1], keepdims=0), [roots])


def test_the_nearest_sample_of_long_integers():
    x = spread("int64", 1, 1, 2, 3)
    grid = np.float32([[[[-1, -1], [1, 1], [0, 1], [3, 0]]]])
    case = single("GridSample", x, live(grid), mode="nearest", align_corners=1)
    assert_bits(case, [[[[[x[0, 0, 0, 0], x[0, 0, 1, 2], x[0, 0, 1, 1], 0]]]]])


IMAGE = np.int32([[[[1, 9], [17, 41]]]])
MATRIX, CENTER = IMAGE[0, 0], np.zeros((1, 1, 1, 2), np.float32)
WITH_FRACTIONS = {
    "Resize": (
        single("Resize", IMAGE, None, [1.0, 1, 1, 2], mode="linear"),
        [1, 3, 7, 9, 17, 23, 35, 41],
    ),
    "GridSample": (single("GridSample", IMAGE, live(CENTER)), [17]),
    "Gemm": (single("Gemm", MATRIX, MATRIX, MATRIX, alpha=0.25, beta=0.5), [39, 99, 187, 479]),
    "Shrink": (single("Shrink", IMAGE, bias=0.5), [0, 8, 16, 40]),
}


@pytest.mark.parametrize("op_type", WITH_FRACTIONS)
def test_long_integers_meet_fractions_only_with_the_flag(op_type):
    case, right = WITH_FRACTIONS[op_type]
    refused(case, match=rf"\({op_type}\).*{NARROWING}")
    file = convert(case, NARROWING)
    file.assert_warns("computed in 32 bits")
    (actual,) = run_litert(file, case.feed(), xnnpack=True).values()
    assert actual.ravel().tolist() == right


def test_widened_bytes_are_resized_without_the_flag():
    text = '(uint8[1,1,2,2] x) => (y) { w = Cast<to=6>(x)  y = Resize<mode="linear">(w,, s) }'
    case = model(text, s=[1.0, 1, 1, 2])
    case.samples["x"] = np.uint8([[[[0, 4], [255, 15]]]])
    assert_bits(case, [[[[[0, 1, 3, 4], [255, 195, 75, 15]]]]])


def test_powers_of_int64():
    base, exponent = (
        np.int64([3, -7, 2, -1, 1, 0, 94906267]),
        np.int64([39, 21, 62, 1001, 70, 0, 2]),
    )
    assert_bits(single("Pow", base, live(exponent)), [base**exponent])
    assert_bits(single("Pow", base, exponent), [base**exponent])
    assert_bits(single("Pow", base[:6] * 999, np.int64(5)), [(base[:6] * 999) ** 5])
    assert_bits(single("Pow", base, 2.0), [base**2])


@pytest.mark.parametrize("dtype", [*WIDE, "int8"])
@pytest.mark.parametrize("rows", [12, "N"])
def test_scatter_reductions(dtype, rows):
    data, updates = spread(dtype, 5, 2), spread(dtype, 12, 2, seed=1)
    ids = np.int64([0, 3, 3, 0, 1, 3, 3, 3, 0, 3, 1, 3])
    functions = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    for reduction, function in functions.items():
        operands = live(ids[:, None], [rows, 1]), live(updates, [rows, 2])
        expected = data.copy()
        function.at(expected, ids, updates)
        assert_bits(single("ScatterND", data, *operands, reduction=reduction), [expected])


def test_a_row_without_updates_keeps_its_infinity():
    data = np.float32([-np.inf, -np.inf])
    case = single("ScatterElements", data, live(np.int64([1])), live([3.0]), reduction="max")
    assert_bits(case, [[-np.inf, 3]])


def test_small_counts_are_scattered_in_one_kernel():
    text = """(bool[N] x, int64[N] i) => (y) {
        ones = Cast<to=7>(x)  y = ScatterElements<reduction="add">(zeros, i, ones) }"""
    feed = {"x": rand(6, dtype=bool), "i": rand(6, dtype=np.int64, low=0, high=2)}
    ops = check(model(text, zeros=[0, 0, 0]), inputs=feed).ops
    assert ops["SCATTER_ND"] == 1 and "TOPK_V2" not in ops


def test_float64_is_moved_with_all_its_bits():
    x, flags = doubles(2, 3, 4), rand(2, 3, 4, dtype=bool)
    assert_bits(single("Transpose", x), [x.T])
    assert_bits(single("Gather", x, live(np.int64([3, -4])), axis=2), [x[..., [3, 0]]])
    assert_bits(single("Concat", x, x[:1] * 3, axis=0), [np.concatenate([x, x[:1] * 3])])
    assert_bits(single("Where", flags, live(x), np.float64(0.1)), [np.where(flags, x, 0.1)])
    assert_bits(single("Tile", x, [2, 1, 1]), [np.tile(x, [2, 1, 1])])
    padded = np.pad(x, 1, constant_values=0.1)
    assert_bits(single("Pad", x, [1] * 6, np.float64(0.1)), [padded])
    assert_bits(single("Neg", x), [-x])
    assert_bits(single("Abs", x), [abs(x)])
    assert_bits(single("Split", x, axis=2, num_outputs=2, outputs=2), np.split(x, 2, 2))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "float64"])
def test_nearest_resizing_only_copies(dtype):
    x = numbers_of(dtype, 1, 2, 3, 3)
    case = single("Resize", x, None, [1.0, 1, 3, 3], mode="nearest")
    assert_bits(case, [x.repeat(3, 2).repeat(3, 3)])


def test_float64_arithmetic_needs_the_flag():
    text = "(int64[2] t) => (y) { d = Cast<to=11>(t)  e = Div(d, m)  y = Cast<to=7>(e) }"
    case = model(text, m=np.float64(60))
    refused(case, match=f"\\(Div\\): LiteRT has no DIV for float64; {NARROWING}")
    check(case, NARROWING).assert_warns("float64, so it is computed in 32 bits.*precision_lost")
    refused(single("Pow", np.int64([9]), 0.5), match=NARROWING)
    refused(single("Transpose", doubles(2, 3)), "--runtime-version", "2.11", match=NARROWING)


def test_float64_that_float32_holds_needs_no_flag():
    text = (
        "(float[9] x) => (y) { d = Cast<to=11>(x)  m = Max(d, c)  f = Ceil(m)  y = Cast<to=1>(f) }"
    )
    assert not check(model(text, c=np.float64(-0.5))).warnings
    refused(model(text, c=np.float64(-0.1)), match=f"CEIL for float64; {NARROWING}")


def test_one_hot_of_an_index_past_int32():
    case = single("OneHot", np.int64([2**32 + 1, 1, -(2**32)]), np.int64(3), [0.0, 1.0])
    assert_bits(case, [[[0, 0, 0], [0, 1, 0], [0, 0, 0]]])


def test_micro_keeps_int32_past_2_to_the_24():
    a, b = spread("int32", 4, 6), spread("int32", 4, 6, seed=1)
    flags, ids = rand(4, 6, dtype=bool), np.int32([3, 0, 3])
    for case, expected in [
        (single("Transpose", a), a.T),
        (single("Gather", a, live(ids)), a[ids]),
        (single("Gather", live(a), ids[::-1] % 2), a[ids[::-1] % 2]),
        (single("Where", flags, live(a), live(b)), np.where(flags, a, b)),
        (single("Neg", a), -a),
        (single("ReduceSum", a, [1], keepdims=0), a.sum(1, dtype="int32")),
        (single("CumSum", a, np.int64(1)), a.cumsum(1, dtype="int32")),
        (single("ReduceMax", a, [1], keepdims=0), a.max(1)),
        (single("ReduceMin", a, [0], keepdims=0), a.min(0)),
        (single("ArgMax", a, axis=1, keepdims=0), a.argmax(1)),
        (single("Mod", a, live(b | 1)), a % (b | 1)),
        (single("Mod", a, np.int32(-1000003)), a % -1000003),
    ]:
        assert_bits(case, [expected], *MICRO)


def test_micro_refuses_what_needs_int64():
    refused(single("Div", np.uint32([3000000000]), np.uint32(7)), *MICRO, match="Div_0")


def test_micro_takes_small_integers_through_one_float():
    case = model("(int32[3] i) => (y) { y = Gather(t, i) }", t=rand(9, dtype=np.int32))
    assert check(case, *MICRO, inputs={"i": np.int32([8, 0, 2])}).ops["GATHER"] == 1


HASHES = {
    "product": "m = Mul(x, big)  y = Mod(m, prime)",
    "square": "m = Mul(x, x)  y = Mod(m, prime)",
    "power": "y = Pow(x, three)",
    "sum of products": "m = Mul(x, half)  s = Add(m, m)  y = Less(s, prime)",
    "bits": "m = Mul(x, big)  y = BitwiseAnd(m, prime)",
    "from float": "f = Cast<to=1>(x)  m = Mul(f, real)  y = Cast<to=7>(m)",
}
FACTORS = {"big": 1000003, "half": 30000, "prime": 97, "three": 3, "real": 1e6}


@pytest.mark.parametrize("target", [MICRO, GPU], ids=["micro", "gpu"])
@pytest.mark.parametrize("name", HASHES)
def test_a_device_refuses_what_passes_int32(name, target):
    case = model(f"(int64[3] x) => (y) {{ {HASHES[name]} }}", **FACTORS)
    refused(case, *target, match=rf"\((Mul|Pow|Add|Cast)\): its result can pass 2\^31.*{NARROWING}")
    check(case, inputs={"x": [40000, -31000, 7]})


def test_the_flag_lets_a_device_compute_in_int32():
    case = model(f"(int64[3] x) => (y) {{ {HASHES['product']} }}", **FACTORS)
    check(case, *MICRO, NARROWING).assert_warns("Mul.*computed in 32 bits")


@pytest.mark.parametrize(("rows", "fits"), [(2000, True), (2200, False), (70000, False)])
def test_ids_are_as_large_as_their_table_allows(rows, fits):
    text = "(int64[3] x) => (e, y) { e = Gather(table, x)  m = Mul(x, big)  y = Mod(m, prime) }"
    case = model(text, table=rand(rows, 1), big=1000003 if rows < 70000 else 32000, prime=97)
    if fits:
        check(case, *MICRO, inputs={"x": [rows - 1, 0, -rows]})
    else:
        refused(case, *MICRO, match=NARROWING)


def test_ids_are_found_before_an_offset():
    text = """(int64[3] x) => (e, y) {
        a = Add(x, one)  e = Gather(table, a)  m = Mul(x, big)  y = Mod(m, prime) }"""
    refused(model(text, one=1, table=rand(200000), big=20011, prime=97), *MICRO, match=NARROWING)


def test_the_product_of_two_masks_may_wrap():
    text = "(int64[1,4] m) => (y) { t = Transpose(m)  p = Mul(m, t)  y = Cast<to=9>(p) }"
    check(model(text), *GPU, inputs={"m": [[1, 0, 65535, 65535]]})


def test_a_product_that_only_picks_a_row_may_wrap():
    text = """(int64[4] mask) => (y) {
        counts = CumSum(mask, zero)  positions = Mul(counts, mask)  y = Gather(table, positions) }"""
    file = check(model(text, zero=0, table=rand(9, 2)), *MICRO, inputs={"mask": [0, 1, 1, 1]})
    assert not [line for line in file.warnings if "precision_lost" in line]


@pytest.mark.parametrize(("step", "fits"), [("Add(s, x)", True), ("Add(s, s)", False)])
def test_a_loop_that_doubles_outgrows_int32(step, fits):
    text = f"""(int64[2] x, int64 n) => (y) {{
        y = Loop(n, , x) <body = body (int64 i, bool go, int64[2] s) => (bool more, int64[2] next) {{
            more = Identity(go)  next = {step} }}> }}"""
    if fits:
        check(model(text), *MICRO, inputs={"n": 20})
    else:
        refused(model(text), *MICRO, match=rf"\(Add\).*{NARROWING}")


def test_a_mask_past_int32_is_not_cut_short():
    case = single("BitwiseAnd", np.int64([-1, 5]), np.int64(0xFFFFFFFF))
    refused(case, *GPU, match=NARROWING)
    refused(single("BitwiseXor", np.uint64([2**40]), np.uint64(1)), *GPU, match=NARROWING)
    check(single("BitwiseAnd", np.int64([-1, 5]), np.int64(0xFFFF)), *GPU)


def test_narrowing_takes_no_constant_that_does_not_fit():
    case = single("Add", np.float64([1]), np.float64([1e300]))
    refused(case, "--allow-narrowing", match="Add_0.*does not fit into float32")
