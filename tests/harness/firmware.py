"""Runs firmware on the host, with the `tflite-micro` package behind micro_stand_in.hpp."""

import struct
import subprocess
from pathlib import Path

import numpy as np

from .tflite import dtype_of

WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")
_HEADERS = ("micro_interpreter", "micro_log", "micro_mutable_op_resolver", "system_setup")


def write_headers(folder):
    micro = folder / "tensorflow" / "lite" / "micro"
    micro.mkdir(parents=True, exist_ok=True)
    stand_in = Path(__file__).with_name("micro_stand_in.hpp")
    for name in _HEADERS:
        (micro / f"{name}.h").write_text(f'#include "{stand_in}"\n')


def build(folder, *arguments):
    """Compiles sources that include TFLite Micro's headers, and gives the program."""
    write_headers(folder)
    subprocess.run(["g++", *WARNINGS, "-I.", *arguments, "-o", "firmware"], cwd=folder, check=True)
    return folder / "firmware"


def _bytes_of(tensor):
    return (
        int(np.prod(tensor.shape if tensor.shape is not None else [])) * dtype_of(tensor).itemsize
    )


def _numbers(*values):
    return struct.pack(f"={len(values)}I", *values)


def serve(program, file, alter=lambda outputs: outputs):
    """The program's exit status and log. `alter` stands for faulty kernels: it gives other outputs,
    of which a shorter one is written only in part, or None to fail the call.
    """
    from tflite_micro.python.tflite_micro import runtime  # Slow to load, and few tests need it.

    main = file.model.subgraphs[0]
    inputs, outputs = ([main.tensors[k] for k in side] for side in (main.inputs, main.outputs))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(program, **pipes) as process:
        for line in process.stdout:
            call, *arguments = line.decode().split()
            reply = b""
            if call == "allocate":
                micro = runtime.Interpreter.from_bytes(file.data, arena_size=int(arguments[0]))
                for side in (inputs, outputs):
                    reply += _numbers(len(side), *map(_bytes_of, side))
            elif call == "reset":
                micro.reset()
            else:
                for k, tensor in enumerate(inputs):
                    flat = np.frombuffer(process.stdout.read(_bytes_of(tensor)), dtype_of(tensor))
                    micro.set_input(flat.reshape(tensor.shape).copy(), k)
                micro.invoke()
                results = alter([micro.get_output(k) for k in range(len(outputs))])
                reply = _numbers(results is None)
                for y in results or []:
                    reply += _numbers(y.nbytes) + y.tobytes()
            if reply:
                process.stdin.write(reply)
                process.stdin.flush()
        return process.wait(), process.stderr.read().decode()
