"""The onnx2lite-check command: LiteRT against ONNX Runtime, operator by operator."""

import os

# Otherwise ONNX Runtime reports its use, and leaves a file for that among the temporary ones.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
