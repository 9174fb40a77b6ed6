"""Attention with masks."""

import numpy as np

from harness import check, live, rand, single

INF = np.float32(np.inf)


def test_a_fully_masked_query_of_attention_gives_zeros():
    q, keep = rand(1, 2, 3, 4), np.array([[0, 0, 0], [1, 0, 0], [1, 1, 1]], bool)
    for mask in (keep, live(keep), live(np.where(keep, 0, -INF).astype(np.float32))):
        check(single("Attention", q, q, q, mask, softcap=2.0, opset=23))
