"""Reductions."""

import numpy as np
import pytest

from harness import Builder, check, rand


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        *(
            (f"Reduce{kind}", [axes], {})
            for kind in ("Sum", "Prod", "Max", "Min", "Mean")
            for axes in ([0, 3], [1], [2, 3])
        ),
        ("ArgMax", [], {"axis": 2}),
        ("ArgMin", [], {"axis": 0}),
        ("CumSum", [2], {"exclusive": 1}),
        ("CumSum", [0], {"reverse": 1}),
    ],
)
def test_a_reduction_of_a_constant_is_folded(op_type, operands, attributes, dtype):
    g = Builder()
    folded = g.node(op_type, rand(2, 1, 3, 2, dtype=dtype), *operands, **attributes)
    file = check(g.model(g.Max(g.input("x", []), g.Cast(folded, to=1))))
    assert set(file.ops) - {"RESHAPE"} == {"MAXIMUM"}
