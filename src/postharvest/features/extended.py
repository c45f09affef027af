"""The paper's features and more: colour distributions, spots, texture at several scales, and shape."""

import cv2
import numpy as np

from postharvest.features.colour import Floats, Mask, as_bytes, to_grey, to_lab
from postharvest.features.paper import PAPER_NAMES, TEXTURE_NAMES, glcm_texture, paper_features
from postharvest.files.photos import Pixels

_LAB = ("lab_l", "lab_a", "lab_b")
_PERCENTILES = (5, 25, 50, 75, 95)
_HUE_CENTRES = (-30, 0, 25, 50, 70, 85, 100, 112, 125, 140)  # degrees: purple, red, brown, yellow, green
_LIGHTNESS_CENTRES = (10, 20, 30, 40, 50, 60, 75)
_SCALES = (1, 2, 4, 8)  # pixels at the working size
_COARSE_DISTANCE = 3

EXTENDED_NAMES = (
    *PAPER_NAMES,
    *(f"{channel}_p{percent}" for channel in (*_LAB, "chroma") for percent in _PERCENTILES),
    *("hue_sin", "hue_cos", "red_share", "green_share", "lab_la_corr", "lab_lb_corr", "lab_ab_corr"),
    *(f"hue_near_{centre % 360}" for centre in _HUE_CENTRES),
    *(f"lightness_near_{centre}" for centre in _LIGHTNESS_CENTRES),
    *(f"{channel}_{part}" for part in ("shade", "lit", "core_less_rim") for channel in _LAB),
    *(f"{channel}_detail_{scale}" for scale in _SCALES for channel in _LAB),
    *(f"detail_skew_{scale}" for scale in _SCALES),
    *("dark_spot_share", "bright_spot_share"),
    *(f"coarse_{name}" for name in TEXTURE_NAMES),
    *("area", "length", "width", "elongation", "solidity", "roundness"),
)


def extended_features(rgb: Pixels, mask: Mask, frame_side: int) -> Floats:
    """In the order of EXTENDED_NAMES. Sizes are shares of `frame_side`, the uncropped photo's longer side."""
    lab = to_lab(rgb)
    inside = np.ascontiguousarray(np.compress(mask.ravel(), lab.reshape(-1, 3), axis=0).T)
    paper = paper_features(rgb, mask, lab)
    parts = [
        paper,
        _distributions(inside, paper[:3]),
        _regions(lab, mask, inside[0]),
        _detail(lab, mask),
        glcm_texture(to_grey(rgb), mask, _COARSE_DISTANCE),
        _shape(mask, frame_side),
    ]
    return np.concatenate(parts).astype(np.float32)


def _distributions(lab: Floats, mean_rgb: Floats) -> Floats:
    lightness, a, b = lab
    count = len(a)
    chroma = np.sqrt(a * a + b * b)
    ranks = [count * percent // 100 for percent in _PERCENTILES]
    percentiles = [np.sort(values)[ranks] for values in (lightness, a, b, chroma)]
    # A grey pixel has no hue, so it counts for less.
    weight = chroma / (chroma + 3)
    hue = np.degrees(np.arctan2(b, a))
    hue[hue < -120] += 360
    direction = [np.mean(b / (chroma + 3)), np.mean(a / (chroma + 3))]
    centred = lab - lab.mean(axis=1, keepdims=True)
    covariance = centred @ centred.T / count
    spread = np.sqrt(covariance.diagonal() + 1e-3)
    correlations = (covariance / np.outer(spread, spread))[np.triu_indices(3, 1)]
    return np.concatenate(
        [
            *percentiles,
            direction,
            mean_rgb[:2] / (mean_rgb.sum() + 1),
            correlations,
            _soft_histogram(hue, _HUE_CENTRES, weight) / count,
            _soft_histogram(lightness, _LIGHTNESS_CENTRES, None) / count,
        ]
    )


def _soft_histogram(values: Floats, centres: tuple[int, ...], weights: Floats | None) -> Floats:
    """Each value is shared between its two nearest centres, so a slight shift changes the result slightly."""
    steps = (np.clip(values, centres[0], centres[-1]) - centres[0] + 0.5).astype(np.intp)
    fine = np.bincount(steps, weights)
    positions = np.arange(len(fine)) + centres[0]
    return np.array([fine @ np.interp(positions, centres, peak) for peak in np.eye(len(centres))], np.float32)


def _regions(lab: Floats, mask: Mask, lightness: Floats) -> Floats:
    """Colour of the darker half (free of glare) and the lighter half, and of the core against the rim."""
    padded = cv2.copyMakeBorder(as_bytes(mask), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1]
    core, shade = depth > 0.3 * depth.max(), lab[..., 0] <= lightness.mean()
    means = [
        np.array(cv2.mean(lab, as_bytes(part if part.any() else mask))[:3], np.float32)
        for part in (mask & shade, mask & ~shade, core, mask & ~core)
    ]
    return np.concatenate([means[0], means[1], means[2] - means[3]])


def _detail(lab: Floats, mask: Mask) -> Floats:
    """Strength and skew of each band of a Laplacian pyramid, then the shares of dark and bright spots."""
    # Blurring colour times coverage, then dividing by coverage, keeps the backdrop out of every band.
    level = cv2.merge([*cv2.split(lab), np.ones(mask.shape, np.float32)])
    level = cv2.copyTo(level, as_bytes(mask))
    levels = [level]
    for _ in _SCALES:
        levels.append(cv2.pyrDown(levels[-1]))
    colours = [cv2.divide(level, cv2.merge([level[..., 3] + 1e-6] * 4)) for level in levels]
    strengths, skews = [], []
    for index, fine in enumerate(colours[:-1]):
        covered = levels[index][..., 3] >= 0.5 * levels[index][..., 3].max()
        band = fine - cv2.pyrUp(colours[index + 1], dstsize=fine.shape[1::-1])
        strengths.append(cv2.meanStdDev(band, mask=as_bytes(covered))[1].ravel()[:3])
        lightness = band[..., 0][covered]
        skews.append(np.mean(lightness * lightness * lightness) / (strengths[-1][0] + 0.1) ** 3)
    surround = cv2.resize(colours[-1][..., 0], mask.shape[::-1])
    ratio = (lab[..., 0][mask] + 5) / (surround[mask] + 5)
    return np.concatenate([*strengths, skews, [np.mean(ratio < 0.8), np.mean(ratio > 1.25)]])


def _shape(mask: Mask, frame_side: int) -> Floats:
    outlines, _ = cv2.findContours(as_bytes(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(outlines, key=cv2.contourArea)
    area = cv2.contourArea(outline) + 1
    width, length = sorted(side + 1 for side in cv2.minAreaRect(outline)[1])
    return np.array(
        [
            np.count_nonzero(mask) / frame_side**2,
            length / frame_side,
            width / frame_side,
            length / width,
            area / (cv2.contourArea(cv2.convexHull(outline)) + 1),
            4 * np.pi * area / (cv2.arcLength(outline, closed=True) + 4) ** 2,
        ],
        np.float32,
    )
