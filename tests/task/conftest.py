from typing import NamedTuple

import numpy as np
import pytest

from harness.task_models import MOST_TOKENS, VOCABULARY, pictures, planar


class Mode(NamedTuple):
    flags: list
    error: float  # The most that a probability, or an element of a unit vector, may be off.


MODES = {
    "float": Mode([], 1e-5),
    "gpu": Mode(["--target", "gpu"], 1e-5),
    "float16": Mode(["--quantize", "float16"], 2e-3),
    "dynamic": Mode(["--quantize", "dynamic"], 0.05),
    "int8": Mode(["--quantize", "int8", "--calibration"], 0.05),
}


def _mode(name, path, **samples):
    flags, error = MODES[name]
    np.savez(path, **samples)
    return Mode([*flags, path] if "--calibration" in flags else flags, error)


@pytest.fixture(params=MODES)
def image_mode(request, tmp_path):
    return _mode(request.param, tmp_path / "samples.npz", pixel_values=planar(pictures(64, seed=1)))


@pytest.fixture(params=MODES)
def text_mode(request, tmp_path):
    generator = np.random.default_rng(0)
    ids = generator.integers(1, len(VOCABULARY), (64, MOST_TOKENS))
    mask = np.int64(np.arange(MOST_TOKENS) < generator.integers(2, MOST_TOKENS + 1, (64, 1)))
    ids[:, 0] = VOCABULARY.index("[CLS]")
    samples = {"input_ids": ids * mask, "attention_mask": mask}
    if "embedder" in request.node.name:
        samples["token_type_ids"] = 0 * mask
    return _mode(request.param, tmp_path / "samples.npz", **samples)
