"""Augmentation: mirror images, and what a camera's mounting, steam and lamp do to a frame."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from postharvest.training.loop import Batch
from postharvest.training.loop.run import Augment
from postharvest.training.options.stage import Augmentation

TURN, ZOOM, SHIFT, SHEAR = math.radians(25), 0.12, 0.05, 0.08
BRIGHTNESS, CONTRAST, SATURATION = 0.15, 0.2, 0.2
MOST_NOISE = 8.0  # in levels of 255
BLURRED_SHARE = NOISY_SHARE = 0.25


def flips(batch: Batch) -> Batch:
    """Mirror each row left to right and top to bottom at random, all its views alike."""
    pixels = batch["pixels"]
    mirrors = (torch.rand(len(pixels), 2) < 0.5).tolist()
    flipped = [
        row.flip([axis for axis in (1, 2) if on[axis - 1]]) for row, on in zip(pixels, mirrors, strict=True)
    ]
    return batch | {"pixels": torch.stack(flipped)}


def _within(limit: float, images: Tensor) -> Tensor:
    """A number from -limit to limit for each image."""
    return (torch.rand(len(images), 1, 1, 1).to(images.device) * 2 - 1) * limit


def _move(images: Tensor, most_turn: float = TURN, most_zoom: float = ZOOM) -> Tensor:
    turn, zoom, shear, x, y = (
        _within(limit, images).flatten() for limit in (most_turn, most_zoom, SHEAR, SHIFT, SHIFT)
    )
    cos, sin = turn.cos() * (1 + zoom), turn.sin() * (1 + zoom)
    matrices = torch.stack([cos, shear - sin, 2 * x, sin, cos, 2 * y], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _brighten(images: Tensor) -> Tensor:
    return images * (1 + _within(BRIGHTNESS, images))


def _degrade(images: Tensor) -> Tensor:
    """Blur, grey noise and brightness, none of which moves a pixel's hue."""
    blurred = (torch.rand(len(images)) < BLURRED_SHARE).nonzero()[:, 0].tolist()
    if blurred:
        soft = functional.avg_pool2d(images[blurred], 3, 1, 1, count_include_pad=False)
        images[blurred] = images[blurred].lerp(soft, _within(1, soft).abs())
    if noisy := (torch.rand(len(images)) < NOISY_SHARE).nonzero()[:, 0].tolist():
        grain = torch.randn(len(noisy), 1, *images.shape[2:]).to(images.device)
        images[noisy] += grain * _within(MOST_NOISE, grain)
    return _brighten(images)


def _recolour(images: Tensor) -> Tensor:
    grey = images.mean(1, keepdim=True)
    images = grey + (images - grey) * (1 + _within(SATURATION, images))
    level = grey.mean((2, 3), keepdim=True)
    return level + (images - level) * (1 + _within(CONTRAST, images))


Steps = Sequence[Callable[[Tensor], Tensor]]
_STEPS: dict[str, Steps] = {
    "geometry": [_move],
    "camera": [_move, _degrade],
    "paper": [_move, _degrade, _recolour],
}


def _augment(steps: Steps, batch: Batch) -> Batch:
    pixels = flips(batch)["pixels"]
    images = pixels.flatten(0, 1).permute(0, 3, 1, 2).float()
    for step in steps:
        images = step(images)
    return batch | {"pixels": images.clamp(0, 255).permute(0, 2, 3, 1).reshape(pixels.shape)}


def keeping_shape(batch: Batch) -> Batch:
    """For classes that differ in shape: any angle, a wide zoom, and brightness."""
    return _augment([partial(_move, most_turn=math.pi, most_zoom=2 * ZOOM), _brighten], batch)


def augmentation(kind: Augmentation) -> Augment | None:
    return None if kind == "none" else flips if kind == "flips" else partial(_augment, _STEPS[kind])
