"""--audio, against front ends in NumPy."""

import json

import numpy as np
import pytest

from harness.audio import export, extract, speech
from harness.command import convert, refused, run
from harness.models import model, rand
from harness.reference import reference
from harness.runtimes import run_compiled, run_litert, run_resized, run_signatures

SECOND = {"chunk_length": 1}


def passing(shape="batch,a,b"):
    """A model that hands out its features and their mask."""
    return model(
        f"""(float[{shape}] input_features, int64[batch,time] attention_mask) => (y, mask) {{
            y = Identity(input_features)  mask = Identity(attention_mask) }}"""
    )


def encoder(shape="batch,80,100"):
    return model(
        f"(float[{shape}] input_features) => (y) {{ y = Conv<pads = [1, 1]>(input_features, w) }}",
        w=rand(32, 80, 3) / 8,
    )


def signals(length):
    """Examples of very different loudness, which must not affect each other."""
    gains = [1, 1e-4, 32768]
    return np.stack([speech(length, seed) * np.float32(gain) for seed, gain in enumerate(gains)])


def results(file, audio):
    feed = {"audio": audio}
    return [run_litert(file, feed), run_litert(file, feed, False), *run_resized(file, [feed])]


def assert_features(file, kind, audio, tolerance, **settings):
    features, mask = extract(kind, audio, **settings)
    for outputs in results(file, audio):
        np.testing.assert_allclose(outputs["y"], features, rtol=0, atol=tolerance, strict=True)
        np.testing.assert_array_equal(outputs["mask"], mask)


def assert_fails(file, length):
    feed = {"audio": speech(length)[None]}
    for call in (run_litert, lambda *given: run_litert(*given, False)):
        with pytest.raises(RuntimeError):
            call(file, feed)
    with pytest.raises(RuntimeError):
        run_resized(file, [feed])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"feature_size": 128, "padding_value": 0.25},
        {"n_fft": 512, "hop_length": 128, "sampling_rate": 22050},
        {"n_fft": 201, "hop_length": 77, "feature_size": 20, "sampling_rate": 8000},
        {"n_fft": 64, "hop_length": 96, "feature_size": 10},
        # Transformers works these out anew, or takes them only as arguments of a call.
        {"mel_filters": [[1.0]], "n_samples": 5, "nb_max_frames": 7, "do_normalize": True},
    ],
    ids=str,
)
def test_whisper(settings, tmp_path):
    settings = SECOND | settings
    file = convert(export(tmp_path, passing(), "Whisper", **settings), "--audio")
    rate = settings.get("sampling_rate", 16000)
    assert list(file.inputs) == ["audio"]
    assert f"at {rate} Hz" in file.stdout
    assert not file.warnings
    for audio in (signals(rate), signals(4321), signals(1), np.zeros((1, 500), np.float32)):
        assert_features(file, "Whisper", audio, 1e-4, **settings)


def test_no_samples_are_silence(tmp_path):
    file = convert(export(tmp_path, passing(), "Whisper", **SECOND), "--audio")
    for xnnpack in (True, False):
        y = run_litert(file, {"audio": np.zeros((1, 0), np.float32)}, xnnpack)["y"]
        np.testing.assert_allclose(y, np.full((1, 80, 100), -1.5), atol=1e-6)


@pytest.mark.parametrize("shape", ["1,80,100", "batch,80,100", "batch,bands,frames"])
def test_a_full_chunk_needs_no_resize_and_more_fails(shape, tmp_path):
    case = encoder(shape)
    file = convert(export(tmp_path, case, "Whisper", **SECOND), "--audio")
    assert list(file.inputs["audio"].shape) == [1, 16000]
    assert file.shape("audio")[1] == -1
    assert list(file.shape("y"))[1:] == [32, 100]
    audio = speech(16000)[None]
    expected = reference(case, {"input_features": extract("Whisper", audio, **SECOND)[0]})["y"]
    np.testing.assert_allclose(run_compiled(file, {"audio": audio})["y"], expected, atol=1e-4)
    assert_fails(file, 16001)


@pytest.mark.parametrize(
    "flags", [["--shape", "audio:3,9000"], ["--dim", "samples=9000", "--batch", 3]], ids=str
)
def test_the_length_can_be_pinned(flags, tmp_path):
    file = convert(export(tmp_path, passing(), "Whisper", **SECOND), "--audio", *flags)
    assert list(file.shape("audio")) == [3, 9000]
    assert_features(file, "Whisper", signals(9000), 1e-4, **SECOND)


@pytest.mark.parametrize("mode", ["dynamic", "int4", "float16"])
def test_quantizing_spares_the_front_end(mode, tmp_path):
    path = export(tmp_path, encoder(), "Whisper", **SECOND)
    file = convert(path, "--audio", "--quantize", mode, "--outputs", "input_features,y")
    audio = signals(12000)
    features = run_litert(file, {"audio": audio})["input_features"]
    np.testing.assert_allclose(features, extract("Whisper", audio, **SECOND)[0], atol=1e-4)
    plain = convert(path, "--audio", "--outputs", "input_features,y")
    assert len(file.data) < len(plain.data) - 32 * 80 * 3


def test_the_file_does_not_allow_float16(tmp_path):
    file = convert(export(tmp_path, passing(), "Whisper", **SECOND), "--audio", "--allow-float16")
    file.assert_warns("does not allow float16")
    assert b"reduced_precision_support" not in file.data
    assert_features(file, "Whisper", signals(3000), 1e-4, **SECOND)


def test_calibration_takes_samples_and_spares_the_front_end(tmp_path):
    case = encoder("1,80,100")
    audio = np.stack([speech(16000, seed) for seed in range(2)])
    np.save(tmp_path / "samples.npy", audio)
    flags = ["--audio", "--quantize", "int8", "--calibration", tmp_path / "samples.npy"]
    file = convert(export(tmp_path, case, "Whisper", **SECOND), *flags)
    expected = reference(case, {"input_features": extract("Whisper", audio[:1], **SECOND)[0]})["y"]
    error = run_litert(file, {"audio": audio[:1]})["y"] - expected
    assert "QUANTIZE" in file.ops
    assert np.linalg.norm(error) < np.linalg.norm(expected) / 30


@pytest.mark.parametrize(
    ("kind", "length", "message"),
    [("Whisper", 16001, "16001 on axis 1, but the most is 16000"), ("AST", 399, "least is 400")],
)
def test_a_calibration_sample_must_have_a_length_that_the_file_takes(
    kind, length, message, tmp_path
):
    np.save(tmp_path / "samples.npy", speech(length)[None])
    path = export(tmp_path, encoder("1,80,time"), kind, max_length=80, **SECOND)
    flags = ["--audio", "--quantize", "int8", "--calibration", tmp_path / "samples.npy"]
    refused(path, *flags, match=message)


def test_samples_of_16_bits(tmp_path):
    flags = ["--audio", "--input-type", "int16", "--input-scale", f"{2**-15},0"]
    file = convert(export(tmp_path, passing(), "Whisper", **SECOND), *flags)
    steps = np.int16(speech(3000)[None] * 2**15)
    expected = extract("Whisper", np.float32(steps) / 2**15, **SECOND)[0]
    np.testing.assert_allclose(run_litert(file, {"audio": steps})["y"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("AST", {"max_length": 40}),
        ("AST", {"max_length": 40, "num_mel_bins": 64, "mean": 1.5, "std": 3}),
        ("AST", {"max_length": 40, "do_normalize": False}),
        ("Speech2Text", {}),
        ("Speech2Text", {"do_ceptral_normalize": False}),
        ("Speech2Text", {"normalize_means": False}),
        ("Speech2Text", {"normalize_vars": False}),
        ("SeamlessM4T", {"padding_value": 1}),
    ],
    ids=str,
)
def test_filter_banks_of_kaldi(kind, settings, tmp_path):
    file = convert(export(tmp_path, passing(), kind, **settings), "--audio")
    assert not file.warnings
    for length in (6799, 5000, 5040):
        assert_features(file, kind, signals(length), 2e-3, **settings)
    assert_fails(file, 559 if kind == "SeamlessM4T" else 399)
    if kind == "AST":
        assert_fails(file, 6800)


@pytest.mark.parametrize("kind", ["Speech2Text", "SeamlessM4T"])
def test_silence_with_an_offset_is_normalized_to_zero(kind, tmp_path):
    file = convert(export(tmp_path, passing(), kind), "--audio")
    for outputs in results(file, np.full((1, 5040), 0.1, np.float32)):
        assert outputs["y"].size == 30 * 80
        assert not outputs["y"].any()


@pytest.mark.parametrize("settings", [{}, {"do_normalize": False}], ids=str)
def test_wav2vec2(settings, tmp_path):
    file = convert(export(tmp_path, passing("batch,time"), "Wav2Vec2", **settings), "--audio")
    for audio in (signals(480_000) + 0.05, signals(777), signals(1), np.zeros((1, 9), np.float32)):
        assert_features(file, "Wav2Vec2", audio, 1e-4, **settings)


@pytest.mark.parametrize(
    ("kind", "shape", "samples"),
    [("Speech2Text", "30,80", 5040), ("SeamlessM4T", "15,160", 5040), ("Wav2Vec2", "800", 800)],
)
def test_fixed_frames_fix_the_samples(kind, shape, samples, tmp_path):
    file = convert(export(tmp_path, passing(f"batch,{shape}"), kind), "--audio")
    assert list(file.shape("audio")) == [-1, samples]
    assert_features(file, kind, signals(samples), 2e-3)


def test_other_inputs_stay_and_tokens_keep_their_mask(tmp_path):
    case = model(
        """(int64[1,4] input_ids, float[1,80,100] input_features, int64[1,4] attention_mask)
            => (y, z) { y = Neg(input_features)  z = Mul(input_ids, attention_mask) }"""
    )
    file = convert(export(tmp_path, case, "Whisper", **SECOND), "--audio")
    assert list(file.inputs) == ["input_ids", "audio", "attention_mask"]


def test_the_only_input_may_have_any_name_and_the_file_may_lie_above(tmp_path):
    case = model("(float16[1,80,100] mel) => (float[1,80,100] y) { y = Cast<to = 1>(mel) }")
    path = export(tmp_path, case, "Whisper", **SECOND)
    (tmp_path / "onnx").mkdir()
    file = convert(path.rename(tmp_path / "onnx" / "model.onnx"), "--audio")
    audio = speech(7000)[None]
    expected = extract("Whisper", audio, **SECOND)[0]
    np.testing.assert_allclose(run_litert(file, {"audio": audio})["y"], expected, atol=1e-4)
    other = (tmp_path / "onnx").rename(tmp_path / "another_model")
    refused(other / "model.onnx", "--audio", match="preprocessor_config.json is missing")


@pytest.mark.parametrize(
    ("kind", "settings", "flags", "message"),
    [
        ("Clap", {}, [], 'names "ClapFeatureExtractor"; the known front ends are Whisper'),
        ("Whisper", {"feature_extractor_type": None}, [], "has no feature_extractor_type"),
        ("Whisper", {"auto_map": {"AutoFeatureExtractor": "own.Own"}}, [], "code of its own"),
        ("Whisper", {"dither": 1e-4}, [], "the dither 0.0001, but only 0 is"),
        ("Speech2Text", {"dither": 1}, [], "the dither 1, but only 0 is"),
        ("Whisper", {"padding_side": "left"}, [], 'the padding_side "left"'),
        ("Whisper", {"hop_length": 0}, [], "hop_length 0, but only a positive whole"),
        ("Whisper", {"n_fft": "400"}, [], 'n_fft "400", but only a positive whole'),
        ("Whisper", {"n_fft": 10**6}, [], "frame length must be from 4 to 4096"),
        ("Whisper", {"chunk_length": 10**9}, [], "number of samples must be from"),
        ("Whisper", {"padding_value": float("nan")}, [], "only a finite number"),
        ("AST", {"sampling_rate": 8000}, [], "sampling_rate 8000, but only 16000"),
        ("AST", {"std": 0}, [], "deviation is 0"),
        ("AST", {"do_normalize": "no"}, [], "only true or false"),
        ("SeamlessM4T", {"stride": 3}, [], "stride 3, but only 2"),
        ("Whisper", {"feature_size": 128}, [], "'input_features' has 80 on axis 1"),
        ("Whisper", {"chunk_length": 2}, [], "'input_features' has 100 on axis 2"),
        ("Wav2Vec2", {}, [], "'input_features' has 3 axes"),
        ("Whisper", {}, ["--dim", "samples=16001"], "at most 16000 samples, not 16001"),
        ("AST", {}, ["--dim", "samples=399"], "at least 400 samples, not 399"),
        ("Whisper", {}, ["--integer-only"], "needs float32"),
        ("Whisper", {}, ["--target", "gpu"], "half precision cannot hold"),
        ("Whisper", {}, ["--inputs", "input_features"], "needs a model that reads"),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused(kind, settings, flags, message, tmp_path):
    refused(
        export(tmp_path, encoder(), kind, **SECOND | settings), "--audio", *flags, match=message
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[1,4] a, float[1,4] b) => (y) { y = Add(a, b) }", "needs a model that reads"),
        ("(int64[1,4] a) => (y) { y = Neg(a) }", "float32 features, which 'a' is not"),
        ("(float[1,4] audio) => (y) { y = Neg(audio) }", "which the model has already"),
    ],
)
def test_a_model_without_features_is_refused(text, message, tmp_path):
    refused(export(tmp_path, model(text), "Wav2Vec2"), "--audio", match=message)


def test_the_settings_must_be_there_and_are_not_overwritten(tmp_path):
    path = export(tmp_path, encoder(), "Whisper", **SECOND)
    settings = tmp_path / "preprocessor_config.json"
    assert run(path, "--audio", "--report", settings).returncode != 0
    assert "WhisperFeatureExtractor" in settings.read_text()
    settings.write_text("{")
    refused(path, "--audio", match="preprocessor_config.json is no JSON object")
    settings.unlink()
    refused(path, "--audio", match="model.onnx: preprocessor_config.json is missing")


@pytest.mark.parametrize("key", ["feature_extractor", "audio_processor"])
def test_the_settings_may_be_part_of_a_processor(key, tmp_path):
    """As Transformers 5 saves them. An older file beside them does not count."""
    path = export(tmp_path, passing(), "AST")
    settings = SECOND | {"feature_size": 20}
    part = settings | {"feature_extractor_type": "WhisperFeatureExtractor"}
    (tmp_path / "processor_config.json").write_text(json.dumps({key: part}))
    assert_features(convert(path, "--audio"), "Whisper", signals(900), 1e-4, **settings)
    (tmp_path / "preprocessor_config.json").unlink()
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx" / "processor_config.json").write_text("{}")
    file = convert(path.rename(tmp_path / "onnx" / "model.onnx"), "--audio")
    assert_features(file, "Whisper", signals(900), 1e-4, **settings)


@pytest.mark.parametrize(
    ("model_type", "kind", "shape"),
    [("wav2vec2", "Wav2Vec2", "batch,time"), ("speech_to_text", "Speech2Text", "batch,time,80")],
)
def test_older_settings_go_by_the_type_of_the_model(model_type, kind, shape, tmp_path):
    path = export(tmp_path, passing(shape), kind)
    (tmp_path / "preprocessor_config.json").write_text('{"sampling_rate": 16000}')
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert_features(convert(path, "--audio"), kind, signals(5000), 2e-3)


def test_signatures_pin_the_samples(tmp_path):
    case, lengths = encoder("batch,80,frames"), {"short": 4000, "long": 8000}
    flags = [f"--signature={name}:batch=1,samples={n}" for name, n in lengths.items()]
    file = convert(export(tmp_path, case, "Whisper", **SECOND), "--audio", *flags)
    feeds = {name: {"audio": speech(n)[None]} for name, n in lengths.items()}
    for name, outputs in run_signatures(file, feeds).items():
        features = extract("Whisper", feeds[name]["audio"], **SECOND)[0]
        expected = reference(case, {"input_features": features})["y"]
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-3)
