"""SHAP values of a whole stack, from its model file alone.

Shapley values are linear in the model, so under a linear meta-learner the base learners' values add. Trees
get exact values from TreeSHAP; the rest get them by sampling orders, which also sums to the prediction.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import pandas as pd
from pydantic import BaseModel

from postharvest.jobs.photo_model import PhotoSettings
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile

_ORDER_PAIRS = 8  # per background row


class StackSettings(BaseModel):
    """Stored under `settings["stack"]`."""

    kept: list[int]
    """The stack's inputs, as positions among the photo features followed by the `--use` columns."""
    learners: list[str]
    weights: list[float] | None
    """The target's change per unit of each learner's output; None if the meta-learner is not linear."""


def _trees(graph: bytes) -> list[dict[str, Array]] | None:
    """The trees of a graph that is one sum of trees, as `shap.TreeExplainer` takes them."""
    nodes = [node for node in onnx.load_from_string(graph).graph.node if node.op_type != "Identity"]
    if [node.op_type for node in nodes] != ["TreeEnsembleRegressor"]:
        return None
    fields: dict[str, Any] = {item.name: onnx.helper.get_attribute_value(item) for item in nodes[0].attribute}
    keys = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    table = pd.DataFrame({key: fields[f"nodes_{key}"] for key in keys})
    leaves = pd.DataFrame({key: fields[f"target_{key}"] for key in ("treeids", "nodeids", "weights")})
    trees = []
    for _, tree in table.merge(leaves, how="left").sort_values("nodeids").groupby("treeids"):
        leaf, modes = tree["modes"].to_numpy() == b"LEAF", tree["modes"].to_numpy()
        if leaf.all():
            continue
        left, right = (
            np.where(leaf, -1, np.searchsorted(tree["nodeids"], tree[side]))
            for side in ("truenodeids", "falsenodeids")
        )
        limits = tree["values"].to_numpy(np.float32)
        # TreeSHAP goes left on "at most"; XGBoost does on "less than".
        limits = np.where(modes == b"BRANCH_LT", np.nextafter(limits, np.float32(-np.inf)), limits)
        trees.append({
            "children_left": left,
            "children_right": right,
            "children_default": left,
            "features": np.where(leaf, -2, tree["featureids"]),
            "thresholds": limits.astype(float),
            "values": tree["weights"].fillna(0.0).to_numpy()[:, None].copy(),
            "node_sample_weight": np.ones(len(tree)),
        })  # fmt: skip
    return trees or None


def _sampled_values(predict: Callable[[Array], Array], background: Array, rows: Array) -> Array:
    """Walk from each background row to the explained one, input by input, in random orders and back."""
    starts = np.tile(background, (2 * _ORDER_PAIRS, 1))
    width = background.shape[1]
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(width), (len(starts) // 2, 1)), axis=1)
    turns = np.vstack([turns, width - 1 - turns])
    switched = turns[:, None, :] < np.arange(width + 1)[None, :, None]
    values = np.empty(rows.shape)
    for index, row in enumerate(rows):
        walks = predict(np.where(switched, row, starts[:, None, :]).reshape(-1, width)).reshape(
            len(starts), -1
        )
        values[index] = np.take_along_axis(np.diff(walks.astype(np.float64), axis=1), turns, axis=1).mean(
            axis=0
        )
    return values


class StackExplainer:
    """Explains the graphs' `output` in terms of the stack's `inputs`, against the stored background rows."""

    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self.settings = file.manifest.part("stack", StackSettings)
        self.background = file.arrays["shap_background"]
        self._steps = file.manifest.part("photo", PhotoSettings).steps[1:]
        self.base = float(self.predict(self.background).mean(dtype=np.float64))
        self._parts: list[Callable[[Array], Array]] = [
            partial(_sampled_values, self.predict, self.background)
        ]
        if self.settings.weights is not None:
            self._parts = self._by_learner(
                dict(zip(self.settings.learners, self.settings.weights, strict=True))
            )

    def predict(self, inputs: Array) -> Array:
        return self._file.run_chain(self._steps, {"inputs": inputs})["output"][:, 0]

    def _by_learner(self, weights: dict[str, float]) -> list[Callable[[Array], Array]]:
        import shap

        forest, others = [], {}
        for name, weight in weights.items():
            if weight and (trees := _trees(self._file.graphs[name])):
                forest += [tree | {"values": weight * tree["values"]} for tree in trees]
            elif weight:
                others[name] = weight

        def rest(inputs: Array) -> Array:
            outputs = self._file.run_chain(others, {"inputs": inputs})
            return np.asarray(sum(weight * outputs[f"from_{name}"] for name, weight in others.items()))

        parts: list[Callable[[Array], Array]] = (
            [partial(_sampled_values, rest, self.background)] if others else []
        )
        if forest:
            explainer = shap.TreeExplainer(
                {"trees": forest}, self.background, feature_perturbation="interventional"
            )
            parts.append(partial(explainer.shap_values, check_additivity=False))
        return parts

    def values(self, inputs: Array) -> Array:
        """[rows, inputs]; with `base`, each row sums to its prediction."""
        return np.asarray(sum((part(inputs) for part in self._parts), np.zeros(inputs.shape)))
