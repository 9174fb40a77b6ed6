"""Protobuf may split a message over several fields, which a reader merges."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import check, convert, model, rand, refused


def field(number, payload):
    """A field that holds a message."""
    encoded = b""
    for value in (number << 3 | 2, len(payload)):
        while value > 127:
            encoded, value = encoded + bytes([value & 127 | 128]), value >> 7
        encoded += bytes([value])
    return encoded + payload


def pieces(message):
    """One piece for each element and scalar. A single message goes into as many as it has."""
    for descriptor, value in message.ListFields():
        if descriptor.message_type is None:
            yield type(message)(**{descriptor.name: value}).SerializeToString()
        elif hasattr(value, "ListFields"):
            yield from (field(descriptor.number, piece) for piece in [*pieces(value), b""])
        else:
            yield from (field(descriptor.number, b"".join(pieces(item))) for item in value)


def test_a_model_that_is_split_at_every_depth_gives_the_same_file():
    text = """(float[N,3] x, bool flag) => (y) { k = Constant<value = float[3] {1, 2, 3}>()
      s = Add(x, k)  t = Mul(s, sparse)
      y = If(flag) <then_branch = a () => (float[] p) { q = Sin(t)  p = Add(q, w) },
                    else_branch = b () => (float[] e) { e = Abs(t) }> }"""
    proto = model(text, w=rand(3)).proto
    values, indices = numpy_helper.from_array(rand(2), "sparse"), np.int64([0, 2])
    proto.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [3])
    )
    split = b"".join(pieces(proto))
    assert onnx.load_from_string(split) == proto and len(split) > proto.ByteSize()
    assert convert(split).data == check(proto).data


def with_input_types(*types):
    proto = model("(float[2] x) => (y) { y = Abs(x) }").proto
    del proto.graph.input[:]
    info = field(1, b"x") + b"".join(field(2, piece) for piece in types)
    return proto.SerializeToString() + field(7, field(11, info))


def tensor_type(element_type, shape):
    return helper.make_tensor_type_proto(element_type, shape).SerializeToString()


def test_the_last_scalar_wins_and_lists_are_joined():
    file = convert(with_input_types(tensor_type(1, [2]), tensor_type(6, [3])))
    assert (file.dtype("x"), file.shape("x")) == (np.int32, [2, 3])


def test_a_member_of_a_oneof_clears_the_others():
    sequence = field(4, field(1, tensor_type(1, [2])))
    file = convert(with_input_types(tensor_type(1, [2]), sequence, tensor_type(1, [3])))
    assert file.shape("x") == [3]
    refused(with_input_types(tensor_type(1, [2]), sequence), match="is a sequence")


@pytest.mark.parametrize(("order", "size"), [(1, -1), (-1, 5)])
def test_a_dimension_is_its_last_number_or_name(order, size):
    dimension = b"".join([b"\x08\x05", field(2, b"N")][::order])
    data = with_input_types(field(1, b"\x08\x01" + field(2, field(1, dimension))))
    assert convert(data).shape("x") == [size]


def test_one_part_may_not_complete_another():
    whole = tensor_type(1, [2])
    refused(with_input_types(whole[:3], whole[3:]), match="cut off")
