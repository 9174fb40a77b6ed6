"""What no --quantize mode may round: indices, sizes, thresholds, angles, and small parts of an output."""

import numpy as np
import onnx
import pytest
from ai_edge_litert.schema_py_generated import TensorType

from harness import Builder, check, convert, model, rand, reference, run_litert, single

f32 = np.float32
MODES = ["float16", "dynamic", "int4", "int8", "int16x8"]
IDS = f32(np.arange(512) * 7 + 2049).reshape(16, 32)


@pytest.fixture
def flags(tmp_path):
    def of(case, mode):
        if mode not in ("int8", "int16x8"):
            return "--quantize", mode
        np.savez(tmp_path / "s.npz", **{k: np.stack([x] * 2) for k, x in case.feed().items()})
        return "--quantize", mode, "--calibration", tmp_path / "s.npz"

    return of


def with_samples(case, **samples):
    case.samples.update(samples)
    return case


ROWS = np.int64([0, 5, 15, 9])
EXACT = {
    "table_of_ids": lambda: with_samples(
        model("(int64[4] x) => (y) { r = Gather(ids, x)  y = Cast<to=7>(r) }", ids=IDS), x=ROWS
    ),
    "offsets": lambda: with_samples(
        model(
            "(float[16,32] x) => (y) { a = Add(x, ids)  b = Div(a, k)  y = Cast<to=6>(b) }",
            ids=IDS,
            k=41.0,
        ),
        x=f32(rand(16, 32, dtype=np.int32, low=0, high=99) * 41) - IDS % 41,
    ),
    "choice_by_product": lambda: with_samples(
        model("(float[4,32] x) => (y) { r = MatMul(x, ids)  y = Cast<to=7>(r) }", ids=IDS.T.copy()),
        x=np.eye(32, dtype=f32)[ROWS],
    ),
    "thresholds": lambda: with_samples(
        model(
            """(float[4,32] x, int64[4] row) => (y) {
              t = Gather(limits, row)  a = Mul(x, k)  y = Less(a, t) }""",
            limits=IDS + 0.5,
            k=2.0,
        ),
        x=(IDS[ROWS] + (rand(4, 32) > 0)) / 2,
        row=ROWS,
    ),
    "through_a_loop": lambda: with_samples(
        model(
            """(float[16,32] x) => (y) { z = Loop(n, , x) <body = body (int64 i, bool c,
              float[16,32] v) => (bool d, float[16,32] w) { d = Identity(c)  w = Add(v, ids) }>
              y = Cast<to=6>(z) }""",
            ids=IDS,
            n=20,
        ),
        x=IDS,
    ),
    "last_token": lambda: with_samples(
        model(
            "(int64[1,512] x) => (y) { f = Cast<to=1>(x)  s = Mul(f, k)  y = ArgMax<axis=1>(s) }",
            k=IDS.reshape(1, 512),
        ),
        x=np.int64([np.arange(512) < 400]),
    ),
    "nearest": lambda: with_samples(
        model(
            "(float[2,1] x) => (y) { d = Sub(x, k)  a = Abs(d)  y = ArgMin<axis=1>(a) }",
            k=IDS.ravel(),
        ),
        x=f32([[4001], [5003]]),
    ),
    "ranking": lambda: model(
        "(float[16,32] x) => (y) { a = Add(x, ids)  v, y = TopK(a, k) }", ids=IDS, k=[5]
    ),
    "table_to_output": lambda: with_samples(
        model("(int64[4] x) => (y) { y = Gather(ids, x) }", ids=IDS), x=ROWS
    ),
    "index_as_float": lambda: model(
        """(float[4,32] x) => (y) { i = ArgMax<axis=1>(x)  f = Cast<to=1>(i)  y = Add(f, k) }""",
        k=1000.0,
    ),
    "index_after_layers": lambda: model(
        """(float[8,32] x) => (y) { a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  d = Mul(c, k)
          e = Cast<to=7>(d)  y = Gather(table, e) }""",
        w=rand(32, 32),
        k=8.0,
        table=np.arange(512, dtype=np.int32),
    ),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", EXACT)
def test_indices_and_thresholds_keep_their_bits(name, mode, flags):
    case = EXACT[name]()
    check(case, *flags(case, mode))


@pytest.mark.parametrize("mode", ["float16", "dynamic", "int8"])
@pytest.mark.parametrize(
    "end",
    [
        "y = ArgMax<axis=1>(c)",
        "y = Greater(c, k)",
        "s = Sigmoid(c)  p = Mul(s, k)  y = Cast<to=2>(p)",
        "p = Mul(c, k)  y = Cast<to=6>(p)",
        "i = ArgMax<axis=1>(c)  y = Gather<axis=1>(x, i)",
    ],
)
def test_the_layers_before_a_decision_are_still_quantized(end, mode, flags):
    text = f"(float[2,128] x) => (y) {{ a = MatMul(x, v)  b = Relu(a)  c = MatMul(b, w)  {end} }}"
    case = model(text, v=rand(128, 128), w=rand(128, 128, seed=1), k=9.0)
    size = len(convert(case, *flags(case, mode)).data)
    assert size < 2 * 128**2 * (2 if mode == "float16" else 1) + 12_000


FREQUENCIES = f32(1e4 ** -np.linspace(0, 1, 256))
ANGLES = {
    "factor": ("int64", "f = Cast<to=1>(x)  a = Mul(f, row)"),
    "product": ("int64", "f = Cast<to=1>(x)  a = MatMul(f, row)"),
    "rotary": (
        "int64",
        """f = Cast<to=1>(x)  t = Transpose<perm=[0,2,1]>(f)  p = MatMul(column, t)
        a = Concat<axis=1>(p, p)""",
    ),
    "time_step": ("float", "a = MatMul(x, row)"),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ANGLES)
def test_angles_keep_their_bits(name, mode, flags):
    element, angles = ANGLES[name]
    text = f"({element}[1,8,1] x) => (y, z) {{ {angles}  y = Cos(a)  z = Sin(a) }}"
    case = model(text, row=FREQUENCIES[None], column=FREQUENCIES[None, :, None])
    positions = np.arange(8).reshape(1, 8, 1) * 567
    case = with_samples(case, x=f32(positions) if element == "float" else positions)
    check(case, *flags(case, mode))


def test_a_layer_before_a_sine_is_still_quantized(flags):
    case = model("(float[4,16] x) => (y) { s = MatMul(x, w)  y = Sin(s) }", w=rand(16, 16))
    assert "FULLY_CONNECTED" not in check(case, *flags(case, "int8"), atol=0.05).float_ops


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_the_guard_of_attention_finds_no_nan_that_is_not_there(mode, flags):
    text = """(float[8,8] x, bool[8,8] keep) => (y) { s = MatMul(x, w)  m = Where(keep, zero, low)
      t = Add(s, m)  p = Softmax(t)  n = IsNaN(p)  q = Where(n, zero, p)  y = MatMul(q, w) }"""
    keep = np.tri(8, k=-1, dtype=bool)
    case = with_samples(model(text, w=rand(8, 8), zero=0.0, low=-np.inf), keep=keep)
    check(case, *flags(case, mode), atol=0.05)


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_the_class_in_a_row_is_whole_and_its_layer_quantized(mode, flags):
    text = """(float[8,16] x) => (y) { s = MatMul(x, w)  i = ArgMax<axis=1>(s)  f = Cast<to=1>(i)
      m = ReduceMax(s, axes)  b = Mul(m, k)  y = Concat<axis=1>(f, b) }"""
    case = model(text, w=rand(16, 1000), axes=[1], k=50.0)
    file = convert(case, *flags(case, mode))
    classes = run_litert(file, case.feed())["y"][:, 0]
    np.testing.assert_array_equal(classes, np.round(classes))
    assert np.mean(classes == reference(case, case.feed())["y"][:, 0]) > 0.7
    assert "FULLY_CONNECTED" not in file.float_ops


def test_both_sides_of_a_comparison_with_a_pick_have_one_scale(flags):
    text = """(float[4,16] x) => (y) { s = MatMul(x, w)  c = Max(s, floor)  y = Equal(s, c) }"""
    case = model(text, w=rand(16, 16), floor=f32([-99] * 8 + [99] * 8))
    check(case, *flags(case, "int8"))


def sizes_of(file, element_type):
    tensors = file.model.subgraphs[0].tensors
    return [int(np.prod(tensor.shape)) for tensor in tensors if tensor.type == element_type]


@pytest.mark.parametrize("is_half", [False, True])
def test_a_float16_table_is_gathered_before_it_is_widened(is_half):
    table = rand(300, 64).astype(np.float16)
    case = model(
        "(int64[N] x) => (y) { y = Gather(table, x) }", table=table if is_half else f32(table)
    )
    mode = () if is_half else ("--quantize", "float16")
    file = check(case, *mode, dims={"N": [1, 5]}, rtol=0, atol=0)
    assert max(sizes_of(file, TensorType.FLOAT32), default=0) < table.size
    assert len(file.data) < table.nbytes + 3000
    check(case, *mode, "--runtime-version", "2.12", rtol=0, atol=0)


def test_a_float16_table_that_is_also_the_head_is_stored_once():
    text = "(int64[3] x) => (y) { r = Gather(table, x)  t = Transpose(table)  y = MatMul(r, t) }"
    file = check(model(text, table=rand(300, 64)), "--quantize", "float16", atol=0.02)
    assert len(file.data) < 300 * 64 * 2 + 3000


def keypoints(form):
    """Eight times x, y and a confidence."""
    g, is_confidence = Builder(), f32([0, 0, 1])
    gains, x = 640 - 639 * is_confidence, g.input("x", [8, 16])
    layer = g.MatMul(x, rand(16, 3) / 4)
    if form == "joined":
        pixels = g.Mul(g.MatMul(x, rand(16, 2)), 100.0)
        y = g.Concat(pixels, g.Sigmoid(g.MatMul(x, rand(16, 1))), axis=1)
    elif form == "scaled":
        y = g.Mul(g.Sigmoid(layer), gains)
    elif form == "folded":
        y = g.Mul(layer, gains)
    elif form == "masked":
        pixels = g.Mul(g.Tanh(layer), gains * (1 - is_confidence))
        y = g.Add(pixels, g.Mul(g.Sigmoid(layer), is_confidence))
    else:
        y = g.Where(is_confidence > 0, g.Sigmoid(layer), g.Mul(layer, 640.0))
    return g.model(g.Reshape(y, [24]))


@pytest.mark.parametrize("form", ["joined", "scaled", "folded", "masked", "selected"])
def test_confidences_survive_beside_coordinates(form, flags):
    case = keypoints(form)
    file = convert(case, *flags(case, "int8"))
    (actual,) = run_litert(file, case.feed()).values()
    (expected,) = reference(case, case.feed()).values()
    np.testing.assert_allclose(actual[2::3], expected[2::3], atol=0.02)
    np.testing.assert_allclose(actual, expected, atol=8)
    assert not file.warnings and ("FULLY_CONNECTED" in file.float_ops) == (form == "folded")


@pytest.mark.parametrize("flag", [("--integer-only",), ("--output-type", "int8")])
@pytest.mark.parametrize("form", ["joined", "scaled"])
def test_a_flag_that_asks_for_one_scale_is_named(form, flag, flags):
    case = keypoints(form)
    file = convert(case, *flags(case, "int8"), *flag, "--target-sqnr", 0)
    file.assert_warns(f"{flag[0]} gives them one scale")


@pytest.mark.parametrize("end", ["g = Sigmoid(s)  y = Mul(g, k)", "y = Mul(s, k)"])
@pytest.mark.parametrize("after", [[], [640] * 10, ([640] * 4 + [1]) * 3])
def test_a_few_confidences_survive_among_many_coordinates(after, end, flags):
    gains = f32([640] * 4 + [1] + after)
    text = f"(float[16,8] x) => (y) {{ s = MatMul(x, w)  {end} }}"
    case = model(text, w=rand(8, len(gains)), k=gains)
    actual = run_litert(convert(case, *flags(case, "int8")), case.feed())["y"]
    np.testing.assert_allclose(actual[:, 4], reference(case, case.feed())["y"][:, 4], atol=0.03)


SPLIT = "p, q = Split<axis=2>(j, sizes)"


@pytest.mark.parametrize(
    "end",
    [
        "y = Cast<to=10>(j)",
        "y = ReduceMean(j, one)",
        f"{SPLIT}  y, i = TopK<axis=1>(q, one)",
        f"{SPLIT}  y = ArgMax<axis=2>(q)",
        f"{SPLIT}  y = Greater(q, half)",
        f"{SPLIT}  y = ReduceMax(q, one)",
        f"{SPLIT}  y = Mul(q, q)",
        f"{SPLIT}  y = Tanh(q)",
    ],
)
def test_confidences_survive_a_join_that_is_not_the_end(end, flags):
    text = f"""(float[1,16,8] x) => (y) {{ a = MatMul(x, w)  b = MatMul(x, v)  s = Sigmoid(b)
      t = Concat<axis=2>(a, s)  j = Gather<axis=1>(t, rows)  {end} }}"""
    weights = {"w": rand(8, 4) * 200, "v": rand(8, 2)}
    case = model(text, **weights, rows=ROWS, sizes=[4, 2], one=[1], half=0.5)
    file = convert(case, *flags(case, "int8"))
    actual, expected = run_litert(file, case.feed())["y"], reference(case, case.feed())["y"]
    np.testing.assert_allclose(f32(actual[..., -2:]), f32(expected[..., -2:]), atol=0.03)
    assert "FULLY_CONNECTED" not in file.float_ops


CUT = "p, q = Split<axis=1>(t, sizes)  c = Sigmoid(q)"
CORNERS = np.eye(6, dtype=f32)
CORNERS[:4, :4] = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
HEADS = {
    "cut_and_joined": f"t = MatMul(x, mixed)  {CUT}  y = Concat<axis=1>(p, c)",
    "cut": f"t = MatMul(x, mixed)  {CUT}  y = Identity(c)",
    "cut_after_sigmoid": """t = MatMul(x, mixed)  s = Sigmoid(t)  p = Gather<axis=1>(t, first)
      c = Gather<axis=1>(s, last)  y = Concat<axis=1>(p, c)""",
    "leaky": "t = MatMul(x, mixed)  y = LeakyRelu(t)",
    "abs": "t = MatMul(x, mixed)  y = Abs(t)",
    "swish": "t = MatMul(x, mixed)  s = Sigmoid(t)  y = Mul(t, s)",
    "exp": "t = MatMul(x, even)  s = Tanh(t)  a = Add(s, logs)  y = Exp(a)",
    "corners": "t = MatMul(x, even)  s = Sigmoid(t)  a = Mul(s, gains)  y = MatMul(a, corners)",
    "live_gains": "t = MatMul(x, even)  s = Sigmoid(t)  y = Mul(s, k)",
}


def head(body, gain):
    """Four coordinates, which are `gain` times as large as the two confidences."""
    gains = f32([gain] * 4 + [1, 1])
    case = model(
        f"(float[16,8] x, float[6] k) => (y) {{ {body} }}",
        even=rand(8, 6),
        mixed=rand(8, 6) * gains,
        gains=gains,
        logs=np.log(gains),
        corners=CORNERS,
        sizes=[4, 2],
        first=[0, 1, 2, 3],
        last=[4, 5],
    )
    return with_samples(case, k=gains)


@pytest.mark.parametrize("name", HEADS)
def test_confidences_survive_whatever_follows_the_head(name, flags):
    case = head(HEADS[name], 640)
    actual = run_litert(convert(case, *flags(case, "int8")), case.feed())["y"]
    np.testing.assert_allclose(actual[:, -2:], reference(case, case.feed())["y"][:, -2:], atol=0.05)


@pytest.mark.parametrize("name", HEADS)
def test_a_head_of_like_ranges_is_quantized(name, flags):
    case = head(HEADS[name], 2)
    assert set(convert(case, *flags(case, "int8")).float_ops) <= {"DEQUANTIZE"}


def test_a_dense_layer_after_a_mix_is_quantized(flags):
    text = "(float[16,6] x) => (y) { s = Sigmoid(x)  a = Mul(s, k)  r = Relu(a)  y = MatMul(r, w) }"
    case = model(text, k=f32([640] * 4 + [1, 1]), w=rand(6, 6))
    assert "FULLY_CONNECTED" not in convert(case, *flags(case, "int8")).float_ops


def test_a_join_of_like_ranges_is_quantized(flags):
    text = "(float[4,8] x) => (y) { a = Tanh(x)  b = Mul(x, k)  y = Concat<axis=1>(a, b) }"
    case = model(text, k=4.0)
    assert check(case, *flags(case, "int8"), atol=0.05).float_ops == {"DEQUANTIZE": 1}


def test_a_normalization_in_a_local_function_stays_float(tmp_path):
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        inlined (float[2,8] x) => (float[2,8] y) <float[8] g = {1,2,3,4,5,6,7,8}> {
            y = local.Norm(x, g)
        }
        <domain: "local", opset_import: ["": 21]>
        Norm (x, g) => (y) { y = LayerNormalization(x, g) }""")
    np.save(tmp_path / "x.npy", rand(20, 8))
    flags = ("--quantize", "int8", "--calibration", tmp_path / "x.npy")
    plain = convert(single("LayerNormalization", rand(2, 8), np.arange(1, 9, dtype="f4")), *flags)
    assert check(proto, *flags, atol=1e-4).ops == plain.ops == plain.float_ops
