"""The arena with CMSIS-NN, against the least in which AllocateTensors() succeeds.

Those were found by bisection under QEMU, with TFLite Micro of 2026-08-20, its CMSIS-NN and GCC 12.2.
They hold for one file, so measure again if a case comes to be written with other operators.
"""

import json
import subprocess

import numpy as np
import pytest

from harness import Builder, convert, refused
from harness.micro import int8_flags, quantized, recurrent, rounded, weights

MICRO = ("--target", "micro")
BUILDS = "on_32_bits", "cmsis_nn", "dsp", "helium", "helium_for_size"
INT16 = np.int16


def conv(shape, filters, kernel, dtype=np.int8, group=1, **attributes):
    def layer(g, x):
        w = weights(g, filters, shape[1] // group, *kernel)
        return g.Conv(x, w, group=group, **attributes)

    return quantized(shape, layer, dtype)


def depthwise(shape, kernel, dtype=np.int8, multiplier=1, **attributes):
    return conv(shape, multiplier * shape[1], kernel, dtype, shape[1], **attributes)


def transposed(channels, kernel, strides, dtype=np.int8):
    def layer(g, x):
        return g.ConvTranspose(x, weights(g, channels, 12, *kernel, axis=1), strides=strides)

    return quantized([1, channels, 6, 7], layer, dtype)


def pool(kind, dtype=np.int8):
    return quantized([1, 300, 4, 4], lambda g, x: g.node(kind, x, kernel_shape=[2, 2]), dtype)


def dense(shape, dtype=np.int8):
    return quantized(shape, lambda g, x: g.MatMul(x, weights(g, shape[-1], 400, axis=None)), dtype)


def product(dtype=np.int8):
    g = Builder()
    a, b = (rounded(g, g.input(*one), dtype) for one in (("x", [2, 4, 6]), ("z", [2, 6, 300])))
    return g.model(rounded(g, g.MatMul(a, b), dtype))


def chain(layer, shape, count=24):
    """So many operators that their records count."""

    def layers(g, x):
        for _ in range(count - 1):
            x = rounded(g, layer(g, x), zero=5)
        return layer(g, x)

    return quantized(shape, layers)


def separable():
    """Its first layer is the peak, and leaves a gap that has room for the scratch of the second."""

    def layers(g, x):
        x = rounded(g, g.Conv(x, weights(g, 8, 64, 1, 1)))
        return g.Conv(x, weights(g, 8, 1, 3, 3), group=8)

    return quantized([1, 64, 12, 12], layers)


IMAGE = [1, 37, 9, 10]
# fmt: off
LAYERS = {
    "pointwise": conv([1, 300, 3, 3], 8, [1, 1]),
    "pointwise with strides": conv([1, 300, 3, 3], 8, [1, 1], strides=[2, 2]),
    "general": conv(IMAGE, 8, [3, 5]),
    "dilated": conv(IMAGE, 8, [3, 3], dilations=[2, 2]),
    "one row": conv([1, 200, 20], 8, [5]),
    "one padded row": conv([1, 200, 20], 8, [7], pads=[3, 3]),
    "one unevenly padded row": conv([1, 200, 20], 8, [4], pads=[1, 2]),
    "one row with strides": conv([1, 202, 20], 8, [3], pads=[0, 1], strides=[2]),
    "one row of only ends": conv([1, 200, 4], 8, [7], pads=[3, 3]),
    "one row of odd channels": conv([1, 201, 20], 8, [5]),
    "one dilated row": conv([1, 200, 20], 8, [5], dilations=[2]),
    "int16 pointwise": conv([1, 300, 3, 3], 8, [1, 1], INT16),
    "int16 general": conv(IMAGE, 8, [3, 5], INT16),
    "depthwise 3x3": depthwise(IMAGE, [3, 3], pads=[1] * 4),
    "depthwise 5x5": depthwise(IMAGE, [5, 5]),
    "depthwise 1x9": depthwise(IMAGE, [1, 9]),
    "depthwise dilated": depthwise(IMAGE, [3, 3], dilations=[2, 2]),
    "depthwise doubling": depthwise(IMAGE, [3, 3], multiplier=2),
    "depthwise of a batch": depthwise([2, 37, 9, 10], [5, 5]),
    "int16 depthwise": depthwise(IMAGE, [5, 5], INT16),
    "transposed": transposed(16, [3, 3], [2, 2]),
    "transposed, deep": transposed(17, [4, 4], [2, 2]),
    "transposed, deep, by 3": transposed(17, [3, 4], [3, 2]),
    "transposed, tall": transposed(3, [5, 1], [4, 1]),
    "int16 transposed": transposed(17, [3, 3], [2, 2], INT16),
    "average pool": pool("AveragePool"),
    "int16 average pool": pool("AveragePool", INT16),
    "max pool": pool("MaxPool"),
    "dense": dense([8, 16]),
    "dense on 3 axes": dense([2, 4, 15]),
    "int16 dense": dense([8, 16], INT16),
    "product": product(),
    "int16 product": product(INT16),
    "scratch in a gap": separable(),
    "convolutions": chain(lambda g, x: g.Conv(x, weights(g, 8, 8, 3, 3), pads=[1] * 4), [1, 8, 4, 4]),
    "dense layers": chain(lambda g, x: g.MatMul(x, weights(g, 9, 9, axis=None)), [1, 9]),
    "pools": chain(lambda g, x: g.AveragePool(x, kernel_shape=[2, 1]), [1, 8, 30, 1]),
    "products": chain(lambda g, x: g.MatMul(x, x), [2, 5, 5]),
    "sums": chain(lambda g, x: g.Add(x, x), [1, 9]),
}
NETWORKS = {
    "fused LSTM": recurrent(steps=9, size=100, batch=2),
    "float fused LSTM": recurrent(steps=9, size=100, batch=2),
    "LSTM in a loop": recurrent(),
    "GRU in a loop": recurrent("GRU"),
    "float LSTM in a loop": recurrent(),
}
# In the order of BUILDS.
LEAST = {
    "pointwise": (3296, 3296, 3296, 3296, 3296),
    "pointwise with strides": (3248, 3248, 3248, 3248, 3248),
    "general": (4192, 6416, 6416, 6432, 6432),
    "dilated": (4096, 5440, 5440, 5440, 5440),
    "one row": (4816, 8832, 8832, 5840, 5840),
    "one padded row": (4848, 10464, 10464, 6864, 6864),
    "one unevenly padded row": (4848, 8064, 8064, 5872, 5872),
    "one row with strides": (4816, 7264, 7264, 5440, 5440),
    "one row of only ends": (1520, 7136, 7136, 7168, 7168),
    "one row of odd channels": (4848, 8896, 8896, 8896, 8896),
    "one dilated row": (4784, 8800, 8800, 8832, 8832),
    "int16 pointwise": (6064, 7264, 7264, 8496, 8496),
    "int16 general": (7856, 10080, 10080, 12336, 12336),
    "depthwise 3x3": (7456, 7456, 7456, 11920, 11920),
    "depthwise 5x5": (5232, 5232, 7088, 17632, 17632),
    "depthwise 1x9": (4784, 4784, 5456, 9248, 9248),
    "depthwise dilated": (5232, 5232, 5232, 5232, 5232),
    "depthwise doubling": (8544, 8544, 8544, 8544, 8544),
    "depthwise of a batch": (9664, 9664, 9664, 9664, 9664),
    "int16 depthwise": (9664, 9664, 9664, 9664, 9664),
    "transposed": (12944, 5744, 5744, 5744, 5744),
    "transposed, deep": (14720, 8320, 8320, 8320, 8320),
    "transposed, deep, by 3": (18560, 7040, 7040, 7040, 7040),
    "transposed, tall": (11200, 5200, 5200, 5200, 5200),
    "int16 transposed": (25408, 25408, 25408, 25408, 25408),
    "average pool": (7920, 7920, 9120, 7920, 7920),
    "int16 average pool": (15424, 15424, 16624, 15424, 15424),
    "max pool": (7920, 7920, 7920, 7920, 7920),
    "dense": (3728, 3760, 3760, 5360, 5360),
    "dense on 3 axes": (3728, 3760, 3760, 5360, 5360),
    "int16 dense": (7056, 7088, 7088, 7088, 7088),
    "product": (10144, 10160, 10160, 11360, 11360),
    "int16 product": (19792, 19808, 19808, 19808, 19808),
    "scratch in a gap": (11088, 11088, 11088, 11088, 11088),
    "convolutions": (7616, 9536, 9536, 9536, 9536),
    "dense layers": (5104, 5856, 5856, 7008, 7776),
    "pools": (4688, 5072, 6992, 5072, 5072),
    "products": (6880, 7632, 7632, 9552, 9552),
    "sums": (4544, 4544, 4544, 4544, 4544),
    "fused LSTM": (5968, 8992, 8992, 8992, 8992),
    "float fused LSTM": (14144, 14368, 14368, 14368, 14368),
    "LSTM in a loop": (12992, 12992, 12992, 12992, 12992),
    "GRU in a loop": (11616, 11616, 11616, 11616, 11616),
    "float LSTM in a loop": (11936, 12000, 12000, 12000, 12000),
}
# fmt: on


def ports(kind):
    return "--io-layout", "channels-last", "--input-type", kind, "--output-type", kind


def converted(name, folder, *flags):
    """The file, and the report's sizes."""
    if name in LAYERS:
        case = LAYERS[name]
        flags += ports("int16" if name.startswith("int16") else "int8")
    else:
        case = NETWORKS[name]
        flags += ("--fused-lstm",) * ("fused" in name)
        flags += int8_flags(case, folder) * (not name.startswith("float"))
    file = convert(case, *MICRO, *flags, "--report", folder / "report.json")
    return file, json.loads((folder / "report.json").read_text())["result"]["arena_bytes"]


@pytest.mark.parametrize("name", LAYERS)
def test_each_kernel_has_its_size(name, tmp_path):
    """So little is to spare that a wrong formula shows."""
    _, sizes = converted(name, tmp_path)
    spare = np.subtract([sizes[build] for build in BUILDS], LEAST[name])
    assert spare.min() >= 0 and spare.max() <= 640, spare


@pytest.mark.parametrize("name", NETWORKS)
def test_the_arena_is_enough_and_not_much_more(name, tmp_path):
    _, sizes = converted(name, tmp_path)
    for build, least in zip(BUILDS, LEAST[name], strict=True):
        assert least <= sizes[build] <= 1.1 * least + 1024


def test_arm_compiler_has_scratch_for_a_pointwise_convolution(tmp_path):
    """From arm_convolve_get_buffer_sizes_s8.c, and not measured."""
    for name, scratch in [("pointwise", 4 * 300), ("pointwise with strides", 0)]:
        _, sizes = converted(name, tmp_path)
        assert scratch <= sizes["dsp_armclang"] - sizes["dsp"] <= scratch + 16


@pytest.mark.parametrize(
    ("cores", "build"),
    [("m0 m0plus m3 m23", "cmsis_nn"), ("m4 m7 m33 m35p", "dsp"), ("m52 m55 m85", "helium")],
)
def test_the_summary_and_the_limit_go_by_the_core(cores, build, tmp_path):
    name = "depthwise 5x5"
    for core in cores.split():
        file, sizes = converted(name, tmp_path, "--cpu", f"cortex-{core}")
        assert sizes["needed"] == sizes[build]
        assert f"an arena of {sizes[build]} bytes on this core" in file.stdout
        limited, _ = converted(
            name, tmp_path, "--cpu", f"cortex-{core}", "--max-arena", sizes[build]
        )
        assert limited.data == file.data


def test_without_a_core_the_worst_case_counts(tmp_path):
    file, sizes = converted("depthwise 5x5", tmp_path)
    assert sizes["needed"] == sizes["helium"] > 2 * max(sizes["dsp"], sizes["on_64_bits"])
    assert f"an arena of {sizes['helium']} bytes in the worst case" in file.stdout
    flags = *MICRO, *ports("int8"), "--max-arena", sizes["dsp"]
    refused(LAYERS["depthwise 5x5"], *flags, match="does not fit")
    _, sizes = converted("pointwise", tmp_path, "--cpu", "cortex-m3")
    assert sizes["needed"] < sizes["on_64_bits"]


def test_a_core_needs_its_target():
    refused(LAYERS["dense"], "--cpu", "cortex-m55", match="needs --target micro")


ZEPHYR = "-DCONFIG_TENSORFLOW_LITE_MICRO"


@pytest.mark.parametrize("name", ["depthwise 5x5", "pointwise", "dense layers", "transposed"])
def test_the_header_chooses_by_the_macros(name, tmp_path):
    _, sizes = converted(name, tmp_path, "--emit-c", tmp_path / "m.cc")
    helium = "helium helium_for_size"
    for core, macros, builds in [
        ("m3", "-DCMSIS_NN -mfloat-abi=soft", "cmsis_nn"),
        ("m7", "-DCMSIS_NN", "dsp"),
        ("m7", "-DCMSIS_NN -D__ARMCC_VERSION=6190000", "dsp_armclang"),
        ("m55+nomve", "-DCMSIS_NN", "dsp"),
        ("m55", "-DCMSIS_NN", helium),
        ("m55", "-DCMSIS_NN -DKERNELS_OPTIMIZED_FOR_SPEED", "helium"),
        ("m55", "-DCMSIS_NN -DKERNELS_OPTIMIZED_FOR_SIZE", "helium_for_size"),
        ("m55", "-DKERNELS_OPTIMIZED_FOR_SPEED", "on_32_bits"),
        ("m55", ZEPHYR, "on_32_bits"),
        ("m55", f"{ZEPHYR} {ZEPHYR}_CMSIS_NN_KERNELS", helium),
        ("m7", "", "on_32_bits dsp"),
        ("m55", "", f"on_32_bits {helium}"),
    ]:
        size = max(sizes[build] for build in builds.split())
        compiler = f"arm-none-eabi-g++ -mcpu=cortex-{core} -mfloat-abi=softfp {macros}"
        assert_arena_size(size, compiler, tmp_path)
    assert_arena_size(sizes["on_64_bits"], "g++", tmp_path)


def assert_arena_size(size, compiler, folder):
    source = f'#include "m.h"\nstatic_assert(model_m::kArenaSize == {size}, "");'
    flags = "-std=c++11 -Wall -Wundef -Werror -fsyntax-only -x c++ -"
    subprocess.run(f"{compiler} {flags}".split(), input=source, text=True, cwd=folder, check=True)
