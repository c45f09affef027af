"""Decode each training photo once, however many folds, methods or restarts ask for it."""

import hashlib
import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from postharvest import __version__
from postharvest.errors import UnreadableError
from postharvest.files.npy import load_npy
from postharvest.jobs.photos import PhotoRecipe, PreparedPhoto, prepare_photo, prepare_rows, worth_processes
from postharvest.model.arrays import Array
from postharvest.parallel import spread

_BATCH = 16


def _prepare_cached(folder: Path, recipe: PhotoRecipe, source: Path | bytes) -> PreparedPhoto:
    if isinstance(source, bytes) or not source.is_file():
        return prepare_photo(source, recipe)
    state = source.stat()
    key = f"{source.absolute()} {state.st_size} {state.st_mtime_ns} {recipe!r} {__version__}"
    path = folder / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]
    try:
        with path.open("rb") as cached:
            features, quality = load_npy(cached), load_npy(cached)
            return PreparedPhoto(
                features=features, quality=quality, pixels=load_npy(cached) if recipe.pixels else None
            )
    except (OSError, ValueError, EOFError):  # not cached yet, or cut short by a power failure
        photo = prepare_photo(source, recipe)
    draft = path.with_suffix(f".{secrets.token_hex(4)}")
    folder.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as file:
        for array in (photo.features, photo.quality, photo.pixels):
            if array is not None:
                np.save(file, array)
    draft.replace(path)
    return photo


def load_photos(
    paths: Sequence[Sequence[Path | None]], views: Sequence[str], recipe: PhotoRecipe, work_dir: Path | None
) -> tuple[dict[str, Array], dict[int, UnreadableError]]:
    """As `prepare_rows`, for a whole training set."""
    prepare = (
        partial(_prepare_cached, work_dir.absolute() / "photos", recipe)
        if work_dir
        else partial(prepare_photo, recipe=recipe)
    )
    starts = range(0, len(paths), _BATCH)
    batches = [paths[start : start + _BATCH] for start in starts]
    arrays: dict[str, Array] = {}
    errors: dict[int, UnreadableError] = {}
    results = spread(
        partial(prepare_rows, views=views, prepare=prepare),
        batches,
        "Reading photos",
        processes=worth_processes(recipe, len(paths) * len(views)),
    )
    for start, (batch, failed) in zip(starts, results, strict=True):
        for name, array in batch.items():
            if name not in arrays:
                arrays[name] = np.empty((len(paths), *array.shape[1:]), array.dtype)
            arrays[name][start - len(errors) :][: len(array)] = array
        errors |= {start + row: error for row, error in failed.items()}
    return {name: array[: len(paths) - len(errors)] for name, array in arrays.items()}, errors
