"""The stage job's own parts of a report: scores by class, reliability, and each cure's timeline."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from postharvest.files.sheets import Sheet
from postharvest.jobs.stage import UNTRACKED, Readings, Timelines
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.file import ModelFile
from postharvest.model.scores import scores_by_class
from postharvest.model.stage_changes import summarise_changes
from postharvest.reports.evaluation import METRIC_NAMES
from postharvest.reports.heat import heat_report
from postharvest.reports.page import Block, Plot, Report, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_TIMELINES = 24
_BINS = 10


def _by_class(outcome: Outcome) -> Table:
    table = scores_by_class(outcome.measured, outcome.predicted, len(outcome.target.classes)).round(3)
    table.columns = [tr("Samples"), *(tr(METRIC_NAMES[name]) for name in table.columns[1:])]
    table.insert(0, "", outcome.target.classes)
    return Table(table, tr("Each class against all the others."))


def _draw_reliability(outcome: Outcome, figure: "Figure") -> None:
    rows = pd.DataFrame({"confidence": outcome.confidence, "right": 1 - outcome.losses()})
    bins = rows.groupby(np.minimum(rows["confidence"] * _BINS // 1, _BINS - 1))
    means, counts = bins.mean(), bins.size()
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8)
    axes.scatter(
        means["confidence"], means["right"], s=8 + 500 * counts / counts.sum(), alpha=0.8, clip_on=False
    )
    axes.set(
        xlabel=tr("confidence"), ylabel=tr("share right"), xlim=(0, 1.02), ylim=(0, 1.02), aspect="equal"
    )


def _reliability(outcome: Outcome) -> Section:
    caption = tr(
        "Of the readings given with confidence 0.8, about 80% should be right: the dots should lie on the "
        "line. A larger dot holds more readings. The mean gap, or calibration error, is {error:.3f}.",
        error=outcome.metrics()["ece"],
    )
    return Section(
        tr("How far to trust the confidence"), [Plot(partial(_draw_reliability, outcome), caption, (4, 4))]
    )


def _draw_timeline(axes: "Axes", readings: Readings, measured: Array, when: Timelines, rows: Array) -> None:
    hours, classes = when.hours[rows] - when.hours[rows[0]], readings.target.classes
    skipped = np.array([any(flag.kind == "skipped" for flag in readings.flags[row]) for row in rows])
    if (known := np.isfinite(measured[rows])).any():
        axes.step(
            hours[known], measured[rows][known], where="post", color="0.8", linewidth=5, label=tr("measured")
        )
    axes.step(hours, readings.stages[rows], where="post", color="C0", label=tr("tracked"))
    axes.plot(
        hours[~skipped], readings.alone[rows][~skipped], ".", color="C1", markersize=3, label=tr(UNTRACKED)
    )
    axes.plot(
        hours[skipped], readings.alone[rows][skipped], "x", color="C3", markersize=4, label=tr("skipped")
    )
    axes.set_yticks(range(len(classes)), classes)
    axes.set_title(str(when.groups[rows[0]]), fontsize=9)


def _draw_timelines(
    readings: Readings, measured: Array, when: Timelines, lines: list[Array], figure: "Figure"
) -> None:
    across = min(len(lines), 3)
    grid = figure.subplots(-(-len(lines) // across), across, sharey=True, squeeze=False).ravel()
    for axes, rows in zip(grid, lines, strict=False):
        _draw_timeline(axes, readings, measured, when, rows)
    for axes in grid[len(lines) :]:
        axes.remove()
    figure.supxlabel(tr("hours since the first frame"), fontsize=9)
    figure.supylabel(readings.target.name, fontsize=9)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)


def timeline_plots(readings: Readings, measured: Array) -> list[Plot]:
    """A panel for each group that was read. Of many groups, an even spread from the worst to the best."""
    when = readings.timelines
    if when is None or not (
        lines := [rows for rows in when.lines if np.isfinite(readings.stages[rows]).any()]
    ):
        return []
    caption = tr("The tracked stage uses that frame and earlier ones only.")
    if len(lines) > MOST_TIMELINES:
        lines.sort(key=lambda rows: float(np.mean(readings.stages[rows] == measured[rows])))
        caption += " " + tr(
            "{shown} of {count} groups, from the worst to the best.", shown=MOST_TIMELINES, count=len(lines)
        )
        lines = [lines[index] for index in np.linspace(0, len(lines) - 1, MOST_TIMELINES, dtype=int)]
    height = 0.7 + -(-len(lines) // 3) * (0.8 + 0.12 * len(readings.target.classes))
    return [Plot(partial(_draw_timelines, readings, measured, when, lines), caption, (9, height))]


def _changes(changes: pd.DataFrame, classes: list[str]) -> Table:
    parts = {classes[stage]: changes[changes["stage"] == stage] for stage in np.unique(changes["stage"])}
    rows = [
        (name, *summarise_changes(part["hours_late"]).values())
        for name, part in [*parts.items(), (tr("all"), changes)]
    ]
    header = [tr("Change to"), tr("Changes"), tr("Never called"), tr("Mean hours late"), tr("Mean hours off")]
    table = pd.DataFrame(rows, columns=[*header, tr("Earliest"), tr("Latest")]).round(1)
    return Table(
        table, tr("Hours between the measured change and the tracked one. A negative figure is early.")
    )


def sections(evaluation: Evaluation) -> list[Section]:
    outcome = evaluation.outcomes[0]
    parts = [Section(tr("Scores by class"), [_by_class(outcome)]), _reliability(outcome)]
    if "tracking" not in evaluation.figures:
        return parts
    figures, details = evaluation.figures["tracking"], evaluation.details
    blocks: list[Block] = [
        tr(
            "Steps backwards: {alone} with each frame read alone, {tracked} with tracking.",
            alone=figures["steps_back_untracked"],
            tracked=figures["steps_back"],
        ),
        *timeline_plots(details["readings"], details["measured"]),
    ]
    if len(details["changes"]):
        blocks.append(_changes(details["changes"], outcome.target.classes))
    return [Section(tr("The stage over time"), blocks), *parts]


def explain(file: ModelFile, sheet: Sheet) -> Report:
    return heat_report(file, sheet, [tr("Each map explains that frame's own reading, before any tracking.")])
