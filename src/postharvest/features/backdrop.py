"""Find the plain backdrop of a photo, and how the light falls on it."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from postharvest.features.colour import Floats, Mask
from postharvest.files.photos import Pixels, fit_size, resize

# In logarithms a shadow or a colour cast is a shift. The offset keeps noise in the blacks small.
LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 12)
# Rows: lightness, red against green, yellow against blue.
OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0.707, -0.707, 0], [0.408, 0.408, -0.816]], np.float32)

_SIDE = 64
_RIM_WIDTH = 3


class Backdrop(NamedTuple):
    field: Floats
    """The backdrop alone, as it would look with nothing on it: a small image in opponent colours."""
    plain: bool
    """Otherwise it may be soil, a wooden table or more leaf."""
    leaf_coloured: bool


def to_opponents(rgb: Pixels) -> Floats:
    return np.asarray(cv2.transform(cv2.LUT(rgb, LOG_LEVELS), OPPONENTS))


def _leaf_coloured(opponents: Floats) -> Mask:
    """Strongly green, yellow or brown: more so than a colour cast makes white paper."""
    red, yellow = opponents[..., 1], opponents[..., 2]
    return (yellow > 0.12) & (red * red + yellow * yellow > 0.36**2)


def find_backdrop(rgb: Pixels) -> Backdrop:
    """Take the commonest colour near the frame's rim, then follow it inwards as a smooth surface."""
    small = to_opponents(resize(rgb, fit_size((rgb.shape[1], rgb.shape[0]), _SIDE)))
    colours = small.reshape(-1, 3)
    terms, rim = _layout(*small.shape[:2])
    start = _commonest(colours[rim])
    offsets = colours - start
    chosen = rim & (_tint(offsets) < 0.1) & (np.abs(offsets[:, 0]) < 0.35)
    for _ in range(4):
        basis = terms[chosen].astype(np.float64)
        # The ridge keeps the surface level where little backdrop shows.
        normal = basis.T @ basis + np.diag([1e-6] + [0.002 * len(basis) ** 0.5 + 0.01] * (terms.shape[1] - 1))
        field = start + terms @ np.linalg.solve(normal, basis.T @ offsets[chosen]).astype(np.float32)
        residual = colours - field
        tint, lightness = _tint(residual), np.abs(residual[:, 0])
        chosen = (tint < 0.07) & (lightness < 0.15)
        if not chosen.any():
            break
    shown = rim & (tint < 0.2) & (lightness < 0.3)
    leafy = bool(_leaf_coloured(start))
    allowed = 0.012 if leafy else 0.02
    plain = shown.any() and np.median(tint[shown]) < allowed and np.median(lightness[shown]) < 2.5 * allowed
    return Backdrop(field.reshape(small.shape), bool(plain), leafy)


def _tint(offsets: Floats) -> Floats:
    return np.asarray(np.sqrt(offsets[..., 1] ** 2 + offsets[..., 2] ** 2))


def _commonest(colours: Floats) -> Floats:
    """A large leaf or a wooden table can take more of the rim than the paper does, so those count less."""
    candidates = colours[:: max(1, len(colours) // 48)]
    offsets = candidates[:, None] - colours[::3]
    votes = ((_tint(offsets) < 0.08) & (np.abs(offsets[..., 0]) < 0.35)).sum(axis=1)
    preference = np.where(_leaf_coloured(candidates), 0.15, 1.0) * candidates[:, 0]
    return np.asarray(candidates[np.argmax(votes * preference)])


@lru_cache(maxsize=8)
def _layout(height: int, width: int) -> tuple[Floats, Mask]:
    """Each pixel's terms of a quadratic surface, and whether it lies on the rim."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1).reshape(-1, 6)
    rim = np.ones((height, width), bool)
    rim[_RIM_WIDTH:-_RIM_WIDTH, _RIM_WIDTH:-_RIM_WIDTH] = False
    return terms.astype(np.float32), rim.ravel()
