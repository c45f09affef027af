"""Ways to spoil a photo, and small changes of light that should pass."""

import io

import cv2
import numpy as np
from PIL import Image


def lit(*gains):
    return lambda rgb: rgb * np.array(gains, np.float32)


def blurred(share):
    """The deviation of the blur is this share of the photo's longer side."""
    return lambda rgb: cv2.GaussianBlur(rgb, (0, 0), share * max(rgb.shape))


SPOILT = {
    "blurred by 0.5%": blurred(0.005),
    "blurred by 1%": blurred(0.01),
    "blurred by 3%": blurred(0.03),
    "shaken by 3%": lambda rgb: cv2.blur(rgb, (round(0.03 * max(rgb.shape)), 1)),
    "60% light": lit(0.6),
    "25% light": lit(0.25),
    "170% light": lit(1.7),
    "orange cast": lit(1.15, 1, 0.75),
    "blue cast": lit(0.78, 0.95, 1.15),
    "green cast": lit(0.85, 1.05, 0.85),
    "magenta cast": lit(1.05, 0.82, 1.05),
    "fog": lambda rgb: 0.4 * rgb + 0.6 * 205,
    "bare backdrop": lambda rgb: cv2.resize(rgb[: len(rgb) // 10], rgb.shape[1::-1]),
}
HARMLESS = {
    "92% light": lit(0.92),
    "106% light": lit(1.06),
    "slightly warm": lit(1.025, 1, 0.975),
    "slightly cool": lit(0.975, 1, 1.025),
}


def jpeg(rgb):
    file = io.BytesIO()
    Image.fromarray(np.clip(rgb, 0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    return file.getvalue()
