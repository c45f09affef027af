"""Which pixels are leaf (or fruit). Masks are made at the working size, where features are measured."""

from typing import Literal

import cv2
import numpy as np

from postharvest.features.backdrop import Backdrop, find_backdrop, to_opponents
from postharvest.features.colour import Floats, Mask, as_bytes, to_grey
from postharvest.files.photos import Pixels

MaskMethod = Literal["auto", "paper", "none"]

_SQUARE = np.ones((3, 3), np.uint8)
_SMALLEST_LEAF = 0.002  # share of the frame


def find_mask(rgb: Pixels, method: MaskMethod = "auto") -> Mask:
    if method == "none":
        return np.ones(rgb.shape[:2], bool)
    return paper_mask(rgb) if method == "paper" else auto_mask(rgb)


def paper_mask(rgb: Pixels) -> Mask:
    """Xing et al. 2025: fixed HSV limits, or the dark side of Otsu's threshold on the smoothed grey image."""
    coloured = cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), (15, 20, 15), (175, 255, 255))
    _, dark = cv2.threshold(cv2.medianBlur(to_grey(rgb), 5), 0, 255, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    return np.asarray((coloured > 0) | (dark > 0))


def auto_mask(rgb: Pixels) -> Mask:
    """The leaf on a plain backdrop. Empty for a bare backdrop; the whole frame where there is no backdrop."""
    backdrop = find_backdrop(rgb)
    whole = np.ones(rgb.shape[:2], bool)
    if not backdrop.plain:
        return whole
    mask = _stand_out(rgb, backdrop)
    return whole if backdrop.leaf_coloured and mask.mean() < 0.03 else mask


def _stand_out(rgb: Pixels, backdrop: Backdrop) -> Mask:
    offsets = to_opponents(rgb) - cv2.resize(backdrop.field, rgb.shape[1::-1])
    lightness, red, yellow = cv2.split(offsets)
    tint = cv2.magnitude(cv2.blur(red, (3, 3)), cv2.blur(yellow, (3, 3)))
    shade = np.abs(lightness)
    score = tint + 0.25 * shade
    rough = _main_parts(_open(score > 0.22))
    if not rough.any():
        return rough
    leaf_tint, leaf_shade = np.median(tint[rough]), np.median(shade[rough])
    leaf_score = leaf_tint + 0.25 * leaf_shade
    sure_leaf = _main_parts(_open(score > 0.65 * leaf_score))
    sure_backdrop = score < 0.3 * leaf_score
    markers = np.zeros(rgb.shape[:2], np.int32)
    markers[sure_backdrop] = 1
    markers[cv2.erode(as_bytes(sure_leaf), _SQUARE) > 0] = 2
    markers = cv2.watershed(cv2.copyMakeBorder(rgb, 1, 1, 1, 1, cv2.BORDER_REPLICATE), np.pad(markers, 1))[
        1:-1, 1:-1
    ]
    return _main_parts((markers == 2) | ((markers == -1) & (score > 0.5 * leaf_score)))


def _open(mask: Mask) -> Mask:
    return np.asarray(cv2.morphologyEx(as_bytes(mask), cv2.MORPH_OPEN, _SQUARE)) > 0


def _main_parts(mask: Mask) -> Mask:
    count, labels, stats, centres = cv2.connectedComponentsWithStats(as_bytes(mask))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if count < 2 or areas.max() < _SMALLEST_LEAF * mask.size:
        return np.zeros_like(mask)
    off_centre = np.abs(centres[1:] / mask.shape[::-1] - 0.5).max(axis=1) * 2
    return np.asarray(labels == 1 + np.argmax(areas * (1.02 - off_centre) ** 2))


def interior(mask: Mask) -> Mask:
    """The mask less its outermost pixels, whose colour is part backdrop; the whole frame if it is empty."""
    inner = np.asarray(cv2.erode(as_bytes(mask), _SQUARE)) > 0
    return inner if inner.any() else mask if mask.any() else ~mask


def bounding_box(mask: Mask) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(as_bytes(mask))
    return slice(top, top + height), slice(left, left + width)


def enlarge_mask(mask: Mask, size: tuple[int, int]) -> Pixels:
    """The mask as a black and white picture of this width and height, with a smooth outline."""
    soft = cv2.GaussianBlur(as_bytes(mask) * np.uint8(255), (3, 3), 0.6)
    return np.asarray(cv2.threshold(cv2.resize(soft, size), 127, 255, cv2.THRESH_BINARY)[1])
