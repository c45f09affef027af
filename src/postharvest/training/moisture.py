"""Train a moisture model: any number, from one or two photos."""

import numpy as np

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.moisture import MoistureSettings, from_weights, outcome, readings
from postharvest.jobs.photo_model import feature_labels
from postharvest.jobs.trained import with_results
from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation
from postharvest.model.intervals import fit_interval
from postharvest.model.manifest import Target
from postharvest.reports.correlations import correlation_section
from postharvest.training.options.moisture import Options
from postharvest.training.photo_model import fit_photo_model
from postharvest.training.trained import TrainedModel, one_target


def _read_target(sheet: Sheet, options: Options, weights: list[str]) -> tuple[Target, Array]:
    if not weights:
        name = sheet.column(one_target(options))
        y = sheet.numbers(name)
        return Target(name=name, lowest=None if (y < 0).any() else 0.0), y
    if leaked := {sheet.column(name) for name in options.use} & set(weights[1:2]):
        raise InputError(f"--use names '{leaked.pop()}', which is known only once the leaf is destroyed.")
    name = one_target(options) if options.target else "moisture"
    return Target(name=name, unit=phrase("%, wet basis"), lowest=0.0, highest=100.0), from_weights(
        sheet, weights
    )


def train(sheet: Sheet, options: Options) -> TrainedModel:
    weights = [sheet.column(name) for name in (options.fresh, options.dry, options.tare) if name]
    target, y = _read_target(sheet, options, weights)
    fit = fit_photo_model("moisture", sheet, options, target, y, options.method)
    samples, held_out, manifest = fit.samples, fit.held_out[:, 0], fit.file.manifest
    target.interval = fit_interval(samples.y, target.value(held_out), samples.groups)
    manifest.targets = [target]
    manifest.settings["moisture"] = MoistureSettings(weights=weights).model_dump()
    table = readings(target, fit.by_sheet_row(held_out), fit.flags)
    if weights:
        fit.notes.append(tr("Moisture is on the wet basis: 100 × (fresh − dry) / (fresh − tare)."))
        table.insert(0, target.name, np.round(y, 4))
    evaluation = Evaluation([outcome(target, samples.y, held_out, samples.groups, fit.baselines)], fit.notes)
    if labels := feature_labels(samples.views, samples.recipe):
        features = samples.features.reshape(len(samples), -1)
        fit.sections.append(correlation_section(features, labels, samples.y, target.name))
    return TrainedModel(fit.file, evaluation, with_results(sheet, table), fit.sections)
