"""Learning curves, as a section of a report."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from postharvest.language import tr
from postharvest.reports.page import Plot, Section, Table
from postharvest.training.loop.run import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw(histories: Mapping[str, History], figure: "Figure") -> None:
    from matplotlib.ticker import MaxNLocator

    panels = figure.subplots(1, len(histories), sharey=True, squeeze=False)[0]
    for axes, (name, history) in zip(panels, histories.items(), strict=True):
        epochs = np.arange(1, len(history.training) + 1)
        axes.plot(epochs, history.training, marker=".", label=tr("Training rows"))
        if history.held_out:
            axes.plot(epochs, history.held_out, marker=".", label=tr("Groups that choose the epoch"))
        axes.axvline(history.kept_epoch, color="grey", linestyle=":", label=tr("Epoch kept"))
        axes.set(title=name if len(histories) > 1 else "", xlabel=tr("Epoch"))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    panels[0].set(ylabel=tr("Loss"), ylim=(0, None))
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def learning_curves(histories: Mapping[str, History]) -> Section:
    """One panel for each named run."""
    table = pd.DataFrame(
        [
            (name, len(run.training), run.kept_epoch, round(sum(run.seconds) / 60, 1), run.hardware)
            for name, run in histories.items()
        ],
        columns=[tr("Network"), tr("Epochs run"), tr("Epoch kept"), tr("Minutes"), tr("Hardware")],
    )
    caption = tr(
        "If the loss is still falling at the last epoch, more epochs may help. "
        "If only the training loss falls, the network needs more groups, not more epochs."
    )
    plot = Plot(partial(_draw, dict(histories)), caption, (7.0, 3.2))
    return Section(tr("Learning curves"), [plot, Table(table)])
