"""Our files and conversions against onnx2tf's, in turns. Both get channels-last inputs."""

import argparse
import math
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import onnx

from common import COMMAND, loaded, medians_in_turns, run


def transposed_elements(path: Path) -> int:
    """As the file runs: onnx2tf stores placeholders for many shapes."""
    interpreter = loaded(path, keeps_tensors=True)
    transposes = [op for op in interpreter._get_ops_details() if op["op_name"] == "TRANSPOSE"]
    return sum(math.prod(interpreter.get_tensor(op["outputs"][0]).shape) for op in transposes)


def compare(model: Path, shapes: list[str], peer: str, folder: Path) -> tuple[float, float]:
    for file in model.parent.glob(model.name + "*"):  # onnx2tf rewrites its input.
        shutil.copy(file, folder)
    names = {info.name for info in onnx.load(model, load_external_data=False).graph.input}
    shapes = [shape for shape in shapes if shape.rpartition(":")[0] in names]
    ours = [
        COMMAND,
        model,
        "-o",
        folder / "ours",
        "--io-layout",
        "channels-last",
        *(f"--shape={s}" for s in shapes),
    ]
    theirs = [
        Path(shutil.which(peer) or peer).absolute(),
        "-i",
        folder / model.name,
        "-o",
        folder / "out",
        "-n",
        *(["-ois", *shapes] if shapes else []),
    ]
    # onnx2tf leaves files in its working folder.
    tasks = {"ours": lambda: run(*ours), "peer": lambda: run(*theirs, cwd=folder)}
    converting = medians_in_turns(tasks, 1)
    files = {"ours": folder / "ours", "peer": next((folder / "out").glob("*_float32.tflite"))}
    running = medians_in_turns({n: loaded(path).invoke for n, path in files.items()}, 5, seconds=1)
    moved = [transposed_elements(path) for path in files.values()]
    ratios = converting["peer"] / converting["ours"], running["peer"] / running["ours"]
    print(f"{model.stem:28}{ratios[0]:11.0f}{ratios[1]:9.2f}{moved[0]:12}{moved[1]:12}", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--shape", action="append", default=[], help="for models with that input")
    parser.add_argument("--onnx2tf", default="onnx2tf", help="its command")
    arguments = parser.parse_args()
    print(
        f"{'onnx2tf time / ours:':28}{'converting':>11}{'running':>9}"
        f"{'transposed':>12}{'by onnx2tf':>12}"
    )
    rows = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            try:
                rows.append(compare(model, arguments.shape, arguments.onnx2tf, Path(folder)))
            except (
                subprocess.CalledProcessError,
                RuntimeError,
                ValueError,
                StopIteration,
            ) as error:
                print(f"{model.stem:28}no comparison: {str(error)[:80]}")
    print(
        "geometric means:",
        *(f"{statistics.geometric_mean(c):.2f}" for c in zip(*rows, strict=True)),
    )


if __name__ == "__main__":
    main()
