"""Runs a file in the package that the argument names. The request and the answer are pickled lists.

This runs in another Python with another NumPy, so it imports nothing from the harness.
"""

import importlib
import pickle
import sys

import numpy as np

runtime = importlib.import_module(f"{sys.argv[1]}.interpreter")


def run(data, inputs, resolver):
    interpreter = runtime.Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    slots = list(zip(interpreter.get_input_details(), inputs))  # noqa: B905
    for slot, (shape, _, _) in slots:
        if tuple(slot["shape"]) != shape:
            interpreter.resize_tensor_input(slot["index"], shape)
    interpreter.allocate_tensors()
    for slot, (shape, dtype, content) in slots:
        if content:
            interpreter.set_tensor(slot["index"], np.frombuffer(content, dtype).reshape(shape))
    interpreter.invoke()
    return [
        (
            slot["shape"].tolist(),
            np.dtype(slot["dtype"]).str,
            b"" if 0 in slot["shape"] else interpreter.get_tensor(slot["index"]).tobytes(),
        )
        for slot in interpreter.get_output_details()
    ]


kinds = runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, runtime.OpResolverType.AUTO
answers = [[run(*request, kind) for kind in kinds] for request in pickle.load(sys.stdin.buffer)]
pickle.dump(answers, sys.stdout.buffer, protocol=4)
