"""The onnx2lite-check command: LiteRT against ONNX Runtime, operator by operator."""
