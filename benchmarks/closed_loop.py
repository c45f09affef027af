"""Advice against the best fixed schedule, on simulated loads that neither was tuned on.

The fixed schedules come from `benchmarks.fixed_schedule`, and the model learns from the simulated curer's
logs of the same 60 loads.
"""

import numpy as np

import postharvest
from benchmarks.common import show
from benchmarks.fixed_schedule import EXAMPLE, RIVALS, TRAINING_LOADS, run_fixed
from postharvest.curing.schedule_file import read_schedule
from postharvest.jobs.schedule import ScheduleReader
from postharvest.model.scores import group_bootstrap
from postharvest.simulation.barn import Barn, Constants, Loads
from postharvest.simulation.controller import Controllers
from postharvest.simulation.curer import Curer
from postharvest.simulation.cures import cure_by_advice, curer_log
from postharvest.training.splits import scored_outside

OPTIONS = {
    "target": "switch=switch_hour,dry=dry_offset,wet=wet_offset",
    "group": "cure",
    "time": "hour",
    "use": "hour,stage,stage_hours",
    "sensor": ["image=yellow_share,*_mean,*_std", "odour=odour_*", "moisture=weight_loss,stem_moisture"],
}
SEED = 2000


def train(cures=60, **changes):
    log = curer_log(TRAINING_LOADS)[0]
    scored_outside.set(True)  # the closed loop is the score
    return postharvest.train("schedule", log[log.cure.isin(log.cure.unique()[:cures])], **(OPTIONS | changes))


def run_all(models, loads, constants, seed):
    def controllers():
        return Controllers(EXAMPLE, Barn(loads, constants))

    fixed = {name: read_schedule(path) for name, (path, _) in RIVALS.items()} | {
        "the example, as written": EXAMPLE
    }
    outcomes = {name: run_fixed([schedule], loads, constants) for name, schedule in fixed.items()}
    outcomes["advice from the leaf's signs"] = cure_by_advice(controllers(), seed)
    for name, model in models.items():
        outcomes[name] = cure_by_advice(controllers(), seed, ScheduleReader(model.file).forecasts)
    attended = controllers()
    outcomes["the simulated curer, who sees the leaf"] = attended.cure(Curer(attended, seed=seed).visit)
    return outcomes


def summary(runs):
    rows = []
    for name in runs[0]:
        spoiled, fuel, hours = (
            np.concatenate([getattr(run[name], part) for run in runs])
            for part in ("spoiled", "fuel", "hours")
        )
        # Loads that share a set of constants err alike, so they are resampled together.
        alike = np.arange(len(spoiled)) // (len(spoiled) // len(runs) if len(runs) > 1 else 1)
        mean, low, high = group_bootstrap(100 * spoiled, alike)
        rows.append(
            {
                "": name,
                "spoiled %": mean,
                "from": low,
                "to": high,
                "fuel MJ/kg": fuel.mean(),
                "hours": hours.mean(),
            }
        )
    return rows


if __name__ == "__main__":
    models = {
        "advice from a hybrid model, 60 cures": train(),
        "advice from a hybrid model, 8 cures": train(8),
    }
    show("200 new loads", summary([run_all(models, Loads.draw(200, SEED), None, SEED)]))
    del models["advice from a hybrid model, 8 cures"]
    seeds = range(SEED + 1, SEED + 9)
    runs = [run_all(models, Loads.draw(25, seed), Constants().off_by(0.3, seed), seed) for seed in seeds]
    show("200 new loads in 8 barns whose every constant is 30% up or down", summary(runs))
