"""Indices and thresholds keep their bits where floats are held in half precision."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness import Case, check, convert, live, model, rand, reference, refused, single
from harness.runtimes import run_gpu, run_on_arm

pytestmark = pytest.mark.full
IDS = np.int32([0, 2049, 4097, 16383, 5001, 77, 12345, 8191])
GRAPHS = {
    "ids as floats": ("float[8] x", "i = Cast<to=6>(x)  y = Gather(table, i)", np.float32(IDS)),
    "sliced ids": (
        "float[8] x",
        "s = Slice(x, one, seven)  y = Cast<to=7>(s)",
        np.float32(IDS),
    ),
    "row of a peak": ("int32[8] x", "f = Cast<to=1>(x)  d = Div(f, width)  y = Cast<to=6>(d)", IDS),
    "column of a peak": (
        "int32[8] x",
        "f = Cast<to=1>(x)  d = Div(f, width)  r = Floor(d)  m = Mul(r, width)  c = Sub(f, m)"
        "  y = Cast<to=6>(c)",
        IDS,
    ),
    "flat position": (
        "float[8] x",
        "r = Round(x)  c = Clip(r, zero, width)  m = Mul(c, width)  a = Add(m, c)  y = Cast<to=6>(a)",
        np.float32([0, 3, 50, 77, 99, 101, 127, 200]),
    ),
    "table of indices": (
        "int32[8] x",
        "g = Gather(numbers, x)  i = Cast<to=6>(g)  y = Gather(table, i)",
        IDS,
    ),
    "cell of a point": (
        "float[8] x",
        "f = Floor(x)  m = Mul(f, width)  c = Ceil(x)  a = Add(m, c)  y = Cast<to=6>(a)",
        np.float32([21.5, -3.25, 99.999, 0, 2049, 77.001, -0.5, 5]),
    ),
    "rounded ids": (
        "float[8] x",
        "p = Relu(x)  r = Round(p)  y = Cast<to=6>(r)",
        np.float32([2049, 2049.5, 2050.5, -3, 0.5, 1.4999, 4097.51, 7]),
    ),
    "half of an index": (
        "int32[8] x",
        "f = Cast<to=1>(x)  h = Mul(f, half)  c = Ceil(h)  y = Cast<to=6>(c)",
        IDS,
    ),
    "count of frames": (
        "int64[8] x",
        "f = Cast<to=1>(x)  p = Add(f, five)  d = Div(p, width)  a = Add(d, five)  r = Floor(a)"
        "  y = Cast<to=7>(r)",
        np.int64([0, 121, 122, 16000, 48000, 48001, 80000, 1600190]),
    ),
    "frames that are left": (
        "int32[8] x",
        "f = Cast<to=1>(x)  d = Div(f, width)  s = Sub(five, d)  a = Add(s, five)  y = Cast<to=6>(a)",
        IDS,
    ),
    "row in a large image": (
        "int32[8] x",
        "f = Cast<to=1>(x)  d = Div(f, width)  y = Cast<to=6>(d)",
        IDS * np.int32(99),
    ),
    "point of a peak": (
        "float[8,16384] x",
        "i = ArgMax<axis=1>(x)  f = Cast<to=1>(i)  d = Div(f, width)  r = Floor(d)"
        "  m = Mul(r, width)  c = Sub(f, m)  e = Mod<fmod=1>(f, width)  y = Concat<axis=1>(r, c, e)",
        np.float32(np.arange(16384) == IDS[:, None]),
    ),
    "largest id": ("int32[8] x", "f = Cast<to=1>(x)  y = ArgMax(f)", 49400 + np.int32(range(8))),
    "largest ids": (
        "int32[8] x",
        "f = Cast<to=1>(x)  v, y = TopK(f, seven)",
        49400 + np.int32(range(8)),
    ),
    "years": ("float[8] x", "y = LessOrEqual(x, year)", np.float32(range(2012, 2020))),
    "depths": ("float[8] x", "y = Less(x, depth)", -np.float32(range(4996, 5004))),
    "token": ("int32[8] x", "f = Cast<to=1>(x)  y = Equal(f, token)", IDS - np.int32(1)),
}


def case_of(name):
    given, lines, x = GRAPHS[name]
    case = model(
        f"({given}) => (y) {{ {lines} }}",
        table=np.int32(range(16384)),
        numbers=np.float32(range(16384))[::-1].copy(),
        one=[1],
        seven=[7],
        zero=0.0,
        half=0.5,
        five=5.0,
        width=127.0,
        year=2015.5,
        depth=-5001.0,
        token=4097.0,
    )
    case.samples["x"] = x
    return case


def forest(*preprocessing):
    years = np.float32(rand(3000, 3, dtype=np.int32, low=1900, high=2100))
    x = np.hstack([years, rand(3000, 3)])
    trees = make_pipeline(*preprocessing, RandomForestClassifier(4, random_state=0))
    trees.fit(x, rand(3000, dtype=np.int32, low=0, high=2))
    return Case(to_onnx(trees, x[:1], options={"zipmap": False}), {"X": x[:40]})


def assert_same(outputs, case):
    for actual, right in zip(outputs.values(), reference(case, case.samples).values(), strict=True):
        np.testing.assert_array_equal(actual, right)


@pytest.mark.parametrize("name", GRAPHS)
def test_on_the_gpu(name):
    case = case_of(name)
    assert_same(run_gpu(check(case, "--target", "gpu"), case.samples, half=True)[0], case)


@pytest.mark.parametrize("preprocessing", [[], [StandardScaler()]], ids=["raw", "scaled"])
def test_a_forest_on_the_gpu(preprocessing):
    case = forest(*preprocessing)
    file = check(case, "--target", "gpu", "--batch", "40")
    assert_same(run_gpu(file, case.samples, half=True)[0], case)


def test_a_forest_on_the_gpu_at_a_batch_of_one():
    x = np.float32([[0.1], [0.10001], [0.10002], [0.10003]])
    trees = RandomForestClassifier(2, bootstrap=False, random_state=0).fit(x, [0, 1, 0, 1])
    case = Case(to_onnx(trees, x[:1], options={"zipmap": False}), {"X": x[:1]})
    file = check(case, "--target", "gpu", "--batch", "1")
    labels = [run_gpu(file, {"X": row[None]}, half=True)[0]["label"].item() for row in x]
    assert labels == [0, 1, 0, 1]


THRESHOLDS = {
    "list": "t = Gather(list, n)",
    "rows": "r = Gather(rows, n)  t = Gather<axis=2>(r, zero)",
    "elements": "t = GatherElements<axis=1>(row, n)",
    "choice": "b = Cast<to=9>(n)  t = Where(b, list, root)",
    # The root decides between thresholds that are far from the features.
    "root": "b = LessOrEqual(v, root)  i = Cast<to=7>(b)  t = Gather(far, i)",
}


@pytest.mark.parametrize("lines", THRESHOLDS.values(), ids=THRESHOLDS)
def test_a_tree_of_plain_operators_on_the_gpu(lines):
    numbers = np.float32([0.100015, 0.100012])
    case = model(
        "(float[1,3] x, int64[1,2] n) => (y)"
        f"{{ v = Gather<axis=1>(x, features)  {lines}  y = LessOrEqual(v, t) }}",
        features=[2, 0],
        zero=0,
        root=numbers[0],
        far=np.float32([-1, 1]),
        list=numbers,
        row=numbers[None],
        rows=np.c_[numbers, numbers + 1],
    )
    case.samples |= {"x": np.float32([[0.10002, 0, 0.10001]]), "n": np.int64([[0, 1]])}
    file = check(case, "--target", "gpu")
    assert run_gpu(file, case.samples, half=True)[0]["y"].tolist() == [[True, False]]


PICKS = {
    "gather": "v = Gather<axis=1>(x, features)  y = Less(v, list)",
    "product": "v = MatMul(x, columns)  y = Less(v, list)",
    "product with an activation": "p = MatMul(x, columns)  v = Relu(p)  y = Less(v, list)",
    "product from the left": "v = Gemm<transB=1>(rows, x)  y = Less(v, column)",
}


def stumps(lines, batch=3):
    rows = np.eye(5, 4, dtype=np.float32)[[2, 0, 0, 4]]
    thresholds = np.float32([0.100015, 0.100012, 70000, 0])
    case = model(
        f"(float[{batch},4] x) => (y) {{ {lines} }}",
        features=[2, 0, 0, 1],
        rows=rows,
        columns=rows.T,
        list=thresholds,
        column=thresholds[:, None],
    )
    close = [[0.10002, 1, 0.10001, 9e4], [0.10001, -1, 0.10002, 0], [69999, 0, 0, 0]]
    case.samples["x"] = np.float32(close)
    return case


@pytest.mark.parametrize("lines", PICKS.values(), ids=PICKS)
@pytest.mark.parametrize("batch", [3, "N"])
def test_features_against_a_table_of_thresholds_on_the_gpu(lines, batch):
    case = stumps(lines, batch)
    assert_same(run_gpu(check(case, "--target", "gpu"), case.samples, half=True)[0], case)


@pytest.mark.parametrize("lines", PICKS.values(), ids=PICKS)
def test_a_feature_that_is_not_finite_spoils_what_multiplies_it(lines):
    x = np.float32([[-np.inf, 0, 0, 0], [0, 0, 0, np.nan], [np.inf, 0, -np.inf, 0], [0, 0, 0, 0]])
    check(stumps(lines, "N"), "--allow-float16", inputs={"x": x})


@pytest.mark.parametrize("weights", [[[1, 0], [1, 1]], [[2, 0], [0, 1]], [[0, -1], [1, 0]]])
def test_a_product_that_does_more_than_pick_stays_one(weights):
    text = "(float[9,2] x) => (y) { v = MatMul(x, w)  y = Less(v, t) }"
    file = check(model(text, w=np.float32(weights), t=[0.1, 0.2]), "--allow-float16")
    assert file.ops["FULLY_CONNECTED"] == 1


def test_pixels_are_not_summed_before_a_layer_has_made_them_small():
    case = model(
        "(float[1,4,6,6] x) => (y)"
        "{ c = Conv(x, w)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c) }",
        w=rand(24, 4, 1, 1, low=0.5) / 64,
    )
    feed = {"x": np.full([1, 4, 6, 6], 30000, np.float32)}
    [(_, outputs)] = run_on_arm([(check(case, "--allow-float16"), feed)])
    np.testing.assert_allclose(outputs["y"], reference(case, feed)["y"], rtol=4e-3)


def test_in_xnnpack_on_arm():
    cases = [*map(case_of, GRAPHS), forest()]
    answers = run_on_arm([(check(case, "--allow-float16"), case.samples) for case in cases])
    for case, (_, outputs) in zip(cases, answers, strict=True):
        assert_same(outputs, case)


def octets(*shape):
    return rand(*shape, dtype=np.uint8, low=0, high=255)


INTEGERS = {
    "quotient": single("Div", np.uint32([70001, 2**32 - 1, 2**31, 6]), np.uint32(7)),
    "product": single("MatMulInteger", octets(4, 512), octets(512, 5), np.uint8(200), np.uint8(9)),
    "live product": single("MatMulInteger", octets(4, 64), live(octets(64, 5))),
    "convolution": single("ConvInteger", octets(1, 4, 8, 8), octets(5, 4, 3, 3), np.uint8(255)),
}


@pytest.mark.parametrize("case", INTEGERS.values(), ids=INTEGERS)
def test_integers_that_go_through_floats_on_the_gpu(case):
    assert_same(run_gpu(check(case, "--target", "gpu"), case.samples, half=True)[0], case)


def test_integers_that_go_through_floats_on_arm():
    wide = single("Div", np.int64([70001, 2**62 + 12345, -(10**15)]), live(np.int64([7, 3, 99991])))
    cases = [wide, *INTEGERS.values()]
    answers = run_on_arm([(check(case, "--allow-float16"), case.samples) for case in cases])
    for case, (_, outputs) in zip(cases, answers, strict=True):
        assert_same(outputs, case)


def test_a_longer_sum_of_integers_needs_float32():
    case = single("MatMulInteger", octets(4, 513), octets(513, 5))
    refused(case, "--target", "gpu", match="half precision cannot hold.*--allow-narrowing")
    check(case, "--target", "gpu", "--allow-narrowing")
    file = check(INTEGERS["live product"], "--allow-float16", "--allow-narrowing")
    assert file.ops["BATCH_MATMUL"] == 1


ANGLES = {
    "product": "a = Mul(f, frequencies)",
    "outer product": "a = MatMul(f, frequencies)",
    "rotary": "r = Transpose(f)  p = MatMul(column, r)  t = Transpose(p)  a = Concat<axis=1>(t, t)",
}


def waves(lines):
    frequencies = np.float32(1e4 ** -np.linspace([0], [1], 8))
    text = f"(int64[8,1] x) => (y, z) {{ f = Cast<to=1>(x)  {lines}  y = Sin(a)  z = Cos(a) }}"
    case = model(text, frequencies=frequencies.T, column=frequencies, one=1.0)
    case.samples["x"] = np.int64([0, 1, -77, 1001, 2049, 4097, 32767, 70001])[:, None]
    return case


def assert_within_half_precision(outputs, case):
    for actual, right in zip(outputs.values(), reference(case, case.samples).values(), strict=True):
        np.testing.assert_allclose(actual, right, atol=0.01)


@pytest.mark.parametrize("name", ANGLES)
def test_waves_of_positions_on_the_gpu(name):
    case = waves(ANGLES[name])
    file = check(case, "--target", "gpu", inputs={"x": np.arange(8)[:, None]})
    assert file.is_whole_on_gpu
    assert_within_half_precision(run_gpu(file, case.samples, half=True)[0], case)


def test_waves_of_positions_on_arm():
    cases = list(map(waves, ANGLES.values()))
    answers = run_on_arm([(check(case, "--allow-float16"), case.samples) for case in cases])
    for case, (_, outputs) in zip(cases, answers, strict=True):
        assert_within_half_precision(outputs, case)


@pytest.mark.parametrize("lines", ["a = Mul(f, f)", "s = Sqrt(f)  a = Mul(s, frequencies)"])
def test_other_angles_stay_as_they_are(lines):
    assert "DIV" not in convert(waves(lines), "--target", "gpu").ops


def test_small_angles_keep_their_digits():
    text = "(int32[2] x) => (y) { f = Cast<to=1>(x)  a = Mul(f, k)  y = Sin(a) }"
    case, feed = model(text, k=2e-4), {"x": np.int32([1, 5])}
    outputs = run_gpu(convert(case, "--target", "gpu"), feed, half=True)[0]
    np.testing.assert_allclose(outputs["y"], [2e-4, 1e-3], rtol=2e-3)


@pytest.mark.parametrize("flags", [["--target", "gpu"], ["--allow-float16"]], ids=["gpu", "arm"])
def test_the_largest_of_huge_rounded_floats(flags):
    case = model("(float[4] x) => (y) { f = Floor(x)  y = ArgMax(f) }")
    check(case, *flags, inputs={"x": [1.2, 0, 2e15, 3e15]})


def test_an_old_release_is_refused_with_the_cause():
    flags = ["--target", "gpu", "--runtime-version", "2.11"]
    refused(case_of("years"), *flags, match="LessOrEqual.*half precision would change.*2.13")


def test_the_neighbours_of_a_point_stay_on_the_gpu():
    case = single("GridSample", rand(1, 2, 5, 6), live(rand(1, 3, 3, 2)), padding_mode="border")
    assert check(case, "--target", "gpu").is_whole_on_gpu


def test_masks_and_scores_stay_on_the_gpu():
    text = """(float[2,4] x, int32[2,4] mask) => (y) {
        f = Cast<to=1>(mask)  open = Greater(f, zero)  positive = Greater(x, third)
        both = And(open, positive)  kept = Where(both, x, zero)
        masked = Less(x, penalty)  y = Where(masked, zero, kept) }"""
    assert check(
        model(text, zero=0.0, third=0.3, penalty=-5000.0), "--target", "gpu"
    ).is_whole_on_gpu
