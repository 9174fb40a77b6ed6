"""Whole graphs."""

import numpy as np

from .edges import Edges
from .flow import Flow
from .numbers import Numbers
from .operators import Operators
from .values import LONG, Known, Values


class Generator(Operators, Edges, Flow, Numbers):
    def extend(self, methods, source=None):
        for _ in range(100):
            x = source or self.pick(self.values[-1], self.values[-1], *self.values[-4:])
            node_count = len(self.builder.graph.node)
            try:
                self.values.append(self.pick(*methods)(self, x))
                return self.values[-1]
            except Exception:  # The operator does not suit this value.
                if source is None:
                    del self.builder.graph.node[node_count:]
        return x

    def float_graph(self, *favourites):
        """`favourites` are groups of methods that are drawn beside the usual ones."""
        self.values.append(self.input())
        ordinary = (
            *self.MOVES,
            *self.SUMS,
            Operators.scan,
            Operators.recur,
            Operators.jump,
            Operators.jump,
        )
        for _ in range(self.rng.randint(2, 12)):
            usual = (ordinary, ordinary, ordinary, self.EDGES, self.EDGES, self.FLOW)
            self.extend(self.pick(*usual, *favourites * 6))
        outputs = {
            v.name: v
            for v in [self.values[-1], *self.rng.choices(self.values, k=self.pick(0, 1, 2))]
        }
        largest = max(float(np.abs(v.array).max(initial=1)) for v in self.values)
        # Each term of a sum in sequence, as the builtin kernels take it, may round by 2^-24.
        rounding = LONG * 2**-24 if self.edge_size == LONG else 1e-4
        return list(outputs), {"rtol": 1e-3, "atol": rounding * largest}

    def numbers_graph(self):
        self.weights = self.asymmetric_weights
        return self.float_graph((*self.NUMBERS, Operators.convolution, Operators.product))

    def index_graph(self):
        """Its results are integers, which no mode may change."""
        shape = [self.pick(*self.sizes) for _ in range(self.pick(1, 2, 3))]
        ids = self.small_integers(self.input(shape), np.int32)
        for _ in range(self.pick(1, 2, 3)):
            self.values.append(ids := self.look_up_index(ids))
        return [ids.name], {}

    def dynamic_graph(self):
        y, error = self.dynamic_product()
        self.values.append(y)
        return [y.name], {"rtol": 1e-3, "atol": error}

    def rounded(self, x, dtype):
        low, high = x.array.min(initial=0), x.array.max(initial=0.1)
        scale = np.float32((high - low) / 255 * self.pick(0.9, 1.01, 1.3))
        zero = np.clip(
            np.iinfo(dtype).min - round(low / scale), np.iinfo(dtype).min, np.iinfo(dtype).max
        ).astype(dtype)
        y = self.builder.QuantizeLinear(x.name, scale, zero)
        limits = np.iinfo(dtype)
        array = (np.clip(np.rint(x.array / scale) + zero, limits.min, limits.max) - zero) * scale
        return Known(
            self.builder.DequantizeLinear(y, scale, zero), np.asarray(array, np.float32), False
        ), scale

    def quantized_graph(self, is_asymmetric=False):
        """One operator between two roundings, which the contract allows one step."""
        dtype, per_channel = self.pick(np.int8, np.uint8), self.pick(0, 1)

        def weights(*shape):
            axis = 0 if len(shape) > 2 else 1
            scale = np.float32(
                self.numbers.uniform(0.002, 0.004, shape[axis] if per_channel else ())
            )
            kind, zero = self.pick((np.int8, 0), (np.int8, 0), (np.uint8, 128), (np.uint8, 120))
            integers = (self.numbers.integers(-120, 120, shape) + zero).astype(kind)
            zeros = np.full(scale.shape, zero, kind)
            name = self.builder.DequantizeLinear(integers, scale, zeros, axis=axis)
            spread = scale.reshape([-1 if k == axis else 1 for k in range(len(shape))])
            return Known(name, np.float32((integers.astype(int) - zero) * spread), False)

        def on_grid(shape=None):
            x = Values.input(self, shape)
            zero = dtype(self.pick(0, 5, 60))
            y = self.builder.QuantizeLinear(
                x.name, np.float32(1 / 32), zero + dtype(64 * (dtype == np.uint8))
            )
            name = self.builder.DequantizeLinear(
                y, np.float32(1 / 32), zero + dtype(64 * (dtype == np.uint8))
            )
            return Known(name, x.array, False)

        self.weights = self.asymmetric_weights if is_asymmetric else weights
        self.input = on_grid
        x = self.input()
        for methods in (
            (self.MOVES,) * self.pick(0, 1, 2) + (self.SUMS,) + (self.MOVES,) * self.pick(0, 0, 1)
        ):
            x = self.extend(methods, x)
        y, scale = self.rounded(x, dtype)
        self.values.append(y)
        return [y.name], {"rtol": 0, "atol": 1.01 * scale}
