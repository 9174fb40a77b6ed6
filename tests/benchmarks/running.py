"""The time of our files in LiteRT, beside other converters' files and ONNX Runtime, in turns.

NAME.tflite beside NAME.onnx is the other converter's, with channels last; export_networks.py writes
litert-torch's there. --profile needs the package: pip install '.[check]'
"""

import argparse
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from common import COMMAND, loaded, medians_in_turns, run


def onnx_runtime(model: Path) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    feed = {slot.name: np.ones(slot.shape, np.float32) for slot in session.get_inputs()}
    return partial(session.run, None, feed)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--profile", action="store_true", help="time each operator too")
    parser.add_argument("--seconds", type=float, default=10, help="for each model")
    arguments = parser.parse_args()
    ratios = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "ours.tflite"), model.with_suffix(".tflite")
            run(COMMAND, model, "-o", ours, "--io-layout", "channels-last")
            tasks = {"ours": loaded(ours).invoke, "ONNX Runtime": onnx_runtime(model)}
            tasks |= {"the other file": loaded(theirs).invoke} if theirs.exists() else {}
            times = medians_in_turns(tasks, 5, arguments.seconds)
            own = times.pop("ours")
            others = "".join(
                f", {name} {time / own:.2f} times that" for name, time in times.items()
            )
            print(f"{model.stem}: {1000 * own:.1f} ms{others}", flush=True)
            ratios += [times["the other file"] / own] if theirs.exists() else []
            if arguments.profile:
                print_profile(ours)
    if ratios:
        print(f"geometric mean of the other files: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
