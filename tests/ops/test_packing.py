"""Pack and Unpack."""

import numpy as np
import pytest

from harness import Builder, check, live, rand
from harness.evaluator import check_by_evaluator


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (32, 1), (3, 5), (256, 3), (7, 22)])
def test_packing_and_unpacking(radix, group, word):
    codes = rand(3, 50, dtype=np.uint8, high=radix - 1)
    check_by_evaluator(
        "Pack", live(codes, [3, "N"]), radix=radix, group_size=group, output_type=word
    )
    g = Builder(29)
    packed = g.Pack(live(codes), radix=radix, group_size=group, output_type=word)
    check(g.model(g.Unpack(packed, 50, radix=radix, group_size=group)), expected=[codes])
