"""Tiny seeded decoders, spelt as the exporters spell them, and the files that go with them."""

import json
from dataclasses import dataclass

import numpy as np
import onnx

from .models import Builder, rand

f32 = np.float32
SPECIAL = ["<pad>", "<s>", "</s>", "<|turn|>", "<|end|>"]
TOKENS = [*SPECIAL, "\n", *map(chr, range(32, 122))]
WIDTH, HEADS, HEAD_SIZE, POSITIONS = 64, 4, 16, 160


@dataclass
class Decoder:
    attention: str = "spelt"  # Or "table" as in GPT-2, "GroupQueryAttention" or "Attention".
    key_heads: int = 2
    has_position_ids: bool = True
    window: int = 0  # Of the first layer.
    softcap: float = 0
    is_causal: bool = True
    edit_present: object = None  # From the Builder and a present to what the model gives for it.
    edit_weights: object = None  # The same for the weights of attention.

    def build(self):
        g = self.g = Builder(23 if self.attention == "Attention" else 18)
        self.seed, self.outputs = 0, {}
        tokens = g.input("input_ids", ["batch_size", "sequence_length"], np.int64)
        total = "past_sequence_length + sequence_length"
        self.mask = g.input("attention_mask", ["batch_size", total], np.int64)
        size = "kv_cache_dim" if self.attention == "GroupQueryAttention" else HEAD_SIZE
        shape = ["batch_size", self.key_heads, "past_sequence_length", size]
        pasts = [
            [g.input(f"past_key_values.{layer}.{kind}", shape) for kind in ("key", "value")]
            for layer in range(2)
        ]
        self.past = g.Gather(g.Shape(pasts[0][0]), 2)
        self.total = g.Add(self.past, g.Gather(g.Shape(tokens), 1))
        self.places = g.Range(self.past, self.total, 1)
        self.positions = g.Unsqueeze(self.places, [0])
        if self.has_position_ids:
            self.positions = g.input("position_ids", ["batch_size", "sequence_length"], np.int64)
        table = self.weights(len(TOKENS), WIDTH)
        x = g.Gather(table, tokens)
        if self.attention == "table":
            x = g.Add(x, g.Gather(self.weights(POSITIONS, WIDTH), self.positions))
        for layer, past in enumerate(pasts):
            x = g.Add(x, self.dense(self.attend(self.norm(x), layer, past), WIDTH))
            y = self.dense(self.norm(x), WIDTH)
            x = g.Add(x, self.dense(g.Mul(y, g.Sigmoid(y)), WIDTH))
        self.outputs = {"logits": g.MatMul(self.norm(x), table.T.copy())} | self.outputs
        for name, value in self.outputs.items():
            g.graph.node.append(onnx.helper.make_node("Identity", [value], [name]))
        return g.model(*self.outputs)

    def weights(self, *shape):
        self.seed += 1
        return rand(*shape, seed=self.seed) * f32(0.4)

    def dense(self, x, width):
        return self.g.Add(self.g.MatMul(x, self.weights(WIDTH, width)), self.weights(width))

    def norm(self, x):
        g = self.g
        size = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), 1e-6))
        return g.Mul(g.Div(x, size), 1 + self.weights(WIDTH))

    def angles(self):
        angles = np.outer(np.arange(POSITIONS), 100 ** -np.linspace(0, 1, HEAD_SIZE // 2))
        return np.cos(angles).astype(f32), np.sin(angles).astype(f32)

    def rotated(self, x):
        g = self.g
        cos, sin = (
            g.Unsqueeze(g.Gather(np.tile(table, 2), self.positions), [1]) for table in self.angles()
        )
        first, second = g.Split(x, axis=3, num_outputs=2, outputs=2)
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(second), first, axis=3), sin))

    def attend(self, x, layer, past):
        g, window = self.g, self.window if layer == 0 else 0
        counts = HEADS, self.key_heads, self.key_heads
        parts = [self.dense(x, count * HEAD_SIZE) for count in counts]
        if self.attention == "GroupQueryAttention":
            y, *present = self.grouped(parts, past, window)
        else:
            query, key, value = (
                g.Transpose(g.Reshape(part, [0, 0, count, HEAD_SIZE]), perm=[0, 2, 1, 3])
                for part, count in zip(parts, counts, strict=True)
            )
            if self.attention != "table":
                query, key = self.rotated(query), self.rotated(key)
            if self.attention == "Attention":
                y, *present = g.Attention(query, key, value, self.visible(window), *past, outputs=3)
            else:
                present = [g.Concat(*pair, axis=2) for pair in zip(past, (key, value), strict=True)]
                y = self.spelt(query, *present, window)
            y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        for kind, value in zip(("key", "value"), present, strict=True):
            edited = self.edit_present(g, value) if self.edit_present else value
            self.outputs[f"present.{layer}.{kind}"] = edited
        return y

    def grouped(self, parts, past, window):
        g = self.g
        lengths = g.Cast(g.Sub(g.ReduceSum(self.mask, [1]), [1]), to=onnx.TensorProto.INT32)
        total = g.Cast(g.Gather(g.Shape(self.mask), 1), to=onnx.TensorProto.INT32)
        return g.node(
            "com.microsoft.GroupQueryAttention",
            *(*parts, *past, lengths, total, *self.angles()),
            outputs=3,
            num_heads=HEADS,
            kv_num_heads=self.key_heads,
            do_rotary=1,
            local_window_size=window or -1,
        )

    def visible(self, window):
        g = self.g
        given = g.Cast(g.Unsqueeze(self.mask, [1, 2]), to=onnx.TensorProto.BOOL)
        if not self.is_causal:
            return given
        if self.attention == "table":
            triangle = np.tril(np.ones((1, 1, POSITIONS, POSITIONS), bool))
            past, total = g.Unsqueeze(self.past, [0]), g.Unsqueeze(self.total, [0])
            return g.And(g.Slice(g.Slice(triangle, past, total, [2]), [0], total, [3]), given)
        distance = g.Sub(g.Unsqueeze(self.places, [1]), g.Range(0, self.total, 1))
        visible = g.And(g.GreaterOrEqual(distance, 0), given)
        return g.And(visible, g.Less(distance, window)) if window else visible

    def repeated(self, x):
        g, copies = self.g, HEADS // self.key_heads
        wide = g.Expand(g.Unsqueeze(x, [2]), [1, 1, copies, 1, 1])
        return g.Reshape(wide, [0, HEADS, -1, HEAD_SIZE])

    def spelt(self, query, key, value, window):
        g = self.g
        keys = g.Transpose(self.repeated(key), perm=[0, 1, 3, 2])
        scores = g.MatMul(g.Mul(query, 0.5), g.Mul(keys, 0.5))
        if self.softcap:
            scores = g.Mul(g.Tanh(g.Div(scores, self.softcap)), self.softcap)
        if self.attention == "table":
            weights = g.Softmax(g.Where(self.visible(window), scores, np.finfo(f32).min))
        else:
            weights = g.Softmax(g.Add(scores, g.Where(self.visible(window), 0.0, -np.inf)))
            weights = g.Where(g.IsNaN(weights), 0.0, weights)
        weights = self.edit_weights(g, weights) if self.edit_weights else weights
        return g.MatMul(weights, self.repeated(value))


DECODERS = {
    "qwen": Decoder(),
    "gemma": Decoder(key_heads=1, has_position_ids=False, window=9, softcap=3.0),
    "gpt2": Decoder("table", key_heads=HEADS),
    "builder": Decoder("GroupQueryAttention", has_position_ids=False, window=9),
    "attention_operator": Decoder("Attention"),
}


def encode(text):
    """Each character is a token, and so is each special one."""
    for index, token in enumerate(SPECIAL):
        text = text.replace(token, chr(index))
    return [ord(c) if ord(c) < len(SPECIAL) else TOKENS.index(c) for c in text]


def decode(tokens):
    return "".join(TOKENS[token] for token in tokens)


def tokenizer(**settings):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": k, "content": text, "special": True} | flags for k, text in enumerate(SPECIAL)]
    vocabulary = {token: k for k, token in enumerate(TOKENS)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    return {"added_tokens": added, "model": model, "decoder": {"type": "Fuse"}} | settings


def export(folder, case, **files):
    """Writes a model with its files, as `config_json={...}`. None leaves one out."""
    usual = {
        "tokenizer_json": tokenizer(),
        "config_json": {"max_position_embeddings": POSITIONS, "eos_token_id": 2},
    }
    folder.mkdir(exist_ok=True)
    for key, content in (usual | files).items():
        if content is not None:
            text = json.dumps(content) if isinstance(content, dict) else content
            data = text if isinstance(text, bytes) else text.encode()
            (folder / ".".join(key.rsplit("_", 1))).write_bytes(data)
    onnx.save(case.proto, folder / "model.onnx")
    return folder / "model.onnx"
