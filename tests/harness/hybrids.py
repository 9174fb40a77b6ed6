"""Tiny seeded decoders that have more than attention to their past: states, experts or an encoder."""

import json
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper

from .decoders import HEAD_SIZE, HEADS, WIDTH, Decoder, tokenizer
from .models import Builder, model, rand

f32 = np.float32


@dataclass
class Hybrid(Decoder):
    """Each layer's attention is followed by the method that `mixers` names for it."""

    mixers: tuple = ("convolution", "delta_rule")

    def attend(self, x, layer, past):
        y = super().attend(x, layer, past)
        return self.g.Add(y, getattr(self, self.mixers[layer])(x, layer))

    def state(self, layer, kind, *shape):
        return self.g.input(f"past.{layer}.{kind}", ["batch_size", *shape])

    def convolution(self, x, layer):
        g = self.g
        y, self.outputs[f"present.{layer}.conv"] = g.node(
            "com.microsoft.CausalConvWithState",
            *(g.Transpose(x, perm=[0, 2, 1]), self.weights(WIDTH, 1, 3), None),
            self.state(layer, "conv", WIDTH, 2),
            outputs=2,
        )
        return g.Transpose(y, perm=[0, 2, 1])

    def delta_rule(self, x, layer):
        g = self.g
        query, key, value = (g.Mul(g.Tanh(self.dense(x, WIDTH)), 0.25) for _ in range(3))
        y, self.outputs[f"present.{layer}.recurrent"] = g.node(
            "com.microsoft.LinearAttention",
            *(query, key, value, self.state(layer, "recurrent", HEADS, HEAD_SIZE, HEAD_SIZE)),
            g.Mul(g.Sigmoid(self.dense(x, HEADS)), -0.2),
            g.Sigmoid(self.dense(x, HEADS)),
            outputs=2,
            q_num_heads=HEADS,
            kv_num_heads=HEADS,
            update_rule="gated_delta",
        )
        return g.Mul(y, 16.0)

    def token_shift(self, x, layer):
        """The new state does not depend on the old one, which may share its buffer."""
        g = self.g
        both = g.Concat(self.state(layer, "shift", 1, WIDTH), x, axis=1)
        self.outputs[f"present.{layer}.shift"] = g.Slice(both, [-1], [2**62], [1])
        return g.Slice(both, [0], [-1], [1])

    def scan(self, x, layer):
        """A selective scan as Mamba's, in standard operators."""
        body = onnx.parser.parse_graph(
            """step (float[?,?] h, float[?,?] decay, float[?,?] x) => (float[?,?] next, float[?,?] y)
               { kept = Mul(h, decay)  next = Add(kept, x)  y = Tanh(next) }"""
        )
        self.outputs[f"present.{layer}.ssm"], y = self.g.Scan(
            *(self.state(layer, "ssm", WIDTH), self.g.Sigmoid(self.dense(x, WIDTH)), x),
            outputs=2,
            body=body,
            num_scan_inputs=2,
            scan_input_axes=[1, 1],
            scan_output_axes=[1],
        )
        return y

    def experts(self, x, _):
        g = self.g
        return g.node(
            "com.microsoft.MoE",
            *(x, g.Reshape(self.dense(x, 4), [-1, 4]), self.weights(4, 32, WIDTH), None),
            self.weights(4, WIDTH, 16),
            k=2,
            activation_type="swiglu",
            swiglu_fusion=1,
            normalize_routing_weights=1,
        )


HYBRIDS = {
    "builder": Hybrid("GroupQueryAttention", has_position_ids=False),
    "standard": Hybrid(mixers=("token_shift", "scan")),
    "experts": Hybrid("GroupQueryAttention", has_position_ids=False, mixers=("experts", "experts")),
}


def _heads(g, x):
    return g.Transpose(g.Reshape(x, [0, 0, HEADS, HEAD_SIZE]), perm=[0, 2, 1, 3])


def _projected(g, states, layer, kind):
    return _heads(g, g.MatMul(states, rand(WIDTH, WIDTH, seed=layer + len(kind) * 100) * f32(0.3)))


@dataclass
class CrossDecoder(Decoder):
    """Each layer also attends to an encoder. Without a past it makes the keys and values for that."""

    has_past: bool = True
    peeks_at_tokens: bool = False  # In making those.

    def build(self):
        case = super().build()
        graph = case.proto.graph
        # The plain name is that of the mask of the encoder.
        (mask,) = (info for info in graph.input if info.name == "attention_mask")
        mask.name = "decoder_attention_mask"
        for node in graph.node:
            node.input[:] = [mask.name if name == "attention_mask" else name for name in node.input]
        for info in [] if self.has_past else [i for i in graph.input if "past" in i.name]:
            empty = np.zeros((1, self.key_heads, 0, HEAD_SIZE), f32)
            graph.initializer.append(onnx.numpy_helper.from_array(empty, info.name))
            graph.input.remove(info)
        return case

    def encoded(self, x, layer, kind):
        g, name = self.g, f"{layer}.encoder.{kind}"
        if self.has_past:
            shape = ["batch_size", HEADS, "encoder_sequence_length", HEAD_SIZE]
            return g.input(f"past_key_values.{name}", shape)
        states = "encoder_hidden_states"
        if self.peeks_at_tokens:
            states = g.Add(states, g.ReduceMean(x, [1]))
        self.outputs[f"present.{name}"] = _projected(g, states, layer, kind)
        return self.outputs[f"present.{name}"]

    def attend(self, x, layer, past):
        g = self.g
        if layer == 0:
            g.input("encoder_attention_mask", ["batch_size", "encoder_sequence_length"], np.int64)
            g.input("encoder_hidden_states", ["batch_size", "encoder_sequence_length", WIDTH])
        y = super().attend(x, layer, past)
        key, value = (self.encoded(x, layer, kind) for kind in ("key", "value"))
        scores = g.MatMul(_heads(g, self.dense(x, WIDTH)), g.Transpose(key, perm=[0, 1, 3, 2]))
        visible = g.Cast(g.Unsqueeze("encoder_attention_mask", [1, 2]), to=onnx.TensorProto.BOOL)
        weights = g.Softmax(g.Where(visible, g.Mul(scores, 0.25), np.finfo(f32).min))
        read = g.Transpose(g.MatMul(weights, value), perm=[0, 2, 1, 3])
        return g.Add(y, g.Reshape(read, [0, 0, WIDTH]))


def encoder(gives_keys_and_values=False):
    g = Builder(18)
    features = g.input("features", ["batch_size", "encoder_sequence_length", 8])
    mask = g.input("attention_mask", ["batch_size", "encoder_sequence_length"], np.int64)
    shown = g.Mul(features, g.Cast(g.Unsqueeze(mask, [2]), to=onnx.TensorProto.FLOAT))
    outputs = {"last_hidden_state": g.Tanh(g.MatMul(g.CumSum(shown, 1), rand(8, WIDTH)))}
    for layer in range(2 if gives_keys_and_values else 0):
        for kind in ("key", "value"):
            states = outputs["last_hidden_state"]
            outputs[f"present.{layer}.encoder.{kind}"] = _projected(g, states, layer, kind)
    g.graph.node.extend(helper.make_node("Identity", [x], [name]) for name, x in outputs.items())
    return g.model(*outputs).proto


def merged(without_past, with_past):
    """As Optimum joins them. The branch with a past gives empty keys and values for the encoder."""
    names = [info.name for info in without_past.graph.output]
    branches = {}
    for kind, proto in (("else", without_past), ("then", with_past)):
        graph = onnx.compose.add_prefix_graph(proto.graph, kind, rename_inputs=False)
        given = {info.name for info in graph.output}
        nothing = onnx.numpy_helper.from_array(np.zeros((0, HEADS, 1, HEAD_SIZE), f32))
        absent = [kind + name for name in names if kind + name not in given]
        graph.node.extend(helper.make_node("Constant", [], [x], value=nothing) for x in absent)
        del graph.input[:], graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=kind + name) for name in names)
        branches[f"{kind}_branch"] = graph
    proto = onnx.ModelProto()
    proto.CopyFrom(with_past)
    flag = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    choice = helper.make_node("If", [flag.name], names, **branches)
    inputs = [*with_past.graph.input, flag]
    proto.graph.CopyFrom(helper.make_graph([choice], "main", inputs, without_past.graph.output))
    return proto


def export_with_encoder(folder, style, decoder=None, **generation):
    """`style` is Optimum's "split" or "merged", or that of ONNX Runtime's "builder"."""
    decoder = decoder or CrossDecoder(key_heads=HEADS, has_position_ids=False)
    first, later = (replace(decoder, has_past=flag).build().proto for flag in (False, True))
    files = {"generation_config.json": {"eos_token_id": 2} | generation}
    if style == "builder":
        names = {role: {"filename": f"{role}.onnx"} for role in ("encoder", "decoder")}
        files = {"genai_config.json": {"model": names | files["generation_config.json"]}}
        files |= {"encoder.onnx": encoder(gives_keys_and_values=True), "decoder.onnx": later}
    elif style == "merged":
        files |= {"encoder_model.onnx": encoder()}
        files |= {"decoder_model_merged.onnx": merged(first, later)}
    else:
        files |= {"encoder_model.onnx": encoder()}
        files |= {"decoder_model.onnx": first, "decoder_with_past_model.onnx": later}
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        is_model = name.endswith(".onnx")
        data = content.SerializeToString() if is_model else json.dumps(content).encode()
        (folder / name).write_bytes(data)
    return folder


def export_like_whisper(folder):
    """Its encoder takes a spectrogram, and has no mask."""
    case = model(
        """(float[batch_size,80,3000] input_features) => (last_hidden_state) {
            frames = Conv<strides=[100]>(input_features, w)
            last_hidden_state = Transpose<perm=[0,2,1]>(frames)
        }""",
        w=rand(WIDTH, 80, 3),
    )
    onnx.save(case.proto, export_with_encoder(folder, "merged") / "encoder_model.onnx")
    front_end = {"feature_extractor_type": "WhisperFeatureExtractor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(front_end))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    return folder


def renamed(proto, old, new):
    """With `new` for the start `old` of any name."""
    graph = proto.graph

    def edited(name):
        return new + name.removeprefix(old) if name.startswith(old) else name

    for info in [*graph.input, *graph.output]:
        info.name = edited(info.name)
    for node in graph.node:
        node.input[:], node.output[:] = map(edited, node.input), map(edited, node.output)
    return proto


def encoder_inputs(length, hidden=0):
    """The last `hidden` rows are padding."""
    mask = (np.arange(length) < length - hidden).astype(np.int64)
    return {"features": rand(1, length, 8), "attention_mask": mask[None]}
