"""Weights of 4 bits: those that a model brings, and --quantize int4."""

import numpy as np
import onnx
import pytest
from ai_edge_litert.schema_py_generated import TensorType

from harness import Builder, check, convert, live, rand, reference, refused, run_litert, single

f32, u8 = np.float32, np.uint8
ROWS, COLUMNS = 96, 256
DYNAMIC, INT4 = ("--quantize", "dynamic"), ("--quantize", "int4")


def four_bit_elements(file):
    tensors = [tensor for graph in file.model.subgraphs for tensor in graph.tensors]
    by_buffer = {tensor.buffer: tensor for tensor in tensors if tensor.type == TensorType.INT4}
    return [int(np.prod(tensor.shape)) for tensor in by_buffer.values()]


def decibels(file, case, feed=None):
    """The lower of the signal-to-noise ratios with XNNPACK and without."""
    feed = case.feed(feed)
    (expected,) = reference(case, feed).values()
    errors = [next(iter(run_litert(file, feed, x).values())) - expected for x in (False, True)]
    signal = np.sum(expected.astype(float) ** 2)
    noise = max(np.sum(error.astype(float) ** 2) for error in errors)
    return 10 * np.log10(signal / noise) if noise else np.inf


def nbits(scales=None, zeros=None, bits=4, block=32, rows=ROWS, columns=COLUMNS, **attributes):
    blocks = -(-columns // block)
    scales = rand(rows, blocks) if scales is None else np.broadcast_to(f32(scales), (rows, blocks))
    if zeros == "integers":
        zeros = rand(rows, -(-blocks * bits // 8), dtype=u8, seed=1)
    g = Builder()
    y = g.node(
        "com.microsoft.MatMulNBits",
        *(g.input("x", ["N", 16, columns]), rand(rows, blocks, block * bits // 8, dtype=u8)),
        *(scales, zeros, None, rand(rows) * abs(scales).max(1)),
        **{"K": columns, "N": rows, "bits": bits, "block_size": block} | attributes,
    )
    return g.model(g.Relu(y))


def packed(numbers, element_type):
    pairs = (numbers.reshape(-1, 2) & 15).astype(u8)
    data = (pairs[:, 0] | pairs[:, 1] << 4).tobytes()
    return onnx.helper.make_tensor("", element_type, numbers.shape, data, raw=True)


def blocked(is_signed, axis=0, block=32):
    g, element_type = Builder(), onnx.TensorProto.INT4 if is_signed else onnx.TensorProto.UINT4
    grid = [COLUMNS, ROWS]
    grid[axis] //= block
    for name, shape in (("w", (COLUMNS, ROWS)), ("z", grid)):
        g.graph.initializer.append(packed(rand(*shape, dtype=u8), element_type))
        g.graph.initializer[-1].name = name
    weights = g.DequantizeLinear("w", rand(*grid), "z", axis=axis, block_size=block)
    return g.model(g.MatMul(g.input("x", [5, COLUMNS]), weights))


SOME_ZERO = rand(ROWS, 8) * (rand(ROWS, 8, seed=1) > -0.5)
MODELS = {
    "positive": lambda: nbits(rand(ROWS, 8, low=0.1)),
    "negative": nbits,
    "zero_points": lambda: nbits(zeros="integers"),
    "zero_scales": lambda: nbits(SOME_ZERO),
    "tiny": lambda: nbits(rand(ROWS, 8) * 1e-9),
    "huge": lambda: nbits(rand(ROWS, 8) * 1e9),
    "two_bits": lambda: nbits(bits=2),
    "blocks_of_128": lambda: nbits(block=128),
    "whole_rows": lambda: nbits(block=256),
    "padded": lambda: nbits(columns=COLUMNS - 6),
    "signed": lambda: blocked(True),
    "unsigned": lambda: blocked(False),
}


def tolerance_of(case):
    (expected,) = reference(case, case.feed()).values()
    return {"atol": 1e-5 * abs(expected).max()}


@pytest.mark.parametrize("name", MODELS)
def test_they_stay_narrow_and_exact_and_the_summary_names_the_flag(name):
    case = MODELS[name]()
    file = check(case, **tolerance_of(case))
    assert four_bit_elements(file) == [ROWS * COLUMNS]
    assert "--quantize dynamic" in file.stdout
    assert not file.warnings


@pytest.mark.parametrize("flags", [DYNAMIC, INT4])
@pytest.mark.parametrize("name", MODELS)
def test_the_kernel_takes_them_where_inputs_may_be_rounded(name, flags):
    case = MODELS[name]()
    file = convert(case, *flags)
    assert four_bit_elements(file) == [ROWS * COLUMNS]
    assert "CAST" not in file.ops
    assert "note" not in file.stdout
    assert max(code.version for code in file.model.operatorCodes) == 14  # 2.20 is wrong.
    assert decibels(file, case) > 40


def test_the_model_itself_may_allow_that():
    file = convert(nbits(accuracy_level=4))
    assert "CAST" not in file.ops
    assert decibels(file, nbits()) > 40
    assert "CAST" in convert(nbits(accuracy_level=3)).ops
    assert decibels(file, nbits(), {"x": np.zeros((1, 16, COLUMNS), f32)}) > 40


def spiked(height):
    x = normal(1, 16, COLUMNS)
    x[..., 5] = height
    return x


ACTIVATIONS = {
    "normal": lambda: spiked(1),
    "outlier": lambda: spiked(16),
    "massive": lambda: spiked(2000),
    "mirrored": lambda: np.where(np.arange(COLUMNS) == 6, f32(-200), spiked(200)),
    "negative": lambda: -abs(spiked(200)),
    "tiny": lambda: spiked(200) * f32(1e-20),
    "batch": lambda: np.concatenate([spiked(200), spiked(1) * 0, spiked(-30)]),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_accuracy_level_4_errs_no_more_than_rounding_each_block(name):
    """The large column has weights of 0, as in a model that has learned to ignore it."""
    integers, scales = rand(ROWS, 8, 16, dtype=u8), np.sign(rand(ROWS, 8)) / 64
    integers[:, 0, 2:4] = 0x88
    settings = {"K": COLUMNS, "N": ROWS, "block_size": 32}
    x = ACTIVATIONS[name]()
    operands = (live(x, ["N", 16, COLUMNS]), integers, scales)
    exact = single("com.microsoft.MatMulNBits", *operands, **settings)
    file = convert(single("com.microsoft.MatMulNBits", *operands, accuracy_level=4, **settings))
    blocks = x.reshape(-1, 32)
    steps = np.maximum(abs(blocks).max(1, keepdims=True) / 127, f32(1e-35))
    rounded = (np.round(blocks / steps) * steps).reshape(x.shape)
    (right,), (allowed,) = (reference(exact, {"x": v}).values() for v in (x, rounded))
    right = np.float64(right)
    assert decibels(file, exact) > 10 * np.log10(np.sum(right**2) / np.sum((allowed - right) ** 2))


@pytest.mark.parametrize("zeros", [None, "integers"])
@pytest.mark.parametrize("size", [1e-9, 0.02, 1e9])
def test_accuracy_level_4_keeps_the_scales(size, zeros):
    """Scales of 8 bits would give about 56 dB."""
    scales = SOME_ZERO * f32(size)
    file = convert(nbits(scales, zeros, accuracy_level=4))
    assert decibels(file, nbits(scales, zeros), {"x": spiked(3e4)}) > 76
    assert four_bit_elements(file) == [ROWS * COLUMNS] and not file.warnings


def test_scales_that_the_kernel_keeps_need_no_second_product():
    assert convert(nbits(0.375, accuracy_level=4)).ops["FULLY_CONNECTED"] == 1


def test_the_flag_keeps_the_faster_form():
    case = nbits(rand(ROWS, 8, low=0.1), accuracy_level=4)
    assert convert(case, *DYNAMIC).ops == {"FULLY_CONNECTED": 1}


def test_far_zero_points_do_not_magnify_the_rounding_of_the_input():
    sparse = (rand(ROWS, 8, 16) > 0.9).astype(u8)
    operands = (rand(16, COLUMNS), sparse, np.ones((ROWS, 8), f32), np.zeros((ROWS, 4), u8))
    case = single("com.microsoft.MatMulNBits", *operands, K=COLUMNS, N=ROWS, block_size=32)
    assert decibels(convert(case, *DYNAMIC), case) > 40


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        (nbits(block=16), ()),
        (nbits(rows=3), ()),
        (blocked(True, axis=1), ()),
        (nbits(), ("--keep-float", "MatMulNBits")),
        (nbits(), ("--runtime-version", "2.20")),
    ],
)
def test_what_the_kernel_does_not_take_stays_exact(case, flags):
    assert len(four_bit_elements(check(case, *DYNAMIC, *flags, **tolerance_of(case)))) == 1


def test_eight_bits_with_negative_scales_stay_eight():
    case = nbits(bits=8)
    assert len(check(case, **tolerance_of(case)).data) < 1.1 * case.proto.ByteSize()


def test_an_old_runtime_gets_bytes_and_a_warning():
    case = nbits(rows=512)
    file = check(case, "--runtime-version", "2.14", **tolerance_of(case))
    assert not four_bit_elements(file)
    file.assert_warns(r"the file takes \d+ bytes, .* narrow weights .* \[file_grew\]")


def test_a_computed_table_is_named_as_the_cause_of_growth():
    g = Builder()
    table = g.Sin(g.Cast(g.Range(0, 10_000, 1), to=onnx.TensorProto.FLOAT))
    file = convert(g.model(g.Add(g.input("x", [10_000]), table)), "--target", "micro")
    file.assert_warns("tables that the model computes")


def lookup(zeros=None, is_tied=False):
    g, table, scales = Builder(), rand(ROWS, COLUMNS // 2, dtype=u8), rand(ROWS, 8)
    y = g.node(
        "com.microsoft.GatherBlockQuantized",
        *(table, g.input("x", ["N", 3], np.int64), scales, zeros),
        block_size=32,
    )
    if is_tied:
        settings = {"K": COLUMNS, "N": ROWS, "block_size": 32, "accuracy_level": 4}
        y = g.node("com.microsoft.MatMulNBits", y, table.reshape(ROWS, 8, 16), scales, **settings)
    return g.model(y)


@pytest.mark.parametrize("zeros", [None, rand(ROWS, 4, dtype=u8)])
def test_a_table_is_looked_up_in_four_bits(zeros):
    case = lookup(zeros)
    for flags in ((), DYNAMIC):
        file = check(case, *flags, inputs={"x": [[0, -1, ROWS - 1], [-ROWS, 5, 5]]})
        assert four_bit_elements(file) == [ROWS * COLUMNS]
        assert file.ops["EMBEDDING_LOOKUP"] == 1


def test_a_table_of_eight_bits_in_blocks_is_decoded_row_by_row():
    g = Builder()
    table = g.DequantizeLinear(rand(ROWS, COLUMNS, dtype=np.int8), rand(ROWS, 8), block_size=32)
    file = check(g.model(g.Gather(table, g.input("x", [3], np.int64))))
    tensors = file.model.subgraphs[0].tensors
    assert sum(np.prod(tensor.shape) == ROWS * COLUMNS for tensor in tensors) == 1


def test_a_tied_table_is_stored_once():
    file = convert(lookup(is_tied=True))
    assert four_bit_elements(file) == [ROWS * COLUMNS]
    assert decibels(file, lookup(is_tied=True)) > 40


def test_a_tied_table_is_still_looked_up_exactly():
    case = lookup(is_tied=True)
    case.proto.graph.output.add(name=case.proto.graph.node[0].output[0])
    file, feed = convert(case), case.feed()
    assert four_bit_elements(file) == [ROWS * COLUMNS]
    (_, actual), (_, expected) = run_litert(file, feed).values(), reference(case, feed).values()
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, f32)


def plainly_rounded(weights, block):
    blocks = weights.T.reshape(-1, block)
    scales = abs(blocks).max(1, keepdims=True) / 7
    return (np.round(blocks / scales) * scales).reshape(weights.T.shape).T


@pytest.mark.parametrize("block", [32, 64, 128])
def test_rounding_errs_less_than_with_the_largest_weight_as_scale(block):
    weights, x = normal(COLUMNS, ROWS), np.eye(COLUMNS, dtype=f32)
    case = single("MatMul", x, weights)
    file = convert(case, *INT4, "--block-size", block)
    plain = np.sum(weights**2) / np.sum((plainly_rounded(weights, block) - weights) ** 2)
    assert decibels(file, case) > 10 * np.log10(plain) + 0.7
    assert file.ops == {"FULLY_CONNECTED": 1}
    assert len(file.data) < weights.size * (0.5 + 2 / block) + 1500


def test_uneven_columns_are_evened_out():
    sizes = np.where(np.arange(COLUMNS) % 16 == 0, 8, 1).astype(f32)
    case = single("MatMul", rand(32, COLUMNS) / sizes, normal(COLUMNS, ROWS) * sizes[:, None])
    assert decibels(convert(case, *INT4), case) > 19


@pytest.mark.parametrize("scale", [1e-25, 1e-6, 1e6, 1e25])
def test_weights_of_any_size_are_rounded_alike(scale):
    weights = normal(COLUMNS, ROWS) * f32(scale)
    weights[:, 0] = weights[:32, 1] = 0
    case = single("MatMul", rand(8, COLUMNS), weights)
    assert decibels(convert(case, *INT4), case) > 19


def test_embeddings_are_included_and_kept_floats_are_not():
    g, table = Builder(), normal(ROWS, COLUMNS)
    x = g.Gather(table, g.input("x", [7], np.int64))
    x = g.MatMul(x, normal(COLUMNS, COLUMNS), name="middle")
    case = g.model(g.MatMul(g.Mul(x, rand(COLUMNS)), table.T.copy()))
    assert sorted(four_bit_elements(convert(case, *INT4))) == [table.size, COLUMNS**2]
    file = convert(case, *INT4, "--keep-float", "middle")
    assert four_bit_elements(file) == [table.size]
    assert decibels(file, case) > 16


def test_other_weights_get_eight_bits_or_stay():
    case = single("MatMul", rand(4, 50), normal(50, ROWS))
    assert convert(case, *INT4).data == convert(case, *DYNAMIC).data
    weights = normal(COLUMNS, ROWS)
    weights[0, 0] = np.inf
    check(single("MatMul", rand(4, COLUMNS), weights), *INT4, atol=1e-4)


@pytest.mark.parametrize("flags", [("--runtime-version", "2.20"), ("--target", "gpu")])
def test_a_runtime_without_the_kernel_is_refused(flags):
    refused(single("MatMul", rand(4, 64), normal(64, 8)), *INT4, *flags, match="4-bit kernels need")
