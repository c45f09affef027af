"""Find a log's sensors from `--sensor`, and learn what each one's readings look like while it works."""

import re
from collections.abc import Collection

import numpy as np

from postharvest.errors import InputError, UnreadableError
from postharvest.files.curves import CURVE_SUFFIXES, read_curves
from postharvest.files.photos import PHOTO_SUFFIXES
from postharvest.files.sheets import Sheet
from postharvest.jobs.options import split_names
from postharvest.jobs.schedule_model import reference_distances
from postharvest.jobs.sensor_log import (
    Features,
    Sensor,
    SensorColumn,
    Timeline,
    join,
    read_features,
    screen,
    steady_for,
)
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.training.options.schedule import Options
from postharvest.training.splits import FEWEST_GROUPS

MOST_SENSORS = 8
_SMOOTHED = ("moisture", "水分")
_REFERENCE_ROWS = 600
_EXAMPLE = "such as --sensor odour=MQ2,MQ3 --sensor moisture=stem_pct"


def sensor_columns(sheet: Sheet, options: Options, reserved: Collection[str]) -> dict[str, list[str]]:
    """Each sensor's columns. `reserved` are the targets, the group and the time, which no sensor may read."""
    sensors: dict[str, list[str]] = {}
    name = ""
    for part in split_names(options.sensor):
        if len(pieces := re.split("[=＝]", part, maxsplit=1)) == 2 and not sheet.has(part):
            name, part = pieces[0].strip(), pieces[1].strip()
        if not name or not part:
            raise InputError(f"--sensor takes a name and its columns, {_EXAMPLE}.")
        if "*" in part and not sheet.has(part):
            pattern = re.compile(".*".join(map(re.escape, part.split("*"))), re.IGNORECASE)
            columns = [column for column in sheet.table.columns if pattern.fullmatch(column)]
            if not columns:
                raise InputError(f"--sensor {name}: no column of {sheet.name} matches '{part}'.")
        else:
            columns = [sheet.column(part)]
        for column in columns:
            if column in reserved:
                raise InputError(
                    f"--sensor {name} takes in '{column}', which is a target, the group or the time. "
                    "Leave it out."
                )
            if any(column in known for known in sensors.values()):
                raise InputError(f"--sensor names '{column}' twice. Give each column to one sensor.")
            sensors.setdefault(name, []).append(column)
    if not 1 <= len(sensors) <= MOST_SENSORS:
        raise InputError(f"Name from 1 to {MOST_SENSORS} sensors, each with its columns, {_EXAMPLE}.")
    return sensors


def _describe(sheet: Sheet, sensor: str, name: str, options: Options) -> SensorColumn:
    if name in sheet.file_columns(PHOTO_SUFFIXES):
        return SensorColumn(name=name, kind="photo")
    if name not in sheet.file_columns(CURVE_SUFFIXES):
        if np.isfinite(sheet.numbers(name, strict=False)).sum() < 0.1 * (sheet.labels(name) != "").sum():
            sheet.numbers(name)  # refuses, naming the first cell that is no number
        return SensorColumn(name=name, smoothing=options.smoothing * (sensor.casefold() in _SMOOTHED))
    window = options.odour_window
    if len(window) != 2 or not 0 <= window[0] < window[1] < np.inf:
        raise InputError("--odour-window takes a first and a last minute, such as 15,40.")
    errors = []
    for path in filter(None, sheet.paths(name)):
        try:
            channels = read_curves(path).channels
        except UnreadableError as error:
            errors.append(error)
            continue
        return SensorColumn(
            name=name, kind="curves", channels=channels, window=window, three_points=options.as_published
        )
    raise InputError(f"{sheet.name}: no curve file under '{name}' can be read. {errors[0]}")


def _learn_faults(column: SensorColumn, features: Features, timeline: Timeline) -> None:
    values = features.values
    low, high = np.nanpercentile(values, [5, 95], axis=0)
    # A feature that is nearly always the same, such as a switch, has only its extremes to go by.
    margin = np.where(high > low, 3 * (high - low), np.nanmax(values, axis=0) - np.nanmin(values, axis=0))
    column.bounds = list(zip((low - margin).tolist(), (high + margin).tolist(), strict=True))
    if column.kind == "number":
        sane = values[(values >= low - margin) & (values <= high + margin)]
        column.end_stops = [float(sane.min()), float(sane.max())]
    steady, runs = (
        steady_for(values, timeline, column.end_stops),
        [rows for rows in timeline.runs if np.isfinite(values[rows, 0]).sum() > 1],
    )
    if runs:
        # Steady is not dead: the yardstick is how long the column rests in the cures where it moves most.
        usual = np.percentile([steady[rows].max() for rows in runs], 25)
        length = np.median([np.ptp(timeline.times[rows]) for rows in runs])
        column.longest_steady = float(
            max(3 * usual, 0.04 * length, 5 * length / np.median([len(rows) for rows in runs]))
        )


def learn_sensors(
    sheet: Sheet, named: dict[str, list[str]], options: Options, timeline: Timeline, groups: Array
) -> tuple[list[Sensor], list[Features], list[str]]:
    """The sensors that work, their features, and notes on whatever was set aside."""
    sensors, features, notes, dead = [], [], [], []
    for name, names in named.items():
        columns, parts = [], []
        for column in (_describe(sheet, name, column_name, options) for column_name in names):
            raw = read_features(sheet, column)
            known = np.isfinite(raw.values[:, 0])
            if len(set(groups[known])) < FEWEST_GROUPS or not np.ptp(raw.values[known], axis=0).any():
                cause = next(iter(raw.gaps.values()), tr("it never changes"))
                dead.append(tr("The column {column} was left out: {cause}.", column=column.name, cause=cause))
                continue
            _learn_faults(column, raw, timeline)
            columns.append(column)
            parts.append(screen(raw, column, timeline))
        if not columns:
            continue
        sensors.append(Sensor(name=name, columns=columns))
        features.append(join(parts))
        if gaps := features[-1].gaps:
            template = tr(
                "The {sensor} sensor is missing in {count} rows, where the others stand in.",
                sensor=name,
                count=len(gaps),
            )
            notes.append(f"{template} {sheet.where(min(gaps))}: {gaps[min(gaps)]}.")
    if not sensors:
        raise InputError(f"{sheet.name} has no sensor that works in {FEWEST_GROUPS} groups. {' '.join(dead)}")
    return sensors, features, dead + notes


def learn_references(sensor: Sensor, block: Array, groups: Array, seed: int) -> Array:
    """Rows that stand for the training data. Sets how far a new cure's readings may lie from them."""
    known = np.random.default_rng(seed).permutation(np.flatnonzero(np.isfinite(block).all(axis=1)))
    kept, tried = known[:_REFERENCE_ROWS], known[: 8 * _REFERENCE_ROWS]
    distances = reference_distances(block[tried], block[kept])
    nearest = np.where(groups[tried, None] == groups[kept], np.inf, distances).min(axis=1)
    sensor.farthest = max(1.5 * float(np.percentile(nearest[np.isfinite(nearest)], 99.5)), 0.5)
    return np.asarray(block[kept])
