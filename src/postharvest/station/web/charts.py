"""Lay a cure out as lines for an SVG drawn on the server, so that a phone needs no charting script."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from postharvest.curing.messages import Unit, from_celsius
from postharvest.curing.schedule import Position
from postharvest.language import tr
from postharvest.station.storage.queries import Record

Point = tuple[float, float]
Trend = Mapping[int, Mapping[str, float]]
WIDTH, HEIGHT = 360, 190
LEFT, RIGHT, TOP, BOTTOM = 28, 352, 16, 170


@dataclass
class Line:
    style: str  # CSS classes
    points: Sequence[Point]
    label: str = ""
    broken: bool = True  # whether a gap in the points is drawn as a gap


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    paths: list[tuple[str, str]] = field(default_factory=list)  # style, SVG path
    legend: list[tuple[str, str]] = field(default_factory=list)


def _ticks(low: float, high: float, most: int) -> list[float]:
    rough = max(high - low, 1.0) / most
    power = 10 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [step * index for index in range(first, max(last, first + 1) + 1)]


def _chart(title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> Chart | None:
    lines = [line for line in lines if line.points]
    if not lines:
        return None
    xs, ys = ([point[axis] for line in lines for point in line.points] for axis in (0, 1))
    x_ticks, y_ticks = _ticks(max(min(xs), 0), max(xs), 7), _ticks(min(ys), max(ys), 6)
    x_scale, y_scale = (
        (RIGHT - LEFT) / (x_ticks[-1] - x_ticks[0]),
        (BOTTOM - TOP) / (y_ticks[-1] - y_ticks[0]),
    )

    def place(x: float, y: float) -> Point:
        return LEFT + (x - x_ticks[0]) * x_scale, BOTTOM - (y - y_ticks[0]) * y_scale

    chart = Chart(title, x_label, y_label, legend=[(line.style, line.label) for line in lines if line.label])
    chart.x_ticks = [(round(place(tick, 0)[0], 1), f"{tick:g}") for tick in x_ticks]
    chart.y_ticks = [(round(place(0, tick)[1], 1), f"{tick:g}") for tick in y_ticks]
    for line in lines:
        steps = [after[0] - before[0] for before, after in pairwise(line.points)]
        # Both the usual pace and its slow end count, since a barn's pace of readings can change.
        longest = 2.5 * statistics.quantiles(steps, n=5)[-1] if line.broken and len(steps) > 4 else math.inf
        moves = []
        for index, point in enumerate(line.points):
            starts = index == 0 or steps[index - 1] > longest or "dots" in line.style
            starts = index % 2 == 0 if "bars" in line.style else starts
            moves.append(("M{:.1f} {:.1f}h0" if starts else "L{:.1f} {:.1f}").format(*place(*point)))
        chart.paths.append((line.style, "".join(moves)))
    return chart


def _series(trend: Trend, channel: str, zero: float, seconds: float, unit: Unit | None = None) -> list[Point]:
    return [
        ((values["@time"] - zero) / seconds, from_celsius(values[channel], unit) if unit else values[channel])
        for values in trend.values()
        if channel in values
    ]


def _still_to_come(position: Position, aims: Mapping[str, float], column: int, unit: Unit) -> list[Point]:
    """The controller's table from now to its end."""
    points = [(position.cure_hours, aims[("dry_bulb", "wet_bulb")[column]])]
    hour = position.cure_hours - position.stage_hours
    for step in position.program[position.stage - 1 :]:
        for hours in (step.ramp_hours, step.hold_hours):
            hour += hours
            points += [(hour, step[column])] if hour > position.cure_hours else []
    return [(hour, from_celsius(value, unit)) for hour, value in points]


def _leaf_lines(leaves: Sequence[Record], zero: float, seconds: float) -> list[Line]:
    values = [((leaf["time"] - zero) / seconds, leaf["value"]) for leaf in leaves]
    ends = [
        ((leaf["time"] - zero) / seconds, leaf[end])
        for leaf in leaves
        if leaf["low"] is not None
        for end in ("low", "high")
    ]
    return [Line("leaf bars", ends), Line("leaf dots", values, tr("Leaf moisture"))]


def flue_charts(
    trend: Trend,
    leaves: Sequence[Record],
    zero: float,
    unit: Unit,
    ahead: tuple[Position, Mapping[str, float]] | None,
) -> list[Chart]:
    bulbs = []
    for column, (style, label) in enumerate((("dry", tr("Dry-bulb")), ("wet", tr("Wet-bulb")))):
        bulbs += [
            Line(f"{style} plan", _series(trend, f"@{style}_bulb", zero, 3600, unit)),
            Line(f"{style} plan", _still_to_come(*ahead, column, unit) if ahead else [], broken=False),
            Line(style, _series(trend, f"{style}_bulb", zero, 3600, unit), label),
        ]
    signs = [
        Line("yellow", _series(trend, "yellow_share", zero, 3600), tr("Yellow share")),
        Line("weight", _series(trend, "weight_loss", zero, 3600), tr("Weight loss")),
        Line("wet", _series(trend, "stem_moisture", zero, 3600), tr("Stem moisture")),
        *_leaf_lines(leaves, zero, 3600),
    ]
    first = _chart(tr("Bulbs against the schedule"), tr("hours"), f"°{unit}", bulbs)
    if first:
        first.legend.append(("plan", tr("Schedule")))
    return [chart for chart in (first, _chart(tr("The leaf's signs"), tr("hours"), "%", signs)) if chart]


def _band(
    trend: Trend, periods: Sequence[Mapping[str, Any]], name: str, zero: float, unit: Unit | None
) -> list[Point]:
    """The outline of the band that applied at each time: along its top, and back along its bottom."""
    staged = [(day, int(stage)) for day, stage in _series(trend, "@stage", zero, 86400)]
    corners = [point for pair in pairwise(staged) if pair[0][1] != pair[1][1] for point in pair]
    corners = staged[:1] + corners + staged[-1:]
    edges = [
        (day, periods[stage - 1][name][end]) for end in (1, 0) for day, stage in corners[:: 1 if end else -1]
    ]
    return [(day, from_celsius(value, unit) if unit else value) for day, value in edges]


def air_charts(
    trend: Trend, leaves: Sequence[Record], zero: float, unit: Unit, periods: Sequence[Mapping[str, Any]]
) -> list[Chart]:
    heat = [
        Line("dry band", _band(trend, periods, "temperature", zero, unit), tr("Band"), broken=False),
        Line("dry", _series(trend, "dry_bulb", zero, 86400, unit), tr("Temperature")),
    ]
    damp = [
        Line("wet band", _band(trend, periods, "humidity", zero, None), tr("Band"), broken=False),
        Line("wet", _series(trend, "humidity", zero, 86400), tr("Humidity")),
    ]
    charts = (
        _chart(
            tr("Leaf moisture"),
            tr("days"),
            leaves[-1]["unit"] if leaves else "",
            _leaf_lines(leaves, zero, 86400),
        ),
        _chart(tr("Temperature"), tr("days"), f"°{unit}", heat),
        _chart(tr("Humidity"), tr("days"), "%", damp),
    )
    return [chart for chart in charts if chart]
