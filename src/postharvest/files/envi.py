"""ENVI cubes: a text header beside a raw data file."""

import math
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import UnreadableError
from postharvest.files.cube import Cube, nanometres

DATA_SUFFIXES = (".raw", ".img", ".dat", ".bil", ".bip", ".bsq", ".spec", ".bin", ".cube", ".envi")
_MOST_HEADER_BYTES = 4_000_000

_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
# For each interleave, the file's axes as positions in (rows, columns, bands).
_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_UNITS = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1000, "µm": 1000, "μm": 1000, "micron": 1000}
_UNITS |= {"micrometer": 1000, "micrometre": 1000}
# Each of these changes what the bytes mean, unless all its numbers are the neutral one given here.
_UNSUPPORTED = {
    "file compression": 0,
    "major frame offsets": 0,
    "minor frame offsets": 0,
    "data gain values": 1,
    "data offset values": 0,
    "data reflectance gain values": 1,
    "data reflectance offset values": 0,
}
_LAYOUT_KEYS = ("samples", "lines", "bands", "data type", "interleave", "byte order", "header offset")


@dataclass(frozen=True)
class _Header:
    path: Path
    fields: dict[str, str]

    def refusal(self, problem: str) -> UnreadableError:
        return UnreadableError(f"{self.path}: {problem}")

    def numbers(self, key: str) -> NDArray[np.float64]:
        try:
            return np.array([float(word) for word in re.findall(r"[^\s,{}]+", self.fields.get(key, ""))])
        except ValueError as error:
            raise self.refusal(f"'{key}' must hold numbers ({error}). Correct the header.") from None

    def number(self, key: str) -> float | None:
        numbers = self.numbers(key)
        if len(numbers) > 1:
            raise self.refusal(f"'{key}' must be one number, not {len(numbers)}. Correct the header.")
        return float(numbers[0]) if len(numbers) else None

    def count(self, key: str, default: int | None = None) -> int:
        number = self.number(key)
        if number is None:
            if default is None:
                raise self.refusal(f"the header has no '{key}'. Add it, or export the cube again.")
            return default
        if not number.is_integer() or number < 0:
            raise self.refusal(f"'{key}' is {number:g}, but must be a whole number. Correct the header.")
        return int(number)


def ascii_text(path: Path) -> str:
    """A header or a list of numbers. Only its ASCII is used, so its code page does not matter."""
    if path.stat().st_size > _MOST_HEADER_BYTES:
        raise UnreadableError(f"{path} is over {_MOST_HEADER_BYTES:,} bytes, too long to describe a cube.")
    data = path.read_bytes()
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")


def _parse(path: Path) -> _Header:
    text = ascii_text(path)
    waiting = deque(line for line in map(str.strip, re.split(r"[\r\n]+", text)) if line and line[0] != ";")
    if not waiting or not waiting.popleft().upper().startswith("ENVI"):
        raise UnreadableError(f"{path} does not start with 'ENVI', so it is no ENVI header.")
    header = _Header(path, {})
    while waiting:
        name, equals, value = waiting.popleft().partition("=")
        if not equals:
            continue
        key, parts = " ".join(name.lower().replace("_", " ").split()), [value.strip()]
        if not parts[0] and waiting and waiting[0].startswith("{"):
            parts = [value := waiting.popleft()]
        if parts[0].startswith("{"):
            depth = value.count("{") - value.count("}")
            while depth > 0:
                if not waiting:
                    raise header.refusal(f"the braces of '{key}' never close. The header may be cut short.")
                parts.append(more := waiting.popleft())
                depth += more.count("{") - more.count("}")
        value = " ".join(part.partition(";")[0].strip() for part in parts)
        if key in _LAYOUT_KEYS and header.fields.get(key, value).lower() != value.lower():
            raise header.refusal(f"'{key}' is given twice, as {header.fields[key]} and {value}. Keep one.")
        header.fields[key] = value
    return header


def _beside(path: Path, names: list[str]) -> list[Path]:
    """The files of these names in the same folder. Cameras differ in the case of their suffixes."""
    found: list[Path] = []
    for name in names:
        plain = path.with_name(name)
        spellings = (plain, plain.with_suffix(plain.suffix.upper()), plain.with_name(name.upper()))
        found += [spelling for spelling in spellings if spelling.is_file()][:1]
    return found


def header_of(data_file: Path) -> Path | None:
    return next(iter(_beside(data_file, [f"{data_file.name}.hdr", f"{data_file.stem}.hdr"])), None)


def _data_file(header: Path) -> Path:
    found = _beside(header, [header.stem]) or [
        file
        for file in _beside(header, [header.stem + suffix for suffix in DATA_SUFFIXES])
        if (own := header_of(file)) is None or own.samefile(header)
    ]
    if not found:
        raise UnreadableError(
            f"{header} has no data file beside it. Expected {header.stem}, bare or ending in "
            f"{', '.join(DATA_SUFFIXES)}. Copy both files."
        )
    if len(found) > 1:
        names = " and ".join(file.name for file in found)
        raise UnreadableError(f"{header} could describe {names}. Name the data file instead of the header.")
    return found[0]


def _wavelengths(header: _Header) -> NDArray[np.float64] | None:
    numbers = header.numbers("wavelength")
    unit = header.fields.get("wavelength units", "").strip("{} ").lower().removesuffix("s")
    unit = unit.replace("\ufffd", "µ")  # a micro sign saved in a Windows code page
    if not len(numbers) or unit == "index":
        return None
    if unit not in (*_UNITS, "", "unknown"):
        raise header.refusal(f"wavelength units '{unit}' are not supported. Use nm or micrometres.")
    return nanometres(numbers, header.path, _UNITS.get(unit))


def _refuse_unsupported(header: _Header) -> None:
    for key, neutral in _UNSUPPORTED.items():
        if (header.numbers(key) != neutral).any():
            raise header.refusal(f"'{key}' is not supported. Export the cube as plain ENVI, without it.")
    kind = header.fields.get("file type", "")
    if any(word in kind.lower() for word in ("library", "meta", "tiff", "hdf", "jpeg", "virtual")):
        raise header.refusal(f"file type '{kind}' is not supported. Export the cube as ENVI Standard.")


def _value_type(header: _Header) -> np.dtype[Any]:
    code, order = header.count("data type"), header.count("byte order", 0)
    if code not in _TYPES:
        raise header.refusal(
            f"data type {code} is not supported. Export real numbers: type {', '.join(map(str, _TYPES))}."
        )
    if order > 1:
        raise header.refusal(f"byte order {order} is not supported. It must be 0 or 1.")
    return np.dtype("<>"[order] + _TYPES[code])


@dataclass(frozen=True)
class _RawFile:
    path: Path
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, int, int]
    axes: tuple[int, int, int]

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        # A new map for each call: pages of a map that stayed open would pile up as this process's memory.
        on_disk = tuple(self.shape[axis] for axis in self.axes)
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, on_disk)
        return mapped.transpose(np.argsort(self.axes))[start:stop]


def read_envi(path: Path) -> Cube:
    """Open a cube, given its header or its data file."""
    given_header = path.suffix.lower() == ".hdr"
    header_path = path if given_header else header_of(path)
    if header_path is None:
        raise UnreadableError(
            f"{path} has no header beside it. Expected {path.stem}.hdr or {path.name}.hdr. "
            "A cube is an ENVI pair, a TIFF stack, a .mat or a .npy file."
        )
    header = _parse(header_path)
    _refuse_unsupported(header)
    shape = (header.count("lines"), header.count("samples"), header.count("bands"))
    dtype, offset = _value_type(header), header.count("header offset", 0)
    interleave = header.fields.get("interleave", "bsq" if shape[2] == 1 else "missing").strip("{} ").lower()
    if interleave not in _AXES:
        raise header.refusal(f"the interleave is {interleave}. It must be bsq, bil or bip.")
    data = _data_file(path) if given_header else path
    expected, actual = offset + math.prod(shape) * dtype.itemsize, data.stat().st_size
    if actual != expected:
        raise UnreadableError(
            f"{data} holds {actual} bytes, but {header_path.name} describes {expected} bytes "
            f"({shape[0]} lines x {shape[1]} samples x {shape[2]} bands x {dtype.itemsize} bytes"
            f"{f' + an offset of {offset}' if offset else ''}). Copy the file again, or correct the header."
        )
    scale = header.number("reflectance scale factor")
    if scale is not None and not 1e-30 < scale < 1e30:
        raise header.refusal(f"the reflectance scale factor is {scale:g}. It must be a positive number.")
    usable = header.numbers("bbl")
    if len(usable) not in (0, shape[2]):
        raise header.refusal(f"'bbl' has {len(usable)} entries for {shape[2]} bands. List one per band.")
    return Cube(
        path,
        shape,
        dtype,
        _RawFile(data, dtype, offset, shape, _AXES[interleave]).rows,
        wavelengths=_wavelengths(header),
        bad_bands=tuple(np.flatnonzero(usable == 0).tolist()),
        scale=scale or 1.0,
        ignore=header.number("data ignore value"),
        ceiling=header.number("ceiling"),
    )
