"""A cure's history in the layout that `train schedule` takes. Export and live advice share it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from postharvest.curing.adviser import Forecast
from postharvest.curing.messages import Message
from postharvest.errors import InputError
from postharvest.station.barn import Barn
from postharvest.station.frames import decode
from postharvest.station.models import Models
from postharvest.station.storage import queries, tables
from postharvest.station.storage.queries import SLOT_SECONDS, Record

if TYPE_CHECKING:
    from postharvest.curing.schedule import Position
    from postharvest.jobs.schedule import ScheduleReader

SLOTS_AN_HOUR = 3600 // SLOT_SECONDS
RECENT_HOURS = 7
FORECAST_EVERY_SECONDS = 1200.0


def good_frames(connection: Connection, barn: str, start: float, end: float) -> list[Record]:
    frames = queries.between(connection, tables.frames, barn, start, end)
    return [frame for frame in frames if frame["file"] and not frame["flags"]]


def hourly(
    trend: dict[int, dict[str, float]], frames: Sequence[Record], hour_zero: float
) -> list[dict[str, Any]]:
    """A row for each hour, counted back from the last, with each sensor's newest value within that hour."""
    slots: dict[int, dict[str, Any]] = defaultdict(
        dict, {slot: dict(values) for slot, values in trend.items()}
    )
    for frame in frames:
        values = slots[int(frame["time"] // SLOT_SECONDS)]
        values |= {"@frame": frame["file"], "@time": max(frame["time"], values.get("@time", 0))}
    last, rows = max(slots, default=0), defaultdict[int, dict[str, Any]](dict)
    for slot in sorted(slots):
        rows[(last - slot) // SLOTS_AN_HOUR].update(slots[slot])
    return [{"hour": round((row["@time"] - hour_zero) / 3600, 3)} | row for row in rows.values()]


def _recent(
    connection: Connection, barn: str, start: float, end: float, hour_zero: float
) -> list[dict[str, Any]]:
    return hourly(
        queries.trend(connection, barn, start, end), good_frames(connection, barn, start, end), hour_zero
    )


def _forecast(
    reader: "ScheduleReader",
    rows: list[dict[str, Any]],
    position: "Position",
    data: Path,
    inputs: dict[str, Any],
) -> Forecast:
    import pandas as pd

    rows = [inputs | row | {"photo": data / row["@frame"] if "@frame" in row else None} for row in rows]
    recent = pd.DataFrame(rows, columns=list(dict.fromkeys(["hour", *reader.columns])))
    try:
        return reader.forecast(recent, position)
    except InputError as error:
        return Forecast(doubt=Message("{cause}", {"cause": str(error)}))


async def refresh_forecast(barn: Barn, models: Models) -> None:
    """Ask the barn's schedule model again, if it is time to or the stage or the model has changed."""
    reader, cure, position, now = models.schedule_for(barn), barn.state.cure, barn.position(), barn.now()
    if reader is None or cure is None or position is None:
        return
    file = models.slot("schedule", barn).file
    simulated = file is None or file.manifest.simulated
    basis = (id(reader), cure.id, position.stage)
    if basis == barn.forecast_basis and now - barn.forecast_at < FORECAST_EVERY_SECONDS:
        return
    start = max(cure.started, now - 3600 * RECENT_HOURS)
    rows = await barn.site.store.read(_recent, barn.id, start, now, cure.hour_zero)
    forecast = await decode(_forecast, reader, rows, position, barn.site.settings.data, dict(cure.inputs))
    barn.forecast, barn.forecast_at, barn.forecast_basis = forecast, now, basis
    barn.forecast_simulated, barn.advised_at = simulated, float("-inf")
