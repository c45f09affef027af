"""The stacking paper's two-step feature filter."""

import numpy as np

from postharvest.model.arrays import Array

RELEVANT = 0.45  # the paper's line for an "unimportant" feature
REDUNDANT = 0.95  # the paper gives none
_FEWEST_CANDIDATES = 5


def correlations(values: Array) -> Array:
    """Pearson's r between all columns; 0 where one is constant."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return np.asarray(unit.T @ unit)


def pearson_filter(features: Array, y: Array, relevant: float = RELEVANT) -> list[int]:
    """The columns that follow `y` and do not repeat one that follows it better, strongest first.

    Where fewer than five pass the first step, the five strongest go on, so that the photos are never ignored.
    """
    strength = np.abs(correlations(np.column_stack([features, y])))
    relevance = strength[-1, :-1]
    ranked = np.argsort(-relevance, kind="stable")
    kept: list[int] = []
    for column in ranked[: max(int(np.sum(relevance >= relevant)), _FEWEST_CANDIDATES)]:
        if all(strength[column, other] <= REDUNDANT for other in kept):
            kept.append(int(column))
    return kept
