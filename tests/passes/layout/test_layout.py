"""The choice of layouts, by the transposes that are left."""

import pytest

from harness import Builder, check, model, rand, refused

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


@pytest.mark.parametrize("shape", [(1, 3, 1, 2, 3), (1, 1, 1, 1, 1)])
def test_atan_keeps_its_operands_of_one_shape(shape):
    g = Builder()
    x = g.Transpose(g.input("x", list(shape)), perm=[0, 2, 1, 4, 3])
    check(g.model(g.Transpose(g.Atan(x), perm=[4, 1, 3, 2, 0])))
