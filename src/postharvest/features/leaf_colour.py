"""The fusion paper's 12 image features: RGB and HSI statistics of a filtered photo's K-means leaf region."""

import cv2
import numpy as np
from numpy.typing import NDArray

from postharvest.features.colour import Mask, to_lab
from postharvest.files.photos import Pixels

CHANNELS = ("red", "green", "blue", "hue", "saturation", "intensity")
COLOUR_NAMES = (*(f"{channel}_mean" for channel in CHANNELS), *(f"{channel}_std" for channel in CHANNELS))
WORKING_SIZE = 320  # the longer side; colour statistics need no more
CLUSTERS = 4
LEAST_YELLOWNESS = 8.0  # b* of the dullest cured leaf; walls, racks and shadows are below it


def with_hsi(rgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """RGB (0-255) on the last axis, followed by hue (degrees), saturation (0-1) and intensity (0-255).

    Hue runs from -180 to 180, so that reddish brown leaf does not wrap round from 0 to 360.
    """
    red, green, blue = np.moveaxis(rgb, -1, 0)
    hue = np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue))
    intensity = (red + green + blue) / 3
    saturation = (intensity - np.minimum(np.minimum(red, green), blue)) / np.maximum(intensity, 1e-9)
    return np.stack([red, green, blue, hue, saturation, intensity], axis=-1)


def leaf_region(rgb: Pixels) -> Mask:
    """The K-means clusters of leaf colour. Green, yellow and brown all have a clearly positive b*."""
    lab = to_lab(rgb).reshape(-1, 3)
    sample = np.ascontiguousarray(lab[:: max(len(lab) // 4000, 1)])
    # Starting from equal shares by b*, not at random, gives one photo one answer.
    clusters = min(CLUSTERS, len(sample))
    start = (np.argsort(np.argsort(sample[:, 2])) * clusters // len(sample)).astype(np.int32)[:, None]
    stop = (cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 20, 0.1)
    centres = np.asarray(
        cv2.kmeans(sample[:, None], clusters, start, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    )
    nearest = ((centres**2).sum(axis=1) - 2 * lab @ centres.T).argmin(axis=1)
    leafy = centres[:, 2] >= max(LEAST_YELLOWNESS, 0.4 * centres[:, 2].max())
    return np.asarray(leafy[nearest].reshape(rgb.shape[:2]))


def colour_features(rgb: Pixels) -> NDArray[np.float64]:
    """In the order of COLOUR_NAMES; all NaN if no leaf is in view."""
    smooth = np.asarray(cv2.bilateralFilter(rgb, 5, 25, 3), dtype=np.uint8)
    leaf = smooth[leaf_region(smooth)]
    if not len(leaf):
        return np.full(len(COLOUR_NAMES), np.nan)
    channels = with_hsi(leaf.astype(np.float64))
    return np.concatenate([channels.mean(axis=0), channels.std(axis=0)])
