"""A forest's file and work grow with the model: many targets, sets, and uneven trees."""

import numpy as np
import pytest
from onnx import numpy_helper

from harness import check, convert, rand, reference, refused, single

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
    """A TreeEnsemble, by default on feature 0. In `if_true` and `if_false`, ~k is the leaf k."""
    lists = {
        "tree_roots": [0],
        "nodes_modes": np.zeros(len(splits), np.uint8),
        "nodes_featureids": [0] * len(splits),
        "nodes_splits": np.float32(splits),
        "leaf_weights": np.arange(1, leaves + 1, dtype=np.float32),
        "leaf_targetids": [7 * leaf % targets for leaf in range(leaves)],
    } | attributes
    for side, nodes in (("true", if_true), ("false", if_false)):
        lists[f"nodes_{side}leafs"] = [int(node < 0) for node in nodes]
        lists[f"nodes_{side}nodeids"] = [max(node, ~node) for node in nodes]
    for name, value in lists.items():
        lists[name] = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
    case = single(ML + "TreeEnsemble", np.float32(np.c_[x]), n_targets=targets, **lists)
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


@pytest.mark.parametrize("flags", [[], MICRO], ids=["litert", "micro"])
def test_a_shallow_tree_is_no_loop(flags):
    assert "WHILE" not in check(chain(64, [-1, 31, 62.5, 70]), *flags).ops


def test_a_deep_tree_is_cut_into_parts():
    file = check(chain(5000, [-1, 0, 2.5, 63.5, 4998.5, 6000, np.nan]))
    assert "WHILE" not in file.ops and file.ops["LESS_EQUAL"] <= 32


@pytest.mark.parametrize("depth", [5, 100])
def test_a_forest_of_a_constant_is_folded(depth):
    case = chain(depth, [1, 2.5, 300])
    name = case.proto.graph.input.pop().name
    case.proto.graph.initializer.append(numpy_helper.from_array(case.samples.pop(name), name))
    assert check(case, expected=[np.float32([[2], [4], [depth + 1]])]).ops.total() == 1


@pytest.mark.parametrize("depth", [1, 2, 24, 25, 32, 33, 48, 49, 64, 65, 96, 97, 128, 129, 161])
def test_every_leaf_of_a_chain_is_reached(depth):
    check(chain(depth, np.arange(depth + 1) - 0.5))


EDGES = np.float32([-np.inf, -1, -0.0, 1e-30, 1, np.nextafter(np.float32(1), 2), 2049.5, np.inf])


def uneven(depths, rows=200):
    """Thin trees with splits of every mode, and a target for each tree. Most samples get far."""
    draw = np.random.default_rng(0)
    x = draw.choice([*EDGES, np.nan], (rows, 5))
    nodes, roots, owners = [], [], []
    expected = np.zeros((rows, len(depths)), np.float32)
    tests = np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal

    def grow(tree, depth, arrives):
        if depth == 0:
            owners.append(tree)
            expected[arrives, tree] = len(owners)
            return ~(len(owners) - 1)
        number = len(nodes)
        nodes.append(None)
        mode, feature, tracks = draw.integers(6), draw.integers(5), draw.integers(2)
        split = draw.choice(EDGES)
        is_true = tests[mode](x[:, feature], split) | np.isnan(x[:, feature]) & bool(tracks)
        sides = arrives & is_true, arrives & ~is_true
        short = draw.integers(min(depth, 3))
        below = (depth - 1, short) if sides[0].sum() > sides[1].sum() else (short, depth - 1)
        after = [grow(tree, *side) for side in zip(below, sides, strict=True)]
        nodes[number] = split, *after, mode, feature, tracks
        return number

    for tree, depth in enumerate(depths):
        roots.append(grow(tree, depth, np.ones(rows, bool)))
    splits, if_true, if_false, modes, features, tracks = zip(*nodes, strict=True)
    lists = {"nodes_modes": np.uint8(modes), "nodes_featureids": features, "tree_roots": roots}
    lists |= {"nodes_missing_value_tracks_true": tracks, "leaf_targetids": owners}
    return ensemble(x, splits, if_true, if_false, len(owners), len(depths), **lists), expected


DEPTHS = [*[3, 1, 7, 2] * 15, 150, 12, 40]
FLAGS = {
    "litert": [],
    "micro": MICRO,
    "old": OLD,
    "gpu": ["--target", "gpu"],
    "half": ["--allow-float16"],
    "dynamic": ["--quantize", "dynamic"],
    "float16": ["--quantize", "float16"],
}


@pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
def test_trees_of_uneven_depth(flags):
    case, expected = uneven(DEPTHS)
    check(case, *flags, expected=[expected], rtol=0, atol=0)


def test_trees_of_uneven_depth_in_an_open_batch():
    case, expected = uneven(DEPTHS)
    (name, x), *_ = case.samples.items()
    case.proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    inputs = [{name: x[:rows]} for rows in (1, 200, 0, 3)]
    file = check(case, inputs=inputs, expected=lambda feed: [expected[: len(feed[name])]])
    assert "sized_by_data" not in file.stderr and file.ops["LESS_EQUAL"] <= 32


def test_a_level_takes_two_lookups():
    ops = convert(forest("Regressor", VOTES["all"])).ops
    assert ops["LESS_EQUAL"] == 3 and ops["GATHER"] == 6 and ops["TRANSPOSE"] >= 2


def test_trees_may_share_their_nodes():
    x = np.arange(201) - 0.5
    sides = [~k for k in range(200)], [*range(1, 200), ~200]
    roots = [136, 0, 8, 199, 184]
    expected = np.float32(np.maximum(np.arange(201)[:, None], roots) + 1).sum(1, keepdims=True)
    check(ensemble(x, range(200), *sides, 201, tree_roots=roots), expected=[expected])


def test_an_old_runtime_cannot_keep_thresholds_from_half_precision():
    refused(chain(2, [0]), "--allow-float16", "--allow-narrowing", *OLD, match="2.13 or later")


def test_a_forest_without_features_is_refused():
    refused(ensemble(np.zeros((2, 0)), [0], [~0], [~1], 2), match="it has no features")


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
