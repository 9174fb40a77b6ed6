"""A forest's file grows with the model: many targets, sets of categories, and deep trees."""

import numpy as np
import pytest
from onnx import numpy_helper

from harness import check, rand, reference, single

ML = "ai.onnx.ml."
X = rand(5, 4)
TARGETS = 40
MICRO, OLD = ["--target", "micro"], ["--runtime-version", "2.9"]


def forest(kind, targets_of, trees=160, x=X, targets=TARGETS, **attributes):
    """Full trees of eight leaves. `targets_of(tree, leaf, generator)` lists a leaf's targets."""
    generator = np.random.default_rng(0)
    ids = np.tile(np.arange(15), trees)
    votes = [
        (tree, 7 + leaf, int(target))
        for tree in range(trees)
        for leaf in range(8)
        for target in targets_of(tree, leaf, generator)
    ]
    prefix = "class" if kind == "Classifier" else "target"
    lists = {
        "nodes_treeids": np.repeat(np.arange(trees), 15),
        "nodes_nodeids": ids,
        "nodes_featureids": generator.integers(0, 4, len(ids)),
        "nodes_modes": np.where(ids < 7, "BRANCH_LEQ", "LEAF"),
        "nodes_values": rand(len(ids)) / 2,
        "nodes_truenodeids": np.where(ids < 7, 2 * ids + 1, 0),
        "nodes_falsenodeids": np.where(ids < 7, 2 * ids + 2, 0),
        f"{prefix}_weights": rand(len(votes)) - 0.5,
    }
    for name, column in zip(("treeids", "nodeids", "ids"), np.transpose(votes), strict=True):
        lists[f"{prefix}_{name}"] = column
    lists = {name: values.tolist() for name, values in lists.items()} | attributes
    if kind == "Regressor":
        return single(ML + "TreeEnsembleRegressor", x, n_targets=targets, **lists)
    labels = list(range(targets))
    return single(ML + "TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=labels, **lists)


VOTES = {
    "one for each tree": lambda tree, leaf, _: [tree % (TARGETS - 1)] * (leaf != 3),
    "one for each leaf": lambda tree, leaf, draw: draw.integers(0, TARGETS, 1),
    "a few": lambda tree, leaf, draw: draw.integers(0, TARGETS, draw.integers(0, 4)),
    "mostly one": lambda tree, leaf, draw: draw.permutation(TARGETS)[: 1 if tree else 5 * leaf],
    "mostly a few": lambda tree, leaf, draw: draw.permutation(TARGETS)[: leaf % 3 if tree else 30],
    "all": lambda tree, leaf, _: range(TARGETS),
}


def check_small(case, *flags, **checking):
    file = check(case, *flags, **checking)
    assert len(file.data) < case.proto.ByteSize() * 1.5
    return file


@pytest.mark.parametrize("flags", [[], MICRO], ids=["litert", "micro"])
@pytest.mark.parametrize("votes", VOTES)
def test_many_classes(votes, flags):
    check_small(forest("Classifier", VOTES[votes]), *flags)


@pytest.mark.parametrize("function", ["AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("votes", ["one for each tree", "a few", "mostly one"])
def test_many_targets(votes, function):
    check_small(forest("Regressor", VOTES[votes], aggregate_function=function))


@pytest.mark.parametrize("flags", [[], OLD], ids=["new", "old"])
@pytest.mark.parametrize("votes", ["one for each tree", "a few"])
def test_an_open_batch_is_sized_before_the_call(votes, flags):
    case = forest("Regressor", VOTES[votes])
    case.proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    case.samples.clear()
    assert not check_small(case, *flags, dims={"N": [1, 7, 0]}).warnings


def ensemble(x, splits, if_true, if_false, leaves, targets=1, **attributes):
    """A TreeEnsemble on feature 0. In `if_true` and `if_false`, ~k is the leaf k."""
    lists = {"tree_roots": [0], "nodes_modes": np.zeros(len(splits), np.uint8)} | attributes
    lists |= {
        "nodes_splits": np.float32(splits),
        "nodes_featureids": [0] * len(splits),
        "leaf_weights": np.arange(1, leaves + 1, dtype=np.float32),
        "leaf_targetids": [7 * leaf % targets for leaf in range(leaves)],
    }
    for side, nodes in (("true", if_true), ("false", if_false)):
        lists[f"nodes_{side}leafs"] = [int(node < 0) for node in nodes]
        lists[f"nodes_{side}nodeids"] = [max(node, ~node) for node in nodes]
    for name, value in lists.items():
        lists[name] = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
    case = single(ML + "TreeEnsemble", np.float32(x)[:, None], n_targets=targets, **lists)
    case.proto.opset_import[1].version = 5
    return case


def chain(depth, x, targets=1):
    after = [*range(1, depth), ~depth]
    return ensemble(x, range(depth), [~k for k in range(depth)], after, depth + 1, targets)


@pytest.mark.parametrize("flags", [[], MICRO], ids=["litert", "micro"])
@pytest.mark.parametrize("x", [[-1, 2.5], [0, 63.5, 998.5, 2000, np.nan]], ids=["early", "late"])
def test_a_deep_tree_of_many_targets_is_a_loop(x, flags):
    file = check(chain(1000, x, targets=300), *flags)
    assert file.ops["WHILE"] == 1 and len(file.data) < 50_000


def test_a_shallow_tree_is_no_loop():
    assert "WHILE" not in check(chain(64, [-1, 31, 62.5, 70])).ops


@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize("count", [1, 2, 3, 500])
def test_a_set_is_searched_by_halves(count, tracks_true):
    members = np.float32(np.random.default_rng(count).permutation(3 * count)[:count] - count)
    near = [np.nextafter(members, np.float32(end)) for end in (-1e9, 1e9)]
    x = np.concatenate([members, *near, members + 1, [np.nan, np.inf, -np.inf]])
    x = x[(x == 0) | ~(abs(x) < 1e-30)]
    case = ensemble(
        x,
        [0],
        [~0],
        [~1],
        leaves=2,
        nodes_modes=np.uint8([6]),
        membership_values=np.float32([*members, members[0], np.nan]),
        nodes_missing_value_tracks_true=[tracks_true],
    )
    # ONNX Runtime rounds a feature to a whole number in some sets.
    expected = np.float32(2 - (np.isin(x, members) | np.isnan(x) * bool(tracks_true)))[:, None]
    assert check(case, expected=[expected]).ops["LESS_EQUAL"] <= np.log2(count + 1) + 2


@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize("mode", range(7))
def test_nothing_compares_with_a_nan_or_lies_in_an_empty_set(mode, tracks_true):
    x = np.float32([0, 1, np.inf, -np.inf, np.nan])
    lists = {"nodes_modes": np.uint8([mode]), "nodes_missing_value_tracks_true": [tracks_true]}
    if mode == 6:
        lists["membership_values"] = np.float32([np.nan])
    is_true = (mode == 5) | np.isnan(x) * bool(tracks_true)
    check(
        ensemble(x, [np.nan], [~0], [~1], 2, **lists), expected=[np.float32(2 - is_true)[:, None]]
    )


@pytest.mark.parametrize("function", ["SUM", "MIN"])
def test_a_target_with_no_vote_has_its_base_value(function):
    # ONNX Runtime gives 0 there, against the specification.
    plain = forest("Regressor", VOTES["a few"], trees=9, aggregate_function=function)
    (scores,) = reference(plain, plain.feed()).values()
    assert (scores == 0).any()
    base = rand(TARGETS)
    attributes = {"aggregate_function": function, "base_values": base.tolist()}
    check(forest("Regressor", VOTES["a few"], trees=9, **attributes), expected=[scores + base])
