"""Tiny seeded models for MediaPipe's tasks, saved as their exporters save them."""

import json

import numpy as np
import onnx
from onnx import helper

from .models import Builder, rand

HEIGHT, WIDTH = 32, 48
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NAMES = ["cat", "hot dog", "Möwe"]
PROCESSOR = {"image_mean": MEAN, "image_std": STD, "size": {"height": HEIGHT, "width": WIDTH}}
IMAGE_FILES = {"preprocessor_config": PROCESSOR, "config": {"id2label": dict(enumerate(NAMES))}}
WORDS = "the a cat dog sat on mat good bad movie un ##s ##ing ##believ ##able , . !".split()  # noqa: SIM905
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
MOST_TOKENS = 12
TEXT_FILES = {
    "vocab.txt": "\n".join(VOCABULARY) + "\n",
    "tokenizer_config": {"do_lower_case": True, "model_max_length": MOST_TOKENS},
    "config": {"id2label": dict(enumerate(NAMES)), "model_type": "bert"},
}


def save(folder, case, files=(), **metadata):
    """Gives the folder. A file with no extension in its name is JSON; one that is None is left out."""
    proto = onnx.ModelProto()
    proto.CopyFrom(case.proto)
    helper.set_model_props(proto, metadata)
    folder.mkdir(exist_ok=True)
    onnx.save(proto, folder / "model.onnx")
    for name, content in dict(files).items():
        path = folder / (name if "." in name else f"{name}.json")
        path.parent.mkdir(exist_ok=True)
        if content is not None:
            path.write_text(content if "." in name else json.dumps(content))
    return folder


def ultralytics(names=NAMES, task="detect", **more):
    listed = str(dict(enumerate(names)))
    size = str([HEIGHT, WIDTH])
    return {"author": "Ultralytics", "task": task, "imgsz": size, "names": listed, **more}


def pictures(count, seed=0):
    """Coloured patches with some noise, so that a mean over one still tells it from the others."""
    patches = rand(count, 2, 3, 3, low=0, high=200, seed=seed).repeat(16, 1).repeat(16, 2)
    return (patches + rand(count, HEIGHT, WIDTH, 3, low=0, high=55, seed=seed)).astype(np.uint8)


def planar(images):
    return images.transpose(0, 3, 1, 2).astype(np.float32)


def normalized(picture, mean=MEAN, std=STD):
    return planar((picture[None] / 255 - mean) / std)


def named(g, **outputs):
    for name, value in outputs.items():
        g.graph.node.append(helper.make_node("Identity", [value], [name]))
    return g.model(*outputs)


def features(g, shape=("batch_size", "num_channels", "height", "width")):
    """Eight channels, at a quarter of the height and width."""
    x = g.input("pixel_values", list(shape))
    x = g.Relu(g.Conv(x, rand(8, 3, 3, 3) / 4, rand(8), pads=[1] * 4, strides=[2, 2]))
    return g.Relu(g.Conv(x, rand(8, 8, 2, 2) / 3, rand(8, seed=1), strides=[2, 2]))


def image_classifier(end=lambda g, logits: logits, classes=3, **options):
    g = Builder()
    pooled = g.Flatten(g.GlobalAveragePool(features(g, **options)))
    return named(g, logits=end(g, g.Gemm(pooled, rand(8, classes), rand(classes))))


def quantized_classifier(scale, zero_point):
    """With uint8 at both ends."""
    g = Builder()
    steps = g.input("pixel_values", [1, HEIGHT, WIDTH, 3], np.uint8)
    x = g.DequantizeLinear(steps, scale, np.uint8(zero_point))
    scores = g.Softmax(g.MatMul(g.ReduceMean(x, [1, 2], keepdims=0), rand(3, 3) * 2))
    return named(g, steps=g.QuantizeLinear(scores, 1 / 256, np.uint8(0)))


def image_embedder(*outputs):
    g = Builder()
    maps = features(g)
    known = {"last_hidden_state": maps, "pooler_output": g.GlobalAveragePool(maps)}
    return named(g, **{name: known[name] for name in outputs or known})


def image_segmenter(end=lambda g, logits: logits, classes=3):
    g = Builder()
    logits = g.Conv(features(g), rand(classes, 8, 1, 1), rand(classes))
    larger = g.Resize(logits, None, [1.0, 1.0, 4.0, 4.0], mode="linear")
    return named(g, logits=end(g, larger))


def _cells(g, columns, seed=0):
    """[1, columns, 6], for a grid of 2 by 3."""
    pooled = g.AveragePool(features(g), kernel_shape=[4, 4], strides=[4, 4])
    layer = g.Conv(pooled, rand(columns, 8, 1, 1, seed=seed) * 2, rand(columns, seed=seed))
    return g.Reshape(layer, [1, columns, 6])


def _yolo_parts(g, score_count):
    """Centres, sizes and scores. Each box lies in its cell, so none overlaps another."""
    raw = g.Sigmoid(_cells(g, 4 + score_count))
    places, sizes, scores = g.Split(raw, [2, 2, score_count], axis=1, outputs=3)
    corners = np.float32([[[0, 16, 32, 0, 16, 32], [0, 0, 0, 16, 16, 16]]])
    return g.Add(g.Mul(places, 4.0), corners + 6), g.Add(g.Mul(sizes, 8.0), 4.0), scores


def yolov8(classes=3):
    g = Builder()
    return named(g, output0=g.Concat(*_yolo_parts(g, classes), axis=1))


def yolov5(classes=3):
    g = Builder()
    rows = [g.Transpose(part, perm=[0, 2, 1]) for part in _yolo_parts(g, 1 + classes)]
    return named(g, output0=g.Concat(*rows, axis=2))


def yolo26(classes=3, kept=5):
    g = Builder()
    centres, sizes, scores = _yolo_parts(g, classes)
    halves = g.Mul(sizes, 0.5)
    corners = g.Concat(g.Sub(centres, halves), g.Add(centres, halves), axis=1)
    best = g.ReduceMax(scores, [1])
    classes = g.Cast(g.ArgMax(scores, axis=1), to=onnx.TensorProto.FLOAT)
    rows = g.Transpose(g.Concat(corners, best, classes, axis=1), perm=[0, 2, 1])
    _, order = g.TopK(g.Reshape(best, [6]), [kept], outputs=2)
    return named(g, output0=g.Gather(rows, order, axis=1))


def detr(logits=4, has_mask=False):
    g = Builder()
    queries = g.Transpose(_cells(g, 4 + logits), perm=[0, 2, 1])
    boxes, scores = g.Split(queries, [4, logits], axis=2, outputs=2)
    if has_mask:
        mask = g.input("pixel_mask", ["batch_size", 64, 64], np.int64)
        scores = g.Mul(scores, g.ReduceMean(g.Cast(mask, to=onnx.TensorProto.FLOAT)))
    spread = np.linspace([-1, 0, -2, -1], [1, 0, -1, 0], 6, dtype=np.float32)
    boxes = g.Sigmoid(g.Add(g.Mul(boxes, 0.1), spread))
    return named(g, logits=scores, pred_boxes=boxes, last_hidden_state=queries)


def _encoder(g, inputs, length):
    """One layer of attention, over tokens with positions, and segments if it has that input."""
    given = {name: g.input(name, ["batch_size", length], np.int64) for name in inputs}
    x = g.Gather(rand(len(VOCABULARY), 16), given["input_ids"])
    count = g.Shape(given["input_ids"], start=1)
    x = g.Add(x, g.Slice(rand(MOST_TOKENS, 16) / 2, [0], count, [0]))
    if "token_type_ids" in given:
        x = g.Add(x, g.Gather(rand(2, 16), given["token_type_ids"]))
    scores = g.MatMul(g.MatMul(x, rand(16, 16) / 8), g.Transpose(x, perm=[0, 2, 1]))
    if "attention_mask" in given:
        mask = g.Cast(g.Unsqueeze(given["attention_mask"], [1]), to=onnx.TensorProto.FLOAT)
        scores = g.Add(scores, g.Mul(g.Sub(1.0, mask), -10000.0))
    return g.Add(x, g.MatMul(g.Softmax(scores), g.MatMul(x, rand(16, 16, seed=1) / 2)))


BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def text_classifier(inputs=BERT_INPUTS[:2], length="sequence_length"):
    g = Builder()
    first = g.Gather(_encoder(g, inputs, length), 0, axis=1)
    return named(g, logits=g.Gemm(first, rand(16, 3) / 2, rand(3)))


def text_embedder(*outputs, inputs=BERT_INPUTS):
    g = Builder()
    states = _encoder(g, inputs, "sequence_length")
    known = {
        "last_hidden_state": states,
        "pooler_output": g.Tanh(g.Gather(states, 0, axis=1)),
        "sentence_embedding": g.ReduceMin(states, [1], keepdims=0),
    }
    return named(g, **{name: known[name] for name in outputs or ["last_hidden_state"]})


def sentence_files(mode="mean_tokens", modules=("Transformer", "Pooling", "Normalize")):
    listed = [
        {"path": f"{i}_{name}" if i else "", "type": f"sentence_transformers.models.{name}"}
        for i, name in enumerate(modules)
    ]
    modes = {"pooling_mode_cls_token": False, f"pooling_mode_{mode}": True}
    return TEXT_FILES | {"modules": listed, "1_Pooling/config": modes}


def softmax(logits, axis=-1):
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))
