"""What an operator does to a cure, and how its stage moves where no controller reports one."""

import math

from postharvest.curing.air import period_is_over
from postharvest.curing.messages import Message
from postharvest.errors import InputError
from postharvest.language import phrase, tr
from postharvest.station.barn import AIR_CHANNELS, Barn, ConflictError, new_id
from postharvest.station.control import close_cure, enter_stage, follow_stage
from postharvest.station.models import Models
from postharvest.station.settings import Mode
from postharvest.station.state import Cure, Outcome, Seen
from postharvest.station.storage.store import Row

MODE_NAMES = {"watch": phrase("Watch"), "approve": phrase("Approve"), "auto": phrase("Auto")}
LEAF_READING_LASTS = 2 * 86400.0


def open_cure(barn: Barn, cure_id: str | None = None) -> Cure:
    """The cure under way. A page left open since an earlier cure must not act on this one."""
    cure = barn.state.cure
    if cure is None or cure_id not in (None, cure.id):
        raise ConflictError(tr("That cure is not under way in this barn."))
    return cure


def follow_the_file(barn: Barn) -> list[Row]:
    """Run the open cure on the schedule file, from its start, in a barn with no controller to follow."""
    cure = open_cure(barn)
    barn.state.program = cure.preset = cure.first_preset = barn.settings.schedule.program if barn.flue else ()
    return [enter_stage(barn, 1, cure.started)]


async def start_cure(
    barn: Barn,
    who: str,
    name: str = "",
    fresh_kg: float | None = None,
    inputs: dict[str, str | float] | None = None,
) -> Cure:
    async with barn.changing() as rows:
        state, now = barn.state, barn.now()
        if state.cure:
            raise ConflictError(tr("A cure is already under way in this barn. End it first."))
        state.cure = cure = Cure(
            id=new_id(),
            name=name or f"{barn.name} {barn.site.clock.local(now):%Y-%m-%d}",
            started=now,
            hour_zero=now,
            stage_since=now,
            fresh_kg=fresh_kg,
            inputs=barn.settings.inputs | (inputs or {}),
        )
        # The last load's signs say nothing about this one, and a spare probe that is gone must not be
        # missed for ever.
        needed = ("dry_bulb", "wet_bulb" if barn.flue else "humidity")
        state.latest = {
            channel: latest
            for channel, latest in state.latest.items()
            if channel in needed
            or (channel in AIR_CHANNELS and now - latest.time <= barn.age_allowed(channel))
        }
        barn.forecast, barn.forecast_at, barn.trend_slots = None, -math.inf, {}
        rows.append(barn.event("start", Message(phrase("Cure started.")), who=who, at=now, text=name))
        rows += follow_stage(barn) if barn.has_table else follow_the_file(barn)
        rows.append(barn.cure_row(cure))
    return cure


async def end_cure(barn: Barn, who: str, outcome: Outcome, reason: str, cure_id: str | None = None) -> Cure:
    """Close the record. The controller is not touched: switching it off is a person's job."""
    if outcome != "finished" and not reason:
        raise InputError(tr("Say why the cure did not finish."))
    async with barn.changing() as rows:
        cure = open_cure(barn, cure_id)
        rows += close_cure(barn, outcome, reason, who)
    return cure


async def add_note(barn: Barn, who: str, text: str) -> None:
    async with barn.changing() as rows:
        rows.append(barn.event("note", who=who, text=text))


async def correct_stage(barn: Barn, models: Models, who: str, stage: int, hours_ago: float = 0.0) -> None:
    """An operator's word on the leaf's stage. It labels the frames and informs the advice.

    A controller's own stage is changed only through advice; where there is none, the cure moves to this one.
    """
    if not 1 <= stage <= barn.stage_count:
        raise InputError(tr("The stage must be from 1 to {count}.", count=barn.stage_count))
    async with barn.changing() as rows:
        cure, now = open_cure(barn), barn.now()
        since = max(now - 3600 * hours_ago, cure.started)
        cure.seen = Seen(label=str(stage), number=stage, time=now)
        cure.tracker = None
        if model := models.stage_for(barn):
            cure.tracker, cure.tracker_simulated = (
                model.corrected(stage, barn.stage_count, now),
                model.simulated,
            )
        said = Message(phrase("Stage corrected to {stage}."), {"stage": stage})
        shown = barn.state.frame  # the operator has most likely judged by the frame on the page
        labelled = min(since, shown.time) if shown and now - shown.time < 3600 else since
        rows.append(barn.event("correction", said, who=who, stage=stage, since=labelled))
        if not barn.has_table and stage != cure.stage:
            rows.append(enter_stage(barn, stage, since, who))


async def set_mode(barn: Barn, who: str, mode: Mode) -> None:
    if mode != "watch" and not barn.settings.writable:
        raise ConflictError(tr("This barn has no controller that the station can write to."))
    said = Message(phrase("Mode set to {mode}."), {"mode": MODE_NAMES[mode]})
    if mode == "watch":  # taking control away must work even when the database does not
        async with barn.lock:
            barn.state.mode, barn.advised_at = mode, -math.inf
            barn.keep(barn.event("mode", said, who=who, mode=mode))
        await barn.site.store.settle()
        return
    async with barn.changing() as rows:
        barn.state.mode = mode
        rows.append(barn.event("mode", said, who=who, mode=mode))


def keep_time(barn: Barn) -> None:
    """Move a cure on by the station's clock, if it has no controller to follow. The lock is held."""
    cure, now = barn.state.cure, barn.now()
    while cure and not barn.has_table and cure.stage < barn.stage_count:
        hours = (now - cure.stage_since) / 3600
        if barn.flue:
            step = barn.state.program[cure.stage - 1]
            length = step.ramp_hours + step.hold_hours
            if hours < length:
                return
            since = cure.stage_since + 3600 * length
        else:
            leaf = cure.leaf
            believed = leaf and now - leaf.time < LEAF_READING_LASTS and leaf.unit == "%"
            moisture = leaf.value if leaf and believed and leaf.source != "simulated_model" else None
            if not period_is_over(barn.site.settings.air_period, cure.stage, hours, moisture):
                return
            since = now
        barn.keep(enter_stage(barn, cure.stage + 1, since))
        barn.advised_at = -math.inf
