"""Model directories, their manifests and ONNX Runtime sessions."""
