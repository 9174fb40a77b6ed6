"""Numbers that are easily rounded: asymmetric weights, tables of indices and wide integers."""

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from .edges import require_exact
from .values import Known, Unsuited, Values

_WEIGHT_TYPES = (np.uint8, np.uint8, np.int8, ml_dtypes.uint4, ml_dtypes.int4)


class Numbers(Values):
    def asymmetric_integers(self, dtype, shape, axis):
        """Integers, scales and zero points. One of each serves all channels if `axis` is None."""
        limits = ml_dtypes.iinfo(dtype)
        low, high = int(limits.min), int(limits.max) // self.pick(1, 1, 2)
        each = () if axis is None else (shape[axis],)
        integers = self.numbers.integers(low, high, shape, endpoint=True)
        integers[self.numbers.random(shape) < self.pick(0, 0.5)] = low
        zeros = self.pick(np.full(each, low), self.numbers.integers(low, high, each, endpoint=True))
        scales = self.numbers.uniform(0.3, 0.6, each) / (high - low)
        return (
            integers.astype(dtype),
            np.asarray(scales, np.float32),
            np.asarray(zeros).astype(dtype),
        )

    def asymmetric_weights(self, *shape):
        axis = self.pick(None, 0 if len(shape) > 2 else 1)
        operands = self.asymmetric_integers(self.pick(*_WEIGHT_TYPES), shape, axis)
        return self.op("DequantizeLinear", *operands, axis=axis or 0, exact=False)

    def small_integers(self, x, dtype):
        """From 0 to 16."""
        require_exact(x)
        if x.array.dtype != np.float32:
            raise Unsuited("not a float")
        eighths = self.op("Mul", self.op("Min", self.op("Abs", x), 2.0), 8.0)
        return self.op("Cast", eighths, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def embedding(self, x):
        table = self.asymmetric_integers(self.pick(*_WEIGHT_TYPES), (17, 3), self.pick(None, 0))
        rows = self.op("DequantizeLinear", *table, axis=0, exact=False)
        y = self.op("Gather", rows, self.small_integers(x, np.int64))
        return self.op("Relu", y) if self.pick(0, 1) else y

    def wide_integers(self, x):
        """Ends in a remainder, which any lost bit changes."""
        dtype = np.dtype(self.pick("int32", "int32", "int64", "int64", "uint32", "uint64"))
        unit = np.iinfo(dtype).max // self.pick(17, 17, 64, 4096) - 1
        big = self.op("Mul", self.small_integers(x, dtype), np.array(unit, dtype), wild=True)
        last_bits = self.numbers.integers(0, 3, x.array.shape[-1:]).astype(dtype)
        y = self.op("Add", big, last_bits, wild=True)
        for _ in range(self.pick(1, 2)):
            y = self.on_wide_integers(y)
        if y.array.dtype != bool:
            y = self.op("Mod", y, np.array(7, y.array.dtype))
        return self.op("Cast", y, to=TensorProto.FLOAT)

    def on_wide_integers(self, x):
        def op(op_type, *operands, **attributes):
            return self.op(op_type, *operands, wild=True, **attributes)

        dtype, axis = x.array.dtype, self.axis(x)
        other = np.asarray(self.numbers.permutation(x.array.ravel())).reshape(x.array.shape)
        ids = self.numbers.integers(0, x.array.shape[axis], x.array.shape)
        kind = self.pick("pair", "divide", "search", "move", "sum", "scatter")
        if kind == "pair":
            return op(self.pick("Max", "Min", "Less", "Equal"), x, other)
        if kind == "divide":
            divisor = self.pick(np.maximum(other, 1), np.array(self.pick(3, 1000003), dtype))
            return op(self.pick("Div", "Mod"), x, divisor)
        if kind == "search":
            return op(self.pick("ArgMax", "ArgMin"), x, axis=axis)
        if kind == "move":
            return (
                op("GatherElements", x, ids, axis=axis) if self.pick(0, 1) else op("Transpose", x)
            )
        if kind == "scatter":
            reduction = self.pick("add", "max", "min")
            return op(
                "ScatterElements", op("Identity", other), ids, x, axis=axis, reduction=reduction
            )
        if self.pick(0, 1):
            return op(self.pick("ReduceMax", "ReduceMin"), x, [axis])
        return op("CumSum", x, np.int64(axis))

    def look_up_index(self, ids):
        """The next ids, from a table of floats that half precision does not hold."""
        table = np.float32(self.numbers.permutation(self.TABLE_ROWS))
        found = self.op("Gather", table, ids, wild=True)
        kind = self.pick("plain", "threshold", "row")
        if kind == "threshold":
            thresholds = table + np.float32(self.numbers.choice([-0.5, 0.5], self.TABLE_ROWS))
            passes = self.op("Less", found, self.op("Gather", thresholds, ids, wild=True))
            found = self.op("Where", passes, found, np.float32(2049), wild=True)
        elif kind == "row":
            rows = self.op("Div", found, self.pick(3.0, 7.0, 49.0), wild=True)
            found = self.op("Floor", rows, wild=True) if self.pick(0, 1) else rows
        return self.op("Cast", found, to=self.pick(TensorProto.INT32, TensorProto.INT64), wild=True)

    def dynamic_product(self):
        """As ONNX Runtime's quantize_dynamic writes it, and the most that rounding can change."""
        x = self.input([self.pick(1, 5), self.pick(16, 100, 512)])
        self.feed[x.name] = np.float32(self.numbers.uniform(self.pick(-1, 0), 1, x.array.shape))
        x = Known(x.name, self.feed[x.name], True)
        shape, axis = (x.array.shape[1], self.pick(4, 9, 64)), self.pick(None, 1)
        weights, scales, zeros = self.asymmetric_integers(np.uint8, shape, axis)
        integers, step, zero = self.op("DynamicQuantizeLinear", x, outputs=3, wild=True)
        sums = self.op("MatMulInteger", integers, weights, zero, zeros, wild=True)
        real = self.op("Cast", sums, to=TensorProto.FLOAT, wild=True)
        y = self.op("Mul", real, self.op("Mul", step, scales), wild=True)
        # Two roundings differ by 0.41 steps in the mean square. This is six times that.
        lengths = np.linalg.norm((weights.astype(int) - zeros) * scales, axis=0)
        return y, 2.5 * float(step.array) * lengths.max()

    TABLE_ROWS = 5000
    NUMBERS = (embedding, wide_integers, wide_integers, wide_integers)
