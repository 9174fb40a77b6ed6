"""A TFLite file on LiteRT's GPU accelerator, in float32."""

import tempfile
from pathlib import Path

import numpy as np

from .findings import CheckError
from .lite import LiteFile, Tensors


def run_on_gpu(file: LiteFile, inputs: Tensors) -> Tensors:
    try:
        return _run(file, inputs)
    except (ImportError, RuntimeError) as error:
        raise CheckError(f"the GPU accelerator does not run here: {error}") from None


def _run(file: LiteFile, inputs: Tensors) -> Tensors:
    from ai_edge_litert import compiled_model

    devices = compiled_model.HardwareAccelerator
    precision = compiled_model.GpuOptions(enforce_f32=True)
    options = compiled_model.Options(devices.GPU | devices.CPU, gpu_options=precision)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(file.data)
        model = compiled_model.CompiledModel.from_file(str(path), options=options)
    given, results = model.create_input_buffers(0), model.create_output_buffers(0)
    # As bytes, since the buffers lack some types.
    for buffer, index in zip(given, file.inputs, strict=True):
        buffer.write(inputs[index].reshape(-1).view(np.int8))
    model.run_by_index(0, given, results)
    outputs = {}
    for buffer, index in zip(results, file.outputs, strict=True):
        array = np.empty(file.shape(index), file.dtype(index))
        outputs[index] = buffer.read(array.nbytes, np.int8).view(array.dtype).reshape(array.shape)
    return outputs
