"""Arithmetic on open sizes becomes formulas, which give to the bit what ONNX Runtime gives."""

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper

from harness import Builder, convert, model, reference, refused, run_litert

FLOAT, DOUBLE, INT64, BOOL = (
    TensorProto.FLOAT,
    TensorProto.DOUBLE,
    TensorProto.INT64,
    TensorProto.BOOL,
)
TOP = 2**24


class Sizes(Builder):
    """A model of sizes alone. Its input is empty, so that any size can be tried."""

    def __init__(self, names="L"):
        super().__init__()
        shape = self.Shape(self.input("x", [0, *names]))
        self.sizes = [self.Gather(shape, 1 + i) for i in range(len(names))]
        self.n = self.sizes[0]
        self.f = self.float(self.n)

    def float(self, x):
        return self.Cast(x, to=FLOAT)

    def int(self, x):
        return self.Cast(x, to=INT64)

    def roundings(self, x):
        return [self.int(y) for y in (x, self.Floor(x), self.Ceil(x), self.Round(x))]

    def case(self, *sizes):
        """Gives each size as a number, and its magnitude as the length of an empty output."""
        shapes = [self.Concat([0], self.Reshape(self.Abs(n), [-1]), axis=0) for n in sizes]
        return self.model(*sizes, *(self.Reshape("x", shape, allowzero=1) for shape in shapes))


def agree(case, sizes, may_fail_from=None, is_early=True):
    """Returns the file. An early one has its outputs' shapes before each call."""
    file = convert(case)
    assert ("sized_by_data" not in file.stderr) == is_early
    session = onnxruntime.InferenceSession(case.proto.SerializeToString(), _plain_options())
    interpreter = Interpreter(model_content=file.data)

    def shapes():
        return [tuple(slot["shape"]) for slot in interpreter.get_output_details()]

    for size in sizes:
        shape = [0, *np.atleast_1d(size).tolist()]
        try:
            interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape)
            interpreter.allocate_tensors()
            prepared = shapes()
            interpreter.invoke()
        except RuntimeError:
            assert may_fail_from and max(shape) >= may_fail_from, f"a call fails at {size}"
            continue
        expected = session.run(None, {"x": np.empty(shape, np.float32)})
        assert (prepared if is_early else shapes()) == [y.shape for y in expected], f"at {size}"
        for slot, y in zip(interpreter.get_output_details(), expected, strict=True):
            assert not y.size or interpreter.get_tensor(slot["index"]).tolist() == y.tolist(), size
    return file


def _plain_options():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return options


def lengths(most=TOP, count=300):
    """Short ones, some of each magnitude, and runs of neighbours where floats are coarse."""
    generator = np.random.default_rng(0)
    spread = np.exp(generator.uniform(4, np.log(most), count)).astype(int)
    runs = [int(most * part) - i for part in (0.2, 0.4, 0.6, 0.8, 1) for i in range(24)]
    return [*range(64), *spread.tolist(), *runs]


def same_pad(g, size, kernel, stride):
    """timm's get_same_padding."""
    f = g.float(size)
    covered = g.Mul(g.Sub(g.Ceil(g.Div(f, float(stride))), 1.0), float(stride))
    pad = g.Clip(g.Sub(g.Add(g.Add(covered, kernel - 1.0), 1.0), f), 0.0)
    half = g.int(g.Div(pad, 2.0))
    return [half, g.int(g.Sub(pad, g.float(half)))]


def extra_padding(g, size, stride):
    """EnCodec's get_extra_padding_for_conv1d."""
    frames = g.Add(g.Div(g.float(g.Sub(size, stride)), float(stride)), 1.0)
    return [g.Sub(g.Add(g.Mul(g.Sub(g.int(g.Ceil(frames)), 1), stride), stride), size)]


def as_double(g):
    return g.Cast(g.n, to=DOUBLE)


FORMULAS = {
    "same_pad": lambda g: same_pad(g, g.n, 3, 2) + same_pad(g, g.n, 7, 3),
    "windows": lambda g: [g.int(g.Mul(g.Ceil(g.Div(g.f, 7.0)), 7.0))],
    "half": lambda g: g.roundings(g.Mul(g.f, 0.5)),
    "quarter_and_a_half": lambda g: g.roundings(g.Add(g.Mul(0.25, g.f), 0.5)),
    "third": lambda g: g.roundings(g.Div(g.f, 3.0)),
    "signed_seventh": lambda g: g.roundings(g.Div(g.Sub(g.f, 40.0), -7.0)),
    "half_of_a_fifth": lambda g: g.roundings(g.Mul(g.Div(g.f, 5.0), 0.5)),
    "clamped": lambda g: g.roundings(g.Min(g.Max(g.Div(g.f, 3.0), 2.5), 1e6)),
    "chosen": lambda g: g.roundings(g.Where(g.Less(g.n, 20), g.Mul(g.f, 0.5), 10.5)),
    "compared": lambda g: [g.int(g.Less(g.Div(g.f, 3.0), 7.0)), g.int(g.Greater(g.f, 20.5))],
    "double": lambda g: g.roundings(g.Add(g.Div(as_double(g), np.float64(3)), np.float64(0.5))),
    "double_product": lambda g: g.roundings(g.Mul(as_double(g), np.float64(0.125))),
    "remainder": lambda g: [g.int(g.Sub(g.f, g.Mul(g.Floor(g.Div(g.f, 7.0)), 7.0)))],
    "sign": lambda g: [g.int(g.Sign(g.Sub(g.f, 9.0)))],
    "there_and_back": lambda g: [g.int(g.f)],
    "root": lambda g: g.roundings(g.Sqrt(g.Add(g.f, 1.0))),
    "trunc": lambda g: [
        g.int(g.Mul(g.Floor(g.Abs(x)), g.Sign(x))) for x in [g.Mul(g.Sub(g.f, 9.0), 0.7)]
    ],
    "below_zero": lambda g: [g.int(g.Less(g.Mul(g.Sub(g.f, 9.0), 0.7), 0.0))],
    "truth": lambda g: [g.int(g.Not(g.Cast(g.float(g.Mod(g.n, 3)), to=BOOL)))],
    "running_sum": lambda g: [g.CumSum(g.Concat([2], g.Shape("x"), axis=0), 0)],
    "divided": lambda g: [g.Div(g.Add(g.int(g.Ceil(g.Div(g.f, 3.0))), 1), 2)],
    "modulo": lambda g: [g.Mod(g.int(g.Div(g.f, 3.0)), 5, fmod=fmod) for fmod in (0, 1)],
    "reduced": lambda g: [g.ReduceMax(g.int(g.Mul(g.f, [0.5, 0.25])))],
    "summed": lambda g: [g.CumSum(g.int(g.Mul(g.f, [0.5, 0.25])), 0)],
    "listed": lambda g: [g.int(g.Floor(g.Mul(g.float(g.Shape("x")), [[0.5], [0.25]])))],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_floats_become_formulas(name):
    g = Sizes()
    case = g.case(*FORMULAS[name](g))
    agree(case, [*lengths(), TOP + 1, TOP + 3, 3 * TOP + 1], may_fail_from=TOP - 64)


@pytest.mark.parametrize("stride", [2, 3, 5, 6, 7, 8, 320])
def test_a_second_rounding_is_followed(stride):
    """At 3 * 2^22 + 1 samples, adding 1 to the quotient by 3 loses its fraction."""
    g = Sizes()
    more = g.Add(g.Div(g.f, float(stride)), 3.0)
    case = g.case(*extra_padding(g, g.n, stride), g.int(more), g.int(g.Ceil(more)))
    near_powers = [
        stride * (2**power + k) + i
        for power in range(14, 23)
        for k in range(-4, 2)
        for i in (-1, 1)
    ]
    agree(case, [*lengths(count=50), *near_powers], may_fail_from=TOP - 4 * stride)


@pytest.mark.parametrize(
    ("op", "factor"),
    [("Mul", c) for c in (0.7, 0.6, 1.1, 0.1, 1 / 3, 1.5, 0.75, 0.9, -0.3, 2.5, 0.003)]
    + [("Div", c) for c in (0.7, 2.5, 1.1, 14.0, 0.1, 44.1, 320.0)],
)
def test_a_product_rounds_as_float32_does(op, factor):
    g = Sizes()
    case = g.case(*g.roundings(g.node(op, g.f, factor)))
    most = int(TOP / max(1, factor if op == "Mul" else 1 / factor)) - 2
    multiples = [size // 770 * 770 for size in lengths(most)]
    agree(case, [*lengths(most), *range(0, 2000, 5), *multiples])


@pytest.mark.parametrize("spelling", ["sqrt", "power", "double", "integer"])
def test_a_root_rounds_as_floats_do(spelling):
    g = Sizes("HW")
    g.n = g.Gather(g.Shape(g.Flatten("x", axis=1)), 1)
    g.f = g.float(g.n)
    outputs = {
        "sqrt": lambda: g.roundings(g.Sqrt(g.f)),
        "power": lambda: [g.int(g.Pow(g.f, 0.5))],
        "double": lambda: g.roundings(g.Sqrt(as_double(g))),
        "integer": lambda: [g.Pow(g.n, 0.5)],
    }[spelling]()
    case = g.case(*outputs)
    sides = [21, 1025, 2048, 2049, 2897, 4096, 4097, 5793, 8191, 8192, 11586, 32768, 40000]
    gaps = (-130, -65, -9, -3, -2, -1, 0, 1, 2, 3, 9, 65, 130)
    near = [s * s + half + gap for s in sides for half in (0, s) for gap in gaps]
    agree(case, [(1, size) for size in [*lengths(2**30), *near]] + [(21, 21)])


def test_the_quotient_of_two_sizes():
    g = Sizes("HW")
    ratio = g.Div(g.f, g.float(g.sizes[1]))
    case = g.case(g.int(ratio), g.int(g.Ceil(ratio)), g.int(g.Greater(ratio, 1.0)))
    agree(case, [(h, w) for h in (0, 1, 6, 7, 49, 441, TOP - 1) for w in (1, 3, 7, 49)])


def test_a_part_of_a_divisor_may_be_0():
    g = Sizes("PS")
    total = g.float(g.Add(*g.sizes))
    agree(g.case(g.int(g.Ceil(g.Div(512.0, total)))), [(0, 5), (5, 0), (3, 4)])


@pytest.mark.parametrize("use", ["guarded", "less", "greater", "at_most", "equal"])
def test_a_divisor_of_0_that_does_no_harm(use):
    g = Sizes("HW")
    ratio = g.Div(g.float(g.sizes[1]), g.f)
    y = {
        "guarded": lambda: g.Where(g.Greater(g.f, 0.0), g.Ceil(ratio), 0.0),
        "less": lambda: g.Less(ratio, 2.0),
        "greater": lambda: g.Greater(ratio, 2.0),
        "at_most": lambda: g.LessOrEqual(ratio, 2.0),
        "equal": lambda: g.Equal(ratio, 1.0),
    }[use]()
    agree(g.case(g.int(y)), [(h, w) for h in (0, 1, 3) for w in (0, 1, 2, 7)])


def test_an_infinite_quotient_that_a_minimum_ends_stays_in_floats():
    g = Sizes("HW")
    y = g.Min(g.Ceil(g.Div(g.float(g.sizes[1]), g.f)), 10.0)
    agree(g.case(g.int(y)), [(0, 3), (2, 3), (1, 30)], is_early=False)


# Each has a constant with a long binary fraction, and says whether a formula is left.
LONG_FRACTIONS = {
    "less": (lambda g: g.Less(as_double(g), np.float64(0.7)), True),
    "greater": (lambda g: g.Greater(g.f, 1e-7), True),
    "threshold": (lambda g: g.Greater(g.f, 1333.3), True),
    "minimum": (lambda g: g.Ceil(g.Min(g.f, 1e-7)), False),
    "maximum": (lambda g: g.Ceil(g.Max(g.f, 1.1)), False),
    "dividend": (lambda g: g.Ceil(g.Div(1e-6, g.Add(g.f, 1.0))), False),
}


@pytest.mark.parametrize("name", LONG_FRACTIONS)
def test_a_long_fraction_does_not_overflow(name):
    g = Sizes()
    build, is_early = LONG_FRACTIONS[name]
    sizes = [0, 1, 2, 300, 1333, 1334, 2049, 70000, 2**20, TOP - 1]
    agree(g.case(g.int(build(g))), sizes, is_early=is_early)


def test_a_long_fraction_in_float64_is_refused():
    g = Sizes()
    refused(g.case(g.int(g.Ceil(g.Min(as_double(g), np.float64(0.1))))), match="float64")


FAR_REACHING = {
    "power_of_two": (lambda g: [g.int(g.Mul(g.f, 16.0))], TOP),
    "eighths": (lambda g: g.roundings(g.Add(g.f, 0.875)), TOP - 1),
    "signed_half": (lambda g: g.roundings(g.Sub(20.5, g.f)), TOP),
    "even_factor": (lambda g: g.roundings(g.Div(g.Mul(g.f, 10.0), 4.0)), TOP // 5),
    "root": (lambda g: [g.int(g.Sqrt(g.Add(g.Ceil(g.Div(g.f, 4.0)), g.f)))], TOP // 5 * 4),
    "at_least": (lambda g: [g.int(g.Round(g.Max(g.f, 0.875)))], TOP - 1),
}


@pytest.mark.parametrize("name", FAR_REACHING)
def test_only_a_number_of_the_model_sets_the_limit(name):
    g = Sizes()
    build, most = FAR_REACHING[name]
    near_powers = [2**power + i for power in range(20, 24) for i in (-1, 0, 1, 2)]
    agree(g.case(*build(g)), [*lengths(most, 50), *(n for n in near_powers if n <= most)])


def test_each_input_size_has_its_own_limit():
    g = Sizes("HW")
    y = g.Div(g.Mul(g.f, 5.0), g.float(g.sizes[1]))
    agree(g.case(g.int(g.Ceil(y))), [(TOP // 5, 7), (7, TOP)])
    agree(g.case(g.int(g.Round(g.Div(g.Min(g.f, 9.0), g.float(g.sizes[1]))))), [(7, 2), (7, TOP)])


@pytest.mark.parametrize(("factor", "use"), [(3.0, "data"), (1.5, "shape")])
def test_a_branch_that_is_not_taken_keeps_long_inputs(factor, use):
    result = "Identity(n)" if use == "data" else "Shape(r)"
    case = model(
        f"""(float[0,L] x, bool c) => (y) {{
            s = Shape<start=1>(x)  f = Cast<to=1>(s)
            y = If(c) <then_branch = a() => (int64[1] u) {{
                           d = Mul(f, k)  n = Cast<to=7>(d)  r = ConstantOfShape(n)  u = {result} }},
                       else_branch = b() => (int64[1] v) {{ v = Identity(s) }}> }}""",
        k=factor,
    )
    file = convert(case)
    for size, flag, expected in [(TOP - 1, False, TOP - 1), (10, True, int(10 * factor))]:
        feed = {"x": np.empty((0, size), np.float32), "c": np.array(flag)}
        assert run_litert(file, feed)["y"].tolist() == [expected]


DATA = {
    "third": lambda g: g.Ceil(g.Div(g.f, 3.0)),
    "nan": lambda g: g.Floor(g.Sqrt(g.Sub(g.f, 3.0))),
    "negative_zero": lambda g: g.Div(1.0, g.Ceil(g.Div(g.Add(g.f, 1.0), -10.0))),
    "zero_by_zero": lambda g: g.Div(0.0, g.f),
    "infinite": lambda g: g.Ceil(g.Div(512.0, g.f)),
    "many": lambda g: g.Round(g.Mul(g.f, np.linspace(0.1, 0.9, 16, dtype=np.float32))),
}


@pytest.mark.parametrize("name", DATA)
def test_data_keeps_the_floats_and_needs_no_limit(name):
    g = Sizes()
    case = g.model(DATA[name](g))
    file = convert(case)
    assert len(file.data) < 3000
    for size in (0, 1, 7, 1000, 2 * TOP):
        feed = {"x": np.empty((0, size), np.float32)}
        np.testing.assert_array_equal(
            *run_litert(file, feed).values(), *reference(case, feed).values()
        )


@pytest.mark.parametrize(
    ("op", "number", "expected"),
    [("Sub", np.uint8(0), 255), ("Add", np.int8(127), -128), ("Sub", np.uint32(0), 2**32 - 1)],
)
def test_a_narrow_type_wraps(op, number, expected):
    g = Sizes()
    flag = g.Cast(g.Cast(g.n, to=BOOL), to=helper.np_dtype_to_tensor_dtype(number.dtype))
    file = convert(g.model(g.int(g.node(op, number, flag))))
    assert list(run_litert(file, {"x": np.empty((0, 3), np.float32)}).values()) == [expected]


def test_a_size_in_float16_is_rounded():
    g = Sizes()
    half = g.Cast(g.n, to=TensorProto.FLOAT16)
    agree(g.case(g.int(half)), [*lengths(65504, 50), *range(2040, 2060), 4098, 4102])


def test_a_size_in_bfloat16_is_rounded():
    g = Sizes()
    case = g.case(g.int(g.Cast(g.n, to=TensorProto.BFLOAT16)))
    agree(case, [0, 256, 257, 259, 2049], is_early=False)


NEAR_MISSES = {
    "there_and_back": lambda g: g.Mul(g.Div(g.f, 41.0), 41.0),
    "two_factors": lambda g: g.Mul(g.Mul(g.f, 0.7), 10.0),
    "two_quotients": lambda g: g.Add(g.Div(g.f, 3.0), g.Div(g.f, 7.0)),
    "product_and_a_half": lambda g: g.Add(g.Mul(g.f, 0.7), 0.5),
    "square": lambda g: g.Div(g.Mul(g.f, g.f), 3.0),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_no_formula_gives_stays_in_floats(name):
    g = Sizes()
    case = g.case(*g.roundings(NEAR_MISSES[name](g)))
    agree(case, lengths(2 * TOP if name != "square" else 50000, count=50), is_early=False)


def test_a_call_fails_where_float32_no_longer_holds_the_size():
    g = Sizes()
    case = g.case(g.int(g.Ceil(g.Div(g.f, 2.0))))
    file = agree(case, [TOP - 1, TOP])
    with pytest.raises(RuntimeError, match="GATHER"):
        run_litert(file, {"x": np.empty((0, TOP + 1), np.float32)})


def test_a_sum_with_a_quotient_that_is_never_positive():
    g = Sizes()
    agree(g.case(g.Add(g.n, g.int(g.Floor(g.Div(g.f, -3.0))))), range(12))


@pytest.mark.parametrize(("scale", "step"), [(1.0, 0.5), (0.5, 1.0), (1.0, 0.3), (0.25, 1.5)])
def test_a_range_of_floats(scale, step):
    g = Sizes()
    case = g.case(g.Shape(g.Range(0.0, g.Mul(g.f, scale), step)))
    agree(case, lengths(2**16, count=50))


def test_a_range_up_to_a_rounded_size():
    g = Sizes()
    case = g.case(g.Shape(g.Range(1, g.int(g.Ceil(g.Div(g.f, 3.0))), 2)))
    agree(case, range(20))


def test_a_coefficient_may_pass_int32_where_the_size_does_not():
    g = Sizes()
    size = g.Sub(2**31 - 1, g.Mul(g.int(g.Less(g.n, 4)), 2**31))
    case = g.model(g.Min(size, g.n))
    file = convert(case)
    for length, right in [(3, -1), (9, 9)]:
        assert list(run_litert(file, {"x": np.empty((0, length), np.float32)}).values()) == [right]


def test_a_size_that_cancels_gives_nan_at_0_or_fails():
    g = Sizes()
    case = g.model(g.Div(g.Mul(g.f, 2.0), g.f))
    some, none = ({"x": np.empty((0, length), np.float32)} for length in (3, 0))
    file, guarded = convert(case), convert(case, "--allow-empty-batch")
    assert [*run_litert(file, some).values(), *run_litert(guarded, some).values()] == [2, 2]
    assert np.isnan(*run_litert(guarded, none).values())
    with pytest.raises(RuntimeError, match="Division by 0"):
        run_litert(file, none)


def test_a_chosen_size_may_be_very_large():
    g = Sizes()
    agree(g.case(g.Where(g.Less(g.n, 4), 2, 2**30 + 5)), [3, 9], is_early=False)
