"""The best fixed schedule for a set of simulated loads: the rival that advice has to beat.

CMA-ES moves all forty numbers of the ten-stage table (both bulbs, ramp and hold) anywhere within the Chinese
limits.
"""

from dataclasses import replace
from pathlib import Path

import cma
import numpy as np

from postharvest.curing.schedule_file import read_schedule
from postharvest.simulation.barn import Barn, Loads
from postharvest.simulation.controller import Controllers

EXAMPLE = read_schedule()
TRAINING_LOADS = Loads.draw(60, seed=0)
FUEL_PRICE = 0.004  # of the leaf's value, per MJ/kg: fuel then costs about a tenth of what the leaf is worth
RIVALS = {
    "best fixed": (Path(__file__).with_name("best-fixed.toml"), FUEL_PRICE),
    "best fixed, fuel nearly free": (Path(__file__).with_name("best-fixed-any-fuel.toml"), FUEL_PRICE / 20),
}


def cost(outcome, fuel_price=FUEL_PRICE):
    return outcome.spoiled + fuel_price * outcome.fuel


def decode(genes):
    """All zeros is the example schedule."""
    limits, stages, before = EXAMPLE.limits, [], EXAMPLE.start
    for stage, (hotter, wetter, faster, longer) in zip(
        EXAMPLE.stages, np.reshape(genes, (-1, 4)), strict=True
    ):
        dry = round(float(np.clip(stage.dry + 3 * hotter, before, limits.highest_dry(stage.phase))), 1)
        gap = (stage.dry - stage.wet) * np.exp(0.5 * -wetter)
        wet = round(float(np.clip(dry - gap, 20, limits.highest_wet(stage.phase))), 1)
        ramp = float(np.clip(stage.ramp * np.exp(0.5 * faster), 0.1, limits.fastest_ramp(before, dry)))
        hold = round(float(np.clip(stage.hold * (1 + 0.5 * longer), 0, 72)), 1)
        stages.append(replace(stage, dry=dry, wet=wet, ramp=ramp, hold=hold))
        before = dry
    return replace(EXAMPLE, name="best fixed", stages=tuple(stages))


def run_fixed(schedules, loads, constants=None):
    """Every schedule on every load, in one pass."""
    controllers = Controllers(EXAMPLE, Barn(loads.repeated(len(schedules)), constants))
    controllers.tables = np.repeat([schedule.program for schedule in schedules], len(loads), axis=0)
    return controllers.cure()


def search(costs, size, generations, pull=1e-6):
    """`costs` gives, for a list of candidates, each one's cost on each training load."""
    strategy = cma.CMAEvolutionStrategy(np.zeros(size), 0.5, {"seed": 1, "popsize": 20, "verbose": -9})
    for generation in range(generations):
        candidates = strategy.ask()
        means = costs(candidates).reshape(len(candidates), -1).mean(axis=1)
        # The pull toward zero keeps genes that a limit has clipped from drifting away.
        strategy.tell(candidates, (means + pull * np.square(candidates).sum(axis=1)).tolist())
        if generation % 50 == 0:
            print(f"generation {generation}: cost {means.min():.4f}", flush=True)
    return strategy.result.xfavorite


def best_fixed(fuel_price, generations=400):
    def costs(candidates):
        return cost(run_fixed([decode(genes) for genes in candidates], TRAINING_LOADS), fuel_price)

    return decode(search(costs, 40, generations))


def as_toml(schedule):
    stages = "".join(
        f'  {{phase = "{s.phase}", dry = {s.dry}, wet = {s.wet}, ramp = {s.ramp:.4f}, hold = {s.hold}}},\n'
        for s in schedule.stages
    )
    note = "# Found by benchmarks/fixed_schedule.py. It suits the simulated barn, and is not for a real one."
    return f'{note}\nunit = "C"\nlimits.region = "china"\nstage = [\n{stages}]\n'


if __name__ == "__main__":
    for path, price in RIVALS.values():
        path.write_text(as_toml(best_fixed(price)), encoding="utf-8")
