"""What `compare` writes: tables, figures for print, a methods paragraph and a page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from postharvest import __version__
from postharvest.files.atomic import replacing
from postharvest.files.results import write_table
from postharvest.language import phrase, tr
from postharvest.model.comparison import CROSS_VALIDATION, TEST, Comparison
from postharvest.reports.evaluation import METRIC_NAMES, loss_name
from postharvest.reports.page import Plot, Report, Section, Table
from postharvest.reports.style import save_figure

_SPLITS = {CROSS_VALIDATION: phrase("cross-validation"), TEST: phrase("test sheet")}
_COSTS = {
    "entropy_score": phrase("Entropy-weight score"),
    "megabytes": "MB",
    "training_seconds": phrase("Training, s"),
    "milliseconds_per_row": phrase("ms per row"),
}


def _parts(comparison: Comparison) -> dict[str, pd.DataFrame]:
    """The scores of each split and target, under its heading, with baselines' names translated."""
    scores = comparison.scores
    scores = scores.assign(
        name=[
            tr(name) if fixed else name
            for name, fixed in zip(scores["name"], scores["baseline"], strict=True)
        ]
    )
    return {
        f"{target}, {tr(_SPLITS[str(split)])}": part
        for (split, target), part in scores.groupby(["split", "target"], sort=False)
    }


def _draw(part: pd.DataFrame, heading: str, figure: Figure) -> None:
    places = np.arange(len(part))
    losses, gaps = figure.subplots(1, 2, sharey=True)
    colours = np.where(part["baseline"], "C6", "C0")
    for axes, column in ((losses, "loss"), (gaps, "difference")):
        axes.hlines(places, part[f"{column}_low"], part[f"{column}_high"], colors=colours)
        axes.scatter(part[column], places, c=colours, zorder=3, s=20)
    gaps.axvline(0, color="black", linewidth=0.6)
    gaps.set_xlabel(tr("Minus that of {name}", name=part["name"].iloc[0]))
    losses.set_xlabel(loss_name("accuracy" in part.dropna(axis=1)))
    losses.set_yticks(places, part["name"])
    losses.set_ylim(len(part) - 0.5, -0.5)
    figure.suptitle(heading)


def _verdict(heading: str, part: pd.DataFrame) -> str:
    first, best = part.iloc[0], part.iloc[part["loss"].argmin()]
    text = tr(
        "{heading}: {name} errs least ({loss:.3g}).", heading=heading, name=best["name"], loss=best["loss"]
    )
    others = part.iloc[1:]
    for template, rows in (
        (phrase("Clearly better than {first}: {names}."), others["difference_high"] < 0),
        (phrase("Clearly worse than {first}: {names}."), others["difference_low"] > 0),
        (
            phrase("Not told apart from {first} by this data: {names}."),
            ~((others["difference_high"] < 0) | (others["difference_low"] > 0)),
        ),
    ):
        if rows.any():
            names = list(others["name"][rows])
            text += " " + tr(
                template, first=first["name"], names=", ".join(names[:8]) + (", ..." if names[8:] else "")
            )
    return text


def _notes(comparison: Comparison) -> list[str]:
    """Those of the test sheet's runs. One that does not hold for them all names its settings."""
    tested = [run for run in comparison.runs if run.fold is None]
    holders = {
        note: [run.name for run in tested if note in run.notes] for run in tested for note in run.notes
    }
    return [
        note if len(names) == len(tested) else f"{', '.join(names)}: {note}"
        for note, names in holders.items()
    ]


def comparison_verdict(comparison: Comparison) -> list[str]:
    simulated = [tr("These data are simulated. The scores say nothing of a real crop.")]
    return [
        *(simulated if any(run.simulated for run in comparison.runs) else []),
        *(_verdict(heading, part) for heading, part in _parts(comparison).items()),
        *_notes(comparison),
    ]


def _methods_paragraph(
    comparison: Comparison, group: str | None, use: Sequence[str], seed: int, rows: int
) -> str:
    names = "; ".join(dict.fromkeys(run.name for run in comparison.runs))
    folds = len({run.fold for run in comparison.runs} - {None})
    sentences = [
        tr(
            "With postharvest {version} (seed {seed}), we trained on a sheet of {rows} rows: {names}.",
            version=__version__,
            seed=seed,
            rows=rows,
            names=names,
        )
    ]
    if any(run.simulated for run in comparison.runs):
        sentences.append(tr("The data were simulated."))
    if use:
        sentences.append(
            tr("Further inputs, unless a model's name says otherwise, were {names}.", names=", ".join(use))
        )
    if folds:
        sentences.append(
            tr(
                "All were scored on the same {folds} cross-validation folds, which kept each {group} whole.",
                folds=folds,
                group=group,
            )
            if group
            else tr("All were scored on the same {folds} random cross-validation folds.", folds=folds)
        )
    if any(run.fold is None for run in comparison.runs):
        sentences.append(tr("Each was trained on all rows and scored on a separate test sheet."))
    sentences.append(
        tr(
            "Feature selection, tuning and calibration used training rows only. The 95% intervals of errors "
            "and of their paired differences come from 2,000 bootstrap resamples of whole groups, "
            "widened for few groups."
        )
    )
    return " ".join(sentences)


def write_comparison(
    comparison: Comparison, folder: Path, group: str | None, use: Sequence[str], seed: int, rows: int
) -> None:
    write_table(comparison.scores, folder / "scores.csv")
    write_table(comparison.folds, folder / "folds.csv")
    paragraph = _methods_paragraph(comparison, group, use, seed, rows)
    with replacing(folder / "methods.txt") as draft:
        draft.write_text(paragraph + "\n", encoding="utf-8")
    sections = []
    for number, (heading, part) in enumerate(_parts(comparison).items(), 1):
        plot = Plot(
            partial(_draw, part, heading),
            tr("Lines are 95% intervals. Further left is better."),
            (7.2, 1.3 + 0.25 * len(part)),
        )
        for kind in ("png", "pdf"):
            with replacing(folder / f"figure-{number}.{kind}") as draft:
                save_figure(plot.draw, plot.size, draft, kind, dpi=300)
        tables = [
            Table(
                part[["name", *(key for key in names if key in part)]]
                .dropna(axis=1, how="all")
                .rename(columns={"name": ""} | {key: tr(name) for key, name in names.items()})
            )
            for names in (METRIC_NAMES, _COSTS)
        ]
        sections.append(Section(heading, [plot, *tables]))
    sections.append(Section(tr("Methods"), [paragraph]))
    Report(comparison.title, comparison_verdict(comparison), sections).save(folder / "report.html")
