"""States that have no axis of time, beside a cache of fixed size and in LiteRT-LM."""

from itertools import product

import numpy as np
import onnx
import pytest

from harness import assert_close, convert, model, rand, refused
from harness.decoders import HEAD_SIZE, TOKENS, Decoder, decode, encode, export
from harness.hybrids import HYBRIDS, Hybrid, renamed
from harness.language import CachedDecoder, GpuDecoder, OnnxDecoder, complete, engine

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


@pytest.mark.full
@pytest.mark.parametrize("name", HYBRIDS)
def test_the_gpu_takes_states_token_by_token(name):
    case = case_of(name)
    expected = OnnxDecoder(case.proto.SerializeToString(), HEAD_SIZE).logits(TEXT)
    decoder = GpuDecoder(convert(case, "--kv-cache", 40, "--prefill-length", 1, "--target", "gpu"))
    decoder.prefill(TEXT[:5])
    assert_close(decoder.decode(TEXT[5:8]), expected[5:8], atol=5e-4)


def test_the_gpu_cannot_grow_a_cache(tmp_path):
    path = export(tmp_path, case_of("builder"))
    refused(path, "--litertlm", "--target", "gpu", match="no cache that grows; use --kv-cache N")


def test_the_gpu_cannot_skip_padding():
    refused(case_of("builder"), *FIXED, "--target", "gpu", match="use --prefill-length 1")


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


@pytest.mark.parametrize("flags", [(), FIXED])
def test_two_texts_take_turns_on_one_engine(flags, tmp_path):
    case, path = case_of("standard"), tmp_path / "model.litertlm"
    path.write_bytes(convert(export(tmp_path, case), "--litertlm", *flags).data)
    reference = OnnxDecoder(case.proto.SerializeToString())
    settings = {"apply_prompt_template": False, "max_output_tokens": 6}
    with (
        engine(path) as running,
        running.create_session(**settings) as one,
        running.create_session(**settings) as other,
    ):
        for (session, history), text in zip([(one, []), (other, [])] * 2, PROMPTS, strict=True):
            history += encode(text)
            reply = reference.greedy(history, 6, stop=[2])
            history += [*reply, 2][:6]
            session.run_prefill([text])
            assert session.run_decode().texts[0] == decode(reply)


def test_a_state_does_not_take_the_present_of_another_layer():
    case = Hybrid(mixers=("scan", "scan")).build()
    graph = renamed(case.proto, "present.", "present_layer_").graph
    pasts = [info.name.split(".", 1)[1] for info in graph.input if "past" in info.name]
    for info, name in zip(graph.output[1:], pasts, strict=True):
        info.CopyFrom(onnx.ValueInfoProto(name=f"present_layer_{name}"))
    decoder = CachedDecoder(convert(case, "--kv-cache", 16).data)
    expected = OnnxDecoder(case.proto.SerializeToString()).logits(TEXT[:3])
    assert_close(decoder.decode(TEXT[:3]), expected, atol=5e-4)
    first, second = graph.output[-2:]
    first.name, second.name = second.name, first.name
    refused(case, "--kv-cache", 16, match="which output follows the state 'past.0.ssm'")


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
