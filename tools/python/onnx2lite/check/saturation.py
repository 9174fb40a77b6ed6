"""x86 processors without VNNI saturate uint8 x int8 products in ONNX Runtime."""

import copy
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

# The operands of each integer product: {weights: their zero point}.
_WEIGHT_OPERANDS = {
    **dict.fromkeys(["ConvInteger", "MatMulInteger", "DynamicQuantizeMatMul"], {1: 3}),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QGemm"], {3: 5}),
    "MatMulIntegerToFloat": {1: 5},
    "DynamicQuantizeLSTM": {1: 9, 2: 11},
}


def without_saturation(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model with such weights as uint8, for which the kernels are exact."""
    model = copy.deepcopy(model)
    graph = model.graph
    int8 = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8 and not tensor.external_data
    }

    def unsigned(values: Any) -> str:
        name = f"unsigned_{len(graph.initializer)}"
        shifted = np.asarray(values.astype(np.int16) + 128, np.uint8)
        graph.initializer.append(numpy_helper.from_array(shifted, name))
        return name

    for node in graph.node:
        has_int8_activations = node.op_type[:1] == "Q" and any(n in int8 for n in node.input[2:3])
        operands = {} if has_int8_activations else _WEIGHT_OPERANDS.get(node.op_type, {})
        for weights, zero_point in operands.items():
            if node.input[weights] not in int8:
                continue
            node.input.extend([""] * (zero_point + 1 - len(node.input)))
            offset = int8.get(node.input[zero_point]) if node.input[zero_point] else np.int8(0)
            if offset is not None:
                node.input[weights] = unsigned(int8[node.input[weights]])
                node.input[zero_point] = unsigned(offset)
    return model
