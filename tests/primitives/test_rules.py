"""A hit and near misses for each rule of primitives/."""

from harness.rules import Rule, rule_tests

RULES = {
    "merge_views": Rule(
        "a = Flatten(x)  b = Concat<axis=0>(a, a)  d = Slice(b, at0, at1, at0)  c = Reshape(d, same)  y = Mul(x, c)",
        ["a = Flatten(x)  b = Abs(a)  c = Reshape(b, same)  y = Mul(x, c)"],
        constants={"same": [1, 4, 6, 6]},
    ),
}

test_hit, test_near_miss = rule_tests(RULES)
