"""Draw a map over its cube."""

import colorsys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from postharvest.files.atomic import replacing
from postharvest.jobs.cubes.maps import CubeMap, nearest
from postharvest.jobs.cubes.settings import Legend
from postharvest.model.arrays import Array

_LESION_COLOURS = ((255, 0, 60), (0, 200, 255), (255, 230, 0), (170, 60, 255))
_HEALTHY_COLOUR = (90, 150, 70)
_SHORTEST_SIDE, _LONGEST_SIDE = 384, 1600
_NO_CLASS = 255


def class_colours(legend: Legend) -> Array:
    hues = (np.arange(len(legend.classes)) * 0.618) % 1  # the golden ratio keeps neighbours apart
    colours = 255 * np.array(
        [colorsys.hsv_to_rgb(hue, 0.85, 1 - 0.3 * (n % 2)) for n, hue in enumerate(hues)]
    )
    for index, colour in zip(legend.affected, _LESION_COLOURS, strict=False):
        colours[index] = colour
    if legend.healthy is not None:
        colours[legend.healthy] = _HEALTHY_COLOUR
    if legend.has_background:
        colours[-1] = 0
    return np.asarray(colours, dtype=np.uint8)


def _shown_size(shape: tuple[int, int]) -> tuple[int, int]:
    zoom = np.clip(max(shape), _SHORTEST_SIDE, _LONGEST_SIDE) / max(shape)
    return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)


def draw_cube(found: CubeMap, shape: tuple[int, int]) -> Array:
    """The cube as a picture, with its proportions but of a size that is easy to look at."""
    white = max(float(np.percentile(found.colours[::2, ::2], 99.5)), 1e-30)
    picture = (235 * (found.colours / white).clip(0, 1.1) ** 0.6).astype(np.uint8)
    return nearest(picture, _shown_size(shape))


def draw_overlay(found: CubeMap, legend: Legend, shape: tuple[int, int]) -> Array:
    """Lesions are tinted and outlined; healthy fruit and the backdrop stay as they look."""
    picture = draw_cube(found, shape)
    classes = np.where(found.fruit, found.classes(legend.background), -1).astype(np.int8)
    classes = nearest(classes, _shown_size(shape))
    marked = (classes >= 0) & (classes != legend.healthy)
    inner = cv2.erode(marked.astype(np.uint8), np.ones((3, 3), np.uint8))[marked] > 0
    opacity = np.where(inner, 0.4, 1.0)[:, None]
    picture[marked] = (1 - opacity) * picture[marked] + opacity * class_colours(legend)[classes[marked]]
    return picture


def _save(picture: Image.Image, path: Path) -> None:
    with replacing(path) as draft:
        picture.save(draft, "PNG", compress_level=1)


def save_maps(found: CubeMap, legend: Legend, shape: tuple[int, int], path: Path) -> None:
    """Write the overlay and, as `<name>.classes.png`, each pixel's class in the masks' own numbers."""
    _save(Image.fromarray(draw_overlay(found, legend, shape)), path)
    classes = found.classes(legend.background)
    numbers = {index: value for value, index in sorted(legend.values.items(), reverse=True) if index >= 0}
    if not numbers or max(numbers.values()) > _NO_CLASS:
        numbers = {index: index + 1 for index in range(len(legend.classes))}
        classes[~found.fruit & (classes != legend.background)] = -1
    blank = next(value for value in (0, *range(_NO_CLASS, 0, -1)) if value not in numbers.values())
    codes = np.array([*(numbers[index] for index in range(len(legend.classes))), blank], np.uint8)
    palette = np.zeros((256, 3), np.uint8)
    palette[codes[:-1]] = class_colours(legend)
    picture = Image.fromarray(found.at_cube_size(codes[classes], shape))
    picture.putpalette(palette.tobytes())
    _save(picture, path.with_name(path.name.removesuffix(".overlay.png") + ".classes.png"))
