"""Correct a photo's colours from a 24-patch colour card in the frame."""

from typing import NamedTuple

import cv2
import numpy as np

from postharvest.errors import UnreadableError
from postharvest.features.colour import Floats
from postharvest.files.photos import Pixels

CARD_SEARCH_SIDE = 1024
WORST_FIT = 8.0  # root mean square CIEDE2000 over the patches


class Card(NamedTuple):
    model: cv2.ccm.ColorCorrectionModel
    corners: Floats
    """As shares of the photo's width and height."""

    def correct(self, rgb: Pixels) -> Pixels:
        return np.asarray(self.model.correctImage(rgb))


def find_card(rgb: Pixels, name: str) -> Card:
    raise UnreadableError(name)
