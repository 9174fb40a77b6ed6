"""convert(), which spells its options as the command's flags."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn, Protocol, TypeAlias, TypeVar

from . import _native

_Array = tuple[str, str, list[int], bytes]


class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto

# The command's table of flags names these.
_T = TypeVar("_T")
_Path = str | os.PathLike[str]
_Names = str | Iterable[str]
_Numbers = float | str | Iterable[float]
_ByName = Mapping[str, _T] | str
_Signatures = Mapping[str, Mapping[str, int | Iterable[int | None]] | str] | str
_ByNameOrForAll: TypeAlias = Mapping[str, _T] | _T


class Conversion(NamedTuple):
    """The TFLite file, empty after a dry run, and the report on it."""

    model: bytes
    report: dict[str, Any]


class ConversionError(Exception):
    """The model was refused. `code` and `node` are those of the first error in `report`."""

    def __init__(self, message: str, report: dict[str, Any]) -> None:
        super().__init__(message, report)
        self.report = report
        self.code: str = report["conversion_error"]["code"]
        self.node: str = report["conversion_error"]["node"]

    def __str__(self) -> str:
        return str(self.args[0])


class ConversionWarning(UserWarning):
    """The file departs from the model, or from what was asked."""


def _text(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_text(item)}" for name, item in value.items())
    if isinstance(value, Iterable) and not isinstance(value, type):
        return ",".join("-1" if item is None else str(item) for item in value)
    return str(getattr(value, "__name__", value))


def flags_of(options: Mapping[str, Any]) -> Iterator[str]:
    """None, and a value that is empty, give no flag."""
    for name, value in options.items():
        flag, default = _native.flag_of(name.encode())
        if value is None:
            continue
        if default is not None:
            if value not in (True, False):
                raise ValueError(f"{name} takes True or False, not {value!r}")
            if value != default:
                yield flag
        elif value is True:
            raise ValueError(f"{name} takes a value, not True")
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}={_text(item)}" for key, item in value.items())
        elif value is not False and (text := _text(value)):
            yield f"{flag}={text}"


def _array(name: str, value: Any) -> _Array:
    if not hasattr(value, "__array__"):
        raise TypeError(f"a calibration sample must be a NumPy array of numbers, not {value!r:.60}")
    array = value.__array__()
    return name, str(array.dtype), list(array.shape), array.tobytes()


def _sample_reader(samples: Any) -> Callable[[], list[_Array]]:
    is_one_batch = isinstance(samples, Mapping) or hasattr(samples, "__array__")
    batches = iter([samples] if is_one_batch else samples)

    def read() -> list[_Array]:
        batch = next(batches, ())
        if isinstance(batch, Mapping):
            return [_array(name, value) for name, value in batch.items()]
        return [_array("", v) for v in (batch if isinstance(batch, tuple | list) else [batch])]

    return read


def convert_with_flags(
    model: Source, flags: Sequence[str], samples: Any = None, *, issues_warnings: bool = False
) -> Conversion:
    path, data = b"", None
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        data = bytes(model)
    else:
        data = model.SerializeToString()
    reader = None if samples is None else _sample_reader(samples)
    file, report, lines = _native.convert(path, data, [os.fsencode(f) for f in flags], reader)
    conversion, messages = Conversion(file, json.loads(report)), json.loads(lines)
    if messages["errors"]:
        raise ConversionError("\n".join(messages["errors"]), conversion.report)
    for line in messages["warnings"] if issues_warnings else []:
        warnings.warn(line, ConversionWarning, stacklevel=3)
    return conversion


def convert(
    model: Source,
    *,
    # Generated from the command's table of flags by scripts/generate.py.
    output: _Path | None = None,
    shape: _ByName[Iterable[int | None]] | None = None,
    dim: _ByName[int] | None = None,
    batch: int | None = None,
    signature: _Signatures | None = None,
    value: _ByName[float] | None = None,
    inputs: _Names | None = None,
    outputs: _Names | None = None,
    io_layout: _ByNameOrForAll[Literal["channels-last", "channels-first"]] | None = None,
    state: _ByName[str] | None = None,
    fixed_nms: int | None = None,
    allow_empty_batch: bool = False,
    target: Literal["litert", "gpu", "micro", "ethos-u", "edgetpu"] | None = None,
    runtime_version: str | None = None,
    group_conv: bool = True,
    allow_float16: bool = False,
    winograd: bool = False,
    allow_custom: bool = False,
    allow_narrowing: bool = False,
    allow_newer_opset: bool = False,
    emit_c: _Path | None = None,
    self_test: bool = False,
    cpu: Literal[
        "cortex-m0",
        "cortex-m0plus",
        "cortex-m3",
        "cortex-m4",
        "cortex-m7",
        "cortex-m23",
        "cortex-m33",
        "cortex-m35p",
        "cortex-m52",
        "cortex-m55",
        "cortex-m85",
    ]
    | None = None,
    max_arena: int | None = None,
    strip: bool = False,
    fused_lstm: bool = False,
    quantize: Literal["float16", "dynamic", "int4", "int8", "int16x8"] | None = None,
    block_size: Literal[32, 64, 128] | None = None,
    calibration: Any | None = None,
    calibration_method: Literal["least-error", "percentile", "min-max"] | None = None,
    target_sqnr: float | None = None,
    threads: int | None = None,
    save_calibration: _Path | None = None,
    bias_correction: bool = True,
    integer_only: bool = False,
    keep_float: _Names | None = None,
    split_outputs: bool = False,
    input_type: _ByNameOrForAll[Literal["int8", "uint8", "int16", "float32", "int32"] | type]
    | None = None,
    output_type: _ByNameOrForAll[Literal["int8", "uint8", "int16", "float32"] | type] | None = None,
    input_scale: _ByNameOrForAll[_Numbers] | None = None,
    mean: _Numbers | None = None,
    std: _Numbers | None = None,
    fold_normalization: bool = False,
    kv_cache: int | None = None,
    prefill_length: int | None = None,
    generate: int | None = None,
    litertlm: bool = False,
    audio: bool = False,
    task: Literal[
        "image-classifier",
        "image-embedder",
        "image-segmenter",
        "object-detector",
        "text-classifier",
        "text-embedder",
    ]
    | None = None,
    labels: _Path | None = None,
    bgr: bool = False,
    scores: Literal["softmax", "sigmoid", "raw"] | None = None,
    pooling: Literal["mean", "cls", "max"] | None = None,
    head: Literal["yolov5", "yolov8", "end-to-end", "detr"] | None = None,
    report: _Path | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    self_check: bool = True,
    dump_ir: bool = False,
    verify: bool = False,
    stop_after: int | None = None,
    disable_rule: _Names | None = None,
    # End of the generated lines.
    **unknown: NoReturn,
) -> Conversion:
    """Converts a path, bytes or an onnx.ModelProto. Other threads run meanwhile.

    The options are the command's flags with underscores: `io_layout="channels-last"`,
    `integer_only=True`, `shape={"image": (1, 3, 224, 224)}`, `keep_float=["Softmax"]`.
    A flag that begins with `--no` is a keyword that is false, as in `self_check=False`.

    `calibration` is a path as for the command, or an iterable whose items are each an array, a
    tuple of arrays in the order of the inputs, or a dict by input name.

    `output`, `report`, `emit_c` and `save_calibration` name files to write, as safely as the
    command does. A TFLite file as the model only gets its `emit_c`, and the result is empty.

    Raises ConversionError for a refused model, ValueError for a wrong option and OSError for a
    file that cannot be read or written. Each warning is issued as a ConversionWarning.
    """
    options = dict(locals())
    del options["model"], options["unknown"]
    samples = None if isinstance(calibration, str | os.PathLike) else options.pop("calibration")
    return convert_with_flags(model, [*flags_of(options | unknown)], samples, issues_warnings=True)
