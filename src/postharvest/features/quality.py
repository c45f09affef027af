"""Cheap measures of a photo: sharpness, exposure, and the colours of leaf and backdrop."""

import cv2
import numpy as np

from postharvest.features.colour import Floats, Mask, as_bytes, to_grey, to_lab
from postharvest.files.photos import Pixels, resize

QUALITY_NAMES = (
    "sharpness",  # 0 to 1: the share of edge strength that a slight blur takes away
    "brightness",  # mean grey level, 0 to 255
    "shadows",  # grey level of the darkest 1%
    "highlights",  # grey level of the brightest 1%
    "glare",  # share of the leaf that is burnt out to white
    "leaf_share",  # share of the frame that is leaf
    "backdrop_spread",  # L*a*b* distance within which half of the frame's rim lies; small if it is plain
    "backdrop_l",
    "backdrop_a",
    "backdrop_b",
    "leaf_l",
    "leaf_a",
    "leaf_b",
)
QUALITY_SIDE = 224
PLAIN_SPREAD = 5.0

_THUMBNAIL_SIDE = 32
_RIM = np.pad(np.zeros((_THUMBNAIL_SIDE - 4,) * 2, bool), 2, constant_values=True)
_FAINT_EDGES = 120  # a photo with no more edge strength than this has nothing in focus
_BURNT = 245
_DISTINCT = 18.0  # L*a*b* distance from the backdrop at which a pixel stands out


def measure_quality(rgb: Pixels, mask: Mask | None = None) -> Floats:
    """In the order of QUALITY_NAMES. Without a mask, the leaf is whatever stands out from the frame's rim."""
    square = resize(rgb, (QUALITY_SIDE, QUALITY_SIDE))
    grey = to_grey(square)
    below = np.cumsum(cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()) / grey.size
    shadows, highlights = np.searchsorted(below, [0.01, 0.99])

    lab = to_lab(resize(square, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)))
    rim = lab[_RIM]
    backdrop = np.sort(rim, axis=0)[len(rim) // 2]
    offsets = lab - backdrop
    distance = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
    spread = np.sort(distance[_RIM])[len(rim) // 2]
    if mask is None:
        leaf = distance > _DISTINCT
        share = np.count_nonzero(leaf) / leaf.size
    else:
        leaf = _stretch(mask, _THUMBNAIL_SIDE)
        share = np.count_nonzero(mask) / mask.size
    if not leaf.any():
        leaf = np.ones_like(leaf)
    region = _stretch(leaf if mask is None or not share else mask, QUALITY_SIDE)
    exposure = [255 - below[:-1].sum(), shadows, highlights, _glare(grey, region)]
    colours = [*backdrop, *cv2.mean(lab, as_bytes(leaf))[:3]]
    return np.array([_sharpness(grey), *exposure, share, spread, *colours], np.float32)


def _stretch(mask: Mask, side: int) -> Mask:
    return np.asarray(cv2.resize(as_bytes(mask), (side, side), interpolation=cv2.INTER_NEAREST_EXACT)) > 0


def _glare(grey: Pixels, leaf: Mask) -> float:
    """A mask takes glare for a hole or a notch. Unlike those, it is brighter than the backdrop around."""
    burnt = grey >= _BURNT
    if not burnt.any() or not leaf.any():
        return 0.0
    hull = cv2.fillConvexPoly(np.zeros_like(grey), cv2.convexHull(cv2.findNonZero(as_bytes(leaf))), 1)
    around = grey[cv2.dilate(hull, np.ones((13, 13), np.uint8)) > hull]
    if around.size:
        leaf = leaf | (burnt & (hull > 0) & (grey > np.percentile(around, 90) + 4))
    return float(np.count_nonzero(burnt & leaf) / np.count_nonzero(leaf))


def _sharpness(grey: Pixels) -> float:
    """Blurring again hardly changes a blurred photo. The worse direction counts, which catches shake."""
    softened = cv2.blur(grey, (3, 3))
    losses = []
    for sharp, soft in ((grey, softened), (cv2.transpose(grey), cv2.transpose(softened))):
        # Steps of one level are noise or JPEG blocks, which a blurred photo has too.
        before, after = (
            cv2.norm(cv2.subtract(cv2.absdiff(image[1:], image[:-1]), np.ones(1)), cv2.NORM_L2)
            for image in (sharp, soft)
        )
        losses.append((before - after) / (before + _FAINT_EDGES))
    return max(0.0, min(losses))
