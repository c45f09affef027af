"""Train methods, or a study's settings, on identical grouped folds. Finished runs are kept, so it resumes."""

import hashlib
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from postharvest import __version__
from postharvest.errors import InputError, needs_extra
from postharvest.files.atomic import replacing
from postharvest.files.cubes import CUBE_SUFFIXES, WAVELENGTH_LISTS
from postharvest.files.curves import CURVE_SUFFIXES
from postharvest.files.envi import DATA_SUFFIXES
from postharvest.files.masks import MASK_SUFFIXES
from postharvest.files.photos import PHOTO_SUFFIXES
from postharvest.files.sheets import Sheet, read_sheet
from postharvest.jobs.options import split_names, validated
from postharvest.jobs.trained import SheetSource
from postharvest.language import speaking, tr
from postharvest.model.arrays import Array
from postharvest.model.columns import read_groups
from postharvest.model.comparison import Comparison, Run, Scored
from postharvest.parallel import on_cluster, spread
from postharvest.progress import log
from postharvest.training.api import job_options, train_with
from postharvest.training.options.common import Study, TrainOptions
from postharvest.training.ranks import writes_files
from postharvest.training.splits import FEWEST_GROUPS, group_folds, scored_outside

_OPTIONS_NAMING_FILES = ("white", "dark", "schedule", "weights_file")
_LISTS_IN_A_FOLDER = ("classes.txt", *WAVELENGTH_LISTS)


@dataclass
class _Task:
    name: str
    fold: int | None
    options: TrainOptions
    train: Sheet
    test: Sheet
    fingerprint: str


def _with_companions(path: Path) -> set[Path]:
    """A file that a sheet or an option names, and those beside it that may be read with it."""
    if path.suffix.lower() not in MASK_SUFFIXES:
        return {path}
    ends = ("", ".hdr", ".wavelengths.txt", *DATA_SUFFIXES) if path.suffix.lower() in CUBE_SUFFIXES else ()
    names = [*(path.stem + end for end in ends), f"{path.name}.hdr", *_LISTS_IN_A_FOLDER]
    return {path, *(path.parent / name for name in names)}


def _fingerprint(sheet: Sheet, options: TrainOptions) -> str:
    """Changes when a cell or a file does, so that a resumed study never mixes old and new data."""
    columns = sheet.file_columns(PHOTO_SUFFIXES | MASK_SUFFIXES | CURVE_SUFFIXES)
    named = {path for column in columns for path in sheet.paths(column) if path}
    given = filter(None, (getattr(options, name, None) for name in _OPTIONS_NAMING_FILES))
    named |= {folder / name for name in given for folder in (Path(), sheet.folder)}
    paths = set().union(*map(_with_companions, named))
    states = [path.stat() for path in sorted(paths) if path.is_file()]
    return _digest(sheet.table.to_csv() + str([(state.st_size, state.st_mtime_ns) for state in states]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _run(job: str, folder: Path, task: _Task) -> Run:
    options = task.options.model_dump_json(exclude={"work_dir"})
    key = f"{__version__} {job} {task.name} {task.fold} {options} {task.fingerprint}"
    path = folder / f"{_digest(key)}.json"
    try:
        return Run.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        log.info(
            "Training %s, %s", task.name, "for the test sheet" if task.fold is None else f"fold {task.fold}"
        )
    token = scored_outside.set(True)
    try:
        start = time.perf_counter()
        model = train_with(job, task.train, task.options)
        trained = time.perf_counter()
        evaluation = model.evaluate(task.test)
    except InputError as error:
        raise InputError(f"{task.name}: {error}") from error
    finally:
        scored_outside.reset(token)
    run = Run(
        name=task.name,
        fold=task.fold,
        outcomes=[Scored.of(outcome) for outcome in evaluation.outcomes],
        notes=evaluation.notes if task.fold is None else [],
        simulated=model.file.manifest.simulated,
        megabytes=model.file.size() / 1e6,
        training_seconds=trained - start,
        milliseconds_per_row=1000 * (time.perf_counter() - trained) / len(task.test),
    )
    if writes_files():
        with replacing(path) as draft:
            draft.write_text(run.model_dump_json(), encoding="utf-8")
    return run


def _choose_study(job: str, methods: Sequence[str], study: str | None) -> Study:
    studies: Mapping[str, Study] = job_options(job).STUDIES
    if bool(methods) == bool(study):
        raise InputError(f"Give either --methods A,B or --study NAME (one of {', '.join(studies)}).")
    if study is None:
        return Study("", {method: {"method": method} for method in methods})
    if study not in studies:
        raise InputError(f"The {job} job has no study '{study}'. Choose from {', '.join(studies)}.")
    return studies[study]


def _with_views(setting: dict[str, Any], sheet: Sheet, chosen: Sequence[str]) -> dict[str, Any]:
    wanted = split_names(setting.get("views"))
    if not any(name.startswith("#") for name in wanted):
        return setting
    views = list(chosen) or sheet.file_columns(PHOTO_SUFFIXES)
    if len(views) < 2:
        raise InputError(
            f"This study compares two views, and {sheet.name} has {len(views)}. Add the other side."
        )
    return setting | {"views": [views[int(name[1:]) - 1] for name in wanted]}


def _measured_rows(sheet: Sheet, options: TrainOptions) -> Array:
    """The rows that can be scored. A target may carry its role, as in switch=COL, or come from weights."""
    names = [name if sheet.has(name) else name.rpartition("=")[2] for name in options.target]
    names = [dry] if (dry := getattr(options, "dry", None)) else names
    filled = [sheet.labels(name) != "" for name in names if sheet.has(name)]
    # Where there is nothing to go by, training will name the fault.
    return np.flatnonzero(np.any(filled, axis=0)) if np.any(filled) else np.arange(len(sheet))


def _splits(
    sheet: Sheet, test: Sheet | None, options: TrainOptions, folds: int
) -> Iterator[tuple[int | None, Sheet, Sheet]]:
    """Only groups with a measured value are held out: a fold of the others could not be scored."""
    groups = read_groups(sheet.take(_measured_rows(sheet, options)), options.group)
    of_every_row = sheet.labels(options.group) if options.group else read_groups(sheet, None)
    count = len(set(groups))
    # Every fold must leave enough groups to train on.
    while folds and folds < count and count - np.ceil(count / folds) < FEWEST_GROUPS:
        folds += 1
    if folds and count > FEWEST_GROUPS:
        for fold, (_, scored) in enumerate(group_folds(groups, folds, options.seed), 1):
            held_out = pd.Index(of_every_row).isin(groups[scored])
            yield fold, sheet.take(~held_out), sheet.take(held_out)
    elif test is None:
        raise InputError(
            f"{sheet.name} has {count} groups with a measured value, and folds to compare on need "
            f"{FEWEST_GROUPS + 1}. Add groups, or give a --test sheet."
        )
    if test is not None:
        yield None, sheet, test


def _check_folder(folder: Path, sheets: Sequence[SheetSource | None]) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give -o a folder.")
    tables = [path for name in ("scores.csv", "folds.csv") if (path := folder / name).exists()]
    for sheet in sheets:
        if isinstance(sheet, str | Path) and Path(sheet).exists() and any(map(Path(sheet).samefile, tables)):
            raise InputError(f"{sheet} is an input, and would be overwritten. Give -o another folder.")


def compare(
    job: str,
    sheet: SheetSource,
    output: str | Path,
    *,
    methods: str | Sequence[str] = (),
    study: str | None = None,
    test: SheetSource | None = None,
    folds: int = 5,
    **options: Any,
) -> Comparison:
    """Score `methods`, or a paper's `study`, and write tables, figures and a report into the `output` folder.

    The other options are those of `train`. `folds=0` scores on the `test` sheet alone.
    """
    if folds < 0 or folds == 1:
        raise InputError("--folds must be 2 or more, or 0 to score on the --test sheet alone.")
    with needs_extra("train"):
        from postharvest.reports.comparison import write_comparison
    # Absolute, since a cluster's workers have working folders of their own.
    folder, kind = Path(output).absolute(), job_options(job).Options
    _check_folder(folder, [sheet, test])
    scratch = folder / ".postharvest-work"
    chosen = _choose_study(job, split_names(methods), study)
    options = options | {"work_dir": Path(options.get("work_dir") or scratch).absolute()}
    training, testing = read_sheet(sheet), None if test is None else read_sheet(test)
    settings = {
        name: validated(kind, options | _with_views(setting, training, split_names(options.get("views"))))
        for name, setting in chosen.settings.items()
    }
    common = next(iter(settings.values()))
    tasks, sheet_print = [], _fingerprint(training, common)
    for fold, train, held_out in _splits(training, testing, common, folds):
        scored = _fingerprint(held_out, common) if fold is None else str(held_out.row_numbers.tolist())
        fingerprint = _digest(sheet_print + scored)
        tasks += [
            _Task(name, fold, setting, train, held_out, fingerprint) for name, setting in settings.items()
        ]
    run = partial(_run, job, folder / "runs")
    with speaking(common.language):
        # On one machine each run spreads over the cores itself, which keeps its timing true.
        runs = list(spread(run, tasks, "Comparing") if on_cluster() else map(run, tasks))
        comparison = Comparison(tr(chosen.title) if chosen.title else tr("Methods compared"), runs)
        if writes_files():
            design = {"group": common.group, "use": common.use, "seed": common.seed, "rows": len(training)}
            write_comparison(comparison, folder, **design)
            shutil.rmtree(scratch, ignore_errors=True)
    return comparison
