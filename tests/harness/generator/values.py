"""The values of a graph that is being drawn, and how a node is added to it."""

import random
from dataclasses import dataclass

import numpy as np
import onnxruntime

from ..models import Builder
from ..reference import reference

onnxruntime.set_default_logger_severity(4)

LONG = 70001
"""An open size whose square is past 2^31."""


class Unsuited(Exception):
    """The operator does not suit the value that it was drawn for."""


@dataclass
class Known:
    """A value of the graph. One that is not `exact` may differ by rounding between runtimes, so
    nothing that jumps, such as Floor or a comparison, may read it."""

    name: str
    array: np.ndarray
    exact: bool


class Values:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.builder = Builder()
        self.values, self.feed = [], {}
        # Equally long axes hide a mix-up from every shape check.
        self.sizes = self.rng.choice([[2], [3], [4], [1, 2, 3, 4], [2, 4, 6], [1, 5, 7, 8]])
        self.has_open_sizes = self.rng.random() < 0.45
        self.open_sizes = {}
        # The first input has this length on one open axis.
        self.edge_size = self.pick(None, None, None, 0, 0, 1, LONG) if self.has_open_sizes else None
        self.may_be_empty = self.edge_size == 0 or self.rng.random() < 0.2

    def pick(self, *options):
        return self.rng.choice(options)

    def array(self, *shape):
        """Noise, or as often noise with a share of zeros or of tiny numbers."""
        noise = self.numbers.integers(-16, 17, shape) / 8
        is_edge = self.numbers.random(shape) < self.pick(0, 0, 0, 0.3, 0.7, 1)
        return np.asarray(np.where(is_edge, noise * self.pick(0, 0, 2**-40), noise), np.float32)

    def first_shape(self):
        if self.edge_size == LONG:
            shape = [self.pick(1, 2) for _ in range(self.pick(1, 2, 3))]
        else:
            shape = [self.pick(*self.sizes) for _ in range(self.pick(1, 2, 3, 3, 4, 4, 4, 4, 5, 6))]
        if self.edge_size is not None:
            shape[self.pick(*(k for k in range(len(shape)) if k != 1))] = self.edge_size
        return shape

    def input(self, shape=None):
        shape = self.first_shape() if shape is None else shape
        name = f"x{len(self.feed)}"
        declared = list(shape)
        for axis, size in enumerate(shape):
            if self.has_open_sizes and axis != 1 and (size == self.edge_size or self.pick(0, 1)):
                declared[axis] = f"{name}_{axis}"
                self.open_sizes[declared[axis]] = size
        self.builder.input(name, declared)
        self.feed[name] = self.array(*shape)
        return Known(name, self.feed[name], True)

    def op(self, op_type, *operands, exact=None, outputs=1, wild=False, reads=(), **attributes):
        """Raises if ONNX Runtime cannot run the node. Only a `wild` result may be large. `reads`
        are the values that a subgraph takes from outside."""
        known = [x for x in (*operands, *reads) if isinstance(x, Known)]
        alone = Builder()
        feed = {
            alone.input(x.name, x.array.shape, x.array.dtype): x.array
            for x in {k.name: k for k in known}.values()
        }
        names = [x.name if isinstance(x, Known) else x for x in operands]
        made = np.atleast_1d(alone.node(op_type, *names, outputs=outputs, **attributes))
        arrays = list(reference(alone.model(*made), feed).values())
        most = 8 * LONG if self.edge_size == LONG else 20000
        for array in arrays:
            is_tame = wild or np.abs(array.astype(float)).max(initial=0) < 200
            if not is_tame or array.size >= most or not (array.size or self.may_be_empty):
                raise Unsuited("too large or empty")
        made = np.atleast_1d(self.builder.node(op_type, *names, outputs=outputs, **attributes))
        is_exact = exact is not False and all(x.exact for x in known)
        results = [Known(str(n), a, is_exact) for n, a in zip(made, arrays, strict=True)]
        return results[0] if outputs == 1 else results

    def axis(self, x):
        return self.rng.randrange(-x.array.ndim, x.array.ndim)

    def axes(self, x):
        return self.rng.sample(range(x.array.ndim), self.rng.randint(1, x.array.ndim))

    def partner(self, x):
        shape = [self.pick(n, n, 1) for n in x.array.shape][self.pick(0, 0, 1, 2) :]
        twins = [
            v
            for v in self.values
            if v.array.shape == x.array.shape and v.array.dtype == x.array.dtype
        ]
        kind = self.rng.random()
        if twins and kind < 0.5:
            return self.rng.choice(twins)
        return self.array(*shape) if kind < 0.85 else self.input(shape)
