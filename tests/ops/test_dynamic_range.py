"""Integer matrix products, and the dynamic quantization around them."""

import numpy as np
import pytest

from harness import Builder, check, live, rand, single

MS = "com.microsoft."
LAST = ("--io-layout", "channels-last")
f32 = np.float32


@pytest.mark.parametrize("depth", [30, 700, 9000])
def test_integer_products_are_exact_on_their_own(depth):
    a, b = np.full((2, depth), 255, np.uint8), rand(depth, 3, dtype=np.uint8, low=200)
    check(
        single("MatMulInteger", a, b, np.uint8(2), np.uint8(1)),
        expected=[np.int32((a - 2.0) @ (b - 1.0))],
    )


@pytest.mark.parametrize(
    "op_type", ["MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"]
)
def test_dynamic_quantization_becomes_a_hybrid_kernel(op_type):
    g, scale = Builder(), f32(0.001)
    x = g.operand(live(rand(1, 40, 1, 40)))
    w = rand(*((40, 40, 1, 1) if op_type == "ConvInteger" else (40, 40)), dtype=np.int8, low=-127)
    integers, step, offset = g.DynamicQuantizeLinear(x, outputs=3)
    if op_type == "DynamicQuantizeMatMul":
        y = g.node(MS + op_type, x, w, scale, np.int8(0))
    elif op_type == "MatMulIntegerToFloat":
        y = g.node(MS + op_type, integers, w, step, scale, offset, np.int8(0))
    else:
        y = g.Mul(
            g.Cast(g.node(op_type, integers, w, offset, np.int8(0)), to=1), g.Mul(step, scale)
        )
    file = check(g.model(y), *LAST, atol=0.01)
    assert len(file.operators) == 1 and not file.warnings and len(file.data) < 3500
