"""States that have no axis of time, beside a cache of fixed size and in LiteRT-LM."""

from itertools import product

import numpy as np
import onnx
import pytest

from harness import assert_close, convert, model, rand, refused
from harness.decoders import HEAD_SIZE, TOKENS, Decoder, decode, encode, export
from harness.hybrids import HYBRIDS, Hybrid
from harness.language import CachedDecoder, OnnxDecoder, complete, engine

TEXT = rand(40, dtype=np.int64, low=0, high=len(TOKENS) - 1).tolist()
PROMPTS = ["The states of a hybrid decoder", "ab", "x", "nine char"]
FIXED = "--kv-cache", 64, "--prefill-length", 8


def only_a_state():
    """A decoder without attention."""
    return model(
        """(int64[batch,length] input_ids, float[batch,1,8] past_sum) => (logits, present_sum) {
            x = Gather(table, input_ids)
            own = CumSum(x, one)
            sums = Add(own, past_sum)
            present_sum = Slice(sums, last, end, axis)
            waves = Sin(sums)
            logits = MatMul(waves, head)
        }""",
        table=rand(len(TOKENS), 8),
        head=rand(8, len(TOKENS)),
        one=1,
        last=[-1],
        end=[2**62],
        axis=[1],
    )


def case_of(name):
    return HYBRIDS[name].build() if name in HYBRIDS else only_a_state()


@pytest.mark.parametrize("name", [*HYBRIDS, "only_a_state"])
def test_padding_advances_no_state(name):
    case = case_of(name)
    expected = OnnxDecoder(case.proto.SerializeToString(), HEAD_SIZE).logits(TEXT)
    file = convert(case, "--kv-cache", 40, "--prefill-length", 8)
    assert not file.warnings
    for settings in ({}, {"xnnpack": False, "stale": 30}):
        decoder = CachedDecoder(file.data, **settings)
        for first, end in ((0, 3), (4, 23), (24, 25), (26, 32)):
            decoder.prefill(TEXT[first:end])
            assert_close(decoder.decode(TEXT[end : end + 1]), expected[end : end + 1], atol=5e-4)
        decoder.position = 0  # A new text, on the states of the last.
        assert_close(decoder.decode(TEXT[:3]), expected[:3], atol=5e-4)


@pytest.mark.parametrize(
    ("name", "flags"), [*product(HYBRIDS, [(), FIXED]), ("only_a_state", FIXED)]
)
def test_litert_lm_carries_states_and_starts_each_text_anew(name, flags, tmp_path):
    case, path = case_of(name), tmp_path / "model.litertlm"
    path.write_bytes(convert(export(tmp_path, case), "--litertlm", *flags).data)
    reference = OnnxDecoder(case.proto.SerializeToString(), HEAD_SIZE)
    expected = [decode(reference.greedy(encode(text), 10, stop=[2])) for text in PROMPTS]
    assert complete(path, PROMPTS[0], 10) == expected[0]
    with engine(path) as running:
        for text, reply in zip(PROMPTS, expected, strict=True):
            with running.create_session(apply_prompt_template=False, max_output_tokens=10) as one:
                one.run_prefill([text])
                assert one.run_decode().texts[0] == reply


def test_litert_lm_cannot_grow_a_cache_that_is_not_there(tmp_path):
    refused(export(tmp_path, only_a_state()), "--litertlm", match="only states; give the longest")


class LongRotations(Decoder):
    """Past 12 tokens, the whole of a call is rotated by other angles."""

    def angles(self):
        is_long = self.g.Greater(self.total, 12)
        return [self.g.Where(is_long, table[::-1].copy(), table) for table in super().angles()]


def test_padding_does_not_make_a_text_long():
    case = LongRotations("GroupQueryAttention", has_position_ids=False).build()
    expected = OnnxDecoder(case.proto.SerializeToString(), HEAD_SIZE).logits(TEXT[:12])
    decoder = CachedDecoder(convert(case, "--kv-cache", 40, "--prefill-length", 8).data)
    decoder.prefill(TEXT[:10])
    assert_close(decoder.decode(TEXT[10:12]), expected[10:], atol=5e-4)


class Growing(Hybrid):
    def token_shift(self, x, layer):
        both = self.g.Concat(self.state(layer, "shift", 1, 64), x, axis=1)
        self.outputs[f"present.{layer}.shift"] = both
        return x


def test_a_state_that_changes_its_shape_is_refused():
    case = Growing(mixers=("token_shift", "scan")).build()
    refused(
        case, "--kv-cache", 16, match=r"'present.0.shift' is \[1,2,64\], which is not the shape"
    )


def test_a_past_of_a_fixed_length_is_not_taken_for_a_state():
    case = HYBRIDS["standard"].build()
    case.proto.graph.input[1].CopyFrom(
        onnx.helper.make_tensor_value_info("attention_mask", onnx.TensorProto.INT64, [1, 9])
    )
    refused(case, "--kv-cache", 16, match="'attention_mask' has the fixed length 9")
