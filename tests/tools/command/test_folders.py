"""A folder is a model: which of its files are read, and where the result goes."""

import shutil

import onnx
import pytest

from harness import convert, rand, refused, run, single
from harness.decoders import Decoder, export
from harness.hybrids import export_with_encoder

ORIGINAL = "original_max_position_embeddings"


def folder_of(folder, *names):
    """Each model has an operator of its own."""
    for name, operator in zip(names, ["Abs", "Exp", "Sin"], strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(single(operator, rand(3)).proto, folder / name)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["any name.ONNX"],
        ["model.onnx", "model_quantized.onnx", "other.onnx"],
        ["model_int8.onnx", "._model_int8.onnx", "other.onnx"],
        ["onnx/model.onnx", "onnx/model_fp16.onnx"],
        ["own.onnx", "onnx/model.onnx"],
        ["decoder_model_merged.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"],
    ],
)
def test_the_first_file_is_taken_and_named(names, tmp_path):
    file = convert(folder_of(tmp_path, *names))
    assert file.ops == {"ABS": 1}
    assert f"  from {tmp_path / names[0]}\n" in file.stdout


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "there is no .onnx file in"),
        (["a.onnx", "b.onnx"], "not clear which model .* give one of a.onnx, b.onnx"),
        (["model_fp16.onnx", "model_int8.onnx"], "not clear which model"),
        (["encoder_model.onnx", "decoder_model_merged.onnx"], "join them with --generate N"),
    ],
)
def test_a_folder_without_one_clear_model_is_refused(names, cause, tmp_path):
    refused(folder_of(tmp_path, *names), match=cause)


@pytest.mark.parametrize(
    ("given", "inside"), [("net-1.5", False), ("net-1.5/", False), (".", True), ("x/..", True)]
)
def test_the_result_lies_beside_the_folder(given, inside, tmp_path):
    folder = folder_of(tmp_path / "net-1.5", "model.onnx")
    (folder / "x").mkdir()
    assert run(given, cwd=folder if inside else tmp_path).returncode == 0
    assert [path.name for path in tmp_path.rglob("*.tflite")] == ["net-1.5.tflite"]
    assert (tmp_path / "net-1.5.tflite").exists()


def test_a_decoder_brings_the_files_of_its_variant(tmp_path):
    plain = export_with_encoder(tmp_path / "plain", "split")
    repository = folder_of(tmp_path / "hub", "onnx/encoder_model.onnx")
    shutil.copy(plain / "generation_config.json", repository)
    for path in plain.glob("*.onnx"):
        moved = repository / "onnx" / f"{path.stem}_q8.onnx"
        onnx.save(onnx.load(path), moved, save_as_external_data=True, location=moved.name + "_data")
    file = convert(repository / "onnx/decoder_with_past_model_q8.onnx", "--generate", 4)
    assert file.data == convert(plain, "--generate", 4).data
    assert file.stdout.splitlines()[1].count("_q8.onnx") == 3


@pytest.mark.parametrize("name", ["encoder_model.onnx", "decoder_model.onnx"])
def test_any_file_of_an_export_brings_the_others(name, tmp_path):
    file = convert(export_with_encoder(tmp_path, "split") / name, "--generate", 4)
    assert file.data == convert(tmp_path, "--generate", 4).data
    assert "decoder_with_past_model.onnx" in file.stdout


@pytest.mark.parametrize(
    "name", ["encoder_model.onnx", "decoder_model.onnx", "generation_config.json"]
)
def test_no_file_that_is_read_is_overwritten(name, tmp_path):
    before = (export_with_encoder(tmp_path, "split") / name).read_bytes()
    assert run(tmp_path, "--generate", 4, "-o", tmp_path / name).returncode != 0
    assert (tmp_path / name).read_bytes() == before


def test_the_builders_settings_name_no_file_elsewhere(tmp_path):
    folder = folder_of(tmp_path / "export", "a.onnx", "b.onnx", "../secret.onnx")
    (folder / "genai_config.json").write_text(
        '{"model": {"decoder": {"filename": "../secret.onnx"}}}'
    )
    refused(folder, match="names a file outside its folder")


@pytest.mark.parametrize("flags", [(), ("--litertlm",)])
def test_a_cache_is_no_longer_than_the_settings_allow(flags, tmp_path):
    export(tmp_path, Decoder().build(), config_json={"n_positions": 40, "eos_token_id": 2})
    refused(
        tmp_path, "--kv-cache", 42, *flags, match="has 40 positions, so its cache cannot have 42"
    )
    assert "decode" in str(convert(tmp_path, "--kv-cache", 40, *flags).data)


@pytest.mark.parametrize(
    ("settings", "most"),
    [
        ({"relative_attention_num_buckets": 32}, 160),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 80),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 4, ORIGINAL: 15}}, 60),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2, ORIGINAL: 15}}, 40),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 32, ORIGINAL: 15}}, 40),
        ({"rope_scaling": None}, 40),
    ],
)
def test_a_model_may_have_more_positions_than_it_was_trained_at(settings, most, tmp_path):
    export(tmp_path, Decoder().build(), config_json={"n_positions": 40} | settings)
    refused(tmp_path, "--kv-cache", most + 1, match=f"has {most} positions")
    convert(tmp_path, "--kv-cache", most)
