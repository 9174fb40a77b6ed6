"""Three ways to make an ONNX model: from text, from one operator, or node by node."""

import zlib
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

DEFAULT_OPSET = 21


def rand(*shape, dtype=np.float32, low=None, high=None, seed=0):
    """The same values for the same arguments. Both bounds are included.

    By default floats lie in [-1, 1], 8-bit integers span their type and wider ones lie near zero.
    """
    dtype = np.dtype(dtype)
    generator = np.random.default_rng([seed, *shape])
    if dtype.kind == "b":
        bounds = (0, 1)
    elif dtype.kind not in "iu":
        bounds = (-1, 1)
    elif dtype.itemsize == 1:
        bounds = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        bounds = (max(-9, np.iinfo(dtype).min), 9)
    low, high = bounds[0] if low is None else low, bounds[1] if high is None else high
    if dtype.kind in "biu":
        return np.asarray(generator.integers(low, high, shape, dtype, endpoint=True))
    return np.asarray(generator.uniform(low, high, shape), dtype)


def as_array(value):
    """Python's floats become float32 and its integers int64, as ONNX's operators expect."""
    array = np.asarray(value)
    is_plain_float = array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if is_plain_float else array


@dataclass
class Case:
    """A model, and the values that some of its inputs are to be tested with."""

    proto: onnx.ModelProto
    samples: dict = field(default_factory=dict)

    @classmethod
    def of(cls, source):
        """From a Case, a ModelProto or a path."""
        if isinstance(source, cls):
            return source
        return cls(source if isinstance(source, onnx.ModelProto) else onnx.load(source))

    @property
    def inputs(self):
        """The inputs that are not initializers."""
        constants = {tensor.name for tensor in self.proto.graph.initializer}
        return [info for info in self.proto.graph.input if info.name not in constants]

    def feed(self, given=None, dims=None):
        """A value for each input: the given one, else its sample, else a seeded one."""
        known = self.samples | {name: as_array(value) for name, value in (given or {}).items()}
        return {
            info.name: known[info.name] if info.name in known else _seeded(info, dims or {})
            for info in self.inputs
        }


def _seeded(info, dims):
    tensor = info.type.tensor_type
    shape = [
        dim.dim_value if dim.HasField("dim_value") else dims.get(dim.dim_param, 2)
        for dim in tensor.shape.dim
    ]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return rand(*shape, dtype=dtype, seed=zlib.crc32(info.name.encode()))


def _set_versions(proto, opset):
    standard = helper.make_opsetid("", opset)
    domains = sorted({node.domain for node in proto.graph.node} - {"", "ai.onnx"})
    proto.opset_import.extend([standard, *(helper.make_opsetid(name, 1) for name in domains)])
    proto.ir_version = max(8, helper.find_min_ir_version_for([standard], ignore_unknown=True))


def model(text, /, opset=DEFAULT_OPSET, **initializers):
    """From a graph in ONNX's text syntax, without its name. Outputs need no type.

    model("(float[N,3] x) => (y) { t = Mul(x, k)  y = com.microsoft.Gelu(t) }", k=2.0)
    """
    proto = onnx.parser.parse_model(f"main {text}")
    for name, value in initializers.items():
        proto.graph.initializer.append(numpy_helper.from_array(as_array(value), name))
    _set_versions(proto, opset)
    return Case(proto)


@dataclass
class live:
    """An operand that arrives at run time. `shape` may declare open sizes: ["N", 3]."""

    value: object
    shape: list | None = None


class Builder:
    """Makes a graph node by node. Each operator is a method that returns its output's name.

    g = Builder()
    x = g.input("x", ["N", 3, 8, 8])
    case = g.model(g.Relu(g.Conv(x, rand(4, 3, 3, 3), pads=[1, 1, 1, 1])))

    An operand is a name, None (absent), live(array), or else an initializer's value.
    """

    def __init__(self, opset=DEFAULT_OPSET):
        self.opset = opset
        self.graph = onnx.GraphProto(name="main")
        self.samples = {}

    def input(self, name, shape, dtype=np.float32):
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, live):
            name, array = f"x{len(self.graph.input) or ''}", as_array(value.value)
            self.samples[name] = array
            return self.input(name, value.shape or array.shape, array.dtype)
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(as_array(value), name))
        return name

    def node(self, op_type, /, *operands, outputs=1, name=None, **attributes):
        """`op_type` may have a domain in front. Returns a list if there are several outputs."""
        domain, _, op_type = op_type.rpartition(".")
        name = f"{op_type}_{len(self.graph.node)}" if name is None else name
        results = [f"t{len(self.graph.node)}_{k}" for k in range(outputs)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        names = [self.operand(value) for value in operands]
        self.graph.node.append(
            helper.make_node(op_type, names, results, name, domain=domain, **attributes)
        )
        return results[0] if outputs == 1 else results

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *operands, **attributes: self.node(op_type, *operands, **attributes)

    def model(self, *outputs):
        proto = onnx.ModelProto(graph=self.graph)
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        _set_versions(proto, self.opset)
        return Case(proto, dict(self.samples))


def single(op_type, first, /, *operands, opset=DEFAULT_OPSET, outputs=1, **attributes):
    """A model of one operator. Its first operand is the input `x`; see Builder for the others.

    single("Gather", rand(3, 4), [2, 0], axis=1)
    """
    builder = Builder(opset)
    first = first if isinstance(first, live) else live(first)
    results = builder.node(op_type, first, *operands, outputs=outputs, **attributes)
    return builder.model(*([results] if outputs == 1 else results))
