"""ONNX's own backend tests, and small models to start fuzzing from."""

import re
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from joblib import Memory
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from .models import Case
from .random_graphs import draw

_PLAIN_TYPES = set(range(1, 14)) - {TensorProto.STRING}
_STORED = Path("onnx", "backend", "test", "data")
_FOLDERS = [
    Path(onnx.__file__).parents[1] / _STORED / "simple",
    Path(sys.prefix, "older-onnx") / _STORED / "pytorch-converted",
    Path(sys.prefix, "older-onnx") / _STORED / "pytorch-operator",
]


@dataclass
class BackendTest:
    proto: onnx.ModelProto
    inputs: list
    outputs: list

    def case(self, frozen):
        """The Case and its outputs. A frozen one has every input but the first as an initializer."""
        case = Case(onnx.load_from_string(self.proto.SerializeToString()))
        names = (info.name for info in case.inputs)
        case.samples = dict(zip(names, map(_as_array, self.inputs), strict=True))
        for info in case.inputs[1:] if frozen else []:
            values = case.samples.pop(info.name)
            case.proto.graph.initializer.append(numpy_helper.from_array(values, info.name))
        return case, list(map(_as_array, self.outputs))


def _as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _has_plain_interface(proto):
    ports = [*proto.graph.input, *proto.graph.output]
    return {info.type.tensor_type.elem_type for info in ports} <= _PLAIN_TYPES


def _stored_tensors(folder, kind):
    paths = (folder / "test_data_set_0").glob(f"{kind}_*.pb")
    paths = sorted(paths, key=lambda path: int(re.sub(r"\D", "", path.name)))
    return [onnx.load_tensor(path) for path in paths]


@Memory(Path(sys.prefix, "onnx-cases", onnx.__version__), verbose=0).cache
def _generated_cases():
    """ONNX takes half a minute to compute their outputs, so the environment keeps them."""
    with warnings.catch_warnings(action="ignore"):
        return {test.name: (test.model, *test.data_sets[0]) for test in collect_testcases(None)}


@cache
def backend_tests():
    """By name, those whose inputs and outputs are tensors of a type that TFLite has."""
    tests = {
        name: BackendTest(proto, *tensors)
        for name, (proto, *tensors) in _generated_cases().items()
        if _has_plain_interface(proto)
    }
    for group in _FOLDERS:
        assert group.is_dir(), f"{group} is missing; scripts/test.sh installs it"
        for folder in group.glob("test_*"):
            proto = onnx.load(folder / "model.onnx")
            if _has_plain_interface(proto):
                tensors = (_stored_tensors(folder, kind) for kind in ("input", "output"))
                tests[folder.name] = BackendTest(proto, *tensors)
    return {name.removeprefix("test_"): tests[name] for name in sorted(tests)}


def small_models():
    for test in backend_tests().values():
        for frozen in (True, False):
            yield test.case(frozen)[0].proto.SerializeToString()
    for seed in range(300):
        trial = draw(seed)
        yield trial.case(trial.outputs).proto.SerializeToString()


def write_corpus(folder):
    for number, data in enumerate(dict.fromkeys(small_models())):
        if len(data) < 8192:
            Path(folder, f"{number}.onnx").write_bytes(data)
