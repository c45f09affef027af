"""The report of a training run or an evaluation: the verdict, then the evidence."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.intervals import LEVEL
from postharvest.model.manifest import Manifest
from postharvest.model.scores import Estimate, confusion_matrix, group_bootstrap
from postharvest.model.verdict import verdict
from postharvest.reports.page import Block, Plot, Report, Section, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRIC_NAMES = {
    "mae": "MAE", "rmse": "RMSE", "mse": "MSE", "mape": "MAPE %", "r2": "R²", "evs": "EVS", "f1": "F1",
    "r2_correlation": "r²", "p1": "P1", "p2": "P2",
    "accuracy": phrase("Accuracy"), "precision": phrase("Precision"), "recall": phrase("Recall"),
    "specificity": phrase("Specificity"), "within_one": phrase("Within one"),
    "ece": phrase("Calibration error"), "coverage": phrase("Coverage"),
    "interval_width": phrase("Interval width"),
}  # fmt: skip
_MOST_GROUPS_SHOWN = 25


def metric_table(rows: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    """A row per name, under the metrics' printed names."""
    table = pd.DataFrame([{"": name, **metrics} for name, metrics in rows.items()])
    return table.rename(columns={key: tr(name) for key, name in METRIC_NAMES.items()})


def loss_name(of_classes: bool) -> str:
    return tr("Share wrong") if of_classes else tr("Mean absolute error")


def _scores(outcome: Outcome, method: str) -> list[Block]:
    rows = {method: outcome.metrics()} | {tr(name): outcome.metrics(name) for name in outcome.baselines}
    blocks: list[Block] = [Table(metric_table(rows))]
    for name in outcome.baselines:
        if np.isfinite((gain := outcome.gain(name)).low):
            blocks.append(
                tr(
                    "{loss}, {baseline} minus the model: {value:.3g} (95% interval {low:.3g} to {high:.3g}, "
                    "resampling whole groups).",
                    loss=loss_name(bool(outcome.target.classes)),
                    baseline=tr(name),
                    **gain._asdict(),
                )
            )
    return blocks


def _draw_agreement(outcome: Outcome, figure: "Figure") -> None:
    panels = {tr("the model"): outcome.predicted} | {
        tr(name): values for name, values in outcome.baselines.items()
    }
    ends = [outcome.measured.min(), outcome.measured.max()]
    grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for index, (axes, (name, predicted)) in enumerate(zip(grid, panels.items(), strict=True)):
        alpha = float(np.clip(200 / len(predicted), 0.1, 0.8))
        axes.scatter(outcome.measured, predicted, s=10, alpha=alpha, linewidths=0, color=f"C{index}")
        axes.plot(ends, ends, color="black", linewidth=0.8)
        axes.set(title=name, xlabel=tr("measured {target}", target=outcome.target.name))
    grid[0].set_ylabel(tr("predicted"))


def _draw_confusion(outcome: Outcome, figure: "Figure") -> None:
    classes = outcome.target.classes
    matrix = confusion_matrix(outcome.measured, outcome.predicted, len(classes))
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(matrix):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour, fontsize=8)
    long_names = max(map(len, classes)) > 3
    axes.set_xticks(
        range(len(classes)), classes, rotation=45 * long_names, ha="right" if long_names else "center"
    )
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel=tr("predicted"), ylabel=tr("measured {target}", target=outcome.target.name))


def _draw_groups(outcome: Outcome, figure: "Figure") -> None:
    losses = {tr("the model"): outcome.losses()} | {
        tr(name): outcome.losses(name) for name in outcome.baselines
    }
    by_group = pd.DataFrame(losses).groupby(outcome.groups).mean()
    worst = by_group.sort_values(by_group.columns[0], ascending=False).head(_MOST_GROUPS_SHOWN)
    axes = figure.subplots()
    places = np.arange(len(worst))
    axes.bar(places, worst.iloc[:, 0], label=worst.columns[0])
    for index, name in enumerate(worst.columns[1:], 1):
        axes.plot(places, worst[name], "D", color=f"C{index}", label=name, markersize=4)
    axes.axhline(outcome.losses().mean(), color="black", linewidth=0.8, label=tr("all groups"))
    axes.set_xticks(places, worst.index, rotation=45, ha="right")
    axes.set_ylabel(loss_name(bool(outcome.target.classes)))
    figure.legend(loc="outside upper center", ncols=4)


def _share_covered(covered: Array, groups: Array) -> Estimate:
    """Groups that happen to agree resample to no range at all, so it is widened to Wilson's at least."""
    share, low, high = group_bootstrap(covered, groups)
    pull = 1.96**2 / len(covered)
    middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(
        share, np.minimum(low, (middle - reach) / (1 + pull)), np.maximum(high, (middle + reach) / (1 + pull))
    )


def _coverage(outcome: Outcome) -> list[Block]:
    if (covered := outcome.covered()) is None or outcome.low is None or outcome.high is None:
        return []
    order = np.argsort(outcome.predicted)
    parts = [(tr("all"), order)] + [
        (f"{outcome.predicted[rows[0]]:.3g} … {outcome.predicted[rows[-1]]:.3g}", rows)
        for rows in np.array_split(order, 4)
        if len(rows) >= 5
    ]
    table = [
        (
            name,
            len(rows),
            *_share_covered(covered[rows], outcome.groups[rows]),
            np.mean((outcome.high - outcome.low)[rows]),
        )
        for name, rows in parts
    ]
    header = [tr("predicted"), tr("Samples"), tr("Coverage"), tr("from"), tr("to"), tr("Interval width")]
    frame = pd.DataFrame(table, columns=header)
    frame[header[2:5]] = frame[header[2:5]].clip(0, 1).round(3)
    caption = tr(
        "The share of measured values inside the interval, with its 95% range. It should be near {level}. In "
        "a training report the overall share is so by construction; new groups are the real test.",
        level=LEVEL,
    )
    return [Table(frame, caption)]


def outcome_sections(outcome: Outcome, method: str) -> list[Section]:
    name = outcome.target.name
    if outcome.target.classes:
        side = min(8.0, 3.0 + 0.35 * len(outcome.target.classes))
        agreement = Plot(
            partial(_draw_confusion, outcome), tr("Counts; the diagonal is right."), (side, side)
        )
    else:
        agreement = Plot(
            partial(_draw_agreement, outcome), tr("A perfect reading lies on the line."), (8, 3.8)
        )
    sections = [
        Section(tr("Scores for {target}", target=name), _scores(outcome, method)),
        Section(tr("Predicted against measured"), [agreement]),
    ]
    if 1 < len(set(outcome.groups)) < len(outcome.groups):
        caption = tr("Worst first; at most {count} groups are shown.", count=_MOST_GROUPS_SHOWN)
        sections.append(
            Section(tr("Errors by group"), [Plot(partial(_draw_groups, outcome), caption, (8, 3.4))])
        )
    if coverage := _coverage(outcome):
        sections.append(Section(tr("How far to trust the interval"), coverage))
    return sections


def _about(manifest: Manifest) -> Section:
    facts = {
        tr("Method"): manifest.method,
        tr("Views"): ", ".join(manifest.views),
        tr("Other inputs"): ", ".join(column.name for column in manifest.inputs),
        tr("Held out by"): manifest.group,
        tr("Time"): manifest.time,
        tr("Training rows"): manifest.rows,
        tr("Trained"): f"{manifest.created:%Y-%m-%d %H:%M} UTC",
    }
    rows = [(name, str(value)) for name, value in facts.items() if value]
    return Section(tr("The model"), [Table(pd.DataFrame(rows, columns=["", " "]))])


def evaluation_report(
    manifest: Manifest, evaluation: Evaluation, lead: str | None = None, more: Sequence[Section] = ()
) -> Report:
    sections = [
        section for outcome in evaluation.outcomes for section in outcome_sections(outcome, manifest.method)
    ]
    sections += import_module(f"postharvest.reports.{manifest.job}").sections(evaluation)
    title = tr(
        "How well the model reads {target}", target=", ".join(target.name for target in manifest.targets)
    )
    lines = verdict(evaluation, manifest) + ([lead] if lead else [])
    return Report(title, lines, [*sections, *more, _about(manifest)])
