"""The one gate for set-points: whatever proposes a table, only what `enforce` returns may be written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from postharvest.curing.messages import Message
from postharvest.curing.schedule import SLACK, Position, Program, Schedule, Step, tenth_above, tenth_below
from postharvest.errors import InputError
from postharvest.language import phrase

SETTLING_HOURS = 1.0  # a raise during a hold spends this much of the ramp limit, before it and after it

_DRY_LOW = phrase("Stage {stage}: the dry-bulb may not go below {limit_c}.")
_DRY_HIGH = phrase("Stage {stage}: the dry-bulb may not go above {limit_c}.")
_DRY_STEADY = phrase("Stage {stage}: the dry-bulb stays at {limit_c} until the ramp ends.")
_DRY_RAISE = phrase("Stage {stage}: the ramp limit allows a dry-bulb of {limit_c} at most for now.")
_WET_LOW = phrase("Stage {stage}: the wet-bulb may not go below {limit_c}.")
_WET_HIGH = phrase("Stage {stage}: the wet-bulb may not go above {limit_c}.")
_RAMP_SHORT = phrase("Stage {stage}: the ramp takes at least {limit} h.")
_RAMP_LONG = phrase("Stage {stage}: the ramp takes at most {limit} h.")
_HOLD_SHORT = phrase("Stage {stage}: the hold lasts at least {limit} h.")
_HOLD_LONG = phrase("Stage {stage}: the hold lasts at most {limit} h.")
_NOT_A_NUMBER = phrase("Stage {stage}: a value is not a number, so the written one is used.")

_Bound = tuple[float, str]


@dataclass(frozen=True)
class Checked:
    program: Program  # safe to write, in tenths
    breaches: tuple[Message, ...]  # what had to change; empty if the proposal passes as it is


def enforce(schedule: Schedule, position: Position, proposed: Sequence[Step]) -> Checked:
    """Clamp a whole table to the schedule's limits.

    Later stages are checked too, because the controller runs them alone if nobody writes again. Finished
    stages are left as they are. Where a change made by hand puts two limits at odds, the ceilings win, then
    the ramp limit, then the limit on drops, then the offsets from the preset.
    """
    count = len(schedule.stages)
    if len(proposed) != count or len(position.program) != count or not 1 <= position.stage <= count:
        raise InputError(
            f"The schedule '{schedule.name}' has {count} stages, but the controller is at stage "
            f"{position.stage} of {len(position.program)} and {len(proposed)} were proposed."
        )
    steps = list(position.program[: position.stage - 1])
    peak = max([position.peak_dry, schedule.set_points(position)[0], *(step.dry for step in steps)])
    breaches: list[Message] = []
    for index in range(position.stage - 1, count):
        running = position if index == position.stage - 1 and position.cure_hours > 0 else None
        gate = _StageGate(schedule, index, running, breaches)
        steps.append(gate.step(proposed[index], steps[-1].dry if steps else schedule.start, peak))
        peak = max(peak, steps[-1].dry)
    return Checked(tuple(steps), tuple(breaches))


def with_change(schedule: Schedule, position: Position, dry: float, wet: float, hold_hours: float) -> Checked:
    """Enforce new values for the running stage, and retime the next ramp to start from them."""
    index, program = position.stage - 1, list(position.program)
    program[index] = position.step._replace(dry=dry, wet=wet, hold_hours=hold_hours)
    checked = enforce(schedule, position, program)
    if checked.program[index].dry == position.step.dry or position.stage == len(program):
        return checked
    program = list(checked.program)
    ramp_hours = schedule.ramp_hours(index + 1, program[index].dry, program[index + 1].dry)
    program[index + 1] = program[index + 1]._replace(ramp_hours=ramp_hours)
    own = tuple(breach for breach in checked.breaches if breach.values["stage"] == position.stage)
    return Checked(enforce(schedule, position, program).program, own)


class _StageGate:
    """The limits on one row of the table. `running` is given for the stage that is under way."""

    def __init__(self, schedule: Schedule, index: int, running: Position | None, breaches: list[Message]):
        self.schedule, self.index, self.running, self.breaches = schedule, index, running, breaches
        self.limits, self.stage, self.written = (
            schedule.limits,
            schedule.stages[index],
            schedule.program[index],
        )
        self.lowest_wet = min(tenth_above(self.stage.wet - self.limits.wet_offset), self.written.wet)
        self.longest_hold = max(
            tenth_below(self.stage.hold * self.limits.longest_hold), self.written.hold_hours
        )

    def step(self, proposed: Step, before: float, peak: float) -> Step:
        dry = self._dry(proposed.dry, peak)
        wet, ramp_hours = self._wet(proposed.wet, dry), self._ramp(proposed.ramp_hours, before, dry)
        return Step(dry, wet, ramp_hours, self._hold(proposed.hold_hours, dry))

    def _dry(self, value: float, peak: float) -> float:
        limits, preset, written = self.limits, self.stage.dry, self.written.dry
        lowest = max(min(tenth_above(preset - limits.dry_offset), written), self.lowest_wet)
        bands = [((lowest, _DRY_LOW), (max(tenth_below(preset + limits.dry_offset), written), _DRY_HIGH))]
        if self.stage.phase != "yellowing":
            bands.append(((tenth_above(peak - limits.drop), _DRY_LOW), (math.inf, "")))
        if self.running and self.running.ramping:
            steady = (self.running.step.dry, _DRY_STEADY)
            bands.append((steady, steady))
        elif self.running:
            bands.append(((-math.inf, ""), (self._highest_raise(self.running), _DRY_RAISE)))
        bands.append(((-math.inf, ""), (tenth_below(limits.highest_dry(self.stage.phase)), _DRY_HIGH)))
        return self._within(value, written, bands)

    def _highest_raise(self, running: Position) -> float:
        now = running.step.dry
        settled = min(running.held, running.hours_since_raise) >= SETTLING_HOURS - SLACK
        if not settled or running.held + SETTLING_HOURS > self.longest_hold + SLACK:
            return now
        rate = self.limits.fastest_ramp(now, now + self.limits.ramp * SETTLING_HOURS)
        return tenth_below(now + rate * SETTLING_HOURS)

    def _wet(self, value: float, dry: float) -> float:
        offset = max(tenth_below(self.stage.wet + self.limits.wet_offset), self.written.wet)
        highest = min(offset, tenth_below(self.limits.highest_wet(self.stage.phase)), dry)
        return self._within(value, self.written.wet, [((self.lowest_wet, _WET_LOW), (highest, _WET_HIGH))])

    def _ramp(self, value: float, before: float, dry: float) -> float:
        shortest = tenth_above(max(dry - before, 0) / self.limits.fastest_ramp(before, dry))
        longest = 2 * max(self.schedule.ramp_hours(self.index, before, dry), self.written.ramp_hours)
        if self.running:
            # The controller counts the hold from the ramp's end, and a shorter ramp would make it jump.
            now = self.running.step.ramp_hours
            shortest = longest = max(now, shortest) if self.running.ramping else now
        return self._within(
            value, self.written.ramp_hours, [((shortest, _RAMP_SHORT), (longest, _RAMP_LONG))]
        )

    def _hold(self, value: float, dry: float) -> float:
        shortest = min(tenth_above(self.stage.hold * self.limits.shortest_hold), self.written.hold_hours)
        if self.running:
            since_raise = 0.0 if dry > self.running.step.dry + SLACK else self.running.hours_since_raise
            wait = 0.0 if self.running.ramping else max(SETTLING_HOURS - since_raise, 0.0)
            shortest = max(shortest, tenth_above(self.running.held + wait))
        band = ((shortest, _HOLD_SHORT), (self.longest_hold, _HOLD_LONG))
        return self._within(value, self.written.hold_hours, [band])

    def _within(self, value: float, written: float, bands: list[tuple[_Bound, _Bound]]) -> float:
        """Clip to each band in turn, so that a later band overrules an earlier one."""
        if not math.isfinite(value):
            self.breaches.append(Message(_NOT_A_NUMBER, {"stage": self.index + 1}))
            value = written
        asked = allowed = round(float(value), 1)
        template = ""
        for (low, too_low), (high, too_high) in bands:
            if allowed < low:
                allowed, template = low, too_low
            if allowed > high:
                allowed, template = high, too_high
        if abs(allowed - asked) > SLACK:
            name = "limit_c" if "{limit_c}" in template else "limit"
            self.breaches.append(Message(template, {"stage": self.index + 1, name: allowed}))
        return allowed
