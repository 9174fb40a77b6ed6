"""Converts with samples, which go by input name."""

import numpy as np
import pytest

from harness import convert


@pytest.fixture
def quantize(tmp_path):
    def with_samples(case, samples, *flags, mode="int8", action=convert, **options):
        np.savez(tmp_path / "samples.npz", **samples)
        flags += ("--quantize", mode) if mode else ()
        return action(case, "--calibration", tmp_path / "samples.npz", *flags, **options)

    return with_samples
