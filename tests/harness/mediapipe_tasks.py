"""Runs a file in MediaPipe Tasks. It has a process of its own, which some files would end."""

import functools
import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import numpy as np

# MediaPipe reports its use to Google through libcurl, which stops at a proxy of no known kind.
OFFLINE = {"https_proxy": "none://offline", "no_proxy": "", "NO_PROXY": ""}


def _keep_offline():
    os.environ.update(OFFLINE)


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _keep_offline)


def _categories(result):
    return {c.index: (c.category_name or "", c.score) for c in result.classifications[0].categories}


def _detections(result):
    return [
        (
            category.category_name,
            category.score,
            (box.origin_x, box.origin_y, box.origin_x + box.width, box.origin_y + box.height),
        )
        for detection in result.detections
        for category in detection.categories
        for box in [detection.bounding_box]
    ]


def _run(data, task, inputs, options):
    import mediapipe as mp

    is_text = task.startswith("text")
    name = task.title().replace("-", "")
    module = mp.tasks.text if is_text else mp.tasks.vision
    base = mp.tasks.BaseOptions(model_asset_buffer=data)
    settings = getattr(module, f"{name}Options")(base_options=base, **options)
    results = []
    with getattr(module, name).create_from_options(settings) as runner:
        for one in inputs:
            given = one if is_text else mp.Image(mp.ImageFormat.SRGB, np.ascontiguousarray(one))
            if task.endswith("classifier"):
                results.append(_categories(runner.classify(given)))
            elif task.endswith("embedder"):
                results.append(np.array(runner.embed(given).embeddings[0].embedding))
            elif task == "object-detector":
                results.append(_detections(runner.detect(given)))
            else:
                masks = runner.segment(given).confidence_masks
                maps = np.stack([np.array(mask.numpy_view()).squeeze() for mask in masks])
                results.append((list(runner.labels), maps))
    return results


def run_task(data, task, inputs, **options):
    """A result for each text, or each image of uint8 [height, width, 3].

    A classifier gives {index: (name, score)}, an embedder a vector, a segmenter its labels and
    [classes, height, width], and a detector a list of (name, score, (left, top, right, bottom)).
    """
    try:
        return _worker().submit(_run, data, task, list(inputs), options).result()
    except BrokenExecutor:
        _worker.cache_clear()
        raise
