"""The peak RAM and the time of a float model's quantized exports, in LiteRT and in ONNX Runtime.

The model takes tokens, as Kokoro and a text encoder do. model_quantized.onnx beside it is measured
too. The other exports are made here.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic

from common import COMMAND, Array, loaded, medians_in_turns, peak_bytes, run

# A process of its own for each, which imports nothing else. The inputs are in the model's order.
IN_LITERT = """import sys, numpy
from ai_edge_litert.interpreter import Interpreter
lite, feed = Interpreter(sys.argv[1], num_threads=1), list(numpy.load(sys.argv[2]).values())
slots = [slot["index"] for slot in lite.get_input_details()]
for slot, x in zip(slots, feed): lite.resize_tensor_input(slot, x.shape)
lite.allocate_tensors()
for slot, x in zip(slots, feed): lite.set_tensor(slot, x)
lite.invoke()"""
IN_ONNX_RUNTIME = """import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2])))"""


def inputs_of(model: Path, tokens: int) -> dict[str, Array]:
    draw = np.random.default_rng(0)
    known: dict[str, Array] = {
        "input_ids": draw.integers(43, 100, (1, tokens)),
        "attention_mask": np.ones((1, tokens), np.int64),
        "token_type_ids": np.zeros((1, tokens), np.int64),
        "style": draw.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    return {x.name: known[x.name] for x in onnxruntime.InferenceSession(model).get_inputs()}


def weights_only(source: Path, path: Path) -> None:
    """Symmetric int8 behind a DequantizeLinear, with a scale for each output channel."""
    model = onnx.load(source)
    graph, axes = model.graph, {"MatMul": 1, "Conv": 0}
    axis_of = {node.input[1]: axes[node.op_type] for node in graph.node if node.op_type in axes}
    for tensor in [x for x in graph.initializer if x.name in axis_of]:
        name, axis, weights = tensor.name, axis_of[tensor.name], onnx.numpy_helper.to_array(tensor)
        others = tuple(k for k in range(weights.ndim) if k != axis)
        scales = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-9) / 127
        operands = [f"{name}_steps", f"{name}_scales"]
        steps = np.rint(weights / scales).astype(np.int8)
        tensor.CopyFrom(onnx.numpy_helper.from_array(steps, operands[0]))
        graph.initializer.append(onnx.numpy_helper.from_array(scales.ravel(), operands[1]))
        graph.node.insert(0, onnx.helper.make_node("DequantizeLinear", operands, [name], axis=axis))
    onnx.save(model, path)


DYNAMIC = partial(
    quantize_dynamic, weight_type=QuantType.QUInt8, extra_options={"DefaultTensorType": 1}
)
EXPORTS: dict[str, Callable[[Path, Path], None]] = {
    "dynamic, uint8": DYNAMIC,
    "dynamic, uint8 per channel": partial(DYNAMIC, per_channel=True),
    "weights only, int8": weights_only,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("flags", nargs="*", help="for the command, after --")
    arguments = parser.parse_intermixed_args()
    feed = inputs_of(arguments.model, arguments.tokens)
    models = {"float": arguments.model}
    if (published := arguments.model.with_name("model_quantized.onnx")).exists():
        models["published"] = published
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.npz")
        np.savez(inputs, allow_pickle=False, **feed)
        for name, export in EXPORTS.items():
            models[name] = Path(folder, f"{name}.onnx")
            export(arguments.model, models[name])
        files = {name: Path(folder, f"{name}.tflite") for name in models}
        for name, model in models.items():
            run(COMMAND, model, "-o", files[name], "--no-self-check", *arguments.flags)
        tasks = {name: loaded(file, list(feed.values())).invoke for name, file in files.items()}
        times = medians_in_turns(tasks, 5, 5)
        for name, model in models.items():
            ours = peak_bytes(sys.executable, "-c", IN_LITERT, files[name], inputs)
            theirs = peak_bytes(sys.executable, "-c", IN_ONNX_RUNTIME, model, inputs)
            print(
                f"{name}: {ours / 1e6:.0f} MB, ONNX Runtime {theirs / 1e6:.0f} MB; "
                f"{times[name] / times['float']:.2f} of the float file's time"
            )


if __name__ == "__main__":
    main()
