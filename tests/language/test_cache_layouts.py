"""LiteRT-LM with caches that are not [batch, heads, time, size]."""

import numpy as np
import onnx
import pytest

from harness import Builder, convert, rand, refused
from harness.decoders import POSITIONS, TOKENS, decode, encode, export
from harness.language import OnnxDecoder, complete

PROMPT = "A prompt that is longer than two chunks of sixteen"
WIDTH = 8
FIXED = "--kv-cache", 80, "--prefill-length", 16


def decoder(*time_axes):
    """Each layer has one head, and keeps its keys and values in three axes."""
    g, outputs = Builder(18), {}
    tokens = g.input("input_ids", ["batch_size", "sequence_length"], np.int64)
    positions = g.input("position_ids", ["batch_size", "sequence_length"], np.int64)
    x = g.Add(
        g.Gather(rand(len(TOKENS), WIDTH), tokens), g.Gather(rand(POSITIONS, WIDTH), positions)
    )
    for layer, axis in enumerate(time_axes):
        order, whole = [0, axis, 3 - axis], {}
        for kind in ("key", "value"):
            shape = [["batch_size", "past_sequence_length", WIDTH][k] for k in order]
            new = g.MatMul(x, rand(WIDTH, WIDTH, seed=layer + 10 * len(kind)))
            past = g.input(f"past.{layer}.{kind}", shape)
            present = g.Concat(past, g.Transpose(new, perm=order), axis=axis)
            outputs[f"present.{layer}.{kind}"] = present
            whole[kind] = g.Transpose(present, perm=order)
        earlier = g.Range(0, g.Gather(g.Shape(whole["key"]), 1), 1)
        mask = g.Where(g.LessOrEqual(earlier, g.Unsqueeze(positions, [2])), 0.0, -np.inf)
        scores = g.MatMul(x, g.Transpose(whole["key"], perm=[0, 2, 1]))
        x = g.Add(x, g.MatMul(g.Softmax(g.Add(scores, mask)), whole["value"]))
    outputs["logits"] = g.MatMul(g.Sin(x), rand(WIDTH, len(TOKENS)))
    g.graph.node.extend(
        onnx.helper.make_node("Identity", [y], [name]) for name, y in outputs.items()
    )
    return g.model(*outputs)


@pytest.mark.parametrize(
    ("time_axes", "flags"), [((1, 1), ()), ((1, 1), FIXED), ((2, 2), ()), ((1, 2), FIXED)]
)
def test_greedy_tokens_are_those_of_onnx_runtime(time_axes, flags, tmp_path):
    model, path = export(tmp_path, decoder(*time_axes)), tmp_path / "model.litertlm"
    path.write_bytes(convert(model, "--litertlm", *flags).data)
    expected = decode(OnnxDecoder(str(model)).greedy(encode(PROMPT), 12, stop=[2]))
    assert len(set(expected)) > 3
    assert complete(path, PROMPT, 12) == expected


def test_layers_of_different_layouts_cannot_grow(tmp_path):
    refused(export(tmp_path, decoder(1, 2)), "--litertlm", match="cannot grow 'past.1.key'")
