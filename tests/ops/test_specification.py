"""Corners of ONNX that its backend cases leave out."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from harness import check, live, model, rand, refused, single


def test_of_an_opset_listed_twice_the_highest_binds():
    case = single("Softmax", rand(2, 3, 4), opset=11)
    case.proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx", 13))
    powers = np.exp(case.samples["x"])
    check(case, expected=[powers / powers.sum(-1, keepdims=True)])


def test_mean_variance_normalization_with_empty_axes_takes_all():
    case = single("MeanVarianceNormalization", x := rand(2, 3, 4))
    empty = onnx.AttributeProto(name="axes", type=onnx.AttributeProto.INTS)
    case.proto.graph.node[0].attribute.append(empty)
    check(case, expected=[(x - x.mean()) / x.std()])


@pytest.mark.parametrize(("opset", "edge"), [(17, 4 / 46), (29, 0.08)])
def test_the_hamming_window_of_each_opset(opset, edge):
    case = single("HammingWindow", np.int32(2), opset=opset)
    check(case, expected=[np.float32([edge, 1])])


@pytest.mark.parametrize("form", [np.float32, lambda number: live(np.float32(number))])
@pytest.mark.parametrize(
    ("limit", "step", "count"), [(0.3, 0.1, 4), (0.5, 0.25, 2), (-0.3, -0.1, 4), (-1, 0.1, 0)]
)
def test_the_length_of_a_float_range(limit, step, count, form):
    case = single("Range", np.float32(0), form(limit), form(step))
    check(case, expected=[np.arange(count, dtype=np.float32) * np.float32(step)])


def test_a_live_range_of_int64():
    check(single("Range", np.int64(17 * 10**11), live(17 * 10**11 + 2**40 + 1), live(2**37)))


def test_division_keeps_all_64_bits():
    a = rand(500, dtype=np.int64, low=-(2**62), high=2**62) >> rand(500, dtype=int, low=0, high=62)
    b = (a[::-1] >> 7) | 1
    assert check(single("Div", a, live(b))).warnings == []


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_resize_of_bytes_rounds_and_saturates(mode):
    x = rand(1, 1, 4, 4, dtype=np.uint8) // 128 * np.uint8(255)
    case = single("Resize", x, None, [1, 1, 2, 2.0], mode=mode)
    check(case, expected=ReferenceEvaluator(case.proto).run(None, {"x": x}))


def test_an_antialiased_resize_of_bytes_rounds_behind_each_axis():
    x = rand(1, 1, 8, 8, dtype=np.uint8)
    check(single("Resize", x, None, [1, 1, 0.5, 0.5], mode="linear", antialias=1))


@pytest.mark.parametrize(
    "exponent", [np.int32(-1), np.int64(-2), live(np.int32([-3, -3, 2, -1, 0]))]
)
def test_an_integer_to_a_negative_power(exponent):
    check(single("Pow", np.int32([1, -1, 3, -2, 7]), exponent))


@pytest.mark.parametrize("count", ['""', "many"])
def test_a_loop_that_only_its_body_ends(count):
    text = f"""(float x) => (y) {{ y = Loop({count}, "", x) <body = step (int64 i, bool go, float s)
      => (bool more, float next) {{ next = Add(s, s)  more = Less(next, limit) }}> }}"""
    check(model(text, limit=100.0, many=50), inputs={"x": 1.5}, expected=[np.float32(192)])


@pytest.mark.parametrize("length", [8, 64])
def test_external_data_of_another_length_is_refused(tmp_path, length):
    path = tmp_path / "model.onnx"
    proto = single("Add", rand(4), rand(4, seed=1)).proto
    onnx.save(proto, path, save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "weights").write_bytes(bytes(64))
    proto = onnx.load(path, load_external_data=False)
    entries = {entry.key: entry for entry in proto.graph.initializer[0].external_data}
    entries["length"].value = str(length)
    path.write_bytes(proto.SerializeToString())
    refused(path, match=f"'c0' has a length of {length} bytes in 'weights'.* take 16")
