"""DequantizePacked on GGUF's formats."""

import numpy as np
import pytest

from harness import rand, refused, single
from harness.evaluator import check_by_evaluator

BLOCKS = {
    "q4_0": 18,
    "q4_1": 20,
    "q5_0": 22,
    "q5_1": 24,
    "q8_0": 34,
    "q8_1": 36,
    "iq4_nl": 18,
    "mxfp4": 17,
}
SUPERBLOCKS = {
    "q2_k": 84,
    "q3_k": 110,
    "q4_k": 144,
    "q5_k": 176,
    "q6_k": 210,
    "q8_k": 292,
    "iq4_xs": 136,
}
SCALES_AT = {"q2_k": [80, 82], "q3_k": [108], "q6_k": [208], "mxfp4": [], "q8_k": [2]}


@pytest.mark.parametrize("name", BLOCKS | SUPERBLOCKS)
def test_gguf_blocks(name):
    data = rand(6, (BLOCKS | SUPERBLOCKS)[name], dtype=np.uint8)
    for first in SCALES_AT.get(name, [0, 2]):
        data[:, first + 1] &= 0b10111111  # Finite scales.
    if name == "mxfp4":
        data[:, 0] = [100, 120, 127, 128, 130, 200]
    shape = [2, 3 * (32 if name in BLOCKS else 256)]
    check_by_evaluator("DequantizePacked", data.ravel(), format=f"gguf:{name}", shape=shape)


def test_a_format_with_a_codebook_is_refused():
    case = single(
        "DequantizePacked", rand(50, dtype=np.uint8), opset=29, format="gguf:iq1_s", shape=[256]
    )
    refused(case, match=r"'gguf:iq1_s' is not supported \[unsupported\]")
