"""Unknown operators become custom ones under --allow-custom."""

from flatbuffers import flexbuffers

from harness import check, convert, rand, refused, single


def test_custom_operators_carry_their_attributes():
    attributes = {"count": -3, "gain": 0.5, "mode": "wide open", "sizes": [1, 2], "gains": [0.25]}
    case = single("com.example.Warp", rand(2, 3), **attributes)
    refused(case, "--allow-custom", match="needs the type and shape")
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    file = convert(case, "--allow-custom")
    file.assert_warns("custom_operator")
    assert file.model.operatorCodes[0].customCode == b"Warp"
    assert flexbuffers.Loads(bytes(file.operators[0][1].customOptions)) == attributes


def test_no_name_makes_an_operator_custom():
    case = single("Relu", rand(2))
    case.proto.graph.node[0].op_type = "*"
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    refused(case, match="unsupported_operator")


def test_a_custom_operator_with_an_empty_result_is_a_constant():
    case = single("com.example.Warp", rand(0, 3))
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    assert "CUSTOM" not in check(case, "--allow-custom", expected=[rand(0, 3)]).ops
