"""Whisper with both halves in int8: its words, its size, and what calibrating it takes.

The folder holds an export with encoder_model.onnx and decoder_model_merged.onnx under onnx/, and
tokenizer.json. espeak-ng speaks the sentences (pip install transformers scipy).
"""

import argparse
import json
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import PreTrainedTokenizerFast, WhisperFeatureExtractor

from common import COMMAND, Array, peak_bytes, run, sqnr, work_in_int8

KNOWN = (
    "The weather will be cold and windy tomorrow morning.",
    "Please bring the red book to the library before noon.",
    "My brother plays the piano every Sunday evening.",
    "We need three apples, two eggs and a bottle of milk.",
    "How long does the train take to reach the city?",
    "She opened the window and listened to the birds in the garden.",
    "Computers can learn to recognize speech from many examples.",
    "Turn left at the bridge and walk along the river until you see the old church.",
)
UNSEEN = (
    "The quick brown fox jumps over the lazy dog.",
    "I would like a cup of coffee with some sugar.",
    "The children are playing football in the park.",
    "What time does the meeting start this afternoon?",
    "Remember to close the door when you leave the house.",
    "Thank you very much for your help.",
    "This is the first time that I have seen the ocean.",
    "Can you tell me the way to the station?",
    "It is important to drink enough water every day.",
    "They have lived in this small town for many years.",
    "The doctor will see you in a few minutes.",
    "I do not know the answer to that question.",
    "Our new office is on the second floor.",
    "He wants to study history at the university.",
    "Please turn off the lights before you go to bed.",
    "There are many different ways to solve this problem.",
    "We are going to visit our friends next week.",
    "The music was so loud that nobody could sleep.",
    "You should always read the instructions carefully.",
    "My sister works in a hospital near the airport.",
)
PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
MOST_TOKENS = 40
HALVES = {
    "encoder": ("encoder_model", "--shape=input_features=1,80,3000", "--outputs=last_hidden_state"),
    "decoder": ("decoder_model_merged", "--value=use_cache_branch:0", "--outputs=logits"),
}


def spectrogram(sentence: str, folder: Path) -> Array:
    run("espeak-ng", "-v", "en-us", "-s", 140, "-w", folder / "clip.wav", sentence)
    rate, sound = wavfile.read(folder / "clip.wav")
    sound = resample_poly(sound / 32768, 16000, rate)
    features = WhisperFeatureExtractor()(sound, sampling_rate=16000, return_tensors="np")
    return np.asarray(features.input_features)


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


@dataclass
class Transcript:
    hidden: Array
    tokens: list[int]
    text: str


class Recognizer:
    def __init__(self, folder: Path, mode: str, tokenizer: Any) -> None:
        files = (folder / f"{half}_{mode}.tflite" for half in HALVES)
        self.encoder, self.decoder = (Interpreter(str(f)).get_signature_runner() for f in files)
        self.tokenizer = tokenizer

    def transcribe(self, features: Array) -> Transcript:
        hidden = self.encoder(input_features=features)["last_hidden_state"]
        tokens = self.tokenizer.convert_tokens_to_ids(list(PROMPT))
        end = self.tokenizer.convert_tokens_to_ids("<|endoftext|>")
        while len(tokens) < MOST_TOKENS:
            scores = self.decoder(input_ids=np.array([tokens]), encoder_hidden_states=hidden)
            if (token := int(scores["logits"][0, -1].argmax())) == end:
                break
            tokens.append(token)
        return Transcript(hidden, tokens, self.tokenizer.decode(tokens[len(PROMPT) :]).strip())


def command_for(half: str, export: Path, output: Path) -> list[object]:
    name, *flags = HALVES[half]
    return [COMMAND, export / "onnx" / f"{name}.onnx", "-o", output, *flags]


def save_samples(recognizer: Recognizer, folder: Path) -> None:
    """The decoder's samples are what it gets while the float model transcribes."""
    for half in HALVES:
        (folder / half).mkdir()
    for index, sentence in enumerate(KNOWN):
        features = spectrogram(sentence, folder)
        result = recognizer.transcribe(features)
        np.savez(folder / "encoder" / f"{index}.npz", input_features=features)
        np.savez(
            folder / "decoder" / f"{index}.npz",
            input_ids=np.array([result.tokens]),
            encoder_hidden_states=result.hidden,
        )


def quantize(half: str, export: Path, folder: Path, flags: list[str]) -> None:
    report = folder / "report.json"
    command = command_for(half, export, folder / f"{half}_int8.tflite")
    command += ["--quantize", "int8", "--calibration", folder / half, "--report", report, *flags]
    start = time.perf_counter()
    memory = peak_bytes(*command)
    seconds = time.perf_counter() - start
    result = json.loads(report.read_text())["result"]
    layers = [s for s in result["steps"] if s["builtin"] != "BATCH_MATMUL"]
    work = sum(s["multiply_accumulates"] for s in layers)
    in_int8 = work_in_int8(layers)
    size = result["bytes"] / (folder / f"{half}_float.tflite").stat().st_size
    print(
        f"{half}: {in_int8 / work:.1%} of the layers' multiply-accumulates in int8, size {size:.1%}, "
        f"reported {result['outputs'][0]['sqnr_db']:.1f} dB, {seconds:.0f} s, {memory / 1e9:.2f} GB",
        flush=True,
    )


def compare(exact: Recognizer, rounded: Recognizer, folder: Path) -> None:
    """Where the float model mishears, its choice is close, so those sentences count apart."""
    pairs, agreements = [], {True: list[bool](), False: list[bool]()}
    for sentence in UNSEEN:
        features = spectrogram(sentence, folder)
        expected, actual = exact.transcribe(features), rounded.transcribe(features)
        agrees = words_of(actual.text) == words_of(expected.text)
        agreements[words_of(expected.text) == words_of(sentence)].append(agrees)
        pairs.append((actual.hidden, expected.hidden))
        if not agrees:
            print(f"  float: {expected.text}\n  int8:  {actual.text}", flush=True)
    print(f"encoder on those clips: {sqnr(*zip(*pairs, strict=True)):.1f} dB")
    for is_right, results in agreements.items():
        kind = "gets right" if is_right else "mishears"
        print(f"the same words in {sum(results)} of {len(results)} that the float model {kind}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to onnx2lite.")
    parser.add_argument("export", type=Path)
    arguments, flags = parser.parse_known_args()
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(arguments.export / "tokenizer.json"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for half in HALVES:
            run(*command_for(half, arguments.export, folder / f"{half}_float.tflite"))
        exact = Recognizer(folder, "float", tokenizer)
        save_samples(exact, folder)
        for half in HALVES:
            quantize(half, arguments.export, folder, flags)
        int8, floats = (
            sum(file.stat().st_size for file in folder.glob(f"*_{mode}.tflite"))
            for mode in ("int8", "float")
        )
        print(f"both: {int8 / 1e6:.1f} MB, size {int8 / floats:.1%}", flush=True)
        compare(exact, Recognizer(folder, "int8", tokenizer), folder)


if __name__ == "__main__":
    main()
