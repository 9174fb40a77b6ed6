"""One check, from the conversion to the findings."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from .. import _native
from .._convert import ConversionError, convert_with_flags, flags_of
from . import inputs as sample_inputs
from .findings import EXACT_DB, Array, Arrays, CheckError, Distance, Findings, Operator
from .gpu import run_on_gpu
from .lite import LiteFile, Tensors
from .reference import Reference, run_session

Json = dict[str, Any]
_INTEGER_DB = 15


class Resolved(TypedDict):
    """What the flags come to."""

    shape: dict[str, list[int]]
    dim: dict[str, int]
    value: dict[str, float]
    batch: int | None
    signatures: list[tuple[str, dict[str, list[int]]]]
    outputs: list[str]
    target: str
    has_samples: bool
    other_interface: str
    """A flag that gives the file other inputs or outputs than the model has, or nothing."""


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def _labels(step: Json) -> list[Json | None]:
    return [step["rescaled_value"]] if "rescaled_value" in step else list(step["values"])


def _rescaling(label: Json, shape: Sequence[int]) -> tuple[Array, Array]:
    """The factors and shifts that make the ONNX value of a tensor's reals."""
    scales = np.resize(np.float32(label.get("scales", 1)), shape)
    return scales, np.resize(np.float32(label.get("shifts") or 0), shape)


def _as_onnx(values: Array, label: Json) -> Array:
    """A tensor's elements in the order of the ONNX value that it holds."""
    return values.reshape(label["factors"]).transpose(label["order"]) if label["order"] else values


def _as_tensor(values: Array, label: Json, shape: Sequence[int]) -> Array:
    if label["order"]:
        values = values.reshape([label["factors"][k] for k in label["order"]])
        values = values.transpose(np.argsort(label["order"]))
    if "scales" not in label:
        return values.reshape(shape)
    scales, shifts = _rescaling(label, shape)
    return np.asarray((values.reshape(shape) - shifts) / scales)


class Inspection:
    def __init__(self, reference: Reference, file: LiteFile, report: Json | None, inputs: Arrays):
        self.reference, self.file, self.inputs = reference, file, inputs
        self.steps: list[Json] = report["result"]["steps"] if report else []
        if self.steps and len(self.steps) != len(file.graph.operators):
            raise CheckError("the report belongs to another file")
        self.labels = {
            int(index): label
            for step, operator in zip(self.steps, file.graph.operators, strict=False)
            for index, label in zip(operator.outputs, _labels(step), strict=True)
            if label and label["factors"].count(-1) == 0
        }
        _progress("running ONNX Runtime")
        names = [label["name"] for label in self.labels.values()]
        self.expected = reference.run(inputs, [*names, *map(file.name, file.outputs)])
        self.labels = {k: v for k, v in self.labels.items() if v["name"] in self.expected}
        self.feed: Tensors = {}
        for position, index in enumerate(file.inputs):
            name = file.name(index)
            values = inputs.get(name, list(inputs.values())[position])
            is_moved = name in file.moved or self._looks_moved(index, values)
            self.feed[index] = file.encode(
                index, np.moveaxis(values, 1, -1) if is_moved else values
            )

    def _looks_moved(self, index: int, values: Array) -> bool:
        """Other converters do not say which tensors they made channels-last."""
        shape, sizes = self.file.shape(index), list(values.shape)
        return values.ndim > 2 and shape != sizes and shape == [sizes[0], *sizes[2:], sizes[1]]

    def _distance(self, index: int, values: Array, expected: Array) -> Distance:
        scale = self.file.quantization(index)[0]
        if scale and expected.dtype.kind != "f":
            return Distance.between(values, self.file.encode(index, expected), 1)
        if scale:  # What lies beyond the range is a fused activation's, or saturates in ONNX too.
            limits = np.iinfo(self.file.dtype(index))
            ends = self.file.decode(index, np.array([limits.min, limits.max]))
            expected = expected if index in self.file.outputs else expected.clip(*ends)
        return Distance.between(self.file.decode(index, values), expected, scale)

    def outputs(self) -> dict[str, Distance]:
        _progress("running LiteRT")
        return self._distances(self.file.run(self.feed, self.file.outputs))

    def outputs_on_gpu(self, warnings: list[str]) -> dict[str, Distance]:
        _progress("running the GPU accelerator")
        try:
            distances = self._distances(run_on_gpu(self.file, self.feed))
        except CheckError as error:
            warnings.append(f"checked on the CPU alone: {error}")
            return {}
        return {f"{name} on the GPU": distance for name, distance in distances.items()}

    def _distances(self, outputs: Tensors) -> dict[str, Distance]:
        declared = [output.name for output in self.reference.model.graph.output]
        distances = {}
        for position, (index, values) in enumerate(outputs.items()):
            name = self.file.name(index)
            if name not in self.expected:
                name = declared[min(position, len(declared) - 1)]
            if name in self.file.moved or self._looks_moved(index, self.expected[name]):
                values = np.moveaxis(values, -1, 1) if values.size else values
            distances[name] = self._distance(index, values, self.expected[name])
        return distances

    def operators(self, *, with_times: bool, with_harm: bool) -> list[Operator]:
        if not self.steps:
            return []
        file = self.file
        made = [int(index) for operator in file.graph.operators for index in operator.outputs]
        actual = file.run(self.feed, made if with_times else self.labels, inner=True)
        _progress("running each operator on the reference's inputs")
        stored = {
            index: _as_tensor(expected, label, actual[index].shape)
            for index, label in self.labels.items()
            if (expected := self.expected[label["name"]]).size == actual[index].size
        }
        fed = {
            index: file.encode(index, values)
            for index, values in stored.items()
            if values.size > 0 and (file.dtype(index) == "float32" or file.quantization(index)[0])
        }
        alone = file.run_apart(self.feed, fed)
        operators, errors = [], {}
        for position, (step, operator) in enumerate(
            zip(self.steps, file.graph.operators, strict=True)
        ):
            index = int(operator.outputs[0])
            size = sum(file.stored_bytes(k) for k in operator.inputs)
            is_float = file.dtype(index) == "float32"
            op = Operator(
                step["builtin"], step["node"], step["op_type"], step["reason"], is_float, size
            )
            operators.append(op)
            if with_times:
                _progress(f"timing operator {position + 1} of {len(self.steps)}")
                op.microseconds = file.microseconds(position, self.feed | actual)
            if label := self.labels.get(index):
                op.value, expected = label["name"], self.expected[label["name"]]
                op.accumulated = self._distance(index, actual[index], stored.get(index, expected))
            if label and index in alone and alone[index].size == expected.size:
                op.alone = self._distance(index, alone[index], stored[index])
                if with_harm and file.quantization(index)[0] and expected.dtype == np.float32:
                    error = file.decode(index, alone[index]) - stored[index]
                    error = _as_onnx(error * _rescaling(label, error.shape)[0], label)
                    errors[label["name"]] = error.astype(np.float32).reshape(expected.shape)
        self._rank_harm(operators, errors)
        return operators

    def _rank_harm(self, operators: list[Operator], errors: dict[str, Any]) -> None:
        """Adds one operator's error at a time to the float model."""
        session = self.reference.disturbable(errors) if errors else None
        calm = self.inputs | {f"{name}/error": np.zeros((), np.float32) for name in errors}
        for count, op in enumerate(op for op in operators if op.value in errors):
            _progress(f"weighing operator {count + 1} of {len(errors)}")
            outputs = run_session(
                session, calm | {f"{op.value}/error": np.asarray(errors[str(op.value)])}
            )
            op.harm_db = min(
                Distance.between(v, self.expected[n]).sqnr_db for n, v in outputs.items()
            )

    def on_zeros(self) -> "Inspection":
        """With silence or a black image. Wider integers stay, as they are mostly ids and sizes."""
        zeros = {
            name: np.zeros_like(values)
            if values.dtype.kind == "f" or values.dtype == np.uint8
            else values
            for name, values in self.inputs.items()
        }
        fed = {self.file.name(index) for index in self.file.inputs}
        is_ours = fed <= zeros.keys()  # Then the others are pinned by --value.
        pinned = {name: v for name, v in self.inputs.items() if is_ours and name not in fed}
        return Inspection(self.reference, self.file, None, zeros | pinned)

    def usual_tolerance(self) -> float:
        types = {self.file.dtype(k) for k in range(len(self.file.graph.tensors))}
        is_quantized = any(
            self.file.quantization(k)[0] for k in range(len(self.file.graph.tensors))
        )
        return _INTEGER_DB if is_quantized else 30 if "float16" in types else 60


def _signature_inputs(
    arguments: Namespace, infos: list[Any], files: list[LiteFile], open_size: int | None
) -> list[Arrays]:
    """The user's data for the signatures that it fits, and seeded inputs for the others."""
    feeds = [sample_inputs.seeded(infos, file, open_size, arguments.seed) for file in files]
    if not arguments.data:
        return feeds
    loaded = [sample_inputs.load(arguments.data, infos, sample_inputs.batches_of(f)) for f in files]
    fitting = [k for k, file in enumerate(files) if sample_inputs.fit(loaded[k], file)]
    if not fitting:
        raise CheckError(f"{arguments.data} fits no signature")
    return [loaded[k] if k in fitting else feed for k, feed in enumerate(feeds)]


def _prepare(
    arguments: Namespace, flags: list[str], options: Resolved, open_size: int | None
) -> tuple[Inspection, dict[str, Inspection], Json | None]:
    """The first signature, the others by name, and the report."""
    reference = Reference(arguments.model)
    inputs = sample_inputs.pinned_values(reference.inputs, options["value"])
    infos = [info for info in reference.inputs if info.name not in inputs]
    is_pinned = any(options.get(name) for name in ("shape", "dim", "batch", "signatures"))
    batches, further, other_feeds = {}, {}, []
    if arguments.tflite or is_pinned or not arguments.data:
        # The shapes do not depend on quantization, which takes long.
        file = LiteFile(
            arguments.tflite.read_bytes()
            if arguments.tflite
            else convert_with_flags(arguments.model, _shape_flags(options)).model
        )
        batches, further = sample_inputs.batches_of(file), file.further_signatures()
    if further:
        files = [file, *further.values()]
        live, *other_feeds = _signature_inputs(arguments, infos, files, open_size)
    elif arguments.data:
        live = sample_inputs.load(arguments.data, infos, batches)
    else:
        live = sample_inputs.seeded(infos, file, open_size, arguments.seed)
    report = json.loads(arguments.report.read_bytes()) if arguments.report else None
    if not arguments.tflite:
        _progress("converting")
        pins = [f"--shape={name}:{','.join(map(str, v.shape))}" for name, v in live.items()]
        data, report = convert_with_flags(arguments.model, flags if further else pins + flags)
        file = LiteFile(data)
        further = file.further_signatures()
    others = {
        name: Inspection(reference, other, None, feed | inputs)
        for (name, other), feed in zip(further.items(), other_feeds, strict=True)
    }
    return Inspection(reference, file, report, live | inputs), others, report


def _shape_flags(options: Resolved) -> list[str]:
    wanted = ("shape", "dim", "batch", "value", "outputs")
    pins = {name: v for name, v in options.items() if name in wanted}
    return list(flags_of(pins | {"signature": dict(options["signatures"])}))


def _outputs(inspection: Inspection, options: Resolved, warnings: list[str]) -> dict[str, Distance]:
    outputs = inspection.outputs()
    return outputs | inspection.outputs_on_gpu(warnings) if options["target"] == "gpu" else outputs


def _add_zeros(found: Findings, inspection: Inspection) -> None:
    # Zeros lie outside what a file was calibrated on, so there only NaN and infinity count.
    is_calibrated = inspection.usual_tolerance() == _INTEGER_DB
    found.min_sqnr_on_zeros = -EXACT_DB / 2 if is_calibrated else found.min_sqnr
    try:
        on_zeros = inspection.on_zeros()
    except CheckError as error:
        found.warnings.append(f"the model itself does not run on zeros: {error}")
        return
    with np.errstate(all="ignore"):
        found.outputs_on_zeros = on_zeros.outputs()


def inspect(arguments: Namespace, flags: list[str]) -> Findings:
    options: Resolved = json.loads(_native.resolve([os.fsencode(flag) for flag in flags]))
    if unfit := options["other_interface"]:
        raise ValueError(f"with {unfit} the file has an interface that ONNX Runtime lacks")
    try:
        inspection, others, report = _prepare(arguments, flags, options, 64)
    except (CheckError, ConversionError):
        inspection, others, report = _prepare(arguments, flags, options, None)
    warnings = [warning["message"] for warning in report["warnings"]] if report else []
    with np.errstate(all="ignore"):
        outputs = _outputs(inspection, options, warnings)
        for signature, other in others.items():
            distances = _outputs(other, options, warnings)
            outputs |= {f"{name} in {signature}": value for name, value in distances.items()}
        operators = inspection.operators(
            with_times=bool(arguments.html), with_harm=options["has_samples"]
        )
    tolerance = inspection.usual_tolerance() if arguments.min_sqnr is None else arguments.min_sqnr
    found = Findings(arguments.model.name, tolerance, outputs, operators, warnings)
    _add_zeros(found, inspection)
    _progress("")
    return found
