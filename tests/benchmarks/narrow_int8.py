"""Narrow Res2Nets in int8 beside their float files, on one thread.

They have the layers of timm's Res2Net, with two blocks in a stage and seeded weights.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, quantize_static

from common import COMMAND, Array, Network, loaded, medians_in_turns, run

IMAGES = np.random.default_rng(0).normal(size=(4, 3, 224, 224)).astype(np.float32)
SPLITS = 4
# The channels of a split and of a block's result, in the first stage. Each stage doubles them.
WIDTHS = ((4, 64), (13, 128), (26, 256))


class Res2Net(Network):
    def __init__(self) -> None:
        super().__init__((1, *IMAGES.shape[1:]))
        self.draw = np.random.default_rng(0)

    def conv(self, x: str, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> str:
        weights = self.draw.normal(size=(outputs, inputs, kernel, kernel)) / kernel / inputs**0.5
        operands = (np.asarray(a, np.float32) for a in (weights, self.draw.random(outputs) / 8))
        return self.add("Conv", x, *operands, strides=[stride] * 2, pads=[kernel // 2] * 4)

    def pool(self, op_type: str, x: str, stride: int, **attributes: int) -> str:
        window = {"kernel_shape": [3, 3], "strides": [stride] * 2, "pads": [1] * 4}
        return self.add(op_type, x, **window, **attributes)

    def block(self, x: str, inputs: int, width: int, outputs: int, stride: int, first: bool) -> str:
        narrow = self.add("Relu", self.conv(x, inputs, SPLITS * width))
        self.add("Split", narrow, axis=1)
        names = self.model.graph.node[-1].output
        names.extend(f"{names[0]}_{k}" for k in range(1, SPLITS))
        *splits, last = names
        parts: list[str] = []
        for split in splits:
            operand = split if first or not parts else self.add("Add", parts[-1], split)
            parts.append(self.add("Relu", self.conv(operand, width, width, 3, stride)))
        parts.append(self.pool("AveragePool", last, stride, count_include_pad=1) if first else last)
        y = self.conv(self.add("Concat", *parts, axis=1), SPLITS * width, outputs)
        shortcut = self.conv(x, inputs, outputs, 1, stride) if first else x
        return self.add("Relu", self.add("Add", y, shortcut))

    def write(self, path: Path, width: int, outputs: int) -> Path:
        x, inputs = self.pool("MaxPool", self.add("Relu", self.conv("x", 3, 64, 7, 2)), 2), 64
        for stride in (1, 2, 2, 2):
            x = self.block(x, inputs, width, outputs, stride, first=True)
            x = self.block(x, outputs, width, outputs, 1, first=False)
            inputs, width, outputs = outputs, 2 * width, 2 * outputs
        return self.save(path, self.add("GlobalAveragePool", x))


class Images(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.left = iter(IMAGES[:, None])

    def get_next(self) -> dict[str, Array] | None:
        image = next(self.left, None)
        return None if image is None else {"x": image}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each network")
    seconds = parser.parse_args().seconds
    for width, outputs in WIDTHS:
        with tempfile.TemporaryDirectory() as folder:
            model = Res2Net().write(Path(folder, "float.onnx"), width, outputs)
            qdq, samples = Path(folder, "qdq.onnx"), Path(folder, "samples.npy")
            quantize_static(model, qdq, Images(), per_channel=True)
            np.save(samples, IMAGES)
            calibrated = ("--quantize=int8", f"--calibration={samples}", "--target-sqnr=0")
            jobs = {"float": (model,), "QDQ": (qdq,), "--quantize int8": (model, *calibrated)}
            tasks = {}
            for name, job in jobs.items():
                file = Path(folder, f"{name}.tflite")
                run(COMMAND, *job, "-o", file, "--io-layout=channels-last", "--no-self-check")
                tasks[name] = loaded(file).invoke
            times = medians_in_turns(tasks, 5, seconds)
        floats = times.pop("float")
        ratios = ", ".join(f"{name} {time / floats:.2f} times that" for name, time in times.items())
        print(f"splits of {width}: {1000 * floats:.1f} ms in float, {ratios}", flush=True)


if __name__ == "__main__":
    main()
