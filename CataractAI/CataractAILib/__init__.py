"""The CataractAI engine: tracking, forecasting, metrics and scoring, with no dependency on Slicer."""

import os

# ONNX Runtime starts its telemetry uploader and stores a device id on import, before its API can disable them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
