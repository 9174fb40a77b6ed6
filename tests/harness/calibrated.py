"""Measures a quantized file against the float model."""

import numpy as np

from .reference import reference
from .runtimes import run_litert


def measured(file, case, samples, runtime=run_litert):
    """The SQNR of the outputs, which have one shape, over all samples, which go by input name."""
    feeds = [dict(zip(samples, rows, strict=True)) for rows in zip(*samples.values(), strict=True)]
    actual = np.float64([[*runtime(file, feed).values()] for feed in feeds])
    expected = np.float64([[*reference(case, feed).values()] for feed in feeds])
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
