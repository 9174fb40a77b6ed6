"""The tests of rewrite rules: with a rule and without, on inputs from zero to huge, and on near misses.

A folder that has rules has a test_rules.py, with a table RULES from their names to their cases.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest

from .compare import check
from .models import model, rand

f32, i8 = np.float32, np.int8
LAST = ("--io-layout", "channels-last")
IMAGE = "float[1,4,6,6] x"
CONSTANTS = {
    "zero": 0.0,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "six": 6.0,
    "tiny": 1e-35,
    "w": rand(4, 4, 3, 3),
    "w1": rand(8, 4, 1, 1),
    "gain": rand(4, 1, 1, low=0.5),
    "shift": rand(4, 1, 1),
    "plane": rand(1, 1, 6, 6),
    "border": [0, 0, 1, 1, 0, 0, 1, 1],
    "wide": [0, 0, 5, 5, 0, 0, 5, 5],
    "at0": [0],
    "at1": [1],
    "at2": [2],
    "at3": [3],
    "at4": [4],
    "at5": [5],
    "s": f32(0.02),
    "s2": f32(0.05),
    "z": i8(3),
    "wq": rand(4, 4, 1, 1, dtype=i8),
    "ws": f32(0.004),
    "z0": i8(0),
}
POOL = "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>"


@dataclass
class Rule:
    """The bodies of a graph from `x` to `y`: one that the rule changes, and some that it must not."""

    hit: str
    misses: list
    inputs: str = IMAGE
    flags: tuple = ()
    constants: dict = field(default_factory=dict)
    takes_infinity: bool = False
    tolerance: dict = field(default_factory=dict)
    # For a rule that changes the near misses too: how many of which builtins it must leave there.
    miss_keeps: dict = field(default_factory=dict)

    def case(self, body):
        used = {
            name: value
            for name, value in (CONSTANTS | self.constants).items()
            if re.search(rf"\b{name}\b", body)
        }
        return model(f"({self.inputs}) => (y) {{ {body} }}", **used)

    def check(self, body, *flags):
        case = self.case(body)
        noise = case.feed()
        if noise["x"].dtype != f32:
            ends = [{"x": np.full_like(noise["x"], end)} for end in (-128, 0, 127)]
            return check(case, *self.flags, *flags, inputs=[noise, *ends], **self.tolerance)
        for scale in (0, 1e-20, 1, 10, 1e12):
            feed = {name: f32(scale) * value for name, value in noise.items()}
            tolerance = {"atol": self.tolerance.get("atol", 1e-5) * max(scale, 1)}
            file = check(case, *self.flags, *flags, inputs=feed, **tolerance)
        if self.takes_infinity:
            x = np.where(abs(noise["x"]) > 0.8, np.copysign(f32(np.inf), noise["x"]), noise["x"])
            check(case, *self.flags, *flags, inputs={"x": x})
        return file


def rule_tests(rules):
    """The two tests of a table of rules: of their hits, and of their near misses."""

    @pytest.mark.parametrize("name", rules)
    def test_hit(name):
        rule = rules[name]
        changed = rule.check(rule.hit)
        assert rule.check(rule.hit, "--disable-rule", name).data != changed.data

    @pytest.mark.parametrize(
        ("name", "miss"),
        [(name, k) for name, rule in rules.items() for k in range(len(rule.misses))],
    )
    def test_near_miss(name, miss):
        rule = rules[name]
        body = rule.misses[miss]
        files = rule.check(body), rule.check(body, "--disable-rule", name)
        if rule.miss_keeps:
            for builtin, count in rule.miss_keeps.items():
                assert [file.ops[builtin] for file in files] == [count, count]
        else:
            assert files[0].data == files[1].data

    return test_hit, test_near_miss
