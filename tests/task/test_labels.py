"""Labels in a file that is made for no task."""

import io
import zipfile

import numpy as np
import pytest

from harness import Builder, check, convert, live, rand, refused, run, single
from harness import task_models as models
from harness.task_models import NAMES, pictures, save

SIZE = ("--shape", "pixel_values:1,3,32,48")
CLEAN = "cat\nhot dog\nMöwe\n"


def labels_in(file):
    return zipfile.ZipFile(io.BytesIO(file.data)).read("labels.txt").decode()


def written(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "--labels", tmp_path / "labels.txt"


def test_the_model_stays_as_it_is(tmp_path):
    case = single("Softmax", rand(2, 3))
    file = check(case, *written(tmp_path, CLEAN))
    assert labels_in(file) == CLEAN
    assert file.ops == convert(case).ops
    assert file.metadata["TFLITE_METADATA"][4:8] == b"M001"
    assert "TFLITE_METADATA" not in convert(case).metadata


def test_the_archive_counts_from_the_start_of_the_file(tmp_path):
    data = convert(single("Relu", rand(1, 3)), *written(tmp_path, CLEAN)).data
    directory = int.from_bytes(data[-6:-2], "little")
    assert data[directory : directory + 4] == b"PK\1\2"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.rstrip(),
        CLEAN + "\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n \r\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    case = single("Relu", rand(1, 3))
    assert (
        convert(case, *written(tmp_path, text)).data
        == convert(case, *written(tmp_path, CLEAN)).data
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "fox", r"4 labels, but no output .* float32\[4,3\]"),
        ("cat\n\n\ndog\nfox", "5 labels"),
        ("\n\n", "has no labels"),
        (CLEAN.encode("utf-16"), "is not UTF-8"),
        (CLEAN.encode("latin-1"), "is not UTF-8"),
    ],
)
def test_a_file_that_does_not_suit(tmp_path, text, cause):
    refused(single("Relu", rand(4, 3)), *written(tmp_path, text), match=cause)


def test_the_file_of_labels_is_not_overwritten(tmp_path):
    flags = written(tmp_path, CLEAN)
    assert run(save(tmp_path, single("Relu", rand(1, 3))), *flags, "-o", flags[1]).returncode != 0
    assert flags[1].read_text() == CLEAN


def test_a_stripped_file_takes_none(tmp_path):
    flags = (*written(tmp_path, CLEAN), "--target", "micro")
    assert labels_in(check(single("Relu", rand(1, 3)), *flags)) == CLEAN
    refused(
        single("Relu", rand(1, 3)), *flags, "--strip", match="--strip would leave out the labels"
    )


@pytest.mark.parametrize(
    "case",
    [
        models.image_segmenter(),
        models.image_classifier(lambda g, x: g.ArgMax(x, axis=1)),
        models.yolov5(),
        models.yolov8(),
        models.detr(),
    ],
)
@pytest.mark.parametrize("layout", ["channels-first", "channels-last"])
def test_outputs_that_have_classes(tmp_path, case, layout):
    flags = (*SIZE, "--io-layout", layout)
    assert labels_in(convert(case, *flags, *written(tmp_path, CLEAN))) == CLEAN
    refused(case, *flags, *written(tmp_path, CLEAN * 5), match="there are 15 labels")


def test_the_best_classes_show_their_count(tmp_path):
    case = single("TopK", live(rand(2, 3), ["N", 3]), [2], outputs=2)
    assert labels_in(convert(case, *written(tmp_path, CLEAN))) == CLEAN
    refused(case, *written(tmp_path, CLEAN * 2), match="there are 6 labels")
    refused(case, *written(tmp_path, "a\nb"), match="there are 2 labels")


def classifier_with(labels, then=lambda g, outputs: outputs):
    g = Builder()
    outputs = g.node(
        "ai.onnx.ml.LinearClassifier",
        g.input("x", ["N", 4]),
        outputs=2,
        name="flowers",
        classlabels_strings=labels,
        coefficients=rand(12).tolist(),
    )
    return g.model(*then(g, outputs))


def test_a_classifier_keeps_its_text_labels(tmp_path):
    file = convert(classifier_with(NAMES))
    assert labels_in(file) == CLEAN
    assert file.metadata["onnx2lite.labels:flowers"].decode() == CLEAN.replace("\n", "\0")
    others = convert(classifier_with(NAMES), *written(tmp_path, "a\nb\nc"))
    assert labels_in(others) == "a\nb\nc\n"
    refused(classifier_with(NAMES), *written(tmp_path, "a\nb"), match="there are 2 labels")


@pytest.mark.parametrize(
    ("labels", "flags"), [(NAMES, ["--target", "micro", "-b", 1]), (["a", "b\nc", "d"], [])]
)
def test_without_an_archive_they_are_in_the_metadata_alone(labels, flags):
    file = convert(classifier_with(labels), *flags)
    assert file.metadata["onnx2lite.labels:flowers"].decode().split("\0") == [*labels, ""]
    assert not zipfile.is_zipfile(io.BytesIO(file.data))


@pytest.mark.full
def test_they_name_no_output_whose_classes_were_reordered():
    def labelled_outputs(file):
        from mediapipe.tasks.metadata.metadata_schema_py_generated import ModelMetadataT

        [graph] = ModelMetadataT.InitFromPackedBuf(
            file.metadata["TFLITE_METADATA"]
        ).subgraphMetadata
        return [[f.type for f in one.associatedFiles or []] for one in graph.outputTensorMetadata]

    assert labelled_outputs(convert(classifier_with(NAMES))) == [[3], [2]]
    mixed = classifier_with(NAMES, lambda g, y: [y[0], g.Gather(y[1], [2, 0, 1], axis=1)])
    assert labelled_outputs(convert(mixed)) == [[3], []]


@pytest.mark.full
def test_mediapipe_reads_them(tmp_path):
    from harness.mediapipe_tasks import run_task

    g = Builder()
    pixels = g.Cast(g.input("x", [1, 32, 48, 3], np.uint8), to=1)
    case = g.model(g.ReduceMean(pixels, [1, 2], keepdims=0))
    [found] = run_task(
        convert(case, *written(tmp_path, CLEAN)).data, "image-classifier", pictures(1)
    )
    means = pictures(1).mean((0, 1, 2))
    assert found == {i: (NAMES[i], pytest.approx(means[i], 1e-5)) for i in range(3)}


def test_a_tflite_file_takes_none(tmp_path):
    (tmp_path / "m.tflite").write_bytes(convert(single("Relu", rand(1, 3))).data)
    done = run(tmp_path / "m.tflite", "--emit-c", tmp_path / "m.cc", *written(tmp_path, CLEAN))
    assert (done.returncode, "need the ONNX model" in done.stderr) == (2, True)
