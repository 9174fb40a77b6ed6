"""The ONNX model in ONNX Runtime, as written, with its inner values in reach."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from .findings import Arrays, CheckError
from .saturation import without_saturation


class Reference:
    def __init__(self, path: Path) -> None:
        try:
            self.model = without_saturation(onnx.load(path, "protobuf", load_external_data=False))
        except DecodeError:
            raise CheckError(f"{path} is no ONNX model") from None
        self.folder = path.resolve().parent
        graph = self.model.graph
        stored = {tensor.name for tensor in graph.initializer}
        self.inputs = [info for info in graph.input if info.name not in stored]
        self.computed = {name for node in graph.node for name in node.output}

    def run(self, inputs: Arrays, names: Iterable[str]) -> Arrays:
        """Those of the named values that the main graph has."""
        wanted = [name for name in dict.fromkeys(names) if name in self.computed]
        model = self._copy()
        known = {output.name for output in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in wanted if n not in known)
        return inputs | run_session(self._session(model), inputs)

    def disturbable(self, names: Iterable[str]) -> Any:
        """A session in which each named float value has an input NAME/error added to it."""
        model, chosen = self._copy(), set(names)
        nodes = []
        for node in model.graph.node:
            nodes.append(node)
            for k, name in enumerate(node.output):
                if name in chosen:
                    node.output[k], error = f"{name}/exact", f"{name}/error"
                    nodes.append(onnx.helper.make_node("Add", [node.output[k], error], [name]))
                    info = onnx.helper.make_tensor_value_info(error, onnx.TensorProto.FLOAT, None)
                    model.graph.input.append(info)
        edited = onnx.GraphProto(node=nodes)
        del model.graph.node[:]
        model.graph.node.extend(edited.node)
        return self._session(model)

    def _copy(self) -> onnx.ModelProto:
        """Without declared shapes, which may be stale or overridden by a flag."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        del model.graph.value_info[:]
        names = {info.name for info in self.inputs}
        for info in [*model.graph.output, *(i for i in model.graph.input if i.name in names)]:
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
        return model

    def _session(self, model: onnx.ModelProto) -> Any:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self.folder)
        )
        try:
            return onnxruntime.InferenceSession(model.SerializeToString(), options)
        except Exception as error:  # Its exceptions share no base.
            raise CheckError(f"ONNX Runtime cannot load the model: {error}") from None


def run_session(session: Any, inputs: Arrays) -> Arrays:
    try:
        values = session.run(None, inputs)
    except Exception as error:
        raise CheckError(f"ONNX Runtime cannot run these inputs: {error}") from None
    pairs = zip(session.get_outputs(), values, strict=True)
    return {output.name: value for output, value in pairs if isinstance(value, np.ndarray)}
