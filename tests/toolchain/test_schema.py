"""The numbers that stand in for the schemas of TFLite and of its metadata, against those."""

import importlib.metadata
import inspect
import re

import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import ROOT

pytestmark = pytest.mark.full
METADATA_SCHEMA = ROOT / "include/onnx2lite/task/schema.hpp"
SOURCE = "".join(p.read_text() for p in (ROOT / "include").rglob("*.hpp") if p != METADATA_SCHEMA)
# Where ours are shorter.
NAMES = {
    "activation": "fusedactivationfunction",
    "cellactivation": "fusedactivationfunction",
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
KINDS = {
    "Int8": "Byte",
    "Bool": "Byte",
    "Int32": "Int Subgraph",
    "Int64": "Long",
    "Float32": "Float",
}


def plain(name):
    return name.replace("_", "").lower()


def slots_of(table):
    """The schema's (name, kind) of each slot."""
    slots = {}
    for name, function in vars(schema).items():
        if name.startswith(table + "Add") and "Slot(" in (code := inspect.getsource(function)):
            kind, slot = re.search(r"Prepend(\w+)Slot\((\d+)", code).groups()
            slots[int(slot)] = name.removeprefix(table + "Add").lower(), kind
    return slots


def test_builtin_codes():
    listed = re.search(r"enum class Builtin : std::uint16_t \{(.*?)// Ours", SOURCE, re.S)[1]
    codes = re.findall(r"(\w+) = (\d+),", listed)
    names = dict(re.findall(r'kernel\(Builtin::(\w+), "(\w+)"\)', SOURCE))
    assert len(codes) > 90
    for builtin, code in codes:
        assert getattr(schema.BuiltinOperator, names[builtin]) == int(code), builtin


def test_option_slots():
    keys = re.findall(r'OptionKey (\w+)\{"(\w+)", OptionKey::k(\w+)\}', SOURCE)
    keys = {key: (plain(name), kind) for key, name, kind in keys}
    tables = re.findall(r"k(\w+) =\s*options_table\(\s*UnionTag\{([1-9]\d*)\}([^)]*)\)", SOURCE)
    assert len(tables) > 25
    for table, tag, fields in tables:
        assert getattr(schema.BuiltinOptions, table) == int(tag), table
        slots = slots_of(table)
        for slot, key in enumerate(re.findall(r"option::(\w+)", fields)):
            name, kind = keys[key]
            if kind != "Unused":
                assert slots[slot][0] == NAMES.get(name, name), (table, key)
                assert kind in KINDS[slots[slot][1]].split(), (table, key)


def test_the_slots_of_the_other_tables():
    tables = re.findall(r"struct (\w+) \{\s*enum Slot \{(.*?)\}", SOURCE, re.S)
    assert len(tables) >= 10
    for table, fields in tables:
        slots = slots_of(table)
        for name, slot in re.findall(r"k(\w+) = (\d+)", fields):
            assert slots[int(slot)][0] == name.lower(), (table, name)


def test_tensor_types():
    table = re.search(r"kTensorTypes\[\] = \{.*?\}", SOURCE, re.S)[0]
    types = re.findall(r"ElementType::(\w+)", table)
    assert len(set(types)) >= 17
    for code, name in enumerate(types):
        assert name == "Undefined" or getattr(schema.TensorType, name.upper()) == code, name


def test_the_numbers_for_four_bits():
    numbers = dict(re.findall(r"constexpr int (kInt4|kBlockwiseDetails) = (\d+);", SOURCE))
    assert int(numbers["kInt4"]) == schema.TensorType.INT4
    assert int(numbers["kBlockwiseDetails"]) == schema.QuantizationDetails.BlockwiseQuantization


def metadata_declarations():
    """By name, the slots of each table, and the numbers of each union and enumeration."""
    folder = importlib.metadata.distribution("mediapipe").locate_file("mediapipe/tasks/metadata")
    text = re.sub(r"//.*", "", "".join(path.read_text() for path in folder.glob("*.fbs")))
    found = re.findall(r"(table|union|enum) (\w+)[^{]*\{(.*?)\}", text, re.S)
    unions = {name for kind, name, _ in found if kind == "union"}
    declarations = {}
    for kind, name, body in found:
        members = re.findall(r"[A-Za-z]\w*", body)
        if kind == "table":
            members = []
            for field, type_name in re.findall(r"(\w+) *: *\[?(\w+)[^;]*;", body):
                members += [f"{field}type", field] if type_name in unions else [field]
        first = 1 if kind == "union" else 0
        declarations[name] = {m.replace("_", "").lower(): i for i, m in enumerate(members, first)}
    return declarations


def test_the_numbers_of_the_metadata():
    declared = metadata_declarations()
    ours = re.findall(r"struct (\w+) \{\s*enum \w+ \{(.*?)\}", METADATA_SCHEMA.read_text(), re.S)
    assert len(ours) > 20
    for name, members in ours:
        for member, number in re.findall(r"k(\w+) = (\d+)", members):
            assert declared[name][member.lower()] == int(number), (name, member)
