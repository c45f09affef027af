"""A simulated curer, who looks at the leaf itself every hour and adjusts the ten-stage example to it."""

from typing import NamedTuple

import numpy as np

from postharvest.curing.humidity import Floats
from postharvest.simulation.controller import DRY, HOLD, RAMP, WET, Controllers


class Habits(NamedTuple):
    """One value per stage, or one row of them per barn. `python -m benchmarks.curer_fit` finds them."""

    colour: Floats
    """A stage ends once yellowing has come this far (1 is half yellow, 2.1 is 90%)..."""
    wetness: Floats
    """...and the leaf holds no more than this share of its water: the blade, then from stage 8 the midrib."""
    dry: Floats
    """The usual offsets from the preset, in °C."""
    wet: Floats
    dry_response: Floats
    """What is added to them, in °C, where the colour is twice as far on as usual for the water lost."""
    wet_response: Floats


HABITS = Habits(
    colour=np.array([0.7, 2.27, 2.74, 3.04, 3.58, 0.0, 0.0, 0.0, 0.0, 0.0]),
    wetness=np.array([0.95, 0.81, 0.74, 0.48, 0.27, 0.24, 0.07, 0.65, 0.48, 0.13]),
    dry=np.array([0.31, 1.02, -0.71, 0.33, -0.16, -0.66, -1.25, -0.88, 1.25, 0.56]),
    wet=np.array([-2.02, -2.32, -2.12, -1.98, -0.62, 0.93, 1.86, 1.72, 1.39, -0.1]),
    dry_response=np.array([0.34, 1.27, 0.91, 0.15, 0.4, 0.0, 0.0, 0.0, 0.0, 0.0]),
    wet_response=np.array([-0.74, -2.31, -1.69, -0.43, -0.28, 0.0, 0.0, 0.0, 0.0, 0.0]),
)
_MIDRIB_FROM = 7  # the index of the first stage that is judged by the midrib


class Curer:
    def __init__(self, controllers: Controllers, habits: Habits = HABITS, seed: int = 0) -> None:
        self.controllers, self._random = controllers, np.random.default_rng([seed, 2])
        count, stages = controllers.tables.shape[:2]
        self._habits = np.stack([np.broadcast_to(habit, (count, stages)) for habit in habits], axis=-1)
        self._leaning = 0.03 * self._random.normal(size=(2, count))  # how this load is misjudged throughout
        schedule, limits = controllers.schedule, controllers.schedule.limits
        self._preset = np.array(schedule.program)
        self._ceilings = np.array(
            [[limits.highest_dry(s.phase), limits.highest_wet(s.phase)] for s in schedule.stages]
        )
        self._ramps = np.array([stage.ramp for stage in schedule.stages])

    def visit(self) -> None:
        controllers, barn, limits = self.controllers, self.controllers.barn, self.controllers.schedule.limits
        rows, index, steps = np.arange(len(barn.loads)), controllers.index, controllers.steps
        colour_goal, wetness_goal, dry, wet, dry_response, wet_response = self._habits[rows, index].T
        misjudged = 1 + self._leaning + 0.01 * self._random.normal(size=self._leaning.shape)
        colour = barn.ageing.mean(axis=1) * misjudged[0]
        blade = barn.blade.mean(axis=1)
        wetness = np.where(index < _MIDRIB_FROM, blade, barn.stem_moisture.mean(axis=1))
        ready = (colour >= colour_goal) & (wetness * misjudged[1] ** (1 - wetness) <= wetness_goal)
        usual_colour = 4.4 * np.tanh(3.0 * (1 - blade))  # of a typical load under the preset
        ahead = np.log2((colour + 0.3) / (usual_colour + 0.3))

        preset, held = self._preset[index], controllers.stage_hours - steps[:, RAMP]
        wanted = np.stack([dry + dry_response * ahead, wet + wet_response * ahead], axis=1)
        allowed = np.array([limits.dry_offset, limits.wet_offset])
        wanted = np.minimum(
            preset[:, :RAMP] + np.clip(np.round(2 * wanted) / 2, -allowed, allowed), self._ceilings[index]
        )
        # The dry-bulb is touched only during a hold, by half a degree an hour, and lowered only in yellowing.
        free = (held >= 1) & (held + 1 < limits.longest_hold * preset[:, HOLD]) & ~ready
        fall = np.where(preset[:, DRY] > limits.yellowing_dry, 0.0, -0.5)
        steps[:, DRY] += free * np.clip(wanted[:, DRY] - steps[:, DRY], fall, 0.5)
        steps[:, DRY] = np.maximum(steps[:, DRY], preset[:, WET] - limits.wet_offset)
        steps[:, WET] = np.minimum(wanted[:, WET], steps[:, DRY] - 0.5)
        shortest, longest = limits.shortest_hold * preset[:, HOLD], limits.longest_hold * preset[:, HOLD]
        steps[:, HOLD] = np.where(ready, np.clip(held, shortest, longest), longest)

        tables, on = controllers.tables, controllers.running
        tables[rows[on], index[on]] = steps[on]
        tables[:, 1:, RAMP] = np.where(
            np.arange(1, tables.shape[1]) > index[:, None],
            np.ceil(10 * np.abs(np.diff(tables[:, :, DRY])) / self._ramps[1:] - 1e-6) / 10,
            tables[:, 1:, RAMP],
        )
