"""The one path from a photo file to a model's input, shared by training, prediction and the station."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from postharvest.errors import UnreadableError
from postharvest.features.colour import Floats, Mask
from postharvest.features.colour_card import CARD_SEARCH_SIDE, find_card
from postharvest.features.extended import EXTENDED_NAMES, extended_features
from postharvest.features.masks import MaskMethod, bounding_box, find_mask, interior
from postharvest.features.paper import PAPER_NAMES, paper_features
from postharvest.features.quality import QUALITY_SIDE, measure_quality
from postharvest.files.photos import Pixels, decode_photo, fit_size, photo_name, resize
from postharvest.model.arrays import Array
from postharvest.parallel import spread

Source = Path | bytes | None

WORKING_SIDE = 384
"""Masks and features are made with the photo's longer side at this size, whatever the camera's."""

# With twice the pixels to average, the result no longer depends on how the decoder reduced them.
_DECODED_SIDE = 2 * WORKING_SIDE
_WORKING_BLUR = 1 / 24  # the variance of that averaging, in working pixels
_CROP_MARGIN = 0.04
_PHOTOS_JUDGED = 40
_PHOTOS_WORTH_PROCESSES = 250


class PhotoRecipe(BaseModel):
    """What a model needs from each photo. It is stored in the model file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mask: MaskMethod = "auto"
    colour_card: bool = False
    features: Literal["none", "paper", "extended"] = "paper"
    pixels: int | None = Field(default=None, ge=8, le=4096)
    """The side of the square that the photo is stretched to, for a network."""
    crop: bool = False
    """Whether that square shows the mask's box instead of the whole frame."""

    @property
    def feature_names(self) -> list[str]:
        return list({"none": (), "paper": PAPER_NAMES, "extended": EXTENDED_NAMES}[self.features])

    @property
    def needs_mask(self) -> bool:
        return self.features != "none" or self.colour_card or (self.crop and self.mask != "none")


class PreparedPhoto(NamedTuple):
    features: Floats
    pixels: Pixels | None
    quality: Floats


class PreparedRows(NamedTuple):
    arrays: dict[str, Array]
    """`features`, `quality` and `pixels` of the readable rows, as [rows, views, ...]."""
    errors: dict[int, UnreadableError]
    """Those of the other rows, by row."""


class MaskedPhoto(NamedTuple):
    rgb: Pixels
    """The photo at the working size."""
    mask: Mask
    detailed: Pixels
    """The photo as decoded, for crops."""
    full_size: tuple[int, int]


def prepare_photo(source: Path | bytes, recipe: PhotoRecipe) -> PreparedPhoto:
    """Do the work that the recipe needs and no more. Raises UnreadableError."""
    if recipe.needs_mask:
        return measure_photo(mask_photo(source, recipe), recipe)
    side = recipe.pixels or QUALITY_SIDE
    rgb = decode_photo(source, shortest=max(side, QUALITY_SIDE)).rgb
    square = resize(rgb, (side, side))
    quality = measure_quality(square if side == QUALITY_SIDE else rgb)
    return PreparedPhoto(np.empty(0, np.float32), square if recipe.pixels else None, quality)


def mask_photo(source: Path | bytes, recipe: PhotoRecipe) -> MaskedPhoto:
    """The first half of `prepare_photo`, for callers that also show the mask."""
    longest = CARD_SEARCH_SIDE if recipe.colour_card else _DECODED_SIDE
    detailed, full_size = decode_photo(source, longest=longest, shortest=recipe.pixels or 0)
    card = find_card(detailed, photo_name(source)) if recipe.colour_card else None
    if card:
        detailed = card.correct(detailed)
    rgb = _to_working_size(detailed, full_size)
    mask = find_mask(rgb, recipe.mask, hidden=card.region(rgb.shape) if card else None)
    return MaskedPhoto(rgb, mask, detailed, full_size)


def _to_working_size(rgb: Pixels, full_size: tuple[int, int]) -> Pixels:
    """Shrinking blurs by an amount that depends on the size decoded. Top that up to a fixed amount."""
    pixel = WORKING_SIDE / max(rgb.shape[:2])
    averagings = 2 if max(full_size) > max(rgb.shape[:2]) else 1
    missing = _WORKING_BLUR / pixel**2 - averagings / 12  # a variance, in decoded pixels
    if missing > 0.01:
        kernel = np.array([missing / 2, 1 - missing, missing / 2], np.float32)
        rgb = np.asarray(cv2.sepFilter2D(rgb, -1, kernel, kernel))
    return resize(rgb, fit_size(full_size, WORKING_SIDE))


def measure_photo(photo: MaskedPhoto, recipe: PhotoRecipe) -> PreparedPhoto:
    """The second half of `prepare_photo`. With an empty mask it measures the whole frame."""
    inner = interior(photo.mask)
    box = bounding_box(inner)
    if recipe.features == "extended":
        features = extended_features(photo.rgb[box], inner[box], WORKING_SIDE)
    elif recipe.features == "paper":
        features = paper_features(photo.rgb[box], inner[box])
    else:
        features = np.empty(0, np.float32)
    pixels = None
    if recipe.pixels:
        shown = photo.detailed[crop_box(photo)] if recipe.crop else photo.detailed
        pixels = resize(shown, (recipe.pixels, recipe.pixels))
    shrunk = photo.rgb if photo.rgb.size < photo.detailed.size else photo.detailed
    return PreparedPhoto(
        features, pixels, measure_quality(shrunk, None if recipe.mask == "none" else photo.mask)
    )


def crop_box(photo: MaskedPhoto) -> tuple[slice, slice]:
    """The rows and columns of `photo.detailed` that hold the leaf and a small margin."""
    spans = []
    for axis, span in enumerate(bounding_box(interior(photo.mask))):
        scale = photo.detailed.shape[axis] / photo.mask.shape[axis]
        margin = 1 + _CROP_MARGIN * (span.stop - span.start)
        spans.append(slice(max(0, int((span.start - margin) * scale)), int((span.stop + margin) * scale) + 1))
    return spans[0], spans[1]


def prepare_rows(
    rows: Sequence[Sequence[Source]], views: Sequence[str], prepare: Callable[[Path | bytes], PreparedPhoto]
) -> PreparedRows:
    cells = [(source, view) for row in rows for source, view in zip(row, views, strict=True)]
    photos = list(spread(partial(_prepare_cell, prepare), cells, "Reading photos"))
    readable: list[list[PreparedPhoto]] = []
    errors: dict[int, UnreadableError] = {}
    for index in range(len(rows)):
        row = photos[index * len(views) : (index + 1) * len(views)]
        if failed := [photo for photo in row if isinstance(photo, UnreadableError)]:
            errors[index] = failed[0]
        else:
            readable.append([photo for photo in row if isinstance(photo, PreparedPhoto)])
    arrays = {
        name: np.array([[getattr(photo, name) for photo in row] for row in readable])
        for name in ("features", "quality", "pixels")
        if readable and getattr(readable[0][0], name) is not None
    }
    return PreparedRows(arrays, errors)


def _prepare_cell(
    prepare: Callable[[Path | bytes], PreparedPhoto], cell: tuple[Source, str]
) -> PreparedPhoto | UnreadableError:
    source, view = cell
    try:
        return UnreadableError(f"no photo is named under '{view}'") if source is None else prepare(source)
    except UnreadableError as error:
        return UnreadableError(str(error))  # without the traceback, which holds the photo


def worth_processes(recipe: PhotoRecipe, photos: int) -> bool:
    """Outlining a leaf takes many small steps, which threads cannot overlap; processes are slow to start."""
    return recipe.needs_mask and recipe.mask == "auto" and photos >= _PHOTOS_WORTH_PROCESSES


def has_plain_backdrop(sources: Sequence[Path | bytes]) -> bool:
    """Whether nearly all of these photos show a leaf on a plain backdrop. If not, use mask "none"."""
    shares = []
    for index in np.unique(np.linspace(0, len(sources) - 1, min(len(sources), _PHOTOS_JUDGED), dtype=int)):
        try:
            shares.append(mask_photo(sources[index], PhotoRecipe()).mask.mean())
        except UnreadableError:
            continue
    return bool(shares) and bool(np.mean([0 < share < 1 for share in shares]) >= 0.8)
