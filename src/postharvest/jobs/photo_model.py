"""Run a moisture or stage model over photos, in batches, with a flag on each doubtful row."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from postharvest.errors import InputError
from postharvest.files.photos import PHOTO_SUFFIXES
from postharvest.files.sheets import Sheet
from postharvest.jobs.photos import (
    PhotoRecipe,
    PreparedRows,
    Source,
    prepare_photo,
    prepare_rows,
    worth_processes,
)
from postharvest.model.arrays import Array
from postharvest.model.columns import encode_columns
from postharvest.model.doubts import find_doubts
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag, unreadable
from postharvest.model.memory import release_freed_memory
from postharvest.parallel import cores, in_processes, spread

RECALIBRATED = "recalibrated_"  # prefix of the doubt arrays that describe the recalibration photos
_BATCH_WITHOUT_NETWORK = 16  # on a CPU, a network is hardly faster in batches, and takes twice the memory
_LONG_RUN = 1000  # rows whose tracking and table need room; after fewer, the next call may reuse the memory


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


class _BatchOutputs(NamedTuple):
    rows: list[int]
    """Those that could be read, counted from the batch's start."""
    values: dict[str, Array]
    flags: list[list[Flag]]


@dataclass(frozen=True)
class _Reader:
    file: ModelFile
    settings: PhotoSettings
    sources: Sequence[Sequence[Source]]
    columns: Array
    keep: Collection[str]

    def read_all(self) -> Iterator[tuple[int, _BatchOutputs]]:
        """Each batch, with its first row. Threads run the graphs, so all cores share one copy of them."""
        manifest, recipe, count = self.file.manifest, self.settings.recipe, len(self.sources)
        size = 1 if recipe.pixels else min(_BATCH_WITHOUT_NETWORK, count // (4 * cores()) + 1)
        starts = range(0, count, size)
        prepare = partial(prepare_rows, views=manifest.views, prepare=partial(prepare_photo, recipe=recipe))
        # Time-lapses are read on small boxes too, which cannot spare 100 MB for each process.
        apart = worth_processes(recipe, count * len(manifest.views)) and manifest.job != "stage"
        with in_processes(prepare) if apart else nullcontext(prepare) as prepare_batch:
            batches = spread(partial(self._read, prepare_batch, size), starts, "Reading photos")
            yield from zip(starts, batches, strict=True)
        if count >= _LONG_RUN:
            release_freed_memory()

    def _read(
        self, prepare: Callable[[Sequence[Sequence[Source]]], PreparedRows], size: int, start: int
    ) -> _BatchOutputs:
        sources, columns = self.sources[start : start + size], self.columns[start : start + size]
        inputs, errors = prepare(sources)
        flags = [[unreadable(errors[row])] if row in errors else [] for row in range(len(sources))]
        if not (rows := [row for row in range(len(sources)) if row not in errors]):
            return _BatchOutputs(rows, {}, flags)
        values = run_steps(self.file, self.settings.steps, inputs | {"columns": columns[rows]})
        for row, doubts in zip(rows, _doubts(self.file, values), strict=True):
            flags[row] = doubts
        # Copies, since onnxruntime's outputs can hold on to its memory pool.
        kept = {name: values[name].copy() for name in ("output", *self.keep) if name in values}
        return _BatchOutputs(rows, kept, flags)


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
    if columns is None:
        usual = np.array([value for column in manifest.inputs for value in column.usual], dtype=np.float32)
        columns = np.tile(usual, (len(sources), 1))
    reader = _Reader(file, manifest.part("photo", PhotoSettings), sources, columns, keep)
    outputs = PhotoOutputs(np.full((len(sources), len(manifest.targets[0].classes) or 1), np.nan), [])
    for start, (rows, values, flags) in reader.read_all():
        outputs.flags += flags
        for name, array in values.items():
            if name != "output" and name not in outputs.kept:
                outputs.kept[name] = np.zeros((len(sources), *array.shape[1:]), array.dtype)
            (outputs.output if name == "output" else outputs.kept[name])[start:][rows] = array
    return outputs


def read_rows(file: ModelFile, sheet: Sheet, keep: Collection[str] = ()) -> PhotoOutputs:
    """Read a sheet's photos and `--use` columns. The target column is never touched."""
    columns, column_flags = encode_columns(sheet, file.manifest.inputs)
    outputs = read_photos(file, photo_paths(sheet, file.manifest.views), columns, keep)
    for flags, more in zip(outputs.flags, column_flags, strict=True):
        flags += more
    return outputs
