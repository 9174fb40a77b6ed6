"""At open sizes a transposed convolution becomes ordinary ones, which are sized before the call."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import Builder, check, convert, live, model, rand, run_litert

SIZES = {"N": [1, 2, 1], "H": [3, 6, 4], "W": [5, 3, 9]}
PINS = ("--dim", "N=2", "--dim", "H=5", "--dim", "W=6")
PINNED = {"N": 2, "H": 5, "W": 6}


def layer(kernel, strides, *, inputs=3, outputs=2, operand=np.asarray, **attributes):
    g = Builder()
    x = g.input("x", ["N", inputs, *"HW"[-len(kernel) :]])
    weights, bias = operand(rand(inputs, outputs, *kernel)), operand(rand(outputs))
    return g.model(g.ConvTranspose(x, weights, bias, strides=strides, **attributes))


def filters(file):
    """The weights of each CONV_2D."""
    return [graph.tensors[op.inputs[1]] for name, op, graph in file.operators if name == "CONV_2D"]


FORMS = [
    ([2, 2], [2, 2], {}),
    ([4, 4], [2, 2], {"pads": [1] * 4}),
    ([3, 3], [2, 2], {}),
    ([3, 3], [2, 2], {"pads": [1] * 4, "output_padding": [1, 1]}),
    ([3, 3], [2, 2], {"auto_pad": "SAME_UPPER"}),
    ([5, 5], [2, 2], {"auto_pad": "SAME_LOWER"}),
    ([3, 3], [1, 1], {"pads": [1] * 4}),
    ([3, 2], [1, 1], {"pads": [2, 0, 2, 1]}),
    ([7, 8], [5, 5], {"pads": [3, 1, 0, 4]}),
    ([5, 4], [3, 2], {"pads": [4, 0, 1, 3], "output_padding": [2, 1]}),
    ([4, 3], [2, 1], {}),
    ([1, 1], [2, 2], {"output_padding": [1, 0]}),
    ([2, 5], [4, 3], {"pads": [1, 2, 0, 0], "output_padding": [3, 0]}),
    ([2, 2], [2, 2], {"pads": [3, 2, 1, 3]}),
    ([16], [8], {"pads": [4, 4]}),
    ([11], [5], {"pads": [3, 3]}),
    ([1024], [256], {}),
    ([400], [160], {}),
    ([3], [7], {"output_padding": [6]}),
]


@pytest.mark.parametrize("operand", [np.asarray, live])
@pytest.mark.parametrize(("kernel", "strides", "attributes"), FORMS, ids=str)
def test_phases(kernel, strides, attributes, operand):
    file = check(layer(kernel, strides, operand=operand, **attributes), dims=SIZES)
    assert "TRANSPOSE_CONV" not in file.ops and not file.warnings
    if all(np.greater_equal(kernel, strides)):
        assert sum(np.prod(w.shape) for w in filters(file)) == 3 * 2 * np.prod(kernel)


@pytest.mark.parametrize(("kernel", "strides", "attributes"), FORMS, ids=str)
def test_infinity_reaches_only_what_the_kernel_covers(kernel, strides, attributes):
    x = rand(1, 3, *[5] * len(kernel))
    x[(0, 0, *[2] * len(kernel))] = np.inf
    check(layer(kernel, strides, **attributes), inputs={"x": x})


@pytest.mark.parametrize("number", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_keeps_the_builtin(number):
    case = model(
        "(float[1,1,L] x) => (y) { y = ConvTranspose<strides=[2]>(x, w) }",
        w=np.float32([[[number, 1, 2]]]),
    )
    (y,) = run_litert(convert(case), {"x": np.ones((1, 1, 2), np.float32)}).values()
    largest = np.finfo(np.float32).max  # The builtin clamps to it.
    expected = np.float32([[[number, 1, number, 1, 2]]])
    np.testing.assert_array_equal(np.minimum(y, largest), np.minimum(expected, largest))


@pytest.mark.parametrize(("kernel", "stride"), [(2, 64), (1, 200)])
def test_the_file_does_not_grow_with_the_stride(kernel, stride):
    file = check(layer([kernel] * 2, [stride] * 2), dims={"N": [1, 2], "H": [2, 3], "W": [3, 2]})
    assert len(file.data) < 12_000 and not file.warnings


def test_an_input_of_one_pixel():
    check(layer([4, 3], [2, 2], pads=[1] * 4), dims={"H": [1, 1, 2], "W": [1, 2, 1]})


def test_a_fixed_output_shape():
    case = layer([4, 4], [2, 2], output_shape=[10, 11])
    assert (
        "TRANSPOSE_CONV"
        not in check(case, "--dim", "H=5", "--dim", "W=5", dims={"H": 5, "W": 5}).ops
    )
    check(case, dims={"H": [4, 5], "W": [5, 6]})


@pytest.mark.parametrize(
    ("kernel", "attributes", "ops"),
    [
        ([2, 2], {}, {"CONV_2D": 1, "DEPTH_TO_SPACE": 1}),
        (
            [3, 3],
            {"pads": [1] * 4, "output_padding": [1, 1]},
            {"PAD": 3, "CONV_2D": 4, "CONCATENATION": 1, "DEPTH_TO_SPACE": 1},
        ),
    ],
)
def test_common_forms_need_no_crop(kernel, attributes, ops):
    case = layer(kernel, [2, 2], **attributes)
    assert check(case, "--io-layout", "channels-last", dims=SIZES).float_ops == ops


def test_pinned_sizes_keep_the_builtin():
    assert convert(layer([4, 4], [2, 2]), *PINS).ops["TRANSPOSE_CONV"] == 1
    beside = model(
        "(float[1,3,4,4] x, float[N] z) => (y, r) { y = ConvTranspose(x, w)  r = Relu(z) }",
        w=rand(3, 2, 2, 2),
    )
    assert check(beside).ops["TRANSPOSE_CONV"] == 1


@pytest.mark.parametrize("outputs", ["y", "y, t"])
@pytest.mark.parametrize(("starts", "ends"), [([0, 0], [-7, 99]), ([1, 0], [2, -1])])
def test_a_slice_of_the_result(starts, ends, outputs):
    case = model(
        f"""(float[N,3,H,W] x) => ({outputs}) {{
            t = ConvTranspose<strides=[2,2]>(x, w)  y = Slice(t, starts, ends, axes) }}""",
        w=rand(3, 4, 3, 3),
        starts=starts,
        ends=ends,
        axes=[2, 1],
    )
    assert check(case, dims=SIZES).ops["CONV_2D"] == 4


def block(kernel, strides, **attributes):
    g = Builder()
    x = g.input("x", ["N", 32, *"HW"[-len(kernel) :]])
    y = g.ConvTranspose(x, rand(32, 24, *kernel) / 4, strides=strides, **attributes)
    y = g.BatchNormalization(y, rand(24), rand(24, seed=1), rand(24, seed=2), rand(24, low=0.5))
    return g.model(g.Relu(y))


BLOCKS = [FORMS[k] for k in (1, 2, 9, 11, 12, 14)] + [([1, 2], [5, 6], {})]


@pytest.mark.parametrize(("kernel", "strides", "attributes"), BLOCKS, ids=str)
def test_normalization_and_activation_stay_fused(kernel, strides, attributes):
    case = block(kernel, strides, **attributes)
    ops, pinned = check(case, dims=SIZES).float_ops, convert(case, *pins(kernel)).ops
    assert all(ops[name] == pinned[name] for name in ("RELU", "MUL", "ADD", "DEPTHWISE_CONV_2D"))


def pins(kernel):
    return PINS if len(kernel) == 2 else PINS[:2] + PINS[4:]


@pytest.mark.parametrize("mode", ["int8", "int16x8", "dynamic", "float16"])
@pytest.mark.parametrize(("kernel", "strides", "attributes"), BLOCKS, ids=str)
def test_quantizing_gives_what_the_pinned_file_does(kernel, strides, attributes, mode, tmp_path):
    case = block(kernel, strides, **attributes)
    feed, flags = case.feed(dims=PINNED), ["--quantize", mode]
    if mode.startswith("int"):
        np.savez(tmp_path / "samples.npz", **feed)
        flags += ["--calibration", tmp_path / "samples.npz"]
    file, pinned = convert(case, *flags), convert(case, *flags, *pins(kernel))
    assert "TRANSPOSE_CONV" not in file.ops
    assert ("CONV_2D" in file.float_ops) == ("TRANSPOSE_CONV" in pinned.float_ops)
    if not mode.startswith("int"):
        assert len(convert(case).data) - len(file.data) > 32 * 24 * np.prod(kernel)
    for xnnpack in (False, True):
        (actual,) = run_litert(file, feed, xnnpack).values()
        (expected,) = run_litert(pinned, feed, xnnpack).values()
        steps = {"int8": 120, "int16x8": 10_000}.get(mode, 100_000)
        np.testing.assert_allclose(actual, expected, atol=expected.max() / steps)


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [
        (np.int8, rand(4, low=0.3) / 200, np.zeros(4, np.int8)),
        (np.int8, 0.004, np.int8(0)),
        (np.uint8, 0.004, np.uint8(119)),
    ],
    ids=["per channel", "per tensor", "asymmetric"],
)
@pytest.mark.parametrize(("kernel", "strides", "attributes"), BLOCKS, ids=str)
def test_quantized_models_stay_on_integers(kernel, strides, attributes, dtype, scale, zero):
    g = Builder()
    x = g.DequantizeLinear(g.input("x", ["N", 5, *"HW"[-len(kernel) :]], dtype), 0.02, dtype(9))
    weights = g.DequantizeLinear(rand(5, 4, *kernel, dtype=dtype), scale, zero, axis=1)
    bias_scale = np.float32(0.02) * np.float32(scale)
    bias = g.DequantizeLinear(rand(4, dtype=np.int32) * 999, bias_scale, axis=0)
    y = g.ConvTranspose(x, weights, bias, strides=strides, **attributes)
    file = check(g.model(g.QuantizeLinear(y, 0.05, dtype(30))), dims=SIZES, steps=1)
    assert filters(file) and not {"CONV_2D", "DEQUANTIZE"} & set(file.float_ops)
    assert {w.type for w in filters(file)} <= {schema.TensorType.INT8, schema.TensorType.UINT8}


@pytest.mark.parametrize(("kernel", "strides", "attributes"), BLOCKS, ids=str)
def test_an_empty_batch(kernel, strides, attributes):
    check(layer(kernel, strides, **attributes), "--allow-empty-batch", dims={"N": [0, 2]})


@pytest.mark.parametrize("release", ["2.7", "2.14"])
def test_old_releases(release):
    for kernel, strides, attributes in BLOCKS[1:3]:
        check(block(kernel, strides, **attributes), "--runtime-version", release, dims=SIZES)
