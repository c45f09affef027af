"""Class scores from a Gaussian kernel on a few hundred landmarks."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from postharvest.model.arrays import Array

_ROWS_IN_CACHE = 512
_FAINTEST = -50  # below this, exp gives numbers so small that the processor slows down on them


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def closeness(points: Array, landmarks: Array) -> Array:
    """exp(-squared distance), from each point to each landmark."""
    exponent = 2 * points @ landmarks.astype(points.dtype, copy=False).T
    exponent -= np.vecdot(points, points)[:, None]
    exponent -= np.vecdot(landmarks, landmarks)
    np.maximum(exponent, _FAINTEST, out=exponent)
    return np.asarray(np.exp(exponent, out=exponent))


@dataclass(frozen=True)
class KernelModel:
    """It computes in the precision of its arrays."""

    projection: Array
    """[features, components], scaled so that the kernel's width is 1."""
    origin: Array
    """The mean of the projected training rows."""
    landmarks: Array
    weights: Array
    bias: Array

    def scores(self, features: Array) -> Array:
        """From [..., features] to [..., classes]."""
        flat = features.reshape(-1, features.shape[-1])
        scores = np.empty((len(flat), len(self.bias)), np.float32)
        for start in range(0, len(flat), _ROWS_IN_CACHE):
            points = flat[start : start + _ROWS_IN_CACHE] @ self.projection - self.origin
            scores[start : start + _ROWS_IN_CACHE] = (
                closeness(points, self.landmarks) @ self.weights + self.bias
            )
        return scores.reshape(*features.shape[:-1], len(self.bias))

    def against(self, typical: Array) -> "KernelModel":
        """A model of features and then their difference from `typical`, as a model of the features alone."""
        plain, contrast = np.split(self.projection, 2)
        return replace(self, projection=plain + contrast, origin=self.origin + typical @ contrast)

    def arrays(self, name: str) -> dict[str, Array]:
        return {f"{name}_{part.name}": getattr(self, part.name) for part in fields(self)}

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], name: str) -> "KernelModel":
        return cls(*(arrays[f"{name}_{part.name}"] for part in fields(cls)))
