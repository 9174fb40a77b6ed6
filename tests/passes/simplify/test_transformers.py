"""What keeps a plain conversion of a transformer small and fast."""

import numpy as np
import onnx
import pytest
from ai_edge_litert.schema_py_generated import TensorType

from harness import Builder, check, live, model, rand, single

f32, f16 = np.float32, np.float16


def by_expand(g, x):
    return g.Reshape(g.Expand(g.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [0, 6, -1, 8])


def by_pieces(g, x):
    heads = g.Split(x, axis=1, num_outputs=2, outputs=2)
    return g.Concat(*(g.Tile(head, [1, 3, 1, 1]) for head in heads), axis=1)


def before_the_transpose(g, x):
    x = g.Expand(g.Unsqueeze(g.Transpose(x, perm=[0, 2, 1, 3]), [3]), [1, 1, 1, 3, 1])
    return g.Transpose(g.Reshape(x, [0, 0, 6, 8]), perm=[0, 2, 1, 3])


SPELLINGS = {
    "expand": by_expand,
    "tile": lambda g, x: g.Reshape(g.Tile(g.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [0, 6, -1, 8]),
    "gather": lambda g, x: g.Gather(x, [0, 0, 0, 1, 1, 1], axis=1),
    "stack": lambda g, x: g.Reshape(g.Concat(*[g.Unsqueeze(x, [2])] * 3, axis=2), [0, 6, -1, 8]),
    "pieces": by_pieces,
    "before_the_transpose": before_the_transpose,
    "in_turns": lambda g, x: g.Tile(x, [1, 3, 1, 1]),
    "joined_in_turns": lambda g, x: g.Concat(x, x, x, axis=1),
}


def attention(repeat):
    g = Builder()
    query = g.input("q", ["N", 6, "S", 8])
    key, value = (repeat(g, g.input(name, ["N", 2, "T", 8])) for name in "kv")
    scores = g.MatMul(query, g.Mul(g.Transpose(key, perm=[0, 1, 3, 2]), 0.3))
    return g.model(g.MatMul(g.Softmax(scores), value))


@pytest.mark.parametrize("name", SPELLINGS)
def test_keys_and_values_are_never_repeated(name):
    case = attention(SPELLINGS[name])
    check(case, dims={"N": [1, 2], "S": [1, 3], "T": [5, 1]})
    sizes = {"N": 2, "S": 1, "T": 40}
    file = check(case, *(f"--dim={dim}={size}" for dim, size in sizes.items()), dims=sizes)
    largest = max(np.prod(tensor.shape) for tensor in file.model.subgraphs[0].tensors)
    assert largest == 2 * 2 * 40 * 8


@pytest.mark.parametrize("heads", [[0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [0, 1, 1, 0, 0, 1]])
def test_heads_that_are_picked_otherwise(heads):
    check(attention(lambda g, x: g.Gather(x, heads, axis=1)), dims={"T": 5})


def box(*ranges):
    return np.stack(np.meshgrid(*map(list, ranges), indexing="ij"), -1)


def assigned_at(g, x, position):
    """x[:, :, position] = y, as PyTorch writes it."""
    columns = [np.arange(2).reshape(2, 1, 1), np.arange(3).reshape(3, 1), position]
    tuples = [g.Unsqueeze(g.Expand(column, [2, 3, 1]), [-1]) for column in columns]
    return g.ScatterND(x, g.Concat(*tuples, axis=-1), live(rand(2, 3, 1, 4)))


def at_a_live_position(position):
    g = Builder()
    return g.model(assigned_at(g, g.operand(live(rand(2, 3, 9, 4))), live([position])))


CACHE = rand(2, 3, 9, 4)
BOXES = [
    single("ScatterND", CACHE, box(range(2), range(1, 3), range(4, 7)), live(rand(2, 2, 3, 4))),
    single("ScatterND", CACHE, [[-1, 2]], live(rand(1, 9, 4))),
    single("ScatterND", CACHE, live([[1, -2, 3]]), rand(1, 4)),
    single("ScatterND", rand(5, 2, dtype=np.int64), [[1], [2]], live(rand(2, 2, dtype=np.int64))),
    single("ScatterElements", rand(3, 9), [[4, 5], [4, 5]], live(rand(2, 2)), axis=1),
    single("TensorScatter", CACHE, live(rand(2, 3, 2, 4)), live([7, 0]), opset=24),
    single("TensorScatter", CACHE, live(rand(2, 3, 2, 4)), opset=24),
    single(
        "TensorScatter", CACHE, live(rand(2, 3, 1, 4)), live([20, 8]), mode="circular", opset=24
    ),
    at_a_live_position(8),
    at_a_live_position(-9),
]
NO_BOXES = [
    single("ScatterND", CACHE, box(range(2), [0, 2]), live(rand(2, 2, 9, 4))),
    single("ScatterND", CACHE, box([1, 0], range(2)), live(rand(2, 2, 9, 4))),
    single("ScatterND", CACHE, box([-1, 0], range(2)), live(rand(2, 2, 9, 4))),
    single("ScatterND", CACHE, [[0, 0], [1, 1]], live(rand(2, 9, 4))),
    single("ScatterND", CACHE, box(range(2), range(2)), live(rand(2, 2, 9, 4)), reduction="add"),
    single("ScatterElements", rand(3, 9), [[4, 5], [5, 6]], live(rand(2, 2)), axis=1),
    single("TensorScatter", CACHE, live(rand(2, 3, 2, 4)), live([8, 0]), mode="circular", opset=24),
]


@pytest.mark.parametrize("case", BOXES)
def test_a_box_is_written_in_place(case):
    file = check(case)
    assert file.ops["DYNAMIC_UPDATE_SLICE"]
    assert not {"GATHER", "UNSORTED_SEGMENT_MAX"} & set(file.ops)


@pytest.mark.parametrize("case", NO_BOXES)
def test_what_is_no_box_is_scattered(case):
    assert "DYNAMIC_UPDATE_SLICE" not in check(case).ops


def test_a_box_in_a_constant_is_folded_and_one_in_integers_stays_there():
    g = Builder()
    filled = g.ScatterND(rand(3, 4, 5), box([1, 2], [2, 3], [1, 2, 3]), rand(2, 2, 3))
    assert check(g.model(g.Add(g.input("x", [3, 4, 5]), filled))).ops == {"ADD": 1}
    case = model(
        """(int8[4,3] x, int8[2,3] u) => (y) { a = DequantizeLinear(x, s)  b = DequantizeLinear(u, s)
        c = ScatterND(a, at, b)  y = QuantizeLinear(c, s, z) }""",
        s=0.1,
        z=np.int8(0),
        at=[[1], [2]],
    )
    assert check(case, "--target", "micro").ops == {"SLICE": 2, "CONCATENATION": 1}
    assert check(case).ops == {"DYNAMIC_UPDATE_SLICE": 1}


def test_a_float16_model_casts_only_at_its_edges():
    g, half, single_precision = Builder(), onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    x = g.Cast(g.input("x", [3, 32]), to=half)
    for _ in range(2):
        wide = g.Cast(x, to=single_precision)
        wide = g.Div(wide, g.Sqrt(g.Add(g.ReduceMean(g.Mul(wide, wide), [-1]), 1e-6)))
        x = g.Mul(g.Reshape(g.Cast(wide, to=half), [3, 32]), rand(32, dtype=f16))
        x = g.Add(g.MatMul(x, rand(32, 32, dtype=f16) / 4), rand(32, dtype=f16))
    file = check(g.model(x), atol=5e-3)
    assert file.ops["CAST"] == 3  # The first norm, in float32, sees the rounded input.


def test_a_step_function_still_sees_the_rounding_to_float16():
    case = model("(float[2] x) => (y) { h = Cast<to=10>(x)  y = Floor(h) }")
    check(case, inputs={"x": [0.9999, 0.99]}, expected=[np.array([1, 0], f16)])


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
