"""Opsets, local functions and tensors, and models that are invalid, odd or unsupported."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import (
    Builder,
    check,
    convert,
    model,
    rand,
    refused,
    single,
)


def test_all_unsupported_nodes_are_named_at_once():
    g = Builder()
    x = g.node("com.example.Second", g.Relu(g.NoSuchOp(g.input("x", [2]), name="one")), name="two")
    message = refused(g.model(g.Elu(x, beta=2.0, name="three")), match="'one' .NoSuchOp")
    assert "'two'" in message and "'three' (Elu): the attribute 'beta'" in message
    assert "Relu" not in message


def test_a_newer_opset_needs_its_flag():
    case = single("Relu", rand(3))
    case.proto.opset_import[0].version = 99
    refused(case, match="is newer than .* --allow-newer-opset")
    file = check(case, "--allow-newer-opset", expected=lambda feed: [np.maximum(feed["x"], 0)])
    file.assert_warns("newer_opset")


def test_local_functions_are_inlined_with_their_attributes():
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        main (float[5] x) => (float[5] y) { t = own.Twice<slope=0.5>(x)  y = own.Leak(t) }
        <domain: "own", opset_import: ["": 21]>
        Leak <slope: float = 0.125> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "own", opset_import: ["": 21, "own": 1]>
        Twice <slope> (a) => (b) { t = own.Leak<slope: float = @slope>(a)  b = Add(t, t) }""")
    check(proto, expected=lambda feed: [np.where(feed["x"] < 0, 0.125, 2).astype("f4") * feed["x"]])


def test_of_an_opset_listed_twice_the_highest_binds():
    case = single("Softmax", rand(2, 3, 4), opset=11)
    case.proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx", 13))
    powers = np.exp(case.samples["x"])
    check(case, expected=[powers / powers.sum(-1, keepdims=True)])


def test_nodes_that_are_refused_for_one_reason_share_a_message(tmp_path):
    g = Builder()
    x = g.input("x", [2])
    case = g.model(*(g.Unheard(x, name=f"n{k}") for k in range(30)), g.Unseen(x, name="other"))
    lines = refused(case, "--report", tmp_path / "r.json", match="Unheard").splitlines()
    assert len(lines) == 2 and "node 'other' (Unseen)" in lines[1]
    assert "node 'n0' (Unheard)" in lines[0] and "(and 29 more: 'n1', 'n2', 'n3', ...)" in lines[0]
    assert (tmp_path / "r.json").read_text().count("node 'n29'") == 1


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, y)  y = Relu(a)", "cycle"),
        ("y = Add(x, missing)", r"'y' \(Add\): the tensor 'missing' is not defined"),
        ("y = Relu(x)  y = Sin(x)", "defined twice"),
        ('y = Softmax<axis="last">(x)', "attribute axis has the wrong type"),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range"),
        ("y = MatMul(x, x)", r"cannot multiply the matrices \[2,3\] and \[2,3\]"),
        ("y = Conv(x)", "input 1 is missing"),
        ("y = Gather(x, five)", "index 5 is outside an axis of 2"),
        ("y = Expand(x, huge)", "too large"),
    ],
)
def test_an_invalid_model_names_the_cause(nodes, message):
    refused(
        model(f"(float[2,3] x) => (y) {{ {nodes} }}", five=5, huge=[2**40, 1, 1]), match=message
    )


def test_endless_recursion_and_long_loops_cost_nothing():
    recursive = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        main (float[5] x) => (float[5] y) { y = own.F(x) }
        <domain: "own", opset_import: ["own": 1]> F (a) => (b) { t = own.F(a)  b = own.F(t) }""")
    refused(recursive, match="Limits::nesting")
    text = "(float[2] x) => (y) { y = Loop(n, , x) <body = b (i, c, v) => (c, w) { w = Sin(v) }> }"
    assert convert(model(text, n=10**12)).ops["WHILE"] == 1


def test_a_tensor_that_declares_more_than_it_has():
    case = single("Add", rand(2), rand(2))
    case.proto.graph.initializer[0].dims[:] = [10**9]
    refused(case, match="has 8 bytes")


def test_odd_but_valid_models():
    g = Builder()
    x, _ = g.input("in put\n\x01é", [2, 3]), g.input("unused", [0, 4])
    g.operand(rand(9))
    t = g.Concat(g.Relu(x, name="twin"), np.zeros((0, 3), "f4"), axis=0, name="twin")
    case = g.model(g.Add(t, "sparse", name=""), x, g.Identity(t), t, g.Identity([1.5]))
    graph = case.proto.graph
    values, places = (
        numpy_helper.from_array(rand(2), "sparse"),
        numpy_helper.from_array(np.int64([1, 5])),
    )
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    graph.node[1].name = "one"  # ONNX Runtime minds twins.
    expected = check(case).data
    graph.node[1].name = "twin"
    graph.value_info.append(helper.make_tensor_value_info(t, onnx.TensorProto.INT8, [7]))
    graph.input.append(helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, [9]))
    graph.node.reverse()
    graph.node[0].domain = case.proto.opset_import[0].domain = "ai.onnx"
    assert convert(case).data == expected


@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        "float64",
        "float16",
        "int8",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "bool",
    ],
)
def test_tensors_in_their_typed_fields(dtype):
    values = rand(2, 20, dtype=dtype)
    case = single("Concat", values, values, axis=0)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    case.proto.graph.initializer[0].CopyFrom(
        helper.make_tensor("c0", code, values.shape, values.ravel())
    )
    check(case, expected=[np.concatenate([values, values])])
