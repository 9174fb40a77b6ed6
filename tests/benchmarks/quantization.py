"""Our int8 files against ONNX Runtime's quantize_static, on the same calibration data.

With no models it builds timm/resnet18.a1_in1k from Hugging Face (pip install huggingface_hub
safetensors). The images are crops of scikit-learn's two photographs (pip install pillow).
"""

import argparse
import logging
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
import onnxruntime
from onnxruntime import quantization
from PIL import Image
from sklearn.datasets import load_sample_images

from common import COMMAND, Array, Network, loaded, medians_in_turns, pins, run, sqnr


def resnet18(path: Path) -> Path:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    net = Network([1, 3, 224, 224])

    def layer(x: str, conv: str, norm: str, stride: int) -> str:
        weights = stored[f"{conv}.weight"]
        factor = stored[f"{norm}.weight"] / np.sqrt(
            stored[f"{norm}.running_var"] + np.float32(1e-5)
        )
        bias = stored[f"{norm}.bias"] - stored[f"{norm}.running_mean"] * factor
        return net.add(
            "Conv",
            x,
            weights * factor[:, None, None, None],
            bias,
            strides=[stride] * 2,
            pads=[weights.shape[2] // 2] * 4,
        )

    x = net.add(
        "MaxPool",
        net.add("Relu", layer("x", "conv1", "bn1", 2)),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
    )
    for block in (f"layer{stage}.{k}" for stage in range(1, 5) for k in range(2)):
        shrinks = f"{block}.downsample.0.weight" in stored
        y = net.add("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        skip = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = net.add("Relu", net.add("Add", layer(y, f"{block}.conv2", f"{block}.bn2", 1), skip))
    x = net.add("Flatten", net.add("GlobalAveragePool", x))
    return net.save(path, net.add("Gemm", x, stored["fc.weight"], stored["fc.bias"], transB=1))


def samples_for(info: onnx.ValueInfoProto, count: int, seed: int) -> Array:
    dims = info.type.tensor_type.shape.dim
    shape = [dim.dim_value or (128 if k else 1) for k, dim in enumerate(dims)]
    generator = np.random.default_rng(seed)
    if len(shape) != 4 or shape[1] != 3:
        return generator.standard_normal((count, *shape), np.float32)
    crops = []
    for photograph in load_sample_images().images * (count // 2):
        size = int(generator.integers(120, 420))
        top, left = generator.integers(0, 427 - size), generator.integers(0, 640 - size)
        crop = Image.fromarray(photograph[top : top + size, left : left + size])
        crops.append(np.asarray(crop.resize((shape[3], shape[2]))).transpose(2, 0, 1))
    return np.ascontiguousarray(
        (np.stack(crops)[:, None].repeat(shape[0], 1) - 115.0) / 58, np.float32
    )


class Reader:
    def __init__(self, feeds: list[dict[str, Array]]) -> None:
        self.get_next = partial(next, iter(feeds), None)


def session(path: Path) -> Any:
    """Unoptimized, so that no kernel that saturates takes the place of what the model says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def measure(model: Path, folder: Path, flags: list[str]) -> float:
    graph = onnx.load(model).graph
    infos = [i for i in graph.input if i.name not in {t.name for t in graph.initializer}]
    data, held_out = (
        {i.name: samples_for(i, 32, seed + 2 * k) for k, i in enumerate(infos)} for seed in (0, 1)
    )
    known, unseen = (
        [{name: x[k] for name, x in side.items()} for k in range(32)] for side in (data, held_out)
    )
    np.savez(folder / "data.npz", allow_pickle=False, **data)
    convert = (COMMAND, model, "-o", folder / "ours", *pins(known[0]))
    calibrated = ("--calibration", folder / "data.npz", *flags)
    sizes = []
    for mode in (
        [],
        ["--quantize", "float16"],
        ["--quantize", "dynamic"],
        ["--quantize", "int8", *calibrated],
    ):
        run(*convert, *mode)
        sizes.append((folder / "ours").stat().st_size)
    source = onnx.load(model)
    if source.opset_import[0].version < 13:  # Which it needs for scales per channel.
        source = onnx.version_converter.convert_version(source, 13)
    quantization.quantize_static(source, folder / "theirs.onnx", Reader(known), per_channel=True)
    exact, theirs = (
        [y for feed in unseen for y in s.run(None, feed)]
        for s in map(session, (model, folder / "theirs.onnx"))
    )
    ours = []
    for feed in unseen:
        interpreter = loaded(folder / "ours", list(feed.values()))
        ours += [interpreter.get_tensor(slot["index"]) for slot in interpreter.get_output_details()]
    fast = onnxruntime.InferenceSession(model)
    times = medians_in_turns(
        {
            "ours": partial(run, *convert, *mode),
            "theirs": lambda: [fast.run(None, f) for f in known],
        },
        1,
    )
    shares = "".join(f"{size / sizes[0]:9.2f}" for size in sizes[1:])
    print(
        f"{model.stem:24}{sqnr(ours, exact):8.1f}{sqnr(theirs, exact):8.1f}{shares}"
        f"{times['ours'] / times['theirs']:13.1f}",
        flush=True,
    )
    return sqnr(ours, exact) - sqnr(theirs, exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to onnx2lite.")
    parser.add_argument("models", nargs="*", type=Path)
    arguments, flags = parser.parse_known_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    print(
        f"{'SQNR in dB':24}{'ours':>8}{'ORT':>8}{'float16':>9}"
        f"{'dynamic':>9}{'int8':>9}{'time / ORT':>13}"
    )
    with tempfile.TemporaryDirectory() as name:
        models = arguments.models or [resnet18(Path(name, "resnet18.onnx"))]
        gains = [measure(model, Path(name), flags) for model in models]
    print(f"ours less ORT's: mean {statistics.mean(gains):+.1f} dB, least {min(gains):+.1f} dB")


if __name__ == "__main__":
    main()
