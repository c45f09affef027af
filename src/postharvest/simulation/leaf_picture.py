"""Draw one cigar leaf hanging before a white board, from the front or the back."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from postharvest.features.colour import Floats, Mask
from postharvest.files.photos import Pixels

# The blade's colour at each point of a cure: 0 is fresh, and each whole number ends one of the five periods.
_COLOUR_AT = (0.0, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
_BLADE = np.array(
    [
        [62, 118, 50],
        [104, 138, 52],
        [156, 156, 54],
        [188, 156, 56],
        [164, 114, 48],
        [136, 86, 44],
        [116, 72, 42],
        [100, 64, 42],
    ]
)
_STEPS = 256
_PALETTE = np.stack(
    [np.interp(np.linspace(0, 5, _STEPS), _COLOUR_AT, channel) for channel in _BLADE.T], axis=1
).astype(np.float32)
_FRESH_RIB, _DRY_RIB, _BLOOM = np.array([[176, 198, 128], [78, 48, 32], [176, 178, 150]], np.float32)


@dataclass(frozen=True)
class Leaf:
    colouring: float
    """0 to 5, through the five periods."""
    dryness: float
    """0 (fresh) to 1: shrinks and wrinkles the blade, and dulls its gloss."""
    size: float = 1.0
    seed: int = 0
    """Fixes the outline and the blotches, which both sides share."""


def draw_leaf(
    leaf: Leaf, *, back: bool = False, light: tuple[float, float, float] = (1, 1, 1), height: int = 384
) -> tuple[Pixels, Mask]:
    """The photo and the true mask. `light` scales red, green and blue."""
    rng = np.random.default_rng(leaf.seed)
    size = (height * 2 // 3, height)
    x, y = _grid(size)
    length = 0.84 * leaf.size * (1 - 0.1 * leaf.dryness)
    along = (y - 0.07) / length
    bend = rng.normal(0, 0.03) * along + rng.normal(0, 0.012 + 0.02 * leaf.dryness) * np.sin(4 * along)
    across = (x - bend).astype(np.float32)
    half_width = _half_width(np.clip(along, 0, 1), across, leaf, rng)
    rib_width = (
        (0.011 - 0.005 * leaf.dryness**3) * np.clip(1.05 - along, 0, 1) * (along > -0.04) * (along < 1)
    )
    reach = np.abs(across)
    cover = np.clip((np.maximum(half_width, rib_width) - reach) * height, 0, 1).astype(np.float32)

    # Side veins leave the midrib at a slant. The margin and tip colour first, the veins last.
    phase = (along - 1.1 * reach + 0.04 * (across > 0)) * rng.uniform(8, 10)
    between_veins = np.abs(phase - np.floor(phase) - 0.5).astype(np.float32) * 2
    ahead = 0.3 * reach / (half_width + 0.02) + 0.35 * along - 0.2 * between_veins**2 - 0.22
    local = leaf.colouring + min(1.0, 0.3 + leaf.colouring) * (ahead + 0.16 * _noise(rng, 10, 14, size))
    colour = _PALETTE.take(np.clip(local * (_STEPS / 5), 0, _STEPS - 1).astype(np.intp), axis=0)
    if back:
        colour += 0.2 * (_BLOOM - colour)
    vein = np.clip((between_veins - 0.9) * 10, 0, 1) * (0.6 if back else 0.35) * (1 - 0.5 * leaf.dryness)
    ribs = np.maximum(vein, np.clip((rib_width * (1.2 if back else 0.9) - reach) * height, 0, 1))
    rib_colour = _FRESH_RIB + (_DRY_RIB - _FRESH_RIB) * np.clip((leaf.colouring - 2) / 2.8, 0, 1)
    colour += ribs[..., None].astype(np.float32) * (rib_colour.astype(np.float32) - colour)

    folds, wrinkles, grain = _noise(rng, 16, 5, size), _noise(rng, 60, 40, size), _noise(rng, 170, 250, size)
    relief = (0.035 + 0.07 * leaf.dryness) * folds + (0.012 + 0.06 * leaf.dryness) * wrinkles + 0.015 * grain
    colour *= (1.03 + relief - 0.07 * between_veins**2)[..., None]
    if not back:
        colour += (18 * (1 - leaf.dryness) * np.clip(folds - 0.6, 0, 2))[..., None]

    if back:
        colour, cover = colour[:, ::-1], cover[:, ::-1]
    shadow = cv2.blur(np.roll(cover, (height // 70, height // 50), axis=(0, 1)), (height // 20 + 1,) * 2)
    board = (236 * (1 - 0.3 * shadow))[..., None]
    lamp = (1 - 0.25 * (x * x + (y - 0.4) ** 2))[..., None] * np.array(light, np.float32)
    picture = (board + cover[..., None] * (colour - board)) * lamp
    return np.clip(picture, 0, 255).astype(np.uint8), cover > 0.5


def _half_width(along: Floats, across: Floats, leaf: Leaf, rng: np.random.Generator) -> Floats:
    widest = 0.23 * leaf.size * rng.uniform(0.88, 1.1) * (1 - 0.5 * leaf.dryness)
    profile = np.maximum(np.sin(np.pi * along**0.85), 0) ** 0.85
    left, right = (
        1
        + (0.015 + 0.05 * leaf.dryness)
        * (np.sin(rng.uniform(16, 24) * along + start) + np.sin(41 * along - start) / 2)
        for start in rng.uniform(0, 6, 2)
    )
    return np.asarray(np.where(across < 0, widest * profile * left, widest * profile * right), np.float32)


def _noise(rng: np.random.Generator, columns: int, rows: int, size: tuple[int, int]) -> Floats:
    return np.asarray(
        cv2.resize(rng.standard_normal((rows, columns), np.float32), size, interpolation=cv2.INTER_CUBIC)
    )


@lru_cache(maxsize=4)
def _grid(size: tuple[int, int]) -> tuple[Floats, Floats]:
    """A row of x from the centre and a column of y from the top, in units of the height."""
    width, height = size
    x = (np.arange(width, dtype=np.float32) - width / 2) / height
    return x[None, :], (np.arange(height) / height).astype(np.float32)[:, None]
