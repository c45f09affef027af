"""Colour spaces."""

import cv2
import numpy as np
from numpy.typing import NDArray

from postharvest.files.photos import Pixels

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92).astype(np.float32)
_ENCODED = np.rint(np.interp(np.linspace(0, 1, 8192), _LINEAR, np.arange(256))).astype(np.uint8)
_RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / np.array([[0.95047], [1.0], [1.08883]])
_ROOTS_TO_LAB = np.array([[0, 116, 0, -16], [500, -500, 0, 0], [0, 200, -200, 0]], np.float32)


def to_linear(rgb: Pixels) -> Floats:
    """Amounts of light, from 0 to 1."""
    return np.asarray(cv2.LUT(rgb, _LINEAR))


def from_linear(light: Floats) -> Pixels:
    return _ENCODED.take(np.rint(np.clip(light, 0, 1) * (len(_ENCODED) - 1)).astype(np.intp))


def to_lab(rgb: Pixels) -> Floats:
    """CIE L*a*b* (D65) of an sRGB image. OpenCV's own conversion interpolates, and is off by up to 0.5."""
    xyz = cv2.transform(to_linear(rgb), _RGB_TO_XYZ)
    roots = cv2.pow(xyz, 1 / 3)  # as exact as numpy's cbrt, which takes ten times as long without AVX-512
    dark = xyz <= 0.008856
    roots[dark] = 7.787 * xyz[dark] + 16 / 116
    return np.asarray(cv2.transform(roots, _ROOTS_TO_LAB))


def to_grey(rgb: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def as_bytes(mask: Mask) -> Pixels:
    """The mask in the form that OpenCV takes."""
    return np.ascontiguousarray(mask).view(np.uint8)
