"""Correct a photo's colours from a 24-patch colour card in the frame."""

from typing import NamedTuple

import cv2
import numpy as np

from postharvest.errors import UnreadableError
from postharvest.features.colour import Floats, Mask, from_linear, to_linear
from postharvest.files.photos import Pixels, fit_size, resize

CARD_SEARCH_SIDE = 1024
WORST_FIT = 6.0  # root mean square CIEDE2000 between the corrected patches and their printed colours

_CARD_MARGIN = 1.25  # the card's frame and lettering reach past its patches
_MOST_BURNT_PATCHES = 6
_GREYS = (0.591, 0.362, 0.198, 0.090)  # reflectance of the four patches between white and black


class Card(NamedTuple):
    tone: float
    """The power that undoes the camera's contrast curve."""
    matrix: Floats
    """From the photo's linear RGB to linear sRGB."""
    corners: Floats
    """As shares of the photo's width and height."""

    def correct(self, rgb: Pixels) -> Pixels:
        # The model's own correctImage is slower, and expects another channel order than its fit does.
        return from_linear(np.asarray(cv2.transform(to_linear(rgb) ** self.tone, self.matrix)))

    def region(self, shape: tuple[int, ...]) -> Mask:
        """Where the card lies in a copy of the photo with this shape."""
        centre = self.corners.mean(axis=0)
        corners = (centre + _CARD_MARGIN * (self.corners - centre)) * (shape[1], shape[0])
        return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), np.rint(corners).astype(np.int32), 1) > 0


def find_card(rgb: Pixels, name: str) -> Card:
    """Raises UnreadableError, naming the photo, if there is no card or its colours cannot be matched."""
    size = fit_size((rgb.shape[1], rgb.shape[0]), CARD_SEARCH_SIDE)
    detector = cv2.mcc.CCheckerDetector.create()
    detector.setColorChartType(cv2.mcc.MCC24)
    if min(size) < 32 or not detector.process(cv2.cvtColor(resize(rgb, size), cv2.COLOR_RGB2BGR)):
        raise UnreadableError(
            f"{name} shows no 24-patch colour card. Keep the whole card in view, flat, "
            "and at least a sixth as long as the photo."
        )
    checker = detector.getBestColorChecker()
    patches = np.rint(checker.getChartsRGB(False)).astype(np.uint8).reshape(24, 1, 3)
    return Card(*_fit(patches, name), np.divide(checker.getBox(), size).astype(np.float32))


def _fit(patches: Pixels, name: str) -> tuple[float, Floats]:
    burnt = patches.max(axis=(1, 2)) > 252  # the fit leaves these out
    if burnt.sum() <= _MOST_BURNT_PATCHES:
        light = to_linear(patches).astype(np.float64)
        slope = np.polyfit(np.log(_GREYS), np.log(light[19:23, 0, 1] + 1e-4), 1)[0]
        tone = 1 / float(np.clip(slope, 0.65, 1.5))
        model = cv2.ccm.ColorCorrectionModel(light**tone, cv2.ccm.COLORCHECKER_MACBETH)
        model.setLinearization(cv2.ccm.LINEARIZATION_IDENTITY)
        matrix = model.compute()
        if model.getLoss() <= WORST_FIT:
            return tone, np.ascontiguousarray(matrix.T, np.float32)
    raise UnreadableError(
        f"{name} has a colour card whose colours cannot be matched. Light the card evenly, "
        "keep glare, shadow and the leaf off it, and do not overexpose."
    )
