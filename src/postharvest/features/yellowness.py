"""How much of the leaf in a barn camera's frame has turned."""

import numpy as np

from postharvest.features.leaf_colour import leaf_region, with_hsi
from postharvest.files.photos import Pixels

TURNED_BELOW_HUE = 68.0  # degrees; green leaf is near 95, and lemon near 55


def yellow_share(rgb: Pixels) -> float | None:
    """Per cent of the leaf that is yellow, orange or brown under white light; None if no leaf is in view."""
    leaf = rgb[leaf_region(rgb)]
    if len(leaf) < 0.05 * rgb.shape[0] * rgb.shape[1]:
        return None
    hue = with_hsi(leaf[::4].astype(np.float64))[:, 3]
    return round(100 * float(np.mean(hue < TURNED_BELOW_HUE)), 1)
