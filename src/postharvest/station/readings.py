"""Take a reading in: screen it, keep it whatever it says, and let only its good values act."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from postharvest.curing.humidity import relative_humidity
from postharvest.curing.screening import out_of_range
from postharvest.errors import InputError
from postharvest.station.barn import Barn, ConflictError
from postharvest.station.state import Latest
from postharvest.station.storage import queries, tables
from postharvest.station.storage.store import Row, StorageError

FUTURE_SECONDS = 300.0  # a sender's clock may run this far ahead
MOST_CHANNELS = 100
MOST_UNSTORED = 200


@dataclass(frozen=True)
class Posted:
    name: str  # the sender's id for it, or its time
    seconds: float | None
    values: dict[str, float | None]


def _fingerprint(channels: Iterable[str]) -> int:
    return zlib.crc32(" ".join(sorted(channels)).encode())


def _derived(barn: Barn, good: Mapping[str, float], measured: Iterable[str]) -> dict[str, float]:
    derived, cure = {}, barn.state.cure
    if not barn.flue and {"dry_bulb", "wet_bulb"} <= good.keys() and "humidity" not in measured:
        humidity = relative_humidity(good["dry_bulb"], good["wet_bulb"], barn.site.settings.altitude_m)
        derived["humidity"] = round(float(humidity), 1)
    if cure and cure.fresh_kg and "weight" in good and "weight_loss" not in measured:
        derived["weight_loss"] = round(100 * (1 - good["weight"] / cure.fresh_kg), 2)
    return derived


def _weigh_fresh_load(barn: Barn, good: Mapping[str, float]) -> None:
    """Weight loss counts from the first hours; a scale first heard from later would understate it."""
    cure = barn.state.cure
    if cure and cure.fresh_kg is None and good.get("weight") and barn.now() - cure.hour_zero < 2 * 3600:
        started = cure.preset or not barn.has_table
        cure.fresh_kg = good["weight"] if started else None


def remember(
    barn: Barn, values: Mapping[str, float | None], marks: Mapping[str, str], seconds: float
) -> None:
    for channel, value in values.items():
        earlier = barn.state.latest.get(channel, Latest(None, -math.inf))
        if seconds < earlier.time:
            continue
        if mark := marks.get(channel):
            barn.state.latest[channel] = earlier._replace(value=value, time=seconds, mark=mark)
        else:
            barn.state.latest[channel] = Latest(value, seconds, None, value, seconds)


def _context(barn: Barn) -> dict[str, float]:
    """The stage and its set-points, under names that no sensor can have."""
    position, cure = barn.position(), barn.state.cure
    context = {f"@{channel}": round(aim, 2) for channel, aim in barn.targets(barn.good(), position).items()}
    if barn.state.running is False:
        return {}
    if position:
        context |= {"@dry": position.step.dry, "@wet": position.step.wet}
    return context | ({"@stage": cure.stage} if cure and (position or not barn.flue) else {})


def take_reading(
    barn: Barn, raw: Mapping[str, float | None], seconds: float, key: str = "", *, from_camera: bool = False
) -> list[Row]:
    """Apply a reading to the barn, whose lock is held. Returns the rows to store, the reading's own first."""
    values = {
        name: value if value is not None and math.isfinite(value) else None for name, value in raw.items()
    }
    now, latest = barn.now(), barn.state.latest
    newest = all(seconds >= latest[channel].time for channel in values if channel in latest)
    marks: dict[str, Any]
    if seconds > now + FUTURE_SECONDS:
        marks = dict.fromkeys(values, "future")
    else:
        marks = barn.screen.marks(values, seconds) if newest else out_of_range(values)
    reading = {"barn": barn.id, "time": seconds, "key": key, "data": values, "marks": marks or None}
    rows = [Row(tables.readings, reading)]
    if "future" in marks.values():
        return rows

    good = {channel: value for channel, value in values.items() if value is not None and channel not in marks}
    live = newest and now - seconds <= queries.SLOT_SECONDS
    if barn.state.cure and "yellow_share" in good and not from_camera:
        barn.state.cure.yellow_is_measured = True
    if live:
        _weigh_fresh_load(barn, good)
    derived = _derived(barn, good, values)
    derived_marks = out_of_range(derived)
    remember(barn, values | derived, marks | derived_marks, min(seconds, now))
    good |= {channel: value for channel, value in derived.items() if channel not in derived_marks}

    slot, channels = int(seconds // queries.SLOT_SECONDS), _fingerprint(good)
    if good and barn.trend_slots.get(channels) != slot:
        barn.trend_slots[channels] = slot
        data = good | {"@time": seconds} | (_context(barn) if live else {})
        rows.append(Row(tables.trend, {"barn": barn.id, "slot": slot, "channels": channels, "data": data}))
    return rows


async def post_readings(barn: Barn, posted: Sequence[Posted]) -> list[dict[str, Any]]:
    """Store readings sent over HTTP, all or none. Once this returns they survive a power cut."""
    # Two sensors in one barn may both count from 1, so the channels are part of the key.
    keys = [f"{reading.name} {_fingerprint(reading.values):08x}" for reading in posted]
    async with barn.lock:
        known = await barn.site.store.read(queries.readings_by_key, barn.id, keys)
        sent = {key: row["data"] for key, row in known.items()}
        for key, reading in zip(keys, posted, strict=True):
            if sent.setdefault(key, reading.values) != reading.values:
                raise ConflictError(
                    f"The reading {reading.name!r} was sent before with other values. Give each its own id."
                )
        if len(barn.state.latest.keys() | {name for one in posted for name in one.values}) > MOST_CHANNELS:
            raise InputError(
                f"A barn can have {MOST_CHANNELS} channels at most. Keep each sensor's name the same."
            )

        new: dict[str, list[Row]] = {}
        timed = [
            (barn.now() if one.seconds is None else one.seconds, key, one)
            for key, one in zip(keys, posted, strict=True)
        ]
        for seconds, key, reading in sorted(timed, key=lambda entry: entry[0]):
            if key not in known and key not in new:
                retried = barn.unstored.pop(key, None)
                same = retried and retried[0].values["data"] == reading.values
                new[key] = retried if retried and same else take_reading(barn, reading.values, seconds, key)
        rows = [row for its_rows in new.values() for row in its_rows]
        try:
            if rows:
                await barn.site.store.commit(*rows, *([barn.state_row()] if len(rows) > len(new) else []))
        except StorageError:
            # Alarms have seen these already. A retry must not pass through the screen as a further reading.
            barn.unstored = dict(list((barn.unstored | new).items())[-MOST_UNSTORED:])
            raise
        barn.advised_at = -math.inf
    answers = []
    for key in keys:
        first_time = key not in known
        row = known.setdefault(key, new[key][0].values) if first_time else known[key]
        answers.append({"stored": first_time, "marks": row["marks"] or {}})
    return answers
