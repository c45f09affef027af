"""Hold out whole groups."""

from contextvars import ContextVar

import numpy as np

from postharvest.model.arrays import Array

Split = tuple[Array, Array]
FEWEST_GROUPS = 3

scored_outside: ContextVar[bool] = ContextVar("scored_outside", default=False)
"""True within `compare`, which holds out groups itself: a method may skip work that serves only its score."""


def group_folds(groups: Array, folds: int = 5, seed: int = 0, classes: Array | None = None) -> list[Split]:
    """(training rows, held-out rows) for each fold; as many folds as groups where those are fewer.

    Groups are dealt out in a seeded order. With `classes`, they are dealt by their commonest class, so that
    every fold gets its share of each.
    """
    names, index = np.unique(groups, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(names))
    if classes is not None:
        counts = np.zeros((len(names), int(classes.max()) + 1))
        np.add.at(counts, (index, classes.astype(np.int64)), 1)
        order = order[np.argsort(counts.argmax(axis=1)[order], kind="stable")]
    folds = min(folds, len(names))
    fold_of_row = (np.argsort(order) % folds)[index]
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(folds)
    ]
