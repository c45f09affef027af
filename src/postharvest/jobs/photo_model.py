"""Run a moisture or stage model over photos, in batches, with a flag on each doubtful row."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from postharvest.errors import InputError, UnreadableError
from postharvest.files.photos import PHOTO_SUFFIXES
from postharvest.files.sheets import Sheet
from postharvest.jobs.photos import PhotoRecipe, PreparedPhoto, prepare_photo
from postharvest.model.arrays import Array
from postharvest.model.columns import encode_columns
from postharvest.model.doubts import find_doubts
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag, unreadable
from postharvest.parallel import cores, spread, spread_in_runs

Source = Path | bytes | None
RECALIBRATED = "recalibrated_"  # prefix of the doubt arrays that describe the recalibration photos
# On a CPU, a network is hardly faster in batches, and takes twice the memory.
_BATCH_WITH_PIXELS, _BATCH_WITHOUT = 1, 32
_PHOTOS_WORTH_PROCESSES = 500
_ROWS_PER_PROCESS_TASK = 256


class PhotoSettings(BaseModel):
    """Stored under `settings["photo"]`."""

    recipe: PhotoRecipe
    steps: list[str]
    """The graphs, in the order in which they run."""


@dataclass
class PhotoOutputs:
    output: Array
    """[rows, 1] in the target's units, or [rows, classes] logits; NaN where a photo could not be read."""
    flags: list[list[Flag]]
    kept: dict[str, Array] = field(default_factory=dict)
    """The inputs and outputs asked for by name, where the model has them; zero in unread rows."""

    @property
    def read(self) -> Array:
        return np.asarray(np.isfinite(self.output).all(axis=1))


def feature_labels(views: Sequence[str], recipe: PhotoRecipe) -> list[str]:
    """The name of each column of the `features` input."""
    return [f"{view} {name}" for view in views for name in recipe.feature_names]


def photo_paths(sheet: Sheet, views: Sequence[str]) -> list[tuple[Path | None, ...]]:
    """Each row's photos. A model of one view takes a sheet's only photo column, whatever its name."""
    if len(views) == 1 and not sheet.has(views[0]) and len(found := sheet.file_columns(PHOTO_SUFFIXES)) == 1:
        views = found
    return list(zip(*(sheet.paths(view) for view in views), strict=True))


def worth_processes(recipe: PhotoRecipe, photos: int) -> bool:
    """Features take many small numpy steps, which threads cannot overlap; processes are slow to start."""
    return recipe.features != "none" and photos >= _PHOTOS_WORTH_PROCESSES


def prepare_rows(
    rows: Sequence[Sequence[Source]], views: Sequence[str], prepare: Callable[[Path | bytes], PreparedPhoto]
) -> tuple[dict[str, Array], dict[int, UnreadableError]]:
    """`features`, `quality` and `pixels` of the readable rows, as [rows, views, ...]; others' errors."""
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
    return arrays, errors


def _prepare_cell(
    prepare: Callable[[Path | bytes], PreparedPhoto], cell: tuple[Source, str]
) -> PreparedPhoto | UnreadableError:
    source, view = cell
    try:
        return UnreadableError(f"no photo is named under '{view}'") if source is None else prepare(source)
    except UnreadableError as error:
        return UnreadableError(str(error))  # without the traceback, which holds the photo


def run_steps(file: ModelFile, steps: Sequence[str], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Run the graphs on prepared rows. Without an `embedding` from them, the features serve as one."""
    features = inputs["features"].reshape(len(inputs["features"]), -1)
    values = file.run_chain(steps, {**inputs, "features": features})
    if "output" not in values:
        raise InputError("The model file is damaged: its graphs give no output. Copy it again.")
    if features.size:
        values.setdefault("embedding", features)
    return values


def _doubts(file: ModelFile, values: Mapping[str, Array]) -> list[list[Flag]]:
    evidence = (values["quality"], values.get("embedding"), file.manifest.views)
    flags = find_doubts(file.arrays, *evidence)
    later = {
        key.removeprefix(RECALIBRATED): array for key, array in file.arrays.items() if RECALIBRATED in key
    }
    if not later:
        return flags
    # Photos like those that the model was recalibrated on are no longer unfamiliar.
    return [
        [flag for flag in row if flag.kind != "unfamiliar" or any(other.kind == flag.kind for other in again)]
        for row, again in zip(flags, find_doubts(later, *evidence), strict=True)
    ]


def _read_batch(
    file: ModelFile,
    settings: PhotoSettings,
    keep: Collection[str],
    batch: tuple[Sequence[Sequence[Source]], Array],
) -> tuple[Array, dict[str, Array], list[list[Flag]]]:
    sources, columns = batch
    inputs, errors = prepare_rows(
        sources, file.manifest.views, partial(prepare_photo, recipe=settings.recipe)
    )
    flags = [[unreadable(errors[row])] if row in errors else [] for row in range(len(sources))]
    rows = np.array([row for row in range(len(sources)) if row not in errors], dtype=np.int64)
    if not len(rows):
        return rows, {}, flags
    values = run_steps(file, settings.steps, inputs | {"columns": columns[rows]})
    for row, doubts in zip(rows, _doubts(file, values), strict=True):
        flags[row] = doubts
    # Copies, since onnxruntime's outputs hold on to its memory pool.
    return rows, {name: values[name].copy() for name in ("output", *keep) if name in values}, flags


def read_photos(
    file: ModelFile,
    sources: Sequence[Sequence[Source]],
    columns: Array | None = None,
    keep: Collection[str] = (),
) -> PhotoOutputs:
    """Read rows of photos, one per view. Without `columns`, each `--use` column gets its usual value.

    `keep` may name `pixels`, `features`, `quality`, `columns`, `embedding`, `heat` or any other output.
    """
    manifest = file.manifest
    settings = manifest.part("photo", PhotoSettings)
    if columns is None:
        usual = np.array([value for column in manifest.inputs for value in column.usual], dtype=np.float32)
        columns = np.tile(usual, (len(sources), 1))
    size = min(
        _BATCH_WITH_PIXELS if settings.recipe.pixels else _BATCH_WITHOUT, len(sources) // (4 * cores()) + 1
    )
    starts = range(0, len(sources), size)
    batches = [(sources[start : start + size], columns[start : start + size]) for start in starts]
    outputs = PhotoOutputs(np.full((len(sources), len(manifest.targets[0].classes) or 1), np.nan), [])
    read = partial(_read_batch, file, settings, keep)
    # A season of frames is read on small machines, where a copy of the model per core costs too much memory.
    if manifest.job != "stage" and worth_processes(settings.recipe, len(sources) * len(manifest.views)):
        results = spread_in_runs(read, batches, "Reading photos", _ROWS_PER_PROCESS_TASK // size)
    else:
        results = spread(read, batches, "Reading photos")
    for start, (rows, values, flags) in zip(starts, results, strict=True):
        outputs.flags += flags
        for name, array in values.items():
            if name != "output" and name not in outputs.kept:
                outputs.kept[name] = np.zeros((len(sources), *array.shape[1:]), array.dtype)
            (outputs.output if name == "output" else outputs.kept[name])[start + rows] = array
    return outputs


def read_rows(file: ModelFile, sheet: Sheet, keep: Collection[str] = ()) -> PhotoOutputs:
    """Read a sheet's photos and `--use` columns. The target column is never touched."""
    columns, column_flags = encode_columns(sheet, file.manifest.inputs)
    outputs = read_photos(file, photo_paths(sheet, file.manifest.views), columns, keep)
    for flags, more in zip(outputs.flags, column_flags, strict=True):
        flags += more
    return outputs
