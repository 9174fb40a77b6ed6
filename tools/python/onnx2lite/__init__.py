"""Converts ONNX models to TFLite (LiteRT): exact or refused."""

from ._convert import Conversion, ConversionError, ConversionWarning, convert
from ._native import version as __version__

__all__ = ["Conversion", "ConversionError", "ConversionWarning", "__version__", "convert"]
