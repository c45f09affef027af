"""Open a hyperspectral cube: ENVI, a TIFF stack, .mat or .npy."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import UnreadableError
from postharvest.files.cube import Cube, nanometres
from postharvest.files.envi import DATA_SUFFIXES, ascii_text, header_of, read_envi
from postharvest.files.stacks import STACK_SUFFIXES, Stack, read_stack

__all__ = ["CUBE_SUFFIXES", "WAVELENGTH_LISTS", "Cube", "one_path_per_cube", "read_cube", "read_wavelengths"]

CUBE_SUFFIXES = frozenset((".hdr", *DATA_SUFFIXES, *STACK_SUFFIXES))
WAVELENGTH_LISTS = ("wavelengths.txt", "wavelengths_nm.txt", "wavelengths.csv")


def read_cube(path: str | Path) -> Cube:
    """Open a cube. `.values` is (rows, columns, bands), scaled; `.wavelengths` is in nm, or None.

    For ENVI, name the header or the data file. Raw files are memory-mapped; `.tile(rows, columns)` reads a
    part. Raises UnreadableError, naming the cause.
    """
    path = Path(path)
    try:
        if not path.is_file():
            raise UnreadableError(
                f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the name."
            )
        cube = _read_array(path) if path.suffix.lower() in STACK_SUFFIXES else read_envi(path)
        if cube.wavelengths is None:
            return replace(cube, wavelengths=_wavelengths_beside(path, cube.shape[2:]))
    except OSError as error:
        raise UnreadableError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    return cube


def one_path_per_cube(paths: Iterable[Path]) -> list[Path]:
    """Drop each ENVI data file whose header is listed too, so that a folder gives every cube once."""
    paths = list(paths)
    listed = set(paths)
    return [
        path for path in paths if path.suffix.lower() not in DATA_SUFFIXES or header_of(path) not in listed
    ]


def read_wavelengths(path: Path) -> NDArray[np.float64]:
    """Read a text file of wavelengths, in nm or micrometres, with or without a heading."""
    try:
        words = re.findall(r"[^\s,;]+", ascii_text(path))
        first = next((place for place, word in enumerate(words) if word[0] in "0123456789."), 0)
        numbers = np.array([float(word) for word in words[first:]])
    except (OSError, ValueError) as error:
        raise UnreadableError(
            f"Cannot read wavelengths from {path}: {error}. List one number per band."
        ) from error
    return nanometres(numbers, path)


def _wavelengths_beside(path: Path, counts: tuple[int, ...]) -> NDArray[np.float64] | None:
    """The cube's own list, or else a list for the whole folder that has one of these lengths."""
    own = path.with_suffix(".wavelengths.txt")
    if own.is_file():
        return read_wavelengths(own)
    shared = map(path.with_name, WAVELENGTH_LISTS)
    lists = (read_wavelengths(file) for file in shared if file.is_file())
    return next((wavelengths for wavelengths in lists if len(wavelengths) in counts), None)


def _rows(stack: Stack, start: int, stop: int) -> NDArray[Any]:
    return (np.moveaxis(stack.open(), 0, 2) if stack.bands_first else stack.open())[start:stop]


def _read_array(path: Path) -> Cube:
    stack = read_stack(path, dimensions=3)
    array = stack.open()
    if array.ndim != 3:
        raise UnreadableError(
            f"{path} holds an array of shape {array.shape}. A cube has three axes: rows, columns and bands."
        )
    usual, other = (0, 2) if stack.bands_first else (2, 0)
    counts = (array.shape[usual],) if stack.axes_known else (array.shape[usual], array.shape[other])
    wavelengths = (
        _wavelengths_beside(path, counts)
        if stack.wavelengths is None
        else nanometres(stack.wavelengths, path)
    )
    if wavelengths is not None and len(wavelengths) in counts and len(wavelengths) != counts[0]:
        stack = replace(stack, bands_first=not stack.bands_first)
    rows, columns, bands = (np.moveaxis(array, 0, 2) if stack.bands_first else array).shape
    return Cube(
        path, (rows, columns, bands), array.dtype, partial(_rows, stack), wavelengths, ignore=stack.ignore
    )
