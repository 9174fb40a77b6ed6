"""Files that generate in one call, beside ONNX Runtime's greedy loop: tokens, size and time."""

import argparse
import hashlib
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import soundfile
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter
from scipy.signal import resample_poly
from transformers import AutoFeatureExtractor, AutoTokenizer

from common import COMMAND, medians_in_turns, run
from greedy import Array, Arrays, OnnxExport

SENTENCES = [
    "The weather will be cold and windy tomorrow morning.",
    "Please turn off the lights when you leave the room.",
    "My brother bought a new car last week.",
    "We are going to the station to meet our friends.",
    "How many people live in this city?",
]
NEW_TOKENS, ROUNDS, RATE = 48, 5, 16000
TRANSCRIBE = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
Generate = Callable[[Arrays], list[int]]


def spoken(sentence: str, scratch: Path) -> Array:
    run("espeak-ng", "-s", 150, "-w", scratch / "speech.wav", sentence)
    samples, rate = soundfile.read(scratch / "speech.wav")
    return np.asarray(resample_poly(samples, RATE, rate), np.float32)


def distinct_weight_bytes(folder: Path) -> int:
    """A matrix and its transpose are the same weights."""
    sizes = {}
    for name in ("encoder_model", "decoder_model"):
        for tensor in onnx.load(folder / f"{name}.onnx").graph.initializer:
            array = onnx.numpy_helper.to_array(tensor)
            sizes[min(hashlib.sha1(x.tobytes()).digest() for x in (array, array.T))] = array.nbytes
    return sum(sizes.values())


def by_interpreter(path: Path) -> Generate:
    runner = Interpreter(str(path), num_threads=1).get_signature_runner()
    return lambda inputs: list(runner(**inputs)["tokens"][0].tolist())


def by_compiled_model(path: Path) -> Generate:
    model = CompiledModel.from_file(str(path))

    def generate(inputs: Arrays) -> list[int]:
        for name, array in inputs.items():
            if name != "input_features":  # Its size is fixed.
                model.resize_input_tensor_by_name("serving_default", name, array.shape)
        given = {
            name: model.create_input_buffer_by_name("serving_default", name) for name in inputs
        }
        for name, array in inputs.items():
            given[name].write(array.reshape(-1).view(np.int8))
        tokens = model.create_output_buffer_by_name("serving_default", "tokens")
        model.run_by_name("serving_default", given, {"tokens": tokens})
        return list(tokens.read(NEW_TOKENS, np.int32).tolist())

    return generate


def compare(folder: Path, cases: Sequence[Arrays], prompt: Sequence[int], scratch: Path) -> None:
    path, export = scratch / "float.tflite", OnnxExport(folder)
    run(COMMAND, folder, "--generate", NEW_TOKENS, "-o", path)
    ours = {"interpreter": by_interpreter(path), "CompiledModel": by_compiled_model(path)}
    fed = [case | {"prompt": np.array([prompt], np.int32)} for case in cases]

    def reference() -> list[list[int]]:
        return [export.generate(prompt, NEW_TOKENS, case) for case in cases]

    def all_of(generate: Generate) -> list[list[int]]:
        return [generate(case) for case in fed]

    print(
        f"{folder.name}: {path.stat().st_size / distinct_weight_bytes(folder):.3f} of its weights"
    )
    tasks = {name: partial(all_of, generate) for name, generate in ours.items()}
    seconds = medians_in_turns({"ONNX Runtime": reference, **tasks}, ROUNDS)
    expected = reference()
    for name, task in tasks.items():
        same = sum(a == b for a, b in zip(task(), expected, strict=True))
        print(
            f"  {name}: the same tokens for {same} of {len(cases)}, in "
            f"{seconds[name] / seconds['ONNX Runtime']:.2f} of ONNX Runtime's "
            f"{seconds['ONNX Runtime'] / len(cases):.2f} s"
        )


def whisper(folder: Path, scratch: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    extract = partial(AutoFeatureExtractor.from_pretrained(folder), sampling_rate=RATE)
    prompt = tokenizer.encode(TRANSCRIBE, add_special_tokens=False)
    recordings = [spoken(sentence, scratch) for sentence in SENTENCES]
    cases = [dict(extract(samples, return_tensors="np")) for samples in recordings]
    compare(folder, cases, prompt, scratch)
    path, export = scratch / "dynamic.tflite", OnnxExport(folder)
    run(COMMAND, folder, "--generate", NEW_TOKENS, "--audio", "--quantize", "dynamic", "-o", path)
    print(f"  from samples, with --quantize dynamic: {path.stat().st_size / 1e6:.1f} MB")
    generate = by_interpreter(path)
    for samples, case in zip(recordings, cases, strict=True):
        ours = generate({"audio": samples[None], "prompt": np.array([prompt], np.int32)})
        texts = tokenizer.batch_decode([ours, export.generate(prompt, NEW_TOKENS, case)], True)
        print("   ", "same:" if texts[0] == texts[1] else f"not{texts[1]} but", texts[0])


def t5(folder: Path, scratch: Path) -> None:
    tokenize = partial(AutoTokenizer.from_pretrained(folder), return_tensors="np")
    cases = [dict(tokenize(f"translate English to German: {text}")) for text in SENTENCES]
    compare(folder, cases, [0], scratch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whisper", type=Path, help="Optimum's export of openai/whisper-tiny")
    parser.add_argument("--t5", type=Path, help="Optimum's export of google-t5/t5-small")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for measure, given in ((whisper, arguments.whisper), (t5, arguments.t5)):
            if given:
                measure(given, Path(temporary))
