"""int8 LOGISTIC and TANH as tables, which give the very integers that the kernels do."""

import numpy as np
import pytest

from harness import Builder, check, convert, run_litert, run_micro
from harness.micro import arena_of, int8_flags, recurrent

MICRO = ("--target", "micro")
KERNELS = ("--disable-rule", "micro_activation_table")
EVERY_INTEGER = np.arange(-128, 128).astype(np.int8)


def rounded(g, x, scale, zero=0):
    grid = np.float32(scale), np.int8(zero)
    return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)


def on_integers(function, shape=(256,), scale=0.05, zero=3, result=(1 / 100, -5)):
    g = Builder()
    x = g.DequantizeLinear(g.input("x", shape, np.int8), np.float32(scale), np.int8(zero))
    return g.model(g.QuantizeLinear(function(g, x), np.float32(result[0]), np.int8(result[1])))


def sigmoid(g, x):
    return rounded(g, g.Sigmoid(x), 1 / 256, -128)


def tanh(g, x):
    return rounded(g, g.Tanh(x), 1 / 128)


def swish(g, x):
    return g.Mul(x, sigmoid(g, x))


def shifted_tanh(g, x):
    inner = rounded(g, g.Mul(x, np.float32(0.7)), 0.031, 9)
    return g.Relu(g.Add(tanh(g, inner), np.float32(0.3)))


def has_kernel(file):
    return "LOGISTIC" in file.ops or "TANH" in file.ops


def like_the_kernels(case, *flags):
    """The file, once it has given what one without tables does."""
    file, plain = convert(case, *MICRO, *flags), convert(case, *MICRO, *KERNELS)
    assert has_kernel(plain)
    feed = {"x": np.resize(EVERY_INTEGER, case.feed()["x"].shape)}
    np.testing.assert_equal(run_micro(file, feed, arena_of(file)), run_micro(plain, feed))
    return file


@pytest.mark.parametrize("function", [sigmoid, tanh, swish, shifted_tanh])
@pytest.mark.parametrize(("scale", "zero"), [(3e-4, 0), (0.0213, -128), (0.11, 17), (1.3, 127)])
def test_a_table_has_the_results_of_the_kernels(function, scale, zero):
    file = like_the_kernels(on_integers(function, scale=scale, zero=zero))
    assert file.ops["GATHER"] == 1 and not has_kernel(file)
    assert "MUL" not in file.ops and "QUANTIZE" not in file.ops


@pytest.mark.parametrize("shape", [(8,), (2, 3, 5), (2, 3, 2, 2, 3)])
def test_a_table_is_within_a_step_in_every_runtime(shape):
    assert check(on_integers(tanh, shape), *MICRO, steps=1).ops["GATHER"] == 1


def test_a_result_that_is_read_again_ends_the_chain():
    def twice(g, x):
        gate = sigmoid(g, x)
        return g.Add(rounded(g, g.Mul(x, gate), 0.04), g.Transpose(gate))

    file = like_the_kernels(on_integers(twice, (16, 16)))
    assert file.ops["GATHER"] == file.ops["MUL"] == 1


def test_a_constant_of_several_numbers_ends_the_chain():
    def weighted(g, x):
        gains = g.DequantizeLinear(np.int8([1, 50, 90, 127]), np.float32(0.01))
        return g.Mul(tanh(g, x), gains)

    file = like_the_kernels(on_integers(weighted, (64, 4)))
    assert file.ops["GATHER"] == file.ops["MUL"] == 1


def test_a_few_elements_keep_the_kernel():
    assert has_kernel(like_the_kernels(on_integers(tanh, (7,))))


def test_a_large_tensor_is_looked_up_in_parts():
    case = on_integers(swish, (1, 37, 41, 32))
    file = like_the_kernels(case)
    assert file.ops["GATHER"] > 1 and not has_kernel(file)
    assert arena_of(file) < 1.1 * arena_of(convert(case, *MICRO, *KERNELS))
    feed = case.feed()
    np.testing.assert_equal(run_litert(file, feed), run_micro(file, feed))


def test_a_table_takes_more_memory_only_if_there_is_some():
    case = on_integers(tanh, (200, 200))
    plain = like_the_kernels(case)
    assert has_kernel(plain)
    assert like_the_kernels(case, "--max-arena", 500_000).ops["GATHER"] == 1
    assert like_the_kernels(case, "--max-arena", 150_000).ops["GATHER"] > 1
    small = on_integers(tanh)
    tight = convert(small, *MICRO, *KERNELS)
    assert like_the_kernels(small, "--max-arena", arena_of(tight)).data == tight.data


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_cell_has_no_slow_operator(kind, tmp_path):
    case = recurrent(kind, steps=12, size=16)
    flags = (*MICRO, *int8_flags(case, tmp_path))
    file, feed = convert(case, *flags), case.feed()
    assert not {"LOGISTIC", "TANH", "SUB"} & set(file.ops)
    np.testing.assert_equal(run_micro(file, feed), run_micro(convert(case, *flags, *KERNELS), feed))


def test_other_targets_keep_the_kernels():
    for flags in ((), ("--target", "ethos-u")):
        assert has_kernel(convert(on_integers(tanh), *flags))
