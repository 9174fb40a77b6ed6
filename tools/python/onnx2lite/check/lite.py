"""A TFLite file in LiteRT: whole, with each operator fed from outside, or one operator alone."""

import copy
import time
from collections.abc import Iterable, Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .findings import Array, CheckError

_TYPE_NAMES = {code: name.lower() for name, code in vars(schema.TensorType).items()}
Tensors = dict[int, Array]


class LiteFile:
    def __init__(self, data: bytes) -> None:
        if data[4:8] != b"TFL3":
            raise CheckError("the file to check is no TFLite model")
        self.data = data
        self.model = schema.ModelT.InitFromPackedBuf(data, 0)
        self.graph = self.model.subgraphs[0]
        self.inputs = [int(k) for k in ([] if self.graph.inputs is None else self.graph.inputs)]
        self.outputs = [int(k) for k in self.graph.outputs]
        self.moved: list[str] = []
        for entry in self.model.metadata or []:
            if entry.name == b"onnx2lite.channels_last":
                self.moved = bytes(self.model.buffers[entry.buffer].data).decode().split("\0")

    def further_signatures(self) -> dict[str, "LiteFile"]:
        """Each signature but the first, as the main subgraph of a file of its own."""
        files = {}
        for signature in (self.model.signatureDefs or [])[1:]:
            model, index = copy.copy(self.model), signature.subgraphIndex
            graphs = model.subgraphs = list(model.subgraphs)
            graphs[0], graphs[index], model.signatureDefs = graphs[index], graphs[0], []
            files[bytes(signature.signatureKey).decode(errors="replace")] = LiteFile(_pack(model))
        return files

    def name(self, index: int) -> str:
        return bytes(self.graph.tensors[index].name or b"").decode(errors="replace")

    def dtype(self, index: int) -> str:
        return str(_TYPE_NAMES[self.graph.tensors[index].type])

    def shape(self, index: int) -> list[int]:
        shape = self.graph.tensors[index].shape
        return [] if shape is None else [int(size) for size in shape]

    def quantization(self, index: int) -> tuple[float, int]:
        """The scale, 0 if there is none, and the zero point."""
        given = self.graph.tensors[index].quantization
        if given is None or given.scale is None or len(given.scale) == 0:
            return 0, 0
        return float(given.scale[0]), int(given.zeroPoint[0])

    def stored_bytes(self, index: int) -> int:
        data = self.model.buffers[self.graph.tensors[index].buffer].data if index >= 0 else None
        return 0 if data is None else len(data)

    def encode(self, index: int, values: Array) -> Array:
        """Reals as the tensor holds them. Integers of its own type stay as they are."""
        scale, zero_point = self.quantization(index)
        if scale and values.dtype.kind == "f":
            limits = np.iinfo(self.dtype(index))
            values = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
        elif scale and values.dtype.itemsize == 1 and values.dtype != self.dtype(index):
            values = values.view(np.uint8) ^ np.uint8(128)
        return np.array(values, order="C").astype(self.dtype(index))

    def decode(self, index: int, values: Array) -> Array:
        scale, zero_point = self.quantization(index)
        return (values.astype(np.float64) - zero_point) * scale if scale else values

    def run(self, inputs: Tensors, wanted: Iterable[int], *, inner: bool = False) -> Tensors:
        return _read(_invoke(self.data, inputs, inner), wanted)

    def run_apart(self, inputs: Tensors, fed: Mapping[int, Array]) -> Tensors:
        """What each tensor of `fed` comes out as when every operator reads those of `fed`."""
        graph = copy.copy(self.graph)
        graph.tensors = [*graph.tensors, *(graph.tensors[k] for k in fed)]
        copies = {k: len(self.graph.tensors) + i for i, k in enumerate(fed)}
        graph.operators = [copy.copy(operator) for operator in graph.operators]
        for operator in graph.operators:
            operator.inputs = [copies.get(int(k), int(k)) for k in operator.inputs]
        graph.inputs = [*self.inputs, *copies.values()]
        every_input = inputs | {copies[k]: values for k, values in fed.items()}
        return _read(_invoke(self._packed(graph, []), every_input, True), fed)

    def microseconds(self, position: int, values: Tensors) -> float | None:
        """The time of one operator as a model of its own, with XNNPACK."""
        operator, graph = copy.copy(self.graph.operators[position]), copy.copy(self.graph)
        used = list(dict.fromkeys(int(k) for k in [*operator.inputs, *operator.outputs] if k >= 0))
        live = [used.index(k) for k in set(operator.inputs) if k in values]
        graph.tensors = [self.graph.tensors[k] for k in used]
        operator.inputs = [used.index(k) if k >= 0 else -1 for k in operator.inputs]
        operator.outputs = [used.index(k) for k in operator.outputs]
        graph.operators, graph.inputs, graph.outputs = [operator], live, operator.outputs
        dropped = [t.buffer for k, t in enumerate(self.graph.tensors) if k not in used]
        kept = {t.buffer for g in [graph, *self.model.subgraphs[1:]] for t in g.tensors}
        try:
            data = self._packed(graph, set(dropped) - kept)
            interpreter = _invoke(data, {k: values[used[k]] for k in live}, False)
        except CheckError:
            return None
        times = []
        for _ in range(3):
            start = time.perf_counter()
            interpreter.invoke()
            times.append(1e6 * (time.perf_counter() - start))
        return min(times)

    def _packed(self, graph: Any, emptied: Iterable[int]) -> bytes:
        model = copy.copy(self.model)
        model.subgraphs, model.signatureDefs = [graph, *model.subgraphs[1:]], []
        model.buffers = list(model.buffers)
        for index in emptied:
            model.buffers[index] = schema.BufferT()
        return _pack(model)


def _pack(model: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _invoke(data: bytes, inputs: Tensors, inner: bool) -> Any:
    """Only the builtin kernels keep the inner tensors."""
    try:
        interpreter = Interpreter(
            model_content=data,
            experimental_op_resolver_type=(
                OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if inner else OpResolverType.AUTO
            ),
            experimental_preserve_all_tensors=inner,
        )
        for slot in interpreter.get_input_details():
            if tuple(slot["shape"]) != inputs[slot["index"]].shape:
                interpreter.resize_tensor_input(slot["index"], inputs[slot["index"]].shape)
        interpreter.allocate_tensors()
        for index, values in inputs.items():
            if values.size:
                interpreter.set_tensor(index, values)
        interpreter.invoke()
    except (RuntimeError, ValueError) as error:
        raise CheckError(f"LiteRT cannot run the file: {error}") from None
    return interpreter


def _read(interpreter: Any, wanted: Iterable[int]) -> Tensors:
    def read(index: int) -> Array:
        try:
            return np.asarray(interpreter.get_tensor(index))
        except ValueError:  # It does not hand out an empty tensor.
            return np.zeros(0)

    return {index: read(index) for index in wanted}
