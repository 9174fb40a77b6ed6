"""Open dimensions, the flags that pin them, and cutting a model."""

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand, refused, run_litert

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
