"""A written file, read through LiteRT's own schema."""

from collections import Counter
from functools import cached_property

import numpy as np
from ai_edge_litert import schema_py_generated as schema


def _names_of(enumeration):
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


_OPERATOR_NAMES = _names_of(schema.BuiltinOperator)
_TYPE_NAMES = _names_of(schema.TensorType)


def dtype_of(tensor):
    return np.dtype(_TYPE_NAMES[tensor.type].lower())


def _as_list(vector):
    return [] if vector is None else [int(element) for element in vector]


def declared_shape(tensor):
    """With -1 for each open size."""
    return _as_list(tensor.shapeSignature) or _as_list(tensor.shape)


class TfliteFile:
    def __init__(self, data, main=0):
        self.data, self._main = data, main

    @cached_property
    def model(self):
        """The schema's ModelT."""
        return schema.ModelT.InitFromPackedBuf(self.data, 0)

    @cached_property
    def signatures(self):
        """By name, the file with the inputs and outputs of that signature."""
        return {
            entry.signatureKey.decode(): TfliteFile(self.data, entry.subgraphIndex)
            for entry in self.model.signatureDefs
        }

    def _named(self, indices):
        tensors = [self.model.subgraphs[self._main].tensors[index] for index in _as_list(indices)]
        # The only input or output of a stripped file goes by the usual name.
        return {(tensor.name or b"x").decode(errors="replace"): tensor for tensor in tensors}

    @property
    def inputs(self):
        """The schema's TensorT by name, in the file's order."""
        return self._named(self.model.subgraphs[self._main].inputs)

    @property
    def outputs(self):
        return self._named(self.model.subgraphs[self._main].outputs)

    def shape(self, name):
        """Of an input or output, with -1 for each open size."""
        return declared_shape((self.outputs | self.inputs)[name])

    def dtype(self, name):
        return dtype_of((self.outputs | self.inputs)[name])

    @cached_property
    def has_open_sizes(self):
        """In any tensor."""
        tensors = (tensor for subgraph in self.model.subgraphs for tensor in subgraph.tensors or [])
        return any(-1 in declared_shape(tensor) for tensor in tensors)

    @cached_property
    def _all_operators(self):
        names = [
            _OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
            for code in self.model.operatorCodes or []
        ]
        return [
            (names[operator.opcodeIndex], operator, subgraph)
            for subgraph in self.model.subgraphs
            for operator in subgraph.operators or []
        ]

    @cached_property
    def _unneeded(self):
        """The positions of the main subgraph's operators that no output depends on."""
        main = self.model.subgraphs[0]
        needed, unneeded = set(_as_list(main.outputs)), set()
        for k, operator in reversed(list(enumerate(main.operators or []))):
            if needed.intersection(operator.outputs):
                needed.update(_as_list(operator.inputs))
            else:
                unneeded.add(k)
                shapes = [declared_shape(main.tensors[y]) for y in operator.outputs]
                are_sizes = all(
                    0 in shape or (len(shape) <= 1 and -1 not in shape) for shape in shapes
                )
                assert are_sizes, f"nothing reads {self._all_operators[k][0]}"
        return unneeded

    @property
    def size_checks(self):
        """The builtins with which a file of open sizes fails a bad call."""
        return [self._all_operators[k][0] for k in sorted(self._unneeded)]

    @cached_property
    def operators(self):
        """(builtin's name, OperatorT, SubGraphT) for each other operator of each subgraph."""
        return [entry for k, entry in enumerate(self._all_operators) if k not in self._unneeded]

    @property
    def ops(self):
        """How often each builtin occurs."""
        return Counter(name for name, _, _ in self.operators)

    @property
    def float_ops(self):
        """How often each builtin occurs with a float32 output."""
        return Counter(
            name
            for name, operator, subgraph in self.operators
            if any(subgraph.tensors[k].type == schema.TensorType.FLOAT32 for k in operator.outputs)
        )

    @property
    def metadata(self):
        """The bytes of each entry, by name."""
        return {
            entry.name.decode(): bytes(_as_list(self.model.buffers[entry.buffer].data))
            for entry in self.model.metadata or []
        }

    @property
    def channels_last(self):
        """The inputs and outputs whose axis 1 was moved last."""
        return set(self.metadata.get("onnx2lite.channels_last", b"").decode().split("\0")[:-1])
