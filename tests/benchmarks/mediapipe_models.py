"""Four real exports in MediaPipe, beside Transformers' own preparation and ONNX Runtime."""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image
from scipy.special import softmax
from tokenizers import Tokenizer

from common import COMMAND, Array, run
from harness.mediapipe_tasks import run_task

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
TEXTS = [
    "What a Great movie!",
    "The plot is thin, and the acting's unbelievably wooden.",
    "How many people live in this city?",
    "",
    "It was fine, I suppose, but far too long. " * 100,
]
DETR_HEIGHT, DETR_WIDTH = 480, 640
LEAST_SCORE = 0.5


def converted(folder: Path, task: str, *flags: object) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        run(COMMAND, folder, "--task", task, "-o", Path(scratch, "model.tflite"), *flags)
        return Path(scratch, "model.tflite").read_bytes()


def on_images(folder: Path, images: Sequence[Array]) -> list[Any]:
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    batches = (((x[None] / 255 - MEAN) / STD).transpose(0, 3, 1, 2) for x in images)
    return [session.run(None, {"pixel_values": x.astype(np.float32)}) for x in batches]


def on_texts(folder: Path, output: str) -> Array:
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    ids = (np.array([encoding.ids]) for encoding in tokenizer.encode_batch(TEXTS))
    feeds = ({"input_ids": x, "attention_mask": np.ones_like(x)} for x in ids)
    return np.concatenate([session.run([output], feed)[0] for feed in feeds])


def scaled(photos: Sequence[Path], height: int, width: int) -> list[Array]:
    return [np.array(Image.open(path).convert("RGB").resize((width, height))) for path in photos]


def labels_of(folder: Path) -> list[str]:
    names = json.loads((folder / "config.json").read_text())["id2label"]
    return [names[str(i)] for i in range(len(names))]


def compare_classes(found: Sequence[Any], logits: Array, names: Sequence[str]) -> str:
    assert all([one[i][0] for i in range(len(one))] == names for one in found)
    scores = np.array([[one[i][1] for i in range(len(one))] for one in found])
    best = ", ".join(names[i] for i in scores.argmax(1))
    return f"scores within {np.abs(scores - softmax(logits, 1)).max():.1e}: {best}"


def resnet(folder: Path, labels: Path, photos: Sequence[Path]) -> str:
    images = scaled(photos, 224, 224)
    file = converted(folder, "image-classifier", "--labels", labels)
    logits = np.concatenate([outputs[0] for outputs in on_images(folder, images)])
    names = labels.read_text().splitlines()
    return compare_classes(run_task(file, "image-classifier", images), logits, names)


def detr(folder: Path, photos: Sequence[Path]) -> str:
    images, names = scaled(photos, DETR_HEIGHT, DETR_WIDTH), labels_of(folder)
    shape = f"pixel_values:1,3,{DETR_HEIGHT},{DETR_WIDTH}"
    file = converted(folder, "object-detector", "--shape", shape)
    results = run_task(file, "object-detector", images, score_threshold=LEAST_SCORE)
    errors, objects = [], []
    for found, (logits, boxes) in zip(results, on_images(folder, images), strict=True):
        scores = softmax(logits[0], 1)[:, :-1]
        queries = np.argsort(-scores.max(1))[: np.sum(scores.max(1) >= LEAST_SCORE)]
        for query, (name, score, box) in zip(queries, found, strict=True):
            assert name == names[scores[query].argmax()]
            centre, size = boxes[0, query].reshape(2, 2) * [DETR_WIDTH, DETR_HEIGHT]
            corners = np.concatenate([centre - size / 2, centre + size / 2])
            errors.append((abs(score - scores[query].max()), np.abs(box - corners).max()))
            objects.append(name)
    score_error, pixels = np.max(errors, 0)
    return f"scores within {score_error:.1e}, boxes within {pixels:.1f} pixels: {objects}"


def minilm(folder: Path) -> str:
    found = run_task(converted(folder, "text-embedder"), "text-embedder", TEXTS)
    return f"embeddings within {np.abs(found - on_texts(folder, 'sentence_embedding')).max():.1e}"


def sst2(folder: Path) -> str:
    found = run_task(converted(folder, "text-classifier"), "text-classifier", TEXTS)
    return compare_classes(found, on_texts(folder, "logits"), labels_of(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", type=Path, help="holds resnet18, detr, minilm and sst2")
    parser.add_argument("labels", type=Path, help="the names of ImageNet's classes")
    parser.add_argument("photos", type=Path, nargs="+")
    given = parser.parse_args()
    print("ResNet-18:", resnet(given.exports / "resnet18", given.labels, given.photos))
    print("DETR:", detr(given.exports / "detr", given.photos))
    print("MiniLM:", minilm(given.exports / "minilm"))
    print("DistilBERT:", sst2(given.exports / "sst2"))


if __name__ == "__main__":
    main()
