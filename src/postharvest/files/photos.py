"""Read a photo as upright 8-bit sRGB, decoding no more of it than is needed."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from postharvest.errors import InputError, UnreadableError, needs_extra

Pixels = NDArray[np.uint8]

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif"}
)
MAX_PIXELS = 260_000_000
# No camera packs this many pixels into a byte; a file that does could exhaust memory while it looks small.
MAX_PIXELS_PER_BYTE = 200
ALWAYS_READ_PIXELS = 50_000_000

# Pillow's own limit is under a phone's 200 megapixels, and what it warns of is refused or harmless here.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")
# glibc returns freed memory to the system until it has seen a block this large freed. Taking it back
# for each photo costs a tenth of the time. The block is never touched, so it uses no memory.
np.empty(16 * 2**20, np.uint8)

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    struct.error,
)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Decoded(NamedTuple):
    rgb: Pixels
    full_size: tuple[int, int]
    """Width and height of the upright photo before any reduction."""


def read_photo(source: Path | bytes, longest: int | None = None) -> Pixels:
    """The upright photo as RGB, shrunk if its longer side is over `longest`. Transparent parts are white."""
    if longest is None:
        return decode_photo(source).rgb
    rgb, size = decode_photo(source, longest=longest)
    return resize(rgb, fit_size(size, longest)) if max(size) > longest else rgb


def decode_photo(source: Path | bytes, *, longest: int = 0, shortest: int = 0) -> Decoded:
    """Decode at the cheapest size whose sides are at least these; with neither given, at full size."""
    with opened_photo(source) as (image, file):
        scale = max(longest / max(image.size), shortest / min(image.size)) or 1.0
        is_jpeg = image.format in ("JPEG", "MPO")
        full_size = image.size
        if is_jpeg:
            _require_jpeg_end(file)
            image.draft(None, fit_size(full_size, round(max(full_size) * scale)))
        image.load()
        if is_jpeg:
            _require_last_rows(image)
        else:
            full_size = image.size  # a TIFF turns itself upright as it loads
        orientation, profile = _orientation(image), image.info.get("icc_profile")
        image = _eight_bit(image)
        if (factor := int(max(image.size) / (max(full_size) * scale))) > 1:
            image = image.reduce(factor)
        image = _to_srgb(image, profile)
        if orientation in _UPRIGHT:
            image = image.transpose(_UPRIGHT[orientation])
            full_size = (full_size[1], full_size[0]) if orientation >= 5 else full_size
        return Decoded(np.asarray(image), full_size)


def photo_time(path: Path) -> datetime | None:
    """When the photo was taken by the camera's clock; None if it does not say or cannot be read."""
    try:
        with opened_photo(path) as (image, _):
            exif = image.getexif()
            taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
            text = str(taken or exif.get(ExifTags.Base.DateTime))
            return datetime.strptime(text.strip("\0 ")[:19].replace("-", ":"), "%Y:%m:%d %H:%M:%S")
    except UnreadableError:
        return None


def photo_name(source: Path | bytes) -> str:
    return "The photo" if isinstance(source, bytes) else str(source)


def fit_size(size: tuple[int, int], longest: int) -> tuple[int, int]:
    """The width and height in the same proportion, with this longer side."""
    scale = longest / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize(rgb: Pixels, size: tuple[int, int]) -> Pixels:
    """Resample to a width and height: averaging when it shrinks, so that fine texture cannot alias."""
    height, width = rgb.shape[:2]
    if (width, height) == size:
        return rgb
    if width <= size[0] and height <= size[1]:
        return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC))
    if width < size[0] or height < size[1]:  # OpenCV averages only when neither side grows
        return resize(resize(rgb, (min(width, size[0]), min(height, size[1]))), size)
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))


@contextmanager
def opened_photo(source: Path | bytes) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    """Open by content, not by suffix. Whatever goes wrong in the block becomes an UnreadableError."""
    name = photo_name(source)
    too_large = f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels. Save a smaller copy."
    try:
        file = io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")  # noqa: SIM115
    except FileNotFoundError as error:
        raise UnreadableError(f"{name} does not exist. Check its name and folder.") from error
    except (OSError, ValueError) as error:
        raise UnreadableError(f"{name} cannot be opened: {getattr(error, 'strerror', error)}.") from error
    try:
        with file:
            start, length = file.read(12), file.seek(0, io.SEEK_END)
            if not length:
                raise InputError("it is empty. Copy it from the camera again.")
            image = Image.open(file, formats=_formats_for(start))
            pixels = image.width * image.height
            if pixels > MAX_PIXELS:
                raise Image.DecompressionBombError
            if pixels > max(ALWAYS_READ_PIXELS, MAX_PIXELS_PER_BYTE * length):
                raise InputError(
                    f"{length:,} bytes would expand to {pixels // 10**6} megapixels, which no photo does. "
                    f"Save a copy under {ALWAYS_READ_PIXELS // 10**6} megapixels."
                )
            yield image, file
    except Image.DecompressionBombError as error:
        raise UnreadableError(too_large) from error
    except InputError as error:
        raise UnreadableError(f"{name} cannot be read: {error}") from error
    except UnidentifiedImageError as error:
        raise UnreadableError(
            f"{name} is damaged, or is not an 8- or 16-bit JPEG, PNG, TIFF, BMP, WebP or HEIC photo. "
            "Save it again in one of these formats."
        ) from error
    except _DECODER_ERRORS as error:
        raise UnreadableError(f"{name} is damaged or cut short. Copy it from the camera again.") from error


def _formats_for(start: bytes) -> tuple[str, ...]:
    if start[4:8] != b"ftyp" or start[8:12] not in _HEIC_BRANDS:
        return _FORMATS
    with needs_extra("heic"):
        from pillow_heif import register_heif_opener
    register_heif_opener()
    return ("HEIF",)


def _require_jpeg_end(file: IO[bytes]) -> None:
    """An interrupted copy can leave a file of the full length that ends in zeros, which decode silently."""
    position = file.tell()
    length = file.seek(0, io.SEEK_END)
    file.seek(max(position, length - 256))
    if b"\xff\xd9" not in file.read():
        file.seek(position)
        if b"\xff\xd9" not in file.read():  # phones append video and notes after the end marker
            raise EOFError
    file.seek(position)


def _require_last_rows(image: Image.Image) -> None:
    """Where a JPEG's data ends early, the decoder fills the rest with exactly mid-grey."""
    darkest = 127 if image.mode == "CMYK" else 128  # Pillow inverts the inks
    rows = (np.asarray(image.crop((0, row, image.width, row + 1))) for row in (0, image.height - 1))
    first, last = ((row >= darkest) & (row <= 128) for row in rows)
    if last.all() and first.mean() < 0.5:
        raise EOFError


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DECODER_ERRORS:  # broken EXIF does not spoil the pixels
        return 1


def _eight_bit(image: Image.Image) -> Image.Image:
    """An L, RGB or CMYK image, with anything transparent laid on white."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 1 if image.mode == "F" and values.max() <= 1 else 255 if image.mode == "F" else 65535
        return Image.fromarray(np.rint(np.clip(values * (255 / white), 0, 255)).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        flat = Image.new("RGB", image.size, "white")
        flat.paste(image, mask=image)
        return flat
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _to_srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _srgb_transform(profile, image.mode) if isinstance(profile, bytes) and profile else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where the profile is sRGB already, or is broken or meant for another kind of image."""
    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(embedded).startswith("sRGB IEC61966"):
            return None
        return ImageCms.buildTransform(
            embedded,
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.NOCACHE,  # lets threads share the transform
        )
    except (OSError, ImageCms.PyCMSError):
        return None
