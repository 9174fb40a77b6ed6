"""The numbers that stand in for TFLite's schema, against the schema itself."""

import inspect
import re

from ai_edge_litert import schema_py_generated as schema

from harness import ROOT

SOURCE = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
# Where ours are shorter.
NAMES = {
    "activation": "fusedactivationfunction",
    "dilationw": "dilationwfactor",
    "dilationh": "dilationhfactor",
    "filterw": "filterwidth",
    "filterh": "filterheight",
    "asymmetric": "asymmetricquantizeinputs",
    "then": "thensubgraphindex",
    "else": "elsesubgraphindex",
    "cond": "condsubgraphindex",
    "body": "bodysubgraphindex",
}
KINDS = {"Int8": "b", "Bool": "b", "Int32": "ig", "Int64": "l", "Float32": "f"}


def test_builtin_codes():
    codes = re.findall(r'X\(\w+, (\d{1,3}), "(\w+)"\)', SOURCE)
    assert len(codes) > 90
    assert all(getattr(schema.BuiltinOperator, name) == int(code) for code, name in codes)


def test_option_slots():
    text = SOURCE.replace(
        "kPoolOptions)", re.search(r'kPoolOptions =\s*("[^"]*")', SOURCE)[1] + ")"
    )
    tables = re.findall(r'with_options\(\s*([1-9]\d*),((?:\s*"[^"]*")+)\)', text)
    table_names = {
        code: name for name, code in vars(schema.BuiltinOptions).items() if name[0] != "_"
    }
    assert len(tables) > 25
    for tag, fields in tables:
        table = table_names[int(tag)]
        slots = {}
        for name, function in vars(schema).items():
            if name.startswith(table + "Add") and "Slot(" in (code := inspect.getsource(function)):
                kind, slot = re.search(r"Prepend(\w+)Slot\((\d+)", code).groups()
                slots[int(slot)] = name.removeprefix(table + "Add").lower(), kind
        for slot, field in enumerate("".join(re.findall(r'"([^"]*)"', fields)).split()):
            name, kind = field.replace("_", "").split(":")
            if kind != "x":
                assert slots[slot][0] == NAMES.get(name, name), (table, field)
                assert kind in KINDS[slots[slot][1]], (table, field)
