"""The schedule job: a barn's sensors to the hour of the next stage and the two bulbs' offsets."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from postharvest.curing.adviser import Forecast
from postharvest.curing.messages import Message, to_celsius
from postharvest.curing.schedule import Position
from postharvest.errors import InputError
from postharvest.files.sheets import Sheet, read_sheet
from postharvest.jobs.options import PredictOptions
from postharvest.jobs.schedule_model import (
    Readings,
    Role,
    ScheduleModel,
    ScheduleSettings,
    clock_offsets,
    read_inputs,
)
from postharvest.jobs.sensor_log import (
    Features,
    SensorColumn,
    Timeline,
    join,
    read_features,
    screen,
)
from postharvest.language import phrase
from postharvest.model.arrays import Array
from postharvest.model.clock import run_clock
from postharvest.model.columns import groups_if_given
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag
from postharvest.model.fusion import Inputs
from postharvest.model.manifest import Manifest
from postharvest.model.row_counts import count_rows

STAGE, STAGE_HOURS = "stage", "stage_hours"  # the log's columns for the controller's position
UNCHANGED = phrase("the unchanged schedule")


def unchanged_schedule(
    sheet: Sheet, settings: ScheduleSettings, times: Array, target: int
) -> dict[str, Array]:
    """The baseline of a curer who changes nothing from here on; none for a target without a role."""
    if target != settings.roles.get("switch"):
        return {UNCHANGED: np.zeros(len(sheet))} if target in settings.roles.values() else {}
    lengths = np.array(settings.stage_lengths)
    ends = np.cumsum(lengths)
    switch = ends[np.searchsorted(ends, times, side="right").clip(max=len(ends) - 1)]
    if sheet.has(STAGE) and sheet.has(STAGE_HOURS):
        stages, elapsed = sheet.numbers(STAGE, strict=False), sheet.numbers(STAGE_HOURS, strict=False)
        known = np.isin(stages, np.arange(1, len(ends) + 1)) & np.isfinite(elapsed)
        switch[known] = (times - elapsed)[known] + lengths[stages[known].astype(np.int64) - 1]
    return {UNCHANGED: np.fmax(switch, times)} if np.isfinite(times).any() else {}


def outcomes(
    manifest: Manifest,
    readings: Readings,
    measured: Array,
    groups: Array,
    baselines: Sequence[dict[str, Array]],
) -> list[Outcome]:
    parts = zip(
        manifest.targets, measured.T, readings.predicted.T, readings.low.T, readings.high.T, strict=True
    )
    return [
        Outcome(target, values, predicted, groups, low, high, baselines=simpler)
        for (target, values, predicted, low, high), simpler in zip(parts, baselines, strict=True)
    ]


def predict(file: ModelFile, sheet: Sheet, options: PredictOptions) -> pd.DataFrame:
    return ScheduleModel(file).read(sheet)[0].table(file.manifest)


def evaluate(file: ModelFile, sheet: Sheet) -> Evaluation:
    model, manifest = ScheduleModel(file), file.manifest
    measured = np.column_stack([sheet.numbers(target.name) for target in manifest.targets])
    readings, timeline = model.read(sheet)
    offsets = clock_offsets(model.settings, timeline.times, model.targets)
    baselines = [
        {name: values + offsets[:, target] for name, values in run_clock(file, sheet, target).items()}
        | unchanged_schedule(sheet, model.settings, timeline.times, target)
        for target in range(model.targets)
    ]
    scored = outcomes(manifest, readings, measured, groups_if_given(sheet, manifest.group), baselines)
    evaluation = Evaluation(scored, details=details(model.settings, timeline, measured, readings))
    any_target = np.fmax.reduce(measured, axis=1)
    count_rows(
        evaluation, any_target, [readings.flags[row] for row in np.flatnonzero(np.isfinite(any_target))]
    )
    return evaluation


def details(
    settings: ScheduleSettings, timeline: Timeline, measured: Array, readings: Readings
) -> dict[str, object]:
    """What `reports.schedule.sections` draws from."""
    return {"settings": settings, "timeline": timeline, "measured": measured, "readings": readings}


class ScheduleReader:
    """A schedule model at a running barn: from its recent readings to the adviser's `Forecast`."""

    def __init__(self, file: ModelFile) -> None:
        if file.manifest.job != "schedule":
            raise InputError(f"This is a {file.manifest.job} model, and advice needs a schedule model.")
        self._model = ScheduleModel(file)
        self._settings, self._manifest = self._model.settings, file.manifest
        if not self._settings.roles:
            raise InputError(
                "This model cannot advise, because its targets have no roles. "
                "Train it with --target switch=COL,dry=COL,wet=COL."
            )

    @property
    def columns(self) -> list[str]:
        """The columns of a log that the model reads."""
        sensors = [column.name for sensor in self._settings.sensors for column in sensor.columns]
        return sensors + [column.name for column in self._manifest.inputs]

    def forecast(self, recent: pd.DataFrame, position: Position) -> Forecast:
        """`recent` holds the cure's last hours as a log: `hour` and the sensors' columns, with any gaps."""
        return self.forecasts(recent.assign(cure=0), {0: position})[0]

    def forecasts(self, recent: pd.DataFrame, positions: Mapping[int, Position]) -> dict[int, Forecast]:
        """The same for many barns at once, told apart by the number in the column `cure`."""
        places = list(positions.values())
        now = np.array([position.cure_hours for position in places])
        inputs, ages, flags = self._latest(recent, positions, now)
        outputs = self._model.outputs(inputs, now)
        doubts: list[Message | None] = [
            Message(phrase("An input of the model is missing, or unlike its training data.")) if row else None
            for row in flags
        ]
        for faulty, template in [
            (
                self._model.unfamiliar(inputs),
                phrase("The {sensor} readings are unlike the model's training data."),
            ),
            (~inputs.present, phrase("The model has no usable {sensor} reading.")),
        ]:
            for barn, sensor in np.argwhere(faulty):
                doubts[barn] = Message(template, {"sensor": self._settings.sensors[sensor].name})

        def role(name: Role, barn: int) -> float | None:
            if (target := self._settings.roles.get(name)) is None:
                return None
            value = float(self._manifest.targets[target].value(outputs[barn, target]))
            return value if name == "switch" else to_celsius(value, self._settings.unit, difference=True)

        return {
            key: Forecast(
                role("switch", barn),
                role("dry", barn),
                role("wet", barn),
                float(ages[barn]),
                doubts[barn],
                places[barn].stage,
            )
            for barn, key in enumerate(positions)
        }

    def _latest(
        self, recent: pd.DataFrame, positions: Mapping[int, Position], now: Array
    ) -> tuple[Inputs, Array, list[list[Flag]]]:
        """Each barn's latest usable value of every column, and the age of the oldest of them."""
        names = [name.casefold() for name in ["cure", "hour", *self.columns]]
        log = recent.rename(columns=str.casefold).reindex(columns=list(dict.fromkeys(names)))
        log["cure"] = pd.Index(list(positions)).get_indexer(pd.Index(log["cure"]))
        log = log[(log["cure"] >= 0) & (log["hour"] <= now[log["cure"]] + 0.1)]
        log = log.sort_values(["cure", "hour"], ignore_index=True)
        barns, hours = log["cure"].to_numpy(), log["hour"].to_numpy(dtype=np.float64)
        timeline = Timeline(hours, np.split(np.arange(len(log)), np.flatnonzero(np.diff(barns)) + 1))
        sheet, ages = read_sheet(log) if len(log) else None, np.zeros(len(now))

        def age(rows: Array) -> None:
            ages[barns[rows]] = np.maximum(ages[barns[rows]], now[barns[rows]] - hours[rows])

        def newest(column: SensorColumn) -> Features:
            latest = np.full((len(now), column.width), np.nan)
            if source := sheet:
                if column.kind != "number":  # reading files is the slow part, so only the last is read
                    named = log[column.name.casefold()]
                    last_named = _last_of_each(barns, named.notna().to_numpy())
                    source = source.with_column(column.name, named[last_named].reindex(log.index))
                values = screen(read_features(source, column), column, timeline).values
                rows = _last_of_each(barns, np.isfinite(values[:, 0]))
                latest[barns[rows]] = values[rows]
                age(rows)
            return Features(latest, {})

        sensors = [join([newest(column) for column in sensor.columns]) for sensor in self._settings.sensors]
        for name in {column.name.casefold() for column in self._manifest.inputs} - {STAGE, STAGE_HOURS}:
            age(_last_of_each(barns, log[name].notna().to_numpy()))
        context = log.groupby("cure").last().reindex(range(len(now))).reset_index(drop=True)
        context[STAGE] = [position.stage for position in positions.values()]
        context[STAGE_HOURS] = [position.stage_hours for position in positions.values()]
        context[(self._manifest.time or "hour").casefold()] = now
        inputs, flags = read_inputs(read_sheet(context), self._manifest, self._settings, sensors)
        return inputs, ages, flags


def _last_of_each(barns: Array, usable: Array) -> Array:
    """Each barn's last usable row. A barn's rows lie together."""
    rows = np.flatnonzero(usable)
    return np.asarray(rows[np.diff(barns[rows], append=-1) != 0])
