"""Seeded random graphs, float or quantized."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime

from .models import Builder
from .reference import reference

onnxruntime.set_default_logger_severity(4)


@dataclass
class Known:
    """A value of the graph. One that is not `exact` may differ by rounding between runtimes, so
    nothing that jumps, such as Floor or a comparison, may read it."""

    name: str
    array: np.ndarray
    exact: bool


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.builder = Builder()
        self.values, self.feed = [], {}
        # Equally long axes hide a mix-up from every shape check.
        self.sizes = self.rng.choice([[2], [3], [4], [1, 2, 3, 4], [2, 4, 6], [1, 5, 7, 8]])
        self.has_open_sizes = self.rng.random() < 0.25

    def pick(self, *options):
        return self.rng.choice(options)

    def array(self, *shape):
        return np.asarray(self.numbers.integers(-16, 17, shape) / 8, np.float32)

    def input(self, shape=None):
        if shape is None:
            shape = [self.pick(*self.sizes) for _ in range(self.pick(1, 2, 3, 3, 4, 4, 4, 4, 5, 6))]
        name = f"x{len(self.feed)}"
        is_open = [self.has_open_sizes and k != 1 and self.pick(0, 1) for k in range(len(shape))]
        self.builder.input(name, [f"{name}_{k}" if is_open[k] else n for k, n in enumerate(shape)])
        self.feed[name] = self.array(*shape)
        return Known(name, self.feed[name], True)

    def op(self, op_type, *operands, exact=None, outputs=1, **attributes):
        """Raises if ONNX Runtime cannot run the node."""
        known = [x for x in operands if isinstance(x, Known)]
        alone = Builder()
        feed = {
            alone.input(x.name, x.array.shape, x.array.dtype): x.array
            for x in {k.name: k for k in known}.values()
        }
        names = [x.name if isinstance(x, Known) else x for x in operands]
        made = np.atleast_1d(alone.node(op_type, *names, outputs=outputs, **attributes))
        arrays = list(reference(alone.model(*made), feed).values())
        if not all(0 < a.size < 20000 and np.abs(a.astype(float)).max() < 200 for a in arrays):
            raise ValueError("too large or empty")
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
        return (
            self.rng.choice(twins)
            if twins and kind < 0.5
            else self.array(*shape)
            if kind < 0.85
            else self.input(shape)
        )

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
        return self.op(op_type, x, self.axes(x), keepdims=self.pick(0, 1, 1), exact=False)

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
            raise ValueError("ambiguous")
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
        return self.op(
            "Einsum",
            x,
            x,
            equation=self.pick("...ij,...kj->...ik", "...i,...i->...", "ij...,ij...->j..."),
            exact=False,
        )

    def recur(self, x):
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
            raise ValueError("rounding would decide")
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

    def extend(self, methods, source=None):
        for _ in range(100):
            x = source or self.pick(self.values[-1], self.values[-1], *self.values[-4:])
            try:
                self.values.append(self.pick(*methods)(self, x))
                return self.values[-1]
            except Exception:  # The operator does not suit this value.
                continue
        return x

    def float_graph(self):
        self.values.append(self.input())
        for _ in range(self.rng.randint(2, 12)):
            self.extend(
                (
                    *self.MOVES,
                    *self.SUMS,
                    Generator.scan,
                    Generator.recur,
                    Generator.jump,
                    Generator.jump,
                )
            )
        outputs = {
            v.name: v
            for v in [self.values[-1], *self.rng.choices(self.values, k=self.pick(0, 1, 2))]
        }
        largest = max(float(np.abs(v.array).max()) for v in self.values)
        return list(outputs), {"rtol": 1e-3, "atol": 1e-4 * max(largest, 1)}

    def rounded(self, x, dtype):
        low, high = min(x.array.min(), 0), max(x.array.max(), 0.1)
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

    def quantized_graph(self):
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
            x = Generator.input(self, shape)
            zero = dtype(self.pick(0, 5, 60))
            y = self.builder.QuantizeLinear(
                x.name, np.float32(1 / 32), zero + dtype(64 * (dtype == np.uint8))
            )
            name = self.builder.DequantizeLinear(
                y, np.float32(1 / 32), zero + dtype(64 * (dtype == np.uint8))
            )
            return Known(name, x.array, False)

        self.weights, self.input = weights, on_grid
        x = self.input()
        for methods in (
            (self.MOVES,) * self.pick(0, 1, 2) + (self.SUMS,) + (self.MOVES,) * self.pick(0, 0, 1)
        ):
            x = self.extend(methods, x)
        y, scale = self.rounded(x, dtype)
        return [y.name], {"rtol": 0, "atol": 1.01 * scale}
