"""One barn: its state, its newest readings, and where its cure stands.

Everything here runs on the event loop. Whoever changes `state` holds `lock`.
"""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from postharvest.curing.adviser import OLDEST_HOURS, Forecast
from postharvest.curing.air import AirPeriod
from postharvest.curing.messages import Message
from postharvest.curing.schedule import Position, Program, Schedule, Step, tenth_below
from postharvest.curing.screening import TEMPERATURES, Screen
from postharvest.station.clock import Clock
from postharvest.station.devices.modbus import Controller
from postharvest.station.devices.registers import Snapshot
from postharvest.station.settings import BarnSettings, Settings
from postharvest.station.state import BarnState, Cure, Outcome
from postharvest.station.storage import tables
from postharvest.station.storage.store import Row, Store

if TYPE_CHECKING:
    from postharvest.station.offers import Offer

AIR_CHANNELS = (*TEMPERATURES, "humidity", "humidity_lower")


class ConflictError(Exception):
    """The request made sense, but not in the barn's present state. The text is for the operator."""


@dataclass(frozen=True)
class Site:
    """What all the barns share."""

    settings: Settings
    store: Store
    clock: Clock
    simulated: bool = False  # only the demo sets this; no station file can


def new_id() -> str:
    return secrets.token_hex(8)


def stored(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [asdict(message) for message in messages]


@lru_cache(maxsize=4096)
def in_tenths(program: Program) -> Program:
    """The table as the limits count it. Rounding down keeps 105 °F within a limit of 105 °F."""
    return tuple(
        Step(
            tenth_below(step.dry + 1e-3),
            tenth_below(step.wet + 1e-3),
            *(round(hours, 1) for hours in step[2:]),
        )
        for step in program
    )


@lru_cache(maxsize=1024)
def with_preset(schedule: Schedule, preset: Program) -> Schedule:
    """The file's phases, signs and limits, around the figures that the controller holds."""
    stages, before = [], schedule.start
    for stage, step in zip(schedule.stages, in_tenths(preset), strict=True):
        climbs = step.ramp_hours > 0 and step.dry != before
        ramp = abs(step.dry - before) / step.ramp_hours if climbs else stage.ramp
        stages.append(replace(stage, dry=step.dry, wet=step.wet, ramp=ramp, hold=step.hold_hours))
        before = step.dry
    return replace(schedule, stages=tuple(stages))


class Barn:
    def __init__(self, site: Site, settings: BarnSettings, controller: Controller | None) -> None:
        self.site, self.settings, self.controller = site, settings, controller
        self.id, self.name = settings.id, settings.name or settings.id
        self.state = BarnState(mode=settings.mode, mode_in_file=settings.mode)
        self.lock = asyncio.Lock()
        self.wire = asyncio.Lock()  # one conversation with the controller at a time; taken before `lock`
        self.camera_lock = asyncio.Lock()
        self.screen = Screen()
        self.snapshot: Snapshot | None = None
        self.heard_at = -math.inf
        self.timer_moved_at = self.awake_since = self.now()
        self.link_problem = self.camera_problem = ""
        self.off_table_since: float | None = None  # the live set-points are not those of the table
        self.offer: Offer | None = None
        self.advised_at = self.forecast_at = self.write_failed_at = -math.inf
        self.forecast: Forecast | None = None
        self.forecast_simulated = False
        self.forecast_basis = (0, "", 0)  # the model, the cure and the stage that it was made for
        self.has_schedule_model = False
        self.broken_limit: Message | None = None
        self.trend_slots: dict[int, int] = {}
        self.unstored: dict[str, list[Row]] = {}  # posted, acted on, and refused by the database

    def now(self) -> float:
        return self.site.clock.now()

    @property
    def flue(self) -> bool:
        return self.settings.kind == "flue"

    @property
    def has_table(self) -> bool:
        """Whether the stage and the schedule are read from a controller, or kept by the station."""
        return self.flue and self.controller is not None and self.controller.map.program is not None

    @property
    def stage_count(self) -> int:
        return len(self.settings.schedule.stages if self.flue else self.site.settings.air_period)

    @property
    def in_use(self) -> bool:
        return self.state.cure is not None or bool(self.state.running)

    @property
    def silence_allowed(self) -> float:
        """Seconds without the air's readings before they count as stale."""
        settings = self.site.settings
        if self.controller is None:
            return 60 * settings.alarms.silent_minutes
        return (3 * settings.poll_seconds + 2) * self.site.clock.speed

    def age_allowed(self, channel: str) -> float:
        if self.controller and channel in self.controller.map.readings:
            return self.silence_allowed
        if channel in AIR_CHANNELS:
            return max(self.silence_allowed, 60 * self.site.settings.alarms.silent_minutes)
        return max(self.silence_allowed, OLDEST_HOURS * 3600)

    @property
    def fresh_snapshot(self) -> Snapshot | None:
        return self.snapshot if self.now() - self.heard_at <= self.silence_allowed else None

    def good(self) -> dict[str, float]:
        """The readings that may be acted on."""
        now = self.now()
        return {
            channel: latest.value
            for channel, latest in self.state.latest.items()
            if latest.value is not None and not latest.mark and now - latest.time <= self.age_allowed(channel)
        }

    @property
    def schedule(self) -> Schedule:
        cure = self.state.cure
        return (
            with_preset(self.settings.schedule, cure.preset)
            if cure and cure.preset
            else self.settings.schedule
        )

    @property
    def period(self) -> AirPeriod | None:
        cure = self.state.cure
        return None if self.flue or cure is None else self.site.settings.air_period[cure.stage - 1]

    def position(self) -> Position | None:
        """Where a flue cure stands. With a controller, that is known only while it answers."""
        cure, snapshot = self.state.cure, self.fresh_snapshot
        if cure is None or not cure.preset:
            return None
        if not self.has_table:
            now = self.now()
            stage_hours = (now - cure.stage_since) / 3600
        elif snapshot and snapshot.stage == cure.stage:
            now, stage_hours = self.heard_at, snapshot.hours
        else:
            return None
        since_raise = math.inf if cure.raised_at is None else (now - cure.raised_at) / 3600
        hours = max((now - cure.hour_zero) / 3600, 1e-3)
        return Position(
            cure.stage, stage_hours, hours, in_tenths(self.state.program), cure.peak_dry, since_raise
        )

    def targets(self, good: Mapping[str, float], position: Position | None) -> dict[str, float]:
        """What the bulbs should read now: the controller's own word, or else the schedule's."""
        if not self.flue:
            return {}
        if "dry_setpoint" in good and "wet_setpoint" in good:
            return {"dry_bulb": good["dry_setpoint"], "wet_bulb": good["wet_setpoint"]}
        if position is None:
            return {}
        return dict(zip(("dry_bulb", "wet_bulb"), self.schedule.set_points(position), strict=True))

    def hours_late(self, position: Position) -> float:
        """How far the cure is behind the schedule that it began with; negative when ahead."""
        assert self.state.cure is not None
        lengths = [step.ramp_hours + step.hold_hours for step in self.state.cure.first_preset]
        due = sum(lengths[: position.stage - 1]) + min(position.stage_hours, lengths[position.stage - 1])
        return position.cure_hours - due

    def event(
        self, kind: str, *messages: Message, who: str = "", at: float | None = None, **data: Any
    ) -> Row:
        """A line of the log. What a person typed goes in `text`, and is never translated or formatted."""
        cure = self.state.cure
        values = {"id": new_id(), "barn": self.id, "cure": cure and cure.id, "kind": kind, "who": who}
        time = self.now() if at is None else at
        return Row(tables.events, values | {"time": time, "messages": stored(messages), "data": data})

    def cure_row(self, cure: Cure, outcome: Outcome | None = None, reason: str | None = None) -> Row:
        periods = [] if self.flue else [period.model_dump() for period in self.site.settings.air_period]
        values = {
            "id": cure.id,
            "barn": self.id,
            "name": cure.name,
            "kind": self.settings.kind,
            "simulated": self.site.simulated,
            "started": cure.started,
            "ended": self.now() if outcome else None,
            "outcome": outcome,
            "reason": reason,
            "plan": {
                "preset": cure.first_preset,
                "periods": periods,
                "hour_zero": cure.hour_zero,
                "inputs": cure.inputs,
            },
        }
        return Row(tables.cures, values, replace=True)

    def state_row(self) -> Row:
        return Row(
            tables.states, {"key": f"barn {self.id}", "value": self.state.model_dump(mode="json")}, True
        )

    def keep(self, *rows: Row) -> None:
        """Record something that has happened, whether or not the database is working just now."""
        self.site.store.later(*rows, self.state_row())

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[list[Row]]:
        """Change the state and add rows: both are on the disk afterwards, or neither has happened."""
        async with self.lock:
            before, rows = self.state.model_copy(deep=True), list[Row]()
            try:
                yield rows
                await self.site.store.commit(*rows, self.state_row())
            except Exception:
                self.state = before
                raise
            finally:
                self.advised_at = -math.inf
