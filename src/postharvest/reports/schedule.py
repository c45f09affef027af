"""A schedule model's own report sections, and its explanation: each sensor's worth and the rules."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from postharvest.files.sheets import Sheet
from postharvest.jobs.schedule_model import Readings, ScheduleModel, ScheduleSettings
from postharvest.jobs.sensor_log import Timeline
from postharvest.language import tr
from postharvest.model.anfis import ANFIS
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile
from postharvest.model.fusion import Inputs, Subset
from postharvest.model.manifest import Target
from postharvest.reports.page import Block, Plot, Report, Section, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RULES = 8


def _label(target: Target) -> str:
    return f"{target.name} ({target.unit})" if target.unit else target.name


def _draw_cures(
    targets: list[Target],
    times: Array,
    cures: dict[str, Array],
    measured: Array,
    readings: Readings,
    figure: "Figure",
) -> None:
    grid = figure.subplots(len(targets), len(cures), sharex="col", sharey="row", squeeze=False)
    for column, (title, rows) in enumerate(cures.items()):
        for index, target in enumerate(targets):
            axes, time = grid[index, column], times[rows]
            band = readings.low[rows, index], readings.high[rows, index]
            axes.fill_between(time, *band, color="C0", alpha=0.2, linewidth=0, label=tr("90% interval"))
            axes.plot(time, readings.predicted[rows, index], color="C0", linewidth=1, label=tr("predicted"))
            axes.plot(time, measured[rows, index], color="black", linewidth=1, label=tr("logged"))
            grid[index, 0].set_ylabel(_label(target))
        grid[0, column].set_title(title)
        grid[-1, column].set_xlabel(tr("time"))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)


def _through_a_cure(evaluation: Evaluation) -> list[Section]:
    timeline: Timeline = evaluation.details["timeline"]
    measured, readings = evaluation.details["measured"], evaluation.details["readings"]
    errors = np.abs(readings.predicted - measured) / (np.nanstd(measured, axis=0) + 1e-12)
    runs = [rows for rows in timeline.runs if np.isfinite(errors[rows]).all(axis=1).sum() > 1]
    if not runs:
        return []
    runs.sort(key=lambda rows: np.nanmean(errors[rows]))
    cures = {tr("a typical group"): runs[(len(runs) - 1) // 2]}
    if len(runs) > 1:
        cures[tr("the worst group")] = runs[-1]
    targets = [outcome.target for outcome in evaluation.outcomes]
    draw = partial(_draw_cures, targets, timeline.times, cures, measured, readings)
    return [Section(tr("Through time"), [Plot(draw, "", (8, 1.0 + 1.9 * len(targets)))])]


def _names(settings: ScheduleSettings, subset: Subset) -> str:
    return " + ".join(settings.sensors[index].name for index in subset) or tr("baseline")


def _worth(settings: ScheduleSettings, targets: list[Target]) -> list[Section]:
    if not settings.fallbacks:
        return []
    fallbacks = sorted(settings.fallbacks, key=lambda fallback: (-len(fallback.sensors), fallback.sensors))
    rows = [[_names(settings, fallback.sensors), *fallback.errors] for fallback in fallbacks]
    caption = tr(
        "Mean absolute error on the training groups, each held out in turn. The settings were chosen on "
        "the same errors, so compare the rows with each other, not with the scores of the whole model. A "
        "sensor is worth having if the rows without it are worse."
    )
    table = pd.DataFrame(rows, columns=[tr("Sensors"), *map(_label, targets)])
    return [Section(tr("What each sensor is worth"), [Table(table, caption)])]


def sections(evaluation: Evaluation) -> list[Section]:
    settings: ScheduleSettings = evaluation.details["settings"]
    found = _through_a_cure(evaluation) + _worth(
        settings, [outcome.target for outcome in evaluation.outcomes]
    )
    if settings.roles:
        notes = [
            tr(
                "P1 is the share of errors under 1 h or 0.5 °C, and P2 the share over 5 h or 1 °C. The "
                "hour of the next stage mostly follows the clock, so a high R² for it says little."
            ),
            tr("The unchanged schedule is '{name}'. Name your own with --schedule.", name=settings.preset),
        ]
        found.insert(0, Section(tr("Reading the scores"), notes))
    return found


def _shifts(model: ScheduleModel, inputs: Inputs) -> pd.DataFrame:
    """How far each target moves, on average, when a sensor is taken away."""
    whole, rows = model.fusion.predict(inputs, model.targets), []
    for index, sensor in enumerate(model.settings.sensors):
        others = tuple(place for place in range(len(inputs.sensors)) if place != index)
        without = model.fusion.experts[others].predict(inputs.joined(others))
        rows.append([sensor.name, *np.abs(without - whole).mean(axis=0)])
    return pd.DataFrame(rows, columns=[tr("Sensor taken away"), *map(_label, model.manifest.targets)])


def _rules(model: ScheduleModel, opinions: Array, index: int) -> Section:
    settings, target, combiner = model.settings, model.manifest.targets[index], model.fusion.combiners[index]
    names = [_names(settings, subset) if len(subset) <= 1 else tr("joint") for subset in settings.asked]
    counts_down = settings.counts_down and index == settings.roles["switch"]
    output = tr("hours left") if counts_down else target.name
    key = [tr("Each sensor's name stands for its own estimate of {output}.", output=output)]
    if any(len(subset) > 1 for subset in settings.asked):
        key.append(tr("'joint' is the estimate from all sensors at once."))
    if () in settings.asked:
        key.append(tr("'baseline' is the estimate from the --use columns, with no sensor."))
    blocks: list[Block] = [" ".join(key)]
    if isinstance(combiner, ANFIS):
        shares = combiner.strengths(combiner.memberships(combiner.scaled(opinions))).mean(axis=0)
        answers = combiner.rule_outputs(combiner.scaled(opinions))
        alike = answers.std(axis=1).mean() <= 0.01 * answers.std()
        strongest = np.argsort(-shares)[: 1 if alike else _MOST_RULES]
        words = np.array(combiner.in_words(names, output))[strongest]
        blocks.append(
            tr("The rules hardly differ: the data supports no more than one weighted sum.")
            if alike
            else tr(
                "These {shown} of the {count} rules do {share:.0%} of the work on these rows.",
                shown=len(strongest),
                count=len(shares),
                share=shares[strongest].sum(),
            )
        )
        blocks += [f"{share:.0%} · {rule}" for share, rule in zip(shares[strongest], words, strict=True)]
    else:
        blocks.append(Table(pd.DataFrame({tr("Sensors"): names, tr("Weight"): combiner.weights})))
    return Section(tr("How the estimates of {target} are combined", target=target.name), blocks)


def explain(file: ModelFile, sheet: Sheet) -> Report:
    model = ScheduleModel(file)
    settings, targets = model.settings, file.manifest.targets
    inputs = model.prepare(sheet)[0]
    complete = np.flatnonzero(inputs.complete)
    inputs, found = inputs.take(complete), _worth(settings, targets)
    verdict = [
        tr(
            "The model reads {sensors}, by the {method} method.",
            sensors=_names(settings, tuple(range(len(settings.sensors)))),
            method=settings.method,
        )
    ]
    alone = [fallback for fallback in settings.fallbacks if len(fallback.sensors) == 1]
    for index, target in enumerate(targets if alone else []):
        best = alone[int(np.argmin([fallback.errors[index] for fallback in alone]))]
        verdict.append(
            tr(
                "{target}: the best single sensor is {sensor}, off by {alone:.3g}; the joint estimate is off "
                "by {together:.3g}.",
                target=target.name,
                sensor=_names(settings, best.sensors),
                alone=best.errors[index],
                together=max(settings.fallbacks, key=lambda fallback: len(fallback.sensors)).errors[index],
            )
        )
    title = tr("What the schedule model goes by")
    if not len(complete):
        verdict.append(tr("No row here has every sensor, so the rules that combine them are not shown."))
        return Report(title, verdict, found)
    if settings.fallbacks:
        caption = tr("The mean change of each prediction, on these rows, when the others must stand in.")
        found.append(
            Section(tr("How much each sensor is listened to"), [Table(_shifts(model, inputs), caption)])
        )
    opinions = model.fusion.opinions(inputs)
    found += [_rules(model, opinions[:, :, index], index) for index in range(len(model.fusion.combiners))]
    estimates = {
        f"{target.name}: {_names(settings, subset)}": opinions[:, place, index]
        for index, target in enumerate(targets)
        for place, subset in enumerate(settings.asked)
    }
    data = pd.DataFrame({"row": [sheet.where(row) for row in complete.tolist()], **estimates})
    return Report(title, verdict, found, data)
