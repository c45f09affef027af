"""From a file to its features, on one thread: `python -m benchmarks.features [--plantcv PYTHON]`."""

import argparse
import io
import subprocess
from functools import partial

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import feature_references as references
from benchmarks.common import DATA, show
from benchmarks.spoil import jpeg
from postharvest.files.photos import decode_photo, fit_size, read_photo, resize
from postharvest.jobs.photos import PhotoRecipe, prepare_photo

PHOTOS = [DATA / "large-leaves" / f"{name}.jpg" for name in ("brown", "green_1", "green_2")]


def speed(plantcv):
    contenders = {
        "postharvest, 17 features": partial(prepare_photo, recipe=PhotoRecipe()),
        "postharvest, 99 features": partial(prepare_photo, recipe=PhotoRecipe(features="extended")),
        "its decoding alone": partial(decode_photo, longest=768),
        "OpenCV + scikit-image": references.with_scikit_image,
        "the same with OpenCV's 8-bit L*a*b*": references.with_opencv_colour,
    }
    seconds = {name: references.cpu_seconds(run, PHOTOS) for name, run in contenders.items()}
    if plantcv:
        printed = subprocess.check_output([plantcv, "-P", references.__file__, *PHOTOS], text=True)
        seconds["PlantCV, colour only"] = float(printed)
    ours = seconds["postharvest, 17 features"]
    rows = [
        {"method": name, "ms": 1000 * taken, "times ours": taken / ours} for name, taken in seconds.items()
    ]
    show("User CPU time for one 3120x2080 JPEG, mean of three", rows)


def network_input():
    frame = jpeg(resize(read_photo(PHOTOS[2]), (1920, 1080)))
    contenders = {
        "224 pixels and quality measures": partial(
            prepare_photo, recipe=PhotoRecipe(features="none", pixels=224)
        ),
        "reduced decoding alone": partial(decode_photo, shortest=224),
        "Pillow at full size, resized": lambda content: Image.open(io.BytesIO(content)).resize((224, 224)),
    }
    rows = [
        {"work": name, "ms": 1000 * references.cpu_seconds(run, [frame])} for name, run in contenders.items()
    ]
    show("User CPU time from a 1920x1080 JPEG to a network's input", rows)


def steadiness():
    recipe, rows = PhotoRecipe(), []
    for longest in (2400, 1560, 1024, 780):
        full, small = [], []
        for photo in PHOTOS:
            with Image.open(photo) as image:
                copy = jpeg(np.asarray(image.resize(fit_size(image.size, longest), Image.Resampling.LANCZOS)))
            full.append(prepare_photo(photo, recipe).features)
            small.append(prepare_photo(copy, recipe).features)
        gap = np.abs(np.subtract(small, full))
        changes = {
            "means": gap[:, :6],
            "deviations": gap[:, 6:12],
            "texture, %": 100 * (gap / np.abs(full))[:, 12:],
        }
        rows.append({"longer side": longest} | {name: change.max() for name, change in changes.items()})
    show("Largest change in a feature when the photo is saved smaller", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plantcv", metavar="PYTHON", help="an interpreter that has PlantCV installed")
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        speed(parser.parse_args().plantcv)
        network_input()
    steadiness()
