"""A hit and near misses for each rule of passes/layout/."""

from harness.rules import Rule, rule_tests

RULES = {
    "search_layouts": Rule(
        "a = Concat<axis=2>(x, x, x)  y = Conv(a, w)",
        ["y = Tanh(x)"],
    ),
}

test_hit, test_near_miss = rule_tests(RULES)
