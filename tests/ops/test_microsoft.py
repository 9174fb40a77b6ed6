"""The operators of ONNX Runtime's optimizer, quantizers and builder for language models."""

import numpy as np
import pytest

from harness import (
    Builder,
    check,
    live,
    rand,
    reference,
    refused,
    single,
)

MS = "com.microsoft."
f32, i32, u8 = np.float32, np.int32, np.uint8
ANGLES = rand(32, 8, low=0, high=6)
CACHES = np.cos(ANGLES), np.sin(ANGLES)
# The new tokens, the positions of the cache, and how many each row fills afterwards.
STEPS = {
    "prompt": (4, 0, [4, 4]),
    "padded": (5, 0, [5, 3, 1]),
    "token": (1, 5, [6, 4]),
    "chunk": (3, 5, [8]),
    "buffer": (1, 12, [6, 3]),
}
FEATURES = {
    "plain": {},
    "rotary": {"do_rotary": 1},
    "interleaved": {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1},
    "window": {"local_window_size": 2},
    "softcap": {"softcap": 0.3},
    "smooth": {"smooth_softmax": 1},
    "defaults": {"local_window_size": -1, "softcap": 0.0, "qk_output": 0, "smooth_softmax": 0},
}


def grouped_attention(step, *further, is_packed=False, **attributes):
    length, places, used = STEPS[step]
    batch = len(used)
    widths = [128] if is_packed else [64, 32, 32]
    parts = [live(rand(batch, length, n, seed=k), ["B", "S", n]) for k, n in enumerate(widths)]
    past = [live(rand(batch, 2, places, 16, seed=k), ["B", 2, "P", 16]) for k in range(2)]
    lengths = live(i32(used) - 1, ["B"]), live(i32(max(used)))
    caches = CACHES if attributes.get("do_rotary") else (None, None)
    operands = [*parts, *[None] * (3 - len(parts)), *past, *lengths, *caches, *further]
    return single(
        MS + "GroupQueryAttention", *operands, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("step", STEPS)
def test_grouped_query_attention(step, feature):
    check(grouped_attention(step, is_packed=feature in ("rotary", "window"), **FEATURES[feature]))


@pytest.mark.parametrize("step", ["prompt", "chunk"])
def test_grouped_query_attention_with_positions_bias_and_sinks(step):
    length, _, used = STEPS[step]
    positions = live(rand(len(used), length, dtype=np.int64, low=0, high=27))
    check(
        grouped_attention(
            step, positions, live(rand(1, 4, length, max(used))), rand(4), do_rotary=1
        )
    )


def test_a_quantized_cache_is_refused():
    refused(
        grouped_attention("token", k_quant_type="PER_TENSOR"),
        match=r"k_quant_type.*\[unsupported\]",
    )


@pytest.mark.parametrize("positions", [[5], [[3, 9, 0], [1, 2, 31]]])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 64), {}),
        ((2, 4, 3, 16), {"interleaved": 1}),
        ((2, 3, 64), {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(shape, attributes, positions):
    check(single(MS + "RotaryEmbedding", rand(*shape), live(positions), *CACHES, **attributes))


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gathering_from_blocks(bits, has_zeros):
    g = Builder()
    zeros = [rand(10, (3 * bits + 7) // 8, dtype=u8)] if has_zeros else []
    indices = live([[0, 9, -1, -10], [3, 3, 10, -11]])
    operands = rand(10, 48 * bits // 8, dtype=u8), indices, rand(10, 3), *zeros
    check(g.model(g.node(MS + "GatherBlockQuantized", *operands, bits=bits, block_size=16)))


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes_weights(kind):
    operands = rand(3, 24), rand(5 * 12, dtype=u8), rand(8, low=0.1)
    check(single(MS + "MatMulBnb4", *operands, K=24, N=5, block_size=16, quant_type=kind))


def test_real_zero_points():
    operands = (
        rand(3, 40),
        rand(5, 3, 8, dtype=u8),
        rand(5, 3) / 8,
        rand(5, 3, low=0, high=15, seed=1),
    )
    check(single(MS + "MatMulNBits", *operands, K=40, N=5, bits=4, block_size=16))


def test_quantized_attention():
    weights = rand(16, 48, dtype=np.int8, low=-63, high=63)
    operands = (
        weights,
        rand(48),
        f32(0.01),
        rand(48, low=0.001, high=0.004),
        live(i32([5, 3])),
        u8(120),
    )
    check(single(MS + "QAttention", rand(2, 5, 16, dtype=u8), *operands, num_heads=2, do_rotary=0))


def test_quantized_embeddings():
    ids = rand(2, 5, dtype=i32, low=0, high=9)
    tables = [
        rand(*shape, dtype=u8, seed=k)
        for k, shape in enumerate([(10, 8), (6, 8), (2, 8), (8,), (8,)])
    ]
    mask = live(i32([[1, 1, 1, 0, 0], [1] * 5]))
    scales, zeros = list(rand(5, low=0.01, high=0.02)), list(rand(5, dtype=u8))
    check(
        single(
            MS + "QEmbedLayerNormalization",
            ids,
            live(ids % 2),
            *tables,
            mask,
            *scales,
            *zeros,
            outputs=2,
        )
    )


def of_standard_operators(build):
    """ONNX Runtime has some operators on the GPU only."""
    g = Builder()
    case = g.model(*build(g))
    return list(reference(case, case.feed()).values())


def test_group_normalizations():
    x, skip, gain, shift, bias = (
        rand(2, 3, 4, 6),
        rand(2, 6),
        rand(6),
        rand(6, seed=1),
        rand(6, seed=2),
    )

    def normalized(g, x):
        y = g.GroupNormalization(g.Transpose(live(x), perm=[0, 3, 1, 2]), gain, shift, num_groups=3)
        return [g.Transpose(g.Mul(y, g.Sigmoid(y)), perm=[0, 2, 3, 1])]

    expected = of_standard_operators(lambda g: normalized(g, x))
    check(single(MS + "GroupNorm", x, gain, shift, groups=3, activation=1), expected=expected)
    total = x + skip[:, None, None] + bias
    expected = [*of_standard_operators(lambda g: normalized(g, total)), total]
    case = single(
        MS + "SkipGroupNorm", x, gain, shift, live(skip), bias, groups=3, activation=1, outputs=2
    )
    check(case, expected=expected)


def test_bias_split_gelu():
    x, bias = rand(2, 3, 8), rand(8)
    expected = of_standard_operators(
        lambda g: [g.Mul((x + bias)[..., :4], g.Gelu(live((x + bias)[..., 4:])))]
    )
    check(single(MS + "BiasSplitGelu", x, bias), expected=expected)


def test_convolutions():
    x, w = rand(1, 5, 6, 3), rand(4, 2, 2, 3)
    first = x.transpose(0, 3, 1, 2), w.transpose(0, 3, 1, 2)
    (y,) = of_standard_operators(lambda g: [g.Conv(live(first[0]), first[1])])
    assert check(single(MS + "NhwcConv", x, w), expected=[y.transpose(0, 2, 3, 1)]).ops == {
        "CONV_2D": 1
    }
    check(
        single(MS + "FusedConv", *first, activation="HardSwish"),
        expected=[y * np.clip(y + 3, 0, 6) / 6],
    )


def test_packed_heads():
    packed = rand(2, 5, 2, 3, 4)
    q, k, v = (packed[..., i, :].reshape(2, 5, 8) for i in range(3))
    expected = of_standard_operators(
        lambda g: [g.node(MS + "MultiHeadAttention", live(q), k, v, num_heads=2)]
    )
    check(single(MS + "MultiHeadAttention", packed, num_heads=2), expected=expected)
    check(
        single(MS + "MultiHeadAttention", q, live(packed[..., 1:, :]), num_heads=2),
        expected=expected,
    )


def test_the_scores_of_attention():
    q, k, v = (live(rand(2, 3, 8, seed=k)) for k in range(3))
    past = [live(rand(2, 2, 4, 4, seed=k)) for k in range(2)]
    case = single(
        MS + "MultiHeadAttention",
        q,
        k,
        v,
        None,
        None,
        live(rand(1, 2, 3, 7)),
        *past,
        num_heads=2,
        outputs=4,
    )
    case.proto.graph.output[3].type.tensor_type.elem_type = 1  # ONNX Runtime cannot infer it.
    check(case)


def test_the_statistics_of_a_skip_normalization():
    x, skip = rand(2, 3, 8), rand(2, 3, 8, seed=1)
    total = x + skip
    mean, inverse = total.mean(2, keepdims=True), 1 / total.std(2, keepdims=True)
    case = single(MS + "SkipLayerNormalization", x, live(skip), np.ones(8, f32), outputs=4)
    check(case, expected=[(total - mean) * inverse, mean, inverse, total])


def test_an_integer_bias_joins_the_hybrid_convolution():
    g = Builder()
    q, scale, zero = g.DynamicQuantizeLinear(live(rand(1, 32, 20)), outputs=3)
    scales = g.Mul(scale, 0.002)
    bias = g.Reshape(g.Cast(g.Floor(g.Div(rand(32), scales)), to=6), [1, -1, 1])
    sums = g.Add(g.ConvInteger(q, rand(32, 32, 3, dtype=u8), zero, u8(128)), bias)
    file = check(
        g.model(g.Mul(g.Cast(sums, to=1), scales)), atol=0.03
    )  # It rounds its input differently.
    assert file.ops["CONV_2D"] == 1 and "FLOOR" not in file.ops


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    extra = {"activation_params": parameters} if parameters else {}
    check(
        single(
            MS + "FusedConv",
            rand(1, 3, 6, 6),
            rand(4, 3, 3, 3),
            rand(4),
            activation=activation,
            **extra,
        )
    )


TOKENS, MASK = rand(2, 5, 8), np.int32([[1, 1, 1, 0, 0], [1] * 5])
IDS = rand(2, 5, dtype=np.int32, low=0, high=6)
FUSED = [
    ("Gelu", [TOKENS], {}),
    ("BiasGelu", [TOKENS, rand(8)], {}),
    ("FastGelu", [TOKENS, rand(8)], {}),
    ("QuickGelu", [TOKENS], {"alpha": 1.5}),
    ("FusedMatMul", [TOKENS, live(rand(2, 3, 8))], {"transB": 1, "alpha": 0.5}),
    (
        "FusedGemm",
        [rand(3, 8), rand(8, 4), rand(4)],
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
    ),
    (
        "SkipLayerNormalization",
        [TOKENS, live(rand(2, 5, 8, seed=1)), rand(8), rand(8, seed=1), rand(8, seed=2)],
        {},
    ),
    (
        "SkipSimplifiedLayerNormalization",
        [TOKENS, live(rand(2, 5, 8, seed=1)), rand(8)],
        {"epsilon": 1e-5},
    ),
    (
        "EmbedLayerNormalization",
        [IDS, live(MASK), rand(7, 8), rand(9, 8), rand(2, 8), rand(8), rand(8, seed=1), live(MASK)],
        {"outputs": 2},
    ),
    ("Attention", [TOKENS, rand(8, 24), rand(24), live(MASK)], {"num_heads": 2}),
    (
        "Attention",
        [TOKENS, rand(8, 24), rand(24), live(np.int32([3, 5]))],
        {"num_heads": 4, "unidirectional": 1},
    ),
    (
        "MultiHeadAttention",
        [TOKENS, live(rand(2, 5, 8, seed=1)), live(rand(2, 5, 8, seed=2)), rand(24), live(MASK)],
        {"num_heads": 2},
    ),
    (
        "MatMulNBits",
        [rand(3, 40), rand(6, 3, 8, dtype=np.uint8), rand(18), rand(12, dtype=np.uint8)],
        {"K": 40, "N": 6, "bits": 4, "block_size": 16},
    ),
]


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"), FUSED, ids=[row[0] for row in FUSED]
)
def test_onnx_runtimes_fused_operators(op_type, operands, attributes):
    check(single(MS + op_type, *operands, **attributes), atol=1e-4)


def test_an_output_that_is_not_built_matters_only_if_it_is_read():
    g = Builder()
    x = g.operand(live(TOKENS))
    y, mean = g.node(MS + "SkipSimplifiedLayerNormalization", x, x, rand(8), outputs=2)
    check(g.model(y))
    refused(g.model(y, g.Relu(mean)), match="an output that its operator does not give")


@pytest.mark.parametrize(("queries", "keys", "past"), [(4, 6, 0), (1, 3, 0), (3, 3, 0), (2, 2, 3)])
def test_the_causal_mask_of_multi_head_attention(queries, keys, past):
    g = Builder()
    cache = [None, None, None, rand(1, 2, past, 4), rand(1, 2, past, 4, seed=1)] if past else []
    operands = [g.input("q", [1, queries, 8]), rand(1, keys, 8), rand(1, keys, 8, seed=1), *cache]
    results = g.node(
        "com.microsoft.MultiHeadAttention", *operands, num_heads=2, unidirectional=1, outputs=3
    )
    check(g.model(*results))
