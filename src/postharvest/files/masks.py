"""Label masks: one whole number, or one colour, for each class."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from postharvest.errors import InputError, UnreadableError
from postharvest.files.cubes import CUBE_SUFFIXES, Cube, read_cube
from postharvest.files.stacks import STACK_SUFFIXES, read_stack
from postharvest.files.text import decode_text

_PICTURE_SUFFIXES = (".png", ".bmp", ".gif", ".jpg", ".jpeg")
MASK_SUFFIXES = CUBE_SUFFIXES | set(_PICTURE_SUFFIXES)
MOST_CLASSES = 100
NO_VALUE = -1
"""What NaN and negative numbers in a mask become."""
_COLOUR = 1 << 24  # added to 0xRRGGBB, so that no colour is taken for a number


def value_name(value: int) -> str:
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def _colour_values(rgb: NDArray[Any]) -> NDArray[Any]:
    red, green, blue = np.moveaxis(rgb.astype(np.int32), -1, 0)
    return np.asarray(
        np.where((red == green) & (green == blue), red, _COLOUR + (red << 16) + (green << 8) + blue)
    )


def parse_value(text: str) -> int:
    if re.fullmatch("#[0-9a-fA-F]{6}", text):
        return int(_colour_values(np.array(list(bytes.fromhex(text[1:])))))
    return int(text)


def parse_legend(text: str, source: str) -> dict[int, str]:
    """Class names from text such as `0=background,1=healthy,#ff0000=rot`, or the same on separate lines."""
    legend = {}
    for entry in filter(None, map(str.strip, re.split(r"[,，;\r\n]", text))):
        match = re.fullmatch(r"(\d{1,7}|#[0-9a-fA-F]{6})\s*[=:：\s]\s*([^=\s].*)", entry)
        if match is None or parse_value(match[1]) in legend:
            raise InputError(f"{source}: cannot use '{entry}'. Name each value once, as in 1=healthy,2=rot.")
        legend[parse_value(match[1])] = match[2]
    return legend


def read_legend(path: Path) -> dict[int, str]:
    """A text file of `value=name` lines."""
    return parse_legend(decode_text(str(path), path.read_bytes()), str(path))


def _check_size(path: Path, shape: tuple[int, ...], cube: Cube) -> None:
    if shape != cube.shape[:2]:
        raise UnreadableError(
            f"The mask {path} is {' x '.join(map(str, shape))} (rows x columns), but its cube "
            f"{cube.path.name} is {cube.shape[0]} x {cube.shape[1]}. Draw the mask on an image of the "
            "cube's own size."
        )


def _read_picture(path: Path, cube: Cube) -> NDArray[Any]:
    try:
        # Not any format: Pillow hands PostScript to another program, whatever the file is called.
        with Image.open(path, formats=("PNG", "BMP", "GIF", "JPEG", "TIFF")) as picture:
            _check_size(path, picture.size[::-1], cube)
            return np.asarray(picture.convert("RGBA") if len(picture.getbands()) > 1 else picture)
    except UnreadableError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableError(f"Cannot read the mask {path}: {error}. Save it as a PNG.") from error


def read_mask(path: Path, cube: Cube) -> NDArray[np.int32]:
    """The value of each of the cube's pixels. `value_name` shows one as the user would type it."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UnreadableError(f"The mask {path} does not exist. Check the name.")
    if suffix in _PICTURE_SUFFIXES:
        values = _read_picture(path, cube)
    else:
        values = read_stack(path, dimensions=2).open() if suffix in STACK_SUFFIXES else read_cube(path).values
    coloured = values.ndim == 3 and values.shape[2] in (3, 4) and values.dtype == np.uint8
    _check_size(path, values.shape[:2] if coloured or values.shape[2:] == (1,) else values.shape, cube)
    if coloured:
        values = _colour_values(values[..., :3]) * (values[..., 3] > 0 if values.shape[2] == 4 else 1)
    values = values.reshape(cube.shape[:2])
    found = np.unique(values)
    if values.dtype.kind not in "buif" or len(found) > MOST_CLASSES or (found[found > 0] % 1).any():
        raise UnreadableError(
            f"The mask {path} holds {len(found)} different values. It needs one whole number or one colour "
            f"per class, {MOST_CLASSES} at most. Save it as a PNG, drawn with a hard pencil: JPEG and soft "
            "edges blur it."
        )
    return np.where((values >= 0) & (values < 2**31), values, np.int32(NO_VALUE)).astype(np.int32)
