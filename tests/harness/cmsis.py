"""Finds in a file what TFLite Micro gets wrong with CMSIS-NN, or did until lately.

The Python package has only today's reference kernels, so these follow the sources of the others.
"""

from ai_edge_litert import schema_py_generated as schema

from .tflite import dtype_of


def helium_reads_the_right_columns(length, positions, kernel, stride):
    """Plays arm_convolve_1_x_n_s8 through, on column numbers. None stands for padding."""
    total = (positions - 1) * stride + kernel - length
    if total < 0:
        return False
    before, is_odd = divmod(total, 2)
    left, right = -(-before // stride), -(-(before + is_odd) // stride)
    if left + right > positions:
        return True  # It leaves these to the general kernel.
    start = (positions - right) * stride - before
    copied = [*range(start, start + kernel - 1), *[None] * (right if is_odd else before)]
    needed = [k if k < length else None for k in range(start, length + before + is_odd)]
    return right == 0 or copied[: len(needed)] == needed


def _is_wrong_convolution(name, options, x, weights, y):
    if name == "CONV_2D" and x.shape[3] != weights.shape[3]:
        return True
    takes_one_row = (
        dtype_of(x) == "int8"
        and (name == "CONV_2D" or x.shape[3] == 1)
        and x.shape[1] == weights.shape[1] == options.dilationWFactor == 1 < weights.shape[2]
        and options.strideW * x.shape[3] % 4 == 0
    )
    sizes = x.shape[2], y.shape[2], weights.shape[2], options.strideW
    return takes_one_row and not helium_reads_the_right_columns(*map(int, sizes))


def transposed_rows(length, kernel, stride, padding, result):
    """Plays arm_transpose_conv_s8 through: which row of the sums each row that it writes holds."""
    rows, next_row = [], padding
    for start in range(0, length * stride, stride):
        if start >= padding:
            rows += range(next_row, next_row + stride) if start == next_row else [None] * stride
            next_row += stride
    for row in range(length * stride, (length - 1) * stride + kernel):
        if padding <= row < padding + result:
            rows.append(next_row if row == next_row else None)
        next_row += 1
    return rows


def _is_wrong_transposed(options, weights, x, y):
    strides = options.strideH, options.strideW
    if x.shape[3] > 16 and max(strides) <= 2:
        return False
    overlaps = [max(int(weights.shape[k + 1]) - strides[k], 0) for k in (0, 1)]
    top, left = (n // 2 if options.padding == schema.Padding.SAME else 0 for n in overlaps)
    rows = transposed_rows(x.shape[1], weights.shape[1], strides[0], top, y.shape[1])
    is_too_wide = left + y.shape[2] > x.shape[2] * strides[1] + overlaps[1]
    overruns_scratch = strides[1] > max(weights.shape[2], strides[0])
    return is_too_wide or overruns_scratch or rows != list(range(top, top + y.shape[1]))


def _is_misread_by_extremes(shape, y):
    if len(shape) < 3:
        return len(shape) == 1 and shape[0] > 1
    return shape[-3] > 1 and shape[-2:] == [1, 1] and y.shape[-2] > 1


def _is_wrong(name, options, inputs, y):
    x, rank = inputs[0], len(y.shape)
    is_int8, is_integer = dtype_of(y) == "int8", dtype_of(y).kind == "i"
    match name:
        case "FULLY_CONNECTED":
            most = 2 if is_int8 and inputs[1].shape[1] % 4 == 0 else 4
            return not 2 <= rank <= most or (is_integer and len(inputs[1].quantization.scale) > 1)
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            return is_integer and _is_wrong_convolution(name, options, x, inputs[1], y)
        case "TRANSPOSE_CONV":
            return is_int8 and _is_wrong_transposed(options, *inputs[1:3], y)
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            return is_integer and x.shape[0] > 1
        case "BATCH_MATMUL":
            return rank > 4
        case "TRANSPOSE":
            swaps_matrix = rank == 2 or (rank == 4 and list(x.shape[:2]) == list(y.shape[:2]))
            is_long = max(x.shape[-2], (min(x.shape[-2], 8) - 1) * x.shape[-1]) >= 2**16
            return is_int8 and (rank > 4 or (swaps_matrix and is_long))
        case "PAD" | "PADV2":
            return is_int8 and rank < 4
        case "MAXIMUM" | "MINIMUM":
            return is_int8 and any(_is_misread_by_extremes(list(v.shape), y) for v in inputs)
    return False


def wrong_forms(file):
    """The names of such operators."""
    return [
        name
        for name, op, graph in file.operators
        if name != "CUSTOM"
        and _is_wrong(
            name,
            op.builtinOptions,
            [graph.tensors[k] for k in op.inputs],
            graph.tensors[op.outputs[0]],
        )
    ]
