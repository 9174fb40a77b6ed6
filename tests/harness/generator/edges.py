"""Patterns that the converter recognizes or guards, and their near misses. Each ends in finite
values, on which an error at the edge is as large as any other."""

import numpy as np
from onnx import TensorProto

from .values import Unsuited, Values

LOWEST = np.finfo(np.float32).min


def require_exact(*values):
    if not all(getattr(x, "exact", True) for x in values):
        raise Unsuited("rounding would decide")


class Edges(Values):
    def wild(self, op_type, *operands, **attributes):
        return self.op(op_type, *operands, wild=True, **attributes)

    def at_least(self, x, floor):
        if self.pick(0, 1):
            return self.wild("Clip", x, np.float32(floor))
        return self.wild("Max", *[x, np.float32(floor)][:: self.pick(1, -1)])

    def tiny_floor(self, x):
        require_exact(x)
        floor = self.pick(1e-6, 1e-8, 1e-10, 1e-12, 1e-30)
        if self.pick(0, 1):
            return self.op("Log", self.at_least(x, floor), exact=False)
        norm = self.op("ReduceL2", x, [self.axis(x)], exact=False)
        return self.op("Div", x, self.at_least(norm, floor))

    def tiny_slope(self, x):
        require_exact(x)
        slope = self.pick(1e-6, 1e-9, 1e-20)
        leaky = self.op("Max", x, self.op("Mul", x, slope))
        return self.op("Div", self.op("Min", leaky, 0.0), slope, exact=False)

    def nearly_relu6(self, x):
        require_exact(x)
        low, high = self.pick(0.0, 2**-30, -(2**-30)), self.pick(6.0, 6 + 2**-21, 6 - 2**-21)
        y = self.op("Min", self.at_least(self.op("Mul", x, 4.0), low), high)
        bound = self.pick(0.0, 6.0)
        return self.op("Sign", self.op("Sub", y, bound))

    def spelt_activation(self, x):
        if self.pick(0, 1):
            curve = self.op("Erf", self.op("Div", x, self.pick(2**0.5, 2**0.5, 1.4)), exact=False)
            gate = self.op("Mul", self.op("Add", curve, 1.0), 0.5)
        else:
            ramp = self.op("Clip", self.op("Add", x, 3.0), 0.0, self.pick(6.0, 6.0, 4.5))
            gate = self.op("Div", ramp, 6.0, exact=False)
        y = self.op("Mul", x, gate)
        if x.exact and self.pick(0, 1):  # What is added shows only where the curve is 0.
            lifted = self.op("Mul", self.op("Add", y, 1e-9), 1.0)
            is_zero = self.op("Equal", x, 0.0)
            return self.op("Mul", self.op("Where", is_zero, lifted, 0.0), 1e9)
        return y

    def small_softplus(self, x):
        require_exact(x)
        y = self.op("Softplus", self.op("Mul", self.op("Tanh", x), 40.0), exact=False)
        return self.op("Log", y) if self.pick(0, 1) else self.op("Tanh", y)

    def lp_normalization(self, x):
        require_exact(x)
        return self.op("LpNormalization", x, axis=self.axis(x), p=self.pick(1, 2), exact=False)

    def masked_softmax(self, x):
        other = self.partner(x)
        require_exact(other)
        is_visible = self.op("Greater", self.op("Identity", other), self.pick(0.0, 1.0, 9.0))
        penalty = np.float32(self.pick(-np.inf, -np.inf, LOWEST))
        if self.pick(0, 1):
            scores = self.wild("Where", is_visible, x, penalty)
        else:
            mask = self.wild("Where", is_visible, 0.0, penalty)
            scores = self.wild("Add", x, mask)
            if self.pick(0, 0, 1):
                scores = self.wild("Add", scores, mask)
        weights = self.wild("Softmax", scores, axis=self.pick(-1, self.axis(x)), exact=False)
        return self.op("Where", self.op("IsNaN", weights), 0.0, weights)

    def pole(self, x):
        """Infinite where x is 0."""
        kind = self.pick("Div", "Pow", "Log", "Reciprocal")
        if kind == "Div":
            other = self.partner(x)
            require_exact(other)
            return self.wild("Div", other, x)
        if kind == "Pow":
            return self.wild("Pow", self.op("Abs", x), self.pick(-0.5, -1.0, -1.5))
        return self.wild(kind, self.op("Abs", x))

    def guarded_pole(self, x):
        require_exact(x)
        y = self.pole(x)
        if self.pick(0, 1):
            y = self.wild(self.pick("Mul", "Add", "Div"), y, self.pick(0.5, -3.0))
        if self.pick(0, 1):
            is_infinite = self.op("IsInf", y)
        else:
            is_infinite = self.op("Equal", self.wild("Abs", y), np.float32(np.inf))
        y = self.wild("Where", self.op("Or", is_infinite, self.op("IsNaN", y)), 0.25, y)
        return self.op("Tanh", y, exact=False)

    def lowest_is_finite(self, x):
        require_exact(x)
        mask = self.wild(
            "Where", self.op("Less", x, 0.0), np.float32(self.pick(LOWEST, -np.inf)), 0.0
        )
        return self.op("Cast", self.op("IsInf", self.wild("Add", x, mask)), to=TensorProto.FLOAT)

    def entropy(self, x):
        require_exact(x)
        size = self.op("Abs", x)
        return self.op("Mul", self.wild("Clip", self.wild("Log", size), LOWEST), size, exact=False)

    def saturate(self, x):
        require_exact(x)
        scale, zero = np.float32(0.37), self.pick(np.int8(62), np.uint8(3))
        y = self.wild("Div", self.pick(1.0, -1.0), self.op("Abs", x))
        return self.op("DequantizeLinear", self.wild("QuantizeLinear", y, scale, zero), scale, zero)

    EDGES = (
        tiny_floor,
        tiny_slope,
        nearly_relu6,
        spelt_activation,
        small_softplus,
        lp_normalization,
        masked_softmax,
        masked_softmax,
        guarded_pole,
        guarded_pole,
        lowest_is_finite,
        entropy,
        saturate,
    )
