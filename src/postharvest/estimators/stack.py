"""Stacking whose inner folds hold out whole groups, which scikit-learn's `StackingRegressor` cannot do."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from postharvest.estimators.learners import Settings, make_learner
from postharvest.estimators.pearson import RELEVANT, pearson_filter
from postharvest.model.arrays import Array
from postharvest.parallel import spread
from postharvest.threads import one_blas_thread

Folds = Sequence[tuple[Array, Array]]


@dataclass(frozen=True)
class Design:
    learners: Mapping[str, Settings]
    filtered: int = 0
    """How many leading columns pass through the Pearson filter. The rest bypass it."""
    relevant: float = RELEVANT
    meta: str = "LR"
    positive: bool = True
    """No negative weight in a linear meta-learner: with few groups those are noise that cancels out."""
    seed: int = 0


@dataclass
class Layer:
    """The base learners, on the kept columns. They predict the standardised target."""

    kept: list[int]
    centre: float
    scale: float
    learners: dict[str, Any]

    def predict(self, x: Array) -> Array:
        """[rows, learners], in the target's units."""
        columns = [learner.predict(x[:, self.kept]) for learner in self.learners.values()]
        return np.column_stack(columns).astype(np.float64) * self.scale + self.centre


def _fit_quietly(learner: Any, x: Array, y: Array) -> Any:
    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return learner.fit(x, y)


def fit_layer(design: Design, x: Array, y: Array) -> Layer:
    kept = sorted(pearson_filter(x[:, : design.filtered], y, design.relevant)) + list(
        range(design.filtered, x.shape[1])
    )
    centre, scale = float(y.mean()), float(y.std()) or 1.0
    learners = {
        name: _fit_quietly(
            make_learner(name, settings, len(y), design.seed), x[:, kept], (y - centre) / scale
        )
        for name, settings in design.learners.items()
    }
    return Layer(kept, centre, scale, learners)


def _predict_fold(design: Design, x: Array, y: Array, fold: tuple[Array, Array]) -> Array:
    train, test = fold
    return fit_layer(design, x[train], y[train]).predict(x[test])


def out_of_fold(design: Design, x: Array, y: Array, folds: Folds) -> Array:
    """[rows, learners]. The filter and the scaling are learned anew in each fold."""
    predictions = np.empty((len(y), len(design.learners)))
    results = spread(partial(_predict_fold, design, x, y), folds, "Stacking", processes=True)
    for (_, test), result in zip(folds, results, strict=True):
        predictions[test] = result
    return predictions


def with_best_filter(design: Design, x: Array, y: Array, folds: Folds) -> Design:
    """Waive the filter's first step where it loses accuracy, as judged by a quick learner on the folds.

    A feature that barely follows the target by itself may still matter beside another, such as the period.
    """

    def error(relevant: float) -> float:
        trial = replace(design, learners={"LightGBM": {}}, relevant=relevant)
        return sum(
            float(np.sum((_predict_fold(trial, x, y, fold)[:, 0] - y[fold[1]]) ** 2)) for fold in folds
        )

    return replace(design, relevant=min((RELEVANT, 0.0), key=error))


@dataclass
class Stack:
    layer: Layer
    meta: Any
    """From the base learners' standardised predictions to the standardised target."""
    base_held_out: Array

    def combine(self, base: Array) -> Array:
        centre, scale = self.layer.centre, self.layer.scale
        return np.asarray(self.meta.predict((base - centre) / scale) * scale + centre)

    def predict(self, x: Array) -> Array:
        return self.combine(self.layer.predict(x))


def fit_stack(design: Design, x: Array, y: Array, folds: Folds) -> Stack:
    base = out_of_fold(design, x, y, folds)
    layer = fit_layer(design, x, y)
    linear = design.meta == "LR"
    meta = (
        LinearRegression(positive=design.positive)
        if linear
        else make_learner(design.meta, {}, len(y), design.seed)
    )
    _fit_quietly(meta, (base - layer.centre) / layer.scale, (y - layer.centre) / layer.scale)
    return Stack(layer, meta, base)
