"""What follows from the order of the stages, and from limits on the converter's own work."""

import numpy as np
import onnx
import pytest

from harness import Builder, check, convert, model, rand, refused, single


def test_the_runtime_version_is_held_against_what_lowering_leaves():
    # The RELABEL behind the QUANTIZE becomes a CAST of version 3.
    case = model(
        "(float[4] x) => (y) { q = QuantizeLinear(x, s, z)  y = Add(q, q) }", s=0.1, z=np.int8(0)
    )
    message = refused(case, "--runtime-version", "2.5", match=r"CAST needs runtime version 2\.8")
    assert "RELABEL" not in message
    check(case, "--runtime-version", "2.8")


@pytest.mark.parametrize("target", ["gpu", "edgetpu", "ethos-u"])
def test_warnings_name_only_operators_of_the_file(target):
    case = model(
        "(float[4] x) => (y) { q = QuantizeLinear(x, s, z)  y = Add(q, q) }", s=0.1, z=np.int8(0)
    )
    file = convert(case, "--target", target)
    assert "runs_on_cpu" in file.stderr
    assert "RELABEL" not in file.stderr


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


@pytest.mark.parametrize("mode", ["float16", "dynamic"])
def test_a_misspelt_name_to_keep_float_is_refused(mode):
    case = single("MatMul", rand(2, 64), rand(64, 64))
    refused(case, "--quantize", mode, "--keep-float", "MatMull", match="'MatMull'.*invalid_option")
    assert check(case, "--quantize", mode, "--keep-float", "MatMul").ops == {"FULLY_CONNECTED": 1}


def test_nested_short_loops_do_not_multiply():
    body = "v0 = Sin(s0)"
    for depth in range(8):
        outer = "x" if depth == 7 else f"s{depth + 1}"
        body = f"""v{depth + 1} = Loop<body = b{depth} (int64 i{depth}, bool c{depth}, float[2] s{depth})
            => (bool d{depth}, float[2] v{depth}) {{ d{depth} = Identity(c{depth})  {body} }}>(n, , {outer})"""
    file = check(model(f"(float[2] x) => (v8) {{ {body} }}", n=4))
    assert file.ops["SIN"] <= 64


@pytest.mark.parametrize(
    ("pool", "scale", "blocks"),
    [
        ({"kernel_shape": [2, 2], "strides": [2, 2]}, 2, 100),
        ({"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}, 2, 100),
        ({"kernel_shape": [2, 2], "strides": [2, 2]}, 3, 300),
        ({"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}, 3, 100),
    ],
)
def test_many_blocks_of_pooling_and_resizing_at_an_open_size(pool, scale, blocks):
    g = Builder()
    x = g.input("x", [1, 2, "H", "W"])
    for _ in range(blocks):
        x = g.Resize(g.MaxPool(x, **pool), None, np.float32([1, 1, scale, scale]))
    # Of what a block enlarges, only the smallest sizes stay small.
    dims = {"H": [3, 9], "W": [3, 14]} if scale == 2 else {"H": 3, "W": 3}
    check(g.model(x), dims=dims, growth=2 if scale == 2 else 1)
