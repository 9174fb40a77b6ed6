"""Random operators: their distributions, and what a seed promises."""

import numpy as np
import pytest

from harness import convert, model, rand, run_litert, single

DRAW = "RandomNormalLike<seed=1.0>(x)"
STEP = "step (int64 i, bool c) => (bool c2, float[] n) { c2 = Identity(c)  %s }"
ROUNDS = {
    "loop": f"y = Loop(count, ) <body = {STEP % f'n = {DRAW}'}>",
    "nested": "y = Loop(count, ) <body = outer (int64 k, bool d) => (bool d2, float[] m) {"
    f" d2 = Identity(d)  m = Loop(count, ) <body = {STEP % f'n = {DRAW}'}> }}>",
    "scan": "y = Scan(rows) <num_scan_inputs = 1,"
    f" body = step (float[] row) => (float[] n) {{ n = {DRAW} }}>",
    "branch": "y = Loop(count, ) <body = %s>"
    % (
        STEP
        % f"""n = If(flag) <then_branch = a () => (float[] t) {{ t = {DRAW} }},
            else_branch = b () => (float[] e) {{ e = Identity(x) }}>"""
    ),
    "map": f"""s = SplitToSequence(rows)
        t = SequenceMap(s) <body = step (float[] row) => (float[] n) {{ n = {DRAW} }}>
        y = ConcatFromSequence<axis=0>(t)""",
    "growing": f"""v, y = Loop(count, , x) <body = step (int64 i, bool c, float[] v1) =>
        (bool c2, float[] v2, float[] n) {{ c2 = Identity(c)  v2 = Concat<axis=0>(v1, x)  n = {DRAW} }}>""",
}
f32 = np.float32


def draws(file, xnnpack=True):
    feed = {"x": np.zeros(6, "f4"), "flag": np.array(True)}
    return run_litert(file, feed, xnnpack)["y"].reshape(-1, 6)


@pytest.mark.parametrize("count", [3, 10])
@pytest.mark.parametrize("length", [6, "N"])
@pytest.mark.parametrize("name", ROUNDS)
def test_no_two_rounds_draw_the_same(name, length, count):
    text = f"(float[{length}] x, bool flag) => (y) {{ {ROUNDS[name]} }}"
    file = convert(model(text, count=count, rows=np.zeros((count, 1), "f4")))
    for xnnpack in (False, True):
        rows = draws(file, xnnpack)
        assert len(np.unique(rows, axis=0)) == len(rows) >= count
    keeps_seed = "WHILE" not in file.ops or (length == 6 and name in ("loop", "scan"))
    assert np.array_equal(draws(file), rows) == keeps_seed
    assert ("is dropped" not in file.stderr) == keeps_seed


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [("<seed=1.0>", "<seed=1.0>", True), ("<seed=0.0>", "<seed=2.0>", False), ("", "", False)],
)
def test_two_nodes_agree_only_by_their_seed(first, second, agree):
    text = f"""(float[6] x) => (y) {{ a = RandomUniformLike{first}(x)
      b = RandomUniformLike{second}(x)  y = Concat<axis=0>(a, b) }}"""
    a, b = draws(convert(model(text)))
    assert np.array_equal(a, b) == agree


def test_random_operators_keep_their_distribution():
    text = "(float[20000] x) => (y, z) { y = RandomNormalLike<mean=3.0, scale=2.0>(x) z = RandomUniformLike<low=1.0, high=5.0>(x) }"
    file = convert(model(text))
    file.assert_warns("random_numbers")
    y, z = run_litert(file, {"x": rand(20000)}).values()
    np.testing.assert_allclose([y.mean(), y.std(), z.min(), z.max()], [3, 2, 1, 5], atol=0.1)


def test_multinomial_draws_by_the_probabilities():
    logits = f32([[0, np.log(3), -1e4], [-np.inf, -np.inf, 5]])
    file = convert(single("Multinomial", logits, sample_size=4000, seed=1.0))
    (drawn,) = run_litert(file, {"x": logits}).values()
    assert drawn.dtype == np.int32 and set(drawn[0]) == {0, 1} and set(drawn[1]) == {2}
    assert abs(drawn[0].mean() - 0.75) < 0.03
