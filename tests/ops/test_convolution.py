"""Convolutions whose channels, strides or pads pass what a kernel counts."""

import pytest

from harness import check, rand, refused, single


@pytest.mark.parametrize(("channels", "multiplier", "count"), [(4832, 1, 1), (2600, 2, 2)])
def test_a_depthwise_convolution_of_very_many_channels(channels, multiplier, count):
    weights, bias = rand(channels * multiplier, 1, 3), rand(channels * multiplier)
    file = check(single("Conv", rand(1, channels, 4), weights, bias, group=channels))
    assert file.ops["DEPTHWISE_CONV_2D"] == count


@pytest.mark.parametrize("step", ["strides", "dilations"])
@pytest.mark.parametrize("group", [1, 2])
def test_a_convolution_steps_at_most_as_far_as_16_bits_count(step, group):
    def case(length):
        weights = rand(2, 2 // group, 3)
        return single("Conv", rand(1, 2, 70000), weights, group=group, **{step: [length]})

    check(case(32767))
    refused(case(32768), match="Conv.*strides and dilations end at 32767")


def test_a_transposed_convolution_may_step_further():
    check(single("ConvTranspose", rand(1, 2, 3), rand(2, 2, 3), strides=[32768]))


@pytest.mark.parametrize("pad", [32766, 32768])
def test_padding_beyond_16_bits(pad):
    x = rand(1, 2, 80001)
    check(single("Conv", x, rand(2, 2, 5), dilations=[pad // 2], pads=[pad] * 2))
    for pool in ("MaxPool", "AveragePool"):
        check(single(pool, x, kernel_shape=[2 * pad + 1], strides=[20000], pads=[pad] * 2))
