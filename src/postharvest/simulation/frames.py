"""Simulated barn camera frames: hanging leaves that yellow, wilt and dry under a lamp, in steam."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from postharvest.errors import InputError
from postharvest.features.colour import Floats
from postharvest.files.results import write_table
from postharvest.progress import track

# Ramp plus hold of each stage in a ten-stage flue cure.
STAGE_HOURS = np.array([10, 22, 12, 14, 10, 16.5, 11, 16, 10, 23])
# The leaf at the start of each stage and at the end of the last. From stage 7 on little changes but the
# midrib, so those stages look alike, as they do in a barn.
YELLOW = (0.03, 0.15, 0.70, 0.80, 0.90, 0.96, 0.99, 1.0, 1.0, 1.0, 1.0)
DRYNESS = (0.0, 0.04, 0.17, 0.27, 0.38, 0.52, 0.72, 0.83, 0.90, 0.95, 1.0)
HAZE = (0.14, 0.16, 0.14, 0.11, 0.08, 0.05, 0.03, 0.02, 0.01, 0.0, 0.0)

GREEN, LEMON, ORANGE = np.array([[72, 122, 46], [208, 190, 66], [196, 138, 44]], np.float32)
FRESH_RIB, DRY_RIB = np.array([[176, 200, 128], [104, 62, 36]], np.float32)
GAP, STEAM = np.array([[26, 20, 12], [205, 205, 200]], np.float32)


@dataclass(frozen=True)
class Scene:
    """What stays the same through one cure. Leaves are listed back to front."""

    leaves: Floats  # x, top, length, half width, lean, phase of its folds
    shade: Floats
    head_start: Floats  # how far each leaf is ahead of the others
    blotches: Floats
    creases: Floats
    lamp: Floats
    midrib_lead: float  # a midrib darkens from outside, so its colour only roughly tells how dry it is


def _noise(rng: np.random.Generator, cells: tuple[int, int], size: tuple[int, int]) -> Floats:
    coarse = rng.standard_normal(cells[::-1], dtype=np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


@lru_cache(maxsize=8)
def _scene(seed: int, size: tuple[int, int]) -> Scene:
    rng = np.random.default_rng(seed)
    rows = []
    for top, count in ((0.25, 11), (-0.5, 11), (-0.05, 8), (-0.3, 6)):
        for x in rng.permutation(np.linspace(-0.02, 1.02, count)):
            place = [x + rng.normal(0, 0.025), top + rng.normal(0, 0.08)]
            shape = [rng.uniform(1, 1.25), rng.uniform(0.085, 0.125), rng.normal(0, 0.05), rng.uniform(0, 6)]
            rows.append(place + shape)
    x, y = np.meshgrid(np.linspace(0, 1, size[0]), np.linspace(0, 1, size[1]))
    falloff = 1.08 - 0.6 * ((x - rng.normal(0.5, 0.1)) ** 2 + (y - rng.normal(0.4, 0.1)) ** 2)
    return Scene(
        leaves=np.array(rows, np.float32),
        shade=(np.linspace(0.62, 1, len(rows)) * rng.normal(1, 0.04, len(rows))).astype(np.float32),
        head_start=rng.normal(0, 1, len(rows)).astype(np.float32),
        blotches=_noise(rng, (22, 14), size),
        creases=_noise(rng, (70, 24), size),
        lamp=(falloff[..., None] * rng.normal(1, 0.025, 3)).astype(np.float32),
        midrib_lead=float(rng.normal(0, 0.035)),
    )


def _hang_leaves(scene: Scene, dryness: float) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Per pixel: the leaf seen (-1 for none), the place across it (-1 to 1) and down it (0 to 1)."""
    height, width = scene.blotches.shape
    which = np.full((height, width), -1, np.intp)
    across, along = np.zeros((2, height, width), np.float32)
    xs = np.linspace(0, 1, width, dtype=np.float32)
    ys = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    curl = min(max((dryness - 0.25) / 0.55, 0.0), 1.0)
    for index, (x, top, length, half_width, lean, phase) in enumerate(scene.leaves):
        down = np.clip((ys - top) / (length * (1 - 0.1 * curl)), 0, 1)
        outline = np.abs(np.sin(np.pi * down**0.85)) ** 0.7 * (1 + 0.1 * curl * np.sin(34 * down + phase))
        reach = half_width * (1 - 0.12 * dryness - 0.27 * curl) * outline + 1e-6
        middle = x + lean * down + 0.05 * curl * np.sin(phase) * down**6  # the tip hooks
        left, right = np.searchsorted(xs, [(middle - reach).min(), (middle + reach).max()])
        offset = (xs[left:right] - middle) / reach
        inside = np.abs(offset) < 1
        np.copyto(which[:, left:right], index, where=inside)
        np.copyto(across[:, left:right], offset, where=inside)
        np.copyto(along[:, left:right], down, where=inside)
    return which, across, along


def _mix(start: Floats, end: Floats, share: ArrayLike) -> Floats:
    return np.asarray(start + (end - start) * np.clip(share, 0, 1, dtype=np.float32)[..., None])


def draw_frame(
    yellow: float,
    dryness: float,
    light: float = 1.0,
    steam: float = 0.0,
    *,
    scene: int = 0,
    seed: int = 0,
    size: tuple[int, int] = (320, 240),
) -> NDArray[np.uint8]:
    """One RGB frame, `size` being its width and height.

    `yellow` is the share of the blade that has turned, and `dryness` the share of the water that has gone:
    the blade is dry at 0.85 and the midrib at 1. `light` is 1 under the lamp and near 0 with it off. `steam`
    is up to 0.15 in a humid barn, and hides the leaves from 0.6. `scene` picks how the leaves hang and the
    lamp's tint, so keep it for a whole cure; `seed` picks this frame's noise.
    """
    fixed, rng = _scene(scene, size), np.random.default_rng([scene, seed])
    which, across, along = _hang_leaves(fixed, dryness)
    side, ahead = np.abs(across), fixed.head_start[which]
    veins = np.exp(-((np.sin(np.pi * (11 * along - 1.6 * side)) / 0.2) ** 2)) * (1 - 0.6 * side)
    midrib = np.exp(-((across / (0.13 - 0.08 * along)) ** 2))

    # Tips and edges turn first, and the blade along the veins last.
    earliness = 2.2 * along + 0.9 * side - 0.5 * veins + 0.22 * fixed.blotches + 0.25 * ahead
    turned_from = float(np.quantile(earliness[::4, ::4], 1 - min(max(yellow, 0.0), 1.0)))
    turned = 0.5 + (earliness - turned_from) * 0.9 + 0.3 * (yellow - 0.5)
    dried = (dryness - 0.42 + 0.14 * (along + side - 1) + 0.03 * ahead) / 0.4
    colour = _mix(GREEN, _mix(LEMON, ORANGE, dried), turned)
    colour = _mix(colour, _mix(FRESH_RIB, DRY_RIB, (dryness - 0.6 + 0.02 * ahead) / 0.25), 0.45 * veins)
    rib_dried = (dryness - 0.86 + fixed.midrib_lead + 0.08 * (along - 0.5) + 0.01 * ahead) / 0.14
    colour = _mix(colour, _mix(FRESH_RIB, DRY_RIB, rib_dried), 0.9 * midrib)

    wilt = min(dryness / 0.8, 1.0)
    folds = np.sin(5 * across + 3 * along + fixed.leaves[which, 5]) * (0.03 + 0.12 * wilt)
    shade = fixed.shade[which] * (1 - 0.35 * side**4 + folds + fixed.creases * (0.012 + 0.06 * wilt**2))
    frame = colour * shade[..., None]
    frame[which < 0] = GAP
    frame = np.asarray(cv2.GaussianBlur(frame, (0, 0), size[0] / 320 * (0.55 + 5 * steam**2)), np.float32)
    frame = _mix(frame, STEAM, steam * (1 + 0.12 * _noise(rng, (4, 3), size))) * fixed.lamp * light
    frame += 2 * rng.standard_normal((*which.shape, 1), dtype=np.float32)
    return np.asarray(frame.clip(0, 255), np.uint8)


def _spells(
    rng: np.random.Generator, hours: NDArray[np.float64], count: int, until: float
) -> NDArray[np.bool_]:
    """Which frames fall in one of `count` spells of an hour or two."""
    starts = rng.uniform(2, until, (count, 1))
    return np.asarray(((hours >= starts) & (hours < starts + rng.uniform(0.5, 2.5, (count, 1)))).any(axis=0))


def simulate(folder: Path, seed: int = 0, *, cures: int = 8, minutes: int = 60, width: int = 320) -> Path:
    """Time-lapses of cures through the ten stages, with differing pace, light and steam.

    Writes a folder of frames per cure, `frames.csv` with every frame's stage, and `starts.csv` with the time
    at which each stage began. Now and then the lamp is off, steam hides the leaves or frames are lost.

    Parameters
    ----------
    cures
        How many cures, each of about 150 hours.
    minutes
        The time between frames.
    width
        A frame's width in pixels.
    """
    if cures < 1 or not 1 <= minutes <= 600 or width < 32:
        raise InputError("--cures must be 1 or more, --minutes from 1 to 600 and --width 32 or more.")
    rows, starts = [], []
    for number in track(range(1, cures + 1), "Drawing cures"):
        rng = np.random.default_rng([seed, number])
        cure, scene = f"cure{1000 * seed + number:02d}", int(rng.integers(2**31))
        (folder / cure).mkdir(parents=True, exist_ok=True)
        loaded = datetime(2025, 7, 1, 8) + timedelta(days=8 * (number - 1))
        lengths = STAGE_HOURS * rng.lognormal(0.02, 0.12) * rng.lognormal(0, 0.18, len(STAGE_HOURS))
        edges = np.round(np.append(0, lengths.cumsum()) * 60) / 60
        starts += [(cure, i + 1, loaded + timedelta(hours=hour)) for i, hour in enumerate(edges[:-1])]

        hours = np.arange(0, edges[-1], minutes / 60)
        hours = hours[~_spells(rng, hours, 2, edges[-1])]
        # A curer calls each stage a little before or after the leaf shows its sign.
        signs = np.arange(len(edges)) + np.pad(rng.normal(0, 0.12, len(edges) - 2), 1)
        progress = np.interp(hours, edges, signs)
        yellow, dryness, steam = (np.interp(progress, range(len(edges)), y) for y in (YELLOW, DRYNESS, HAZE))
        steam = steam * rng.uniform(0.3, 1.2) * rng.uniform(0.7, 1.3, len(hours))
        steam[_spells(rng, hours, 2, edges[5])] = rng.uniform(0.7, 0.9)
        daylight = 0.04 * np.sin(2 * np.pi * hours / 24)
        light = rng.uniform(0.85, 1.1) * (1 + daylight + rng.normal(0, 0.015, len(hours)))
        light[_spells(rng, hours, 2, edges[-1])] = 0.04

        for i, hour in enumerate(hours):
            taken = loaded + timedelta(minutes=round(hour * 60))
            photo = f"{cure}/{taken:%Y%m%d_%H%M%S}.jpg"
            state = (float(values[i]) for values in (yellow, dryness, light, steam))
            frame = draw_frame(*state, scene=scene, seed=i, size=(width, width * 3 // 4))
            Image.fromarray(frame).save(folder / photo, quality=88)
            rows.append((cure, taken, round(hour, 3), photo, int(np.searchsorted(edges, hour, "right"))))
    write_table(pd.DataFrame(starts, columns=["cure", "stage", "start"]), folder / "starts.csv")
    table = pd.DataFrame(rows, columns=["cure", "time", "hour", "photo", "stage"]).assign(simulated="yes")
    write_table(table, folder / "frames.csv")
    return folder / "frames.csv"
