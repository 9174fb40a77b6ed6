"""Classifiers, embedders and segmenters of images, in MediaPipe against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from harness import Builder, convert, rand, reference
from harness import task_models as models
from harness.mediapipe_tasks import run_task
from harness.task_models import (
    HEIGHT,
    IMAGE_FILES,
    NAMES,
    WIDTH,
    normalized,
    pictures,
    planar,
    save,
    sigmoid,
    softmax,
)

pytestmark = pytest.mark.full
PICTURES = [*pictures(3), *(np.full((HEIGHT, WIDTH, 3), level, np.uint8) for level in (0, 255))]
RAW = ("--mean", 0, "--std", 1)


def results(folder, task, *flags, images=PICTURES):
    return run_task(convert(folder, "--task", task, *flags).data, task, images)


def outputs(case, name="logits", prepare=normalized, images=PICTURES):
    return np.concatenate([reference(case, {"pixel_values": prepare(x)})[name] for x in images])


def scores_in(found, names=NAMES):
    assert all([one[i][0] for i in range(len(one))] == names for one in found)
    return [[one[i][1] for i in range(len(names))] for one in found]


def test_a_classifier(tmp_path, image_mode):
    case = models.image_classifier()
    folder = save(tmp_path / "m", case, IMAGE_FILES)
    found = results(folder, "image-classifier", *image_mode.flags, images=PICTURES[:3])
    assert_allclose(scores_in(found), softmax(outputs(case))[:3], atol=image_mode.error)


@pytest.mark.parametrize(
    "flags",
    [("--input-type", "uint8"), ("--input-type", "uint8", "--output-type", "uint8")],
    ids=["input", "both"],
)
def test_a_classifier_with_integers_at_its_ends(tmp_path, flags):
    case = models.image_classifier()
    np.save(tmp_path / "dim.npy", planar(pictures(64, seed=1)))
    flags += ("--quantize", "int8", "--calibration", tmp_path / "dim.npy")
    folder = save(tmp_path / "m", case, IMAGE_FILES)
    found = results(folder, "image-classifier", *flags, images=PICTURES[:3])
    assert_allclose(scores_in(found), softmax(outputs(case))[:3], atol=0.05)


def quantized_dynamically(g, x):
    """The scale of the last layer comes from what lies before it."""
    steps, scale, zero = g.DynamicQuantizeLinear(g.Round(g.Mul(g.Sigmoid(x), 0.0001)), outputs=3)
    sums = g.MatMulInteger(steps, rand(3, 3, dtype=np.int8), zero)
    return g.Add(g.Mul(g.Cast(sums, to=onnx.TensorProto.FLOAT), scale), [1.0, -1.0, 0.0])


def spelt_softmax(g, logits):
    powers = g.Exp(logits)
    return g.Div(powers, g.ReduceSum(powers, [1]))


@pytest.mark.parametrize(
    ("end", "settings", "flags", "then"),
    [
        (lambda g, x: g.Softmax(x), {}, [], None),
        (lambda g, x: g.Reshape(g.Sigmoid(x), [1, 3, 1, 1]), {}, [], None),
        (lambda g, x: g.Mul(g.Add(g.Softmax(x), g.Softmax(g.Neg(x))), 0.5), {}, [], None),
        (spelt_softmax, {}, [], None),
        (lambda g, x: g.Exp(g.LogSoftmax(x)), {}, [], None),
        (lambda g, x: g.LogSoftmax(x), {}, [], softmax),
        (lambda g, x: g.Relu(x), {}, [], softmax),
        (lambda g, x: g.Clip(x, 0.0, 1.0), {}, [], None),
        (lambda g, x: g.Clip(x, 0.0, 1.0), {}, ["--scores", "softmax"], softmax),
        (quantized_dynamically, {}, [], softmax),
        (lambda g, x: x, {"problem_type": "multi_label_classification"}, [], sigmoid),
        (lambda g, x: g.Sigmoid(x), {"problem_type": "multi_label_classification"}, [], None),
        (lambda g, x: x, {"problem_type": "regression"}, [], None),
        (lambda g, x: x, {"problem_type": "regression"}, ["--scores", "sigmoid"], sigmoid),
        (lambda g, x: g.Mul(g.Softmax(x), 2.0), {}, ["--scores", "raw"], None),
    ],
)
def test_only_logits_get_an_activation(tmp_path, end, settings, flags, then):
    case = models.image_classifier(end)
    files = IMAGE_FILES | {"config": IMAGE_FILES["config"] | settings}
    found = results(save(tmp_path, case, files), "image-classifier", *flags)
    expected = outputs(case).reshape(-1, 3)
    assert_allclose(scores_in(found), then(expected) if then else expected, atol=1e-5)


@pytest.mark.parametrize("scores", ["softmax", "sigmoid"])
def test_scores_that_contradict_the_model_are_warned_of(tmp_path, scores):
    folder = save(tmp_path, models.image_classifier(lambda g, x: g.Softmax(x)), IMAGE_FILES)
    file = convert(folder, "--task", "image-classifier", "--scores", scores)
    assert ("holds probabilities already" in file.stderr) == (scores == "sigmoid")
    assert (file.ops["SOFTMAX"], file.ops["LOGISTIC"]) == (1, 0)


def test_one_logit_gets_a_sigmoid(tmp_path):
    case = models.image_classifier(classes=1)
    files = IMAGE_FILES | {"config": {"id2label": {0: "spam"}}}
    found = results(save(tmp_path, case, files), "image-classifier")
    assert_allclose(scores_in(found, ["spam"]), sigmoid(outputs(case)), atol=1e-5)


def test_classes_without_a_name_keep_their_places(tmp_path):
    files = IMAGE_FILES | {"config": {"id2label": {0: "", 1: "b", 2: ""}}}
    found = results(save(tmp_path, models.image_classifier(), files), "image-classifier")
    assert len(scores_in(found, ["", "b", ""])) == len(PICTURES)


def test_a_model_that_takes_bgr(tmp_path):
    case = models.image_classifier()
    processor = {"image_processor_type": "MobileViTImageProcessor", "size": {"shortest_edge": 99}}
    processor["crop_size"] = {"height": HEIGHT, "width": WIDTH}
    folder = save(tmp_path, case, IMAGE_FILES | {"preprocessor_config": processor})
    expected = outputs(case, prepare=lambda x: normalized(x[..., ::-1], 0, 1))
    assert_allclose(scores_in(results(folder, "image-classifier")), softmax(expected), atol=1e-5)


def test_bgr_by_the_flag(tmp_path):
    case = models.image_classifier()
    found = results(save(tmp_path, case, IMAGE_FILES), "image-classifier", "--bgr")
    expected = outputs(case, prepare=lambda x: normalized(x)[:, ::-1])
    assert_allclose(scores_in(found), softmax(expected), atol=1e-5)


def test_a_quantized_model_with_bytes_at_both_ends(tmp_path):
    case = models.quantized_classifier(scale=1 / 128, zero_point=128)
    found = results(save(tmp_path, case, {"config": IMAGE_FILES["config"]}), "image-classifier")
    expected = outputs(case, "steps", prepare=lambda x: x[None]) / 256
    assert_allclose(scores_in(found), expected, atol=1 / 255)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
def test_a_model_with_its_channels_last(tmp_path, dtype):
    g = Builder()
    x = g.Cast(g.input("pixel_values", ["n", HEIGHT, WIDTH, 3], dtype), to=onnx.TensorProto.FLOAT)
    case = models.named(g, logits=g.MatMul(x, rand(3, 3) / 64))
    folder = save(tmp_path, case, {"config": IMAGE_FILES["config"]})
    found = results(folder, "image-segmenter", *([] if dtype == np.uint8 else RAW))
    expected = softmax(outputs(case, prepare=lambda x: x[None].astype(dtype)))
    assert_allclose([maps for _, maps in found], expected.transpose(0, 3, 1, 2), atol=1e-5)


def test_an_embedder(tmp_path, image_mode):
    case = models.image_embedder()
    folder = save(tmp_path / "m", case, IMAGE_FILES)
    found = results(folder, "image-embedder", *image_mode.flags, images=PICTURES[:3])
    expected = outputs(case, "pooler_output")[:3, :, 0, 0]
    assert_allclose(found, expected, atol=image_mode.error * np.abs(expected).max())


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_a_feature_map_is_pooled(tmp_path, pooling):
    case = models.image_embedder("last_hidden_state")
    found = results(save(tmp_path, case, IMAGE_FILES), "image-embedder", "--pooling", pooling)
    expected = getattr(np, pooling)(outputs(case, "last_hidden_state"), (2, 3))
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 3, 1]], ids=str)
@pytest.mark.parametrize(("channels", "kernel"), [(19, 5), (8, 25), (32, 1)])
def test_the_last_layer_shows_the_channels_of_a_map(tmp_path, order, channels, kernel):
    g = Builder()
    x = g.input("pixel_values", [1, 3, HEIGHT, WIDTH])
    maps = g.Tanh(g.Conv(x, rand(channels, 3, kernel, kernel) / kernel**2))
    expected = outputs(models.named(g, logits=maps))
    files = IMAGE_FILES | {"config": {"label_names": [f"c{i}" for i in range(channels)]}}
    folder = save(tmp_path, g.model(g.Transpose(maps, perm=order)), files)
    found = results(folder, "image-embedder", "--pooling", "mean")
    # Each term of a sum in float32 may add half a last bit, and for a flat picture they all do.
    assert_allclose(found, expected.mean((2, 3)), atol=HEIGHT * WIDTH * 2.0**-24)
    if kernel == 1:
        found = results(folder, "image-segmenter")
        assert_allclose([masks for _, masks in found], softmax(expected, 1), atol=1e-5)


def test_a_segmenter(tmp_path, image_mode):
    case = models.image_segmenter()
    folder = save(tmp_path / "m", case, IMAGE_FILES)
    found = results(folder, "image-segmenter", *image_mode.flags, images=PICTURES[:3])
    assert all(labels == NAMES for labels, _ in found)
    assert_allclose(
        [maps for _, maps in found], softmax(outputs(case), 1)[:3], atol=image_mode.error
    )


@pytest.mark.parametrize(
    ("classes", "end", "then"),
    [
        (3, lambda g, x: g.Softmax(x, axis=1), None),
        (1, lambda g, x: x, sigmoid),
        (1, lambda g, x: g.Squeeze(g.Sigmoid(x), [1]), None),
        (WIDTH, lambda g, x: x, lambda x: softmax(x, 1)),
    ],
)
def test_the_ends_of_segmenters(tmp_path, classes, end, then):
    case = models.image_segmenter(end, classes)
    files = IMAGE_FILES | {"config": {"id2label": {i: f"c{i}" for i in range(classes)}}}
    found = results(save(tmp_path, case, files), "image-segmenter")
    expected = outputs(case).reshape(-1, classes, HEIGHT, WIDTH)
    assert_allclose([maps for _, maps in found], then(expected) if then else expected, atol=1e-5)


@pytest.mark.parametrize(
    "end",
    [
        lambda g, x: g.Cast(g.ArgMax(x, axis=1, keepdims=0), to=onnx.TensorProto.UINT8),
        lambda g, x: g.Transpose(x, perm=[0, 2, 3, 1]),
    ],
    ids=["best class", "channels last"],
)
def test_a_segmenter_that_ends_in_another_form(tmp_path, end):
    found = results(save(tmp_path, models.image_segmenter(end), IMAGE_FILES), "image-segmenter")
    expected = softmax(outputs(models.image_segmenter()), 1)
    assert_allclose([maps for _, maps in found], expected, atol=1e-5)
