"""ONNX Runtime's operators for hybrid and multimodal decoders."""

import numpy as np
import pytest

from harness import Builder, check, live, model, rand, refused, single
from harness.sizes import check_early

FLOATS = [np.float32, np.float16]


def microsoft(op_type, *operands, **attributes):
    return single(f"com.microsoft.{op_type}", *operands, **attributes)


def convolution(*operands, **attributes):
    return microsoft("CausalConvWithState", *operands, outputs=2, **attributes)


@pytest.mark.parametrize(
    ("length", "taps", "dilation"), [(1, 4, 1), (5, 3, 2), (2, 4, 3), (0, 3, 1), (3, 1, 1)]
)
def test_causal_convolution(length, taps, dilation):
    past = live(rand(2, 6, (taps - 1) * dilation))
    x, weights = rand(2, 6, length), rand(6, 1, taps)
    check(convolution(x, weights, rand(6), past, dilation=dilation, activation="silu"))


def test_causal_convolution_with_channels_last():
    x = live(rand(2, 5, 2, 3), ["B", "T", 2, 3])
    past = live(rand(2, 2, 2, 3), ["B", 2, 2, 3])
    check_early(convolution(x, rand(6, 1, 3), None, past, channels_last=1))
    check(convolution(rand(1, 4, 6), live(rand(6, 1, 3)), channels_last=1))


@pytest.mark.parametrize("name", ["ndim", "state_window", "state_length", "input_channels"])
def test_what_only_cuda_convolves_is_refused(name):
    refused(convolution(rand(1, 6, 4), rand(6, 1, 3), **{name: 2}), match=name)


@pytest.mark.parametrize("dtype", FLOATS)
def test_linear_attention_gate(dtype):
    a = rand(1, 7, 3, dtype=dtype)
    a[0, :5, 0] = [-np.inf, -100, 0, 30, 1000]
    parameters = rand(3), rand(3, low=-4, high=-1)
    check(microsoft("LinearAttentionGate", a, *parameters, live(-a), outputs=2))
    check_early(microsoft("LinearAttentionGate", live(a, ["B", "T", 3]), *parameters))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("activation", ["silu", "swish", "sigmoid"])
def test_gated_norm(dtype, activation):
    x = rand(2, 3, 8, dtype=dtype)
    x[0, 0, :4] = 0
    x, gate = (live(y, ["B", "T", 8]) for y in (x, rand(2, 3, 8, dtype=dtype, seed=1) * 9))
    check_early(microsoft("GatedRMSNorm", x, rand(4, dtype=dtype), gate, activation=activation))


def test_gated_norm_needs_whole_heads():
    refused(microsoft("GatedRMSNorm", rand(2, 8), rand(3), live(rand(2, 8))), match="into heads")


@pytest.mark.parametrize("dtype", FLOATS)
def test_gated_add(dtype):
    x, y, gate = (live(rand(2, 3, n, dtype=dtype, seed=seed)) for seed, n in enumerate([4, 4, 1]))
    check(microsoft("GatedAdd", x, y, gate))
    refused(microsoft("GatedAdd", x, y, y, rand(4, 1, dtype=dtype)), match="gate_weight")


def rotary(x, sections, **attributes):
    positions = live(rand(3, 2, 5, dtype=np.int64, low=0, high=8), [3, "B", "T"])
    tables = (rand(9, 6, dtype=x.value.dtype, seed=seed) for seed in (1, 2))
    return microsoft(
        "MRotaryEmbedding", x, positions, *tables, mrope_section=sections, **attributes
    )


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("sections", [[2, 2, 2], [3, 2, 1], [0, 1, 5], [6, 0, 0]])
def test_rotation_by_three_positions(layout, sections):
    x = live(rand(2, 5, 24), ["B", "T", 24])
    check_early(rotary(x, sections, num_heads=2, mrope_layout=layout))


@pytest.mark.parametrize("dtype", FLOATS)
def test_partial_rotation_by_three_positions(dtype):
    x = live(rand(2, 3, 5, 16, dtype=dtype), ["B", 3, "T", 16])
    attributes = {"interleaved": 1, "scale": 0.5, "is_packed_batching": 1}
    check(rotary(x, [1, 2, 3], num_heads=3, rotary_embedding_dim=12, **attributes))


@pytest.mark.parametrize("sections", [[6], [2, 2, 1], [-1, 4, 3]])
def test_sections_must_cover_the_pairs(sections):
    refused(rotary(live(rand(2, 1, 5, 12)), sections), match="mrope_section")


def test_tables_for_short_and_long_contexts_need_no_branch():
    def tables(rows):
        branch = Builder()
        constants = (branch.Constant(value=rand(rows, 4, seed=seed)) for seed in (0, 1))
        graph = branch.model(*constants).proto.graph
        for node, output in zip(graph.node, graph.output, strict=True):
            node.output[0] = output.name = f"{output.name}_of_{rows}"
        return graph

    g = Builder()
    x = g.input("x", [1, "T", 16])
    is_long = g.Greater(g.Shape(x, start=1, end=2), [4])
    angles = g.If(is_long, then_branch=tables(20), else_branch=tables(4), outputs=2)
    case = g.model(g.node("com.microsoft.RotaryEmbedding", x, [0], *angles, num_heads=2))
    assert "IF" not in check_early(case, dims={"T": [1, 4, 9]}).ops


def test_learned_positions_after_an_empty_past():
    case = model(
        """(float[B,T,4] x, float[B,P,4] past) => (y) {
            first = Shape<start=1, end=2>(past)  count = Shape<start=1, end=2>(x)
            end = Add(first, count)  rows = Slice(table, first, end)  sum = Add(x, rows)
            query = MatMul(sum, w)  keys = Concat<axis=1>(past, query)
            columns = Transpose<perm=[0,2,1]>(keys)  scores = MatMul(query, columns)
            y = Softmax(scores)
        }""",
        table=rand(16, 4),
        w=rand(4, 4),
    )
    check(case, dims={"T": 3, "P": [0, 2]})
