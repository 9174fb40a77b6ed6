"""Weights in files beside the model."""

import onnx
import pytest

from harness import ROOT, convert, rand, refused, run, single

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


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


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "модель 1" / "a model.onnx"
    path.parent.mkdir()
    onnx.save(
        onnx.load(DIGITS), path, save_as_external_data=True, location="weights", size_threshold=0
    )
    return path


def test_external_data_lies_beside_the_model(external):
    assert run(external).returncode == 0
    assert external.with_suffix(".tflite").read_bytes() == convert(DIGITS).data
    weights = external.with_name("weights")
    assert "it is an input" in run(external, "-o", weights).stderr
    weights.write_bytes(weights.read_bytes()[:-1])
    refused(external, match="'weights' are cut off")
    weights.unlink()
    refused(external, match="'weights' are missing")


@pytest.mark.parametrize("location", ["../secret", "a/../../secret", "{root}/secret", "link"])
def test_external_data_never_comes_from_outside(external, location, tmp_path):
    external.with_name("weights").rename(tmp_path / "secret")
    external.with_name("link").symlink_to(tmp_path / "secret")
    proto = onnx.load(external, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = location.format(root=tmp_path)
    external.write_bytes(proto.SerializeToString())
    refused(external, match="outside its folder|out of the model's folder")


def test_a_model_converts_in_the_cache_of_hugging_face(external, tmp_path):
    expected = convert(external).data
    blobs = tmp_path / "blobs"
    blobs.mkdir()
    for index, path in enumerate((external, external.with_name("weights"))):
        path.symlink_to(path.rename(blobs / f"hash{index}"))
    assert convert(external).data == expected
    (blobs / "deeper").mkdir()
    (blobs / "hash1").symlink_to((blobs / "hash1").rename(blobs / "deeper" / "hash1"))
    refused(external, match="out of the model's folder")
