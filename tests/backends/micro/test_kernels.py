"""What TFLite Micro lacks is composed of what it has, or refused."""

import numpy as np
import pytest

from harness import check, convert, live, model, rand, refused, run_litert, run_micro, single
from harness.micro import int8_flags, sqnr

MICRO = ("--target", "micro")


@pytest.mark.parametrize(
    "case",
    [
        single("Gelu", rand(2, 9) * 4),
        single("Gelu", rand(2, 9) * 4, approximate="tanh"),
        single("Tile", rand(2, 3), [2, 3]),
        single("Sign", np.float32([-2, 0, 3])),
        single("Clip", rand(9) * 3, -1.0, 1.0),
        single("Pow", rand(9, low=0.1), 1.7),
        single("Concat", rand(2, 3), *[live(rand(2, 3, seed=k)) for k in range(12)], axis=1),
        single("Transpose", rand(2, 3, 2, 3, 2, 3), perm=[5, 3, 1, 4, 2, 0]),
        single("Gather", rand(5, 3), live([4, -1, 0])),
        single("ArgMax", rand(3, 5), axis=1),
        single("Cast", np.float32([0, 2]), to=9),
        single("Cast", rand(7, dtype=np.uint8), to=1),
        single("MatMul", rand(2, 200, dtype=np.float32), rand(200, 3)),
        single("LSTM", rand(20, 1, 3), rand(1, 8, 3), rand(1, 8, 2), hidden_size=2),
    ],
    ids=lambda case: case.proto.graph.node[0].op_type,
)
def test_tflite_micro_runs_what_it_has_no_builtin_for(case):
    check(case, *MICRO, atol=1e-4)


def test_int64_at_the_interface_becomes_int32():
    file = check(single("Gather", rand(5, 3), live([4, 0])), *MICRO)
    assert file.dtype("x1") == np.int32
    file.assert_warns("'x1' is int32.*interface_changed")


def test_what_micro_lacks_is_refused():
    refused(single("Relu", live(rand(2), ["N"])), *MICRO, match="--dim N=N")
    refused(single("NonZero", rand(3)), *MICRO, match="NonZero.*TFLite Micro has no WHERE")
    refused(single("Relu", rand(2)), *MICRO, "--quantize", "dynamic", match="no hybrid")


@pytest.mark.parametrize(
    "body",
    [
        "y = Sqrt(x)",
        "y = Log(x)",
        "y = Exp(x)",
        "y = Sin(x)",
        "y = Reciprocal(x)",
        "t = Sqrt(x)  u = Sigmoid(x)  y = Div(t, u)",
        "y = LogSoftmax(x)",
    ],
)
def test_functions_that_micro_lacks_on_integers_become_tables(body, tmp_path):
    case, feed = model(f"(float[4,16] x) => (y) {{ {body} }}"), {"x": rand(4, 16, low=0.2)}
    file = convert(case, *MICRO, *int8_flags(case, tmp_path, low=0.2), "--integer-only")
    assert file.float_ops == {"RELU6": 1, "DEQUANTIZE": 1}  # Around the edges.
    assert min(sqnr(runtime(file, feed), case, feed) for runtime in (run_micro, run_litert)) > 33


@pytest.mark.parametrize("side", ["--input-type", "--output-type"])
def test_an_edge_that_stays_float_names_the_cause(side, tmp_path):
    case = model("(float[4,16] x) => (y) { t = Sin(x)  y = Transpose(t) }")
    refused(
        case,
        *int8_flags(case, tmp_path),
        side,
        "int8",
        match="SIN stays float: TFLite has no integer kernel",
    )


@pytest.mark.parametrize(
    ("op", "most", "scale", "zero"),
    [("Softmax", 511, 1 / 256, -128), ("LogSoftmax", 4095, 1 / 16, 127)],
)
def test_a_softmax_of_many_equal_scores(op, most, scale, zero):
    def case(length):
        text = f"""(float[1,{length}] x) => (y) {{ q = QuantizeLinear(x, t, z)
        a = DequantizeLinear(q, t, z)  p = {op}(a)  r = QuantizeLinear(p, s, z)
        y = DequantizeLinear(r, s, z) }}"""
        return model(text, s=scale, t=0.05, z=np.int8(zero))

    def checked(length):
        scores = {"x": np.full((1, length), (-zero) * scale, np.float32)}
        return check(case(length), *MICRO, inputs=scores, atol=1.01 * scale)

    assert checked(most).ops["DEQUANTIZE"] == 1
    assert checked(most + 1).ops["DEQUANTIZE"] == 2


@pytest.mark.parametrize(
    ("op", "scale", "zero", "on_integers", "in_float"),
    [
        ("Sigmoid", 1 / 256, -128, [2, 3.99], [4, 5, 8, 100]),
        ("Tanh", 1 / 128, 0, [2, 3.99], [8, 100]),
        ("LogSoftmax", 1 / 16, 127, [0.06, 0.065, 0.24, 0.26, 1], [1 / 16, 1 / 8, 0.126, 1 / 4]),
    ],
)
def test_kernels_that_cut_off_their_input(op, scale, zero, on_integers, in_float):
    text = f"""(int8[256,2] x) => (y) {{
    a = DequantizeLinear(x, t)  p = {op}(a)  y = QuantizeLinear(p, s, z) }}"""
    pairs = np.stack([np.arange(-128, 128), np.full(256, 127)], axis=1).astype(np.int8)
    for input_scale in on_integers + in_float:
        case = model(text, t=float(input_scale), s=scale, z=np.int8(zero))
        file = check(case, *MICRO, inputs={"x": pairs}, steps=1)
        assert bool(file.float_ops) == (input_scale in in_float), input_scale
