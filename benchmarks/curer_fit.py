"""Find the simulated curer's habits: by the search, cost and loads that find the best fixed schedule."""

import numpy as np

from benchmarks.fixed_schedule import EXAMPLE, TRAINING_LOADS, cost, search
from postharvest.simulation.barn import Barn
from postharvest.simulation.controller import Controllers
from postharvest.simulation.curer import Curer, Habits

# What a typical load looks like as each stage of the example ends, and a curer who changes no temperature.
START = np.array(
    [
        [0.7, 2.0, 2.5, 3.0, 3.0, 0, 0, 0, 0, 0],
        [0.95, 0.82, 0.7, 0.5, 0.36, 0.17, 0.09, 0.58, 0.43, 0.12],
        *np.zeros((4, 10)),
    ]
)
STEPS = np.array([0.3 * START[0], 0.5 * START[1] * (1 - START[1]), *np.full((4, 10), 1.5)])
STEPS[4:, 5:] = 0  # once the colour is fixed there is nothing to respond to
FREE = STEPS > 0


def decode(genes):
    habits = START.copy()
    habits[FREE] += STEPS[FREE] * genes
    return habits


def costs(candidates):
    habits = np.repeat([decode(genes) for genes in candidates], len(TRAINING_LOADS), axis=0)
    controllers = Controllers(EXAMPLE, Barn(TRAINING_LOADS.repeated(len(candidates))))
    return cost(controllers.cure(Curer(controllers, Habits(*habits.transpose(1, 0, 2))).visit))


if __name__ == "__main__":
    # A firm pull toward the start keeps the habits near what a person would do.
    habits = decode(search(costs, FREE.sum(), 80, pull=2e-4))
    for name, values in zip(Habits._fields, habits, strict=True):
        print(f"{name}=np.array({values.round(2).tolist()}),")
