"""Classifiers and embedders of text, in MediaPipe against Hugging Face's tokenizer and ONNX Runtime."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tokenizers import BertWordPieceTokenizer

from harness import Builder, convert, rand, reference, refused
from harness import task_models as models
from harness.mediapipe_tasks import run_task
from harness.task_models import MOST_TOKENS, NAMES, TEXT_FILES, VOCABULARY, save, softmax

pytestmark = pytest.mark.full
TEXTS = ["The cats sat on a MAT.", "unbelievable, bad!", "", "zebra 猫", "a good dog, " * 50]


def tokenizer_of(vocabulary=VOCABULARY, **options):
    tokenizer = BertWordPieceTokenizer({token: i for i, token in enumerate(vocabulary)}, **options)
    tokenizer.enable_truncation(MOST_TOKENS)
    return tokenizer


def outputs(case, name, tokenizer=None):
    results = []
    for encoding in (tokenizer or tokenizer_of()).encode_batch(TEXTS):
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        feed = {info.name: np.int64([known[info.name]]) for info in case.inputs}
        results.append(reference(case, feed)[name][0])
    return results


def assert_classifies(folder, case, *flags, error=1e-5, tokenizer=None):
    data = convert(folder, "--task", "text-classifier", *flags).data
    found = run_task(data, "text-classifier", TEXTS)
    assert all([one[i][0] for i in range(3)] == NAMES for one in found)
    expected = softmax(np.array(outputs(case, "logits", tokenizer)))
    assert_allclose([[one[i][1] for i in range(3)] for one in found], expected, atol=error)


def embeddings(folder, *flags):
    return run_task(convert(folder, "--task", "text-embedder", *flags).data, "text-embedder", TEXTS)


def test_a_classifier(tmp_path, text_mode):
    case = models.text_classifier()
    folder = save(tmp_path / "m", case, TEXT_FILES)
    assert_classifies(folder, case, *text_mode.flags, error=text_mode.error)


@pytest.mark.parametrize(
    ("inputs", "length", "flags"),
    [
        (["token_type_ids", "attention_mask", "input_ids"], "?", []),
        (["input_ids"], "sequence_length", []),
        (["input_ids", "token_type_ids"], None, []),
        (["attention_mask", "input_ids"], MOST_TOKENS, []),
        (["attention_mask", "input_ids"], "n", ["--shape", f"input_ids:1,{MOST_TOKENS}"]),
        (["input_ids", "attention_mask"], "n", ["--dim", f"n={MOST_TOKENS}"]),
    ],
)
def test_inputs_in_any_order_and_of_any_length(tmp_path, inputs, length, flags):
    folder = save(tmp_path, models.text_classifier(inputs, length), TEXT_FILES)
    assert_classifies(folder, models.text_classifier(inputs), *flags)


@pytest.mark.parametrize("idle", [[], ["attention_mask", "token_type_ids"]], ids=str)
def test_idle_inputs_are_declared_as_long_as_the_layers_need(tmp_path, idle):
    g = Builder()
    ids, *_ = (g.input(name, ["n", "length"], np.int64) for name in ["input_ids", *idle])
    x = g.Transpose(g.Gather(rand(len(VOCABULARY), 4), ids), perm=[0, 2, 1])
    case = models.named(g, logits=g.ReduceMax(g.Conv(x, rand(3, 4, 2)), [2], keepdims=0))
    assert_classifies(save(tmp_path, case, TEXT_FILES), case)


def test_the_vocabulary_of_tokenizer_json_with_other_special_tokens(tmp_path):
    vocabulary = ["[BOS]", "<pad>", "</s>", "[CLS]", "<unk>", "", *VOCABULARY[6:]]
    tokenizer = tokenizer_of(vocabulary, cls_token="[BOS]", sep_token="</s>", unk_token="<unk>")
    case = models.text_classifier()
    files = TEXT_FILES | {"vocab.txt": None, "tokenizer.json": tokenizer.to_str()}
    assert_classifies(save(tmp_path, case, files), case, tokenizer=tokenizer)


def test_a_tokenizer_json_that_is_cased_or_has_added_tokens(tmp_path):
    with_more = tokenizer_of()
    with_more.add_tokens(["covid-19"])
    with_marker = tokenizer_of()
    with_marker.add_special_tokens(["[E1]"])

    other_model = json.loads(tokenizer_of().to_str())
    other_model["model"]["type"] = "BPE"
    for text, cause in [
        (tokenizer_of(lowercase=False).to_str(), "it is cased"),
        (tokenizer_of(handle_chinese_chars=False).to_str(), "handle_chinese_chars is false"),
        (tokenizer_of().to_str().replace('_prefix":"##"', '_prefix":"@@"'), 'prefix is "@@"'),
        (with_more.to_str(), 'the added token "covid-19"'),
        (with_marker.to_str(), "E1"),
        (tokenizer_of().to_str().replace('"Right"', '"Left"'), 'direction is "Left"'),
        (json.dumps(other_model), 'its model is "BPE"'),
    ]:
        folder = save(tmp_path, models.text_classifier(), TEXT_FILES | {"tokenizer.json": text})
        refused(folder, "--task", "text-classifier", match=f"would not match.*{cause}")


def unit(vector):
    return vector / np.linalg.norm(vector)


def test_an_embedder(tmp_path, text_mode):
    case = models.text_embedder()
    found = embeddings(save(tmp_path / "m", case, models.sentence_files()), *text_mode.flags)
    expected = [unit(states.mean(0)) for states in outputs(case, "last_hidden_state")]
    assert_allclose(found, expected, atol=text_mode.error)


@pytest.mark.parametrize("flags", [[], ["--dim", f"sequence_length={MOST_TOKENS}"]], ids=str)
@pytest.mark.parametrize(
    ("mode", "pool"),
    [
        ("mean_tokens", lambda states: states.mean(0)),
        ("max_tokens", lambda states: states.max(0)),
        ("cls_token", lambda states: states[0]),
    ],
)
def test_each_pooling_leaves_the_padding_out(tmp_path, mode, pool, flags):
    case = models.text_embedder("last_hidden_state", "pooler_output")
    folder = save(tmp_path, case, models.sentence_files(mode, ["Transformer", "Pooling"]))
    expected = [pool(states) for states in outputs(case, "last_hidden_state")]
    assert_allclose(embeddings(folder, *flags), expected, atol=1e-5)


def test_pooling_by_the_flag_for_a_model_without_a_mask(tmp_path):
    case = models.text_embedder(inputs=["input_ids"])
    found = embeddings(save(tmp_path, case, TEXT_FILES), "--pooling", "mean")
    assert_allclose(found, [x.mean(0) for x in outputs(case, "last_hidden_state")], atol=1e-5)


def test_a_model_that_pools_itself(tmp_path):
    case = models.text_embedder("last_hidden_state", "sentence_embedding")
    files = models.sentence_files(modules=["Transformer", "Pooling", "Dense"])
    found = embeddings(save(tmp_path, case, files))
    assert_allclose(found, outputs(case, "sentence_embedding"), atol=1e-5)


def test_the_flag_pools_anew_and_the_folder_still_normalizes(tmp_path):
    case = models.text_embedder("last_hidden_state", "sentence_embedding")
    files = models.sentence_files(modules=["Transformer", "Pooling", "Dense", "Normalize"])
    found = embeddings(save(tmp_path, case, files), "--pooling", "max")
    assert_allclose(found, [unit(x.max(0)) for x in outputs(case, "last_hidden_state")], atol=1e-5)
