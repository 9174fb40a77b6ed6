"""Each head of a detector, in MediaPipe against ONNX Runtime and that head's own decoding."""

import numpy as np
import pytest

from harness import Builder, convert, reference
from harness import task_models as models
from harness.mediapipe_tasks import run_task
from harness.task_models import (
    HEIGHT,
    IMAGE_FILES,
    NAMES,
    WIDTH,
    normalized,
    pictures,
    save,
    sigmoid,
    softmax,
    ultralytics,
)

pytestmark = pytest.mark.full
# A flat picture is the same at any size, and a large one gives finer boxes.
SCALE = 20
FLAT = [np.full((HEIGHT, WIDTH, 3), colour, np.uint8) for colour in ((200, 30, 90), (40, 160, 70))]


def corners(boxes):
    return np.concatenate([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)


def by_best_class(boxes, scores):
    return boxes, scores.argmax(1), scores.max(1)


def yolo_rows(case, picture):
    return reference(case, {"pixel_values": normalized(picture, 0, 1)})["output0"][0]


def decode_yolov5(case, picture):
    rows = yolo_rows(case, picture)
    return by_best_class(corners(rows[:, :4]), rows[:, 4:5] * rows[:, 5:])


def decode_yolov8(case, picture):
    rows = yolo_rows(case, picture).T
    return by_best_class(corners(rows[:, :4]), rows[:, 4:])


def decode_yolo26(case, picture):
    rows = yolo_rows(case, picture)
    return rows[:, :4], rows[:, 5].astype(int), rows[:, 4]


def decode_detr(case, picture, activate=lambda logits: softmax(logits)[:, :-1], **more):
    outputs = reference(case, {"pixel_values": normalized(picture), **more})
    boxes = corners(outputs["pred_boxes"][0]) * [WIDTH, HEIGHT, WIDTH, HEIGHT]
    return by_best_class(boxes, activate(outputs["logits"][0]))


def assert_detects(found, expected, error=1e-5, scale=1, names=NAMES):
    """MediaPipe cuts a box's origin and its size to whole pixels."""
    boxes, classes, scores = expected
    assert len(found) == len(boxes)
    assert [score for _, score, _ in found] == sorted((s for _, s, _ in found), reverse=True)
    for box, label, score in zip(boxes * scale, classes, scores, strict=True):
        name, own_score, own_box = min(found, key=lambda one: np.abs(one[2] - box).sum())
        assert (name, own_score) == (names[label], pytest.approx(score, abs=error))
        assert np.abs(own_box - box).max() < 2 + 8 * error * scale


def detect(folder, images, *flags, **options):
    data = convert(folder, "--task", "object-detector", *flags).data
    return run_task(data, "object-detector", images, **options)


HEADS = {
    "yolov5": (models.yolov5, decode_yolov5, {}, {"stride": "32", "names": str(NAMES)}),
    "yolov8": (models.yolov8, decode_yolov8, {}, ultralytics()),
    "yolo26": (models.yolo26, decode_yolo26, {}, ultralytics(end2end="True")),
    "detr": (models.detr, decode_detr, IMAGE_FILES, {}),
}
SHAPE = ("--shape", f"pixel_values:1,3,{HEIGHT},{WIDTH}")


@pytest.mark.parametrize("head", HEADS)
def test_each_head(tmp_path, head, image_mode):
    make, decode, files, metadata = HEADS[head]
    case = make()
    folder = save(tmp_path / "m", case, files, **metadata)
    images = pictures(3)
    for picture, found in zip(
        images, detect(folder, images, *SHAPE, *image_mode.flags), strict=True
    ):
        assert_detects(found, decode(case, picture), image_mode.error)


@pytest.mark.parametrize("head", HEADS)
def test_boxes_are_in_the_pictures_coordinates(tmp_path, head):
    make, decode, files, metadata = HEADS[head]
    case = make()
    large = [picture.repeat(SCALE, 0).repeat(SCALE, 1) for picture in FLAT]
    found = detect(save(tmp_path, case, files, **metadata), large, *SHAPE)
    for picture, one in zip(FLAT, found, strict=True):
        assert_detects(one, decode(case, picture), scale=SCALE)


@pytest.mark.parametrize("head", HEADS)
def test_max_results_gives_the_best(tmp_path, head):
    make, decode, files, metadata = HEADS[head]
    case, [picture] = make(), pictures(1)
    [found] = detect(save(tmp_path, case, files, **metadata), [picture], *SHAPE, max_results=2)
    expected = decode(case, picture)
    assert_detects(found, [part[np.argsort(-expected[2])[:2]] for part in expected])


@pytest.mark.parametrize(
    ("make", "decode", "classes"),
    [
        (models.yolov5, decode_yolov5, 1),
        (models.yolo26, decode_yolo26, 1),
        (models.yolov8, decode_yolov8, 2),
        (lambda classes: models.yolo26(classes, kept=6), decode_yolo26, 2),
    ],
)
def test_heads_with_six_columns_are_told_apart(tmp_path, make, decode, classes):
    case, [picture] = make(classes), pictures(1)
    folder = save(tmp_path, case, **ultralytics(NAMES[:classes]))
    assert_detects(detect(folder, [picture])[0], decode(case, picture))


def always(rows):
    g = Builder()
    nothing = g.Mul(g.ReduceMax(g.input("pixel_values", [1, 3, HEIGHT, WIDTH]), keepdims=0), 1e-9)
    return models.named(g, output0=g.Mul(np.float32([rows]), g.Add(nothing, 1.0)))


def test_boxes_that_overlap_stay_and_padding_goes(tmp_path):
    rows = np.float32([[4, 4, 20, 20, 0.5, 1.97], [0] * 6, [5, 4, 21, 20, 0.9, 1]])
    [found] = detect(save(tmp_path, always(rows), **ultralytics(end2end="True")), pictures(1))
    assert_detects(found, (rows[::2, :4], [2, 1], [0.5, 0.9]))


@pytest.mark.parametrize(
    ("head", "rows"),
    [
        ("end-to-end", [[-10, -5, 10, 11, 0.9, 0], [30, 20, 60, 40, 0.8, 2]]),
        ("yolov5", [[0, 3, 20, 16, 1, 0.9, 0, 0], [45, 30, 30, 20, 1, 0, 0, 0.8]]),
    ],
)
def test_boxes_end_at_the_edges_of_the_picture(tmp_path, head, rows):
    [found] = detect(save(tmp_path, always(rows), **ultralytics()), pictures(1), "--head", head)
    boxes = np.float32([[0, 0, 10, 11], [30, 20, WIDTH, HEIGHT]])
    assert_detects(found, (boxes, [0, 2], [0.9, 0.8]))


def test_detr_with_a_pixel_mask(tmp_path):
    case, [picture] = models.detr(has_mask=True), pictures(1)
    [found] = detect(save(tmp_path, case, IMAGE_FILES), [picture])
    assert_detects(found, decode_detr(case, picture, pixel_mask=np.ones((1, 64, 64), np.int64)))


def test_a_detr_that_has_no_class_for_no_object(tmp_path):
    case, [picture] = models.detr(logits=3), pictures(1)
    files = IMAGE_FILES | {"config": IMAGE_FILES["config"] | {"model_type": "rt_detr"}}
    [found] = detect(save(tmp_path, case, files), [picture])
    assert_detects(found, decode_detr(case, picture, sigmoid))
