"""Runs a fuzzer, and holds the files that it writes against LiteRT.

In tests/, after scripts/sanitize.sh, with ONNX2LITE=../build-sanitized/onnx2lite:
python -m fuzz.campaign models|command FOLDER -max_total_time=3600
"""

import math
import multiprocessing
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

from fuzz.seeds import write_command_seeds, write_model_seeds
from harness import COMMAND

LOADED_SHARE = 8
MOST_ELEMENTS = 1 << 28
LONGEST_INPUT = {"models": 200_000, "command": 65536}


def verify(path):
    """LiteRT runs the FlatBuffers verifier first, and has words of its own for a failure there."""
    try:
        return Interpreter(model_content=path.read_bytes())
    except UnicodeDecodeError:  # It has loaded, but Python cannot list such names.
        return None
    except ValueError as error:
        if path.suffix == ".litert" or "not a valid Flatbuffer" in str(error):
            raise
        return None


def _is_pinned(interpreter):
    """A mutated model with open sizes may work at none."""
    return all(-1 not in slot["shape_signature"] for slot in interpreter.get_input_details())


def _fits_in_memory(interpreter):
    shapes = [tensor["shape"].tolist() for tensor in interpreter.get_tensor_details()]
    return sum(map(math.prod, shapes)) <= MOST_ELEMENTS


def _inspect(paths, current, counts):
    """Deletes the files that are sound."""
    while current.value < len(paths):
        path = paths[current.value]
        interpreter = verify(path)
        counts[0] += 1
        is_drawn = path.suffix == ".litert" and int(path.stem) % LOADED_SHARE == 0
        if interpreter and is_drawn and _is_pinned(interpreter) and _fits_in_memory(interpreter):
            interpreter.allocate_tensors()
            counts[1] += 1
        path.unlink()
        current.value += 1


def drain(folder):
    """In another process, since a runtime may abort. Unsound files move to `faulty`."""
    context = multiprocessing.get_context("fork")
    paths = list((folder / "written").iterdir())
    current, counts = context.Value("i", 0), context.Array("i", 2)
    while current.value < len(paths):
        process = context.Process(target=_inspect, args=[paths, current, counts])
        process.start()
        process.join()
        if process.exitcode != 0:
            paths[current.value].rename(folder / "faulty" / paths[current.value].name)
            current.value += 1
    return Counter(verified=counts[0], loaded=counts[1])


def campaign(name, folder, flags):
    """The fuzzer's exit status, and counts of the files. Its output goes to `log`."""
    for part in ("corpus", "written", "faulty"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    if name == "models":
        write_model_seeds(folder)
    else:
        write_command_seeds(folder)
    fuzzer = COMMAND.parent / "tests" / f"fuzz_{name}"
    limits = ["-timeout=60", f"-max_len={LONGEST_INPUT[name]}"]
    counts = Counter()
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [fuzzer, *limits, *flags, "corpus"], cwd=folder, stdout=subprocess.DEVNULL, stderr=log
        ) as process,
    ):
        while process.poll() is None:
            time.sleep(1)
            counts += drain(folder)
    counts += drain(folder)
    counts["faulty"] = len(list((folder / "faulty").iterdir()))
    return process.returncode, counts


if __name__ == "__main__":
    status, counts = campaign(sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:])
    print(f"exit status {status};", ", ".join(f"{n} {what}" for what, n in counts.items()))
    sys.exit(status or counts["faulty"] > 0)
