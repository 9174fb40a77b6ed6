import pytest

from harness.random_graphs import check_seed


@pytest.mark.parametrize("first", range(0, 400, 20))
def test_random_graphs_match_onnx_runtime(first):
    assert sum(check_seed(seed) for seed in range(first, first + 20)) >= 15


@pytest.mark.parametrize("seed", [1605, 5269, 5968, 6637, 7606, 9994, 12306])
def test_graphs_that_once_failed(seed):
    assert check_seed(seed)
