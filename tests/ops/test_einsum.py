"""Einsum, against NumPy."""

import numpy as np
import pytest

from harness import check, live, model, rand, single


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->il", [(9, 2), (2, 9), (9, 1)]),
        ("...ii,...j->j...i", [(2, 3, 3), (1, 4)]),
        ("iji,Bk", [(3, 2, 3), (2, 2)]),
        ("a, b -> ab", [(3,), (4,)]),
        ("ab,ab,ab->", [(2, 3), (1, 3), (2, 1)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [rand(*shape, seed=k) for k, shape in enumerate(shapes)]
    case = single("Einsum", *map(live, operands), equation=equation)
    check(case, expected=[np.einsum(equation, *operands)])


def test_attention_by_einsum_costs_no_more_than_by_matmul():
    head = "(float[2,7,3,5] q, float[2,7,3,5] k) => (y)"
    einsum = check(model(head + '{ y = Einsum<equation="bqhd,bkhd->bhqk">(q, k) }'))
    assert einsum.ops == {"TRANSPOSE": 2, "BATCH_MATMUL": 1}
