"""The time and memory of quantizing a seeded float16 decoder of a billion weights, and of a tenth.

Further flags, such as --threads 1, go to the command.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx

from common import COMMAND, Array

HALF, FLOAT, INT64 = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
HEAD_SIZE, KEY_HEADS, POSITIONS = 64, 8, 4096
CASES = {
    "int4": ("out.tflite", "--quantize=int4"),
    "int4, --kv-cache": ("out.tflite", "--quantize=int4", "--kv-cache=1024"),
    "int4, .litertlm": ("out.litertlm", "--quantize=int4"),
    "dynamic, .litertlm": ("out.litertlm", "--quantize=dynamic"),
    "float16, .litertlm": ("out.litertlm", "--quantize=float16"),
}


@dataclass
class Sizes:
    vocabulary: int
    width: int
    hidden: int
    layers: int


SMALL, LARGE = Sizes(32_000, 1024, 4096, 5), Sizes(128_000, 2048, 8192, 13)


class Decoder:
    """Llama's layers, with the operators of ONNX Runtime's builder. A head that is tied is a
    transposed copy of the embedding, as exporters write it."""

    def __init__(self, sizes: Sizes, is_tied: bool, data: BinaryIO | None) -> None:
        self.sizes, self.data, self.weight_count = sizes, data, 0
        self.generator = np.random.default_rng(0)
        self.pool = (0.02 * self.generator.standard_normal(1 << 24, np.float32)).astype(np.float16)
        opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
        self.model = onnx.helper.make_model(
            onnx.GraphProto(name="main"), opset_imports=opsets, ir_version=10
        )
        tokens = self.input("input_ids", INT64, "batch_size", "sequence_length")
        mask = self.input("attention_mask", INT64, "batch_size", "total_sequence_length")
        one = np.array([1])
        lengths = self.add("Sub", self.add("ReduceSum", mask, one), one)
        total = self.add("Gather", self.add("Shape", mask), np.array(1))
        angles = np.outer(np.arange(POSITIONS), 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2))
        self.positions = [self.add("Cast", x, to=onnx.TensorProto.INT32) for x in (lengths, total)]
        self.positions += [self.constant(f(angles).astype(np.float16)) for f in (np.cos, np.sin)]
        table = self.weights(sizes.vocabulary, sizes.width)
        x = self.add("Gather", table, tokens)
        for layer in range(sizes.layers):
            x = self.add("Add", x, self.attention(self.norm(x), layer))
            x = self.add("Add", x, self.feed_forward(self.norm(x)))
        head = table.T if is_tied else self.weights(sizes.width, sizes.vocabulary)
        self.output("logits", self.add("MatMul", self.norm(x), head))

    def weights(self, *shape: int) -> Array:
        """Drawing a billion numbers takes long, so each matrix repeats a different run of a few."""
        self.weight_count += int(np.prod(shape))
        return np.resize(self.pool[self.generator.integers(1, 1 << 23) :], shape)

    def constant(self, array: Array) -> str:
        initializers = self.model.graph.initializer
        tensor = initializers.add(name=f"w{len(initializers)}", dims=array.shape)
        tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        if self.data and array.size > 1024:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": "weights", "offset": self.data.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self.data.write(array.tobytes())
        else:
            tensor.raw_data = array.tobytes()
        return str(tensor.name)

    def input(self, name: str, element_type: int, *shape: int | str) -> str:
        self.model.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, shape))
        return name

    def output(self, name: str, x: str) -> None:
        self.model.graph.node.append(onnx.helper.make_node("Identity", [x], [name]))
        self.model.graph.output.append(onnx.helper.make_tensor_value_info(name, HALF, None))

    def add(self, op_type: str, *operands: str | Array, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        output = f"t{len(self.model.graph.node)}"
        self.model.graph.node.append(onnx.helper.make_node(op_type, names, [output], **attributes))
        return output

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self.add("MatMul", x, self.weights(inputs, outputs))

    def norm(self, x: str) -> str:
        gain = 1 + 8 * self.weights(self.sizes.width)
        return self.add("SimplifiedLayerNormalization", x, gain, epsilon=1e-5, stash_type=FLOAT)

    def attention(self, x: str, layer: int) -> str:
        width, kinds = self.sizes.width, ("key", "value")
        parts = [self.dense(x, width, size) for size in (width, *[KEY_HEADS * HEAD_SIZE] * 2)]
        shape = "batch_size", KEY_HEADS, "past_sequence_length", HEAD_SIZE
        pasts = [self.input(f"past_key_values.{layer}.{kind}", HALF, *shape) for kind in kinds]
        y = self.add(
            "GroupQueryAttention",
            *(*parts, *pasts, *self.positions),
            domain="com.microsoft",
            num_heads=width // HEAD_SIZE,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
        )
        self.model.graph.node[-1].output.extend(y + kind for kind in kinds)
        for kind in kinds:
            self.output(f"present.{layer}.{kind}", y + kind)
        return self.dense(y, width, width)

    def feed_forward(self, x: str) -> str:
        width, hidden = self.sizes.width, self.sizes.hidden
        gate, up = self.dense(x, width, hidden), self.dense(x, width, hidden)
        y = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.dense(y, hidden, width)


def export(folder: Path, sizes: Sizes, is_tied: bool, is_inside: bool = False) -> int:
    """Writes model.onnx with what a .litertlm file needs. Returns the number of weights."""
    folder.mkdir(exist_ok=True)
    with (folder / "weights").open("wb") as data:
        decoder = Decoder(sizes, is_tied, None if is_inside else data)
    (folder / "model.onnx").write_bytes(decoder.model.SerializeToString())
    vocabulary = {chr(32 + k): k for k in range(90)}
    files = {
        "tokenizer.json": {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}},
        "config.json": {"max_position_embeddings": POSITIONS, "eos_token_id": 2},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return decoder.weight_count


def cost(folder: Path, output: str, *flags: str) -> tuple[float, float, float]:
    """Seconds, processor seconds, and megabytes at the peak."""
    command = COMMAND, str(folder / "model.onnx"), "-o", str(folder / output), *flags
    words = ["/usr/bin/time", "-f", "%e %U %S %M", *command]
    done = subprocess.run(words, check=True, capture_output=True)
    (folder / output).unlink()
    seconds, user, system, kilobytes = map(float, done.stderr.split()[-4:])
    return seconds, user + system, kilobytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--untied", action="store_true", help="a head of its own")
    parser.add_argument("--inside", action="store_true", help="7 layers, in a file under 2 GB")
    arguments, flags = parser.parse_known_args()
    if arguments.inside:
        LARGE.layers = 7
    with tempfile.TemporaryDirectory() as name:
        folders = Path(name) / "small", Path(name) / "large"
        few, many = (
            export(folder, sizes, not arguments.untied, arguments.inside)
            for folder, sizes in zip(folders, (SMALL, LARGE), strict=True)
        )
        print(f"{many / 1e6:.0f} million weights, {many / few:.1f} times the small model's")
        print("file | seconds | processor seconds | peak MB | the same over the small model's")
        for case, words in CASES.items():
            small, large = (cost(folder, *words, *flags) for folder in folders)
            ratios = ", ".join(f"{a / b:.1f}" for a, b in zip(large, small, strict=True))
            print(case, *(f"{figure:.1f}" for figure in large), ratios, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
