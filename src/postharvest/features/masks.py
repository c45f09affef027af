"""Which pixels are leaf (or fruit). Masks are made at the working size, where features are measured."""

from typing import Literal

import cv2
import numpy as np

from postharvest.features.backdrop import find_backdrop
from postharvest.features.colour import Mask, as_bytes, to_grey
from postharvest.features.outline import find_leaf
from postharvest.files.photos import Pixels

MaskMethod = Literal["auto", "paper", "none"]

_SQUARE = np.ones((3, 3), np.uint8)
_LARGEST_SPOT = 0.04  # share of the frame


def find_mask(rgb: Pixels, method: MaskMethod = "auto", hidden: Mask | None = None) -> Mask:
    """`hidden` marks pixels that are known to be neither leaf nor backdrop, such as a colour card."""
    if hidden is not None:
        around = (cv2.dilate(as_bytes(hidden), _SQUARE, iterations=3) > 0) & ~hidden
        painted = rgb.copy()
        painted[hidden] = np.median(rgb[around], axis=0) if around.any() else 255
        return find_mask(painted, method) & ~hidden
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
    mask = find_leaf(rgb, backdrop)
    if backdrop.plain and not backdrop.leaf_coloured:
        return mask
    return mask if _is_whole_leaf(mask, lenient=backdrop.plain) else np.ones_like(mask)


def _is_whole_leaf(mask: Mask, lenient: bool) -> bool:
    """Large, compact and inside the frame: not a spot, a vein or a patch of light on a close-up."""
    area = np.count_nonzero(mask)
    if area < _LARGEST_SPOT * mask.size:
        return False
    on_rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    hull = cv2.convexHull(cv2.findNonZero(as_bytes(mask)))
    if area < 0.1 * max(cv2.minAreaRect(hull)[1]) ** 2:  # a midrib
        return False
    solidity = area / (cv2.contourArea(hull) + 1)
    return bool(on_rim < 0.15 if lenient else on_rim < 0.03 and solidity > 0.75)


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
