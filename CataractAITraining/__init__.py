"""Headless simulation, training and studies."""

import CataractAILib  # noqa: F401  # turns telemetry off before any module here imports ONNX Runtime
