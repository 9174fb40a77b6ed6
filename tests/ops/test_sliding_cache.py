"""GroupQueryAttention with sliding_window_cache."""

import numpy as np
import onnx
import pytest

from harness import assert_close, check, convert, live, rand, reference, refused, single
from harness.decoders import HEAD_SIZE, Decoder
from harness.language import CachedDecoder, OnnxDecoder
from harness.sizes import check_early

WINDOW, SIZE = 4, 16


def attention(used, length, capacity, is_open=False, has_bias=False):
    """`used` has the tokens of each row after the call."""
    batch, total = len(used), max(used)

    def operand(array, *shape):
        return live(array, list(shape) if is_open else None)

    fresh = [
        operand(rand(batch, length, n * SIZE, seed=k), "B", "T", n * SIZE)
        for k, n in enumerate((4, 2, 2))
    ]
    past = [operand(rand(batch, 2, capacity, SIZE, seed=k), "B", 2, "C", SIZE) for k in (3, 4)]
    lengths = operand(np.int32(used) - 1, "B"), live(np.int32(total))
    tables = rand(40, SIZE // 2), rand(40, SIZE // 2, seed=1)
    bias = [None, live(rand(1, 4, length, total))] if has_bias else []
    return single(
        "com.microsoft.GroupQueryAttention",
        *fresh,
        *past,
        *lengths,
        *tables,
        *bias,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
        softcap=5.0,
        local_window_size=WINDOW,
        sliding_window_cache=1,
    )


def specified(case):
    """ONNX Runtime's outputs, with zeros in the rows of the cache that it leaves unspecified."""

    def outputs(feed):
        y, *caches = reference(case, feed).values()
        capacity = caches[0].shape[2]
        for row, tokens in enumerate(feed["x5"] + 1):
            while tokens > capacity:
                tokens -= capacity - WINDOW + 1
            for cache in caches:
                cache[row, :, tokens:] = 0
        return [y, *caches]

    return outputs


def test_every_length_of_past_and_step():
    case = attention([1], 1, WINDOW, is_open=True)
    calls = [([past + length], length) for past in (0, 2, 4, 6, 7, 9, 22) for length in (1, 3, 11)]
    calls += [([3, 9, 20], 1), ([9, 9], 9)]
    feeds = [attention(*call, capacity).samples for call in calls for capacity in (WINDOW, 7)]
    check_early(case, inputs=feeds, expected=specified(case), growth=1)


@pytest.mark.parametrize(("used", "length"), [([13], 3), ([9], 9), ([2, 12], 1)])
def test_a_bias_counts_from_the_first_token(used, length):
    case = attention(used, length, 6, has_bias=True)
    check(case, expected=specified(case))


def test_the_cache_must_hold_the_window():
    refused(attention([5], 1, WINDOW - 1), match="cannot hold a window")


def test_a_cache_of_our_own_keeps_the_window():
    case = Decoder("GroupQueryAttention", has_position_ids=False, window=WINDOW).build()
    text = list(range(5, 25))
    expected = OnnxDecoder(case.proto.SerializeToString(), HEAD_SIZE).logits(text)
    first = next(node for node in case.proto.graph.node if node.domain)
    first.attribute.append(onnx.helper.make_attribute("sliding_window_cache", 1))
    for past in case.proto.graph.input:
        if past.name in first.input:
            past.type.tensor_type.shape.dim[2].dim_param = "past_sliding_length"
    decoder = CachedDecoder(convert(case, "--kv-cache", 32, "--prefill-length", 8).data)
    decoder.prefill(text[:11])
    assert_close(decoder.decode(text[11:]), expected[11:], atol=2e-4)
