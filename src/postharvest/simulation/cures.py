"""Simulated cure logs: what a barn's sensors read each hour, and what a simulated curer did about it."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from postharvest.curing.adviser import SIGNS, Forecast, Reading, advise
from postharvest.curing.schedule import Position
from postharvest.curing.schedule_file import read_schedule
from postharvest.files.results import write_table
from postharvest.simulation.barn import Barn, Loads, Outcome
from postharvest.simulation.controller import DRY, WET, Controllers
from postharvest.simulation.curer import Curer
from postharvest.simulation.sensors import Sensors

_RECENT_HOURS = 6

Forecaster = Callable[[pd.DataFrame, Mapping[int, Position]], Mapping[int, Forecast]]
"""Such as `ScheduleReader.forecasts`."""


def _read(controllers: Controllers, sensors: Sensors) -> pd.DataFrame:
    """A row for each barn that is still curing, indexed by the barn."""
    clock = {
        "hour": controllers.barn.hours,
        "stage": controllers.index + 1,
        "stage_hours": controllers.stage_hours,
    }
    table = pd.DataFrame({"cure": np.arange(len(controllers.index)), **clock, **sensors.read()})
    return table[controllers.running]


def curer_log(loads: Loads, seed: int = 0) -> tuple[pd.DataFrame, Outcome]:
    """Let the curer cure these loads, and log every hour."""
    schedule = read_schedule()
    controllers = Controllers(schedule, Barn(loads))
    sensors, curer = Sensors(controllers.barn, seed), Curer(controllers, seed=seed)
    hours = []

    def each_hour() -> None:
        table = _read(controllers, sensors)
        curer.visit()
        offsets = (controllers.steps - np.array(schedule.program)[controllers.index])[controllers.running]
        hours.append(table.assign(switch_hour=np.nan, dry_offset=offsets[:, DRY], wet_offset=offsets[:, WET]))

    outcome = controllers.cure(each_hour)
    log = pd.concat(hours).sort_values(["cure", "hour"], ignore_index=True)
    log["switch_hour"] = controllers.ended_at[log["cure"], log["stage"] - 1]
    names = [f"cure-{seed}-{number + 1:0{len(str(len(loads)))}}" for number in log["cure"]]
    return log.round(3).assign(cure=names, simulated="yes"), outcome


def cure_by_advice(
    controllers: Controllers,
    seed: int = 0,
    forecaster: Forecaster | None = None,
    signs: tuple[str, ...] = SIGNS,
) -> Outcome:
    """Follow the adviser every hour. It sees the sensors and the controller, never the leaf's true state."""
    sensors = Sensors(controllers.barn, seed)
    recent: list[pd.DataFrame] = []

    def each_hour() -> None:
        recent[:] = [*recent[1 - _RECENT_HOURS :], _read(controllers, sensors)]
        positions = {barn: controllers.position(barn) for barn in recent[-1].index}
        forecasts = forecaster(pd.concat(recent), positions) if forecaster else {}
        names = ["dry_bulb", "wet_bulb", *signs]
        for (barn, position), values in zip(
            positions.items(), recent[-1][names].to_numpy().tolist(), strict=True
        ):
            readings = {name: Reading(value) for name, value in zip(names, values, strict=True)}
            controllers.write(
                advise(controllers.schedule, position, readings, forecasts.get(barn)).program, barn
            )

    return controllers.cure(each_hour)


def simulate(folder: Path, seed: int = 0, cures: int = 12) -> Path:
    """Write cures.csv: hourly sensor readings of simulated flue-cures, with a simulated curer's adjustments.

    Parameters
    ----------
    seed
        Another seed gives other loads of leaf.
    cures
        How many loads are cured.
    """
    path = folder / "cures.csv"
    write_table(curer_log(Loads.draw(cures, seed), seed)[0], path)
    return path
