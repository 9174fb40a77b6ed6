"""A table of embeddings that is also the head is stored once."""

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from harness import Builder, check, live, model, rand


def quantized_with_tied_table():
    """As ONNX Runtime's quantize_dynamic leaves a language model."""
    return model(
        """(int64[3] x) => (y) { a = Gather(table, x)  b = DequantizeLinear(a, s, z)
        q, qs, qz = DynamicQuantizeLinear(b)  p = MatMulInteger(q, w, qz, z)  f = Cast<to=1>(p)
        k = Mul(qs, s)  c = Mul(f, k)  r = Relu(c)
        t = DequantizeLinear(table, s, z)  head = Transpose(t)  y = MatMul(r, head) }""",
        table=rand(2000, 32, dtype=np.uint8, low=1),
        w=rand(32, 32, dtype=np.uint8, low=1),
        s=0.004,
        z=np.uint8(100),
    )


def test_a_quantized_tied_table_is_stored_once():
    file = check(quantized_with_tied_table(), atol=0.05)
    assert len(file.data) < 2000 * 32 + 6000
    assert "--quantize dynamic is faster" in file.stdout


def test_weights_with_zero_points_run_in_the_hybrid_kernel():
    file = check(quantized_with_tied_table(), "--quantize", "dynamic", atol=0.05)
    operands = [
        graph.tensors[op.inputs[1]] for name, op, graph in file.operators if "FULLY" in name
    ]
    assert [tensor.type for tensor in operands] == [TensorType.INT8] * 2


def test_a_lookup_in_the_rows_of_a_rounded_table():
    g = Builder()
    rows = g.Gather(rand(40, 16), live([3, 39, 0]))
    file = check(g.model(g.Gather(rows, live([2, 0]))), "--quantize", "dynamic", atol=0.005)
    assert TensorType.INT8 in [tensor.type for tensor in file.model.subgraphs[0].tensors]
