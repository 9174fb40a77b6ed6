"""Audio front ends in NumPy and float64, frame by frame, and folders of models that take them."""

import json

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def speech(length, seed=0):
    """A gliding vowel that swells and fades, over a little noise."""
    time = np.arange(length) / 16000
    phase = 2 * np.pi * (110 + 20 * seed + 90 * time) * time
    vowel = sum(np.sin(k * phase) / k**2 for k in range(1, 30)) * np.sin(9 * time) ** 2
    return (0.3 * vowel + np.random.default_rng(seed).normal(0, 1e-3, length)).astype(np.float32)


def _triangles(positions, edges):
    corners = sliding_window_view(edges, 3)
    return np.stack([np.interp(positions, three, [0, 1, 0]) for three in corners], axis=1)


def _standardized(x, epsilon, ddof=0):
    return (x - x.mean(0)) / np.sqrt(x.var(0, ddof=ddof) + epsilon)


def whisper(
    x, feature_size=80, sampling_rate=16000, n_fft=400, hop_length=160, chunk_length=30, **other
):
    missing = chunk_length * sampling_rate - len(x)
    x = np.pad(x, (0, missing), constant_values=other.get("padding_value", 0))
    frames = sliding_window_view(np.pad(x, n_fft // 2, "reflect"), n_fft)[::hop_length][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(n_fft + 1)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), feature_size + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    filters = _triangles(np.linspace(0, sampling_rate // 2, power.shape[1]), edges)
    levels = np.log10(np.maximum(power @ filters * 2 / (edges[2:] - edges[:-2]), 1e-10))
    mask = np.arange(len(frames)) * hop_length < len(x) - missing
    return np.maximum(levels, levels.max() - 8).T / 4 + 1, mask


def _kaldi(x, bands, window_power):
    frames = sliding_window_view(x, 400)[::160]
    frames = frames - frames.mean(1, keepdims=True)
    frames = frames - 0.97 * np.pad(frames, [(0, 0), (1, 0)], "edge")[:, :-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(400) ** window_power, 512)) ** 2
    edges = np.linspace(np.log(720), np.log(8700), bands + 2)
    filters = _triangles(np.log(700 + np.fft.rfftfreq(512, 1 / 16000)), edges)
    return np.log(np.maximum(power @ filters, 2.0**-23))


def ast(x, num_mel_bins=128, max_length=1024, do_normalize=True, mean=-4.2677393, std=4.5689974):
    frames = _kaldi(x, num_mel_bins, 1)
    padded = np.pad(frames, [(0, max_length - len(frames)), (0, 0)])
    mask = np.arange(max_length) < len(frames)
    return (padded - mean) / (2 * std) if do_normalize else padded, mask


def speech2text(x, do_ceptral_normalize=True, normalize_means=True, normalize_vars=True):
    frames = _kaldi(x * 32768, 80, 0.85)
    if do_ceptral_normalize and normalize_means:
        frames = frames - frames.mean(0)
    if do_ceptral_normalize and normalize_vars:
        frames = frames / frames.std(0)
    return frames, np.ones(len(frames))


def seamless(x, padding_value=0):
    frames = _standardized(_kaldi(x * 32768, 80, 0.85), 1e-7, ddof=1)
    padded = np.pad(frames, [(0, len(frames) % 2), (0, 0)], constant_values=padding_value)
    return padded.reshape(-1, 160), np.arange(1, len(padded), 2) < len(frames)


def wav2vec2(x, do_normalize=True):
    return _standardized(x, 1e-7) if do_normalize else x, np.ones(len(x))


EXTRACTORS = {
    "Whisper": whisper,
    "AST": ast,
    "Speech2Text": speech2text,
    "SeamlessM4T": seamless,
    "Wav2Vec2": wav2vec2,
}


def extract(kind, audio, **settings):
    """The features and the mask of a batch."""
    rows = [EXTRACTORS[kind](row.astype(np.float64), **settings) for row in audio]
    features, masks = zip(*rows, strict=True)
    return np.array(features, np.float32), np.array(masks, np.int64)


def export(folder, case, kind, **settings):
    """Writes the model with its preprocessor_config.json, and returns its path."""
    config = {"feature_extractor_type": f"{kind}FeatureExtractor", **settings}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    (folder / "model.onnx").write_bytes(case.proto.SerializeToString())
    return folder / "model.onnx"
