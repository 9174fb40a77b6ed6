"""convert(), which spells its options as the command's flags."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from . import _native

# NumPy's names in the order of ONNX's numbers for them.
_TYPES = [
    *("", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64"),
    *("", "bool", "float16", "float64", "uint32", "uint64"),
]
_Array = tuple[str, int, list[int], bytes]


class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto
_Names = str | Iterable[str]
_Numbers = float | str | Iterable[float]
_Layout = Literal["channels-first", "channels-last", "nchw", "nhwc"]
_Type = str | type | Mapping[str, str | type]


class Conversion(NamedTuple):
    """The TFLite file, empty after a dry run, and the report on it."""

    model: bytes
    report: dict[str, Any]


def _lines(diagnostics: list[dict[str, str]]) -> Iterator[str]:
    """Nodes of one type that have the same cause share a line, which names the first few."""
    groups: dict[str, list[dict[str, str]]] = {}
    for one in diagnostics:
        groups.setdefault(one["message"].removeprefix(f"node '{one['node']}'"), []).append(one)
    for first, *others in groups.values():
        names = [f"'{one['node']}'" for one in others[:3]] + ["..."] * (len(others) > 3)
        more = f" (and {len(others)} more: {', '.join(names)})" if others and first["node"] else ""
        yield first["message"] + more


class ConversionError(Exception):
    """The model was refused. `code` and `node` are those of the first error in `report`."""

    def __init__(self, report: dict[str, Any]) -> None:
        super().__init__(report)
        self.report = report
        self.code: str = report["conversion_error"]["code"]
        self.node: str = report["conversion_error"]["node"]

    def __str__(self) -> str:
        return "\n".join(_lines(self.report["errors"]))


class ConversionWarning(UserWarning):
    """The file departs from the model, or from what was asked."""


def _text(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, type):
        return ",".join("-1" if item is None else str(item) for item in value)
    return str(getattr(value, "__name__", value))


def flags_of(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if not _native.is_flag(flag.encode()):
            raise ValueError(f"there is no option {name}, nor a flag {flag}")
        if isinstance(value, Mapping):
            separator = "=" if name == "state" else ":"
            yield from (f"{flag}={key}{separator}{_text(item)}" for key, item in value.items())
        elif value is not None and value is not False:
            yield flag if value is True else f"{flag}={_text(value)}"


def _array(name: str, value: Any) -> _Array:
    array = value.__array__() if hasattr(value, "__array__") else None
    if array is None or str(array.dtype) not in _TYPES:
        raise TypeError(f"a calibration sample must be a NumPy array of numbers, not {value!r:.60}")
    return name, _TYPES.index(str(array.dtype)), list(array.shape), array.tobytes()


def _sample_reader(samples: Any) -> Callable[[], list[_Array]]:
    is_one_batch = isinstance(samples, Mapping) or hasattr(samples, "__array__")
    batches = iter([samples] if is_one_batch else samples)

    def read() -> list[_Array]:
        batch = next(batches, ())
        if isinstance(batch, Mapping):
            return [_array(name, value) for name, value in batch.items()]
        return [_array("", v) for v in (batch if isinstance(batch, tuple | list) else [batch])]

    return read


def convert_with_flags(model: Source, flags: Sequence[str], samples: Any = None) -> Conversion:
    path, data = b"", None
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        data = bytes(model)
    else:
        data = model.SerializeToString()
    reader = None if samples is None else _sample_reader(samples)
    file, text = _native.convert(path, data, [os.fsencode(flag) for flag in flags], reader)
    report = json.loads(text)
    if report["conversion_error"]:
        raise ConversionError(report)
    return Conversion(file, report)


def convert(
    model: Source,
    *,
    shape: Mapping[str, Iterable[int | None]] | str | None = None,
    dim: Mapping[str, int] | str | None = None,
    batch: int | None = None,
    value: Mapping[str, float] | str | None = None,
    inputs: _Names | None = None,
    outputs: _Names | None = None,
    io_layout: _Layout | Mapping[str, _Layout] | None = None,
    state: Mapping[str, str] | str | None = None,
    fixed_nms: int | None = None,
    allow_empty_batch: bool = False,
    target: Literal["litert", "gpu", "micro", "ethos-u", "edgetpu"] | None = None,
    runtime_version: str | None = None,
    group_conv: bool = True,
    allow_float16: bool = False,
    allow_custom: bool = False,
    allow_narrowing: bool = False,
    allow_newer_opset: bool = False,
    max_arena: int | None = None,
    strip: bool = False,
    fused_lstm: bool = False,
    quantize: Literal["float16", "dynamic", "int4", "int8", "int16x8"] | None = None,
    block_size: Literal[32, 64, 128] | None = None,
    calibration: Any = None,
    calibration_method: Literal["least-error", "percentile", "min-max"] | None = None,
    target_sqnr: float | None = None,
    bias_correction: bool = True,
    integer_only: bool = False,
    keep_float: _Names | None = None,
    split_outputs: bool = False,
    input_type: _Type | None = None,
    output_type: _Type | None = None,
    input_scale: _Numbers | Mapping[str, _Numbers] | None = None,
    mean: _Numbers | None = None,
    std: _Numbers | None = None,
    fold_normalization: bool = False,
    kv_cache: int | None = None,
    prefill_length: int | None = None,
    litertlm: bool = False,
    dry_run: bool = False,
    **other_flags: Any,
) -> Conversion:
    """Converts a path, bytes or an onnx.ModelProto. Other threads run meanwhile.

    The options are the command's flags with underscores: `io_layout="channels-last"`,
    `integer_only=True`, `shape={"image": (1, 3, 224, 224)}`, `keep_float=["Softmax"]`.
    `group_conv=False` and `bias_correction=False` stand for the flags that begin with `--no`.

    `calibration` is a path as for the command, or an iterable whose items are each an array, a
    tuple of arrays in the order of the inputs, or a dict by input name.

    Raises ConversionError for a refused model, ValueError for a wrong option and OSError for a
    file that cannot be read. The warnings of the report are also issued as ConversionWarning.
    """
    options = dict(locals())
    del options["model"], options["other_flags"]
    for name in ("group_conv", "bias_correction"):
        options[f"no_{name}"] = options.pop(name) not in (True, None)
    samples = None if isinstance(calibration, str | os.PathLike) else options.pop("calibration")
    if samples is not None and not (quantize or integer_only or target_sqnr):
        raise ValueError("calibration needs quantize or integer_only")
    conversion = convert_with_flags(model, [*flags_of(options), *flags_of(other_flags)], samples)
    for line in _lines(conversion.report["warnings"]):
        warnings.warn(line, ConversionWarning, stacklevel=2)
    return conversion
