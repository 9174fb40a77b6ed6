"""--kv-cache for an encoder-decoder: the signatures encode and decode."""

import numpy as np
import onnx
import pytest
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter

from benchmarks.greedy import OnnxExport
from harness import assert_close, convert, refused
from harness.decoders import export
from harness.hybrids import CrossDecoder, encoder_inputs, export_with_encoder, renamed

CACHES = [f"kv_cache_{kind}_{layer}" for layer in (0, 1) for kind in "kv"]
ENCODED = [f"encoder_{kind}_{layer}" for layer in (0, 1) for kind in "kv"]


def by_interpreter(path):
    interpreter = Interpreter(str(path), num_threads=1)
    return lambda signature, inputs: interpreter.get_signature_runner(signature)(**inputs)


def by_compiled_model(path):
    model = CompiledModel.from_file(str(path))
    interpreter = Interpreter(str(path))

    def call(signature, inputs):
        runner = interpreter.get_signature_runner(signature)
        for name, details in runner.get_input_details().items():
            if -1 in details["shape_signature"]:
                model.resize_input_tensor_by_name(signature, name, inputs[name].shape)
        given = {name: model.create_input_buffer_by_name(signature, name) for name in inputs}
        for name, array in inputs.items():
            given[name].write(array.reshape(-1).view(np.int8))
        types = {name: details["dtype"] for name, details in runner.get_output_details().items()}
        results = {name: model.create_output_buffer_by_name(signature, name) for name in types}
        model.run_by_name(signature, given, results)
        shapes = {name: buffer.get_tensor_details()["shape"] for name, buffer in results.items()}
        sizes = {name: int(np.prod(shapes[name])) * types[name]().itemsize for name in types}
        return {
            name: buffer.read(sizes[name], np.int8).view(types[name]).reshape(shapes[name])
            for name, buffer in results.items()
        }

    return call


def logits_of(call, tokens, inputs):
    state = call("encode", inputs) | {name: np.zeros((1, 4, 12, 16), "f4") for name in CACHES}
    logits = []
    for position, token in enumerate(tokens):
        step = {"tokens": np.array([[token]], "i4"), "input_pos": np.array([position], "i4")}
        state |= call("decode", state | step)
        logits.append(state.pop("logits")[0, 0])
    return np.stack(logits)


@pytest.mark.parametrize("style", ["split", "merged", "builder"])
def test_the_signatures_give_the_logits_of_the_export(style, tmp_path):
    folder = export_with_encoder(tmp_path / "export", style, eos_token_id=1000)
    file, path, reference = convert(folder, "--kv-cache", 12), tmp_path / "file", OnnxExport(folder)
    path.write_bytes(file.data)
    passed_on = {*ENCODED, "encoder_attention_mask"}
    signatures = Interpreter(str(path)).get_signature_list()
    assert {key: [set(ports[side]) for side in ports] for key, ports in signatures.items()} == {
        "encode": [{"features", "attention_mask"}, passed_on],
        "decode": [{"tokens", "input_pos", *CACHES, *passed_on}, {"logits", *CACHES}],
    }
    assert not file.warnings
    for call in (by_interpreter(path), by_compiled_model(path)):
        for inputs in (encoder_inputs(5), encoder_inputs(11, 3), encoder_inputs(1)):
            tokens = [1, *reference.generate([1], 12, inputs)[:-1]]
            assert_close(logits_of(call, tokens, inputs), np.stack(reference.logits), atol=2e-4)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--kv-cache", 16, "--prefill-length", 4), "has no prefill"),
        (("--kv-cache", 16, "--shape", "input_ids:1,4"), "no input 'input_ids'"),
        (("--kv-cache", 16, "--batch", 2), "a cache settles the inputs"),
        (("--litertlm",), "LiteRT-LM runs no encoder"),
    ],
)
def test_options_that_do_not_go_with_an_encoder(flags, cause, tmp_path):
    export(tmp_path, CrossDecoder().build()).unlink()
    refused(export_with_encoder(tmp_path, "split"), *flags, match=cause)


@pytest.mark.parametrize(
    ("missing", "cause"),
    [
        ("encoder_model", "needs an encoder; give the folder"),
        ("decoder_model", "it takes the decoder without a past"),
        ("decoder_with_past_model", "-with-past"),
    ],
)
@pytest.mark.parametrize("flag", ["--kv-cache", "--generate"])
def test_a_missing_file_is_asked_for(flag, missing, cause, tmp_path):
    (export_with_encoder(tmp_path, "split") / f"{missing}.onnx").unlink()
    refused(tmp_path, flag, 8, match=cause)


@pytest.mark.parametrize("flag", ["--kv-cache", "--generate"])
def test_a_decoder_that_reads_only_the_encoders_keys_and_values_needs_it_too(flag, tmp_path):
    case = CrossDecoder().build()
    graph = case.proto.graph
    for info in [info for info in graph.input if info.name.startswith("encoder_")]:
        graph.input.remove(info)
    mask = onnx.numpy_helper.from_array(np.ones((1, 1), np.int64), "encoder_attention_mask")
    graph.initializer.append(mask)
    refused(export(tmp_path, case), flag, 8, match="'past_key_values.0.encoder.key' needs an enc")


def test_a_model_that_holds_its_encoder_is_refused():
    case = CrossDecoder().build()
    renamed(case.proto, "input_ids", "decoder_input_ids")
    renamed(case.proto, "encoder_attention_mask", "input_ids")
    refused(case, "--kv-cache", 8, match="holds its encoder too")
