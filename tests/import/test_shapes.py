"""Open dimensions, pinning, cutting, recurrent networks and control flow."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from harness import Builder, check, convert, live, model, rand, refused, run_litert, single

SIZES = {"N": [1, 3, 2], "H": [9, 16, 12], "W": [14, 7, 8]}
IMAGE = "(float[N,3,H,W] x) => (y)"


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)",
        'y = Conv<strides=[2,3], auto_pad="SAME_LOWER">(x, w)',
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)",
        "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
        "y = AveragePool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0]>(x)",
        'y = Resize<mode="linear">(x, , up)',
        'y = Resize<mode="nearest">(x, , down)',
        't = Conv(x, w)  s = Shape(x)  y = Resize<mode="linear">(t, , , s)',
        "s = Shape<end=2>(x)  t = Concat<axis=0>(s, rest)  u = Reshape(x, t)  y = Softmax(u)",
        "y = Slice(x, rest, far, last, back)",
        "s = Shape<start=3>(x)  n = Cast<to=1>(s)  r = Sqrt(n)  y = Mul(x, r)",
    ],
)
@pytest.mark.parametrize("layout", ["channels-first", "channels-last"])
def test_a_file_is_right_at_every_size(nodes, layout):
    constants = {"w": rand(3, 3, 3, 3), "up": [1.0, 1, 2, 2], "down": [1.0, 1, 0.5, 0.75]}
    constants |= {"rest": [-1], "far": [-99], "last": [3], "back": [-2]}
    file = check(
        model(f"{IMAGE} {{ {nodes} }}", **constants), "--io-layout", layout, dims=SIZES, atol=1e-4
    )
    assert file.shape("x").count(-1) == 3


def test_shape_arithmetic_resolves_with_the_batch_open():
    nodes = "s = Shape<end=1>(x)  t = Concat<axis=0>(s, rest)  y = Reshape(x, t)"
    file = check(model(f"(float[N,3,4] x) => (y) {{ {nodes} }}", rest=[-1]), dims=SIZES)
    assert (file.ops, file.shape("y")) == ({"RESHAPE": 1}, [-1, 12])


def test_gathering_nothing_from_an_open_tensor():
    check(single("Gather", live(rand(2, 3), ["N", 3]), np.zeros(0, np.int64), axis=1))


def test_a_size_that_must_be_known_names_its_flag():
    case = model("(float[1,C,5,5] x) => (y) { y = Conv(x, w) }", w=rand(2, 3, 3, 3))
    refused(case, match=r"'y' \(Conv\).*--dim C=N")
    check(case, "--dim", "C=3", dims={"C": 3})


@pytest.mark.parametrize("weights", ["2,K,3,3", "2,3,K,3"])
def test_live_convolution_weights_need_a_known_shape(weights):
    nodes = "y = Conv<kernel_shape=[3,3]>(x, w)"
    case = model(f"(float[1,3,5,5] x, float[{weights}] w) => (y) {{ {nodes} }}")
    refused(case, "--no-group-conv", match=r"'y' \(Conv\).*--dim K=N")
    check(case, "--no-group-conv", "--dim", "K=3", dims={"K": 3})


@pytest.mark.parametrize(
    "shape", ["2,3,4", "2x3x4", "[2, 3, 4]", "(2,3,4,)", "2 3 4", " 2 × 3 × 4 ", "2,-1,4"]
)
def test_shapes_are_read_as_people_type_them(shape):
    case = model('(float[N,3,?] "in:0") => (y) { y = Relu("in:0") }')
    assert convert(case, "--shape", f"in:0:{shape}").shape("y") == [2, 3, 4]


def test_a_fixed_batch_is_overridden_unless_it_is_baked_in():
    text = "(float[1,3,4] x) => (y) { y = Reshape(x, shape) }"
    assert convert(model(text, shape=[-1, 12]), "--shape", "x:5,3,4").shape("y") == [5, 12]
    refused(model(text, shape=[1, 12]), "-b", 5, match=r"'y' \(Reshape\).*baked in")


def test_an_input_without_a_rank_needs_a_shape():
    case = model("(float[] x) => (y) { y = Relu(x) }")
    refused(case, match="--shape x:")
    assert convert(case, "--shape", "x:").shape("y") == []


CHAIN = model(
    "(float[N,4] x, float k) => (y) { a = Unknown(x)  first = Sin(a)  second = Mul(first, k)  y = Exp(second) }"
)


def test_a_model_is_cut_around_what_cannot_convert():
    file = convert(
        CHAIN, "--inputs", "first", "--outputs", "second", "--shape", "first:2,4", "--value", "k:3"
    )
    assert (list(file.inputs), file.ops) == (["first"], {"MUL": 1})
    np.testing.assert_allclose(run_litert(file, {"first": rand(2, 4)})["second"], 3 * rand(2, 4))


def test_a_cut_takes_its_shape_from_what_comes_before():
    case = model("(float[N,4] x) => (y) { t = Concat<axis=1>(x, x)  y = Relu(t) }")
    file = convert(case, "--inputs", "t")
    assert (list(file.inputs), file.shape("t")) == (["t"], [-1, 8])


def test_a_misspelt_name_gets_the_nearest():
    refused(CHAIN, "--outputs", "secnd", match="no tensor 'secnd'; the nearest: 'second'")


@pytest.mark.parametrize(
    ("op_type", "gates", "extra"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 0.8}),
        (
            "LSTM",
            4,
            {
                "input_forget": 1,
                "activations": ["HardSigmoid", "Softsign", "Relu"] * 2,
                "activation_alpha": [0.3, 0.2],
                "activation_beta": [0.5, 0.4],
            },
        ),
    ],
)
@pytest.mark.parametrize("steps", [3, 20, "T"])
def test_recurrent_networks(op_type, gates, extra, steps):
    length = 6 if steps == "T" else steps
    x = live(rand(length, 3, 5), [steps, 3, 5])
    weights = rand(2, 4 * gates, 5), rand(2, 4 * gates, 4), rand(2, 8 * gates)
    state = [live(rand(2, 3, 4)), *([live(rand(2, 3, 4, seed=1)), rand(2, 12)] * (gates == 4))]
    case = single(
        op_type,
        x,
        *weights,
        live(np.int32([length, 2, 1])),
        *state,
        hidden_size=4,
        direction="bidirectional",
        outputs=2 + (gates == 4),
        **extra,
    )
    file = check(case, inputs=[{}, {}], atol=1e-4)
    assert file.ops["WHILE"] == (0 if steps == 3 else 2)


@pytest.mark.parametrize("flags", [[], ["--runtime-version", "2.14"], ["--target", "micro"]])
@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("r = Identity(pair)", "s = Neg(b)"),
        ("h = Cast<to=6>(pair)  r = Greater(h, zero)", "h = Cast<to=6>(b)  s = Greater(h, zero)"),
        ("n = Shape(a)  r = Cast<to=6>(n)", "n = Slice(b, first, second)  s = Cast<to=6>(n)"),
        ("r = Identity(table)", "s = Expand(table, pair)"),
    ],
)
def test_a_branch_gives_a_constant_or_a_size(yes, no, flags):
    length = 3 if "micro" in flags else "N"
    text = f"""(float[{length}] a, int64[2] b, bool c) => (y, z, again) {{ y, z, again = If(c) <
        then_branch = yes () => (p, r, r2) {{ p = Neg(a)  {yes}  r2 = Identity(r) }},
        else_branch = no () => (q, s, s2) {{ q = Abs(a)  {no}  s2 = Identity(s) }}> }}"""
    constants = {"pair": [1, 2], "zero": np.int32(0), "first": [0], "second": [1]}
    case = model(text, table=rand(50, 2), **constants)
    check(case, *flags, inputs=[{"a": rand(3), "c": flag} for flag in (True, False)])


def test_an_if_on_a_known_shape_disappears():
    text = """(float[2,3] x) => (y) { n = Size(x)  c = Equal(n, six)
      y = If(c) <then_branch = a () => (t) { t = Abs(x) }, else_branch = b () => (e) { e = Unknown(x) }> }"""
    assert check(model(text, six=6), expected=lambda feed: [abs(feed["x"])]).ops == {"ABS": 1}


def test_nested_control_flow_with_captures_and_scan_outputs():
    text = """(float[1,2,4,4] x, int64 n) => (y, all) {
      y, all = Loop(n, true, x) <body = step (int64 i, bool c, float[1,2,4,4] v) => (bool c2, float[] v2, float[] out) {
        c2 = Less(i, three)  odd = Mod(i, two)  is_odd = Cast<to=9>(odd)
        v2 = If(is_odd) <then_branch = a () => (float[] t) { u = Conv(v, w)  r = Relu(u)  t = Conv(r, w) },
                         else_branch = b () => (float[] e) { e = Add(v, x) }>
        out = ReduceMax(v2, axes) }> }"""
    case = model(text, true=True, three=3, two=2, axes=[2, 3], w=rand(2, 2, 1, 1))
    file = check(case, inputs=[{"n": n} for n in (1, 2, 9)])
    assert (file.ops["WHILE"], file.ops["IF"], file.ops["TRANSPOSE"]) == (1, 1, 2)
    none = run_litert(file, case.feed({"n": 0}))
    np.testing.assert_array_equal(none["y"], case.feed()["x"])
    assert none["all"].shape == (0, 1, 2, 1, 1)


def test_a_variable_and_a_sequence_grow_in_a_loop():
    text = """(float[1,3] x, int64 n) => (y, z) { none = SequenceEmpty()
      y, rows = Loop(n, , empty, none) <body = step (int64 i, bool c, float[?,3] v, seq(float[1,3]) s) => (bool c2, float[?,3] v2, seq(float[1,3]) s2) {
        c2 = Identity(c)  f = Cast<to=1>(i)  row = Add(x, f)
        v2 = Concat<axis=0>(v, row)  s2 = SequenceInsert(s, row) }>
      z = ConcatFromSequence<axis=1>(rows) }"""
    check(model(text, empty=np.zeros((0, 3), "f4")), inputs=[{"n": n} for n in (1, 4)])


def detector(classes, center=0, threshold=0.4):
    g = Builder()
    corners = rand(2, 30, 4, low=0)
    corners[:, ::4, 2] = 0 if center else corners[:, ::4, 0]  # Some have no area.
    boxes, scores = g.operand(live(corners)), g.operand(live(np.round(rand(2, classes, 30), 1)))
    return g.model(
        g.NonMaxSuppression(boxes, scores, [6], [threshold], [0.3], center_point_box=center)
    )


@pytest.mark.parametrize(
    "case",
    [
        detector(1),
        detector(3, center=1),
        detector(7),
        detector(2, threshold=0.0),
        detector(2, threshold=1.0),
    ],
)
def test_non_max_suppression_with_equal_scores_and_flat_boxes(case):
    file = check(case)
    assert file.shape(next(iter(file.outputs))) == [-1, 3]


@pytest.mark.parametrize("rows", [4, 50])
def test_fixed_nms_pads_or_cuts(rows):
    case = detector(3)
    (exact,) = run_litert(convert(case), case.feed()).values()
    padded = np.concatenate([exact, np.full((rows, 3), -1)])[:rows]
    check(case, "--fixed-nms", rows, expected=[padded]).assert_warns(f"exactly {rows} rows")


def test_the_stated_sizes_allocate_where_no_power_of_two_would():
    file = convert(model("(float[2,N] x) => (y) { y = Reshape(x, thirds) }", thirds=[2, 3, -1]))
    interpreter = Interpreter(model_content=file.data)
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert interpreter.get_input_details()[0]["shape"][1] == 3


def test_a_computed_shape_does_not_hide_a_wrong_number_of_elements():
    text = "(float[3,5] x, int64[2] s) => (y) { t = Reshape(x, s)  y = Reshape(t, four) }"
    refused(model(text, four=[4]), match="Reshape.*cannot reshape")


def test_no_open_size_makes_rows_of_four_hold_fifteen_elements():
    text = """(float[3,5] x, float[N,4] like) => (y) { s = Shape(like)  y = Reshape(x, s) }"""
    refused(model(text), match="Reshape.*cannot reshape")


MEAN = (
    "s = Shape<end=1>(b)  n = Cast<to=1>(s)  q = ReduceSum(b, axis)  m = Div(q, n)  y = Sub(a, m)"
)
TWO_LENGTHS = model(f"(float[count,4] a, float[count,4] b) => (y) {{ {MEAN} }}", axis=[0])


def fails(file, inputs, match):
    for xnnpack in (False, True):
        with pytest.raises(RuntimeError, match=match):
            run_litert(file, inputs, xnnpack)


@pytest.mark.parametrize(
    "nodes",
    [
        MEAN,
        "s = Shape(b)  y = Expand(a, s)",
        "t = Add(a, b)  y = Size(t)",
        "t = Concat<axis=0>(a, b)  s = Shape<end=1>(a)  y = Slice(t, axis, s)",
    ],
)
def test_a_call_fails_where_sizes_of_one_name_differ(nodes):
    case = model(f"(float[count,4] a, float[count,4] b) => (y) {{ {nodes} }}", axis=[0])
    file = check(case, dims={"count": [1, 3]})
    for first, second in [(1, 3), (3, 1)]:
        fails(file, {"a": rand(first, 4), "b": rand(second, 4)}, "GATHER")


def test_every_name_is_checked_on_every_input_and_in_either_layout():
    text = """(float[n,3,h,4] a, int64[h,n] b, bool[n] c) => (y, z, s) {
      y = Conv(a, w)  z = Neg(b)  s = Shape(c) }"""
    case = model(text, w=rand(2, 3, 1, 1))
    file = check(case, "--io-layout", "channels-last", dims={"n": [1, 2], "h": [5, 3]})
    feed = case.feed(dims={"n": 2, "h": 5})
    for other in ({"b": feed["b"][:4]}, {"b": feed["b"][:, :1]}, {"c": feed["c"][:1]}):
        fails(file, feed | other, "GATHER")


@pytest.mark.parametrize("layout", ["channels-first", "channels-last"])
def test_a_branch_checks_only_the_inputs_that_it_reads(layout):
    """As in a merged decoder, whose first call has an empty past."""
    text = """(float[1,2,n] x, float[1,2,n] past, bool has_past) => (y) { y = If(has_past)
      <then_branch = a () => (float[] t) { s = Shape(past)  t = ConstantOfShape(s) },
       else_branch = b () => (float[] e) { c = Conv(x, w)  e = Softmax(c) }> }"""
    case = model(text, w=rand(2, 2, 1))
    prompt = {"x": rand(1, 2, 3), "past": rand(1, 2, 0), "has_past": np.array(False)}
    step = prompt | {"past": rand(1, 2, 3), "has_past": np.array(True)}
    file = check(case, "--io-layout", layout, inputs=[prompt, step])
    fails(file, step | {"past": rand(1, 2, 4)}, "GATHER")
    fails(file, prompt | {"x": rand(1, 2, 0)}, None)


@pytest.mark.parametrize("inputs", ["float[n] idle, float[n] x", "float[n] x, float[n] idle"])
def test_an_input_that_nothing_reads_may_have_any_size(inputs):
    case = model(f"({inputs}) => (y) {{ y = Shape(x) }}")
    check(case, inputs={"idle": rand(1), "x": rand(3)}, expected=[[3]])


def test_a_size_is_not_read_off_an_input_that_is_cut_away():
    text = "(float[2,n] a, float[2,n] b) => (y, z) { y = Abs(a)  z = Softmax(b) }"
    file = convert(model(text), "--outputs", "z")
    assert list(file.inputs) == ["b"]
    np.testing.assert_allclose(run_litert(file, {"b": np.ones((2, 4), "f4")})["z"], 0.25)


@pytest.mark.parametrize(
    "flags",
    [
        ("--shape", "a:6,4", "--shape", "b:3,4"),
        ("--dim", "count=6", "--shape", "b:3,4"),
        ("--batch", 3, "--shape", "a:6,4"),
        ("--dim", "count=-1"),
    ],
)
def test_sizes_of_one_name_may_be_told_apart(flags):
    check(TWO_LENGTHS, *flags, inputs={"a": rand(6, 4), "b": rand(3, 4)})


def test_a_name_that_is_pinned_to_two_sizes_pins_no_third():
    case = model("(float[n] a, float[n] b, float[n] c) => (y) { y = Concat<axis=0>(a, b, c) }")
    assert convert(case, "--shape", "a:2").shape("c") == [2]
    assert convert(case, "--shape", "a:2", "--shape", "b:3").shape("c") == [-1]


def passing(*shapes):
    """Its inputs x0, x1, ... have these shapes."""
    g = Builder()
    return g.model(*(g.Abs(g.input(f"x{k}", shape)) for k, shape in enumerate(shapes)))


@pytest.mark.parametrize(
    ("declared", "batch", "pinned"),
    [
        ([["N", 9], ["N"], [3]], 1, [[1, 9], [1], [3]]),  # As Piper's tokens, lengths and scales.
        ([[3], [1, 9], [1]], 2, [[3], [2, 9], [2]]),
        ([[50, 8], ["N", 8]], 1, [[50, 8], [1, 8]]),
        ([[1, 8], [50, 8]], 1, [[1, 8], [50, 8]]),
        ([["N", 8], [2, "N", 4]], 3, [[3, 8], [2, 3, 4]]),
        ([[4, 8], [4, 2]], 1, [[1, 8], [1, 2]]),
        ([["N"]], 2, [[2]]),
        ([[1, 3, "H"]], 2, [[2, 3, -1]]),
        ([["batch", 4], ["boxes", 4], [None, 4]], 2, [[2, 4], [-1, 4], [2, 4]]),
        ([["batch", 4], ["N", 4], ["s0", 4], ["unk__7", 4]], 2, [[2, 4]] * 4),
        ([["N", "batch_frames"]], 2, [[2, -1]]),
        ([[8, 3, "H", "W"]], 1, [[1, 3, -1, -1]]),
        ([[2, "seq"]], 1, [[1, -1]]),
        ([["seq", "Batch_size", 4]], 2, [[-1, 2, 4]]),
        ([[2, "batch", 4]], 3, [[2, 3, 4]]),
        ([["batch", 4], ["batch * beams", 4]], 2, [[2, 4], [-1, 4]]),
    ],
)
def test_batch_pins_only_a_batch(declared, batch, pinned):
    file = convert(passing(*declared), "-b", batch)
    assert ([file.shape(name) for name in file.inputs], file.warnings) == (pinned, [])


def test_an_output_must_follow_a_fixed_batch():
    text = "(float[1,3,4] x) => (float[1,12] y) { r = Reshape(x, shape)  y = Softmax(r) }"
    refused(model(text, shape=[1, -1]), "-b", 4, match=r"'y' is \[1,48\].*baked in")
    assert convert(model(text, shape=[-1, 12]), "-b", 4).shape("y") == [4, 12]
    channels = model("(float[3,4,4] x) => (y) { y = Sub(x, mean) }", mean=rand(3, 1, 1))
    refused(channels, "-b", 1, match="its 3 baked in")


def test_an_output_may_have_the_batch_elsewhere_or_be_constant():
    text = """(float[1,4] x) => (float[1,1,4] state, float[1,2] anchors) {
        state = Unsqueeze(x, first)  anchors = Identity(k) }"""
    assert convert(model(text, first=[0], k=rand(1, 2)), "-b", 3).shape("state") == [1, 3, 4]


def test_batch_does_not_guess():
    refused(passing([3, "H", "W"]), "-b", 1, match="axis 0 is fixed at 3.*use --shape")
    refused(passing([1, 8], [2, 1, 4]), "-b", 4, match="batch is not clear; use --shape")
    refused(passing([1, 8], [2, 1, 4]), "-b", 2, match="batch is not clear; use --shape")
    file = convert(passing([50, 8], [1, 8]), "-b", 1)
    file.assert_warns("the 1 that an input has already")
    assert file.shape("x0") == [50, 8]
    file = convert(passing([3]), "-b", 1)
    file.assert_warns("no input has a batch")
    assert file.shape("x0") == [3]
