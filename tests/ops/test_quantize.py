"""QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx

from harness import Builder, check, live, rand, refused, single
from harness.quantized import weights

LAST = ("--io-layout", "channels-last")


def test_scales_along_an_axis_follow_the_layout():
    g, scales, zeros = (
        Builder(),
        rand(4, low=0.01, high=0.03),
        rand(4, dtype=np.int8, low=-9, high=9),
    )
    x = g.DequantizeLinear(live(rand(4, 4, 4, 4, dtype=np.int8)), scales, zeros, axis=1)
    check(
        g.model(g.QuantizeLinear(g.Conv(x, rand(4, 4, 1, 1)), scales, zeros, axis=2)),
        *LAST,
        steps=1,
    )


def test_blocked_four_bit_weights():
    g = Builder()
    numbers = rand(64, 12, dtype=np.int8, low=-8, high=7)
    g.graph.initializer.append(
        onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [64, 12], numbers.ravel())
    )
    check(
        g.model(
            g.MatMul(live(rand(2, 64)), g.DequantizeLinear("w", rand(4, 12), axis=0, block_size=16))
        ),
        atol=1e-4,
    )


def test_a_quantized_constant_may_be_an_output():
    g = Builder()
    check(g.model(g.Relu(live(rand(3))), weights(g, 40, 40, axis=None)))


def test_a_zero_point_that_the_type_cannot_hold():
    case = single("DequantizeLinear", np.uint8([0, 255]), np.float32(0.5), np.int8(-128))
    refused(case, match="DequantizeLinear.*zero point -128 is no uint8")
