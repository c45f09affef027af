"""Read a harvested crop without destroying it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# onnxruntime reports usage to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Model",
    "cluster",
    "compare",
    "explain",
    "load",
    "read_cube",
    "recalibrate",
    "train",
]

if TYPE_CHECKING:
    from postharvest.errors import InputError
    from postharvest.files.cubes import read_cube
    from postharvest.jobs.recalibration import recalibrate
    from postharvest.jobs.trained import Model, load
    from postharvest.parallel import cluster
    from postharvest.reports.api import explain
    from postharvest.training.api import train
    from postharvest.training.compare import compare

# Loaded on first use, so that `--help` is quick and prediction needs no training library.
_HOMES = {
    "InputError": "errors",
    "Model": "jobs.trained",
    "cluster": "parallel",
    "compare": "training.compare",
    "explain": "reports.api",
    "load": "jobs.trained",
    "read_cube": "files.cubes",
    "recalibrate": "jobs.recalibration",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'postharvest' has no attribute '{name}'")
    return getattr(import_module(f"postharvest.{_HOMES[name]}"), name)
