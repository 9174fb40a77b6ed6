"""Our int8 files against those of ONNX Runtime's and Google's quantizers, on the same samples.

Each model takes one image. MODEL:MEAN:STD says how its pixels, from 0 to 255, are normalized. The
samples are crops of the photographs that scikit-image and scikit-learn ship (pip install
scikit-image), and the files are scored on other crops.
"""

import argparse
import json
import logging
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
import onnxruntime
from onnxruntime import quantization
from PIL import Image
from skimage import data as photographs
from sklearn.datasets import load_sample_images

from common import COMMAND, Array, loaded, medians_in_turns, run, sqnr, work_in_int8

COUNT = 32
MODES = ("float16", "dynamic", "int8", "int16x8")
GOOGLES_QUANTIZER = """
import sys, numpy
from ai_edge_quantizer import quantizer, recipe
model, samples, name, output = sys.argv[1:]
job = quantizer.Quantizer(model)
job.load_quantization_recipe(recipe.static_wi8_ai8())
feeds = [{name: image[None]} for image in numpy.load(samples)]
job.quantize(job.calibrate({"serving_default": feeds})).export_model(output)
"""


def crops(shape: list[int], seed: int) -> Array:
    names = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "retina")
    images = [*load_sample_images().images, *(getattr(photographs, name)() for name in names)]
    generator, samples = np.random.default_rng(seed), []
    for image in images * (COUNT // len(images)):
        size = int(generator.uniform(0.4, 1) * min(image.shape[:2]))
        top, left = (generator.integers(0, length - size + 1) for length in image.shape[:2])
        crop = Image.fromarray(image[top : top + size, left : left + size])
        samples.append(np.asarray(crop.resize((shape[3], shape[2]))).transpose(2, 0, 1))
    return np.ascontiguousarray(samples, np.float32)


def run_onnx(path: Path, images: Array) -> list[list[Array]]:
    """Unoptimized, so that no kernel that saturates takes the place of what the model says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return [session.run(None, {session.get_inputs()[0].name: image[None]}) for image in images]


def run_tflite(path: Path, images: Array) -> list[list[Array]]:
    def grid(slot: dict[str, Any]) -> tuple[float, int]:
        return slot["quantization"] if slot["quantization"][0] else (1, 0)

    interpreter, results = loaded(path), []
    (slot,) = interpreter.get_input_details()
    for image in images:
        steps = image[None] / grid(slot)[0] + grid(slot)[1]
        steps = steps if slot["dtype"] == np.float32 else steps.round().clip(-128, 127)
        interpreter.set_tensor(slot["index"], steps.astype(slot["dtype"]))
        interpreter.invoke()
        results.append(
            [
                (np.float32(interpreter.get_tensor(y["index"])) - grid(y)[1]) * grid(y)[0]
                for y in interpreter.get_output_details()
            ]
        )
    return [list(map(np.asarray, outputs)) for outputs in results]


class Contest:
    def __init__(self, argument: str, folder: Path) -> None:
        path, mean, deviation = argument.rsplit(":", 2)
        self.model, self.folder = Path(path), folder
        self.source = onnx.load(path)
        self.input = self.source.graph.input[0]
        shape = [dim.dim_value for dim in self.input.type.tensor_type.shape.dim]
        self.known, self.unseen = (
            (crops(shape, seed) - float(mean)) / float(deviation) for seed in (0, 1)
        )
        np.save(folder / "samples.npy", self.known)
        self.exact = run_onnx(self.model, self.unseen)

    def score(self, results: list[list[Array]]) -> float:
        """Of the worst output."""
        pairs = zip(zip(*results, strict=True), zip(*self.exact, strict=True), strict=True)
        return min(sqnr(actual, expected) for actual, expected in pairs)

    def ours(self, *flags: str) -> str:
        file, report = self.folder / "ours.tflite", self.folder / "report.json"
        start = time.perf_counter()
        samples = ("--quantize", "int8", "--calibration", self.folder / "samples.npy")
        run(COMMAND, self.model, "-o", file, "--report", report, *samples, *flags)
        seconds = time.perf_counter() - start
        result = json.loads(report.read_text())["result"]
        work = work_in_int8(result["steps"])
        return (
            f"{self.score(run_tflite(file, self.unseen)):.1f} dB, "
            f"reported {min(y.get('sqnr_db', 0) for y in result['outputs']):.1f} dB, "
            f"{work / result['multiply_accumulates']:.0%} in int8, {seconds:.1f} s"
        )

    def print_modes(self) -> None:
        """The size and the time of each mode's file, against float."""
        files = {mode: self.folder / f"{mode}.tflite" for mode in ("float", *MODES)}
        for mode, file in files.items():
            flags = [] if mode == "float" else ["--quantize", mode]
            flags += ["--calibration", str(self.folder / "samples.npy")] if "int" in mode else []
            run(COMMAND, self.model, "-o", file, "--io-layout", "channels-last", *flags)
        times = medians_in_turns({mode: loaded(file).invoke for mode, file in files.items()}, 5, 5)
        for mode in MODES:
            size = files[mode].stat().st_size / files["float"].stat().st_size
            print(f"  {mode}: size {size:.2f}, time {times[mode] / times['float']:.2f}", flush=True)

    def onnx_runtime(self) -> float:
        source, file = self.source, self.folder / "theirs.onnx"
        if source.opset_import[0].version < 13:  # Which it needs for scales per channel.
            source = onnx.version_converter.convert_version(source, 13)
        feeds = ({self.input.name: image[None]} for image in self.known)
        reader = argparse.Namespace(get_next=partial(next, feeds, None))
        quantization.quantize_static(source, file, reader, per_channel=True)
        return self.score(run_onnx(file, self.unseen))

    def google(self, python: Path) -> float:
        """It quantizes our float file."""
        floats, file = self.folder / "float.tflite", self.folder / "google.tflite"
        run(COMMAND, self.model, "-o", floats)
        samples = self.folder / "samples.npy"
        run(python, "-c", GOOGLES_QUANTIZER, floats, samples, self.input.name, file)
        return self.score(run_tflite(file, self.unseen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to onnx2lite.")
    parser.add_argument("models", nargs="+", metavar="MODEL:MEAN:STD")
    parser.add_argument("--peers", type=Path, help="a Python that has ai-edge-quantizer")
    parser.add_argument("--modes", action="store_true", help="time every --quantize mode too")
    arguments, flags = parser.parse_known_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    for argument in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(argument, Path(folder))
            print(f"{contest.model.stem}: {contest.ours(*flags)}", flush=True)
            if arguments.modes:
                contest.print_modes()
            if arguments.peers:
                print(f"  ONNX Runtime: {contest.onnx_runtime():.1f} dB", flush=True)
                print(f"  ai-edge-quantizer: {contest.google(arguments.peers):.1f} dB", flush=True)


if __name__ == "__main__":
    main()
