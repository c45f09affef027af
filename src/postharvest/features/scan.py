"""The one path from a cube's file to a model's input: scale, references, bands and missing values."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import UnreadableError
from postharvest.features.bands import Resampling
from postharvest.features.colour import Floats
from postharvest.files.cube import Cube
from postharvest.files.cubes import read_cube

OVERVIEW_SIDE = 48
_MOST_MISSING_BANDS = 0.25


@lru_cache(maxsize=8)
def _mean_line(path: Path, _changed: tuple[int, ...]) -> Floats:
    cube = read_cube(path)
    total, count = np.zeros(cube.shape[1:]), np.zeros(cube.shape[1:])
    for start, stop in cube.strips():
        strip = cube.tile(slice(start, stop))
        known = np.isfinite(strip)
        total += np.where(known, strip, 0).sum(axis=0)
        count += known.sum(axis=0)
    return np.where(count > 0, total / np.maximum(count, 1), np.nan).astype(np.float32)


def reference_line(path: Path, cube: Cube, kind: str) -> Floats:
    """A white or dark reference as [columns, bands]: the mean of its lines, however many it has."""
    reference = read_cube(path)
    if reference.shape[1:] != cube.shape[1:]:
        raise UnreadableError(
            f"The {kind} reference {path} is {reference.size}, but {cube.path.name} is {cube.size}. "
            "Their columns and bands must agree: record the reference with the same camera settings."
        )
    ours, theirs = cube.wavelengths, reference.wavelengths
    if ours is not None and theirs is not None and np.abs(ours - theirs).max() > 1:
        raise UnreadableError(
            f"The {kind} reference {path} has other wavelengths than {cube.path.name}. "
            "Record it with the same camera settings."
        )
    # A header stays the same when its data file is recorded again, so the first line is part of the key.
    return _mean_line(path, (path.stat().st_mtime_ns, hash(reference.stored(0, 1).tobytes())))


@dataclass(frozen=True)
class Calibration:
    """Reflectance is (scene - dark) / (white - dark). Either reference may be missing."""

    white: Floats | None = None
    dark: Floats | None = None

    def gain(self, cube: Cube) -> Floats | None:
        if self.white is None:
            return None
        span = self.white if self.dark is None else self.white - self.dark
        if np.mean(span > 0) < 0.5:
            raise UnreadableError(
                f"The white reference of {cube.path.name} is no brighter than the dark one. They may be "
                "swapped."
            )
        # A dead element of the sensor gives NaN, which its neighbouring bands then fill.
        return np.asarray(1 / np.where(span > 0, span, np.nan), dtype=np.float32)


def _fill_gaps(spectra: Floats) -> Floats:
    """Give each missing value of [pixels, bands] the mean of the nearest known band on each side."""
    known, places = np.isfinite(spectra), np.arange(spectra.shape[1])
    before = np.maximum.accumulate(np.where(known, places, -1), axis=1)
    after = np.minimum.accumulate(np.where(known, places, len(places))[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == len(places), before, after)
    filled = (
        sum(np.take_along_axis(spectra, side.clip(0, len(places) - 1), 1) for side in (before, after)) / 2
    )
    return np.where(known.mean(axis=1, keepdims=True) >= 1 - _MOST_MISSING_BANDS, filled, 0).astype(
        np.float32
    )


def _energy(spectra: Floats) -> Floats:
    return np.asarray(np.vecdot(spectra, spectra))


def has_data(spectra: Floats) -> NDArray[np.bool_]:
    """A `Scan` gives zeros for a pixel without data."""
    return _energy(spectra) > 0


class Scan:
    """A cube as a model sees it. Every method gives finite float32 spectra, on the last axis."""

    def __init__(
        self, cube: Cube, calibration: Calibration | None = None, bands: Resampling | None = None
    ) -> None:
        self.cube, self.calibration = cube, calibration or Calibration()
        self.bands = bands or Resampling.picking(np.arange(cube.shape[2]))
        self.shape = cube.shape[:2]
        self._gain = self.calibration.gain(cube)

    def _convert(self, stored: NDArray[Any], columns: slice | NDArray[Any], fill: bool = True) -> Floats:
        values = self.cube.scaled(stored)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.calibration.dark is not None:
                blanked = _energy(values) == 0
                values -= self.calibration.dark[columns]
                values[blanked] = 0  # software that cuts out the backdrop leaves zeros, which are not counts
            if self._gain is not None:
                values *= self._gain[columns]
            values = self.bands(values)
            if fill and (holed := ~np.isfinite(_energy(values))).any():
                some = values[holed]
                values[holed] = _fill_gaps(np.where(np.abs(some) < 1e15, some, np.nan))
        return values

    def rows(self, start: int, stop: int, step: int = 1) -> Floats:
        """Every `step`th pixel of every `step`th row."""
        return self._convert(self.cube.stored(start, stop)[::step, ::step], slice(None, None, step))

    def pixels(self, rows: NDArray[Any], columns: NDArray[Any], fill: bool = True) -> Floats:
        """The spectra at these places, which are mirrored back in where they lie outside the cube."""
        rows, columns = np.broadcast_arrays(mirrored(rows, self.shape[0]), mirrored(columns, self.shape[1]))
        return self._convert(self.stored_at(rows, columns), columns, fill)

    def stored_at(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
        stored = np.empty((*rows.shape, self.cube.shape[2]), self.cube.dtype)
        for start, stop in self.cube.strips():
            if (inside := (rows >= start) & (rows < stop)).any():
                stored[inside] = self.cube.stored(start, stop)[rows[inside] - start, columns[inside]]
        return stored

    def overview_places(self) -> tuple[NDArray[Any], ...]:
        """The rows and columns of an even grid that reaches all four edges."""
        lines = [
            np.linspace(0, side - 1, min(side, OVERVIEW_SIDE)).round().astype(np.intp) for side in self.shape
        ]
        return tuple(np.meshgrid(*lines, indexing="ij"))

    def overview(self, fill: bool = True) -> Floats:
        rows, columns = self.overview_places()
        return self.pixels(rows, columns, fill)

    def resized(self, side: int) -> Floats:
        """A square, in which each pixel is the mean of those that it replaces."""
        if self.shape == (side, side):
            return self.rows(0, side)
        tops, lefts = (np.arange(side + 1) * length // side for length in self.shape)
        widths = np.maximum(np.diff(lefts), 1).astype(np.float32)[:, None]
        square = np.empty((side, side, len(self.bands.below)), np.float32)
        for index, top in enumerate(tops[:-1]):
            line = self.rows(top, max(tops[index + 1], top + 1)).mean(axis=0)
            square[index] = np.add.reduceat(line, lefts[:-1], axis=0) / widths
        return square


def mirrored(places: NDArray[Any], length: int) -> NDArray[Any]:
    period = max(2 * length - 2, 1)
    return np.asarray(np.minimum(places % period, -places % period))
