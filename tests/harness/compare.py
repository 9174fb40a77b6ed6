"""Holds what a written file computes against the reference."""

import os

import numpy as np

from .command import convert
from .models import Case, as_array
from .reference import reference
from .runtimes import (
    OLD_RELEASES,
    allocate_as_declared,
    run_gpu,
    run_litert,
    run_micro,
    run_old,
    run_resized,
)

# The quick tier of scripts/test.sh installs neither a GPU driver nor old releases.
HAS_ALL_RUNTIMES = "ONNX2LITE_CPU_ONLY" not in os.environ
_BUFFER_TYPES = set(
    map(np.dtype, ["float32", "float16", "bool", "int8", "uint8", "int16", "int32", "int64"])
)
_LARGEST = float(np.finfo(np.float32).max)


def assert_close(actual, expected, *, rtol=None, atol=None, steps=0, label=""):
    """Floats agree within their rounding, and integers within `steps`."""
    assert actual.shape == expected.shape, label
    if expected.dtype.kind in "biu" and steps == 0:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    actual_values, expected_values = actual.astype(np.float64), expected.astype(np.float64)
    if expected.dtype.kind in "iu":
        rtol, atol = 0, steps
    else:
        default_rtol, default_atol = (4e-3, 1e-3) if expected.itemsize == 2 else (1e-4, 1e-5)
        rtol, atol = default_rtol if rtol is None else rtol, default_atol if atol is None else atol
        # LiteRT's builtin ADD, SUB, MUL and DIV clamp infinity to the largest float.
        actual_values = actual_values.clip(-_LARGEST, _LARGEST)
        expected_values = expected_values.clip(-_LARGEST, _LARGEST)
    np.testing.assert_allclose(actual_values, expected_values, rtol, atol, err_msg=label)


def _feeds(case, inputs, dims):
    if isinstance(inputs, list):
        return [case.feed(given) for given in inputs]
    sizes = {name: np.atleast_1d(size).tolist() for name, size in (dims or {}).items()}
    count = max(map(len, sizes.values()), default=1)
    return [
        case.feed(inputs, {name: values[k % len(values)] for name, values in sizes.items()})
        for k in range(count)
    ]


def _onnx_shape(file, name):
    """As the file declares it, with the axes in ONNX's order."""
    declared = file.shape(name)
    if name in file.channels_last and len(declared) > 2:
        declared.insert(1, declared.pop())
    return declared


def assert_outputs(file, actual, expected, runtime, may_narrow, tolerance):
    assert list(actual) == list(expected), "the outputs' names or order differ"
    for name, array in expected.items():
        label = f"output {name!r} in {runtime}; operators: {dict(file.ops)}"
        narrowed = may_narrow and (array.dtype, actual[name].dtype) == (np.int64, np.int32)
        assert narrowed or actual[name].dtype == array.dtype, label
        assert_close(actual[name], array, label=label, **tolerance)
        if declared := _onnx_shape(file, name):
            sizes = zip(declared, array.shape, strict=True)
            assert all(size in (-1, real) for size, real in sizes), f"{declared}: {label}"


def is_pinned(file):
    return all(-1 not in file.shape(name) for name in file.inputs)


def _enlarged(case, feed, growth):
    """With each open size `growth` times as large, and the shapes of ONNX Runtime's outputs for that.

    None if the model does not take such sizes.
    """
    larger = dict(feed)
    for info in case.inputs:
        sizes = info.type.tensor_type.shape.dim
        if len(sizes) == np.ndim(feed[info.name]) > 0:
            times = [
                1 if size.HasField("dim_value") and size.dim_value >= 0 else growth
                for size in sizes
            ]
            larger[info.name] = np.tile(feed[info.name], times)
    try:
        return larger, {name: np.shape(y) for name, y in reference(case, larger).items()}
    except Exception:
        return None


def _suits_compiled_model(file, feed):
    """It resizes no axis to 0, and its buffers take no float64."""
    types = {file.dtype(name) for name in file.inputs | file.outputs}
    return types <= _BUFFER_TYPES and all(np.size(feed[name]) for name in file.inputs)


def _sizes_in_the_call(file):
    """These kernels allocate their results themselves, also where every size is pinned."""
    return any(name.startswith("UNSORTED_SEGMENT") for name in file.ops)


def _through_compiled_model(file, case, feed, growth):
    """The outputs for `feed`, before and after a call at larger sizes, which is checked here."""
    allocate_as_declared(file)
    if "[sized_by_data]" in file.stderr or not _suits_compiled_model(file, feed):
        return {}
    enlarged = None if is_pinned(file) else _enlarged(case, feed, growth)
    if enlarged is None or not _takes(file, enlarged[0]):
        return {"CompiledModel": run_resized(file, [feed])[0]}
    larger, shapes = enlarged
    before, grown, after = run_resized(file, [feed, larger, feed])
    assert {name: y.shape for name, y in grown.items()} == shapes, "resized upwards"
    if not any(name.startswith("RANDOM") for name in file.ops):
        assert_outputs(
            file, grown, run_litert(file, larger), "CompiledModel, resized upwards", False, {}
        )
    return {"CompiledModel": before, "CompiledModel, resized downwards": after}


def _takes(file, feed):
    """False if a flag has pinned one of these sizes."""
    return all(
        size in (-1, real)
        for name in file.inputs
        for size, real in zip(_onnx_shape(file, name), np.shape(feed[name]), strict=True)
    )


def check(source, *flags, inputs=None, dims=None, expected=None, growth=2, **tolerance):
    """Converts, runs LiteRT with and without XNNPACK, compares, and returns the Converted.

    With `--target micro` it runs TFLite Micro too, with `--target gpu` the GPU accelerator, and with
    `--runtime-version` that release, if it is one of OLD_RELEASES. A file with open sizes also runs
    through `CompiledModel`, unless it warns against that.

    inputs:    {name: value}, or a list of those for several runs. The rest are seeded.
    dims:      sizes for the seeded inputs' open dimensions, one run for each: {"N": [1, 3]}.
               The default is 2. To pin a size in the file, pass --dim.
    expected:  in place of ONNX Runtime's outputs, a list in the model's order, a dict by name, or
               a function from the dict of inputs to either.
    growth:    how many times as large the open sizes are in the larger call of `CompiledModel`.
    tolerance: rtol, atol and steps, as in assert_close.
    """
    file = convert(source, *flags)
    judge(
        file,
        Case.of(source),
        flags,
        inputs=inputs,
        dims=dims,
        expected=expected,
        growth=growth,
        **tolerance,
    )
    return file


def judge(file, case, flags, *, inputs=None, dims=None, expected=None, growth=2, **tolerance):
    """As check(), for a file that has been written with these flags."""
    command_line = " ".join(map(str, flags)).replace("=", " ")
    for feed in _feeds(case, inputs, dims):
        right = expected(feed) if callable(expected) else expected
        if right is None:
            right = reference(case, feed)
        if not isinstance(right, dict):
            right = dict(zip((info.name for info in case.proto.graph.output), right, strict=True))
        right = {name: as_array(value) for name, value in right.items()}
        results = {
            "LiteRT's builtin kernels": run_litert(file, feed, xnnpack=False),
            "XNNPACK": run_litert(file, feed),
        }
        if "--target micro" in command_line:
            results["TFLite Micro"] = run_micro(file, feed)
        if "--target gpu" in command_line and is_pinned(file) and HAS_ALL_RUNTIMES:
            results["the GPU accelerator"], file.is_whole_on_gpu = run_gpu(file, feed)
        if file.has_open_sizes or _sizes_in_the_call(file):
            results |= _through_compiled_model(file, case, feed, growth)
        for release in OLD_RELEASES:
            if f"--runtime-version {release}" in command_line and HAS_ALL_RUNTIMES:
                results[release], results[f"XNNPACK of {release}"] = run_old(file, feed, release)
        for runtime, actual in results.items():
            assert_outputs(file, actual, right, runtime, "--target" in command_line, tolerance)


def check_relative(case, *flags, **inputs):
    """Judges by relative error alone, so that tiny values count."""
    return check(case, *flags, inputs=inputs, rtol=1e-5, atol=0)
