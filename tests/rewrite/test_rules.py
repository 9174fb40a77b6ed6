"""What holds for all rewrite rules. The cases of each lie in the folder of its pass."""

import re
import runpy

from harness import ROOT, check, run
from harness.rules import LAST, Rule


def test_every_rule_is_listed_and_tested():
    listed = dict(re.findall(r"`(\w+)` \| (.*) \|", run("--list-rules").stdout))
    source = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
    assert set(re.findall(r'Rule k\w+(?:\[\] = \{\s*)?\{\s*"(\w+)"', source)) <= set(listed)
    assert all(listed.values())
    tables = (runpy.run_path(path) for path in (ROOT / "tests").rglob("test_rules.py"))
    assert sorted(listed) == sorted(name for table in tables for name in table.get("RULES", ()))


def test_a_misspelt_rule_is_wrong_usage():
    done = run("model.onnx", "--disable-rule", "fuse_activations")
    assert done.returncode == 2
    assert "--list-rules" in done.stderr


def test_stopping_after_any_rewrite_gives_a_right_file():
    rule = Rule("a = Pad(x, border)  b = Conv(a, w)  c = Mul(b, gain)  y = Max(c, zero)", [])
    case, last_rules, sizes = rule.case(rule.hit), [], []
    for count in range(7):
        file = check(case, *LAST, "--stop-after", count)
        last_rules += re.findall(rf"rewrite {count} is the last: (\w+)", file.stderr)
        sizes.append(file.ops.total())
    assert last_rules == [
        "rectifier",
        "search_layouts",
        "same_padding",
        "affine_into_producer",
        "fuse_activation",
    ]
    assert sizes[-1] == 1 < sizes[0]
