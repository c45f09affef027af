"""A curing schedule, its limits, and the table of set-points that a barn's controller runs. All in °C."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from postharvest.curing.messages import Unit

Phase = Literal["yellowing", "colour fixing", "stem drying"]
PHASES: tuple[Phase, ...] = ("yellowing", "colour fixing", "stem drying")

SLACK = 1e-6  # absorbs float error, such as that of a conversion from °F


def tenth_above(value: float) -> float:
    """Controllers count in 0.1 °C and 0.1 h, so bounds are rounded to that, on their safe side."""
    return math.ceil(value * 10 - SLACK) / 10


def tenth_below(value: float) -> float:
    return math.floor(value * 10 + SLACK) / 10


class Step(NamedTuple):
    """One row of a controller's table: ramp from the row before to these set-points, then hold them."""

    dry: float
    wet: float
    ramp_hours: float
    hold_hours: float


Program = tuple[Step, ...]


@dataclass(frozen=True)
class Limits:
    yellowing_dry: float
    blade_wet: float  # until the blade is dry
    stem_wet: float
    dry: float
    ramp: float  # °C/h
    slow_ramp: float = math.inf  # between `slow_from` and `slow_to`
    slow_from: float = 0.0
    slow_to: float = 0.0
    dry_offset: float = 3.0  # from the preset
    wet_offset: float = 2.0
    shortest_hold: float = 0.5  # times the preset length
    longest_hold: float = 2.0
    drop: float = 1.0  # of the dry-bulb below its peak, once colour fixing has begun

    def highest_dry(self, phase: Phase) -> float:
        return min(self.dry, self.yellowing_dry) if phase == "yellowing" else self.dry

    def highest_wet(self, phase: Phase) -> float:
        return self.stem_wet if phase == "stem drying" else self.blade_wet

    def fastest_ramp(self, start: float, end: float) -> float:
        """A controller ramps in a straight line, so touching the slow band slows the whole ramp."""
        slow = start < self.slow_to - SLACK and end > self.slow_from + SLACK
        return min(self.ramp, self.slow_ramp) if slow else self.ramp


LIMITS = {
    "china": Limits(42, 41, 43, 68, ramp=1, slow_ramp=0.5, slow_from=42, slow_to=48),
    "us": Limits((105 - 32) / 1.8, (105 - 32) / 1.8, (110 - 32) / 1.8, (170 - 32) / 1.8, ramp=2 / 1.8),
}


@dataclass(frozen=True)
class Stage:
    phase: Phase
    dry: float
    wet: float
    ramp: float  # °C/h
    hold: float  # hours
    sign: str = ""  # in words, for people
    # The same sign as readings, in per cent: at least this yellow, this much weight lost, at most this wet.
    yellow_share: float | None = None
    weight_loss: float | None = None
    stem_moisture: float | None = None


@dataclass(frozen=True)
class Schedule:
    name: str
    stages: tuple[Stage, ...]
    limits: Limits
    start: float = 25.0  # the dry-bulb at loading, where the first ramp begins
    unit: Unit = "C"  # the one its owner writes in

    @cached_property
    def program(self) -> Program:
        """The written schedule as a controller's table."""
        steps: list[Step] = []
        for index, stage in enumerate(self.stages):
            dry = min(round(stage.dry, 1), tenth_below(self.limits.highest_dry(stage.phase)))
            wet = min(round(stage.wet, 1), tenth_below(self.limits.highest_wet(stage.phase)), dry)
            ramp_hours = self.ramp_hours(index, steps[-1].dry if steps else self.start, dry)
            steps.append(Step(dry, wet, ramp_hours, round(stage.hold, 1)))
        return tuple(steps)

    @property
    def hours(self) -> float:
        return sum(step.ramp_hours + step.hold_hours for step in self.program)

    def ramp_hours(self, index: int, start: float, end: float) -> float:
        """How long the stage at this index takes between two dry-bulbs, at its own pace."""
        rate = min(self.stages[index].ramp, self.limits.fastest_ramp(start, end))
        return tenth_above(abs(end - start) / rate)

    def position_at(self, cure_hours: float) -> "Position":
        """Where a cure that keeps to the written schedule stands after so many hours."""
        number, left = 1, cure_hours
        for step in self.program[:-1]:
            if left < step.ramp_hours + step.hold_hours:
                break
            number, left = number + 1, left - step.ramp_hours - step.hold_hours
        return Position(number, left, cure_hours, self.program)

    def set_points(self, position: "Position") -> tuple[float, float]:
        """The dry- and wet-bulb that the controller aims at right now, part way up a ramp included."""
        step = position.step
        if not position.ramping:
            return step.dry, step.wet
        if position.stage > 1:
            dry, wet, *_ = position.program[position.stage - 2]
        else:
            dry, wet = self.start, self.start - (step.dry - step.wet)
        done = position.stage_hours / step.ramp_hours
        return dry + done * (step.dry - dry), wet + done * (step.wet - wet)


@dataclass(frozen=True)
class Position:
    """Where a cure stands, as its controller reports it."""

    stage: int  # from 1
    stage_hours: float  # since this stage's ramp began
    cure_hours: float
    program: Program  # the table now in the controller
    peak_dry: float = -math.inf  # the highest dry-bulb set-point of this cure so far
    hours_since_raise: float = math.inf  # since a write last raised the dry-bulb during a hold

    @property
    def step(self) -> Step:
        return self.program[self.stage - 1]

    @property
    def ramping(self) -> bool:
        return self.stage_hours < self.step.ramp_hours - SLACK

    @property
    def held(self) -> float:
        return max(self.stage_hours - self.step.ramp_hours, 0.0)
