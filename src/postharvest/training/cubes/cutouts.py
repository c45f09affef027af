"""Cut the blocks or patches that a network trains on, and vary them."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from postharvest.errors import InputError
from postharvest.features.scan import has_data
from postharvest.jobs.cubes.labels import block_classes, block_shares
from postharvest.jobs.cubes.maps import in_front
from postharvest.jobs.cubes.settings import RotSettings
from postharvest.model.arrays import Array
from postharvest.parallel import spread
from postharvest.training.cubes.loading import Labelled, TrainingCubes
from postharvest.training.cubes.samples import Samples, backdrop_arrays, draw_places, unit_codes
from postharvest.training.loop.checkpoint import fingerprint
from postharvest.training.loop.examples import Batch, Examples

_MOST_PATCHES, _FEWEST_PER_CUBE = 20_000, 50
_LARGEST_HALF = 60_000
_SMALLEST_CROP = 0.85
_DEEPEST_SHADOW = 0.3


@dataclass
class Cutouts:
    images: Array
    """[images, side, side, bands] on disk: resized cubes or patches, divided by the usual brightness."""
    side: int
    places: Array
    """[cutouts, 3]: the image, top row and left column."""
    y: Array
    unit: Array
    identity: str

    def _batch(self, chosen: Array, rows: Array) -> dict[str, Array]:
        side = self.side
        blocks = np.stack(
            [self.images[at, top : top + side, left : left + side] for at, top, left in self.places[rows]]
        )
        return {
            "blocks": blocks if len(chosen) == blocks.shape[-1] else blocks[..., chosen],
            "y": self.y[rows],
        }

    def examples(self, units: Array, chosen: Array) -> Examples:
        rows = np.flatnonzero(np.isin(self.unit, units))
        return Examples(partial(self._batch, chosen), rows, ("blocks",), (self.identity, chosen))


def _cut_cube(
    settings: RotSettings, gate: dict[str, Array], patches: int, seed: int, task: tuple[int, Labelled]
) -> tuple[Array, Array, Array, Array]:
    """One cube's images, and each cutout's place, class and unit."""
    position, cube = task
    scan, blocks = cube.scan(), settings.blocks
    classes = cube.classes(scan, settings)
    if settings.reads == "patches":
        assert classes is not None
        rows, columns = np.divmod(
            draw_places(classes, patches, np.random.default_rng([seed, cube.row])), scan.shape[1]
        )
        around = np.arange(settings.window) - settings.window // 2
        images = scan.pixels(rows[:, None, None] + around[:, None], columns[:, None, None] + around)
        y = np.where(has_data(images[:, len(around) // 2, len(around) // 2]), classes[rows, columns], -1)
        places = np.column_stack([np.arange(len(rows)), 0 * rows, 0 * rows])
    else:
        images = scan.resized(blocks.resize)[None]
        if classes is None:
            on_fruit = block_shares(in_front(gate, settings, images[0]), blocks)
            y = np.where(
                on_fruit >= min(1 - blocks.background_share, on_fruit.max()), cube.verdict, -1
            ).ravel()
        else:
            y = block_classes(classes, settings.legend, blocks).ravel()
        rows, columns = (grid.ravel() for grid in np.meshgrid(blocks.corners, blocks.corners, indexing="ij"))
        places = np.column_stack([0 * rows, rows, columns])
    codes = unit_codes(position, rows, columns, scan.shape, settings.scene)
    halves = (images / np.float32(settings.brightness)).clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)
    return halves, places[y >= 0], y[y >= 0].astype(np.int64), codes[y >= 0]


def cut(
    data: TrainingCubes,
    samples: Samples,
    settings: RotSettings,
    seed: int,
    folder: Path | None,
    cleanup: ExitStack,
) -> Cutouts:
    """Every cutout belongs to its cube's unit, so the groups are split before any block is."""
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    store = cleanup.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
    gate = backdrop_arrays(data, np.arange(len(settings.bands)))
    cutter = partial(_cut_cube, settings, gate, max(_MOST_PATCHES // len(data.cubes), _FEWEST_PER_CUBE), seed)
    count, parts, digests = 0, [], []
    for images, *labels in spread(cutter, list(enumerate(data.cubes)), "Cutting blocks"):
        labels[0][:, 0] += count
        count += len(images)
        store.write(images.tobytes())
        parts.append(labels)
        digests.append(fingerprint([images, *labels]))
    store.flush()
    places, y, codes = map(np.concatenate, zip(*parts, strict=True))
    if len(set(y)) < 2:
        raise InputError(
            f"The masks give {len(y)} labelled blocks, of {len(set(y))} classes. For small lesions or "
            "sparse labels, lower --block or --rot-share, or give --patch 7 to label patches by their "
            "centre pixel."
        )
    stored = np.memmap(store, np.float16, "r", shape=(count, *images.shape[1:]))
    unit = np.where(np.isin(codes, samples.unit_codes), np.searchsorted(samples.unit_codes, codes), -1)
    side = settings.window if settings.reads == "patches" else settings.blocks.side
    return Cutouts(stored, side, places, y, unit, fingerprint(digests))


def mirror(batch: Batch) -> Batch:
    """Flip [batch, rows, columns, bands] blocks at random, each way."""
    blocks = batch["blocks"]
    for axis in (1, 2):
        flipped = (torch.rand(len(blocks), 1, 1, 1) < 0.5).to(blocks.device)
        blocks = torch.where(flipped, blocks.flip(axis), blocks)
    return batch | {"blocks": blocks}


def mirror_crop_and_shade(background: int | None, batch: Batch) -> Batch:
    """The paper's augmentation, which spares background blocks. A shadow dims all bands alike."""
    blocks, count = mirror(batch)["blocks"].permute(0, 3, 1, 2), len(batch["y"])
    zoom = torch.empty(count, 1, 1).uniform_(_SMALLEST_CROP, 1)
    moves = torch.cat([zoom * torch.eye(2), (1 - zoom) * torch.empty(count, 2, 1).uniform_(-1, 1)], dim=2)
    grid = functional.affine_grid(moves, list(blocks.shape), align_corners=False)
    # Taking the nearest pixel keeps every spectrum as it was measured, noise included.
    blocks = functional.grid_sample(blocks, grid.to(blocks.device), "nearest", "border", align_corners=False)
    edge = (grid * torch.randn(count, 1, 1, 2)).sum(-1, keepdim=True) + torch.randn(count, 1, 1, 1) / 2
    depth = _DEEPEST_SHADOW * torch.empty(count, 1, 1, 1).uniform_(-1, 1).relu()
    varied = blocks.permute(0, 2, 3, 1) * (1 - depth * torch.sigmoid(6 * edge)).to(blocks.device)
    spared = batch["y"] == (-1 if background is None else background)
    return batch | {"blocks": torch.where(spared[:, None, None, None], batch["blocks"], varied)}
