"""The one path from a cure's log to its sensors' features, for training, prediction and the station."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, FiniteFloat

from postharvest.errors import UnreadableError
from postharvest.features.leaf_colour import COLOUR_NAMES, WORKING_SIZE, colour_features
from postharvest.features.odour import RESPONSE_MINUTES, odour_integrals, smooth_past
from postharvest.files.curves import read_curves
from postharvest.files.photos import read_photo
from postharvest.files.sheets import Sheet
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.columns import read_clock
from postharvest.parallel import spread


class SensorColumn(BaseModel):
    """One column of a log, and what training learned of a working sensor's readings in it."""

    name: str
    kind: Literal["number", "photo", "curves"] = "number"
    channels: list[str] = []
    """Of the curve files."""
    window: tuple[FiniteFloat, FiniteFloat] = RESPONSE_MINUTES
    three_points: bool = False
    bounds: list[tuple[FiniteFloat, FiniteFloat]] = []
    """Per feature. A reading beyond them is a fault of the sensor."""
    longest_steady: FiniteFloat | None = None
    """A reading that has not changed in the least for longer than this is frozen."""
    end_stops: list[FiniteFloat] = []
    """The lowest and highest number read in training, such as 0 and 100%."""
    smoothing: FiniteFloat = 0.0

    @property
    def width(self) -> int:
        return {"number": 1, "photo": len(COLOUR_NAMES), "curves": len(self.channels)}[self.kind]


class Sensor(BaseModel):
    name: str
    columns: list[SensorColumn] = Field(min_length=1)
    farthest: FiniteFloat = 0.0
    """A reading further than this from every reference row is unfamiliar."""


class Features(NamedTuple):
    values: Array
    """[rows, features], NaN in a row with a gap."""
    gaps: dict[int, str]
    """Why, for each such row."""


class Timeline(NamedTuple):
    times: Array
    """NaN where a row has none."""
    runs: list[Array]
    """Each cure's rows that have a time, in its order."""


def read_timeline(sheet: Sheet, time: str | None, group: str | None) -> Timeline:
    """A sheet with no group column is one cure. One with no time has no past to smooth over."""
    if not time or not sheet.has(time):
        return Timeline(np.full(len(sheet), np.nan), [])
    times = read_clock(sheet, time, group)
    cures = pd.factorize(sheet.labels(group))[0] if group and sheet.has(group) else np.zeros(len(sheet))
    order = np.lexsort((times, cures))
    order = order[np.isfinite(times[order])]
    return Timeline(times, np.split(order, np.flatnonzero(np.diff(cures[order])) + 1) if len(order) else [])


def _file_features(column: SensorColumn, path: Path) -> Array | str:
    try:
        if column.kind == "photo":
            values = colour_features(read_photo(path, WORKING_SIZE))
            fault = tr("{file} shows no leaf", file=path.name)
        else:
            _, minutes, curves = read_curves(path, column.channels)
            values = odour_integrals(minutes, curves, column.window, column.three_points)
            start, end = column.window
            fault = tr(
                "{file} does not cover minutes {start:g} to {end:g}", file=path.name, start=start, end=end
            )
    except UnreadableError as error:
        return str(error).rstrip(".")
    return values if np.isfinite(values).all() else fault


def read_features(sheet: Sheet, column: SensorColumn) -> Features:
    """A column's numbers, or the features of the files that it names, before any screening."""
    values, name = np.full((len(sheet), column.width), np.nan), column.name
    if not sheet.has(name):
        return Features(values, dict.fromkeys(range(len(sheet)), tr("no column {column}", column=name)))
    gaps, blank = {}, tr("{column} is blank", column=name)
    if column.kind == "number":
        values[:, 0] = sheet.numbers(name, strict=False)
        if len(rows := np.flatnonzero(~np.isfinite(values[:, 0]))):
            # Such as 1,234, which is a number but could be either of two.
            doubts = {row: why for row, why in sheet.bad_cells(name).items() if "is not a number" not in why}
            for row, text in zip(rows.tolist(), sheet.labels(name)[rows], strict=True):
                why = tr("{column} '{value}' is not a number", column=name, value=text) if text else blank
                gaps[row] = doubts.get(row, why).rstrip(".")
        values[rows] = np.nan
        return Features(values, gaps)
    paths = sheet.paths(name)
    distinct = list(dict.fromkeys(path for path in paths if path))
    found = dict(
        zip(distinct, spread(partial(_file_features, column), distinct, f"Reading {name}"), strict=True)
    )
    for row, path in enumerate(paths):
        result = found[path] if path else blank
        if isinstance(result, str):
            gaps[row] = result
        else:
            values[row] = result
    return Features(values, gaps)


def steady_for(values: Array, timeline: Timeline, end_stops: Sequence[float]) -> Array:
    """Per row, the longest time for which any of its features has kept exactly its value.

    A reading that crept up to an end of its scale and rests there, as yellow does at 100%, does not count.
    One that starts there, as yellow does at 0%, counts for a quarter.
    """
    steady = np.zeros(len(values))
    if not timeline.runs:
        return steady
    order = np.concatenate(timeline.runs)
    cures = np.repeat(np.arange(len(timeline.runs)), [len(run) for run in timeline.runs])
    known = np.isfinite(values[order, 0])
    order, cures = order[known], cures[known]
    changed = np.ones(values[order].shape, dtype=bool)
    changed[1:] = (np.diff(values[order], axis=0) != 0) | (np.diff(cures) != 0)[:, None]
    since = np.maximum.accumulate(changed * np.arange(len(order))[:, None], axis=0).min(axis=1)
    steady[order] = timeline.times[order] - timeline.times[order[since]]
    if end_stops:
        value, before = values[order, 0], np.maximum(since - 1, 0)
        resting, from_start = np.isin(value, end_stops), (since == 0) | (cures[before] != cures)
        crept = ~from_start & (np.abs(value[before] - value) < 0.1 * np.ptp(end_stops))
        steady[order[resting & crept]] = 0.0
        steady[order[resting & from_start]] /= 4
    return steady


def screen(features: Features, column: SensorColumn, timeline: Timeline) -> Features:
    """Make gaps of wild and frozen readings, and only then smooth: a spike must not enter the filter."""
    values, gaps = features.values.copy(), dict(features.gaps)
    low, high = np.array(column.bounds).T
    faults = {
        tr("{column} is out of range", column=column.name): ((values < low) | (values > high)).any(axis=1)
    }
    if column.longest_steady is not None:
        frozen = steady_for(values, timeline, column.end_stops) > column.longest_steady
        faults[tr("{column} has stopped changing", column=column.name)] = frozen
    for reason, faulty in faults.items():
        values[faulty] = np.nan
        gaps = dict.fromkeys(np.flatnonzero(faulty).tolist(), reason) | gaps
    for rows in timeline.runs if column.smoothing else []:
        values[rows, 0] = smooth_past(timeline.times[rows], values[rows, 0], column.smoothing)
    return Features(values, gaps)


def join(parts: Sequence[Features]) -> Features:
    """A sensor's columns side by side. A gap in any of them is a gap of the sensor."""
    gaps = {row: reason for part in reversed(parts) for row, reason in part.gaps.items()}
    return Features(np.hstack([part.values for part in parts]), gaps)


def read_sensor(sheet: Sheet, sensor: Sensor, timeline: Timeline) -> Features:
    return join([screen(read_features(sheet, column), column, timeline) for column in sensor.columns])
