"""The keys and values of grouped-query attention are not repeated."""

import numpy as np
import pytest

from harness import Builder, check


def by_expand(g, x):
    return g.Reshape(g.Expand(g.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [0, 6, -1, 8])


def by_pieces(g, x):
    heads = g.Split(x, axis=1, num_outputs=2, outputs=2)
    return g.Concat(*(g.Tile(head, [1, 3, 1, 1]) for head in heads), axis=1)


def before_the_transpose(g, x):
    x = g.Expand(g.Unsqueeze(g.Transpose(x, perm=[0, 2, 1, 3]), [3]), [1, 1, 1, 3, 1])
    return g.Transpose(g.Reshape(x, [0, 0, 6, 8]), perm=[0, 2, 1, 3])


SPELLINGS = {
    "expand": by_expand,
    "tile": lambda g, x: g.Reshape(g.Tile(g.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]), [0, 6, -1, 8]),
    "gather": lambda g, x: g.Gather(x, [0, 0, 0, 1, 1, 1], axis=1),
    "stack": lambda g, x: g.Reshape(g.Concat(*[g.Unsqueeze(x, [2])] * 3, axis=2), [0, 6, -1, 8]),
    "pieces": by_pieces,
    "before_the_transpose": before_the_transpose,
    "in_turns": lambda g, x: g.Tile(x, [1, 3, 1, 1]),
    "joined_in_turns": lambda g, x: g.Concat(x, x, x, axis=1),
}


def attention(repeat):
    g = Builder()
    query = g.input("q", ["N", 6, "S", 8])
    key, value = (repeat(g, g.input(name, ["N", 2, "T", 8])) for name in "kv")
    scores = g.MatMul(query, g.Mul(g.Transpose(key, perm=[0, 1, 3, 2]), 0.3))
    return g.model(g.MatMul(g.Softmax(scores), value))


@pytest.mark.parametrize("name", SPELLINGS)
def test_keys_and_values_are_never_repeated(name):
    case = attention(SPELLINGS[name])
    check(case, dims={"N": [1, 2], "S": [1, 3], "T": [5, 1]})
    sizes = {"N": 2, "S": 1, "T": 40}
    file = check(case, *(f"--dim={dim}={size}" for dim, size in sizes.items()), dims=sizes)
    largest = max(np.prod(tensor.shape) for tensor in file.model.subgraphs[0].tensors)
    assert largest == 2 * 2 * 40 * 8


@pytest.mark.parametrize("heads", [[0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [0, 1, 1, 0, 0, 1]])
def test_heads_that_are_picked_otherwise(heads):
    check(attention(lambda g, x: g.Gather(x, heads, axis=1)), dims={"T": 5})
