"""--input-type int32."""

import numpy as np
import pytest

from harness import convert, model, rand, reference, refused, run_litert

NARROW = ("--input-type", "int32")
LOOKUP = model(
    """(int64[N,L] ids, int64[N,L] mask, float[N,L,4] x) => (y) {
        rows = Gather(table, ids)
        m = Cast<to=1>(mask)
        u = Unsqueeze(m, last)
        t = Mul(rows, u)
        s = Add(t, x)
        y = MatMul(s, w)
    }""",
    table=rand(10, 4),
    last=[2],
    w=rand(4, 4),
)


def types_of(file):
    return [file.dtype(name) for name in file.inputs]


@pytest.mark.parametrize("target", ["litert", "gpu"])
def test_only_int64_inputs_change(target):
    file = convert(LOOKUP, *NARROW, "--target", target, "--dim", "N=2", "--dim", "L=2")
    assert types_of(file) == [np.int32, np.int32, np.float32]
    assert not any("is int32, not int64" in warning for warning in file.warnings)
    feed = LOOKUP.feed()
    np.testing.assert_allclose(run_litert(file, feed)["y"], reference(LOOKUP, feed)["y"], atol=1e-5)


def test_by_name_and_with_open_sizes():
    file = convert(LOOKUP, "--input-type", "mask:int32")
    assert types_of(file) == [np.int64, np.int32, np.float32]
    feed = LOOKUP.feed(dims={"N": 3, "L": 5})
    np.testing.assert_allclose(run_litert(file, feed)["y"], reference(LOOKUP, feed)["y"], atol=1e-5)


def test_the_model_still_computes_in_int64():
    file = convert(model("(int64[3] x) => (y) { y = Mul(x, x) }"), *NARROW)
    x = np.int64([2**31 - 1, -(2**31), 3])
    assert run_litert(file, {"x": x})["y"].tolist() == (x * x).tolist()


@pytest.mark.parametrize("others", [[], ["--input-type", "int8"]])
def test_beside_quantization(tmp_path, others):
    np.savez(tmp_path / "x.npz", **LOOKUP.feed(dims={"N": 64, "L": 5}))
    file = convert(
        LOOKUP, *others, *NARROW, "--quantize", "int8", "--calibration", tmp_path / "x.npz"
    )
    assert types_of(file) == [np.int32, np.int32, np.int8 if others else np.float32]


def test_an_input_that_is_no_int64():
    refused(LOOKUP, "--input-type", "x:int32", match="'x' cannot become int32: it is float32")
    convert(model("(float[3] x) => (y) { y = Relu(x) }"), *NARROW).assert_warns("no input is int64")


def test_a_state_keeps_the_type_of_its_output():
    case = model("(int64[1] x, int64[1] count) => (next) { next = Add(count, x) }")
    assert types_of(convert(case, *NARROW, "--state", "count=next")) == [np.int32, np.int64]
