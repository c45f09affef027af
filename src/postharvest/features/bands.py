"""Bring a cube's bands to a model's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from postharvest.errors import UnreadableError
from postharvest.files.cube import Cube

_SAME_NM = 0.02
# Plant pigments and water absorb in features some tens of nanometres wide; a longer gap could hide one.
_LONGEST_GAP_NM = 25.0
_LONGEST_GAP_STEPS = 3


class OtherBandsError(UnreadableError):
    """The cube is sound, but its bands cannot stand in for the model's."""


class Bands(BaseModel):
    """The bands that a model reads."""

    positions: list[NonNegativeInt] = Field(min_length=1)
    """Where they are among the training camera's bands, counted from 0."""
    camera_bands: int
    wavelengths: list[FiniteFloat] | None = None
    step: FiniteFloat = 0.0
    """The usual nanometres between the training camera's bands."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, chosen: NDArray[Any]) -> "Bands":
        wavelengths = self.wavelengths and [self.wavelengths[index] for index in chosen]
        positions = [self.positions[index] for index in chosen]
        return self.model_copy(update={"positions": positions, "wavelengths": wavelengths})

    def axis(self) -> NDArray[Any]:
        """Wavelengths, or band numbers from 1 where there are none."""
        return np.array(self.wavelengths) if self.wavelengths else np.array(self.positions) + 1


def camera_bands(count: int, wavelengths: NDArray[Any] | None) -> Bands:
    if wavelengths is None:
        return Bands(positions=list(range(count)), camera_bands=count)
    step = float(np.median(np.diff(np.sort(wavelengths)))) if count > 1 else 0.0
    return Bands(
        positions=list(range(count)), camera_bands=count, wavelengths=wavelengths.tolist(), step=step
    )


@dataclass(frozen=True)
class Resampling:
    """Each wanted band is `share` of the way from band `below` to band `above`."""

    below: NDArray[np.intp]
    above: NDArray[np.intp]
    share: NDArray[np.float32]

    @classmethod
    def picking(cls, bands: NDArray[Any]) -> "Resampling":
        return cls(bands, bands, np.zeros(len(bands), np.float32))

    def __call__(self, spectra: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.share.any():
            below = spectra.take(self.below, axis=-1)
            return np.asarray(below + self.share * (spectra.take(self.above, axis=-1) - below))
        unchanged = np.array_equal(self.below, np.arange(spectra.shape[-1]))
        return spectra if unchanged else spectra.take(self.below, axis=-1)


def _by_position(cube: Cube, bands: Bands) -> Resampling:
    count = cube.shape[2]
    if count not in (bands.camera_bands, len(bands)):
        counts = " or ".join(map(str, sorted({bands.camera_bands, len(bands)})))
        lacking = "the model's training cubes state" if bands.wavelengths is None else "it states"
        raise OtherBandsError(
            f"{cube.path} has {count} bands where {counts} are expected, and {lacking} no wavelengths to "
            "match them by. Export it with the same bands, or list the wavelengths in <cube "
            "name>.wavelengths.txt."
        )
    positions = np.array(bands.positions) if count == bands.camera_bands else np.arange(count)
    if bad := sorted(set(cube.bad_bands) & set(positions.tolist())):
        raise OtherBandsError(
            f"{cube.path} marks band {bad[0] + 1} as bad, and the model needs it. Scan again."
        )
    return Resampling.picking(positions)


def match_bands(cube: Cube, bands: Bands) -> Resampling:
    """Interpolate between the cube's good bands, in whatever order it stores them. Never extrapolate."""
    if cube.wavelengths is None or bands.wavelengths is None:
        return _by_position(cube, bands)
    wanted, positions = np.array(bands.wavelengths), np.array(bands.positions)
    same_camera = cube.shape[2] == bands.camera_bands and not np.isin(positions, cube.bad_bands).any()
    if same_camera and np.abs(cube.wavelengths[positions] - wanted).max() < _SAME_NM:
        return Resampling.picking(positions)  # even where two detectors share a wavelength
    good = np.delete(np.arange(cube.shape[2]), cube.bad_bands)
    if not len(good):
        raise OtherBandsError(f"{cube.path} marks every band as bad. Correct 'bbl' in its header.")
    good = good[np.argsort(cube.wavelengths[good], kind="stable")]
    have = cube.wavelengths[good]
    above = np.searchsorted(have, wanted).clip(0, len(have) - 1)
    below = np.where(wanted > have[-1], above, (above - 1).clip(0))
    gap = have[above] - have[below]
    nearest = np.where(have[above] - wanted < wanted - have[below], above, below)
    miss = np.abs(have[nearest] - wanted)
    between = (gap > 0) & (gap <= max(_LONGEST_GAP_NM, _LONGEST_GAP_STEPS * bands.step)) & (miss >= _SAME_NM)
    if (uncovered := ~between & (miss > max(bands.step / 2, 1.0))).any():
        lost = wanted[uncovered]
        raise OtherBandsError(
            f"{cube.path} has {len(have)} usable bands from {have[0]:g} to {have[-1]:g} nm, and the model "
            f"reads {wanted.min():g} to {wanted.max():g} nm. {len(lost)} of the model's bands, from "
            f"{lost.min():g} to {lost.max():g} nm, are not covered. Use the same camera, or train a model "
            "on cubes like this one."
        )
    share = np.where(between, (wanted - have[below]) / np.maximum(gap, _SAME_NM), 0).astype(np.float32)
    return Resampling(good[np.where(between, below, nearest)], good[np.where(between, above, nearest)], share)
