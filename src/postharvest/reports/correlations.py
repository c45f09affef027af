"""The heat map of how photo features follow the target and each other."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from postharvest.estimators.pearson import correlations
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.reports.page import Plot, Section

_MOST_FEATURES = 34


def _draw(matrix: Array, labels: Sequence[str], figure: Figure) -> None:
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.6, label="Pearson r")
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
    axes.set_yticks(range(len(labels)), labels, fontsize=7)


def correlation_section(features: Array, labels: Sequence[str], y: Array, target: str) -> Section:
    matrix = correlations(np.column_stack([y, features]))
    shown = np.r_[0, 1 + np.argsort(-np.abs(matrix[0, 1:]), kind="stable")[:_MOST_FEATURES]]
    names = [[target, *labels][index] for index in shown]
    caption = tr("The first row is each feature's correlation with {target}, strongest first.", target=target)
    return Section(
        tr("Correlations"), [Plot(partial(_draw, matrix[np.ix_(shown, shown)], names), caption, (8, 7))]
    )
