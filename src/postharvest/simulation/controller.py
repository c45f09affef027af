"""Simulated barn controllers: each ramps and holds through its own table, and takes new tables as it runs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from postharvest.curing.humidity import Floats
from postharvest.curing.schedule import SLACK, Position, Program, Schedule, Step
from postharvest.simulation.barn import LONGEST_STEP, Barn, Outcome

DRY, WET, RAMP, HOLD = range(4)


class Controllers:
    def __init__(self, schedule: Schedule, barn: Barn) -> None:
        self.schedule, self.barn = schedule, barn
        count = len(barn.loads)
        self.tables = np.tile(np.array(schedule.program), (count, 1, 1))  # barn, stage, field of `Step`
        self.index = np.zeros(count, dtype=np.intp)  # of the running stage, from 0
        self.stage_hours = np.zeros(count)
        self.running: NDArray[np.bool_] = np.ones(count, dtype=np.bool_)
        self.peak_dry, self.raised_at = np.full((2, count), -np.inf)
        self.ended_at = np.full((count, len(schedule.stages)), np.nan)  # the hour at which each stage ended
        self._rows = np.arange(count)

    @property
    def steps(self) -> Floats:
        """Each barn's running row of its table."""
        return np.asarray(self.tables[self._rows, self.index])

    def set_points(self, ahead: Floats | float = 0.0) -> tuple[Floats, Floats]:
        steps, before = self.steps, self.tables[self._rows, self.index - 1]
        first = self.index == 0
        dry = np.where(first, self.schedule.start, before[:, DRY])
        wet = np.where(first, self.schedule.start - (steps[:, DRY] - steps[:, WET]), before[:, WET])
        done = np.minimum((self.stage_hours + ahead + SLACK) / (steps[:, RAMP] + SLACK), 1)
        return dry + done * (steps[:, DRY] - dry), wet + done * (steps[:, WET] - wet)

    def position(self, barn: int = 0) -> Position:
        hours = float(self.barn.hours[barn])
        program = tuple(map(Step._make, self.tables[barn].tolist()))
        stage, stage_hours = int(self.index[barn]) + 1, float(self.stage_hours[barn])
        since_raise = hours - float(self.raised_at[barn])
        return Position(stage, stage_hours, hours, program, float(self.peak_dry[barn]), since_raise)

    def write(self, program: Program, barn: int = 0) -> None:
        index = self.index[barn]
        if program[index].dry > self.tables[barn, index, DRY] + SLACK:
            self.raised_at[barn] = self.barn.hours[barn]
        self.tables[barn] = program

    def advance(self, hours: float) -> None:
        """Run every unfinished barn for so many hours, or to its end."""
        left = np.where(self.running, hours, 0.0)
        while left.max() > SLACK:
            to_end = np.maximum(self.steps[:, RAMP:].sum(axis=1) - self.stage_hours, 0)
            span = np.minimum(np.minimum(left, LONGEST_STEP), to_end)
            dry, wet = self.set_points(span / 2)
            self.barn.step(dry, wet, span)
            self.peak_dry = np.maximum(self.peak_dry, self.set_points(span)[0])
            self.stage_hours += span
            ended = self.running & (span >= to_end - SLACK)
            self.ended_at[ended, self.index[ended]] = self.barn.hours[ended]
            self.running &= ~(ended & (self.index == self.tables.shape[1] - 1))
            self.index += ended & self.running
            self.stage_hours[ended & self.running] = 0.0
            left = np.where(self.running, left - span, 0.0)

    def cure(self, each_hour: Callable[[], None] | None = None) -> Outcome:
        """Run every barn to its end. `each_hour` may read the barns and write new tables."""
        while self.running.any():
            if each_hour:
                each_hour()
            self.advance(1.0 if each_hour else 24.0)
        return self.barn.outcome()
