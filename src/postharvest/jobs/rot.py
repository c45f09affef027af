"""The rot job: hyperspectral cubes to a lesion map and a verdict each."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from postharvest.errors import InputError, UnreadableError
from postharvest.features.scan import Scan
from postharvest.files.masks import MASK_SUFFIXES, read_mask
from postharvest.files.sheets import Sheet
from postharvest.jobs.cubes.labels import mask_classes, mask_digest, mask_verdict
from postharvest.jobs.cubes.maps import CubeMap
from postharvest.jobs.cubes.opening import CubeFiles, files_for, open_scan
from postharvest.jobs.cubes.overlay import save_maps
from postharvest.jobs.cubes.reading import Reading, read_scan, recall_threshold, verdict_chances
from postharvest.jobs.cubes.scoring import (
    MapMarks,
    map_outcomes,
    mark_map,
    recall_table,
    result_table,
    rot_evaluation,
    verdict_outcome,
)
from postharvest.jobs.cubes.settings import UNLABELLED, RotSettings, rot_settings
from postharvest.jobs.options import PredictOptions
from postharvest.model.arrays import Array
from postharvest.model.clock import run_clock
from postharvest.model.columns import class_indices, groups_if_given
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile
from postharvest.model.flags import UNREADABLE, join_flags, unreadable
from postharvest.model.row_counts import add_counts
from postharvest.parallel import Item, Result, spread
from postharvest.progress import log
from postharvest.threads import one_blas_thread


def over_cubes(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Cubes, or the strips of a lone cube, share the cores. BLAS threads would only wait for them."""
    with one_blas_thread():
        return list(spread(function, items, "Reading cubes"))


def read_row(
    file: ModelFile, settings: RotSettings, files: CubeFiles
) -> tuple[Reading, CubeMap | None, Scan | None]:
    """A cube that cannot be read gives a flag, not an error."""
    try:
        scan, flags = open_scan(file, settings, files)
        reading, found = read_scan(file, settings, scan)
    except UnreadableError as error:
        return Reading([unreadable(error)]), None, None
    reading.flags += flags
    return reading, found, scan


def chances_of(file: ModelFile, readings: Sequence[Reading]) -> Array:
    """[rows, verdicts]; NaN in rows without a verdict."""
    weights, bias = file.arrays["verdict_weights"], file.arrays["verdict_bias"]
    chances = np.full((len(readings), len(bias)), np.nan)
    if rows := [row for row, reading in enumerate(readings) if reading.evidence is not None]:
        chances[rows] = verdict_chances(np.array([readings[row].evidence for row in rows]), weights, bias)
    return chances


def _threshold(file: ModelFile, settings: RotSettings, recall: float | None) -> float | None:
    if recall is None:
        return None
    held_out = file.arrays["affected_held_out"]
    if settings.legend.healthy is None:
        raise InputError(
            "--recall needs a model that knows which class is healthy. Train it with --healthy NAME."
        )
    if not len(held_out):
        raise InputError("--recall needs affected cubes that were held out in training. Train on more fruit.")
    if len(held_out) < (needed := math.ceil(recall / (1 - recall) - 1e-9)):
        log.warning(
            f"A recall of {recall:g} needs {needed} affected training cubes, and this model has "
            f"{len(held_out)}. A threshold that catches them all is used; count on a recall of only "
            f"{1 - 1 / (len(held_out) + 1):.2f}."
        )
    return recall_threshold(held_out, recall)


def _overlay_paths(rows: Sequence[CubeFiles], folder: Path | None) -> list[Path | None]:
    """Named after the cubes, numbered where those share a name. The suffix keeps them off users' masks."""
    paths: list[Path | None] = []
    taken: set[str] = set()
    for number, files in enumerate(rows, 1):
        name = files.cube.stem if files.cube else ""
        while name.casefold() in taken:
            name += f"-{number}"
        taken.add(name.casefold())
        paths.append(folder and folder / f"{name}.overlay.png")
    return paths


def _predict_row(
    file: ModelFile, settings: RotSettings, row: tuple[CubeFiles, Path | None]
) -> tuple[Reading, bool]:
    """The reading, and whether its maps were drawn."""
    files, path = row
    reading, found, scan = read_row(file, settings, files)
    if path is None or found is None or scan is None:
        return reading, False
    save_maps(found, settings.legend, scan.shape, path)
    return reading, True


def predict(file: ModelFile, sheet: Sheet, options: PredictOptions) -> pd.DataFrame:
    settings = rot_settings(file)
    threshold = _threshold(file, settings, options.recall)
    rows = files_for(file, settings, sheet, options.white, options.dark)
    paths = _overlay_paths(rows, options.overlays)
    # A cluster's workers have working folders of their own.
    tasks = [(files, path and path.absolute()) for files, path in zip(rows, paths, strict=True)]
    results = over_cubes(partial(_predict_row, file, settings), tasks)
    readings = [reading for reading, _ in results]
    name = file.manifest.targets[0].name
    table = result_table(name, settings.legend, readings, chances_of(file, readings), threshold)
    if options.overlays is not None:
        drawn = [str(path) if saved else "" for path, (_, saved) in zip(paths, results, strict=True)]
        table.insert(len(table.columns) - 1, "overlay", drawn)
    return table


def _score_row(
    file: ModelFile, settings: RotSettings, cubes: int, row: tuple[CubeFiles, Path | None, str, str]
) -> tuple[Reading, MapMarks | None, int, bool]:
    """The reading, the map's marks, the mask's verdict and whether that mask was trained on."""
    files, mask, group, where = row
    reading, found, scan = read_row(file, settings, files)
    if mask is None or found is None or scan is None:
        return reading, None, UNLABELLED, False
    try:
        classes = mask_classes(read_mask(mask, scan.cube), settings.legend)
    except UnreadableError as error:
        raise InputError(f"{where}: {error}") from error
    marks = mark_map(found, classes, settings, group, cubes)
    return (
        reading,
        marks,
        mask_verdict(classes, settings.legend),
        mask_digest(classes) in settings.trained_masks,
    )


def _mask_column(sheet: Sheet, name: str) -> str:
    """The target or, in a test sheet that calls it something else, the only column named like a mask."""
    others = [column for column in sheet.file_columns(MASK_SUFFIXES) if "mask" in column.lower()]
    return others[0] if len(others) == 1 and not sheet.has(name) else name


def evaluate(file: ModelFile, sheet: Sheet) -> Evaluation:
    settings, name = rot_settings(file), file.manifest.targets[0].name
    legend = settings.legend
    column = _mask_column(sheet, name) if legend.values else name
    rows = np.flatnonzero(sheet.labels(column) != "")
    if not len(rows):
        raise InputError(f"{sheet.name}: '{column}' is blank in every row, so there is nothing to score.")
    scored = sheet.take(rows)
    groups = groups_if_given(scored, file.manifest.group)
    masks = scored.paths(column) if legend.values else [None] * len(rows)
    tasks = list(
        zip(files_for(file, settings, scored), masks, groups, map(sheet.where, rows.tolist()), strict=True)
    )
    score = partial(_score_row, file, settings, len(rows))
    readings, marks, verdicts, trained_on = zip(*over_cubes(score, tasks), strict=True)
    chances, measured = chances_of(file, readings), np.array(verdicts)
    if not legend.values:
        measured = class_indices(scored.labels(name), legend.classes) % (len(legend.classes) + 1)
    unread = np.isnan(chances[:, 0])
    if unread.all():
        raise InputError(f"No cube gives a verdict. {sheet.where(rows[0])}: {join_flags(readings[0].flags)}")

    outcomes = map_outcomes(name, legend, list(filter(None, marks)), int(file.arrays["commonest_class"]))
    if not settings.scene:
        clock = run_clock(file, sheet)
        baselines = {key: file.arrays["clock_classes"][values[rows]] for key, values in clock.items()}
        outcomes.append(verdict_outcome(name, legend, measured, chances, groups, baselines))
    if not outcomes:
        raise InputError(f"{sheet.name}: the masks label no pixel, so there is nothing to score.")
    failed = np.array([any(flag.kind == UNREADABLE for flag in reading.flags) for reading in readings])
    counts = {
        "rows_without_target": len(sheet) - len(rows),
        "rows_unreadable": int(failed.sum()),
        "rows_without_verdict": int((unread & ~failed).sum()),
        "rows_flagged": sum(bool(reading.flags) for reading in readings) - int(unread.sum()),
        "masks_trained_on": sum(trained_on),
    }
    evaluation = rot_evaluation(outcomes, legend, [])
    add_counts(evaluation, counts)
    evaluation.figures["recall"] = recall_table(legend, file.arrays["affected_held_out"], measured, chances)
    return evaluation
