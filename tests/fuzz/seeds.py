"""What the fuzzers start from. command.cpp gives the form of its inputs."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from harness import ROOT, Builder, convert, rand, run, task_models
from harness.corpus import write_corpus
from harness.decoders import tokenizer

MODEL = ROOT / "examples" / "digits" / "digits.onnx"
INT8 = "--quantize=int8"
FLAGS = [
    "--shape=image:2,1,8,8 --io-layout=image:channels-last --outputs=scores --quantize=float16",
    "--dim=batch=3 --inputs=pooled --quantize=int4 --block-size=64 --runtime-version=2.21",
    "-b 1 --target=micro --max-arena=9000 --strip --fused-lstm --no-group-conv",
    "-b 1 --target=gpu --quantize=dynamic --keep-float=Gemm --allow-custom --fixed-nms=3",
    "--mean=1 --std=2 --fold-normalization --allow-float16 --allow-empty-batch --stop-after=4",
    "--value=image:1 --state=image=scores --disable-rule=fold_columns --kv-cache=8",
    "--task=image-embedder --shape=image:1,3,8,8 --mean=1 --std=2 --pooling=max --input-type=int32",
    "--winograd --disable-rule=cache_strips",
    "-ois image:1,1,8,8 -onimc scores",
]
QUANTIZING = [
    INT8,
    f"{INT8} --input-type=uint8 --input-scale=0.5,3 --output-type=int8 --split-outputs",
    "--quantize=int16x8 --integer-only -b 2 --target=ethos-u --calibration-method=percentile",
]


def _saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def _arrays():
    images = rand(2, 1, 8, 8)
    yield _saved(lambda file: np.save(file, images))
    yield _saved(lambda file: np.save(file, np.asfortranarray(images.astype(">f8"))))
    yield _saved(lambda file: np.savez(file, *images))
    yield _saved(lambda file: np.savez_compressed(file, image=images, labels=np.arange(2)))


def _images():
    image = Image.fromarray(np.uint8(rand(6, 5, 3, low=0) * 255))
    for kind in ("PNG", "BMP", "GIF", "PPM"):
        yield _saved(lambda file, kind=kind: image.save(file, kind))


def _joined(files):
    texts = {name: c if isinstance(c, str) else json.dumps(c) for name, c in files.items()}
    return "\0".join(f"{name}\0{text}" for name, text in texts.items()).encode()


def _chat():
    template = "{% for m in messages %}{{ m.get('role', '') + m['content'] | trim }}{% endfor %}"
    files = {
        "tokenizer.json": tokenizer(),
        "config.json": {"max_position_embeddings": 64, "eos_token_id": [2]},
        "tokenizer_config.json": {"bos_token": "<s>", "chat_template": template},
    }
    return _joined(files)


def _task_files():
    files = task_models.sentence_files() | task_models.IMAGE_FILES
    named = {name if "." in name else f"{name}.json": content for name, content in files.items()}
    yield _joined(named)
    wordpiece = {"type": "WordPiece", "unk_token": "<unk>", "vocab": {"<unk>": 0, "[CLS]": 1}}
    pipeline = {
        "model": wordpiece,
        "normalizer": {"type": "BertNormalizer", "lowercase": True},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "added_tokens": [{"id": 2, "content": "[SEP]", "special": True}],
    }
    yield _joined(named | {"tokenizer.json": pipeline})
    proto = onnx.ModelProto(graph=onnx.GraphProto(name="g"))
    onnx.helper.set_model_props(proto, task_models.ultralytics())
    yield b"model.onnx\0" + proto.SerializeToString()


def _statistics(folder):
    np.save(folder / "samples.npy", rand(2, 1, 8, 8))
    flags = ["--calibration=samples.npy", "--save-calibration=samples.json", "--dry-run"]
    run(MODEL, INT8, *flags, cwd=folder, check=True)
    return json.dumps(json.loads((folder / "samples.json").read_text())).encode()


def _large_layers():
    """Layers that are worth tiles or strips, which no small model has."""

    def conv(g, x, outputs, inputs, *kernel, **settings):
        weights = rand(outputs, inputs, *kernel)
        return g.Relu(g.Conv(x, weights, pads=[side // 2 for side in kernel] * 2, **settings))

    for depth, *size in ([64, 17, 18], [64, "H", "W"], [128, 1001], [128, "L"]):
        g = Builder()
        x = g.input("x", [1, depth, *size])
        yield g.model(conv(g, x, depth, depth, *[3] * len(size)))
    for stride in (1, 2):
        g = Builder()
        wide = conv(g, g.input("x", [1, 4, 171, 90]), 128, 4, 1, 1)
        wide = conv(g, wide, 128, 1, 3, 3, group=128, strides=[stride] * 2)
        yield g.model(conv(g, wide, 4, 128, 1, 1))
    g = Builder()
    large = g.Resize(g.input("x", [1, 64, 16, 18]), None, np.float32([1, 1, 2, 2]))
    yield g.model(conv(g, large, 8, 64, 3, 3))


def write_model_seeds(folder):
    write_corpus(folder / "corpus")
    for number, case in enumerate(_large_layers()):
        # The size of an input chooses the options.
        for padding in range(1, 8):
            case.proto.doc_string = " " * padding
            onnx.save(case.proto, folder / "corpus" / f"large-{number}-{padding}.onnx")


def write_command_seeds(folder):
    """Also lays out the folder in which the fuzzer runs."""
    (folder / "images").mkdir(exist_ok=True)
    shutil.copy(MODEL, folder / "model.onnx")
    seeds = [
        *((f"none {flags}", b"") for flags in FLAGS),
        *((f"npy {flags}", data) for flags in QUANTIZING for data in _arrays()),
        *((f"image {INT8} --mean=127 --std=128", data) for data in _images()),
        *((f"json {flags}", _statistics(folder)) for flags in QUANTIZING),
        ("tflite", convert(MODEL).data),
        ("chat", _chat()),
        *(("task", files) for files in _task_files()),
    ]
    for number, (words, data) in enumerate(seeds):
        Path(folder, "corpus", str(number)).write_bytes(
            words.replace(" ", "\n").encode() + b"\0" + data
        )
