"""Transposes, simplification and fusion, by the operators that are left."""

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand, refused, single

LAST = ("--io-layout", "channels-last")


def conv(g, x, outputs, inputs, seed=0, **attributes):
    return g.Conv(
        x, rand(outputs, inputs, 3, 3, seed=seed) / 3, rand(outputs), pads=[1] * 4, **attributes
    )


def cascade(g, x):
    a, b = g.Split(x, axis=1, num_outputs=2, outputs=2)
    return g.Concat(g.Add(g.Add(a, b), rand(2, 1, 1)), g.Mul(a, b), axis=1)


def group_norm(g, x):
    normalized = g.InstanceNormalization(g.Reshape(x, [0, 2, -1]), rand(2), rand(2))
    return g.Reshape(normalized, g.Shape(x))


def channel_shuffle(g, x):
    return g.Reshape(g.Transpose(g.Reshape(x, [4, 2, 2, 4, 4]), perm=[0, 2, 1, 3, 4]), [4] * 4)


def channel_norm(g, x):
    last = g.LayerNormalization(g.Transpose(x, perm=[0, 2, 3, 1]), rand(4), rand(4))
    return g.Transpose(g.MatMul(last, rand(4, 4)), perm=[0, 3, 1, 2])


def excitation(g, x):
    gate = g.Sigmoid(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), rand(4, 4)))
    return g.Mul(x, g.Unsqueeze(gate, [2, 3]))


BETWEEN_CONVOLUTIONS = [
    (cascade, 0), (group_norm, 0), (channel_shuffle, 0), (channel_norm, 0), (excitation, 0),
    (lambda g, x: g.Softmax(x, axis=1), 0),
    (lambda g, x: g.Pad(g.Slice(x, [1], [3], [2]), [0, 0, 2, 0, 0, 0, 0, 1], mode="edge"), 0),
    (lambda g, x: g.Sub(x, g.ReduceMax(x, [1, 3])), 0),
    (lambda g, x: g.DepthToSpace(conv(g, x, 16, 4), blocksize=2, mode="CRD"), 0),
    (lambda g, x: g.DepthToSpace(g.Relu(conv(g, x, 16, 4)), blocksize=2, mode="DCR"), 0),
]  # fmt: skip


@pytest.mark.parametrize(("middle", "transposes"), BETWEEN_CONVOLUTIONS)
def test_layout_passes_through_with_all_axes_equal(middle, transposes):
    g = Builder()
    y = conv(g, middle(g, conv(g, g.input("x", [4] * 4), 4, 4)), 4, 4, seed=1)
    file = check(g.model(y), *LAST, atol=1e-4)
    assert file.ops["TRANSPOSE"] == transposes
    assert file.channels_last == {"x", y}


@pytest.mark.parametrize("spatial", [[9], [4, 5, 6]])
def test_convolutions_of_other_ranks_need_no_transpose(spatial):
    g, kernel = Builder(), [3] * len(spatial)
    x = g.Relu(
        g.Conv(g.input("x", [2, 3, *spatial]), rand(4, 3, *kernel), pads=[1, 1] * len(kernel))
    )
    assert check(g.model(g.Conv(x, rand(2, 4, *kernel))), *LAST, atol=1e-4).ops["TRANSPOSE"] == 0


def test_flatten_into_gemm_permutes_the_weights():
    g = Builder()
    y = g.Gemm(g.Flatten(conv(g, g.input("x", [1, 3, 4, 4]), 4, 3)), rand(64, 5), rand(5))
    assert check(g.model(y), *LAST).ops == {"CONV_2D": 1, "RESHAPE": 1, "FULLY_CONNECTED": 1}


def test_a_model_in_its_own_transposes_keeps_its_interface():
    g = Builder()
    y = conv(g, g.Transpose(g.input("x", [1, 5, 6, 3]), perm=[0, 3, 1, 2]), 4, 3)
    file = check(g.model(g.Transpose(y, perm=[0, 2, 3, 1])), *LAST)
    assert (file.ops, file.channels_last) == ({"CONV_2D": 1}, set())


def test_the_smaller_side_is_transposed():
    g = Builder()
    x = g.Tile(g.input("x", [1, 3, 4, 4]), [1, 1, 4, 4])
    file = check(g.model(g.ReduceMax(conv(g, x, 4, 3), [2, 3])))
    assert [name for name, _, _ in file.operators][:2] == ["TRANSPOSE", "TILE"]


def test_one_layout_can_be_forced():
    case = model("(float[1,3,4,5] a, float[1,3,4,5] b) => (y) { y = Add(a, b) }")
    file = check(case, "--io-layout", "a:channels-last")
    assert (file.shape("a"), file.shape("b")) == ([1, 4, 5, 3], [1, 3, 4, 5])
    assert "a: float32 [1,4,5,3], moved to channels-last" in file.stdout
    refused(case, "--io-layout", "c:channels-last", match="no input or output 'c'")


def test_normalization_padding_and_activation_fold_into_the_convolution():
    g = Builder()
    x = g.Conv(
        g.Pad(g.input("x", [1, 3, 8, 8]), [0, 0, 0, 0, 0, 0, 1, 1]),
        rand(4, 3, 3, 3),
        strides=[2, 2],
    )
    x = g.BatchNormalization(x, rand(4), rand(4, seed=1), rand(4, seed=2), rand(4, low=0.5))
    y = g.Clip(g.Sub(g.Div(x, rand(4, 1, 1, low=0.5)), 0.25), 0.0, 6.0)
    assert check(g.model(y), *LAST).ops == {"CONV_2D": 1}


SPELLINGS = [
    ("GELU", "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"),
    ("GELU", "h = Mul(half, x) a = Div(x, root) b = Erf(a) c = Add(one, b) y = Mul(c, h)"),
    ("HARD_SWISH", "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)"),
    ("HARD_SWISH", "a = HardSigmoid<alpha=0.16666667>(x) y = Mul(a, x)"),
    ("RELU6", "a = Max(x, zero) y = Min(a, six)"),
    ("L2_NORMALIZATION", "a = ReduceL2(x, last) b = Max(a, tiny) y = Div(x, b)"),
    (None, "a = Add(x, three) b = Clip(a, zero, seven) c = Mul(x, b) y = Div(c, six)"),
    (
        None,
        "a = Add(x, three) b = Clip(a, zero, six) c = Min(x, far) d = Mul(c, b) y = Div(d, six)",
    ),
]


@pytest.mark.parametrize(("builtin", "nodes"), SPELLINGS)
def test_activations_are_recognized_by_what_they_compute(builtin, nodes):
    numbers = {"root": 2**0.5, "one": 1.0, "half": 0.5, "three": 3.0, "zero": 0.0, "six": 6.0}
    numbers |= {"seven": 7.0, "far": 500.0, "tiny": 1e-6, "last": [-1]}
    case = model(f"(float[42] x) => (y) {{ {nodes} }}", **numbers)
    file = check(case, inputs={"x": np.float32([*np.linspace(-8, 8, 40), -900, 900])})
    assert file.ops == {builtin: 1} if builtin else len(file.operators) > 1


def test_dead_nodes_twins_and_shape_arithmetic_vanish():
    case = model(
        """(float[2,3,4] x) => (y) {
          unused = Exp(x)  a = Tanh(x)  b = Tanh(x)  c = Identity(b)  d = Add(a, c)
          s = Shape(d)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)  y = Reshape(d, t) }""",
        first=[0],
        rest=[-1],
    )
    assert check(case).ops == {"TANH": 1, "ADD": 1, "RESHAPE": 1}


@pytest.mark.parametrize("indices", [2, [1, 2, 3], [-2, -1], [0, 2, 4], [3, 4, 0, 1]])
def test_a_gather_that_only_slices_is_no_gather(indices):
    assert "GATHER" not in check(single("Gather", rand(3, 6), indices, axis=1)).ops


@pytest.mark.parametrize(
    "large",
    [
        "Expand(row, size)",
        "Tile(row, times)",
        "ConstantOfShape<value=float[1]{2}>(size)",
        "Mul(row, column)",
    ],
)
def test_folding_never_inflates(large):
    text = f"(float[500,500] x) => (y) {{ k = {large} y = Concat<axis=0>(x, k) }}"
    case = model(text, row=rand(1, 500), column=rand(500, 1), size=[500, 500], times=[500, 1])
    assert len(check(case).data) < 8000


def test_float16_weights_stay_float16():
    case = single("MatMul", rand(2, 300, dtype=np.float16), rand(300, 200, dtype=np.float16) / 8)
    assert len(check(case, atol=4e-3).data) < 2 * 300 * 200 + 2000


@pytest.mark.parametrize("source", ["model", "flag"])
def test_a_convolution_with_float16_weights_has_a_float16_bias(source):
    """XNNPACK in LiteRT 2.19 computes garbage otherwise."""
    dtype = np.float16 if source == "model" else np.float32
    g = Builder()
    x = g.Conv(
        g.input("x", [1, 8, 4, 4], dtype), rand(5, 8, 3, 3, dtype=dtype), rand(5, dtype=dtype)
    )
    case = g.model(g.Add(x, rand(5, 1, 1, dtype=dtype) / 3))
    file = check(case, *["--quantize", "float16"] * (source == "flag"), atol=0.01)
    widened = {op.outputs[0] for name, op, _ in file.operators if name == "DEQUANTIZE"}
    assert [set(op.inputs[1:]) for name, op, _ in file.operators if name == "CONV_2D"] == [widened]


def test_equal_weights_are_stored_once():
    text = "(float[1,100] x) => (y) { t = MatMul(x, a) u = Relu(t) y = MatMul(u, b) }"
    assert len(convert(model(text, a=rand(100, 100), b=rand(100, 100))).data) < 42000


def test_litert_does_not_overwrite_a_tensor_that_is_still_needed():
    case = model(
        """(float[4,6] x) => (y) {
          a = Sin(x)  b = Add(a, k)  c = Reshape(b, shape)  d = Mul(c, row)
          e = ReduceSum(d)  y = Add(e, b) }""",
        k=1.0,
        shape=[3, 8],
        row=rand(8),
    )
    check(case)


@pytest.mark.parametrize("shape", [(1, 3, 1, 2, 3), (1, 1, 1, 1, 1)])
def test_atan_keeps_its_operands_of_one_shape(shape):
    g = Builder()
    x = g.Transpose(g.input("x", list(shape)), perm=[0, 2, 1, 4, 3])
    check(g.model(g.Transpose(g.Atan(x), perm=[4, 1, 3, 2, 0])))
