"""What a model ought to compute, according to ONNX Runtime."""

import runpy

import onnxruntime

from .command import ROOT
from .models import Case

# By its path, because importing the package would need it built.
_saturation = runpy.run_path(ROOT / "tools" / "python" / "onnx2lite" / "check" / "saturation.py")


def reference(source, inputs):
    """The outputs by name. ONNX Runtime runs the graph as written, without its optimizer."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_mem_reuse = False  # It mistakes some tensors of open sizes for equally large.
    options.log_severity_level = 4
    proto = _saturation["without_saturation"](Case.of(source).proto)
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))
