"""Models and flags whose files MediaPipe would reject, or misread in silence."""

import numpy as np
import pytest

from harness import Builder, convert, model, rand, refused, run
from harness import task_models as models
from harness.task_models import IMAGE_FILES, TEXT_FILES, pictures, planar, save

CLASSIFY = ("--task", "image-classifier")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ("float[1,1,8,8] x", "3 channels of RGB, but 'x' has 1"),
        ("float[1,8,8,4] x", "3 channels of RGB, but 'x' has 4"),
        ("float[3,8,8] x", "an image of 4 axes"),
        ("int8[1,3,8,8] x", "as floats or uint8"),
        ("float[2,3,8,8] x", "give --batch 1"),
        ("float[1,3,8,8] x, float[1,2] size", "also takes 'size'"),
    ],
)
def test_inputs_that_are_no_image(tmp_path, inputs, cause):
    folder = save(tmp_path, model(f"({inputs}) => (y) {{ y = Identity(x) }}"), IMAGE_FILES)
    refused(folder, *CLASSIFY, match=cause)


def test_a_fixed_batch_becomes_one_by_the_flag(tmp_path):
    folder = save(tmp_path, models.image_classifier(shape=[4, 3, 8, 8]), IMAGE_FILES)
    assert convert(folder, *CLASSIFY, "--batch", 1).shape("scores") == [1, 3]


@pytest.mark.parametrize(
    ("inputs", "flags", "cause"),
    [
        ("int64[1,n] x, int64[1,n] key_padding_mask", [], "cannot tell what 'key_padding_mask' is"),
        ("int64[1,n] x, int64[1,n] position_ids", [], "cannot tell what 'position_ids' is"),
        ("float[1,n] x", [], "gives integers"),
        ("int64[n] x", [], r"the shape \[1, tokens\]"),
        ("int64[1,1] x", [], "length of 2 or more"),
        ("int64[1,n] x", ["--mean", 1], "does not go with --mean"),
    ],
)
def test_inputs_that_are_no_tokens(tmp_path, inputs, flags, cause):
    folder = save(tmp_path, model(f"({inputs}) => (y) {{ y = Identity(x) }}"), TEXT_FILES)
    refused(folder, "--task", "text-classifier", *flags, match=cause)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "micro"], "a microcontroller as the target"),
        (["--batch", 2], "a batch other than 1"),
        (["--shape", "pixel_values:2,3,8,8"], "takes a batch of 1"),
        (["--signature", "small:height=8"], "--signature"),
        (["--input-type", "int8"], "float32 or uint8, but 'pixel_values' is int8"),
        (["--output-type", "int8"], "float32 or uint8, but 'scores' is int8"),
        (["--input-type", "uint8", "--input-scale", "2,0"], "a scale of 1 .* has 2 and 0"),
    ],
)
def test_flags_that_do_not_suit(tmp_path, flags, cause):
    if "-type" in flags[0]:
        np.save(tmp_path / "x.npy", planar(pictures(8)))
        flags = [*flags, "--quantize", "int8", "--calibration", tmp_path / "x.npy"]
    refused(save(tmp_path, models.image_classifier(), IMAGE_FILES), *CLASSIFY, *flags, match=cause)


@pytest.mark.parametrize(
    "flags",
    [
        ["--pooling", "mean"],
        ["--head", "detr", *CLASSIFY],
        ["--scores", "raw"],
        ["--task", "text-embedder", "--labels", "a.txt"],
        ["--task", "translator"],
        ["--output-type", "int32"],
    ],
)
def test_wrong_usage(flags):
    done = run("model.onnx", *flags)
    assert done.returncode == 2
    assert any(flag in done.stderr for flag in flags[::2])


def test_a_layout_by_flag_moves_no_output(tmp_path):
    folder = save(tmp_path, models.yolov8(), **models.ultralytics())
    task = ("--task", "object-detector")
    assert (
        convert(folder, *task, "--io-layout", "channels-last").data == convert(folder, *task).data
    )


def test_a_second_subgraph(tmp_path):
    case = model(
        """(float[1,3,4,4] x) => (y) {
            m = ReduceMean<keepdims=0>(x, axes)
            s = ReduceSum<keepdims=0>(m)
            c = Greater(s, zero)
            y = If(c) <then_branch = a () => (p) { p = Sin(m) }, else_branch = b () => (q) { q = Cos(m) }>
        }""",
        axes=[2, 3],
        zero=0.0,
    )
    refused(save(tmp_path, case, IMAGE_FILES), *CLASSIFY, match=r"\(If\).*takes one subgraph")


def relu_shares(g, x):
    return g.Div(g.Relu(x), g.Max(g.ReduceSum(g.Relu(x)), 1e-9))


@pytest.mark.parametrize(
    ("case", "flags", "cause"),
    [
        (
            models.image_classifier(lambda g, x: g.Mul(g.Softmax(x), 100.0)),
            [],
            r"Softmax.*--scores",
        ),
        (models.image_classifier(lambda g, x: g.ArgMax(x, axis=1)), [], "gives 'logits' int64"),
        (models.image_classifier(relu_shares), [], "cannot tell whether 'logits' holds"),
        (models.image_classifier(lambda g, x: g.MatMul(g.Softmax(x), rand(3, 3))), [], "--scores"),
        (models.image_classifier(lambda g, x: g.Div(x, g.ReduceSum(x))), [], "--scores"),
        (
            models.quantized_classifier(0.0187, 114),
            [],
            "the bytes of 'pixel_values' stand for -2.1",
        ),
        (models.quantized_classifier(0.0187, 114), ["--bgr"], "the bytes of 'pixel_values'"),
        (
            models.image_classifier(lambda g, x: g.MatMul(g.Sigmoid(x), np.full((3, 3), 0.3, "f"))),
            [],
            "--scores",
        ),
        (models.quantized_classifier(1 / 128, 128), ["--input-type", "float32"], "stays uint8"),
        (models.image_segmenter(), [], "a score for each of the 3 labels"),
    ],
)
def test_outputs_that_are_no_scores(tmp_path, case, flags, cause):
    refused(save(tmp_path, case, IMAGE_FILES), *CLASSIFY, *flags, match=cause)


def test_two_outputs_that_fit(tmp_path):
    g = Builder()
    pooled = g.Flatten(g.GlobalAveragePool(models.features(g)))
    case = models.named(g, age=g.Gemm(pooled, rand(8, 3)), mood=g.Gemm(pooled, rand(8, 3, seed=1)))
    folder = save(tmp_path, case, IMAGE_FILES)
    refused(folder, *CLASSIFY, match="choose with --outputs")
    assert "a softmax after 'mood'" in convert(folder, *CLASSIFY, "--outputs", "mood").stdout


def test_more_classes_than_a_mask_can_hold(tmp_path):
    files = IMAGE_FILES | {"config": {"label_names": [str(i) for i in range(257)]}}
    folder = save(tmp_path, models.image_segmenter(classes=257), files)
    refused(folder, "--task", "image-segmenter", match="256 classes apart at most")


def test_a_segmenter_with_another_count(tmp_path):
    case = models.image_segmenter(classes=4)
    folder = save(tmp_path, case, IMAGE_FILES)
    refused(folder, "--task", "image-segmenter", match="a map for each of the 3 labels")


def test_a_feature_map_whose_channels_do_not_show(tmp_path):
    g = Builder()
    case = g.model(g.Reshape(g.Relu(g.Reshape(models.features(g), [8, 64])), [1, 8, 8, 8]))
    folder = save(tmp_path, case, IMAGE_FILES)
    flags = ["--pooling", "mean", "--shape", "pixel_values:1,3,32,32"]
    refused(folder, "--task", "image-embedder", *flags, match=r"which axis of \[1,8,8,8\]")


def test_a_model_that_does_not_read_its_tokens(tmp_path):
    case = model("(int64[1,n] input_ids, int64[1,n] mask) => (y) { y = Identity(mask) }")
    refused(save(tmp_path, case, TEXT_FILES), "--task", "text-classifier", match="reads the tokens")


@pytest.mark.parametrize("flags", [["--dim", "n=8"], ["--target", "gpu"]])
@pytest.mark.parametrize("task", ["text-classifier", "text-embedder"])
@pytest.mark.parametrize("has_mask", [False, True])
def test_padding_that_the_model_would_read(tmp_path, task, flags, has_mask):
    g = Builder()
    states = g.Gather(rand(len(models.VOCABULARY), 3), g.input("input_ids", [1, "n"], np.int64))
    outputs = {"last_hidden_state": states, "logits": g.ReduceMean(states, [1], keepdims=0)}
    if has_mask:
        outputs["count"] = g.ReduceSum(g.input("attention_mask", [1, "n"], np.int64))
    folder = save(tmp_path, models.named(g, **outputs), models.sentence_files())
    refused(folder, "--task", task, *flags, match="reads no attention_mask")


@pytest.mark.parametrize("squash", [lambda g, x: g.Softmax(x, axis=1), lambda g, x: g.Sigmoid(x)])
def test_probabilities_that_a_fixed_layer_enlarges(tmp_path, squash):
    def end(g, x):
        return g.ConvTranspose(
            squash(g, x), np.ones((3, 1, 4, 4), "f") / 4, group=3, strides=[2, 2]
        )

    folder = save(tmp_path, models.image_segmenter(end), IMAGE_FILES)
    refused(folder, "--task", "image-segmenter", match="give --scores")
