"""Train a schedule model: any sensors to any numbers, and with their roles to advice."""

import re
import warnings
from functools import partial
from typing import get_args

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from postharvest.curing.messages import from_celsius
from postharvest.curing.schedule_file import read_schedule
from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.schedule import details, outcomes, unchanged_schedule
from postharvest.jobs.schedule_model import (
    Fallback,
    Role,
    ScheduleModel,
    ScheduleSettings,
    clock_offsets,
    read_inputs,
)
from postharvest.jobs.sensor_log import Timeline, read_timeline
from postharvest.jobs.trained import with_results
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.clock import clock_inputs, clock_name
from postharvest.model.columns import encode_columns, read_groups
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile
from postharvest.model.fusion import stand_ins
from postharvest.model.intervals import fit_interval
from postharvest.model.manifest import Manifest, Target
from postharvest.parallel import spread
from postharvest.threads import one_blas_thread
from postharvest.training.clock import fit_clock
from postharvest.training.fusion import FittedFusion, Samples, fit_fusion
from postharvest.training.options.schedule import Options
from postharvest.training.sensors import learn_references, learn_sensors, sensor_columns
from postharvest.training.splits import FEWEST_GROUPS, Split, group_folds, scored_outside
from postharvest.training.trained import TrainedModel, require_variation, start_manifest, training_groups

_MOST_LEVELS = 12


def _read_targets(sheet: Sheet, options: Options) -> tuple[list[Target], dict[Role, int]]:
    targets: list[Target] = []
    roles: dict[Role, int] = {}
    for given in options.target:
        word, name = ("", given) if sheet.has(given) else ["", *re.split("[=＝]", given, maxsplit=1)][-2:]
        role = next((known for known in get_args(Role) if known == word.strip().lower()), None)
        if word and (role is None or role in roles):
            raise InputError(f"--target {given}: the roles are switch, dry and wet, each for one column.")
        target = Target(name=sheet.column(name.strip()))
        if any(other.name == target.name for other in targets):
            raise InputError(f"--target names '{target.name}' twice.")
        if role:
            roles[role] = len(targets)
            # The paper's P1 and P2: errors that do not matter to a cure, and errors that do.
            degree = from_celsius(1.0, options.unit or "C", difference=True)
            target.unit = "h" if role == "switch" else f"°{options.unit or 'C'}"
            target.tolerances = (1.0, 5.0) if role == "switch" else (0.5 * degree, degree)
        targets.append(target)
    if not targets:
        raise InputError(
            "Name what to predict: --target COL,COL, or --target switch=COL,dry=COL,wet=COL for advice."
        )
    return targets, roles


def _check_roles(sheet: Sheet, targets: list[Target], roles: dict[Role, int], y: Array, times: Array) -> None:
    """A role's column that holds something else would give advice that is wrong but within the limits."""
    for role, index in roles.items():
        values, name = y[:, index], targets[index].name
        if role != "switch" and np.nanmedian(np.abs(values)) > 15:
            raise InputError(
                f"{sheet.name}: '{name}' looks like a temperature ({np.nanmedian(values):g}). The {role} "
                "role takes "
                "the set-point minus its preset, which is 0 where the curer changed nothing."
            )
        if role == "switch" and np.mean(values < times - 1) > 0.25:
            row = int(np.argmax(values < times - 1))
            raise InputError(
                f"{sheet.where(row)}: '{name}' is {values[row]:g}, before the row's own time, "
                f"{times[row]:g}. The switch "
                "role takes the hour of the cure at which the next stage began, and --time must be in hours."
            )


def _time_notes(sheet: Sheet, timeline: Timeline) -> list[str]:
    repeated = [row for rows in timeline.runs for row in rows[1:][np.diff(timeline.times[rows]) == 0]]
    if not repeated:
        return []
    note = tr(
        "{count} rows repeat the time of another row of their group; all were kept.", count=len(repeated)
    )
    return [f"{note} {sheet.where(min(repeated))}."]


def _settings(
    sheet: Sheet, manifest: Manifest, options: Options, roles: dict[Role, int]
) -> dict[str, object]:
    settings: dict[str, object] = {"method": options.method, "roles": roles, "unit": options.unit or "C"}
    if roles:
        preset = read_schedule(options.schedule)
        if preset.unit == "F" and options.unit is None:
            raise InputError(
                "The schedule is in °F. Say which unit the log's offsets are in: --unit F or --unit C."
            )
        settings |= {"preset": preset.name, "stage_lengths": [sum(step[2:]) for step in preset.program]}
    if not options.as_published:
        settings["counts_down"] = "switch" in roles and manifest.time in [
            column.name for column in manifest.inputs
        ]
        distinct = [np.unique(column) for column in encode_columns(sheet, manifest.inputs)[0].T]
        settings["levels"] = [
            (place, float(value))
            for place, values in enumerate(distinct)
            if 2 < len(values) <= _MOST_LEVELS and not (values % 1).any()
            for value in values
        ]
    return settings


def _predict_fold(samples: Samples, options: Options, split: Split) -> Array:
    train, test = samples.take(split[0]), samples.inputs.take(split[1])
    gaps = not test.present.all()
    fitted = fit_fusion(train, options, stand_ins(len(test.sensors)) if gaps else [])
    return fitted.fusion.predict(test, samples.y.shape[1])


def _held_out(samples: Samples, options: Options, fitted: FittedFusion) -> Array:
    """Every row's prediction by a model that was tuned, trained and combined without its group."""
    held_out = fitted.combined.copy()
    if scored_outside.get():
        for position, rows in fitted.fusion.routes(samples.inputs):
            if position is not None:
                held_out[rows] = fitted.held_out[fitted.fusion.fallbacks[position]][rows]
        return held_out
    # Groups in which every sensor works are dealt evenly, so that each fold can learn to combine them.
    complete = np.isin(samples.groups, samples.groups[samples.inputs.complete])
    splits = group_folds(samples.groups, seed=options.seed, classes=complete.astype(np.int64))
    folds = spread(partial(_predict_fold, samples, options), splits, "Holding out groups")
    for (_, test), outputs in zip(splits, folds, strict=True):
        held_out[test] = outputs
    return held_out


def _errors(outputs: Array, y: Array) -> list[float]:
    return list(np.nanmean(np.abs(outputs - y), axis=0).tolist())


def _calibrate(
    manifest: Manifest,
    settings: ScheduleSettings,
    fitted: FittedFusion,
    samples: Samples,
    held_out: Array,
    offsets: Array,
) -> None:
    """Intervals for the full model and for each fallback."""
    measured = samples.y + offsets
    complete = np.where(samples.inputs.complete[:, None], held_out, np.nan)
    full, *fallbacks = (
        [fit_interval(*pair, samples.groups) for pair in zip(measured.T, (outputs + offsets).T, strict=True)]
        for outputs in [complete, *(fitted.held_out[subset] for subset in fitted.fusion.fallbacks)]
    )
    for target, interval in zip(manifest.targets, full, strict=True):
        target.interval = interval
    settings.asked = fitted.fusion.asked
    settings.fallbacks = [
        Fallback(sensors=subset, intervals=intervals, errors=_errors(fitted.held_out[subset], samples.y))
        for subset, intervals in zip(fitted.fusion.fallbacks, fallbacks, strict=True)
    ]


def train(sheet: Sheet, options: Options) -> TrainedModel:
    targets, roles = _read_targets(sheet, options)
    if options.views:
        raise InputError(
            "--views is not for this job. Name a column of photos as a sensor: --sensor image=COL."
        )
    measured = np.column_stack([sheet.numbers(target.name) for target in targets])
    labelled = np.isfinite(measured).all(axis=1)
    if not labelled.any():
        raise InputError(
            f"{sheet.name} has no row with all of {', '.join(target.name for target in targets)}."
        )
    training_groups(sheet.take(np.flatnonzero(labelled)), options)
    # One offset that a curer never touched is a fact to learn; only a log in which nothing varies is refused.
    liveliest = int(np.ptp(measured[labelled], axis=0).argmax())
    require_variation(sheet, targets[liveliest].name, measured[labelled, liveliest])
    manifest = start_manifest("schedule", sheet, options, targets)
    timeline, groups = read_timeline(sheet, manifest.time, manifest.group), read_groups(sheet, options.group)
    _check_roles(sheet, targets, roles, measured, timeline.times)
    common = _settings(sheet, manifest, options, roles)
    named = sensor_columns(
        sheet, options, [*(target.name for target in targets), manifest.group or "", manifest.time or ""]
    )
    sensors, features, notes = learn_sensors(sheet, named, options, timeline, groups)
    settings = ScheduleSettings.model_validate(common | {"sensors": sensors})
    inputs, flags = read_inputs(sheet, manifest, settings, features)
    offsets = clock_offsets(settings, timeline.times, len(targets))
    usable = labelled & inputs.answerable & np.isfinite(offsets).all(axis=1)
    if len(set(groups[usable & inputs.complete])) < FEWEST_GROUPS:
        raise InputError(
            f"{sheet.name} has fewer than {FEWEST_GROUPS} groups with a row in which every sensor works. Put "
            f"readings of the same hour in one row, or leave out a sensor. {' '.join(notes)}"
        )
    if not usable.all():
        note = tr(
            "{count} rows lack a target, a time or every sensor, and were left out.",
            count=int((~usable).sum()),
        )
        notes.append(f"{note} {sheet.where(int(usable.argmin()))}.")
    manifest.rows = int(usable.sum())

    samples = Samples(inputs, measured - offsets, groups).take(usable)
    held_out = np.full(measured.shape, np.nan)
    # The rival's networks stop at 200 steps by design.
    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = fit_fusion(samples, options, stand_ins(len(sensors)))
        held_out[usable] = _held_out(samples, options, fitted)
    _calibrate(manifest, settings, fitted, samples, held_out[usable], offsets[usable])
    file = ModelFile(manifest, {}, fitted.fusion.to_arrays())
    for index, (sensor, block) in enumerate(zip(settings.sensors, samples.inputs.sensors, strict=True)):
        file.arrays[f"reference{index}"] = learn_references(sensor, block, samples.groups, options.seed)
    manifest.settings["schedule"] = settings.model_dump(mode="json")

    baselines, clock_rows = [], clock_inputs(sheet, manifest)[usable]
    for index, target in enumerate(targets):
        clock = fit_clock(clock_rows, samples.y[:, index], samples.groups, target, options.seed)
        file.graphs[f"clock_{index}"], by_clock = clock.graph, offsets[:, index].copy()
        by_clock[usable] += clock.held_out
        baselines.append(
            {clock_name(manifest): by_clock} | unchanged_schedule(sheet, settings, timeline.times, index)
        )
    readings = ScheduleModel(file).with_intervals(held_out + offsets, inputs, flags)
    evaluation = Evaluation(
        outcomes(manifest, readings, measured, groups, baselines),
        notes + _time_notes(sheet, timeline),
        details=details(settings, timeline, measured, readings),
    )
    return TrainedModel(file, evaluation, with_results(sheet, readings.table(manifest)))
