"""Run a rot model over a scan: the chance of each class at each place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from postharvest.features.scan import Scan, has_data
from postharvest.features.spectra import display_bands, shape_and_brightness
from postharvest.jobs.cubes.settings import UNLABELLED, RotSettings
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.kernel import KernelModel, softmax
from postharvest.parallel import spread

# Up to this many pixels, each is classified. Beyond, every second one, or as few as keep the map in bounds.
_EVERY_PIXEL_UP_TO = 400_000
_MOST_MAP_CELLS = 1_000_000
_COULD_BE_HEALTHY = 0.25
_SPECTRA_IN_CACHE = 256
_VALUES_PER_BATCH = 2_000_000


@dataclass
class CubeMap:
    """All on one grid, which spans the cube and may be coarser."""

    chances: Array
    """[rows, columns, classes]."""
    known: Array
    """Where the cube has data."""
    fruit: Array
    colours: Array
    """The three bands to show."""
    step: int | None = None
    """Pixels between cells; None where the grid is the cube resized."""
    block_classes: Array | None = None

    def classes(self, background: int | None) -> Array:
        classes = self.chances.argmax(axis=-1).astype(np.int8)
        classes[~self.known] = UNLABELLED if background is None else background
        return np.asarray(classes)

    def at_cube_size(self, layer: Array, shape: tuple[int, int]) -> Array:
        if self.step is None:
            return nearest(layer, shape)
        rows, columns = ((np.arange(length) + (self.step - 1) // 2) // self.step for length in shape)
        return np.asarray(layer.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip"))


def nearest(layer: Array, shape: tuple[int, int]) -> Array:
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(shape, layer.shape, strict=False)
    )
    return np.asarray(layer[rows][:, columns])


def in_front(arrays: Mapping[str, Array], settings: RotSettings, spectra: Array) -> Array:
    """The pixels that have data and, if the training cubes showed a plain backdrop, are not that."""
    if not settings.finds_backdrop:
        return has_data(spectra)
    scores = KernelModel.stored(arrays, "backdrop").scores(shape_and_brightness(spectra, settings.brightness))
    return np.asarray(has_data(spectra) & (scores[..., 0] > scores[..., 1]))


def _layers(file: ModelFile, settings: RotSettings, scores: Array, spectra: Array) -> tuple[Array, ...]:
    known = has_data(spectra)
    fruit = known.copy() if settings.legend.has_background else in_front(file.arrays, settings, spectra)
    return scores, known, fruit, spectra[..., display_bands(settings.bands)]


def _pixel_model(file: ModelFile, settings: RotSettings, typical: Array) -> KernelModel:
    """Contrast shows a lesion only on healthy peel: not on a fruit rotten all over, nor on an empty tray."""
    alone, features = (
        KernelModel.stored(file.arrays, "pixel"),
        shape_and_brightness(typical, settings.brightness),
    )
    if settings.contrast and softmax(alone.scores(features))[settings.legend.healthy] > _COULD_BE_HEALTHY:
        return KernelModel.stored(file.arrays, "contrast").against(features)
    return alone


def _pixel_strip(
    file: ModelFile, settings: RotSettings, scan: Scan, step: int, model: KernelModel, span: tuple[int, int]
) -> tuple[Array, ...]:
    spectra = scan.rows(*span, step)
    return _layers(file, settings, model.scores(shape_and_brightness(spectra, settings.brightness)), spectra)


def _vote(scores: Array, voters: Array, side: int) -> Array:
    """The mean scores of the voters in a square around each cell."""
    weights = voters.astype(np.float32) + np.float32(1e-3)
    total = cv2.blur(weights, (side, side))
    layers = [
        cv2.blur(scores[..., index] * weights, (side, side)) / total for index in range(scores.shape[-1])
    ]
    return np.stack(layers, axis=-1)


def _per_pixel(file: ModelFile, spectra: Array) -> Array:
    return file.run("per_pixel", {"spectra": spectra})["pixels"]


def network_scores(file: ModelFile, settings: RotSettings, spectra: Array, stride: int) -> Array:
    """Scores for the windows of an image that lie `stride` pixels apart, with their shared work done once."""
    flat = spectra.reshape(-1, spectra.shape[-1])
    chunks = np.array_split(flat, math.ceil(len(flat) / _SPECTRA_IN_CACHE))
    pixels = np.concatenate(list(spread(partial(_per_pixel, file), chunks, "Reading spectra")))
    maps = file.run("features", {"pixels": pixels.reshape(1, *spectra.shape[:2], -1)})["maps"][0]
    side, cells = settings.feature_side, stride // settings.feature_stride
    windows = np.moveaxis(sliding_window_view(maps, (side, side), axis=(1, 2))[:, ::cells, ::cells], 0, 2)
    rows, columns = np.indices(windows.shape[:2]).reshape(2, -1)
    batches = np.array_split(
        np.arange(len(rows)), min(len(rows), math.ceil(windows.size / _VALUES_PER_BATCH))
    )
    scores = [
        file.run("classify", {"maps": windows[rows[part], columns[part]]})["output"] for part in batches
    ]
    return np.concatenate(scores).reshape(*windows.shape[:2], -1)


def _patch_strip(
    file: ModelFile, settings: RotSettings, scan: Scan, step: int, span: tuple[int, int]
) -> tuple[Array, ...]:
    reach = settings.window // 2
    rows, columns = np.arange(span[0] - reach, span[1] + reach), np.arange(-reach, scan.shape[1] + reach)
    spectra = scan.pixels(rows[:, None], columns)
    centres = spectra[reach:-reach:step, reach:-reach:step]
    return _layers(file, settings, network_scores(file, settings, spectra, step), centres)


def _map_blocks(file: ModelFile, settings: RotSettings, scan: Scan) -> CubeMap:
    blocks = settings.blocks
    square, count = scan.resized(blocks.resize), len(blocks.corners)
    scores = network_scores(file, settings, square, blocks.stride)[:count, :count]
    # Each block's chances hold at its centre, and change linearly from one centre to the next.
    place = (np.arange(blocks.resize) - (blocks.side - 1) / 2) / blocks.stride
    mix = np.maximum(1 - np.abs(place.clip(0, count - 1)[:, None] - np.arange(count)), 0).astype(np.float32)
    chances = np.moveaxis(mix @ np.moveaxis(softmax(scores), 2, 0) @ mix.T, 0, 2)
    _, known, fruit, colours = _layers(file, settings, chances, square)
    return CubeMap(chances, known, fruit, colours, block_classes=scores.argmax(axis=-1))


def _map_pixels(file: ModelFile, settings: RotSettings, scan: Scan, typical: Array) -> CubeMap:
    pixels = math.prod(scan.shape)
    step = 1 if pixels <= _EVERY_PIXEL_UP_TO else max(2, math.ceil(math.sqrt(pixels / _MOST_MAP_CELLS)))
    read = partial(_patch_strip, file, settings, scan, step)
    if settings.reads == "pixels":
        read = partial(_pixel_strip, file, settings, scan, step, _pixel_model(file, settings, typical))
    strips = spread(read, list(scan.cube.strips(step)), "Mapping the cube")
    scores, known, fruit, colours = map(np.concatenate, zip(*strips, strict=True))
    if settings.reads == "pixels":
        scores = _vote(
            scores, known if settings.legend.values else fruit, 2 * (settings.window // 2 // step) + 1
        )
    return CubeMap(softmax(scores), known, fruit, colours, step)


def map_scan(file: ModelFile, settings: RotSettings, scan: Scan, typical: Array) -> CubeMap:
    """`typical` is the fruit's typical spectrum, from `describe_fruit`."""
    in_blocks = settings.reads == "blocks"
    found = _map_blocks(file, settings, scan) if in_blocks else _map_pixels(file, settings, scan, typical)
    if settings.legend.has_background:
        found.fruit &= found.chances.argmax(axis=-1) != settings.legend.background
    return found
