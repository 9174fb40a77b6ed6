"""What the written file holds beside its operators."""

import numpy as np
import onnx
from onnx import helper

from harness import (
    ROOT,
    check,
    convert,
    model,
    rand,
)
from harness.micro import recurrent

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


def test_equal_weights_are_stored_once():
    text = "(float[1,100] x) => (y) { t = MatMul(x, a) u = Relu(t) y = MatMul(u, b) }"
    assert len(convert(model(text, a=rand(100, 100), b=rand(100, 100))).data) < 42000


def test_every_tensor_has_a_name_of_its_own():
    case = recurrent()
    case.proto.graph.input[0].name = case.proto.graph.node[0].input[0] = "#1"
    names = [t.name for graph in check(case).model.subgraphs for t in graph.tensors]
    assert all(names) and len(set(names)) == len(names)


def test_the_file_has_onnxs_names_metadata_and_aligned_buffers():
    proto = onnx.load(DIGITS)
    helper.set_model_props(proto, {"author": "é", "min_runtime_version": "x"})
    file = convert(proto)
    assert file.metadata == {"author": "é".encode(), "onnx.min_runtime_version": b"x"}
    assert {b"active", b"pooled", b"scores"} <= {t.name for t in file.model.subgraphs[0].tensors}
    assert file.model.signatureDefs[0].signatureKey == b"serving_default"
    start = np.frombuffer(file.data, np.uint8).ctypes.data
    assert {(buffer.data.ctypes.data - start) % 16 for buffer in file.model.buffers[1:]} == {0}
