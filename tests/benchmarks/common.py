"""Models, timing and process helpers that the benchmarks share."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Array = NDArray[Any]
COMMAND = os.environ.get("ONNX2LITE", str(Path(__file__).parents[2] / "build" / "onnx2lite"))


def medians_in_turns(
    tasks: Mapping[str, Callable[[], object]], rounds: int, seconds: float = 0
) -> dict[str, float]:
    """Seconds for each task. They take turns, so that a busy machine slows all alike.

    The order changes, since each finds the caches as the one before has left them.
    """
    draw = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in tasks}
    deadline = time.perf_counter() + seconds
    while min(map(len, times.values())) < rounds or time.perf_counter() < deadline:
        for name, task in draw.sample(list(tasks.items()), len(tasks)):
            start = time.perf_counter()
            task()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def run(*command: object, cwd: Path | None = None) -> None:
    subprocess.run([str(word) for word in command], check=True, capture_output=True, cwd=cwd)


def peak_bytes(*command: object) -> int:
    """Through GNU time, since a child of this process would start with our own peak."""
    words = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    return 1024 * int(subprocess.run(words, check=True, capture_output=True).stderr.split()[-1])


def pins(inputs: Mapping[str, Array]) -> list[str]:
    return [f"--shape={name}:{','.join(map(str, x.shape))}" for name, x in inputs.items()]


def loaded(
    path: Path, inputs: Sequence[Array] | None = None, keeps_tensors: bool = False, threads: int = 1
) -> Any:
    """An interpreter that has run once, on ones unless there are inputs."""
    resolver = (
        OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if keeps_tensors else OpResolverType.AUTO
    )
    interpreter = Interpreter(
        str(path),
        num_threads=threads,
        experimental_op_resolver_type=resolver,
        experimental_preserve_all_tensors=keeps_tensors,
    )
    slots = interpreter.get_input_details()
    arrays = inputs or [np.ones(slot["shape"], slot["dtype"]) for slot in slots]
    for slot, array in zip(slots, arrays, strict=True):
        interpreter.resize_tensor_input(slot["index"], array.shape)
    interpreter.allocate_tensors()
    for slot, array in zip(slots, arrays, strict=True):
        interpreter.set_tensor(slot["index"], array)
    interpreter.invoke()
    return interpreter


def first_output(interpreter: Any) -> Array:
    return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


def work_in_int8(steps: Sequence[Mapping[str, Any]]) -> int:
    """The multiply-accumulates of those steps of a report that have integer or hybrid kernels."""
    in_int8 = (s for s in steps if not s["reason"] or s["reason"].startswith("a hybrid kernel"))
    return sum(s["multiply_accumulates"] for s in in_int8)


def sqnr(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    a, b = (np.concatenate([np.ravel(x) for x in side]).astype("f8") for side in (actual, expected))
    return float(10 * np.log10(np.sum(b**2) / max(float(np.sum((a - b) ** 2)), 1e-30)))


class Network:
    """Builds a chain of ONNX nodes on one float input."""

    def __init__(self, shape: Sequence[int]) -> None:
        info = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        self.model = onnx.helper.make_model(
            onnx.GraphProto(name="main", input=[info]),
            opset_imports=[onnx.helper.make_opsetid("", 17)],
            ir_version=8,
        )

    def add(self, op_type: str, *operands: str | Array, **attributes: Any) -> str:
        graph, names = self.model.graph, []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"w{len(graph.initializer)}")
            if not isinstance(operand, str):
                graph.initializer.append(onnx.numpy_helper.from_array(operand, names[-1]))
        output = f"t{len(graph.node)}"
        graph.node.append(onnx.helper.make_node(op_type, names, [output], **attributes))
        return output

    def save(self, path: Path, output: str) -> Path:
        self.model.graph.output.append(
            onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        )
        path.write_bytes(self.model.SerializeToString())
        return path
