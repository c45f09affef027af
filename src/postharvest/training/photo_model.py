"""The steps that moisture and stage training share: load the photos, fit a method, check and pack it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from postharvest.errors import InputError
from postharvest.files.photos import PHOTO_SUFFIXES
from postharvest.files.sheets import Sheet
from postharvest.jobs.photo_model import PhotoSettings, photo_paths, run_steps
from postharvest.jobs.photos import PhotoRecipe, has_plain_backdrop
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.clock import clock_inputs, clock_name
from postharvest.model.columns import encode_columns, read_clock
from postharvest.model.doubts import find_doubts, fit_doubts
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag, unreadable
from postharvest.model.manifest import Job, Target
from postharvest.parallel import spread
from postharvest.reports.page import Section
from postharvest.training.clock import fit_clock
from postharvest.training.options.common import PhotoOptions
from postharvest.training.photo_cache import load_photos
from postharvest.training.samples import Fitted, Looks, PhotoSamples
from postharvest.training.trained import check_export, require_variation, start_manifest, training_groups

_MOST_EMBEDDED_ROWS = 600


@dataclass
class PhotoFit:
    """A checked model, still without its interval or calibration."""

    file: ModelFile
    samples: PhotoSamples
    rows: Array
    """Where the samples are in the sheet."""
    held_out: Array
    """Per sample, as `Fitted.held_out`."""
    baselines: dict[str, Array]
    """Per sample: the clock alone, held out."""
    flags: list[list[Flag]]
    """Per row of the sheet."""
    notes: list[str]
    sections: list[Section]
    looks: Looks | None
    """Per sample."""

    def by_sheet_row(self, values: Array) -> Array:
        """Per-sample values laid out over the sheet's rows, with NaN in those left out."""
        full = np.full((len(self.flags), *values.shape[1:]), np.nan)
        full[self.rows] = values
        return full


def photo_views(sheet: Sheet, options: PhotoOptions) -> list[str]:
    views = [sheet.column(view) for view in options.views] or sheet.file_columns(PHOTO_SUFFIXES)
    if not views:
        raise InputError(f"{sheet.name} has no column of photo names, such as leaf01.jpg. Add one.")
    if len(views) > 2:
        raise InputError(f"{sheet.name} has photos in {', '.join(views)}. Pick one or two with --views.")
    return views


def _choose_recipe(
    wanted: PhotoRecipe, options: PhotoOptions, paths: list[tuple[Path | None, ...]]
) -> PhotoRecipe:
    mask = options.mask or wanted.mask
    if (
        options.mask is None
        and mask == "auto"
        and not has_plain_backdrop([row[0] for row in paths if row[0]])
    ):
        mask = "none"
    return wanted.model_copy(update={"mask": mask, "colour_card": options.colour_card})


def _embed(file: ModelFile, steps: list[str], inputs: dict[str, Array]) -> Array | None:
    return run_steps(file, steps, inputs).get("embedding")


def _learn_doubts(file: ModelFile, fitted: Fitted, samples: PhotoSamples, seed: int) -> None:
    rows, embedding = np.arange(len(samples)), fitted.embedding
    if embedding is None:
        if samples.pixels is not None:
            rows = np.sort(np.random.default_rng(seed).permutation(rows)[:_MOST_EMBEDDED_ROWS])
        batches = [samples.graph_inputs(part) for part in np.array_split(rows, len(rows) // 16 + 1)]
        found = spread(partial(_embed, file, list(fitted.graphs)), batches, "Describing the photos")
        parts = [part for part in found if part is not None]
        embedding = np.concatenate(parts) if parts else None
    file.arrays |= fit_doubts(samples.quality[rows], embedding, samples.groups[rows])


def fit_photo_model(
    job: Job,
    sheet: Sheet,
    options: PhotoOptions,
    target: Target,
    y: Array,
    module: str,
    check: Callable[[Array], None] | None = None,
) -> PhotoFit:
    """Train `training.methods.<module>` on the rows whose `y` (numbers or class indices) is not NaN.

    `check` is called with the rows that remain once unreadable photos are dropped, and may refuse them.
    """
    views = photo_views(sheet, options)
    rows = np.flatnonzero(np.isfinite(y))
    if not len(rows):
        raise InputError(f"{sheet.name}: '{target.name}' is blank in every row. Fill in what was measured.")
    # Whatever can be refused from the sheet alone is refused before the slow part.
    training_groups(sheet.take(rows), options)
    require_variation(sheet, target.name, y[rows])
    clock_inputs(sheet, start_manifest(job, sheet.take(rows), options, [target], views))

    method: Any = import_module(f"postharvest.training.methods.{module}")
    paths = photo_paths(sheet.take(rows), views)
    recipe = _choose_recipe(method.recipe(options), options, paths)
    photos, errors = load_photos(paths, views, recipe, options.work_dir)
    notes = []
    if len(rows) < len(sheet):
        notes.append(
            tr("{count} rows have no measured value and were left out.", count=len(sheet) - len(rows))
        )
    flags: list[list[Flag]] = [[] for _ in range(len(sheet))]
    for index, error in errors.items():
        flags[rows[index]].append(unreadable(error))
    if errors:
        first = f"{sheet.where(rows[min(errors)])}: {errors[min(errors)]}"
        if len(errors) > len(rows) / 2:
            raise InputError(f"{len(errors)} of {len(rows)} rows cannot be read. The first is {first}")
        notes.append(tr("{count} rows could not be read and were left out.", count=len(errors)) + f" {first}")
    rows = np.delete(rows, list(errors))
    if check:
        check(rows)
    kept = sheet.take(rows)
    require_variation(sheet, target.name, y[rows])
    manifest = start_manifest(job, kept, options, [target], views)
    columns, column_flags = encode_columns(kept, manifest.inputs)
    samples = PhotoSamples(
        target=target,
        y=y[rows].astype(np.int64) if target.classes else y[rows],
        groups=training_groups(kept, options),
        times=read_clock(sheet, manifest.time, manifest.group)[rows] if manifest.time else None,
        features=photos["features"],
        pixels=photos.get("pixels"),
        quality=photos["quality"],
        columns=columns,
        inputs=manifest.inputs,
        views=views,
        recipe=recipe,
        paths=[row for index, row in enumerate(paths) if index not in errors],
    )

    fitted: Fitted = method.fit(samples, options)
    steps = list(fitted.graphs)
    manifest.settings = fitted.settings | {
        "photo": PhotoSettings(recipe=recipe, steps=steps).model_dump(mode="json")
    }
    clock = fit_clock(clock_inputs(sheet, manifest)[rows], samples.y, samples.groups, target, options.seed)
    file = ModelFile(manifest, fitted.graphs | {"clock_0": clock.graph}, fitted.arrays)
    exported = run_steps(file, steps, samples.graph_inputs(fitted.check_rows))["output"]
    check_export(
        exported, fitted.check_outputs, fitted.tolerance * (1.0 if target.classes else samples.y.std())
    )
    _learn_doubts(file, fitted, samples, options.seed)
    for row, *found in zip(
        rows, find_doubts(file.arrays, samples.quality, None, views), column_flags, strict=True
    ):
        flags[row] = [flag for some in found for flag in some]
    baselines = {clock_name(manifest): clock.held_out}
    return PhotoFit(
        file,
        samples,
        rows,
        fitted.held_out,
        baselines,
        flags,
        notes + fitted.notes,
        fitted.sections,
        fitted.looks,
    )
