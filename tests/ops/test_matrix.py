"""Matrix products."""

import numpy as np
import pytest

from harness import live, rand
from harness.evaluator import check_by_evaluator


@pytest.mark.parametrize("tokens", [1, 6])
def test_grouped_products_with_few_and_many_choices(tokens):
    groups = live(rand(tokens, 2, dtype=np.int64, low=0, high=3))
    check_by_evaluator("GroupedMatMul", rand(tokens, 5), rand(4, 5, 3), groups, rand(4, 3))
