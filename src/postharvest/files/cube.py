"""A hyperspectral cube, whatever file it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import UnreadableError

MOST_BANDS = 10_000
MOST_SIDE = 200_000
STRIP_VALUES = 4_000_000
# No camera's last band lies below this many nanometres, so smaller numbers are micrometres.
_LONGEST_MICROMETRES = 30


@dataclass(frozen=True, eq=False)
class Cube:
    """Rows by columns by bands. Nothing is read until `values`, `tile` or `stored` asks for it."""

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    stored: Callable[[int, int], NDArray[Any]]
    """Rows `start` to `stop` as the file holds them. A memory map is let go with the array."""
    wavelengths: NDArray[np.float64] | None = None
    """Nanometres, in the file's order."""
    bad_bands: tuple[int, ...] = ()
    """Indices of the bands that the header marks as bad. `values` keeps them; models leave them out."""
    scale: float = 1.0
    """Stored numbers are divided by this."""
    ignore: float | None = None
    """The stored number that means no data."""
    ceiling: float | None = None
    """The stored number at which the sensor saturates, if the header states one."""

    def __post_init__(self) -> None:
        rows, columns, bands = self.shape
        if self.dtype.kind not in "uif":
            raise UnreadableError(
                f"{self.path} holds {self.dtype.name} values. Save the cube as whole or decimal numbers."
            )
        if min(self.shape) < 1 or bands > MOST_BANDS or max(rows, columns) > MOST_SIDE:
            raise UnreadableError(
                f"{self.path} is {self.size}. A cube has 1 to {MOST_SIDE:,} rows and columns, "
                f"and 1 to {MOST_BANDS:,} bands. Check how it was saved."
            )
        if self.wavelengths is not None and len(self.wavelengths) != bands:
            raise UnreadableError(
                f"{self.path} has {bands} bands but {len(self.wavelengths)} wavelengths. List one per band."
            )

    @property
    def size(self) -> str:
        return "{} rows x {} columns x {} bands".format(*self.shape)

    @cached_property
    def values(self) -> NDArray[Any]:
        """The whole cube, scaled. With no scale factor or ignore value it is the stored array, unread."""
        return self.stored(0, self.shape[0]) if self.scale == 1 and self.ignore is None else self.tile()

    def tile(self, rows: slice = slice(None), columns: slice = slice(None)) -> NDArray[np.float32]:
        """Read a part as scaled float32, with NaN for the ignore value."""
        wanted = range(*rows.indices(self.shape[0]))
        if not wanted:
            return np.empty((0, *self.shape[1:]), np.float32)[:, columns]
        first, last = sorted((wanted[0], wanted[-1]))
        return self.scaled(self.stored(first, last + 1)[:: wanted.step, columns])

    def scaled(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """A float32 copy of some stored values."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.array(stored, dtype=np.float32, order="C")
            if self.ignore is not None:
                values[stored == self.ignore] = np.nan
            if self.scale != 1:
                values /= np.float32(self.scale)
        return values

    def strips(self, step: int = 1) -> Iterator[tuple[int, int]]:
        """Row ranges that cover the cube, each a multiple of `step` high and small enough for memory."""
        rows, columns, bands = self.shape
        height = step * max(1, STRIP_VALUES // (columns * bands))
        return ((start, min(start + height, rows)) for start in range(0, rows, height))


def nanometres(numbers: NDArray[Any], source: Path, factor: float | None = None) -> NDArray[np.float64]:
    """Wavelengths in nm. Without a stated unit, their size tells nanometres from micrometres."""
    wavelengths = np.asarray(numbers, dtype=np.float64).ravel()
    if not (wavelengths.size and np.isfinite(wavelengths).all() and (wavelengths > 0).all()):
        raise UnreadableError(f"{source} lists wavelengths that are not positive numbers. Correct the list.")
    if factor is None:
        factor = 1000 if wavelengths.max() < _LONGEST_MICROMETRES else 1
    return np.round(wavelengths * factor, 6)
