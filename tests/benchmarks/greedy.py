"""Greedy decoding of an exported folder in ONNX Runtime, on one thread. The tests use it too."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
TYPES = {"float": np.float32, "float16": np.float16, "int64": np.int64, "int32": np.int32}


class OnnxExport:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.encoder = self._session("encoder_model", "encoder")
        self.decoder = self._session(
            "decoder_with_past_model", "decoder_model_merged", "model", "decoder"
        )
        self.first_decoder = self._session("decoder_model") or self.decoder
        model = self._settings("genai_config").get("model", {})
        self.settings = model | self._settings("generation_config")
        self.head_size = model.get("decoder", {}).get("head_size", 0)
        self.stop_tokens = np.ravel(self.settings.get("eos_token_id", [])).tolist()

    def _session(self, *names: str) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        paths = (self.folder / f"{name}.onnx" for name in names)
        return next((onnxruntime.InferenceSession(p, options) for p in paths if p.exists()), None)

    def _settings(self, name: str) -> Any:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def _initial(self, shape: Sequence[int | str]) -> Array:
        """A cache of no tokens, or a state of zeros."""
        sizes = [
            size if isinstance(size, int) else 0 if "seq" in size else self.head_size if axis else 1
            for axis, size in enumerate(shape)
        ]
        return np.zeros(sizes)

    def _call(self, session: Any, known: Arrays) -> Arrays:
        feed = {}
        for info in session.get_inputs():
            value = known[info.name] if info.name in known else self._initial(info.shape)
            if info.name == "position_ids" and len(info.shape) == 3:
                value = np.stack([value] * info.shape[0])
            feed[info.name] = value.astype(TYPES.get(info.type[7:-1], bool), copy=False)
        names = [info.name for info in session.get_outputs()]
        return dict(zip(names, session.run(names, feed), strict=True))

    @staticmethod
    def _as_pasts(outputs: Arrays) -> Arrays:
        """A merged decoder gives empty tensors for those that it has not changed."""
        return {
            name.replace("present", word): value
            for name, value in outputs.items()
            for word in ("past", "past_key_values")
            if "present" in name and value.size
        }

    def generate(
        self, prompt: Sequence[int], count: int, inputs: Mapping[str, Array] | None = None
    ) -> list[int]:
        """`count` new tokens, filled up with the stop token. It keeps the logits of each."""
        known: Arrays = {}
        if self.encoder and inputs:
            outputs = self._call(self.encoder, dict(inputs))
            known = self._as_pasts(outputs) | {"encoder_hidden_states": [*outputs.values()][0]}
            if "attention_mask" in inputs:
                known["encoder_attention_mask"] = inputs["attention_mask"]
        tokens: list[int] = []
        self.logits: list[Array] = []
        while len(tokens) < count and not set(tokens[-1:]) & set(self.stop_tokens):
            fed, total = tokens[-1:] or list(prompt), len(prompt) + len(tokens)
            positions = np.arange(total - len(fed), total)
            known |= {
                "input_ids": np.array([fed]),
                "attention_mask": np.ones((1, total)),
                "decoder_attention_mask": np.ones((1, total)),
                "position_ids": positions[None],
                "cache_position": positions,
                "use_cache_branch": np.array([bool(tokens)]),
            }
            outputs = self._call(self.decoder if tokens else self.first_decoder, known)
            known |= self._as_pasts(outputs)
            self.logits.append(outputs["logits"][0, -1])
            scores = self.logits[-1].copy()
            scores[self.settings.get("suppress_tokens") or []] = -np.inf
            if not tokens:
                scores[self.settings.get("begin_suppress_tokens") or []] = -np.inf
            tokens.append(int(scores.argmax()))
        return tokens + tokens[-1:] * (count - len(tokens))
