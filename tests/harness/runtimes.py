"""Runs a written file in the real interpreters. Arrays come and go in ONNX's layout."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert import compiled_model
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .cmsis import wrong_forms
from .tflite import dtype_of

# scripts/setup.sh installs these.
EXTRAS = Path(sys.prefix, "runtimes")
ARM = Path(sys.prefix, "aarch64")
OLD_RELEASES = ("2.7", "2.11", "2.14")
os.environ.setdefault("VK_ICD_FILENAMES", str(EXTRAS / "share/vulkan/icd.d/lvp_icd.x86_64.json"))
_DEVICES = compiled_model.HardwareAccelerator
_ARM_CORE = """processor : {}
Features : fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer : 0x41
CPU architecture: 8
CPU variant : 0x4
CPU part : 0xd0b
CPU revision : 1

"""


def _laid_out(file, inputs):
    """The file's inputs in its own order, layout and width of integers."""
    arrays, moved = [], file.channels_last
    for name, tensor in file.inputs.items():
        array = np.asarray(inputs[name])
        if name in moved and array.ndim > 2:
            array = np.moveaxis(array, 1, -1)
        if (array.dtype, dtype_of(tensor)) == (np.int64, np.int32):
            array = array.astype(np.int32)
        arrays.append(np.array(array, order="C"))
    return arrays


def _by_name(file, arrays):
    moved = file.channels_last
    return {
        name: np.moveaxis(array, -1, 1) if name in moved and array.ndim > 2 else array
        for name, array in zip(file.outputs, arrays, strict=True)
    }


def run_litert(file, inputs, xnnpack=True):
    """The outputs by name. Open inputs are resized to fit."""
    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        model_content=file.data, num_threads=1, experimental_op_resolver_type=resolver
    )
    slots = list(zip(interpreter.get_input_details(), _laid_out(file, inputs), strict=True))
    for slot, array in slots:
        if tuple(slot["shape"]) != array.shape:
            interpreter.resize_tensor_input(slot["index"], array.shape, strict=True)
    interpreter.allocate_tensors()
    # Some faults of IF show only in a second call.
    for _ in range(2 if "IF" in file.ops else 1):
        # The interpreter neither takes nor hands out an empty array.
        for slot, array in slots:
            if array.size:
                interpreter.set_tensor(slot["index"], array)
        interpreter.invoke()
    outputs = [
        np.empty(slot["shape"], slot["dtype"])
        if 0 in slot["shape"]
        else np.asarray(interpreter.get_tensor(slot["index"]))
        for slot in interpreter.get_output_details()
    ]
    return _by_name(file, outputs)


def allocate_as_declared(file):
    """As apps do that allocate before they resize."""
    Interpreter(model_content=file.data, num_threads=1).allocate_tensors()


def run_micro(file, inputs, arena_size=64 << 20):
    """The outputs by name, from TFLite Micro. The file must suit its other kernels too."""
    from tflite_micro.python.tflite_micro import runtime  # Slow to load, and few tests need it.

    assert not wrong_forms(file), f"CMSIS-NN gets these wrong: {wrong_forms(file)}"
    offsets = np.frombuffer(file.metadata.get("OfflineMemoryAllocation", b""), "i4")[3:]
    assert not any(offsets[offsets >= 0] % 16), "only a host forgives a misaligned tensor"
    interpreter = runtime.Interpreter.from_bytes(file.data, arena_size=arena_size)
    for index, array in enumerate(_laid_out(file, inputs)):
        interpreter.set_input(array, index)
    interpreter.invoke()
    return _by_name(file, [interpreter.get_output(k) for k in range(len(file.outputs))])


def _run_elsewhere(python, package, environment, jobs):
    """For each (file, inputs), the outputs by name without XNNPACK, and with it."""
    requests = [
        (file.data, [(x.shape, x.dtype.str, x.tobytes()) for x in _laid_out(file, inputs)])
        for file, inputs in jobs
    ]
    done = subprocess.run(
        [*python, "-s", Path(__file__).with_name("other_runtime.py"), package],
        input=pickle.dumps(requests, protocol=4),
        env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
    )
    assert done.returncode == 0, f"{environment}: exit {done.returncode}: {done.stderr[-400:]}"
    return [
        [
            _by_name(
                file, [np.frombuffer(data, dtype).reshape(shape) for shape, dtype, data in run]
            )
            for run in runs
        ]
        for (file, _), runs in zip(jobs, pickle.loads(done.stdout), strict=True)
    ]


def run_old(file, inputs, release):
    """The outputs by name without XNNPACK, and with it, from `tflite-runtime` of that release."""
    environment = {"PYTHONPATH": str(EXTRAS / f"tflite-{release}")}
    return _run_elsewhere([EXTRAS / "bin/python"], "tflite_runtime", environment, [(file, inputs)])[
        0
    ]


def run_on_arm(jobs):
    """The same for each (file, inputs), from LiteRT's aarch64 wheel on an emulated Cortex-A76."""
    with tempfile.TemporaryDirectory() as root:
        # XNNPACK chooses its kernels by this file, and crashes on that of another architecture.
        Path(root, "proc").mkdir()
        Path(root, "proc/cpuinfo").write_text("".join(map(_ARM_CORE.format, range(os.cpu_count()))))
        Path(root, "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
        python = [
            "/usr/bin/qemu-aarch64-static",
            "-cpu",
            "cortex-a76",
            "-L",
            root,
            ARM / "bin/python3.11",
        ]
        return _run_elsewhere(python, "ai_edge_litert", {"PYTHONPATH": str(ARM / "wheels")}, jobs)


def _compiled(file, options):
    with tempfile.NamedTemporaryFile(suffix=".tflite") as saved:
        Path(saved.name).write_bytes(file.data)
        return compiled_model.CompiledModel.from_file(saved.name, options=options)


def _resize(model, file, inputs, signature=0):
    for index, array in enumerate(_laid_out(file, inputs)):
        if -1 in file.shape(list(file.inputs)[index]):
            model.resize_input_tensor(index, array.shape, signature_index=signature)


def _call(model, file, inputs, signature=0):
    given, results = model.create_input_buffers(signature), model.create_output_buffers(signature)
    for buffer, array in zip(given, _laid_out(file, inputs), strict=True):
        if array.size:
            buffer.write(array.reshape(-1).view(np.int8))  # As bytes, since it lacks some types.
    model.run_by_index(signature, given, results)
    outputs = []
    for buffer, tensor in zip(results, file.outputs.values(), strict=True):
        shape, dtype = buffer.get_tensor_details()["shape"], dtype_of(tensor)
        data = buffer.read(int(np.prod(shape)) * dtype.itemsize, np.int8)
        outputs.append(data.view(dtype).reshape(shape))
    return _by_name(file, outputs)


def run_compiled(file, inputs):
    """The outputs by name through LiteRT's `CompiledModel` on the CPU. Shapes must be pinned."""
    return _call(_compiled(file, compiled_model.Options(_DEVICES.CPU)), file, inputs)


def run_resized(file, runs):
    """The outputs by name for each of the inputs in `runs`, from one `CompiledModel`.

    As in an app, the inputs are resized, and the runtime makes the buffers. A buffer's shape is that
    of the result, so one of the wrong size cannot pass.
    """
    model = _compiled(file, compiled_model.Options(_DEVICES.CPU))
    results = []
    for inputs in runs:
        _resize(model, file, inputs)
        results.append(_call(model, file, inputs))
    return results


def signature_runner(file, runtime="interpreter"):
    """A function from a signature's name and inputs to its outputs, on one loaded model."""
    if runtime == "interpreter":
        interpreter = Interpreter(model_content=file.data, num_threads=1)

        def interpret(name, inputs):
            part = file.signatures[name]
            given = dict(zip(part.inputs, _laid_out(part, inputs), strict=True))
            outputs = interpreter.get_signature_runner(name)(**given)
            return _by_name(part, [outputs[output] for output in part.outputs])

        return interpret
    devices = {"gpu": _DEVICES.GPU, "gpu and cpu": _DEVICES.GPU | _DEVICES.CPU}
    precision = compiled_model.GpuOptions(enforce_f32=True)
    model = _compiled(
        file, compiled_model.Options(devices.get(runtime, _DEVICES.CPU), gpu_options=precision)
    )

    def call(name, inputs):
        part, index = file.signatures[name], list(file.signatures).index(name)
        _resize(model, part, inputs, index)
        return _call(model, part, inputs, index)

    return call


def run_signatures(file, feeds, runtime="interpreter"):
    """The outputs by name of each signature in `feeds`, from one interpreter or `CompiledModel`."""
    runner = signature_runner(file, runtime)
    return {name: runner(name, inputs) for name, inputs in feeds.items()}


def run_gpu(file, inputs, half=False):
    """The outputs by name from LiteRT's GPU accelerator, and whether it took the whole file."""
    precision = compiled_model.GpuOptions(enforce_f32=not half)

    def compiled_for(devices):
        return _compiled(file, compiled_model.Options(devices, gpu_options=precision))

    # is_fully_accelerated() counts XNNPACK too, so only a refusal without the CPU tells.
    try:
        model, is_whole = compiled_for(_DEVICES.GPU), True
    except RuntimeError:
        model, is_whole = compiled_for(_DEVICES.GPU | _DEVICES.CPU), False
    _resize(model, file, inputs)
    return _call(model, file, inputs), is_whole
