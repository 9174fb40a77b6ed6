"""Trains digits.onnx on scikit-learn's copy of the UCI handwritten digits (E. Alpaydin, C. Kaynak).

python examples/digits/train.py              trains the model and writes it beside this script
python examples/digits/train.py samples.npz  writes calibration samples instead
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from sklearn.datasets import load_digits

Array = NDArray[Any]
FILTERS = 12
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
digits (float[1,1,8,8] image) => (float[1,10] probabilities) {
    features = Conv(image, kernels, shifts)
    active = Relu(features)
    pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(active)
    flat = Flatten(pooled)
    scores = Gemm(flat, weights, biases)
    probabilities = Softmax(scores)
}"""


def digits(held_out: bool) -> tuple[Array, Array]:
    """Every third image is held out."""
    data = load_digits()
    chosen = (np.arange(len(data.target)) % 3 == 0) == held_out
    return (data.images[chosen, None] / 16).astype(np.float32), data.target[chosen]


def gradients(parameters: list[Array], images: Array, labels: Array) -> list[Array]:
    kernels, shifts, weights, biases = parameters
    patches = np.lib.stride_tricks.sliding_window_view(images[:, 0], (3, 3), axis=(1, 2))
    features = np.einsum("nyxij,fij->nfyx", patches, kernels[:, 0]) + shifts[:, None, None]
    blocks = np.maximum(features, 0).reshape(-1, FILTERS, 3, 2, 3, 2)
    pooled = blocks.max(axis=(3, 5), keepdims=True)
    flat = pooled.reshape(len(images), -1)
    scores = flat @ weights + biases
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(images)
    winners = (blocks == pooled) & (blocks > 0)
    back = (winners * (error @ weights.T).reshape(pooled.shape)).reshape(features.shape)
    for_kernels = np.einsum("nfyx,nyxij->fij", back, patches)[:, None]
    return [for_kernels, back.sum(axis=(0, 2, 3)), flat.T @ error, error.sum(axis=0)]


def train() -> onnx.ModelProto:
    generator = np.random.default_rng(0)
    shapes = [(FILTERS, 1, 3, 3), (FILTERS,), (FILTERS * 9, 10), (10,)]
    parameters = [generator.normal(0, 0.2, shape) for shape in shapes]
    momenta = [np.zeros(shape) for shape in shapes]
    images, labels = digits(held_out=False)
    for _ in range(4000):
        batch = generator.integers(0, len(images), 32)
        for k, gradient in enumerate(gradients(parameters, images[batch], labels[batch])):
            momenta[k] = 0.9 * momenta[k] + gradient + 1e-3 * parameters[k]
            parameters[k] -= 0.03 * momenta[k]
    model = onnx.parser.parse_model(GRAPH)
    for name, values in zip(["kernels", "shifts", "weights", "biases"], parameters, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    return model


if __name__ == "__main__":
    if len(sys.argv) > 1:
        np.savez(sys.argv[1], image=digits(held_out=False)[0][:200])
    else:
        onnx.save(train(), Path(__file__).with_name("digits.onnx"))
