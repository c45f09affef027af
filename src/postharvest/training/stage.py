"""Train a stage model: a class from one or two photos, its calibration and its tracker."""

from functools import partial

import numpy as np

from postharvest.files.sheets import Sheet
from postharvest.jobs.stage import Readings, StageSettings, Timelines, chances, skipped, usable
from postharvest.jobs.trained import with_results
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.past import Fading
from postharvest.model.tracker import Tracker, timelines
from postharvest.training.calibration import fit_temperature
from postharvest.training.options.stage import Options
from postharvest.training.past import fit_past
from postharvest.training.photo_model import PhotoFit, fit_photo_model
from postharvest.training.splits import group_folds
from postharvest.training.stage_classes import read_classes, require_groups
from postharvest.training.tracking import fit_tracker, share_in_order, untimed_tracker
from postharvest.training.trained import TrainedModel, one_target, training_groups

_LEAST_SHARE_IN_ORDER = 0.9


def _calibrate(fit: PhotoFit) -> tuple[float, Array]:
    """The temperature, and each row's chances under one that was fitted without the row's group."""
    logits, samples = fit.held_out, fit.samples
    clear = np.isfinite(usable(logits, [fit.flags[row] for row in fit.rows])[:, 0])
    held_out = np.full(logits.shape, np.nan)
    for others, rows in group_folds(samples.groups):
        others = others[clear[others]]
        held_out[rows] = chances(logits[rows], fit_temperature(logits[others], samples.y[others]))
    return fit_temperature(logits[clear], samples.y[clear]), fit.by_sheet_row(held_out)


def _learn_past(fit: PhotoFit, readings: Readings, when: Timelines, seed: int) -> tuple[Fading | None, Array]:
    """Also returns the held-out chances, revised by each group's earlier frames if that helps."""
    hours = np.where(skipped(fit.flags), np.nan, when.hours)[fit.rows]
    lines, frames = timelines(when.groups[fit.rows], hours), readings.frames[fit.rows]
    learned = fit.looks and fit_past(fit.looks, frames, fit.samples.y, hours, lines, seed)
    if not learned:
        return None, readings.frames
    fit.file.arrays |= learned[0].arrays()
    return learned[0].fading, fit.by_sheet_row(learned[1])


def _learn_tracking(
    sheet: Sheet, fit: PhotoFit, readings: Readings, y: Array, when: Timelines | None, seed: int
) -> tuple[Tracker | None, Fading | None]:
    """Also gives the readings their tracked, held-out stages."""
    if when is None:
        return untimed_tracker(y[np.isfinite(y)], len(readings.target.classes)), None
    notes = fit.notes
    if len(undated := np.flatnonzero(np.isfinite(y) & np.isnan(when.hours))):
        text = tr("{count} rows have no time and were not tracked.", count=len(undated))
        notes.append(f"{text} {sheet.where(undated[0])}")
    lines = [rows[np.isfinite(y[rows])] for rows in when.lines]
    if any(map(len, lines)) and share_in_order(y, lines) < _LEAST_SHARE_IN_ORDER:
        first = next(rows[1:][np.diff(y[rows]) < 0][0] for rows in lines if (np.diff(y[rows]) < 0).any())
        text = tr(
            "The stage often goes backwards within a group, first at {row}, so this model does not track. "
            "For tracking, a group must be one cure or one fruit, and the stages must be in order.",
            row=sheet.where(first),
        )
        notes.append(text)
        return None, None
    fading, frames = _learn_past(fit, readings, when, seed)
    learned = fit_tracker(usable(frames, readings.flags), y, when.hours, when.lines)
    if learned is None:
        notes.append(tr("No group changes its stage over time, so this model does not track."))
        return None, None
    readings.adopt(learned[1], when)
    return learned[0], fading


def train(sheet: Sheet, options: Options) -> TrainedModel:
    name = sheet.column(one_target(options) if options.target or not sheet.has("label") else "label")
    target, y = read_classes(sheet, name, options.order)
    labelled = np.flatnonzero(np.isfinite(y))
    groups = np.full(len(sheet), "", dtype=object)
    if len(labelled):
        groups[labelled] = training_groups(sheet.take(labelled), options)
    check = partial(require_groups, sheet, target, y, groups, options.group)
    check(labelled)
    when = Timelines.of(sheet, options.group, options.time) if options.group and options.time else None

    module = options.method if options.method in ("blend", "tcsrnet") else "classifier"
    fit = fit_photo_model("stage", sheet, options, target, y, module, check)
    temperature, frames = _calibrate(fit)
    readings = Readings(target, frames, fit.flags)
    tracker, fading = (
        _learn_tracking(sheet, fit, readings, y, when, options.seed) if target.ordered else (None, None)
    )
    if when and not target.ordered and not options.order:
        fit.notes.append(
            tr("The classes have no order, so this model does not track. --order gives them one.")
        )
    settings = StageSettings(temperature=temperature, tracker=tracker, past=fading)
    fit.file.manifest.settings["stage"] = settings.model_dump(mode="json")

    evaluation = readings.score(
        y, groups, {key: fit.by_sheet_row(clock) for key, clock in fit.baselines.items()}
    )
    evaluation.notes[:0] = fit.notes
    return TrainedModel(fit.file, evaluation, with_results(sheet, readings.table()), fit.sections)
