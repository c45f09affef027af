"""The 17 features as a user would get them from other libraries, at full size.

Run as a script it times PlantCV, which needs an environment of its own; so it imports nothing of postharvest.
"""

import os
import sys

import cv2
import numpy as np
from skimage.color import rgb2lab
from skimage.feature import graycomatrix, graycoprops


def texture(grey, mask):
    levels = np.where(mask, grey // 4, 64).astype(np.uint8)
    pairs = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, levels=65, symmetric=True)[:64, :64]
    return [
        graycoprops(pairs, name).mean()
        for name in ("ASM", "contrast", "correlation", "homogeneity", "entropy")
    ]


def _masked(path):
    bgr = cv2.imread(str(path))
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    coloured = cv2.inRange(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV), (15, 20, 15), (175, 255, 255))
    dark = cv2.threshold(cv2.medianBlur(grey, 5), 0, 255, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), grey, coloured | dark


def with_scikit_image(path):
    """OpenCV decodes and masks; scikit-image converts the leaf's pixels to L*a*b* and measures texture."""
    rgb, grey, mask = _masked(path)
    leaf = rgb[mask > 0]
    lab = rgb2lab(leaf)
    return leaf.mean(axis=0), lab.mean(axis=0), leaf.std(axis=0), lab.std(axis=0), texture(grey, mask > 0)


def with_opencv_colour(path):
    """The quickest such script: colour from OpenCV too, with L*a*b* rounded to 8 bits."""
    rgb, grey, mask = _masked(path)
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    return cv2.meanStdDev(rgb, mask=mask), cv2.meanStdDev(lab, mask=mask), texture(grey, mask > 0)


def with_plantcv(path):
    """PlantCV's usual steps for colour. It has no co-occurrence measures, so texture is left out."""
    from plantcv import plantcv as pcv

    pcv.outputs.clear()
    bgr, _, _ = pcv.readimage(str(path))
    mask = pcv.fill(pcv.threshold.otsu(pcv.rgb2gray_hsv(bgr, "s"), "light"), 200)
    return pcv.analyze.color(bgr, mask, colorspaces="all")


def cpu_seconds(run, photos):
    """User time per photo. It leaves out the system's time on large arrays, which favours the references."""
    run(photos[0])
    start, runs = os.times().user, 0
    while os.times().user - start < 1.5:
        for photo in photos:
            run(photo)
        runs += len(photos)
    return (os.times().user - start) / runs


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print(cpu_seconds(with_plantcv, sys.argv[1:]))
