"""The rot job's parts of a report, and `explain`."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from postharvest.features.bands import Bands
from postharvest.files.sheets import Sheet
from postharvest.language import tr
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.file import ModelFile
from postharvest.model.scores import group_bootstrap
from postharvest.reports.page import Block, Plot, Report, Section, Table
from postharvest.reports.wavelengths import axis_label, explain_cubes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def sections(evaluation: Evaluation) -> list[Section]:
    header = [tr("Class"), tr("Samples"), tr("Precision"), tr("Recall"), "F1"]
    blocks: list[Block] = []
    for name, scores in evaluation.figures["by_class"].items():
        rows = [(label, *figures.values()) for label, figures in scores["classes"].items()]
        caption = tr(
            "{target}: overall accuracy (OA) {overall:.1%}; average of the classes' recalls (AA) "
            "{average:.1%}.",
            target=name,
            overall=scores["overall_accuracy"],
            average=scores["average_accuracy"],
        )
        blocks.append(Table(pd.DataFrame(rows, columns=header), caption))
    found = [Section(tr("Class by class"), blocks)] if blocks else []
    if recalls := evaluation.figures["recall"]:
        header = ["--recall", tr("Threshold"), tr("Affected fruit caught"), tr("Healthy fruit rejected")]
        caption = tr(
            "What `predict --recall` does to these cubes. In a training report the share caught is so by "
            "construction; `evaluate` on new fruit is the real test."
        )
        table = Table(pd.DataFrame(recalls).set_axis(header, axis=1), caption)
        found.append(Section(tr("Catching more rot"), [table]))
    return found


def _draw_curve(curve: Mapping[int, list[Outcome]], chosen: int, figure: "Figure") -> None:
    axes, counts = figure.subplots(), list(curve)
    for outcomes in zip(*curve.values(), strict=False):
        value, low, high = np.array([group_bootstrap(1 - one.losses(), one.groups) for one in outcomes]).T
        (line,) = axes.plot(counts, value, marker="o", label=outcomes[0].target.name)
        axes.fill_between(
            counts, low.clip(0, 1), high.clip(0, 1), color=line.get_color(), alpha=0.12, linewidth=0
        )
    axes.axvline(chosen, color="grey", linestyle=":", label=tr("this model"))
    axes.set(xscale="log", xlabel=tr("Number of bands"), ylabel=tr("Held-out accuracy"))
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.legend(loc="lower right")


def band_section(curve: Mapping[int, list[Outcome]], bands: Bands) -> Section:
    caption = tr(
        "The spectra method on each number of bands, with 95% intervals. The bands were chosen anew in every "
        "fold, without the groups that are scored."
    )
    table = pd.DataFrame(
        {tr("Band of the training camera"): np.array(bands.positions) + 1, axis_label(bands): bands.axis()}
    )
    chosen = Table(table, tr("The bands that this model reads. A cube with only these is enough for it."))
    return Section(
        tr("How many bands are needed"), [Plot(partial(_draw_curve, curve, len(bands)), caption), chosen]
    )


def explain(file: ModelFile, sheet: Sheet) -> Report:
    return explain_cubes(file, sheet)
