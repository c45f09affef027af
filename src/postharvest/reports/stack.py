"""The stacking method's part of a training report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from postharvest.estimators.search import Trial
from postharvest.estimators.stack import Stack
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.scores import PAPER_METRICS, number_metrics
from postharvest.reports.evaluation import metric_table
from postharvest.reports.page import Plot, Section, Table


def _draw_scores(trials: Mapping[str, Trial], chosen: Sequence[str], figure: Figure) -> None:
    scores, times = figure.subplots(1, 2, sharey=True)
    colours = ["C0" if name in chosen else "C6" for name in trials]
    scores.barh(list(trials), [trial.score for trial in trials.values()], color=colours)
    times.barh(list(trials), [trial.seconds for trial in trials.values()], color=colours)
    scores.set_xlabel(tr("Entropy-weight score"))
    times.set_xlabel(tr("Seconds to cross-validate"))
    scores.invert_yaxis()


def _search_section(trials: Mapping[str, Trial], chosen: Sequence[str]) -> Section:
    indicators: dict[str, dict[Any, float]] = {}
    tuned = []
    for name, trial in trials.items():
        folds = pd.DataFrame(trial.folds)[list(PAPER_METRICS)]
        mean, deviation = folds.mean(), folds.std(ddof=0)
        for label, values in (("mean", mean), ("SD", deviation), ("CV", deviation / mean.abs())):
            indicators[f"{name}, {label}"] = values.to_dict()
        settings = ", ".join(f"{key} {value:g}" for key, value in trial.settings.items())
        tuned.append((name, trial.score, settings))
    return Section(
        tr("The search"),
        [
            Plot(
                partial(_draw_scores, trials, chosen),
                tr("The best learner of each family is in blue."),
                (8, 3),
            ),
            Table(pd.DataFrame(tuned, columns=["", tr("Entropy-weight score"), tr("Tuned settings")])),
            Table(
                metric_table(indicators),
                tr("The 15 indicators: each metric's mean, deviation and their ratio."),
            ),
        ],
    )


def stack_sections(
    stack: Stack, trials: Mapping[str, Trial], labels: Sequence[str], y: Array
) -> list[Section]:
    names = list(stack.layer.learners)
    table = metric_table(
        {name: number_metrics(y, base) for name, base in zip(names, stack.base_held_out.T, strict=True)}
    )
    if hasattr(stack.meta, "coef_"):
        table.insert(1, tr("Weight"), stack.meta.coef_)
    kept = [labels[column] for column in stack.layer.kept if column < len(labels)]
    text = tr(
        "It reads {count} of {total} photo features: {names}.",
        count=len(kept),
        total=len(labels),
        names=", ".join(kept),
    )
    inside = Section(
        tr("Inside the stack"), [Table(table, tr("Each base learner alone, on held-out groups.")), text]
    )
    return [inside, _search_section(trials, names)] if trials else [inside]
