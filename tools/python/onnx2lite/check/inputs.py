"""The inputs to check with: the user's, or seeded ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from .findings import Array, Arrays, CheckError
from .lite import LiteFile


def _dtype(info: onnx.ValueInfoProto) -> np.dtype[np.generic]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))


def pinned_values(infos: Sequence[onnx.ValueInfoProto], numbers: Mapping[str, float]) -> Arrays:
    """The inputs that --value makes constants."""
    return {
        info.name: np.full(
            [1] * len(info.type.tensor_type.shape.dim), numbers[info.name], _dtype(info)
        )
        for info in infos
        if info.name in numbers
    }


def batches_of(file: LiteFile) -> dict[str, int]:
    """Axis 0 of the inputs on which it is fixed."""
    batches = {}
    for index in file.inputs:
        signature = file.graph.tensors[index].shapeSignature
        if file.shape(index) and (signature is None or signature[0] >= 0):
            batches[file.name(index)] = file.shape(index)[0]
    return batches


def load(path: Path, infos: Sequence[onnx.ValueInfoProto], batches: Mapping[str, int]) -> Arrays:
    """The first sample, if the file holds more than the model takes, or than `batches` pins."""
    try:
        data = np.load(path)
    except ValueError:
        raise CheckError(f"{path} is no .npy or .npz file of numbers") from None
    arrays = {"": data} if isinstance(data, np.ndarray) else dict(data)
    inputs = {}
    for info in infos:
        is_only = len(infos) == len(arrays) == 1
        array = next(iter(arrays.values())) if is_only else arrays.get(info.name)
        if array is None:
            raise CheckError(f"{path} has no array named {info.name!r}")
        dims = info.type.tensor_type.shape.dim
        if dims and array.ndim == len(dims) + 1:
            array = array[0]
        if dims and array.ndim:
            array = array[: batches.get(info.name) or dims[0].dim_value or None]
        inputs[info.name] = np.asarray(array, _dtype(info))
    return inputs


def seeded(
    infos: Sequence[onnx.ValueInfoProto], file: LiteFile, open_size: int | None, seed: int
) -> Arrays:
    """In the file's shapes. An open size but the batch is `open_size`, else the file's own."""
    generator = np.random.default_rng(seed)
    inputs = {}
    for info in infos:
        index = find_port(file, file.inputs, info.name, infos.index(info))
        signature = file.graph.tensors[index].shapeSignature
        shape = file.shape(index)
        for axis in range(1, len(shape)):
            if open_size and signature is not None and signature[axis] < 0:
                shape[axis] = open_size
        if info.name in file.moved:
            shape.insert(1, shape.pop())
        inputs[info.name] = _random(generator, shape, _dtype(info))
    return inputs


def fit(inputs: Arrays, file: LiteFile) -> bool:
    """Whether the arrays have the sizes that the file pins."""
    for position, (name, values) in enumerate(inputs.items()):
        index = find_port(file, file.inputs, name, position)
        signature = file.graph.tensors[index].shapeSignature
        wanted = file.shape(index) if signature is None else list(signature)
        given = (np.moveaxis(values, 1, -1) if name in file.moved else values).shape
        if len(given) != len(wanted) or any(
            w not in (-1, g) for w, g in zip(wanted, given, strict=True)
        ):
            return False
    return True


def find_port(file: LiteFile, ports: Sequence[int], name: str, position: int) -> int:
    """By name, or by position in a file of another converter."""
    for index in ports:
        if file.name(index) == name:
            return index
    if position >= len(ports):
        raise CheckError(f"the file has no input or output {name!r}")
    return ports[position]


def _random(generator: np.random.Generator, shape: list[int], dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind == "f":
        return np.asarray(generator.uniform(0, 1, shape), dtype)
    if dtype.itemsize == 1 and dtype.kind != "b":
        return np.asarray(generator.integers(0, 256, shape)).astype(dtype)
    # Wider integers are mostly indices, masks and counts, for which 0 and 1 are safe.
    return np.asarray(generator.integers(0, 2, shape) | (np.prod(shape) == 1), dtype)
