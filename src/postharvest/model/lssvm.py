"""A trained least-squares support vector machine (Suykens and Vandewalle 1999), for one or more targets."""

from typing import NamedTuple

import numpy as np

from postharvest.model.arrays import Array

_ROWS_AT_ONCE = 512


def row_blocks(count: int) -> list[slice]:
    """So few rows at a time that a table of rows by centres stays small, however long the log."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE)]


def squared_distances(first: Array, second: Array) -> Array:
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * first @ second.T, 0))


def kernel(distances: Array, sigma: float) -> Array:
    """exp(-d²/σ²) of squared distances: the fusion paper's form, which has no factor 2."""
    return np.asarray(np.exp(distances * (-1 / sigma**2)))


class LSSVM(NamedTuple):
    mean: Array
    scale: Array
    centres: Array
    """[centres, features], after scaling."""
    sigma: Array
    """One per target."""
    weights: Array
    """[centres, targets]."""
    bias: Array

    def predict(self, rows: Array) -> Array:
        """[rows, targets]."""
        outputs = np.empty((len(rows), len(self.bias)))
        for part in row_blocks(len(rows)):
            distances = squared_distances((rows[part] - self.mean) / self.scale, self.centres)
            for target, sigma in enumerate(self.sigma):
                outputs[part, target] = kernel(distances, sigma) @ self.weights[:, target]
        return np.asarray(outputs + self.bias)
