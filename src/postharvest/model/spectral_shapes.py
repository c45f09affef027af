"""Notice a fruit whose mean spectrum bends in a way that the training fruit's never did.

Fruit differ much in a few ways, such as ripeness, and hardly at all in the others. Measured in those units, a
kind of damage that training never showed stands out, although it lies near to some training fruit.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from postharvest.features.spectra import brightness
from postharvest.model.arrays import Array

_MOST_AXES = 24
_UNSEEN_VARIANCE = 1e-3  # of the total, granted to every direction
_NOISE_VARIANCE = 1e-6
_ALLOWANCE, _LEAST_LIMIT = 1.8, 6.0


def _shapes(means: Array) -> Array:
    return np.asarray(means / np.maximum(brightness(means), 1e-30)[:, None], dtype=np.float64)


def _describe(means: Array) -> dict[str, Array]:
    shapes = _shapes(means)
    _, lengths, axes = np.linalg.svd(shapes - shapes.mean(axis=0), full_matrices=False)
    variances = lengths**2 / len(shapes)
    floor = _UNSEEN_VARIANCE * variances.sum() + _NOISE_VARIANCE
    return {
        "shape_centre": shapes.mean(axis=0),
        "shape_axes": axes[:_MOST_AXES],
        "shape_variances": np.append(variances[:_MOST_AXES] + floor, floor),
    }


def _distance(arrays: Mapping[str, Array], means: Array) -> Array:
    centred = _shapes(means) - arrays["shape_centre"]
    along = (centred @ arrays["shape_axes"].T) ** 2
    across = np.maximum((centred**2).sum(axis=1) - along.sum(axis=1), 0)
    return np.asarray(np.sqrt((np.column_stack([along, across]) / arrays["shape_variances"]).sum(axis=1)))


def fit_shapes(means: Array, folds: Iterable[tuple[Array, Array]]) -> dict[str, Array]:
    """The arrays to store, with a limit set on held-out groups. With too few of those, there is none."""
    held_out = [_distance(_describe(means[others]), means[own]) for others, own in folds if len(others) > 1]
    limit = _ALLOWANCE * np.percentile(np.concatenate(held_out), 95) if len(held_out) > 2 else np.inf
    return _describe(means) | {"shape_limit": np.array([max(limit, _LEAST_LIMIT)])}


def has_new_shape(arrays: Mapping[str, Array], mean: Array) -> bool:
    return bool(_distance(arrays, mean[None])[0] > arrays["shape_limit"][0])
