"""Fit kernel models in closed form, and the projections that feed them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit

from postharvest.model.arrays import Array
from postharvest.model.kernel import KernelModel, closeness

LANDMARKS = 400
# Keeps the weights small enough for the precision that they will be used in.
_JITTER = {4: 1e-4, 8: 1e-9}


def spread_of(features: Array) -> Array:
    """Each column's standard deviation, but never so small that a constant column's rounding counts."""
    deviation = features.std(axis=0, dtype=np.float64)
    return np.asarray(np.maximum(deviation, 1e-3 * deviation.mean() + 1e-12))


def covariance(rows: Array) -> Array:
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    return np.asarray(centred.T @ centred / len(rows))


def within_classes(features: Array, y: Array) -> Array:
    """The pooled covariance about each class's own mean."""
    return np.asarray(sum(covariance(features[y == label]) * np.mean(y == label) for label in np.unique(y)))


def leading(signal: Array, noise: Array | None, count: int) -> tuple[Array, Array]:
    """The largest ratios of one covariance to another, and their directions, which have unit noise."""
    ratios, directions = eigh(signal, noise)
    return np.maximum(ratios[: -count - 1 : -1], 0), directions[:, : -count - 1 : -1]


def noise_fraction(features: Array, neighbours: Array, count: int) -> Array:
    """Minimum noise fraction (Green et al. 1988): the directions that vary most beyond a pixel's neighbour.

    Each is weighted by how much of it is signal, so asking for too many does no harm.
    """
    scale = spread_of(features)
    noise = covariance((features - neighbours) / scale) / 2
    floor = 1e-3 * np.eye(len(scale))
    ratios, directions = leading(covariance(features / scale), noise + floor, count)
    ratios = np.maximum(ratios, 1.05)
    return np.asarray(directions * (1 - 1 / ratios) / ratios**0.25 / scale[:, None])


def fit_kernels(
    features: Array,
    y: Array,
    classes: int,
    projection: Array,
    sharpness: float,
    ridges: Sequence[float],
    *,
    balanced: bool = False,
    landmarks: int = LANDMARKS,
) -> list[KernelModel]:
    """Kernel ridge regression onto classes by Nystrom's method; several ridges cost as much as one.

    At `sharpness` 1, two typical rows have a closeness of 1/e. The first rows become the landmarks, so give
    the rows in random order. The models differ only in `weights` and `bias`.
    """
    kind = features.dtype
    centre = features.mean(axis=0, dtype=np.float64)
    points = (features - centre) @ projection
    scale = np.sqrt(sharpness / max(2 * points.var(axis=0).sum(), 1e-30))
    points *= scale
    marks = points[:landmarks]
    share = 1 / np.bincount(y)[y] if balanced else np.ones(len(y))
    share /= share.sum()
    close, targets = closeness(points, marks), np.eye(classes)[y]
    usual, prior = share @ close, share @ targets
    close -= usual
    close *= np.sqrt(share)[:, None]
    strengths, directions = eigh(
        close.T @ close, closeness(marks, marks) + _JITTER[kind.itemsize] * np.eye(len(marks))
    )
    pulls = directions.T @ (close.T @ (targets * np.sqrt(share)[:, None]))
    folded = projection * scale
    shared = folded.astype(kind), (centre @ folded).astype(kind), marks.astype(kind)
    weights = [directions @ (pulls / (np.maximum(strengths, 0) + ridge)[:, None]) for ridge in ridges]
    return [KernelModel(*shared, one.astype(kind), (prior - usual @ one).astype(kind)) for one in weights]


def scores_of(models: Sequence[KernelModel], features: Array) -> Array:
    """[models, ..., classes] for the models of one `fit_kernels` call, with the kernel computed once."""
    weights, bias = np.hstack([one.weights for one in models]), np.hstack([one.bias for one in models])
    scores = replace(models[0], weights=weights, bias=bias).scores(features)
    return np.moveaxis(scores.reshape(*features.shape[:-1], len(models), len(models[0].bias)), -2, 0)


def soft_error(scores: Array, y: Array) -> float:
    """The share wrong, with near misses counted in part. It does not depend on the scores' scale."""
    own = np.eye(scores.shape[1], dtype=bool)[y]
    margins = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    return float(expit(-margins / (0.15 * np.sqrt(np.mean(margins**2)) + 1e-12)).mean())


def as_logits(model: KernelModel, temperature: float) -> KernelModel:
    return replace(model, weights=model.weights / temperature, bias=model.bias / temperature)
