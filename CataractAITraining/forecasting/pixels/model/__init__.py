"""The pixel-based forecaster's network, and its ONNX export and import."""
