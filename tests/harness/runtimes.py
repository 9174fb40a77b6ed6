"""Runs a written file in the real interpreters. Arrays come and go in ONNX's layout."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .tflite import dtype_of


def _laid_out(file, inputs):
    """The file's inputs in its own order, layout and width of integers."""
    arrays, moved = [], file.channels_last
    for name, tensor in file.inputs.items():
        array = np.asarray(inputs[name])
        if name in moved and array.ndim > 2:
            array = np.moveaxis(array, 1, -1)
        if (array.dtype, dtype_of(tensor)) == (np.int64, np.int32):
            array = array.astype(np.int32)
        arrays.append(np.array(array, order="C"))
    return arrays


def _by_name(file, arrays):
    moved = file.channels_last
    return {
        name: np.moveaxis(array, -1, 1) if name in moved and array.ndim > 2 else array
        for name, array in zip(file.outputs, arrays, strict=True)
    }


def run_litert(file, inputs, xnnpack=True):
    """The outputs by name. Open inputs are resized to fit."""
    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        model_content=file.data, num_threads=1, experimental_op_resolver_type=resolver
    )
    slots = list(zip(interpreter.get_input_details(), _laid_out(file, inputs), strict=True))
    for slot, array in slots:
        if tuple(slot["shape"]) != array.shape:
            interpreter.resize_tensor_input(slot["index"], array.shape, strict=True)
    interpreter.allocate_tensors()
    # The interpreter neither takes nor hands out an empty array.
    for slot, array in slots:
        if array.size:
            interpreter.set_tensor(slot["index"], array)
    interpreter.invoke()
    outputs = [
        np.empty(slot["shape"], slot["dtype"])
        if 0 in slot["shape"]
        else np.asarray(interpreter.get_tensor(slot["index"]))
        for slot in interpreter.get_output_details()
    ]
    return _by_name(file, outputs)


def run_micro(file, inputs, arena_size=64 << 20):
    """The outputs by name, from TFLite Micro."""
    from tflite_micro.python.tflite_micro import runtime  # Slow to load, and few tests need it.

    interpreter = runtime.Interpreter.from_bytes(file.data, arena_size=arena_size)
    for index, array in enumerate(_laid_out(file, inputs)):
        interpreter.set_input(array, index)
    interpreter.invoke()
    return _by_name(file, [interpreter.get_output(k) for k in range(len(file.outputs))])
