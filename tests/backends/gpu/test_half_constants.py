"""Constants that the file stores as float16 meet the same faults on the GPU as others do."""

import numpy as np
import pytest

from harness import check, model, rand

pytestmark = pytest.mark.full
GPU = ("--target", "gpu")


def with_halves(shape, nodes, constant_shape):
    """`nodes` read a computed `t` and a constant `k`, which the model stores as float16."""
    return model(
        f"(float{shape} x) => (y) {{ t = Exp(x)  k = Cast<to=1>(h)  {nodes} }}",
        h=(np.abs(rand(*constant_shape)) + 0.5).astype(np.float16),
    )


@pytest.mark.parametrize(
    "operator", ["Add(t, k)", "Sub(k, t)", "Mul(k, t)", "Div(k, t)", "Max(t, k)", "Less(k, t)"]
)
@pytest.mark.parametrize(
    ("shape", "constant_shape"),
    [
        ([1, 3, 8, 32], [2, 3, 8, 32]),
        ([1, 1, 4, 4], [1, 256, 1, 1]),
        ([2, 8, 32], [8, 32]),
        ([2, 4, 1], [256]),
    ],
)
def test_arithmetic_is_right_and_stays_on_the_gpu(operator, shape, constant_shape):
    file = check(with_halves(shape, f"y = {operator}", constant_shape), *GPU)
    assert file.is_whole_on_gpu
    assert file.ops["DEQUANTIZE"] or operator.startswith("Less")  # That negates its constant.


@pytest.mark.parametrize("branches", ["t, k", "k, t"])
@pytest.mark.parametrize("constant_shape", [[2, 3, 8, 32], [8, 32]])
def test_a_select_reads_its_constant(branches, constant_shape):
    nodes = f"m = Less(x, k)  y = Where(m, {branches})"
    assert check(with_halves([2, 3, 8, 32], nodes, constant_shape), *GPU).is_whole_on_gpu


@pytest.mark.parametrize(("columns", "stays"), [(127, True), (128, False)])
def test_a_table_is_widened_for_the_gpu_unless_it_is_large(columns, stays):
    nodes = "i = ArgMax<axis=1, keepdims=0>(t)  y = Gather(k, i)"
    file = check(with_halves([4, 512], nodes, [512, columns]), *GPU)
    assert file.is_whole_on_gpu == stays
    assert ("its table is float16" in file.stderr) != stays
    assert bool(file.ops["DEQUANTIZE"]) != stays


@pytest.mark.parametrize("layer", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("operands", "stays"), [("t, k", True), ("k, t", False)])
def test_a_layer_warns_only_if_its_input_is_the_constant(layer, operands, stays):
    file = check(with_halves([4, 4, 3, 3], f"y = {layer}({operands})", [4, 4, 3, 3]), *GPU)
    assert file.is_whole_on_gpu == stays
    assert ("runs on the CPU:" in file.stderr) != stays


def test_a_large_mask_stays_on_the_gpu_beside_a_stack_of_matrices():
    """If the file were split there, the mask would come out all false."""
    nodes = "p = MatMul(t, k)  m = Greater(x, t)  n = Not(m)  y = Where(n, p, x)"
    assert check(with_halves([3, 100000, 64], nodes, [3, 64, 64]), *GPU).is_whole_on_gpu


def test_what_is_read_again_after_a_large_table_is_kept():
    """The lookup splits the file, and the accelerator would merge `t` into its sum."""
    case = model(
        """(float[4,32] x, float[4,32] v, int32[4] i) => (y, z) {
            k = Cast<to=1>(h)  t = Add(x, v)  z = ReduceSum(t, axes)  g = Gather(k, i)  y = Add(g, t)
        }""",
        h=np.ones((2048, 32), np.float16),
        axes=[1],
    )
    assert not check(case, *GPU, inputs={"i": np.arange(4, dtype=np.int32)}).is_whole_on_gpu


def test_a_small_table_may_be_rounded():
    table, rows = rand(16, 32), np.arange(4, dtype=np.int32)
    file = check(
        model("(int32[4] i) => (y) { y = Gather(k, i) }", k=table),
        *GPU,
        "--quantize",
        "float16",
        inputs={"i": rows},
        expected=[table[rows].astype(np.float16).astype(np.float32)],
    )
    assert file.is_whole_on_gpu
