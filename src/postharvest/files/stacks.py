"""Arrays in .npy, TIFF and MATLAB files, whose axes and wavelengths no header describes."""

import math
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import UnreadableError
from postharvest.files.npy import map_npy

# A compressed file is unpacked whole, so its size is checked before any of it is.
MOST_UNPACKED_BYTES = 2_000_000_000
ALWAYS_ALLOWED_BYTES = 400_000_000
MOST_EXPANSION = 100

_WAVELENGTH_NAMES = re.compile(r"wave_?lengths?(_?(nm|um))?|wl|wvl|lambda|bands?_?cent(er|re)s", re.I)
_MATLAB_COMPRESSED = 15
_MATLAB_BYTES = {"double": 8, "single": 4, "logical": 1}
_MATLAB_BYTES |= {f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)}


@dataclass(frozen=True)
class Stack:
    open: Callable[[], NDArray[Any]]
    """The array: a new memory map at each call where the format allows one."""
    bands_first: bool = False
    axes_known: bool = False
    wavelengths: NDArray[Any] | None = None
    ignore: float | None = None


def _in_memory(array: NDArray[Any]) -> Stack:
    array.flags.writeable = False
    return Stack(partial(np.asarray, array))


def _check_unpacked(path: Path, unpacked: int) -> None:
    packed = path.stat().st_size
    if unpacked > min(MOST_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, packed * MOST_EXPANSION)):
        raise UnreadableError(
            f"{path} ({packed:,} bytes) would unpack to {unpacked:,} bytes. The limit is "
            f"{MOST_UNPACKED_BYTES:,}, and {MOST_EXPANSION} times the file's size above "
            f"{ALWAYS_ALLOWED_BYTES:,}. Save it as ENVI or .npy, which are read in parts."
        )


def _read_npy(path: Path, dimensions: int) -> Stack:
    return Stack(partial(map_npy, path))


def _read_tiff(path: Path, dimensions: int) -> Stack:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        # Pages written one by one each count as a series of their own.
        paged = len(file.series) > 1 and len(series.shape) == 2
        layers = [layer for layer in file.series if layer.shape == series.shape] if paged else [series]
        if len(layers) == 1 and series.dataoffset is not None:
            kind = series.dtype.newbyteorder(file.byteorder)
            stack = Stack(partial(np.memmap, path, kind, "r", series.dataoffset, series.shape))
        else:
            tile = max(math.prod(layer.keyframe.chunks) * layer.dtype.itemsize for layer in layers)
            _check_unpacked(path, max(series.nbytes * len(layers), tile))  # a tile may overhang its page
            if any(part is None for layer in layers for part in layer):
                raise ValueError("some pages are missing")
            arrays = [layer.asarray() for layer in layers]
            stack = _in_memory(np.stack(arrays) if len(layers) > 1 else arrays[0])
        no_data = page.tags.valueof("GDAL_NODATA")
        return replace(
            stack,
            bands_first=not series.axes.endswith("S"),
            axes_known=paged or "Q" not in series.axes,
            ignore=None if no_data is None else float(no_data),
        )


def _choose_variables(
    path: Path, variables: dict[str, tuple[tuple[int, ...], int]], dimensions: int
) -> tuple[str, str | None]:
    """The names of the array and of its wavelengths, from each variable's shape and bytes per value."""
    fitting = [name for name, (shape, _) in variables.items() if len(shape) == dimensions and min(shape) > 1]
    fitting = fitting or [name for name, (shape, _) in variables.items() if len(shape) == dimensions]
    if len(fitting) != 1:
        found = ", ".join(f"{name} {shape}" for name, (shape, _) in variables.items()) or "no numeric array"
        raise UnreadableError(
            f"{path} must hold exactly one {dimensions}-D array, outside any struct or cell; it holds "
            f"{found}. Save that variable alone."
        )
    listed = next((name for name in variables if _WAVELENGTH_NAMES.fullmatch(name)), None)
    read = [variables[name] for name in (fitting[0], listed) if name]
    _check_unpacked(path, sum(math.prod(shape) * size for shape, size in read))
    return fitting[0], listed


def _packed_sizes(file: BinaryIO) -> Iterator[int]:
    """What each compressed variable of a version 5 to 7 file unpacks to, whatever shape it claims."""
    order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
    while order and len(tag := file.read(8)) == 8:
        kind, length = struct.unpack(f"{order}II", tag)
        end = file.tell() + length
        if kind == _MATLAB_COMPRESSED:
            yield struct.unpack(f"{order}II", zlib.decompressobj().decompress(file.read(4096), 8))[1]
        file.seek(end)


def _read_mat(path: Path, dimensions: int) -> Stack:
    import h5py

    if h5py.is_hdf5(path):  # version 7.3, which stores its axes in reverse
        with h5py.File(path, "r") as file:
            items = {
                name: file[name]
                for name in file
                if file.get(name, getlink=True, getclass=True) is h5py.HardLink
            }
            variables = {
                name: (item.shape[::-1], item.dtype.itemsize)
                for name, item in items.items()
                if isinstance(item, h5py.Dataset) and item.dtype.kind in "uif"
                if not (item.external or item.is_virtual)
            }
            name, listed = _choose_variables(path, variables, dimensions)
            read = {key: file[key] for key in (name, listed) if key}
            for item in read.values():  # a chunk may overhang its array
                _check_unpacked(path, math.prod(item.chunks or ()) * item.dtype.itemsize)
            arrays = {key: item[()].T for key, item in read.items()}
    else:
        from scipy.io import loadmat, whosmat

        with path.open("rb") as file:
            _check_unpacked(path, max(_packed_sizes(file), default=0))
            variables = {
                name: (shape, _MATLAB_BYTES[kind])
                for name, shape, kind in whosmat(file)
                if kind in _MATLAB_BYTES
            }
            name, listed = _choose_variables(path, variables, dimensions)
            arrays = loadmat(file, variable_names=[key for key in (name, listed) if key])
    return replace(_in_memory(arrays[name]), wavelengths=arrays[listed] if listed else None)


_READERS = {".npy": _read_npy, ".tif": _read_tiff, ".tiff": _read_tiff, ".mat": _read_mat}
STACK_SUFFIXES = tuple(_READERS)


def read_stack(path: Path, dimensions: int) -> Stack:
    """Open the file's array. `dimensions` picks the variable in a .mat file: 3 for a cube, 2 for a mask."""
    try:
        stack = _READERS[path.suffix.lower()](path, dimensions)
        stack.open()  # a file cut short fails here, not midway through a run
    except UnreadableError:
        raise
    except MemoryError as error:
        raise UnreadableError(
            f"{path} does not fit in the free memory. Save it as ENVI or .npy, which are read in parts."
        ) from error
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise UnreadableError(
            f"{path} cannot be read as a {path.suffix} array ({error}). It may be damaged or cut short: "
            "copy or save it again."
        ) from error
    return stack
