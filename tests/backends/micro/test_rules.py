"""Each cure of TFLite Micro has a name, and a fault that is left without its cure is refused."""

from dataclasses import replace

import numpy as np

from harness import model, refused
from harness.cures import Cure, cure_test, on_int8


def tuned(cure):
    return replace(cure, is_needed=False)


RULES = {
    "micro_dense_scales": on_int8(
        "2,8", "b = MatMul(a, k)", (8, 4), ws=np.float32([1e-3, 2e-3, 3e-3, 4e-3])
    ),
    "micro_dense_axes": on_int8("1,6,16", "b = MatMul(a, k)", (16, 5)),
    "micro_product_axes": Cure(
        "(float[2,3,2,5,4] x, float[2,3,2,4,3] v) => (y) { y = MatMul(x, v) }"
    ),
    "micro_groups": on_int8("1,4,4,4", "b = Conv<group=2>(a, k)", (6, 2, 3, 3)),
    "micro_one_row": on_int8("1,2,20", "b = Conv<strides=[2]>(a, k)", (4, 2, 3)),
    "micro_transposed_rows": on_int8(
        "1,2,3,3", "b = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(a, k)", (2, 3, 4, 4)
    ),
    "micro_pool_of_batch": on_int8("2,3,4,4", "b = MaxPool<kernel_shape=[2,2]>(a)"),
    "micro_transpose_axes": on_int8("2,3,2,3,2", "b = Transpose<perm=[4,3,2,1,0]>(a)"),
    "micro_long_transpose": on_int8("8,10000", "b = Transpose(a)"),
    "micro_few_axes": on_int8("3,4", "b = Pad(a, widths)", widths=[0, 1, 0, 1]),
    "micro_row_extremes": on_int8(
        "3,4,5",
        "m = ReduceMax(a, axes)  n = QuantizeLinear(m, s, z)  o = DequantizeLinear(n, s, z)  b = Min(a, o)",
        axes=[1, 2],
    ),
    "micro_recent_builtins": Cure("(float[3,4] x) => (y) { y = ReduceMin(x, one) }", {"one": [1]}),
    # test_tuning.py and test_activation_tables.py have the near misses of these.
    "micro_reduce_by_window": tuned(on_int8("1,4,5,3", "b = GlobalAveragePool(a)")),
    "micro_pool_scratch": tuned(
        on_int8(
            "1,4,6,6",
            """p = AveragePool<kernel_shape=[4,4]>(a)
            u = QuantizeLinear(p, fine, z)  b = DequantizeLinear(u, fine, z)""",
            fine=np.float32(1 / 256),
        )
    ),
    "micro_repeat_constant": tuned(on_int8("3,4", "b = Mul(a, half)", half=0.5)),
    "micro_subtract_by_adding": tuned(on_int8("4,4", "t = Transpose(a)  b = Sub(a, t)")),
    "micro_activation_table": tuned(on_int8("4,16", "b = Tanh(a)")),
}

test_cure = cure_test(RULES, "micro")


def test_an_open_size_that_only_a_branch_gives_is_refused():
    case = model(
        """(float[0,L] x, bool c) => (y) { n = Shape<start=1>(x)  y = If(c) <
        then_branch = a () => (t) { t = Mul(n, three) }, else_branch = b () => (e) { e = Identity(n) }> }""",
        three=[3],
    )
    refused(case, "--target", "micro", match="--dim L=N")
