"""Numbers from spectra: shape and brightness, the backdrop, saturation and colour."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from postharvest.features.bands import Bands
from postharvest.features.colour import Floats
from postharvest.features.scan import has_data
from postharvest.files.cube import Cube

# Added to a pixel's brightness, as a share of the usual one, so that dividing does not blow up dark noise.
_DARK_FLOOR = 0.1
_BACKDROP_OWNS_BORDER = 0.7
_BACKDROP_CONTRAST = 4.0
TYPICAL = 2
"""The typical spectrum's row in `describe_fruit`."""
_RED_GREEN_BLUE_NM = (640, 550, 470)


def brightness(spectra: Floats) -> Floats:
    """The root mean square over the bands."""
    return np.asarray(np.sqrt(np.vecdot(spectra, spectra) / np.float32(spectra.shape[-1])))


def cube_brightness(overview: Floats) -> float:
    """That of the bright pixels, so that it hardly depends on how much of the cube is backdrop."""
    return float(np.percentile(brightness(overview[has_data(overview)]), 99)) if overview.any() else 0.0


def shape_and_brightness(spectra: Floats, usual: float) -> Floats:
    """Each spectrum divided by its brightness, which removes a fruit's shading; then that brightness."""
    level = brightness(spectra)[..., None] + np.float32(_DARK_FLOOR * usual)
    features = np.empty((*spectra.shape[:-1], spectra.shape[-1] + 1), np.float32)
    np.divide(spectra, level, out=features[..., :-1])
    features[..., -1:] = np.log(level / np.float32(usual))
    return features


def describe_fruit(overview: Floats, fruit: NDArray[np.bool_]) -> Floats:
    """[3, bands]: the mean, standard deviation and typical spectrum of the fruit, or of all if there is none.

    The typical spectrum has the median shape, which a lesion on less than half of the fruit hardly moves.
    """
    spectra = overview[fruit | ~fruit.any()]
    levels = brightness(spectra)[:, None]
    typical = np.median(spectra / np.maximum(levels, 1e-30), axis=0) * np.median(levels)
    return np.stack([spectra.mean(axis=0), spectra.std(axis=0), typical]).astype(np.float32)


def with_contrast(features: Floats, typical: Floats) -> Floats:
    """Add each pixel's difference from its fruit's typical one. Fruit differ more than early rot does."""
    return np.concatenate([features, features - typical], axis=-1)


def whole_fruit_features(descriptions: Floats, usual: float) -> Floats:
    """From [..., 3, bands]: the mean's shape and brightness, the mean itself, and the relative spread."""
    mean, spread = descriptions[..., 0, :], descriptions[..., 1, :]
    relative = spread / (brightness(mean)[..., None] + _DARK_FLOOR * usual)
    return np.concatenate([shape_and_brightness(mean, usual), mean / usual, relative], axis=-1)


def find_backdrop(overview: Floats) -> NDArray[np.bool_] | None:
    """The pixels that look like the border, if that is plain and something else lies within it."""
    known = has_data(overview)
    border = np.ones(known.shape, bool)
    border[1:-1, 1:-1] = False
    if min(known.shape) < 8 or known[border].mean() < 0.5:
        return None
    distance = brightness(overview - np.median(overview[border & known], axis=0).astype(np.float32))
    # The root keeps a fruit's dim rim on the fruit's side of Otsu's threshold.
    levels = (
        255 * np.sqrt(distance / max(float(np.percentile(distance[known], 99)), 1e-30)).clip(0, 1)
    ).astype(np.uint8)
    backdrop = known & (levels <= cv2.threshold(levels[known][None], 0, 255, cv2.THRESH_OTSU)[0])
    fruit = known & ~backdrop
    if fruit.mean() < 0.01 or backdrop[border].mean() < _BACKDROP_OWNS_BORDER:
        return None
    stands_out = np.median(distance[fruit]) > _BACKDROP_CONTRAST * np.median(distance[backdrop])
    return backdrop if stands_out else None


def saturated(stored: NDArray[Any], cube: Cube) -> NDArray[np.bool_]:
    """The pixels in which several bands sit at the sensor's highest count."""
    ceiling = cube.ceiling
    if ceiling is None:
        # Few headers state it. Counts that pile up at the top, one short of a power of two, give it away.
        top = float(np.max(stored, initial=0, where=np.isfinite(stored) & (stored != cube.ignore)))
        shifted = top > 0 and top % 16 == 0 and top + 16 == 2**16  # 12 bits at the top of 16
        ceiling = top if shifted or top in [2**bits - 1 for bits in range(8, 33)] else np.inf
    clipped = (stored >= ceiling) & (stored != cube.ignore)
    return np.asarray(clipped.mean(axis=-1) > 0.05)


def display_bands(bands: Bands) -> NDArray[np.intp]:
    """The bands to show as red, green and blue: true colour where the camera has it."""
    axis = bands.axis()
    if bands.wavelengths:
        nearest = np.abs(axis[:, None] - _RED_GREEN_BLUE_NM).argmin(axis=0)
        if np.abs(axis[nearest] - _RED_GREEN_BLUE_NM).max() < 50:
            return np.asarray(nearest)
    return np.asarray(np.argsort(axis)[(np.array([0.8, 0.5, 0.2]) * len(axis)).astype(np.intp)])
