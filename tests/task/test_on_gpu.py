"""What a task adds, on LiteRT's GPU accelerator against the CPU."""

import numpy as np
import pytest

from harness import convert, run_litert
from harness import task_models as models
from harness.runtimes import run_gpu
from harness.task_models import IMAGE_FILES, MOST_TOKENS, pictures, planar, save, ultralytics

pytestmark = pytest.mark.full
IDS = np.int32([[2, 7, 8, 9, 3] + [0] * (MOST_TOKENS - 5)])
TEXT = {"input_ids": IDS, "attention_mask": np.int32(IDS > 0), "token_type_ids": 0 * IDS}


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    ("task", "make", "files", "metadata"),
    [
        ("image-classifier", models.image_classifier, IMAGE_FILES, {}),
        ("image-segmenter", models.image_segmenter, IMAGE_FILES, {}),
        ("object-detector", models.yolov5, {}, ultralytics()),
        ("object-detector", models.yolov8, {}, ultralytics()),
        ("object-detector", models.yolo26, {}, ultralytics()),
        ("object-detector", models.detr, IMAGE_FILES, {}),
        ("text-classifier", models.text_classifier, models.TEXT_FILES, {}),
        ("text-embedder", models.text_embedder, models.sentence_files(), {}),
        ("text-embedder", models.text_embedder, models.sentence_files("max_tokens"), {}),
    ],
)
def test_the_accelerator_agrees(tmp_path, task, make, files, metadata, half):
    file = convert(save(tmp_path, make(), files, **metadata), "--task", task, "--target", "gpu")
    inputs = TEXT if task.startswith("text") else {"pixel_values": planar(pictures(1))}
    found, _ = run_gpu(file, inputs, half)
    for name, expected in run_litert(file, inputs).items():
        np.testing.assert_allclose(found[name], expected, atol=2e-2 if half else 1e-4, err_msg=name)
