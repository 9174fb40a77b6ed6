"""MoE and QMoE."""

import numpy as np
import pytest

from harness import Builder, check, convert, live, rand, reference, refused, run_litert, single
from harness.sizes import check_early

EXPERTS, FEATURES, INNER = 5, 32, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def tokens(count, dtype=np.float32, is_open=False):
    """The input and the router's logits."""
    x, logits = rand(1, count, FEATURES, dtype=dtype), rand(count, EXPERTS, dtype=dtype) * 3
    if is_open:
        return live(x, ["B", "T", FEATURES]), live(logits, ["N", EXPERTS])
    return live(x), live(logits)


def layers(fusion=2, inner=INNER, dtype=np.float32):
    shapes = [(fusion * inner, FEATURES), (fusion * inner,), (FEATURES, inner), (FEATURES,)]
    return [rand(EXPERTS, *shape, dtype=dtype, seed=k) / 4 for k, shape in enumerate(shapes)]


def moe(inputs, weights=None, **attributes):
    return single("com.microsoft.MoE", *inputs, *(weights or layers()), **attributes)


def packed(numbers, bits):
    stream = (numbers[..., None] >> np.arange(bits, dtype=np.uint8)) & 1
    return np.packbits(stream.reshape(*numbers.shape[:-1], -1), -1, bitorder="little")


def quantized(shape, bits, block, has_zeros, dtype):
    """Integers, scales and zero points as QMoE takes them, and the weights that they stand for."""
    blocks = shape[2] // (block or shape[2])
    integers, zeros = (
        rand(*shape[:2], count, dtype=np.uint8, low=0, high=2**bits - 1)
        for count in (shape[2], blocks)
    )
    zeros = zeros if has_zeros else np.full_like(zeros, 2 ** (bits - 1))
    scales = (rand(*zeros.shape, low=0.2, high=0.5) / 2**bits).astype(dtype)
    steps = integers.reshape(*zeros.shape, -1).astype(np.float32) - zeros[..., None]
    weights = (steps * scales[..., None]).reshape(shape)
    if not block:
        scales, zeros = scales[..., 0], zeros[..., 0]
    return packed(integers, bits), scales, packed(zeros, bits) if has_zeros else None, weights


def qmoe(inputs, bits=4, block=0, has_zeros=False, router_weights=None, **attributes):
    """A QMoE, and the same as an MoE of float32."""
    dtype = inputs[0].value.dtype
    up, up_bias, down, down_bias = layers(dtype=dtype)
    first = quantized(up.shape, bits, block, has_zeros, dtype)
    second = quantized(down.shape, bits, block, has_zeros, dtype)
    operands = [*first[:2], up_bias, *second[:2], down_bias, None, None, None, first[2], second[2]]
    attributes |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    case = single(
        "com.microsoft.QMoE", *inputs, *operands, None, router_weights, k=2, **SWIGLU, **attributes
    )
    floats = [x.astype(np.float32) for x in (first[3], up_bias, second[3], down_bias)]
    inputs = [live(x.value.astype(np.float32)) for x in inputs]
    return case, moe(inputs, floats, k=2, normalize_routing_weights=1, **SWIGLU)


def result_of(case):
    return next(iter(reference(case, case.samples).values()))


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
def test_activations(activation):
    weights = layers(fusion=1)
    check(moe(tokens(3), [weights[0], None, weights[2]], activation_type=activation))


def test_geglu():
    """Gemma 4 has it. ONNX Runtime's schema defines it, but has no kernel for the CPU."""
    x, logits = tokens(3)
    up, up_bias, down, down_bias = (w[logits.value.argmax(1)] for w in layers())
    inner = np.einsum("toi,ti->to", up, x.value[0]) + up_bias
    gate, value = inner[:, ::2], inner[:, 1::2]
    gelu = gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3)))
    y = np.einsum("toi,ti->to", down, gelu * value) + down_bias
    attributes = {"swiglu_fusion": 1, "swiglu_limit": 0.1, "normalize_routing_weights": 1}
    check(moe((x, logits), activation_type="geglu", **attributes), expected=[y[None]])


@pytest.mark.parametrize("count", [0, 1, 8, 9, 100])
def test_lengths(count):
    attributes = {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.7}
    file = check(moe(tokens(count), k=3, **SWIGLU, **attributes))
    assert ("WHILE" in file.ops) == (count > 8)
    assert len(file.data) < 1.5 * sum(x.nbytes for x in layers())


def test_a_gpu_needs_no_loop():
    case = moe(tokens(12), k=2, **SWIGLU)
    (y,) = run_litert(convert(case, "--target", "gpu"), case.samples).values()
    np.testing.assert_allclose(y, result_of(case), atol=1e-5)


def test_open_sizes_and_uneven_loads():
    def feed(batch, length, bias=0):
        logits = rand(batch * length, EXPERTS) + np.float32(bias)
        return {"x": rand(batch, length, FEATURES), "x1": logits}

    feeds = [feed(1, 1), feed(2, 3), feed(3, 30), feed(1, 77, [9, 0, 0, 9, 0]), feed(1, 0)]
    case = moe(tokens(2, is_open=True), k=2, normalize_routing_weights=1, **SWIGLU)
    check_early(case, inputs=feeds[:-1], growth=1)
    check(case, "--allow-empty-batch", inputs=feeds, growth=1)


@pytest.mark.parametrize("count", [4, 20])
def test_ties_and_masks(count):
    x, logits = tokens(count)
    logits.value[0], logits.value[1], logits.value[2] = 1, [2, 1, 2, 2, 0], -np.inf
    logits.value[3] = [-np.inf, 0, -np.inf, -np.inf, -np.inf]
    check(moe((x, logits), k=2, **SWIGLU))
    check(moe((x, logits), k=2, normalize_routing_weights=1, **SWIGLU))
    check(qmoe((x, logits))[0])


@pytest.mark.parametrize("count", [3, 20])
def test_an_expert_touches_only_the_tokens_that_chose_it(count):
    x, logits = tokens(count)
    weights = layers()
    weights[3][4] = np.nan
    logits.value[:, 4] = -9
    logits.value[1, 4] = 9
    case = moe((x, logits), weights, k=2, **SWIGLU)
    (y,) = run_litert(convert(case), case.samples).values()
    np.testing.assert_allclose(np.delete(y, 1, 1), np.delete(result_of(case), 1, 1), atol=1e-5)


@pytest.mark.parametrize("inner", [FEATURES, INNER])
def test_the_older_shapes_of_weights(inner):
    weights = layers(inner=inner)
    for k in (0, 2):
        weights[k] = weights[k].reshape(EXPERTS, weights[k].shape[2], -1)
    check(moe(tokens(2), weights, k=2, **SWIGLU))


def test_weights_at_run_time():
    check(moe(tokens(12), list(map(live, layers())), k=EXPERTS, **SWIGLU))


def test_half_precision():
    check(moe(tokens(3, np.float16), layers(dtype=np.float16), k=2, **SWIGLU))
    check(qmoe(tokens(3, np.float16), block=32)[0])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("block", "has_zeros"), [(0, False), (0, True), (16, True), (32, False)])
def test_quantized_experts(bits, block, has_zeros):
    """ONNX Runtime rounds the input of some blocked layers, so the reference has floats."""
    case, in_float = qmoe(tokens(10), bits, block, has_zeros)
    np.testing.assert_allclose(result_of(case), result_of(in_float), atol=0.02)
    check(case, expected=[result_of(in_float)])


@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 32), (8, 0), (8, 32)])
def test_quantized_experts_keep_their_bits(bits, block):
    shape = (EXPERTS, 256, 256)
    integers, scales, *_ = quantized(shape, bits, block, False, np.float32)
    operands = [
        live(rand(1, 256)),
        live(rand(1, EXPERTS)),
        integers,
        scales,
        None,
        ~integers,
        scales,
    ]
    case = single("com.microsoft.QMoE", *operands, expert_weight_bits=bits, block_size=block)
    assert len(convert(case).data) < 1.15 * case.proto.ByteSize()


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize("has_weights", [False, True])
def test_three_bits(normalizes, has_weights):
    x, logits = tokens(3, np.float16)
    logits.value[0] = 1
    given = live(rand(3, EXPERTS, dtype=np.float16, seed=1)) if has_weights else None
    attributes = {"weights_prepacked": 0, "normalize_routing_weights": normalizes}
    check(qmoe((x, logits), 3, 32, router_weights=given, **attributes)[0])


@pytest.mark.parametrize("normalizes", [0, 1])
def test_router_weights(normalizes):
    given = rand(12, EXPERTS, low=-0.2, high=1, seed=1)
    given[0] = 0
    check(qmoe(tokens(12), router_weights=live(given), normalize_routing_weights=normalizes)[0])


def test_accuracy_level_4_runs_on_the_4_bit_kernel():
    case, in_float = qmoe(tokens(9, is_open=True), block=32, accuracy_level=4)
    file = check_early(case, expected=[result_of(in_float)], atol=3e-4)
    assert "decoded in every call" not in file.stderr


@pytest.mark.parametrize(("mode", "share", "error"), [("dynamic", 0.45, 0.03), ("int4", 0.3, 0.3)])
def test_quantizing_shrinks_the_experts(mode, share, error):
    case = moe(tokens(9, is_open=True), layers(inner=256), k=2, **SWIGLU)
    atol = error * abs(result_of(case)).max()
    file = check_early(case, "--quantize", mode, atol=atol)
    assert len(file.data) < share * sum(x.nbytes for x in layers(inner=256))


def test_an_expert_that_no_sample_reaches(tmp_path):
    x, logits = tokens(1)
    samples = rand(8, 1, EXPERTS)
    samples[..., 4], logits.value[0, 4] = -9, 9
    np.savez(tmp_path / "samples.npz", x=rand(8, 1, 1, FEATURES), x1=samples)
    case = moe((x, logits), layers(inner=256), k=2, **SWIGLU)
    flags = "--quantize", "int8", "--calibration", tmp_path / "samples.npz"
    file = check(case, *flags, atol=0.03 * abs(result_of(case)).max())
    assert len(file.data) < 0.45 * sum(x.nbytes for x in layers(inner=256))


@pytest.mark.parametrize("length", [1, 12])
def test_inside_a_loop(length):
    g = Builder()
    state = g.input("state", [length, FEATURES])
    step = g.node(
        "com.microsoft.MoE",
        state,
        g.MatMul(state, rand(FEATURES, EXPERTS)),
        *layers(),
        k=2,
        **SWIGLU,
    )
    del g.graph.input[:]
    g.input("round", [], np.int64), g.input("going", [], bool), g.input("state", [length, FEATURES])
    body = g.model(g.Identity("going"), g.Tanh(step)).proto.graph
    outer = Builder()
    loop = outer.Loop(live(np.int64(3)), True, live(rand(length, FEATURES)), body=body)
    check(outer.model(loop))


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"use_sparse_mixer": 1}, "use_sparse_mixer"),
        ({"swiglu_fusion": 2}, "swiglu_fusion"),
        ({"activation_type": "relu2"}, "activation_type"),
        ({"activation_type": "relu"}, "is needed"),
        ({"k": EXPERTS + 1}, "cannot take 6"),
    ],
)
def test_refusals(attributes, cause):
    refused(moe(tokens(2), **SWIGLU | attributes), match=rf"com\.microsoft\.MoE.*{cause}")


def test_refusals_of_weights():
    refused(moe(tokens(2), layers() + layers()[:1], **SWIGLU), match="input 6")
    refused(qmoe(tokens(2), quant_type="fp4")[0], match="quant_type")
    refused(qmoe(tokens(2), weights_prepacked=1)[0], match="prepacked")
    refused(qmoe(tokens(2), fc2_expert_weight_bits=8)[0], match="same bits")
