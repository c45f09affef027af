"""Redraw docs/images/photo-steps.png from a simulated leaf: `python -m benchmarks.photo_steps`."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.spoil import jpeg
from postharvest.features.backdrop import OPPONENTS, find_backdrop
from postharvest.features.colour import to_grey
from postharvest.features.masks import interior, paper_mask
from postharvest.features.outline import mark_sure_pixels
from postharvest.jobs.photos import PhotoRecipe, mask_photo
from postharvest.reports.style import save_figure
from postharvest.simulation.leaf_picture import Leaf, draw_leaf


def draw(figure):
    rgb, _ = draw_leaf(Leaf(2, 0.3, seed=3), light=(1, 0.99, 0.95), height=768)
    cv2.rectangle(rgb, (400, 40), (480, 100), (70, 130, 220), -1)
    photo = mask_photo(jpeg(rgb), PhotoRecipe())
    backdrop, inner = find_backdrop(photo.rgb), interior(photo.mask)
    marks = mark_sure_pixels(photo.rgb, backdrop)
    steps = {
        "1. Photo": photo.rgb,
        "2. Backdrop": np.clip(np.exp(backdrop.field @ np.linalg.inv(OPPONENTS).T) - 12, 0, 255) / 255,
        "3. Sure pixels": np.array([128, 0, 255], np.uint8)[marks],
        "4. Mask": photo.mask * 255,
        "5. For colour": photo.rgb * inner[..., None],
        "6. For texture": to_grey(photo.rgb) * inner,
        "The paper's mask": paper_mask(photo.rgb) * 255,
    }
    for axes, (title, picture) in zip(figure.subplots(1, len(steps)), steps.items(), strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set_visible(True)


if __name__ == "__main__":
    drawn = io.BytesIO()
    save_figure(draw, (10, 2.35), drawn, "png", 100)
    target = Path(__file__).parents[1] / "docs" / "images" / "photo-steps.png"
    Image.open(drawn).convert("RGB").quantize(128).save(target, optimize=True)
