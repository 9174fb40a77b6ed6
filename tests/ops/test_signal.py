"""Fourier transforms and windows."""

import numpy as np
import pytest

from harness import check, rand, single

f32 = np.float32


@pytest.mark.parametrize("length", [12, 64])
def test_fourier_transforms(length):
    file = check(single("STFT", rand(2, 200, 1), np.int64(20), rand(length)), atol=1e-4)
    assert file.ops["RFFT2D"] == (length == 64)
    check(single("DFT", rand(2, length, 2), inverse=1), atol=1e-4)


@pytest.mark.parametrize(("opset", "edge"), [(17, 4 / 46), (29, 0.08)])
def test_the_hamming_window_of_each_opset(opset, edge):
    case = single("HammingWindow", np.int32(2), opset=opset)
    check(case, expected=[np.float32([edge, 1])])


@pytest.mark.parametrize("length", [7, 16, 20, 64])
def test_the_one_sided_inverse_transform(length):
    half = rand(2, 9, 2)
    expected = np.fft.irfft(half[..., 0] + 1j * half[..., 1], length)[..., None].astype(f32)
    check(single("DFT", half, length, opset=17, axis=1, inverse=1, onesided=1), expected=[expected])
