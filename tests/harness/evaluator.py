"""A judge for the operators that ONNX Runtime does not have yet."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from .compare import check
from .models import single


def check_by_evaluator(op_type, *operands, tolerance=None, **attributes):
    """Holds one operator of the newest opset against ONNX's own evaluator."""
    case = single(op_type, *operands, opset=29, **attributes)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(case.proto).run(None, case.feed())
    return check(case, expected=expected, **tolerance or {})
