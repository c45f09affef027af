"""Outline the leaf against a known backdrop.

Pixels that are surely leaf and surely backdrop are marked first. A watershed then puts the outline on the
sharpest edge between them, which is the leaf's own, since shadows and highlights fade gradually.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from postharvest.features.backdrop import LOG_LEVELS, Backdrop, to_opponents
from postharvest.features.colour import Floats, Mask, as_bytes, to_grey
from postharvest.files.photos import Pixels

_SQUARE = np.ones((3, 3), np.uint8)
_SMALLEST_LEAF = 0.002  # share of the frame
_SHADE_WEIGHT = 0.25  # shadows change lightness too, so it counts for less than tint
_WIDEST_SHADOW = 18  # pixels at half the working size
_CREASE = 0.035  # the sharpest bend in log lightness that a soft shadow has
_BACKDROP, _LEAF = 1, 2


def find_leaf(rgb: Pixels, backdrop: Backdrop) -> Mask:
    marks = mark_sure_pixels(rgb, backdrop)
    return np.zeros(rgb.shape[:2], bool) if marks is None else _flood(rgb, marks)


def mark_sure_pixels(rgb: Pixels, backdrop: Backdrop) -> Pixels | None:
    """_LEAF and _BACKDROP where there is no doubt, 0 elsewhere; None if nothing stands out."""
    height, width = rgb.shape[:2]
    half = ((width + 1) // 2, (height + 1) // 2)
    marks = _mark(to_opponents(np.asarray(cv2.resize(rgb, half))), _creases(rgb, half), backdrop)
    if marks is None:
        return None
    return np.asarray(cv2.resize(marks, (width, height), interpolation=cv2.INTER_NEAREST_EXACT))


def _creases(rgb: Pixels, size: tuple[int, int]) -> Floats:
    """How sharply lightness bends near each pixel: much at edges and veins, little on a shadow's slope."""
    lightness = cv2.GaussianBlur(cv2.LUT(to_grey(rgb), LOG_LEVELS), (3, 3), 0)
    bend = cv2.dilate(np.abs(cv2.Laplacian(lightness, cv2.CV_32F)), _SQUARE)
    return np.asarray(cv2.resize(bend, size))


def _mark(colours: Floats, creases: Floats, backdrop: Backdrop) -> Pixels | None:
    lightness, red, yellow = cv2.split(colours - cv2.resize(backdrop.field, creases.shape[::-1]))
    tint, shade = cv2.magnitude(red, yellow), np.abs(lightness)
    score = tint + (_SHADE_WEIGHT if tint.max() > 0.01 else 0.7) * shade  # a grey photo has only shade
    rough = _leaves(score > 0.22, colours)
    if not rough.any():
        return None
    leaf_tint, leaf_shade, leaf_score = (_upper(values[rough]) for values in (tint, shade, score))
    clear = score < min(0.1, 0.25 * leaf_score)

    # The limit falls with the outline's own sharpness, so that a blurred leaf is not taken for a shadow.
    outline = rough & ~_erode(rough)
    smooth = creases < min(_CREASE, 0.25 * _upper(creases[outline if outline.any() else rough]))
    smooth &= np.abs(cv2.Laplacian(tint, cv2.CV_32F)) < 0.15
    from_clear = _distance_to(clear)
    # The camera and light bounced off the leaf tint a soft shadow, the more the deeper it is.
    soft_shadow = _reached(smooth & (tint < 0.1 + 0.55 * shade), clear)
    colourful = leaf_tint > max(0.25, 0.17 * leaf_shade)
    hard_shadow = (tint < 0.03 + 0.06 * shade) & (lightness < 0) & (shade < 1)
    if leaf_tint < 0.5:  # a dull leaf has grey parts of its own
        hard_shadow &= smooth & (shade < 0.7 * leaf_shade)
    outside = clear | ((from_clear < _WIDEST_SHADOW) & (soft_shadow | hard_shadow))
    if colourful:
        # Rods, clips and clamps are grey and reach out of the frame.
        rim = np.ones_like(clear)
        rim[1:-1, 1:-1] = False
        outside |= _reached((tint < 0.03 + 0.03 * shade) & (shade > 0.5), rim)
    tags = _tag_coloured(colours) & (tint > 0.3)
    if np.count_nonzero(tags & rough) < 0.3 * np.count_nonzero(
        rough
    ):  # more than that is a red or blue fruit
        outside |= _reached(tags, from_clear < 4)

    likely = (score > 0.55 * leaf_score) | (tint > 0.2 + 0.1 * shade)
    likely = _leaves(likely & ~outside, colours)
    if not likely.any():
        return None
    # Seeds keep well inside the outline, but follow the middle of a stalk or tip.
    inward = _distance_to(~likely)
    ridge = cv2.dilate(inward, np.ones((9, 9), np.uint8))
    marks = as_bytes(_erode(outside) | (_distance_to(likely) > _WIDEST_SHADOW)).copy()
    marks[(inward > 1) & (inward >= np.minimum(4, 0.7 * ridge))] = _LEAF
    return marks


def _tag_coloured(colours: Floats) -> Mask:
    """Blue, or bright pink or red: the colours of tags and pegs, and of no leaf."""
    lightness, red, yellow = cv2.split(colours)
    return np.asarray((yellow < -0.3) | ((lightness > 4.4) & (red > 0.4) & (yellow < 0.7 * red)))


def _distance_to(mask: Mask) -> Floats:
    return np.asarray(cv2.distanceTransform(as_bytes(~mask), cv2.DIST_L1, 3))


def _upper(values: NDArray[Any]) -> float:
    """A typical value, leaning away from the shadow that a rough outline takes in."""
    rank = len(values) * 6 // 10
    return float(np.partition(values, rank)[rank])


def _erode(mask: Mask) -> Mask:
    return np.asarray(cv2.erode(as_bytes(mask), _SQUARE)).view(bool)


def _reached(region: Mask, start: Mask) -> Mask:
    """The parts of the region that overlap the start."""
    if not region.any():
        return region
    count, numbered = cv2.connectedComponents(as_bytes(region), connectivity=4)
    labels = np.asarray(numbered, np.int32)
    kept = np.zeros(count, bool)
    kept[labels[start & region]] = True
    return np.asarray(kept.take(labels))


def _leaves(candidates: Mask, colours: Floats) -> Mask:
    """The largest central part, and any others that look like it."""
    opened = cv2.morphologyEx(as_bytes(candidates), cv2.MORPH_OPEN, _SQUARE)
    _, labels, stats, centres = cv2.connectedComponentsWithStats(opened)
    areas = stats[:, cv2.CC_STAT_AREA].copy()
    areas[0] = 0
    if areas.max() < _SMALLEST_LEAF * candidates.size:
        return np.zeros_like(candidates)
    off_centre = np.abs(np.nan_to_num(centres) / candidates.shape[::-1] - 0.5).max(axis=1) * 2
    main = int(np.argmax(areas * (1.02 - off_centre) ** 2))
    kept = np.asarray(labels == main)
    colour = np.array(cv2.mean(colours, as_bytes(kept))[1:3])
    for other in np.flatnonzero((areas > 0.15 * areas[main]) & (off_centre < 0.8)):
        part = labels == other
        if other != main and np.linalg.norm(cv2.mean(colours, as_bytes(part))[1:3] - colour) < 0.25:
            kept |= part
    return kept


def _flood(rgb: Pixels, marks: Pixels) -> Mask:
    mask = np.zeros(marks.shape, bool)
    left, top, width, height = cv2.boundingRect(as_bytes(marks != _BACKDROP))
    box = slice(max(0, top - 1), top + height + 1), slice(max(0, left - 1), left + width + 1)
    # The watershed overwrites the outermost pixels, so it is given a frame to spoil.
    framed = cv2.copyMakeBorder(rgb[box], 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    labels = cv2.watershed(framed, np.pad(marks[box], 1).astype(np.int32))[1:-1, 1:-1]
    leaf, line = labels == _LEAF, labels == -1
    # A pixel on the dividing line joins the side whose colour it is nearer to.
    rows, columns = np.nonzero(line)
    colour = rgb[box].astype(np.float32)
    gaps = []
    for side in (leaf, labels == _BACKDROP):
        weight = cv2.blur(side.astype(np.float32), (3, 3))[rows, columns, None]
        nearby = cv2.blur(cv2.copyTo(colour, as_bytes(side)), (3, 3))[rows, columns] / (weight + 1e-6)
        gaps.append(np.abs(nearby - colour[rows, columns]).sum(axis=1) + 1000 * (weight[:, 0] < 0.01))
    leaf[rows, columns] = gaps[0] < gaps[1]
    mask[box] = leaf
    return mask
