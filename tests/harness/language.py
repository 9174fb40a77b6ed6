"""Runs decoders: in ONNX Runtime, through a file's two signatures, and in LiteRT-LM."""

import json
from datetime import datetime

import jinja2.ext
import jinja2.sandbox
import litert_lm
import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .runtimes import signature_runner

litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)


class OnnxDecoder:
    """From a path or from bytes. `head_size` is for pasts that leave it open."""

    def __init__(self, source, head_size=None):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(source, options)
        self.head_size = head_size

    def _empty(self, info):
        shape = [
            size if isinstance(size, int) else 0 if "seq" in size else self.head_size if axis else 1
            for axis, size in enumerate(info.shape)
        ]
        return np.zeros(shape, np.float16 if "16" in info.type else np.float32)

    def logits(self, tokens):
        """For each token, all in one call with no past."""
        positions = np.arange(len(tokens))
        known = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": positions[None],
        }
        feed = {
            info.name: known[info.name] if info.name in known else self._empty(info)
            for info in self.session.get_inputs()
        }
        return self.session.run(["logits"], feed)[0][0]

    def greedy(self, prompt, count, stop=()):
        tokens = list(prompt)
        while len(tokens) < len(prompt) + count:
            token = int(self.logits(tokens)[-1].argmax())
            if token in stop:
                break
            tokens.append(token)
        return tokens[len(prompt) :]


class CachedDecoder:
    """Drives `prefill` and `decode` as LiteRT-LM does. The caches start full of `stale`."""

    def __init__(self, data, xnnpack=True, stale=0):
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.interpreter = Interpreter(
            model_content=data,
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.AUTO if xnnpack else plain,
        )
        self.runners = {
            name: self.interpreter.get_signature_runner(name) for name in ("prefill", "decode")
        }
        inputs = self.runners["prefill"].get_input_details()
        self.chunk = inputs["tokens"]["shape"][1]
        self.caches = {
            name: np.full(info["shape"], stale, np.float32)
            for name, info in inputs.items()
            if name.startswith("kv_cache_")
        }
        self.position = 0

    def _run(self, signature, inputs):
        return self.runners[signature](**inputs)

    def _call(self, signature, tokens, length):
        padding = (0, length - len(tokens))
        positions = np.pad(self.position + np.arange(len(tokens), dtype=np.int32), padding)
        tokens_row = np.pad(np.array(tokens, np.int32), padding)[None]
        outputs = self._run(signature, {"tokens": tokens_row, "input_pos": positions} | self.caches)
        self.caches = {name: outputs[name] for name in self.caches}
        self.position += len(tokens)
        return outputs

    def prefill(self, tokens):
        for first in range(0, len(tokens), self.chunk):
            self._call("prefill", tokens[first : first + self.chunk], self.chunk)

    def decode(self, tokens):
        """The logits for each."""
        return np.stack([self._call("decode", [token], 1)["logits"][0, 0] for token in tokens])


class GpuDecoder(CachedDecoder):
    """The same in LiteRT's GPU accelerator, with the CPU for what that leaves."""

    def __init__(self, file):
        super().__init__(file.data)
        self._run = signature_runner(file, "gpu and cpu")


def engine(path, **settings):
    backend = litert_lm.Backend.CPU(thread_count=1)
    return litert_lm.Engine(str(path), backend=backend, cache_dir=":nocache", **settings)


def complete(path, prompt, count):
    """What LiteRT-LM adds to a text, greedily and without the template."""
    with (
        engine(path) as running,
        running.create_session(apply_prompt_template=False, max_output_tokens=count) as session,
    ):
        session.run_prefill([prompt])
        return session.run_decode().texts[0]


def chat(path, questions, count):
    """The replies of one conversation."""
    with engine(path) as running, running.create_conversation(max_output_tokens=count) as talk:
        replies = [talk.send_message(question) for question in questions]
        return ["".join(part["text"] for part in reply.get("content", [])) for reply in replies]


class _Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def rendered_by_jinja(template, messages, **variables):
    """The prompt for the next reply, with the settings that Transformers gives Jinja."""

    def tojson(value, ensure_ascii=False, indent=None, **others):
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **others)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals["strftime_now"] = datetime.now().strftime
    usual = {"tools": None, "documents": None, "add_generation_prompt": True}
    return environment.from_string(template).render(messages=messages, **usual | variables)
