"""Read a harvested crop without destroying it."""

import os

# onnxruntime reports usage to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
