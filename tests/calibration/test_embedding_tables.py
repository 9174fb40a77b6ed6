"""Embedding tables get 8 bits in the modes that are calibrated."""

import numpy as np
import pytest

from harness import convert, model, rand, reference, run_litert, run_micro
from harness.calibrated import measured
from harness.runtimes import run_gpu

ROWS, WIDTH = 500, 64
TABLE = rand(ROWS, WIDTH) * np.geomspace(0.3, 1, ROWS, dtype="f4")[:, None]
FLOAT_BYTES = TABLE.nbytes
MICRO, INTEGERS = ("--target", "micro"), ("--integer-only",)


def ids(seed=0):
    return {"x": rand(8, 1, 16, dtype=np.int32, low=-ROWS, high=ROWS - 1, seed=seed)}


def embedder(table=TABLE, is_tied=False, tokens=16):
    head = "t = Transpose(table)  y = MatMul(h, t)" if is_tied else "y = Relu(h)"
    text = f"(int32[1,{tokens}] x) => (y) {{ r = Gather(table, x)  h = MatMul(r, w)  {head} }}"
    return model(text, table=table, w=rand(WIDTH, WIDTH) / 8)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("flags", [(), INTEGERS, MICRO, MICRO + INTEGERS])
@pytest.mark.parametrize(("mode", "least"), [("int8", 30), ("int16x8", 40)])
def test_a_table_is_stored_once_in_8_bits(mode, least, flags, is_tied, quantize):
    case = embedder(is_tied=is_tied)
    file = quantize(case, ids(), *flags, mode=mode)
    assert len(file.data) < FLOAT_BYTES / 2
    assert "FULLY_CONNECTED" not in file.float_ops
    assert measured(file, case, ids(1), run_micro if "micro" in flags else run_litert) > least


@pytest.mark.full
@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_the_gpu_looks_it_up(mode, is_tied, quantize):
    case = embedder(is_tied=is_tied)
    file = quantize(case, ids(), "--target", "gpu", mode=mode)
    assert len(file.data) < FLOAT_BYTES / 2
    few = {"x": ids(1)["x"][:1]}
    assert measured(file, case, few, lambda *call: run_gpu(*call)[0]) > 30


@pytest.mark.parametrize("flags", [(), INTEGERS])
def test_an_index_beyond_the_table_fails_the_call(flags, quantize):
    file = quantize(embedder(tokens="N"), ids(), *flags)
    run_litert(file, {"x": np.int32([[ROWS - 1, -ROWS]])})
    for index in (ROWS, -ROWS - 1):
        with pytest.raises(RuntimeError):
            run_litert(file, {"x": np.int32([[index]])})


def test_a_small_row_keeps_its_precision(quantize):
    table = rand(WIDTH, ROWS) * np.geomspace(1e-4, 1, ROWS, dtype="f4")
    case = model("(int32[1,16] x) => (y) { y = Gather<axis=1>(table, x) }", table=table)
    file, feed = quantize(case, ids()), {"x": np.arange(16, dtype=np.int32)[None]}
    assert len(file.data) < FLOAT_BYTES / 2
    np.testing.assert_allclose(run_litert(file, feed)["y"], reference(case, feed)["y"], atol=1e-6)


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (np.round(TABLE * 1000), ()),
        (np.where(TABLE > -0.9, TABLE, -np.inf), ()),
        (TABLE[:, :2], ()),
        (TABLE, ("--keep-float", "Gather")),
        (TABLE, ("--target-sqnr", 80)),
    ],
    ids=["whole_numbers", "infinite", "short_rows", "kept", "target"],
)
def test_other_tables_stay_exact(table, flags, quantize):
    case = model("(int32[1,16] x) => (y) { y = Gather(table, x) }", table=table)
    feed = {"x": ids(1)["x"][0]}
    actual = run_litert(quantize(case, ids(), *flags), feed)
    np.testing.assert_array_equal(actual["y"], reference(case, feed)["y"])


def test_a_table_follows_a_layer_that_keeps_it_float(quantize):
    file = quantize(embedder(is_tied=True), ids(), "--keep-float", "MatMul")
    assert file.ops["GATHER"] == 1 and len(file.data) < FLOAT_BYTES * 1.2


def test_a_tied_layer_with_float_activations_shares_the_table(quantize, tmp_path):
    case, saved = embedder(is_tied=True), tmp_path / "s.json"
    file = quantize(case, ids(), "--target-sqnr", 41, "--save-calibration", saved)
    assert "int8 weights" in file.stdout and "FULLY_CONNECTED" in file.float_ops
    assert len(file.data) < FLOAT_BYTES / 2
    assert convert(case, "--quantize", "int8", "--calibration", saved).data == file.data


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_a_table_with_a_mask_keeps_the_biases_beside_it(mode, quantize):
    distances = np.arange(64)[:, None] - np.arange(64)
    table = np.where(distances >= 0, -0.05 * distances, -1e4).astype("f4")
    case = model("(int32[6] x) => (y) { r = Gather(table, x)  y = Softmax(r) }", table=table)
    file = quantize(case, {"x": rand(8, 6, dtype=np.int32, low=0, high=11)}, mode=mode)
    late = {"x": np.arange(55, 61, dtype=np.int32)[None]}
    assert measured(file, case, late, run_litert) > 20
