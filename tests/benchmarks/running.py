"""The time of our files in LiteRT, beside other converters' files and ONNX Runtime, in turns.

NAME.tflite beside NAME.onnx is the other converter's, with channels last; export_networks.py writes
litert-torch's there. --profile needs the package: pip install '.[check]'
"""

import argparse
import shlex
import statistics
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from common import COMMAND, Array, first_output, loaded, medians_in_turns, run, sqnr

LAYOUT = ("--io-layout", "channels-last")


def onnx_runtime(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options)


def channels_last(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if x.ndim == 4 else x


def print_profile(path: Path) -> None:
    """Each operator alone, summed by builtin."""
    from onnx2lite.check.lite import LiteFile

    file, interpreter = LiteFile(path.read_bytes()), loaded(path, keeps_tensors=True)
    steps = interpreter._get_ops_details()
    live = [*file.inputs, *(int(k) for step in steps for k in step["outputs"])]
    values = {k: interpreter.get_tensor(k) for k in live}
    times: Counter[str] = Counter()
    for position, step in enumerate(steps):
        times[step["op_name"]] += round(file.microseconds(position, values) or 0)
    print("   ", ", ".join(f"{name} {time} µs" for name, time in times.most_common(8)))


def time_ratios(model: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    """Each contestant's time over that of our file. It prints them too."""
    files = {"ours": folder / "ours.tflite"}
    run(COMMAND, model, "-o", files["ours"], *LAYOUT, *shlex.split(arguments.flags))
    if arguments.baseline:
        files["the baseline"] = folder / "baseline.tflite"
        run(*shlex.split(arguments.baseline), model, "-o", files["the baseline"], *LAYOUT)
    if model.with_suffix(".tflite").exists():
        files["the other file"] = model.with_suffix(".tflite")
    session, random = onnx_runtime(model, arguments.threads), np.random.default_rng(0)
    feed = {slot.name: random.random(slot.shape, np.float32) for slot in session.get_inputs()}
    inputs = [channels_last(x) for x in feed.values()]
    interpreters = {
        name: loaded(path, inputs, threads=arguments.threads) for name, path in files.items()
    }
    tasks = {name: interpreter.invoke for name, interpreter in interpreters.items()}
    tasks["ONNX Runtime"] = partial(session.run, None, feed)
    times = medians_in_turns(tasks, 5, arguments.seconds)
    own = times.pop("ours")
    ratios = {name: time / own for name, time in times.items()}
    expected = channels_last(session.run(None, feed)[0])
    accuracy = sqnr([first_output(interpreters["ours"])], [expected])
    size = files["ours"].stat().st_size / 1e6
    others = "".join(f", {name} {ratio:.2f} times that" for name, ratio in ratios.items())
    print(
        f"{model.stem}: {size:.0f} MB, {accuracy:.0f} dB, {1000 * own:.1f} ms{others}", flush=True
    )
    if arguments.profile:
        print_profile(files["ours"])
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--flags", default="", help="for our file, as in --flags=--winograd")
    parser.add_argument("--baseline", help="a command to compare with, such as an older release")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--profile", action="store_true", help="time each operator too")
    parser.add_argument("--seconds", type=float, default=10, help="for each model")
    arguments = parser.parse_args()
    ratios: dict[str, list[float]] = defaultdict(list)
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            for name, ratio in time_ratios(model, Path(folder), arguments).items():
                ratios[name].append(ratio)
    for name, values in ratios.items():
        print(f"geometric mean of {name}: {statistics.geometric_mean(values):.2f}")


if __name__ == "__main__":
    main()
