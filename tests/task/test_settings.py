"""What --task finds in a model and its folder, and what it asks for."""

import io
import json
import zipfile

import numpy as np
import pytest

from harness import Builder, assert_close, convert, rand, reference, refused, run, run_litert
from harness import task_models as models
from harness.task_models import (
    HEIGHT,
    IMAGE_FILES,
    MEAN,
    NAMES,
    PROCESSOR,
    STD,
    TEXT_FILES,
    VOCABULARY,
    WIDTH,
    pictures,
    planar,
    save,
    softmax,
    ultralytics,
)

CLASSIFY = ("--task", "image-classifier")
DETECT = ("--task", "object-detector")
LABELS = IMAGE_FILES["config"]
SHAPE = ("--shape", f"pixel_values:1,3,{HEIGHT},{WIDTH}")
TIMM = {"mean": MEAN, "std": STD, "input_size": [3, HEIGHT, WIDTH]}
IMAGENET = (np.multiply(MEAN, 255), np.multiply(STD, 255))


def attached(file, name="labels.txt"):
    return zipfile.ZipFile(io.BytesIO(file.data)).read(name).decode().splitlines()


def with_processor(**settings):
    return {"config": LABELS, "preprocessor_config": PROCESSOR | settings}


@pytest.mark.parametrize(
    ("files", "flags", "normalization"),
    [
        (IMAGE_FILES, [], IMAGENET),
        ({"config": LABELS, "processor_config": {"image_processor": PROCESSOR}}, [], IMAGENET),
        ({"config": {"pretrained_cfg": TIMM, "label_names": NAMES}}, [], IMAGENET),
        ({"config": LABELS | TIMM}, [], IMAGENET),
        (IMAGE_FILES | {"config": LABELS | TIMM}, [], IMAGENET),
        (with_processor(do_normalize=False), [], (0, 255)),
        (with_processor(do_normalize=False, do_rescale=False), [], (0, 1)),
        (with_processor(image_mean=0.5, image_std=[0.25], rescale_factor=0.01), [], (50, 25)),
        (with_processor(image_mean=0, image_std=0.5, rescale_offset=True), [], (255, 127.5)),
        (with_processor(image_mean=0, image_std=0.5, include_top=True), [], (0, 63.75)),
        (
            with_processor(image_mean=0, image_std=0.5, image_processor_type="EfficientNet"),
            [],
            (0, 63.75),
        ),
        (with_processor(image_processor_type="RTDetrImageProcessor"), [], (0, 255)),
        (IMAGE_FILES, ["--mean", 100], (100, IMAGENET[1])),
        (IMAGE_FILES, ["--mean", "1,2,3", "--std", 64, "--fold-normalization"], ([1, 2, 3], 64)),
    ],
)
def test_the_normalization(tmp_path, files, flags, normalization):
    case, images = models.image_classifier(), pictures(1)
    file = convert(save(tmp_path, case, files), *CLASSIFY, *flags)
    assert file.shape("pixel_values") == [1, HEIGHT, WIDTH, 3]
    assert attached(file) == NAMES
    mean, deviation = normalization
    logits = reference(case, {"pixel_values": planar((np.float32(images) - mean) / deviation)})
    found = run_litert(file, {"pixel_values": planar(images)})
    np.testing.assert_allclose(found["scores"], softmax(logits["logits"]), atol=1e-5)


@pytest.mark.parametrize(
    ("files", "flags", "cause"),
    [
        ({"config": LABELS}, [], "give --mean and --std"),
        ({"config": LABELS}, ["--mean", 127], "give --mean and --std"),
        (with_processor(image_std=None), [], "give --mean and --std"),
        (with_processor(image_std=[1, 2]), [], "give --mean and --std"),
        (with_processor(rescale_factor=0), [], "give --mean and --std"),
        (with_processor(auto_map={"AutoImageProcessor": "a.B"}), [], "give --mean and --std"),
        (with_processor(do_normalize="yes"), [], 'do_normalize "yes", not true or false'),
        (with_processor(do_rescale=False), [], "multiply both by 255"),
        (IMAGE_FILES, ["--mean", 0.5, "--std", 0.5], "multiply both by 255"),
        (with_processor(image_mean=0.5) | {"config": LABELS | TIMM}, [], "differ on the normaliz"),
        (with_processor(size={"shortest_edge": 32}), [], "give --shape pixel_values:1,3,H,W"),
        (with_processor(size=32, max_size=48), [], "give --shape"),
        ({"preprocessor_config": PROCESSOR}, [], "give --labels FILE"),
        (IMAGE_FILES | {"config": {"id2label": {"a": "b"}}}, [], "no names by id"),
        (IMAGE_FILES | {"config": {"id2label": {10**9: "b"}}}, [], "no names by id"),
        (IMAGE_FILES | {"config": {"label_names": ["a", "b\nc", "d"]}}, [], "has a line break"),
        (IMAGE_FILES | {"config": {"label_names": ["a", "b"]}}, [], r"2 labels.*float32\[1,3\]"),
        ({"config.json": "{\n,"}, [], "config.json is no JSON object: line 2"),
    ],
)
def test_what_is_missing_or_unclear_is_refused(tmp_path, files, flags, cause):
    refused(save(tmp_path, models.image_classifier(), files), *CLASSIFY, *flags, match=cause)


def test_all_missing_flags_are_named_at_once(tmp_path):
    folder = save(tmp_path, models.image_classifier())
    refused(folder, *CLASSIFY, match="(?s)--mean and --std.*--labels FILE.*--shape pixel_values")


@pytest.mark.parametrize(
    ("settings", "flags", "size"),
    [
        ({"size": 40}, [], [40, 40]),
        ({"size": {"shortest_edge": 40}, "crop_pct": 0.875}, [], [40, 40]),
        ({"crop_size": {"height": 8, "width": 16}}, [], [8, 16]),
        ({"crop_size": 8, "do_center_crop": False}, [], [HEIGHT, WIDTH]),
        ({}, ["--shape", "pixel_values:1,3,16,8"], [16, 8]),
        ({}, ["--dim", "width=8", "--batch", 1], [HEIGHT, 8]),
    ],
)
def test_the_size(tmp_path, settings, flags, size):
    folder = save(tmp_path, models.image_classifier(), with_processor(**settings))
    assert convert(folder, *CLASSIFY, *flags).shape("pixel_values") == [1, *size, 3]


def test_a_size_that_the_model_fixes_stays(tmp_path):
    folder = save(tmp_path, models.image_classifier(shape=[1, 3, 8, 12]), IMAGE_FILES)
    assert convert(folder, *CLASSIFY).shape("pixel_values") == [1, 8, 12, 3]


def test_settings_above_the_folder_onnx(tmp_path):
    plain = convert(save(tmp_path, models.image_classifier(), IMAGE_FILES), *CLASSIFY)
    (tmp_path / "onnx").mkdir()
    (tmp_path / "model.onnx").rename(tmp_path / "onnx" / "model.onnx")
    assert convert(tmp_path, *CLASSIFY).data == plain.data


def test_the_summary_and_the_report_say_what_was_added(tmp_path):
    folder = save(tmp_path, models.image_classifier(), IMAGE_FILES)
    file = convert(folder, *CLASSIFY, "--report", tmp_path / "report.json")
    additions = json.loads((tmp_path / "report.json").read_text())["result"]["additions"]
    assert additions == [
        "the normalization (pixel - [123.675,116.28,103.53]) / [58.395,57.12,57.375]",
        "a height of 32 and a width of 48",
        "a softmax after 'logits'",
        "3 labels",
    ]
    assert all(f"  added   {line}\n" in file.stdout for line in additions)
    assert "normalization from preprocessor_config.json, labels from config.json" in file.stdout


def test_no_file_that_was_read_is_overwritten(tmp_path):
    folder = save(tmp_path, models.image_classifier(), IMAGE_FILES)
    before = (folder / "config.json").read_text()
    assert run(folder, *CLASSIFY, "--report", folder / "config.json").returncode != 0
    assert (folder / "config.json").read_text() == before


ODD_NAMES = ["it's", "a \"b\" \\ 'c'", "7\xa0\u200b{猫}"]


@pytest.mark.parametrize("spell", [lambda n: str(dict(enumerate(n))), str, json.dumps])
def test_ultralytics_names_as_python_writes_them(tmp_path, spell):
    metadata = ultralytics() | {"names": spell(ODD_NAMES)}
    # The files beside such a model are another's.
    file = convert(save(tmp_path, models.yolov8(), IMAGE_FILES, **metadata), *DETECT)
    assert attached(file) == ODD_NAMES
    assert "(pixel - [0]) / [255]" in file.stdout


@pytest.mark.parametrize(
    ("make", "metadata", "flags", "cause"),
    [
        (models.yolov8, ultralytics(task="pose"), [], "Ultralytics' for the task pose"),
        (models.yolo26, ultralytics(head="RTDETRDecoder"), [], "RT-DETR is not known"),
        (models.yolov8, ultralytics() | {"names": "{0: 'a"}, [], "no list of labels"),
        (models.yolov8, ultralytics() | {"names": "[" * 10**5}, [], "no list of labels"),
        (models.yolov8, ultralytics([*NAMES, "fox"]), [], "4 labels. Check their count"),
        (models.yolov8, ultralytics(), ["--head", "yolov5"], "that head's boxes for 3 labels"),
        (models.yolov8, ultralytics(), ["--scores", "sigmoid"], "--scores does not apply"),
        # The objectness of one class is no score, and that class no index.
        (lambda: models.yolov5(1), ultralytics(), [], "Check their count"),
        (lambda: models.detr(3), ultralytics(), [], "one for no object"),
    ],
)
def test_a_detector_that_would_be_misread(tmp_path, make, metadata, flags, cause):
    refused(save(tmp_path, make(), **metadata), *DETECT, *flags, match=cause)


def test_labels_for_an_end_to_end_head_are_counted_by_the_metadata(tmp_path):
    folder = save(tmp_path, models.yolo26(), {"two.txt": "a\nb\n"}, **ultralytics())
    refused(folder, *DETECT, "--labels", folder / "two.txt", match="2 labels, but .* names 3")


def test_yolox_is_not_taken_for_yolov5(tmp_path):
    g = Builder()
    x = g.input("images", [1, 3, 32, 32])
    grids = [g.Conv(x, rand(8, 3, 1, 1), strides=[step, step]) for step in (8, 16, 32)]
    rows = g.Transpose(g.Concat(*(g.Reshape(y, [1, 8, -1]) for y in grids), axis=2), perm=[0, 2, 1])
    refused(save(tmp_path, g.model(rows), **ultralytics()), *DETECT, match="no head for YOLOX")


@pytest.mark.parametrize("most", [1.0, 2.5])
def test_boxes_in_fractions_are_not_taken_for_pixels(tmp_path, most):
    g = Builder()
    x = g.Reshape(g.input("images", [1, 3, 32, 32]), [1, -1, 6])
    boxes, rest = g.Split(x, [4, 2], axis=2, outputs=2)
    case = g.model(g.Concat(g.Mul(g.Sigmoid(boxes), most), rest, axis=2))
    refused(save(tmp_path, case, **ultralytics(end2end="True")), *DETECT, match="are fractions")


def test_only_the_far_corners_need_be_large(tmp_path):
    g = Builder()
    x = g.Sigmoid(g.Reshape(g.input("images", [1, 3, 32, 32]), [1, -1, 2]))
    case = g.model(g.Concat(g.Mul(x, 4.0), g.Mul(x, 30.0), x, axis=2))
    assert convert(save(tmp_path, case, **ultralytics(end2end="True")), *DETECT).shape("score")


def test_the_training_data_do_not_name_the_head(tmp_path):
    metadata = ultralytics(description="Ultralytics YOLOv8n model trained on rtdetr/data.yaml")
    assert "YOLOv8's head" in convert(save(tmp_path, models.yolov8(), **metadata), *DETECT).stdout


def test_yolov5s_metadata_gives_a_classifier_no_normalization(tmp_path):
    folder = save(tmp_path, models.image_classifier(), stride="32", names=str(NAMES))
    refused(folder, *CLASSIFY, *SHAPE, match="give --mean and --std")


def with_tokenizer(**settings):
    return TEXT_FILES | {"tokenizer_config": TEXT_FILES["tokenizer_config"] | settings}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (with_tokenizer(do_lower_case=False), "it is cased"),
        ({"config": LABELS, "vocab.txt": TEXT_FILES["vocab.txt"] + "The\n"}, "it is cased"),
        (with_tokenizer(tokenizer_class="BertJapaneseTokenizer"), "that of bertjapanese"),
        (with_tokenizer(tokenize_chinese_chars=False), "tokenize_chinese_chars is false"),
        (with_tokenizer(never_split=["a-b"]), "never_split"),
        (with_tokenizer(truncation_side="left"), "truncation_side"),
        (with_tokenizer(unk_token="the"), r'"the" for \[UNK\]'),
        (TEXT_FILES | {"added_tokens": {"covid-19": 99}}, "covid-19"),
        (with_tokenizer(additional_special_tokens=["[E1]"]), r'added token "\[E1\]"'),
        (TEXT_FILES | {"vocab.txt": TEXT_FILES["vocab.txt"] + "more\n"}, "24 tokens, .* only 23"),
        (TEXT_FILES | {"vocab.txt": None}, "neither tokenizer.json nor vocab.txt"),
        (TEXT_FILES | {"vocab.txt": "[UNK]\n[SEP]\n"}, r"\[CLS\], which the vocabulary lacks"),
        (TEXT_FILES | {"config": LABELS | {"vocab_size": 9}}, "the model has only 9"),
        ({"config": LABELS}, "put tokenizer.json or vocab.txt beside the model"),
    ],
)
def test_a_tokenizer_that_would_not_match(tmp_path, files, cause):
    refused(
        save(tmp_path, models.text_classifier(), files), "--task", "text-classifier", match=cause
    )


def test_special_tokens_by_their_own_file(tmp_path):
    files = TEXT_FILES | {"special_tokens_map": {"cls_token": {"content": "[MASK]"}}}
    file = convert(save(tmp_path, models.text_classifier(), files), "--task", "text-classifier")
    assert attached(file, "vocab.txt")[:5] == ["[PAD]", "[UNK]", "[unused]", "[SEP]", "[CLS]"]


@pytest.mark.parametrize(("kind", "most"), [("bert", 10), ("mpnet", 8)])
def test_the_positions_limit_the_tokens(tmp_path, kind, most):
    files = with_tokenizer(tokenizer_class="BertTokenizer", model_max_length=1e30)
    files["config"] = LABELS | {"model_type": kind, "max_position_embeddings": 10}
    file = convert(save(tmp_path, models.text_classifier(), files), "--task", "text-classifier")
    assert f"a cut of longer texts to {most} tokens" in file.stdout


def test_a_vocabulary_as_windows_saves_it(tmp_path):
    clean = convert(
        save(tmp_path, models.text_classifier(), TEXT_FILES), "--task", "text-classifier"
    )
    assert attached(clean, "vocab.txt") == VOCABULARY
    (tmp_path / "vocab.txt").write_bytes(
        ("\r\n".join(VOCABULARY) + "\r\n \r\n").encode("utf-8-sig")
    )
    assert convert(tmp_path, "--task", "text-classifier").data == clean.data


@pytest.mark.parametrize(
    ("outputs", "files", "cause"),
    [
        (["last_hidden_state"], TEXT_FILES, "give --pooling mean, cls or max"),
        (["last_hidden_state", "pooler_output"], TEXT_FILES, "or --outputs pooler_output"),
        (["last_hidden_state"], models.sentence_files("lasttoken"), r'pools by \["lasttoken"\]'),
        (["last_hidden_state"], models.sentence_files(modules=["Transformer", "Dense"]), "Dense"),
        (["pooler_output"], models.sentence_files(), "gives only 'pooler_output'"),
        ([], models.sentence_files() | {"1_Pooling/config": None}, "config.json is missing"),
    ],
)
def test_pooling_is_not_guessed(tmp_path, outputs, files, cause):
    folder = save(tmp_path, models.text_embedder(*outputs), files)
    refused(folder, "--task", "text-embedder", match=cause)


def test_the_pooler_is_taken_if_it_is_asked_for(tmp_path):
    case = models.text_embedder("last_hidden_state", "pooler_output")
    folder = save(tmp_path, case, models.sentence_files())
    file = convert(folder, "--task", "text-embedder", "--outputs", "pooler_output")
    ids = np.int64([[2, 7, 8, 3]])
    feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
    assert_close(run_litert(file, feed)["pooler_output"], reference(case, feed)["pooler_output"])
