"""Train the baseline that sees the time and the `--use` columns, and no camera or sensor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor

from postharvest.model.arrays import Array
from postharvest.model.manifest import Target
from postharvest.training.splits import group_folds
from postharvest.training.tabular_export import estimator_graph, linear_graph


@dataclass
class Clock:
    held_out: Array
    """Each row's number or class index, predicted with its group held out."""
    graph: bytes
    """To be stored as `clock_<target's position>`, where `model.clock.run_clock` finds it."""


def clock_learner(target: Target, rows: int, seed: int = 0) -> Any:
    """Boosted trees, on the loss that the scores use, so that no method wins by its loss alone."""
    settings = {
        "num_leaves": 8, "min_child_samples": int(np.clip(rows // 100, 2, 20)), "min_data_in_bin": 1,
        "n_jobs": 1, "verbose": -1, "random_state": seed,
    }  # fmt: skip
    if target.classes:
        return LGBMClassifier(n_estimators=60, reg_lambda=1.0, **settings)
    return LGBMRegressor(objective="l1", n_estimators=150, **settings)


def _constant(y: Array, target: Target) -> float:
    return float(np.bincount(y.astype(np.int64)).argmax() if target.classes else np.median(y))


def fit_clock(inputs: Array, y: Array, groups: Array, target: Target, seed: int = 0) -> Clock:
    """`inputs` are from `model.clock.clock_inputs`; `y` holds numbers, or indices of every class."""
    varies = len(np.unique(np.nan_to_num(inputs), axis=0)) > 1
    y = y.astype(np.int64) if target.classes else y
    held_out = np.empty(len(y))
    for train, test in group_folds(groups, seed=seed, classes=y if target.classes else None):
        if varies and np.ptp(y[train]) > 0:
            learner = clock_learner(target, len(train), seed).fit(inputs[train], y[train])
            scores = learner.booster_.predict(inputs[test], num_threads=1)
            if target.classes:
                scores = learner.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0.5) * 1]
            held_out[test] = scores
        else:
            # Of even classes, the commonest outside a fold is the rarest inside, so a coin would beat it.
            held_out[test] = _constant(y if target.classes and not varies else y[train], target)
    width = inputs.shape[1]
    if varies:
        return Clock(held_out, estimator_graph(clock_learner(target, len(y), seed).fit(inputs, y), width))
    guess = _constant(y, target)
    bias = np.eye(len(target.classes))[int(guess)] if target.classes else np.array([guess])
    return Clock(held_out, linear_graph({"inputs": width}, np.zeros((width, len(bias))), bias))
