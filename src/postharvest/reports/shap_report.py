"""What `explain` shows for a stack: each feature's share, a beeswarm, and dependence on the period."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.photo_model import PhotoSettings, feature_labels, read_rows
from postharvest.jobs.trained import with_results
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.columns import read_clock
from postharvest.model.file import ModelFile
from postharvest.model.flags import join_flags
from postharvest.model.manifest import Manifest
from postharvest.progress import track
from postharvest.reports.page import Plot, Report, Section, Table
from postharvest.reports.shap_values import StackExplainer

_MOST_FEATURES, _MOST_PANELS, _MOST_ROWS_LISTED = 15, 6, 12
_PERIOD_NAMES = ("period", "时期", "晾制时期")


@dataclass
class Contributions:
    """A column per original feature, strongest first; a category's 0/1 inputs are summed into one."""

    effects: pd.DataFrame
    values: pd.DataFrame
    """The features themselves; a category as its position."""
    sources: dict[str, str]
    """Each feature's view, or the word for the `--use` columns."""

    @property
    def shares(self) -> "pd.Series[float]":
        strength = self.effects.abs().mean()
        return strength * 100 / max(strength.sum(), 1e-300)


def _contributions(file: ModelFile, kept: list[int], inputs: Array, effects: Array) -> Contributions:
    manifest = file.manifest
    labels = feature_labels(manifest.views, manifest.part("photo", PhotoSettings).recipe)
    sources = dict(
        zip(labels, np.repeat(manifest.views, len(labels) // len(manifest.views)).tolist(), strict=True)
    )
    sources |= {column.name: tr("leaf (sheet columns)") for column in manifest.inputs}
    owners = np.array(labels + [column.name for column in manifest.inputs for _ in range(column.width)])[kept]
    summed, values = {}, {}
    for name in dict.fromkeys(owners.tolist()):
        part = owners == name
        summed[name] = effects[:, part].sum(axis=1)
        values[name] = inputs[:, part].argmax(axis=1) if part.sum() > 1 else inputs[:, part][:, 0]
    order = sorted(summed, key=lambda name: -np.abs(summed[name]).mean())
    return Contributions(pd.DataFrame(summed)[order], pd.DataFrame(values)[order], sources)


def _draw_shares(found: Contributions, figure: Figure) -> None:
    by_source = found.shares.groupby(found.sources.get).sum().sort_values(ascending=False)
    colours = {source: f"C{index}" for index, source in enumerate(by_source.index)}
    top = found.shares.head(_MOST_FEATURES)
    for axes, shares in zip(figure.subplots(1, 2, width_ratios=[2, 3]), (by_source, top), strict=True):
        bars = axes.barh(
            shares.index, shares, color=[colours[found.sources.get(name, name)] for name in shares.index]
        )
        axes.bar_label(bars, fmt="%.1f", padding=2)
        axes.set_xlabel(tr("Share of the total effect, %"))
        axes.margins(x=0.15)
        axes.invert_yaxis()


def _swarm(values: Array) -> Array:
    """Offsets that fan out the points which share a place on the axis."""
    places = pd.Series(np.round(60 * (values - values.min()) / max(np.ptp(values), 1e-12)))
    rank = places.groupby(places).cumcount().to_numpy()
    return np.asarray(0.4 * np.ceil(rank / 2) * (-1.0) ** rank / max(np.ceil(rank.max() / 2), 4))


def _draw_beeswarm(found: Contributions, target: str, figure: Figure) -> None:
    axes = figure.subplots()
    names = list(found.effects.columns[:_MOST_FEATURES])
    for place, name in enumerate(names):
        effects, ranks = found.effects[name].to_numpy(), found.values[name].rank(pct=True)
        points = axes.scatter(
            effects, place + _swarm(effects), c=ranks, s=9, cmap="coolwarm", vmin=0, vmax=1, linewidths=0
        )
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel(tr("Effect on {target} (SHAP value)", target=target))
    axes.invert_yaxis()
    figure.colorbar(points, shrink=0.5).set_ticks([0, 1], labels=[tr("low"), tr("high")])


def _period(sheet: Sheet, manifest: Manifest, found: Contributions) -> tuple[str, Array] | None:
    """The period column if there is one, else the time, else the strongest `--use` column."""
    used = [name for name in found.effects if name in {column.name for column in manifest.inputs}]
    names = [
        sheet.column(str(name))
        for name in (*_PERIOD_NAMES, manifest.time, *used)
        if name and sheet.has(str(name))
    ]
    if not names:
        return None
    if names[0] == manifest.time:
        return names[0], read_clock(sheet, names[0], manifest.group)
    return names[0], sheet.numbers(names[0], strict=False) if sheet.holds_numbers(names[0]) else sheet.labels(
        names[0]
    )


def _draw_dependence(found: Contributions, name: str, period: Array, figure: Figure) -> None:
    if period.dtype.kind == "f":
        bands = (
            pd.qcut(period, 5, duplicates="drop") if len(np.unique(period)) > 8 else pd.Categorical(period)
        )
        codes = np.asarray(bands.codes)
        ends = [
            (period[codes == code].min(), period[codes == code].max())
            for code in np.unique(codes[codes >= 0])
        ]
        labels = [f"{low:g}" if low == high else f"{low:g} … {high:g}" for low, high in ends]
        codes = np.where(codes < 0, -1, np.searchsorted(np.unique(codes[codes >= 0]), codes))
    else:
        codes, categories = pd.factorize(period)
        labels = list(categories)
    features = list(found.effects.columns[:_MOST_PANELS])
    grid = figure.subplots(2, 3, sharey=True).ravel()
    for axes, feature in zip(grid, features, strict=False):
        for code, label in enumerate(labels):
            colour = colormaps["viridis"](0.92 * code / max(len(labels) - 1, 1))
            rows = codes == code
            axes.scatter(
                found.values[feature][rows],
                found.effects[feature][rows],
                s=9,
                color=colour,
                linewidths=0,
                label=label,
            )
        axes.set_xlabel(feature)
        if feature == name and period.dtype.kind != "f":
            places = found.values[feature].groupby(codes).first()
            axes.set_xticks(places.to_numpy(), labels, rotation=30, ha="right")
    for axes in grid[len(features) :]:
        axes.remove()
    figure.supylabel(tr("SHAP value"), fontsize=9)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper", title=name, markerscale=2)


def _each_reading(sheet: Sheet, rows: Array, found: Contributions, predicted: Array) -> Table:
    listed = []
    for index, row in enumerate(rows[:_MOST_ROWS_LISTED]):
        effects = found.effects.iloc[index]
        top = effects[effects.abs().sort_values(ascending=False).index[:3]]
        listed.append(
            (
                sheet.where(row),
                predicted[index],
                ", ".join(f"{name} {value:+.3g}" for name, value in top.items()),
            )
        )
    return Table(pd.DataFrame(listed, columns=["", tr("predicted"), tr("Largest effects")]))


def shap_report(file: ModelFile, sheet: Sheet) -> Report:
    manifest, target = file.manifest, file.manifest.targets[0]
    outputs = read_rows(file, sheet, keep=["inputs"])
    rows = np.flatnonzero(outputs.read)
    if not len(rows):
        raise InputError(f"No row can be explained. {sheet.where(0)}: {join_flags(outputs.flags[0])}")
    explainer = StackExplainer(file)
    inputs = outputs.kept["inputs"][rows]
    batches = np.array_split(inputs, len(inputs) // 32 + 1)
    effects = target.slope * np.vstack([explainer.values(batch) for batch in track(batches, "Explaining")])
    found = _contributions(file, explainer.settings.kept, inputs, effects)
    base = target.slope * explainer.base + target.offset
    predicted = target.value(outputs.output[rows, 0])

    strongest = ", ".join(f"{name} ({share:.0f}%)" for name, share in found.shares.head(3).items())
    lines = [
        tr("The readings of {target} rest most on {features}.", target=target.name, features=strongest),
        tr(
            "Each reading starts from {base:.4g}, the typical training sample's, and each feature's SHAP "
            "value moves it up or down. This shows what the model uses, not what causes what.",
            base=base,
        ),
    ]
    if len(rows) < len(sheet):
        lines.append(tr("{count} rows could not be read and were left out.", count=len(sheet) - len(rows)))
    swarm = Plot(
        partial(_draw_beeswarm, found, target.name),
        tr("One point per sample, coloured by the feature's value."),
        (8, 5),
    )
    sections = [
        Section(tr("Shares"), [Plot(partial(_draw_shares, found), size=(8, 4))]),
        Section(tr("Each feature's effect"), [swarm]),
    ]
    if (period := _period(sheet.take(rows), manifest, found)) and len(rows) > 1:
        dependence = Plot(partial(_draw_dependence, found, *period), size=(8, 5))
        sections.append(Section(tr("Dependence on {period}", period=period[0]), [dependence]))
    sections.append(Section(tr("The first readings"), [_each_reading(sheet, rows, found, predicted)]))

    data = found.effects.add_prefix("shap: ")
    data.insert(0, "shap: base", base)
    # A reading is kept within what is possible; without this share the row would not add up.
    cut = predicted - (target.slope * outputs.output[rows, 0] + target.offset)
    data = data.assign(**{"shap: limit": cut, f"{target.name}_predicted": predicted})
    table = with_results(sheet, data.set_axis(rows).reindex(range(len(sheet))))
    return Report(tr("What the model reads {target} from", target=target.name), lines, sections, table)
