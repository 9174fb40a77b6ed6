"""Arithmetic on sizes, selections by the data, branches and loops."""

import numpy as np
import onnx.parser
from onnx import TensorProto

from .edges import require_exact
from .values import Unsuited, Values

_STEPS = ["Neg(s)", "Abs(s)", "Add(s, s)", "Tanh(s)", "Softmax(s)", "Softmax<axis=0>(s)"]
_GENTLE_STEPS = ["Neg({})", "Tanh({})", "Sigmoid({})"]


class Flow(Values):
    def size_of(self, x, axis):
        return self.op("Gather", self.op("Shape", x, wild=True), [axis], wild=True)

    def size_arithmetic(self, x):
        size = self.size_of(x, self.axis(x))
        kind = self.pick("rate", "pairs", "empty", "floor")
        if kind == "rate":
            samples = self.op("Div", self.op("Mul", size, [48000], wild=True), [44101], wild=True)
            number = self.op("Mod", samples, [7])
        elif kind == "pairs":
            real = self.op("Cast", size, to=TensorProto.FLOAT, wild=True)
            pairs = self.op("Mul", real, self.op("Sub", real, 1.0, wild=True), wild=True)
            number = self.op("Log", self.op("Add", pairs, 1.0, wild=True), exact=False)
        elif kind == "empty":
            number = self.op(self.pick("Equal", "Greater"), size, [self.pick(0, 1)])
        else:
            number = self.op("Min", self.op("Max", size, [1], wild=True), [3])
        number = self.op("Cast", number, to=TensorProto.FLOAT)
        return self.op("Add", self.pick(x, self.values[0], self.array(2)), number)

    def slice_by_size(self, x):
        axis = self.axis(x)
        size = self.size_of(x, axis)
        half = self.op("Div", size, [2], wild=True)
        end = self.op("Where", self.op("Greater", size, [2]), [2**63 - 1], half, wild=True)
        return self.op("Slice", x, self.pick([0], [1], half), self.pick(end, size, half), [axis])

    def select(self, x):
        """As a detector keeps its best boxes, which may be none."""
        require_exact(x)
        axis = self.pick(0, 0, self.axis(x)) % x.array.ndim
        others = [k for k in range(x.array.ndim) if k != axis]
        scores = self.op("ReduceMax", x, others, keepdims=0) if others else x
        return self.op(
            "Compress", x, self.op("Greater", scores, self.pick(0.0, 1.5, 99.0)), axis=axis
        )

    def condition(self, x):
        if self.pick(0, 1):
            return self.op("Greater", self.size_of(x, self.axis(x)), [self.pick(0, 2)])
        require_exact(x)
        return self.op("Greater", self.op("ReduceMax", x, keepdims=0), self.pick(0.0, 1.9))

    def body(self, signature, lines):
        return onnx.parser.parse_graph(f"body {signature} {{ {lines} }}")

    def branch(self, x):
        def arm(name):
            lines = f"s = Identity({x.name})  {name} = {self.pick(*_STEPS)}"
            return self.body(f"() => ({name})", lines)

        if x.array.dtype != np.float32 or x.array.ndim == 0:
            raise Unsuited("the arm that is not taken would be invalid")
        condition = self.condition(x)
        return self.op(
            "If", condition, reads=[x], then_branch=arm("yes"), else_branch=arm("no"), exact=False
        )

    def loop(self, x):
        if x.array.size > 2000:
            raise Unsuited("too long")
        count = self.pick(np.int64(0), np.int64(2), np.int64(9), None)
        if count is None:
            count = self.op("Squeeze", self.size_of(x, self.axis(x)))
        step = self.pick(*_STEPS)
        if x.array.ndim == 0 and "Softmax" in step:
            raise Unsuited("invalid, though a loop of no rounds runs")
        lines = f"more = Identity(go)  t = {step}  next = Tanh(t)  seen = Neg(s)"
        body = self.body("(int64 i, bool go, s) => (bool more, next, seen)", lines)
        state, seen = self.op("Loop", count, np.True_, x, body=body, outputs=2, exact=False)
        return seen if seen.array.size and self.pick(0, 1) else state

    def tangled_lines(self, names, prefix, count):
        """Elementwise steps on any of the names, and `count` results that other steps read too."""
        names, lines = list(names), []
        for k in range(self.rng.randint(count, 6)):
            a, b = self.pick(names[-1], self.pick(*names)), self.pick(*names)
            step = self.pick(f"Add({a}, {b})", f"Sub({b}, {a})", f"Max({b}, {a})", *_GENTLE_STEPS)
            names.append(f"{prefix}{k}")
            lines.append(f"{names[-1]} = {step.format(a)}")
        return "  ".join(lines), self.rng.sample(names[-len(lines) :], count)

    def neighbours(self, x):
        if x.array.dtype != np.float32 or x.array.size > 2000:
            raise Unsuited("not a small float tensor")
        return [x, self.op(self.pick("Neg", "Sigmoid"), x, exact=False)]

    def joined(self, values):
        """Each counts otherwise, so that one cannot stand in for another."""
        total = values[0]
        for k, x in enumerate(values[1:]):
            total = self.op("Add", total, self.op("Mul", x, 0.5 - k))
        return total

    def tangled_branch(self, x):
        outer, count = self.neighbours(x), self.pick(2, 3)

        def arm(prefix):
            lines, results = self.tangled_lines([v.name for v in outer], prefix, count)
            return self.body(f"() => ({', '.join(results)})", lines)

        arms = {"then_branch": arm("yes"), "else_branch": arm("no")}
        results = self.op("If", self.condition(x), reads=outer, outputs=count, exact=False, **arms)
        return self.joined(results + outer[: self.pick(0, 1, 2)])

    def tangled_loop(self, x):
        outer = self.neighbours(x)
        lines, results = self.tangled_lines([*(v.name for v in outer), "s", "r"], "step", 2)
        signature = f"(int64 i, bool go, s, r) => (bool more, {', '.join(results)})"
        body = self.body(signature, f"more = Identity(go)  {lines}")
        count, first = np.int64(self.pick(9, 10)), self.rng.choices(outer, k=2)
        last = self.op(
            "Loop", count, np.True_, *first, body=body, reads=outer, outputs=2, exact=False
        )
        return self.joined(last + outer[: self.pick(0, 1, 2)])

    TANGLES = (tangled_branch, tangled_loop)
    FLOW = (size_arithmetic, size_arithmetic, slice_by_size, select, select, branch, loop)
