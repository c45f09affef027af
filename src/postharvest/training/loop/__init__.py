"""The one training loop for every network: describe the data and the recipe, train, export."""

from postharvest.training.loop.examples import Batch, Examples
from postharvest.training.loop.export import export_onnx
from postharvest.training.loop.hardware import seeded
from postharvest.training.loop.recipe import Recipe
from postharvest.training.loop.run import DivergedError, History, Trained, run_network, train_network
from postharvest.training.loop.weights import load_backbone

__all__ = [
    "Batch",
    "DivergedError",
    "Examples",
    "History",
    "Recipe",
    "Trained",
    "export_onnx",
    "load_backbone",
    "run_network",
    "seeded",
    "train_network",
]
