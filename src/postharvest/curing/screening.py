"""Check raw readings for range, rate and a frozen probe, before anything smooths them or acts on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

from postharvest.language import phrase

Mark = Literal["missing", "range", "rate", "frozen", "above_dry", "future"]

MARK_NAMES: dict[str, str] = {
    "missing": phrase("no value"),
    "range": phrase("out of range"),
    "rate": phrase("changed too fast"),
    "frozen": phrase("frozen"),
    "above_dry": phrase("above the dry-bulb"),
    "future": phrase("dated in the future"),
}
# Each wet-bulb with the dry-bulb of its tier, and each bulb with the set-point that it should follow.
TIERS = {"wet_bulb": "dry_bulb", "wet_bulb_lower": "dry_bulb_lower"}
BULBS = {**dict.fromkeys(TIERS.values(), "dry_setpoint"), **dict.fromkeys(TIERS, "wet_setpoint")}
TEMPERATURES = (*BULBS, "dry_setpoint", "wet_setpoint")

# 80 °C is above every schedule's limit and below the 85 °C that a digital probe reports as it powers up.
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(TEMPERATURES, (-20.0, 80.0)),
    **dict.fromkeys(("humidity", "humidity_lower", "yellow_share"), (0.0, 100.0)),
    "stem_moisture": (1.0, 100.0),  # a pin that has fallen out reads 0, which would end a cure
    "weight": (0.0, 100_000.0),
    "weight_loss": (-5.0, 95.0),
}
STEP_C = 5.0  # allowed between any two readings
RATE_C_PER_MINUTE = 1.0  # and this much more for the time between them
READINGS_TO_BELIEVE_A_JUMP = 3
SETPOINT_TRAVEL_C = 2.5  # a probe that has not moved at all while its set-point went this far is frozen
WET_OVER_DRY_C = 0.5  # two good probes in saturated air differ by this much


@dataclass
class _Probe:
    value: float
    time: float
    setpoint_when_it_last_moved: float | None
    jumped_to: float = math.nan
    readings_there: int = 0


@lru_cache(maxsize=1024)
def meant_by(channel: str) -> str | None:
    """The known channel that this name misspells. Any name is stored, but only those are watched."""
    name = {"dry": "dry_bulb", "wet": "wet_bulb"}.get(channel.lower(), channel.lower())
    return None if channel in RANGES else next(iter(get_close_matches(name, RANGES, 1, 0.87)), None)


def out_of_range(values: Mapping[str, float | None]) -> dict[str, Mark]:
    """The marks that need no history, which is all that a reading from the past can get."""
    marks: dict[str, Mark] = {}
    for channel, value in values.items():
        low, high = RANGES.get(channel, (-1e12, 1e12))
        if value is None or not math.isfinite(value):
            marks[channel] = "missing"
        elif not low <= value <= high:
            marks[channel] = "range"
    for wet_channel, dry_channel in TIERS.items():
        wet, dry = values.get(wet_channel), values.get(dry_channel)
        both_good = wet_channel not in marks and dry_channel not in marks
        if both_good and wet is not None and dry is not None and wet > dry + WET_OVER_DRY_C:
            marks[wet_channel] = "above_dry"
    return marks


class Screen:
    """Marks one barn's readings as they arrive, oldest first. A steady value is never marked for that."""

    def __init__(self) -> None:
        self._probes: dict[str, _Probe] = {}

    def marks(self, values: Mapping[str, float | None], seconds: float) -> dict[str, Mark]:
        marks = out_of_range(values)
        for channel, setpoint_channel in BULBS.items():
            value = values.get(channel)
            if value is None or marks.get(channel) in ("missing", "range"):
                continue
            setpoint = None if setpoint_channel in marks else values.get(setpoint_channel)
            if mark := self._follow(channel, value, setpoint, seconds):
                marks[channel] = mark
        return marks

    def _follow(self, channel: str, value: float, setpoint: float | None, seconds: float) -> Mark | None:
        probe = self._probes.setdefault(channel, _Probe(value, seconds, setpoint))
        if abs(value - probe.value) > STEP_C + RATE_C_PER_MINUTE * (seconds - probe.time) / 60:
            probe.readings_there = probe.readings_there + 1 if abs(value - probe.jumped_to) <= STEP_C else 1
            probe.jumped_to = value
            if probe.readings_there < READINGS_TO_BELIEVE_A_JUMP:
                return "rate"
        start = probe.setpoint_when_it_last_moved
        if value != probe.value or start is None or setpoint is None:
            self._probes[channel] = _Probe(value, seconds, setpoint)
            return None
        probe.time, probe.readings_there = seconds, 0
        # A probe that sits on its set-point is doing its job, however the set-point got there.
        left_behind = min(abs(setpoint - start), abs(setpoint - value)) >= SETPOINT_TRAVEL_C
        return "frozen" if left_behind else None
