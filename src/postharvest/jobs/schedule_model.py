"""A schedule model file, unpacked: from a log to readings with intervals and flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, FiniteFloat

from postharvest.curing.messages import Unit
from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.sensor_log import (
    Features,
    Sensor,
    Timeline,
    read_sensor,
    read_timeline,
)
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.columns import encode_columns
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag, join_flags, unreadable
from postharvest.model.fusion import Fusion, Inputs, Method, Subset
from postharvest.model.intervals import Interval
from postharvest.model.lssvm import row_blocks, squared_distances
from postharvest.model.manifest import Manifest

Role = Literal["switch", "dry", "wet"]
LEAST_WIDENING = 1.15  # of the interval, when a sensor is missing


class Fallback(BaseModel):
    sensors: Subset
    intervals: list[Interval]
    errors: list[FiniteFloat]
    """Per target: the mean absolute error on held-out groups."""


class ScheduleSettings(BaseModel):
    """Stored under `settings["schedule"]`."""

    method: Method
    sensors: list[Sensor] = Field(min_length=1)
    asked: list[Subset] = []
    """The experts whose opinions are combined."""
    roles: dict[Role, int] = {}
    """The position of each role's target."""
    counts_down: bool = False
    """The experts give the hours until the switch, to which the row's time is added."""
    unit: Unit = "C"
    preset: str = ""
    stage_lengths: list[FiniteFloat] = []
    """Of the preset schedule, ramps included."""
    levels: list[tuple[int, FiniteFloat]] = []
    """(input, value): a `--use` number with few values, such as the stage, also gets a 0/1 input for each."""
    fallbacks: list[Fallback] = []
    """Best first. One has every sensor and never stands in: it is the yardstick of the others' errors."""


@dataclass
class Readings:
    """Each [rows, targets], NaN where no sensor is left."""

    predicted: Array
    low: Array
    high: Array
    flags: list[list[Flag]]

    def table(self, manifest: Manifest) -> pd.DataFrame:
        columns = {
            f"{target.name}_{suffix}": [float(f"{value:.5g}") for value in getattr(self, suffix)[:, index]]
            for index, target in enumerate(manifest.targets)
            for suffix in ("predicted", "low", "high")
        }
        return pd.DataFrame(columns).assign(flag=[join_flags(row) for row in self.flags])


def read_inputs(
    sheet: Sheet, manifest: Manifest, settings: ScheduleSettings, sensors: Sequence[Features]
) -> tuple[Inputs, list[list[Flag]]]:
    columns, flags = encode_columns(sheet, manifest.inputs)
    context = np.column_stack([columns, *(columns[:, place] == value for place, value in settings.levels)])
    inputs = Inputs([features.values for features in sensors], context.astype(np.float64))
    answered = inputs.answerable
    for sensor, features in zip(settings.sensors, sensors, strict=True):
        for row, reason in features.gaps.items():
            text = tr("{sensor} sensor missing ({reason})", sensor=sensor.name, reason=reason)
            flags[row].append(Flag("missing", text) if answered[row] else unreadable(text))
    return inputs, flags


def clock_offsets(settings: ScheduleSettings, times: Array, targets: int) -> Array:
    """[rows, targets]: what is added to the experts' outputs."""
    offsets = np.zeros((len(times), targets))
    if settings.counts_down:
        offsets[:, settings.roles["switch"]] = times
    return offsets


def reference_distances(rows: Array, references: Array) -> Array:
    """[rows, references], in the references' standard deviations per feature."""
    mean, scale = references.mean(axis=0), references.std(axis=0) + 1e-12
    squares = squared_distances((rows - mean) / scale, (references - mean) / scale)
    return np.asarray(np.sqrt(squares / rows.shape[1]))


class ScheduleModel:
    """A model file, unpacked."""

    def __init__(self, file: ModelFile) -> None:
        self.file, self.manifest = file, file.manifest
        self.settings = settings = file.manifest.part("schedule", ScheduleSettings)
        self.targets = len(file.manifest.targets)
        fallbacks = [fallback.sensors for fallback in settings.fallbacks]
        self.fusion = Fusion.from_arrays(
            file.arrays, settings.method, settings.asked, self.targets, fallbacks
        )

    def prepare(self, sheet: Sheet) -> tuple[Inputs, list[list[Flag]], Timeline]:
        names = [column.name for sensor in self.settings.sensors for column in sensor.columns]
        if not any(map(sheet.has, names)):
            raise InputError(
                f"{sheet.name} has none of the columns that the model reads: {', '.join(names)}."
            )
        timeline = read_timeline(sheet, self.manifest.time, self.manifest.group)
        sensors = [read_sensor(sheet, sensor, timeline) for sensor in self.settings.sensors]
        return *read_inputs(sheet, self.manifest, self.settings, sensors), timeline

    def unfamiliar(self, inputs: Inputs) -> Array:
        """[rows, sensors]."""
        far = np.zeros_like(inputs.present)
        for index, (sensor, block) in enumerate(zip(self.settings.sensors, inputs.sensors, strict=True)):
            references = self.file.arrays[f"reference{index}"]
            for rows in row_blocks(len(block)):
                far[rows, index] = reference_distances(block[rows], references).min(axis=1) > sensor.farthest
        return far

    def outputs(self, inputs: Inputs, times: Array) -> Array:
        return self.fusion.predict(inputs, self.targets) + clock_offsets(self.settings, times, self.targets)

    def with_intervals(self, outputs: Array, inputs: Inputs, flags: list[list[Flag]]) -> Readings:
        parts = [
            target.reading(values) for target, values in zip(self.manifest.targets, outputs.T, strict=True)
        ]
        predicted, low, high = np.stack(parts, axis=-1)
        for position, rows in self.fusion.routes(inputs):
            for target, interval in enumerate(
                [] if position is None else self.settings.fallbacks[position].intervals
            ):
                value = predicted[rows, target]
                half = np.maximum(interval.half_width(value), LEAST_WIDENING * (high[rows, target] - value))
                low[rows, target], high[rows, target] = value - half, value + half
        for row in np.flatnonzero(np.isnan(outputs).any(axis=1) & inputs.answerable):
            flags[row].append(unreadable(tr("the row has no time")))
        return Readings(predicted, low, high, flags)

    def read(self, sheet: Sheet) -> tuple[Readings, Timeline]:
        inputs, flags, timeline = self.prepare(sheet)
        for row, index in np.argwhere(self.unfamiliar(inputs)):
            text = tr(
                "{sensor} readings are unlike the training data", sensor=self.settings.sensors[index].name
            )
            flags[row].append(Flag("unfamiliar", text))
        return self.with_intervals(self.outputs(inputs, timeline.times), inputs, flags), timeline
