"""ONNX's own backend tests, and small models to start fuzzing from."""

import re
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper

from .generator import Generator
from .models import Case

_DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
_PLAIN_TYPES = set(range(1, 14)) - {TensorProto.STRING}


def backend_folders():
    """Those whose inputs and outputs are tensors of a type that TFLite has."""
    folders = {}
    for group in ("node", "pytorch-converted", "pytorch-operator", "simple"):
        for folder in sorted((_DATA / group).glob("test_*")):
            graph = onnx.load(folder / "model.onnx").graph
            types = {info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]}
            if types <= _PLAIN_TYPES:
                folders[folder.name.removeprefix("test_")] = folder
    return folders


def backend_case(folder, frozen):
    """The Case and its outputs. A frozen one has every input but the first as an initializer."""

    def arrays(kind):
        paths = (folder / "test_data_set_0").glob(f"{kind}_*.pb")
        paths = sorted(paths, key=lambda path: int(re.sub(r"\D", "", path.name)))
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    case = Case(onnx.load(folder / "model.onnx"))
    case.samples = dict(zip((info.name for info in case.inputs), arrays("input"), strict=True))
    for info in case.inputs[1:] if frozen else []:
        values = case.samples.pop(info.name)
        case.proto.graph.initializer.append(numpy_helper.from_array(values, info.name))
    return case, arrays("output")


def small_models():
    for folder in backend_folders().values():
        for frozen in (True, False):
            yield backend_case(folder, frozen)[0].proto.SerializeToString()
    for seed in range(300):
        generator = Generator(seed)
        outputs, _ = generator.quantized_graph() if seed % 2 else generator.float_graph()
        yield generator.builder.model(*outputs).proto.SerializeToString()


def write_corpus(folder):
    for number, data in enumerate(dict.fromkeys(small_models())):
        if len(data) < 8192:
            Path(folder, f"{number}.onnx").write_bytes(data)
