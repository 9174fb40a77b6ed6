"""The time and memory of whole conversions, beside cp and beside smaller graphs.

Further flags, such as --no-self-check, go to the command.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from common import COMMAND, Network, first_output, loaded, medians_in_turns, peak_bytes, run, sqnr

GENERATOR = np.random.default_rng(0)


def heavy(path: Path) -> Path:
    """About 400 MB of weights, all of which must be permuted."""
    net, x = Network([1, 1024, 4, 4]), "x"
    for _ in range(6):
        x = net.add("Conv", x, GENERATOR.random((1024, 1024, 3, 3), np.float32), pads=[1] * 4)
    x = net.add("Flatten", x)
    for rows in (16384, 2048, 2048, 2048):
        x = net.add("Relu", net.add("MatMul", x, GENERATOR.random((rows, 2048), np.float32)))
    return net.save(path, x)


def long(path: Path, nodes: int) -> Path:
    net, x = Network([1, 4, 8, 8]), "x"
    for _ in range(nodes // 5):
        y = net.add("Relu", net.add("Conv", x, GENERATOR.random((4, 4, 1, 1), np.float32)))
        x = net.add("Add", x, net.add("Mul", y, net.add("Sigmoid", y)))
    return net.save(path, x)


def over_2_gb(folder: Path, flags: list[str]) -> None:
    size, net, x = 8192, Network([1, 8192]), "x"
    vector = expected = GENERATOR.standard_normal((1, size), np.float32)
    with (folder / "weights").open("wb") as file:
        for k in range(10):
            weights = GENERATOR.standard_normal((size, size), np.float32) / np.float32(90)
            tensor = net.model.graph.initializer.add(
                name=f"big{k}",
                data_type=onnx.TensorProto.FLOAT,
                dims=weights.shape,
                data_location=onnx.TensorProto.EXTERNAL,
            )
            tensor.external_data.add(key="location", value="weights")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            weights.tofile(file)
            x, expected = net.add("MatMul", x, tensor.name), expected @ weights
        total = file.tell()
    peak = peak_bytes(COMMAND, net.save(folder / "big.onnx", x), *flags)
    decibels = sqnr([first_output(loaded(folder / "big.tflite", [vector]))], [expected])
    print(f"{total / 1e9:.2f} GB: peak memory {peak / total:.2f} of it; SQNR {decibels:.0f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--over-2-gb", action="store_true", help="also a model of 2.7 GB")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.over_2_gb:
            over_2_gb(folder, flags)
        digits = Path(__file__).parents[2] / "examples" / "digits" / "digits.onnx"
        for model in (digits, heavy(folder / "heavy.onnx")):
            convert = (COMMAND, model, "-o", folder / "out", *flags)
            times = medians_in_turns(
                {
                    "ours": partial(run, *convert),
                    "cp": partial(run, "cp", "--reflink=never", model, folder / "copy"),
                },
                7,
            )
            size, ratio = model.stat().st_size, times["ours"] / times["cp"]
            print(
                f"{size:,} bytes: {1000 * times['ours']:.1f} ms, {ratio:.2f} times cp; "
                f"peak memory {peak_bytes(*convert):,} bytes"
            )
        graphs = {
            f"{n:,}": (COMMAND, long(folder / f"{n}.onnx", n), *flags) for n in (10_000, 100_000)
        }
        short, longer = medians_in_turns(
            {n: partial(run, *c) for n, c in graphs.items()}, 5
        ).values()
        small, large = (peak_bytes(*command) for command in graphs.values())
        print(
            f"100,000 nodes: {longer:.2f} s, {large / 1e6:.0f} MB; "
            f"{longer / short:.1f} and {large / small:.1f} times 10,000 nodes"
        )


if __name__ == "__main__":
    main()
