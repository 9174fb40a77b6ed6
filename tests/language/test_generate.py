"""--generate: the greedy loop in the file, against that loop around ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest

from benchmarks.greedy import OnnxExport
from harness import convert, model, rand, refused, run, run_litert
from harness.decoders import DECODERS, HEAD_SIZE, POSITIONS, TOKENS, WIDTH, Decoder, export
from harness.hybrids import (
    HYBRIDS,
    CrossDecoder,
    encoder_inputs,
    export_like_whisper,
    export_with_encoder,
    renamed,
)
from harness.runtimes import run_resized

TEXT = rand(40, dtype=np.int64, low=3, high=len(TOKENS) - 1).tolist()
NEVER = len(TOKENS)  # As a stop token.


def decoder_folder(folder, decoder=None, **generation):
    files = {"generation_config_json": {"eos_token_id": NEVER} | generation}
    files["genai_config_json"] = {"model": {"decoder": {"head_size": HEAD_SIZE}}}
    return export(folder, (decoder or Decoder()).build(), **files).parent


def assert_generates(folder, file, count, calls):
    """Each call is a prompt and the encoder's inputs. Gives the tokens of each."""
    reference = OnnxExport(folder)
    expected = [reference.generate(prompt, count, inputs) for prompt, inputs in calls]
    feeds = [inputs | {"prompt": np.array([prompt], np.int32)} for prompt, inputs in calls]
    for outputs in (
        [run_litert(file, feed) for feed in feeds],
        [run_litert(file, feed, xnnpack=False) for feed in feeds],
        run_resized(file, feeds),
    ):
        assert [output["tokens"].tolist() for output in outputs] == [[row] for row in expected]
    assert not file.warnings
    return expected


def prompts(*lengths):
    return [(TEXT[-length:], {}) for length in lengths]


@pytest.mark.parametrize("name", DECODERS | {f"hybrid_{key}": 0 for key in HYBRIDS})
def test_a_decoder_gives_its_greedy_tokens(name, tmp_path):
    decoder = DECODERS.get(name) or HYBRIDS[name.removeprefix("hybrid_")]
    folder = decoder_folder(tmp_path, decoder)
    file = convert(folder, "--generate", 12)
    expected = assert_generates(folder, file, 12, prompts(5, 1, 23, 2))
    assert len({token for row in expected for token in row}) > 8
    assert (list(file.inputs), list(file.outputs)) == (["prompt"], ["tokens"])
    assert (file.shape("prompt"), file.shape("tokens")) == ([1, -1], [1, 12])
    assert file.dtype("prompt") == file.dtype("tokens") == np.int32
    assert [one.signatureKey for one in file.model.signatureDefs] == [b"serving_default"]
    # A body that is sized in the call would be prepared again for each token.
    assert "UNIQUE" not in file.ops


@pytest.mark.parametrize("style", ["split", "merged", "builder"])
def test_an_encoder_decoder_gives_its_greedy_tokens(style, tmp_path):
    folder = export_with_encoder(tmp_path, style)
    file = convert(folder, "--generate", 10)
    calls = [([1], encoder_inputs(7)), (TEXT[:4], encoder_inputs(1)), ([1], encoder_inputs(9, 4))]
    expected = assert_generates(folder, file, 10, calls)
    assert expected[0] != expected[2]
    assert len({token for row in expected for token in row}) > 8
    assert list(file.inputs) == ["features", "attention_mask", "prompt"]
    weights = [bytes(buffer.data) for buffer in file.model.buffers if buffer.data is not None]
    large = [data for data in weights if len(data) > 4096]
    assert len(large) == len({tuple(sorted(np.frombuffer(data, "f4"))) for data in large}) > 10


@pytest.mark.parametrize("flags", [(), ("--quantize", "float16")])
def test_samples_become_tokens(flags, tmp_path):
    folder, samples = export_like_whisper(tmp_path), rand(1, 40000) * np.hanning(40000).astype("f4")
    front_end = model("(float[1,80,3000] input_features) => (y) { y = Neg(input_features) }")
    onnx.save(front_end.proto, folder / "front_end.onnx")
    features = -run_litert(convert(folder / "front_end.onnx", "--audio"), {"audio": samples})["y"]
    inputs = {"input_features": features, "attention_mask": np.ones((1, 30))}
    file = convert(folder, "--generate", 6, "--audio", *flags)
    tokens = run_litert(file, {"audio": samples, "prompt": np.array([TEXT[:3]], np.int32)})[
        "tokens"
    ]
    assert tokens.tolist() == [OnnxExport(folder).generate(TEXT[:3], 6, inputs)]


def test_the_loop_hands_the_encoders_keys_and_values_through(tmp_path):
    folder = export_with_encoder(tmp_path, "split")
    file = convert(folder, "--generate", 10, "--dim=prompt_length=3", "--shape=features:1,33,8")
    assert_generates(folder, file, 10, [(TEXT[:3], encoder_inputs(33))])
    (body,) = (graph for graph in file.model.subgraphs[1:] if len(graph.outputs) > 1)
    sizes = [
        (int(np.prod(body.tensors[given].shape)) // WIDTH, given == returned)
        for given, returned in zip(body.inputs, body.outputs, strict=True)
    ]
    assert sorted(one for one in sizes if one[0]) == [(3 + 10 - 1, False)] * 4 + [(33, True)] * 4


@pytest.mark.parametrize("count", [1, 2])
def test_the_fewest_tokens(count, tmp_path):
    folder = decoder_folder(tmp_path)
    assert_generates(folder, convert(folder, "--generate", count), count, prompts(1, 6))


@pytest.mark.parametrize("place", [0, 1, 3, 5])
def test_the_first_stop_token_ends_the_loop_and_fills_the_rest(place, tmp_path):
    free = OnnxExport(decoder_folder(tmp_path)).generate(TEXT[-5:], 8)
    assert free[place] not in free[:place]
    folder = decoder_folder(tmp_path, eos_token_id=[NEVER, free[place], free[5]])
    (tokens,) = assert_generates(folder, convert(folder, "--generate", 8), 8, prompts(5))
    assert tokens == free[:place] + [free[place]] * (8 - place)


def test_suppressed_tokens_are_not_chosen(tmp_path):
    free = OnnxExport(decoder_folder(tmp_path)).generate(TEXT[-5:], 8)
    settings = {"begin_suppress_tokens": list(range(0, NEVER, 2)) + free[:1]}
    folder = decoder_folder(tmp_path, suppress_tokens=free[1:], **settings)
    file = convert(folder, "--generate", 8)
    (tokens,) = assert_generates(folder, file, 8, prompts(5))
    assert not set(tokens) & set(free[1:])
    assert tokens[0] % 2 == 1
    assert any(token % 2 == 0 for token in tokens)
    decoder_folder(tmp_path, bad_words_ids=[[token] for token in [*free[1:], 10**6]], **settings)
    assert convert(folder, "--generate", 8).data == file.data


def test_other_ways_to_choose_are_warned_of(tmp_path):
    folder = decoder_folder(tmp_path, num_beams=4, repetition_penalty=1.0, bad_words_ids=[[3, 4]])
    warnings = convert(folder, "--generate", 3).warnings
    assert [line.split("model's ")[1].split()[0] for line in warnings] == [
        "bad_words_ids",
        "num_beams",
    ]


def test_a_call_that_cannot_be_right_fails(tmp_path):
    folder = decoder_folder(tmp_path, DECODERS["gpt2"])
    file = convert(folder, "--generate", POSITIONS - 9)
    assert_generates(folder, file, POSITIONS - 9, prompts(10))
    for prompt in (TEXT[:11], [], [NEVER]):
        with pytest.raises(RuntimeError):
            run_litert(file, {"prompt": np.array([prompt], np.int32)})


def test_more_tokens_than_the_model_has_positions_are_refused(tmp_path):
    folder = decoder_folder(tmp_path, DECODERS["builder"])
    refused(folder, "--generate", POSITIONS + 1, match=f"the model has {POSITIONS} positions")
    (folder / "config.json").unlink()
    refused(folder, "--generate", POSITIONS + 1, match=f"its table has {POSITIONS} positions")
    convert(folder, "--generate", POSITIONS)
    (decoder_folder(tmp_path, DECODERS["gpt2"]) / "config.json").unlink()
    refused(folder, "--generate", POSITIONS + 1, match=f"the model has {POSITIONS} positions")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}", "no eos_token_id"),
        ('{"eos_token_id": "</s>"}', 'eos_token_id has "</s>", which is no token'),
        ('{"eos_token_id": 2, "suppress_tokens": [-1]}', "suppress_tokens has -1"),
        ('{"eos_token_id": 2,', "generation_config.json is no JSON object"),
    ],
)
def test_unsuitable_settings_are_refused(text, cause, tmp_path):
    export(tmp_path, Decoder().build(), generation_config_json=text, config_json=None)
    refused(tmp_path, "--generate", 4, match=cause)


def test_a_model_without_a_path_has_no_settings():
    done = run("-", "--generate", 4, "--dry-run", input="")
    assert done.returncode == 1 and "so give its path" in done.stderr


def test_settings_as_editors_save_them_give_the_same_file(tmp_path):
    folder = decoder_folder(tmp_path, eos_token_id=7)
    clean = convert(folder, "--generate", 4).data
    text = json.dumps({"eos_token_id": [7.0], "suppress_tokens": None}, indent=2)
    (folder / "generation_config.json").write_text("\ufeff" + text, "utf-8", newline="\r\n")
    assert convert(folder, "--generate", 4).data == clean


def test_keys_that_depend_on_the_prompt_are_refused(tmp_path):
    folder = export_with_encoder(tmp_path, "split", CrossDecoder(peeks_at_tokens=True))
    refused(folder, "--generate", 4, match="depend on the decoder's tokens")


def test_a_decoder_for_one_token_needs_a_prompt_of_one(tmp_path):
    folder = decoder_folder(tmp_path)
    proto = onnx.load(folder / "model.onnx")
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1
    onnx.save(proto, folder / "model.onnx")
    refused(folder, "--generate", 4, match="'input_ids' has the fixed length 1")
    file = convert(folder, "--generate", 4, "--shape", "prompt:1,1")
    assert_generates(folder, file, 4, prompts(1))


@pytest.mark.parametrize("flags", [(), ("--dim", "prompt_length=3")])
def test_a_decoder_without_a_causal_mask_takes_no_prompt(flags, tmp_path):
    folder = decoder_folder(tmp_path, Decoder(is_causal=False))
    refused(
        folder, "--generate", 4, *flags, match="attend to later ones, so it cannot take a prompt"
    )
    file = convert(folder, "--generate", 4, "--dim", "prompt_length=1")
    assert_generates(folder, file, 4, prompts(1))


def test_the_decoder_without_a_past_may_read_its_prompt_both_ways(tmp_path):
    folder = export_with_encoder(tmp_path, "merged", CrossDecoder(key_heads=4, is_causal=False))
    assert_generates(folder, convert(folder, "--generate", 4), 4, [(TEXT[:3], encoder_inputs(5))])


def test_presents_of_other_names_must_come_in_the_order_of_the_pasts(tmp_path):
    folder = decoder_folder(tmp_path)
    expected = convert(folder, "--generate", 4)
    proto = renamed(onnx.load(folder / "model.onnx"), "present.", "present_layer_")
    onnx.save(proto, folder / "model.onnx")
    feed = {"prompt": np.array([TEXT[:3]], np.int32)}
    tokens = [run_litert(f, feed)["tokens"] for f in (convert(folder, "--generate", 4), expected)]
    np.testing.assert_array_equal(*tokens)
    key, value = proto.graph.output[1:3]
    key.name, value.name = value.name, key.name
    onnx.save(proto, folder / "model.onnx")
    refused(folder, "--generate", 4, match="'present_layer_0.value' is not 'past_key_values.0.key'")


def test_the_encoders_mask_may_have_the_plain_name(tmp_path):
    folder = export_with_encoder(tmp_path, "split")
    inputs = encoder_inputs(6, 3)
    expected = OnnxExport(folder).generate([1], 8, inputs)
    for path in folder.glob("decoder*.onnx"):
        onnx.save(renamed(onnx.load(path), "encoder_attention_mask", "attention_mask"), path)
    file = convert(folder, "--generate", 8)
    assert run_litert(file, inputs | {"prompt": np.ones((1, 1), "i4")})["tokens"].tolist() == [
        expected
    ]


def test_the_builders_search_is_warned_of(tmp_path):
    settings = {"model": {"eos_token_id": 2}, "search": {"num_beams": 1, "repetition_penalty": 1.1}}
    export(tmp_path, Decoder().build(), genai_config_json=settings, config_json=None)
    (warning,) = convert(tmp_path, "--generate", 3).warnings
    assert "repetition_penalty" in warning


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--target", "gpu"), "runs no loop; use --kv-cache N"),
        (("--value", "use_cache_branch:1"), "takes both branches"),
        (("--dim", "batch_siz=1"), "the nearest: 'batch_size', '[^b']"),
    ],
)
def test_options_that_do_not_go_with_the_loop(flags, cause, tmp_path):
    refused(export_with_encoder(tmp_path, "merged"), "--generate", 4, *flags, match=cause)


@pytest.mark.parametrize("flags", [("--kv-cache", 8), ("--litertlm",), ("--generate", 0)])
def test_wrong_usage(flags):
    assert run("model.onnx", "--generate", 4, *flags).returncode == 2
