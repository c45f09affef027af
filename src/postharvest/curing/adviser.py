"""Turn a barn's readings, or a model's outputs, into advice that has passed the schedule's limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from postharvest.curing.limits import with_change
from postharvest.curing.messages import Message, Unit
from postharvest.curing.schedule import SLACK, Position, Program, Schedule, Stage, Step, tenth_above
from postharvest.curing.screening import RANGES
from postharvest.language import phrase

OLDEST_HOURS = 1.5  # odour and photos often come once an hour
EXTENSION_HOURS = 3.0
NOTICE_HOURS = 1.0  # a hold is lengthened this long before it would end
SMALLEST_REVISION = 2.0  # hours; about what a good model's switch hour is uncertain by
AIRING = 2.0  # °C off the wet-bulb, for leaf that has yellowed faster than it has wilted
SMALLEST_CHANGE = 0.3  # °C; a model's smaller wobbles are not worth a write

# The readings that the adviser knows, with the range in which each is believed.
READINGS = {
    "dry_bulb": (phrase("dry-bulb"), 0.0, 84.0),  # a common probe reports 85 at power-on
    "wet_bulb": (phrase("wet-bulb"), 0.0, 84.0),
    "yellow_share": (phrase("yellow share"), *RANGES["yellow_share"]),
    "weight_loss": (phrase("weight loss"), *RANGES["weight_loss"]),
    "stem_moisture": (phrase("stem moisture"), *RANGES["stem_moisture"]),
    "seen_stage": (phrase("camera's stage"), 1.0, 99.0),
}
SIGNS = ("yellow_share", "weight_loss", "stem_moisture")

Source = Literal["model", "signs", "schedule"]


class Reading(NamedTuple):
    value: float
    age_hours: float = 0.0


@dataclass(frozen=True)
class Forecast:
    """A schedule model's outputs. One that the model lacks is None, and stays as the schedule has it."""

    switch_hour: float | None = None  # the hour of the cure at which the next stage should begin
    dry_offset: float | None = None  # °C from the preset, never from the last advice
    wet_offset: float | None = None
    age_hours: float = 0.0  # of the oldest reading behind it
    doubt: Message | None = None  # why it is not to be acted on
    stage: int | None = None  # the one that it was made in


@dataclass(frozen=True)
class Advice:
    source: Source
    stage: int
    program: Program  # the controller's whole table, in absolute values
    changes: bool  # whether that differs from the table it now holds
    actions: tuple[Message, ...]
    reasons: tuple[Message, ...]

    @property
    def step(self) -> Step:
        return self.program[self.stage - 1]

    def action(self, unit: Unit = "C") -> str:
        return " ".join(message.text(unit) for message in self.actions)

    def reason(self, unit: Unit = "C") -> str:
        return " ".join(message.text(unit) for message in self.reasons)


class _Wish(NamedTuple):
    source: Source
    dry: float
    wet: float
    hold_hours: float
    reasons: list[Message]


def advise(
    schedule: Schedule,
    position: Position,
    readings: Mapping[str, Reading],
    forecast: Forecast | None = None,
    oldest_hours: float = OLDEST_HOURS,
) -> Advice:
    """Advise from the model's forecast if the barn has one, or else from the leaf's signs.

    `readings` holds the latest value of each sensor that the barn has, by the names in `READINGS`; a sensor
    that gives nothing is there as NaN. Asking again after the advice was followed changes nothing more.
    """
    stage = schedule.stages[position.stage - 1]
    last = position.stage == len(schedule.stages)
    needed = ["dry_bulb", "wet_bulb"]
    if forecast is None:
        needed += ["seen_stage", *(name for name in SIGNS if getattr(stage, name) is not None)]
    elif last:
        needed.append("stem_moisture")
    used = {name: readings[name] for name in needed if name in readings}
    doubts = [_doubt(name, reading, oldest_hours) for name, reading in used.items()]
    if forecast is not None:
        doubts.append(_forecast_doubt(forecast, position, oldest_hours))
    values = {name: reading.value for name, reading in used.items()}

    if faults := [doubt for doubt in doubts if doubt]:
        wish = _as_written(schedule, position, faults)
    elif forecast is None:
        wish = _from_signs(schedule, position, values)
    else:
        wish = _from_forecast(schedule, position, forecast, values)
    checked = with_change(schedule, position, wish.dry, wish.wet, wish.hold_hours)
    actions = _actions(position, checked.program, last)
    reasons = (*wish.reasons, *checked.breaches)
    changes = checked.program != position.program
    return Advice(wish.source, position.stage, checked.program, changes, actions, reasons)


def _doubt(name: str, reading: Reading, oldest_hours: float) -> Message | None:
    label, low, high = READINGS[name]
    if math.isnan(reading.value) or not math.isfinite(reading.age_hours):
        return Message(phrase("There is no reading of the {name}."), {"name": label})
    if reading.age_hours > oldest_hours:
        template = phrase("The last reading of the {name} is {hours} h old.")
        return Message(template, {"name": label, "hours": reading.age_hours})
    if not low <= reading.value <= high:
        return Message(phrase("The reading of the {name} is out of range."), {"name": label})
    return None


def _forecast_doubt(forecast: Forecast, position: Position, oldest_hours: float) -> Message | None:
    given = [forecast.switch_hour, forecast.dry_offset, forecast.wet_offset]
    outputs = [value for value in given if value is not None]
    if forecast.doubt:
        return forecast.doubt
    if not outputs or not all(map(math.isfinite, [*outputs, forecast.age_hours])):
        return Message(phrase("The model gave no answer."))
    if forecast.age_hours > oldest_hours:
        return Message(phrase("The model's readings are {hours} h old."), {"hours": forecast.age_hours})
    if forecast.stage not in (None, position.stage):
        return Message(phrase("The model has not yet answered for this stage."))
    return None


def _as_written(schedule: Schedule, position: Position, reasons: list[Message]) -> _Wish:
    written = schedule.program[position.stage - 1]
    hold_hours = max(written.hold_hours, tenth_above(position.held))
    reasons = [*reasons, Message(phrase("The written schedule applies."))]
    return _Wish("schedule", written.dry, written.wet, hold_hours, reasons)


def _longer(position: Position, written: Step) -> float:
    """The hold of a leaf that is not ready: as it stands, until that is about to end."""
    hold_hours = max(position.step.hold_hours, written.hold_hours)
    ending = not position.ramping and hold_hours - position.held <= NOTICE_HOURS + SLACK
    return max(hold_hours, tenth_above(position.held)) + EXTENSION_HOURS if ending else hold_hours


def _sign(name: str, stage: Stage, value: float) -> tuple[bool, Message]:
    goal = getattr(stage, name)
    if name == "stem_moisture":
        met, template = value <= goal, phrase("The {name} is {value}%; this stage ends at {goal}% or less.")
    else:
        met, template = value >= goal, phrase("The {name} is {value}%; this stage ends at {goal}% or more.")
    return met, Message(template, {"name": READINGS[name][0], "value": value, "goal": goal})


def _yellow_but_turgid(stage: Stage, values: Mapping[str, float], lowered: bool) -> bool:
    if stage.yellow_share is None or stage.weight_loss is None:
        return False
    # Once the wet-bulb is down, a reading that wobbles about the goal does not put it back.
    yellow = values.get("yellow_share", -math.inf) >= stage.yellow_share - (5 if lowered else 0)
    return yellow and values.get("weight_loss", math.inf) < stage.weight_loss


def _from_signs(schedule: Schedule, position: Position, values: Mapping[str, float]) -> _Wish:
    stage, written = schedule.stages[position.stage - 1], schedule.program[position.stage - 1]
    asked = [name for name in SIGNS if getattr(stage, name) is not None]
    signs = [_sign(name, stage, values[name]) for name in asked if name in values]
    seen = values.get("seen_stage", position.stage)
    camera = Message(phrase("The leaf looks like stage {seen}."), {"seen": seen})
    # The drying stages look alike to a camera, so it has no say in the last phase.
    camera_counts = stage.phase != "stem drying" and position.stage < len(schedule.stages)
    if camera_counts and seen != position.stage:
        signs.append((seen > position.stage, camera))
    if unmet := [message for met, message in signs if not met]:
        wet = written.wet
        if _yellow_but_turgid(stage, values, lowered=position.step.wet < written.wet):
            wet -= min(AIRING, schedule.limits.wet_offset)
            unmet.append(Message(phrase("The leaf is yellow enough but too wet, and would brown.")))
        return _Wish("signs", written.dry, wet, _longer(position, written), unmet)
    reasons = [message for _, message in signs]
    unread = [name for name in asked if name not in values]
    # Yellow leaf may still be turgid, and scald: one sign can lengthen a hold, but it takes all to cut it.
    if signs and (not unread or camera in reasons):
        return _Wish("signs", written.dry, written.wet, tenth_above(position.held), reasons)
    template = phrase("This barn does not measure the {name}.")
    reasons += [Message(template, {"name": READINGS[name][0]}) for name in unread]
    if not asked:
        reasons.append(Message(phrase("The schedule gives this stage no sign that a sensor can read.")))
    return _as_written(schedule, position, reasons)


def _from_forecast(
    schedule: Schedule, position: Position, forecast: Forecast, values: Mapping[str, float]
) -> _Wish:
    stage, written, now = (
        schedule.stages[position.stage - 1],
        schedule.program[position.stage - 1],
        position.step,
    )
    dry, wet, hold_hours, reasons = written.dry, written.wet, written.hold_hours, []
    if forecast.dry_offset is not None:
        dry = _steadied(written.dry + forecast.dry_offset, now.dry)
        template = phrase("The model puts the dry-bulb at {dry_c} (preset {preset_c}).")
        reasons.append(Message(template, {"dry_c": dry, "preset_c": written.dry}))
    if forecast.wet_offset is not None:
        wet = _steadied(written.wet + forecast.wet_offset, now.wet)
        template = phrase("The model puts the wet-bulb at {wet_c} (preset {preset_c}).")
        reasons.append(Message(template, {"wet_c": wet, "preset_c": written.wet}))
    if forecast.switch_hour is not None:
        hold_began = position.cure_hours - position.stage_hours + now.ramp_hours
        hold_hours = max(forecast.switch_hour - hold_began, tenth_above(position.held))
        # A model seldom says "now" exactly, so a hold that followed every small revision would never end.
        if abs(hold_hours - now.hold_hours) < max(SMALLEST_REVISION, 0.25 * (now.hold_hours - position.held)):
            hold_hours = now.hold_hours
        template = phrase("The model expects this stage to be done at hour {hour}.")
        reasons.append(Message(template, {"hour": forecast.switch_hour}))
    if position.stage == len(schedule.stages):
        # A wet midrib rots in the bale, so only the stem probe may end a cure early.
        probed = "stem_moisture" in values and stage.stem_moisture is not None
        met, sign = _sign("stem_moisture", stage, values["stem_moisture"]) if probed else (False, None)
        if sign and not met:
            hold_hours = max(hold_hours, _longer(position, written))
            reasons.append(sign)
        elif not met and hold_hours < written.hold_hours:
            hold_hours = written.hold_hours
            reasons.append(Message(phrase("Only a reading of the stem moisture can end a cure early.")))
    return _Wish("model", dry, wet, hold_hours, reasons)


def _steadied(wanted: float, now: float) -> float:
    return now if abs(wanted - now) < SMALLEST_CHANGE else wanted


def _actions(position: Position, program: Program, last: bool) -> tuple[Message, ...]:
    now, new, actions = position.step, program[position.stage - 1], []
    left = new.hold_hours - position.held
    if not position.ramping and left < 0.1:
        if last:
            return (Message(phrase("End the cure.")),)
        return (Message(phrase("Move on to stage {stage}."), {"stage": position.stage + 1}),)
    moves = [
        (new.dry - now.dry, new.dry, phrase("Raise the dry-bulb {by_dc}, to {to_c}.")),
        (now.dry - new.dry, new.dry, phrase("Lower the dry-bulb {by_dc}, to {to_c}.")),
        (new.wet - now.wet, new.wet, phrase("Raise the wet-bulb {by_dc}, to {to_c}.")),
        (now.wet - new.wet, new.wet, phrase("Lower the wet-bulb {by_dc}, to {to_c}.")),
    ]
    actions += [Message(template, {"by_dc": by, "to_c": to}) for by, to, template in moves if by > SLACK]
    longer = new.hold_hours - now.hold_hours
    if abs(longer) > SLACK:
        more, less = (
            phrase("Hold {hours} h more, {total} h in all."),
            phrase("Hold {hours} h less, {total} h in all."),
        )
        actions.append(Message(more if longer > 0 else less, {"hours": abs(longer), "total": new.hold_hours}))
    if not actions and program != position.program:
        actions.append(Message(phrase("Bring the controller's table within the limits.")))
    hours_left = new.ramp_hours + new.hold_hours - position.stage_hours
    return tuple(actions) or (
        Message(phrase("Carry on: {hours} h left in this stage."), {"hours": hours_left}),
    )
