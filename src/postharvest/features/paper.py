"""The 17 features per side of Xing et al. 2025 (doi:10.3389/fpls.2025.1553110)."""

import cv2
import numpy as np

from postharvest.features.colour import Floats, Mask, as_bytes, to_grey, to_lab
from postharvest.files.photos import Pixels

# No two names differ only in case, since spreadsheet columns are matched in any case.
CHANNELS = ("red", "green", "blue", "lab_l", "lab_a", "lab_b")
TEXTURE_NAMES = ("asm", "contrast", "correlation", "idm", "entropy")
PAPER_NAMES = (
    *(f"{channel}_mean" for channel in CHANNELS),
    *(f"{channel}_std" for channel in CHANNELS),
    *TEXTURE_NAMES,
)
GREY_LEVELS = 64

_LEVEL = np.arange(GREY_LEVELS, dtype=np.float64)
_GAP_SQUARED = (_LEVEL[:, None] - _LEVEL) ** 2


def paper_features(rgb: Pixels, mask: Mask, lab: Floats | None = None) -> Floats:
    """Colour and texture of the masked pixels, in the order of PAPER_NAMES. `lab` saves converting again."""
    rgb_mean, rgb_std = cv2.meanStdDev(rgb, mask=as_bytes(mask))
    lab_mean, lab_std = cv2.meanStdDev(to_lab(rgb) if lab is None else lab, mask=as_bytes(mask))
    colour = np.concatenate([rgb_mean, lab_mean, rgb_std, lab_std]).ravel()
    return np.concatenate([colour, glcm_texture(to_grey(rgb), mask)]).astype(np.float32)


def glcm_texture(grey: Pixels, mask: Mask, distance: int = 1) -> Floats:
    """The five co-occurrence measures, averaged over four directions, from leaf-to-leaf pairs only."""
    # Backdrop pixels get a level outside the histogram's range, which drops every pair that they are in.
    levels = np.where(mask, grey // (256 // GREY_LEVELS), np.uint8(GREY_LEVELS))
    near, far, whole = slice(None, -distance), slice(distance, None), slice(None)
    measures: list[object] = []
    for first, second in (
        (levels[whole, near], levels[whole, far]),
        (levels[near, near], levels[far, far]),
        (levels[near, whole], levels[far, whole]),
        (levels[near, far], levels[far, near]),
    ):
        if not first.size:
            continue
        counts = cv2.calcHist([first, second], [0, 1], None, [GREY_LEVELS] * 2, [0, GREY_LEVELS] * 2)
        if total := float(counts.sum()):
            shares = (counts + counts.T).astype(np.float64) / (2 * total)
            margin, seen = shares.sum(axis=0), shares[shares > 0]
            variance = margin @ (_LEVEL - margin @ _LEVEL) ** 2
            contrast = np.vdot(shares, _GAP_SQUARED)
            correlation = 1 - contrast / (2 * variance) if variance > 1e-12 else 1.0
            idm = (shares / (1 + _GAP_SQUARED)).sum()
            measures.append([seen @ seen, contrast, correlation, idm, -seen @ np.log(seen)])
    flat = [1.0, 0.0, 1.0, 1.0, 0.0]
    return np.asarray(np.array(measures or [flat]).mean(axis=0), np.float32)
