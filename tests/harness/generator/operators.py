"""Ordinary operators with random attributes."""

import numpy as np
import onnx

from .values import Unsuited, Values


class Operators(Values):
    # Operators that only move or select.

    def transpose(self, x):
        return self.op("Transpose", x, perm=self.rng.sample(range(x.array.ndim), x.array.ndim))

    def reshape(self, x):
        primes = []
        for size in x.array.shape:
            for prime in (2, 2, 2, 2, 3, 3, 5, 7):
                if size % prime == 0:
                    primes.append(prime)
                    size //= prime
            primes.append(size)
        if self.rng.random() < 0.2:
            self.rng.shuffle(primes)
        cuts = sorted(self.rng.choices(range(len(primes) + 1), k=self.rng.randint(0, 5)))
        shape = [int(np.prod(primes[a:b])) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        shape[self.rng.randrange(len(shape))] = -1
        return self.op("Reshape", x, shape)

    def slice(self, x):
        axes = self.axes(x)[:2]
        steps = [self.pick(1, 1, 1, 2, 3, -1, -2) for _ in axes]
        starts = [self.pick(0, 1, -2, -99) if s > 0 else self.pick(-1, 2, 99) for s in steps]
        ends = [
            self.pick(2, -1, 99, 2**62) if s > 0 else self.pick(0, -99, -(2**62)) for s in steps
        ]
        return self.op("Slice", x, starts, ends, axes, steps)

    def split(self, x):
        count = self.pick(2, 2, 3)
        parts = self.op("Split", x, axis=self.axis(x), num_outputs=count, outputs=count)
        self.values += parts[1:]
        return parts[0]

    def concat(self, x):
        others = [
            v
            for v in self.values
            if v.array.shape == x.array.shape and v.array.dtype == x.array.dtype
        ]
        return self.op(
            "Concat", x, *self.rng.choices([x, *others], k=self.pick(1, 2, 11)), axis=self.axis(x)
        )

    def pad(self, x):
        mode = self.pick("constant", "constant", "reflect", "edge", "wrap")
        widths = [0, 0, 1, 2, -1] if mode == "constant" else [0, 0, 1]
        filler = [np.float32(self.pick(0, 1.5))] if mode == "constant" else []
        return self.op("Pad", x, self.rng.choices(widths, k=2 * x.array.ndim), *filler, mode=mode)

    def gather(self, x):
        axis = self.axis(x)
        size = x.array.shape[axis]
        if self.pick(0, 0, 1):
            return self.op(
                "GatherElements", x, self.numbers.integers(-size, size, x.array.shape), axis=axis
            )
        return self.op(
            "Gather",
            x,
            np.asarray(self.numbers.integers(-size, size, self.pick((), (3,), (7,), (2, 2)))),
            axis=axis,
        )

    def repeat(self, x):
        if self.pick(0, 1):
            return self.op("Tile", x, self.rng.choices([1, 1, 2], k=x.array.ndim))
        return self.op(
            "Expand",
            self.op("Unsqueeze", x, [self.axis(x)]),
            [self.pick(1, 2), *[1] * x.array.ndim],
        )

    def shuffle(self, x):
        if self.pick(0, 0, 1):
            return self.op("SpaceToDepth", x, blocksize=2)
        return self.op("DepthToSpace", x, blocksize=2, mode=self.pick("DCR", "CRD"))

    def window(self, x, dilates=True):
        rank = x.array.ndim - 2
        if 0 in x.array.shape[1:]:
            raise Unsuited("ONNX says nothing of a window on an empty image")
        kernel = [min(self.pick(1, 2, 3, 3), size) for size in x.array.shape[2:]]
        attributes = {"kernel_shape": kernel, "strides": self.rng.choices([1, 1, 2, 3], k=rank)}
        if self.rng.random() < 0.2:
            return attributes | {
                "auto_pad": self.pick("SAME_UPPER", "SAME_LOWER"),
                "strides": [min(s, k) for s, k in zip(attributes["strides"], kernel, strict=True)],
            }
        attributes["pads"] = [self.rng.randrange(k) for k in kernel * 2]
        dilations = [self.pick(1, 1, 1, 2) if size > 4 else 1 for size in x.array.shape[2:]]
        return attributes | ({"dilations": dilations} if dilates else {})

    def max_pool(self, x):
        window = self.window(x)
        if max(window.get("dilations", [1])) > 1:  # A window could hold nothing but padding.
            del window["pads"]
        return self.op("MaxPool", x, ceil_mode=self.pick(0, 1), **window)

    def clip(self, x):
        low, high = self.pick((0, 6), (-1, 1), (0, 1), (-0.5, 2))
        return (
            self.op("Relu", x)
            if self.pick(0, 1)
            else self.op("Clip", x, np.float32(low), np.float32(high))
        )

    # Operators that compute.

    def binary(self, x):
        op_type = self.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "PRelu")
        operands = [x, self.partner(x)][:: 1 if op_type == "PRelu" else self.pick(1, 1, -1)]
        return self.op(op_type, *operands, exact=op_type not in ("Mul", "PRelu"))

    def unary(self, x):
        op_type = self.pick(
            "Sigmoid",
            "Tanh",
            "Erf",
            "Elu",
            "HardSwish",
            "HardSigmoid",
            "LeakyRelu",
            "Softplus",
            "Gelu",
            "Abs",
            "Neg",
            "Sin",
            "Mish",
            "Selu",
            "Softsign",
            "Atan",
        )
        return self.op(op_type, x, exact=False)

    def weights(self, *shape):
        return self.array(*shape) / 4

    def convolution(self, x):
        channels, window = x.array.shape[1], self.window(x)
        group = self.pick(1, 1, channels, 2 if channels % 2 == 0 else 1)
        outputs = group * self.pick(1, 2, *self.sizes)
        bias = [self.array(outputs)] * self.pick(0, 1)
        if self.rng.random() < 0.25:
            extra = [self.rng.randrange(s) * ("auto_pad" not in window) for s in window["strides"]]
            weights = self.weights(channels, outputs // group, *window["kernel_shape"])
            return self.op(
                "ConvTranspose",
                x,
                weights,
                *bias,
                group=group,
                output_padding=extra,
                exact=False,
                **window,
            )
        weights = self.weights(outputs, channels // group, *window["kernel_shape"])
        return self.op("Conv", x, weights, *bias, group=group, exact=False, **window)

    def average_pool(self, x):
        return self.op(
            "AveragePool",
            x,
            count_include_pad=self.pick(0, 1),
            exact=False,
            **self.window(x, False),
        )

    def product(self, x):
        shape = [x.array.shape[-1], self.pick(*self.sizes)]
        other = (
            self.weights(*shape)
            if self.pick(0, 1, 1)
            else self.input([*x.array.shape[:-2], *shape])
        )
        return self.op("MatMul", x, other, exact=False)

    def reduce(self, x):
        op_type = self.pick(
            "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceLogSumExp"
        )
        axes = self.axes(x)
        if op_type == "ReduceMean" and not all(x.array.shape[axis] for axis in axes):
            raise Unsuited("the mean of nothing is undefined")
        return self.op(op_type, x, axes, keepdims=self.pick(0, 1, 1), exact=False)

    def softmax(self, x):
        return self.op(
            self.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=self.axis(x), exact=False
        )

    def normalize(self, x):
        lists = [self.array(x.array.shape[1]) for _ in range(3)]
        op_type = self.pick("BatchNormalization", "InstanceNormalization", "LayerNormalization")
        if op_type == "LayerNormalization":
            return self.op(op_type, x, self.array(x.array.shape[-1]), epsilon=0.1, exact=False)
        rest = [lists[2], np.abs(lists[2]) + 1] if op_type[0] == "B" else []
        return self.op(op_type, x, *lists[:2], *rest, epsilon=0.1, exact=False)

    def resize(self, x):
        scales = np.float32([1, 1, *self.rng.choices([0.5, 1, 1.5, 2, 2, 4], k=x.array.ndim - 2)])
        coordinates = self.pick("half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners")
        rounding = self.pick("floor", "round_prefer_floor", "round_prefer_ceil", "ceil")
        mode = self.pick("linear", "cubic", *["nearest"] * 2 * (coordinates != "align_corners"))
        # ONNX Runtime skips a Resize that keeps the shape, whatever the scales.
        if any(n == int(n * s) and s != 1 for n, s in zip(x.array.shape, scales, strict=True)):
            raise Unsuited("ambiguous")
        return self.op(
            "Resize",
            x,
            None,
            scales,
            mode=mode,
            coordinate_transformation_mode=coordinates,
            nearest_mode=rounding,
            exact=False,
        )

    def scan(self, x):
        if self.pick(0, 1):
            return self.op(
                "CumSum",
                x,
                np.int64(self.axis(x)),
                reverse=self.pick(0, 1),
                exclusive=self.pick(0, 1),
            )
        if x.array.size == 0:
            raise Unsuited("ONNX Runtime divides by zero")
        if max(x.array.shape) > 1000:
            raise Unsuited("the product would fill the memory")
        return self.op(
            "Einsum",
            x,
            x,
            equation=self.pick("...ij,...kj->...ik", "...i,...i->...", "ij...,ij...->j..."),
            exact=False,
        )

    def recur(self, x):
        if x.array.size == 0:
            raise Unsuited("ONNX Runtime aborts")
        op_type, gates = self.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
        direction = self.pick("forward", "reverse", "bidirectional")
        count = 1 + (direction == "bidirectional")
        weights = (
            self.weights(count, 2 * gates, x.array.shape[-1]),
            self.weights(count, 2 * gates, 2),
        )
        return self.op(
            op_type,
            x,
            *weights,
            self.array(count, 4 * gates),
            hidden_size=2,
            direction=direction,
            exact=False,
        )

    def jump(self, x):
        other = self.partner(x)
        if not x.exact or not getattr(other, "exact", True):
            raise Unsuited("rounding would decide")
        kind = self.pick("where", "where", "round", "top", "position", "integers")
        if kind == "where":
            return self.op(
                "Where", self.op(self.pick("Less", "Equal", "GreaterOrEqual"), x, other), x, other
            )
        if kind == "round":
            return self.op(self.pick("Floor", "Ceil", "Round", "Sign"), x)
        if kind == "top":
            return self.op(
                "TopK", x, [self.pick(1, 2)], axis=self.axis(x), largest=self.pick(0, 1), outputs=2
            )[0]
        if kind == "position":
            y = self.op(
                self.pick("ArgMax", "ArgMin"),
                x,
                axis=self.axis(x),
                select_last_index=self.pick(0, 1),
            )
        else:
            dtype = np.dtype(
                self.pick("int8", "uint8", "int16", "uint16", "int32", "int64", "uint32", "float16")
            )
            y = self.op("Cast", self.op("Abs", x), to=onnx.helper.np_dtype_to_tensor_dtype(dtype))
            y = self.op(self.pick("Add", "Mul", "Max", "Min"), y, np.array(3, dtype))
            y = self.pick(self.transpose, self.slice, self.gather, self.concat, self.repeat)(y)
        return self.op("Cast", y, to=onnx.TensorProto.FLOAT)

    MOVES = (
        transpose,
        transpose,
        reshape,
        reshape,
        slice,
        split,
        concat,
        pad,
        gather,
        repeat,
        shuffle,
        max_pool,
        clip,
    )
    SUMS = (
        binary,
        binary,
        binary,
        unary,
        convolution,
        convolution,
        convolution,
        average_pool,
        product,
        reduce,
        softmax,
        normalize,
        resize,
    )
