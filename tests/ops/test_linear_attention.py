"""LinearAttention, of the standard and of ONNX Runtime."""

import itertools

import numpy as np
import pytest

from harness import (
    assert_close,
    check,
    convert,
    live,
    model,
    rand,
    reference,
    refused,
    run_litert,
    single,
)
from harness.evaluator import check_by_evaluator
from harness.sizes import check_early

KEY_SIZE, VALUE_SIZE = 4, 3


def test_linear_attention_at_an_open_length():
    q, k, v, decay, rate = (live(rand(2, 20, n, seed=n) / 2, [2, "T", n]) for n in (12, 6, 8, 2, 1))
    check_by_evaluator(
        "LinearAttention", q, k, v, None, decay, rate, outputs=3, q_num_heads=4, kv_num_heads=2
    )


def tokens(length, heads=(2, 2, 2), decays=1, batch=2):
    """Queries, keys of length 1, values, a state, decays and rates."""
    queries, keys, states = heads
    key = rand(batch, length, keys, KEY_SIZE, seed=1)
    key /= np.linalg.norm(key, axis=-1, keepdims=True)
    return [
        rand(batch, length, queries * KEY_SIZE),
        key.reshape(batch, length, keys * KEY_SIZE),
        rand(batch, length, states * VALUE_SIZE, seed=2),
        rand(batch, states, KEY_SIZE, VALUE_SIZE),
        rand(batch, length, states * decays, low=-0.3, high=0, seed=3),
        rand(batch, length, states, low=0, high=1, seed=4),
    ]


def attention(arrays, is_open=False, **attributes):
    def operand(x):
        if x is None or not is_open:
            return x if x is None else live(x)
        return live(x, ["B", "T", x.shape[2]] if x.ndim == 3 else ["B", *x.shape[1:]])

    return single(
        "com.microsoft.LinearAttention",
        *map(operand, arrays),
        outputs=2,
        q_num_heads=arrays[0].shape[2] // KEY_SIZE,
        kv_num_heads=arrays[2].shape[2] // VALUE_SIZE,
        **attributes,
    )


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize("length", [1, 7, 67])
def test_rules(rule, length):
    file = check(attention(tokens(length), update_rule=rule), atol=3e-5)
    # The only loops are those for a chunk that is not finite.
    assert file.ops["WHILE"] == file.ops["IF"] == (length + 63) // 64 * (length > 1)


@pytest.mark.parametrize("heads", [(4, 2, 2), (2, 2, 4), (4, 1, 2), (1, 2, 4)])
@pytest.mark.parametrize("decays", [1, KEY_SIZE])
def test_shared_heads(heads, decays):
    check(attention(tokens(19, heads, decays), scale=0.7))


@pytest.mark.parametrize("decays", [1, KEY_SIZE])
def test_open_sizes(decays):
    case = attention(tokens(3, (4, 1, 2), decays), is_open=True)
    sizes = [(1, 1), (2, 0), (2, 2), (1, 63), (1, 64), (3, 65), (1, 513), (1, 4100)]
    feeds = [tokens(length, (4, 1, 2), decays, batch) for batch, length in sizes]
    check_early(case, inputs=[dict(zip(case.samples, feed, strict=True)) for feed in feeds])


@pytest.mark.parametrize("length", [0, 600])
def test_no_past_and_one_rate(length):
    query, key, value, _, decay, rate = tokens(length)
    check(attention([query, key, value, None, decay, rate[..., :1]]))


@pytest.mark.parametrize("strong", [-np.inf, -1e30, -3000, -60])
def test_a_strong_decay_leaves_the_weak_ones_after_it_exact(strong):
    arrays = tokens(40)
    arrays[4][:, [0, 3, 4, 30]] = strong
    check(attention(arrays))


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("decays", [1, KEY_SIZE])
def test_a_token_that_is_not_finite_leaves_earlier_ones_alone(is_open, decays):
    case = attention(tokens(70, decays=decays), is_open)
    file = convert(case)
    for operand, bad in itertools.product([1, 2, 4, 5], [np.nan, np.inf, 1e38]):
        arrays = tokens(70, decays=decays)
        arrays[operand][0, 50, 0] = bad
        feed = dict(zip(case.samples, arrays, strict=True))
        expected, _ = reference(case, feed).values()
        for xnnpack in (True, False):
            output, _ = run_litert(file, feed, xnnpack).values()
            assert_close(output[0, :50], expected[0, :50])
            assert_close(output[0, :, VALUE_SIZE:], expected[0, :, VALUE_SIZE:])
            assert_close(output[1], expected[1])


@pytest.mark.parametrize("target", ["litert", "gpu"])
def test_decays_above_one(target):
    arrays = tokens(64)
    arrays[4][:] = 0.5
    case = attention(arrays)
    expected, _ = reference(case, case.samples).values()
    output, _ = run_litert(convert(case, "--target", target), case.samples).values()
    scale = np.maximum.accumulate(abs(expected).max(2, keepdims=True), axis=1)
    assert_close(output / scale, expected / scale, rtol=0, atol=3e-5)


@pytest.mark.parametrize("target", ["litert", "gpu"])
def test_huge_decays_of_an_empty_state_do_not_overflow(target):
    _, _, value, past, decay, _ = arrays = tokens(64)
    past[:], value[:, :12], decay[:, :12] = 0, 0, 8
    check(attention(arrays, update_rule="gated"), "--target", target)


@pytest.mark.parametrize(("gain", "is_one_chunk"), [(-0.5, True), (0.05, False)])
def test_a_gpu_takes_chunks_only_after_a_gate_that_cannot_amplify(gain, is_one_chunk):
    case = model(
        """(float[2,40,8] q, float[2,40,8] k, float[2,40,6] v, float[2,40,2] a) => (y, state) {
            decay, rate = com.microsoft.LinearAttentionGate(a, bias, gains, a)
            y, state = com.microsoft.LinearAttention<q_num_heads=2, kv_num_heads=2>(
                q, k, v, , decay, rate)
        }""",
        bias=rand(2),
        gains=np.float32([-1, gain]),
    )
    file = check(case, "--target", "gpu", inputs={"k": tokens(40)[1]}, atol=3e-5)
    assert (file.ops["BATCH_MATMUL"] < 40) == is_one_chunk


def test_huge_keys_at_a_rate_of_zero_change_nothing():
    """Their products with each other overflow, which the recurrence never forms."""
    arrays = tokens(20)
    arrays[1][:, 5:9], arrays[5][:, 5:9] = 1e25, 0
    check(attention(arrays))


def test_one_key_at_the_full_rate():
    """Here the powers of the keys' products grow to 1e17, while their inverse stays small."""
    arrays = tokens(64)
    arrays[1][:], arrays[5][:] = 0.5, 1
    check(attention(arrays, update_rule="delta"))


def test_a_float_state_beside_half_tokens():
    arrays = [x if x.ndim == 4 else x.astype(np.float16) for x in tokens(5)]
    in_float = attention([x.astype(np.float32) for x in arrays])
    output, state = reference(in_float, in_float.samples).values()
    check(attention(arrays), expected=[output.astype(np.float16), state])


def test_refusals():
    refused(attention(tokens(2), state_window=2), match="com.microsoft.LinearAttention")
    refused(attention(tokens(2, (3, 2, 2))), match="heads")
    refused(attention(tokens(2, decays=3)), match="needs 2 or 8 decays, not 6")
    refused(attention(tokens(2)[:4]), match="input 4 is missing")
