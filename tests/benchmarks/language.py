"""A language model in LiteRT-LM: our files beside that of litert-torch."""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import litert_lm
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from common import COMMAND, run

MODES = {
    "float": [],
    "dynamic": ["--quantize", "dynamic"],
    "int4": ["--quantize", "int4"],
    "int4, blocks of 64": ["--quantize", "int4", "--block-size", "64"],
}
ROUNDS, NEW_TOKENS, SCORED_TOKENS = 5, 64, 512
# Prose that every Python has: its language reference.
TEXTS = [" ".join(topics[name].split()) for name in ("objects", "execmodel", "types", "import")]


def cost(*command: object) -> tuple[float, float]:
    """Processor seconds, and megabytes at the peak."""
    words = ["/usr/bin/time", "-f", "%U %S %M", *map(str, command)]
    environment = os.environ | {"USE_HUB_KERNELS": "NO"}
    done = subprocess.run(words, check=True, capture_output=True, env=environment)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes * 1024 / 1e6


def engine_for(path: Path) -> Any:
    backend = litert_lm.Backend.CPU(thread_count=1)
    return litert_lm.Engine(str(path), backend, cache_dir=":nocache", enable_benchmark=True)


def rates(engine: Any, length: int) -> tuple[float, float]:
    """Tokens a second in prefill and in decode. A list that goes on keeps the model going."""
    words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    with engine.create_session(apply_prompt_template=False, max_output_tokens=NEW_TOKENS) as talk:
        talk.run_prefill([" ".join(words * (length // len(words)))])
        talk.run_decode()
        info = talk.get_benchmark_info()
    assert info.last_decode_token_count == NEW_TOKENS
    return info.last_prefill_tokens_per_second, info.last_decode_tokens_per_second


def perplexity(model: Path, flags: Sequence[str], texts: Sequence[list[int]], path: Path) -> float:
    """Of a plain conversion, which has the same weights and gives the logits of every token."""
    pins = "--batch=1", f"--dim=sequence_length={SCORED_TOKENS}", "--dim=past_sequence_length=0"
    run(COMMAND, model, "-o", path, *pins, "--outputs=logits", *flags)
    runner = Interpreter(str(path)).get_signature_runner()
    losses = []
    for tokens in texts:
        positions = np.arange(SCORED_TOKENS)[None]
        feed = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones_like(positions),
            "position_ids": positions,
        }
        logits = runner(**{name: feed[name] for name in runner.get_input_details()})["logits"][0]
        chosen = logits[np.arange(SCORED_TOKENS - 1), tokens[1:]]
        losses.append(np.logaddexp.reduce(logits[:-1], axis=1) - chosen)
    return float(np.exp(np.mean(losses)))


def compare(model: Path, peer: str, checkpoint: str, folder: Path) -> None:
    paths = {name: folder / f"{name}.litertlm" for name in MODES}
    costs = {name: cost(COMMAND, model, "-o", paths[name], *MODES[name]) for name in MODES}
    paths["litert-torch"] = folder / "peer" / "model.litertlm"
    costs["litert-torch"] = cost(
        *(peer, "export_hf", f"--model={checkpoint}", f"--output_dir={folder / 'peer'}"),
        *("--prefill_lengths=128", "--cache_length=1024"),
    )
    engines = {name: engine_for(path) for name, path in paths.items()}
    texts = [engines["float"].tokenize(text)[:SCORED_TOKENS] for text in TEXTS]
    measured: dict[tuple[str, int], list[tuple[float, float]]] = {}
    for length in (120, 900):
        for _ in range(ROUNDS):
            for name, engine in engines.items():
                measured.setdefault((name, length), []).append(rates(engine, length))
    print("file | MB | seconds | peak MB | prefill, decode at 120 | at 900 | perplexity")
    for name, path in paths.items():
        figures = [path.stat().st_size / 1e6, *costs[name]]
        for length in (120, 900):
            figures += map(statistics.median, zip(*measured[name, length], strict=True))
        if name in MODES:
            figures.append(perplexity(model, MODES[name], texts, folder / "plain.tflite"))
        print(name, *(f"{figure:.2f}" for figure in figures), sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="Optimum's export, with past")
    parser.add_argument("checkpoint", help="the same model, as litert-torch takes it")
    parser.add_argument("--litert-torch", default="litert-torch", help="its command")
    arguments = parser.parse_args()
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.model, arguments.litert_torch, arguments.checkpoint, Path(folder))


if __name__ == "__main__":
    main()
