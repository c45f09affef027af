"""The simulated barn beside the published figures, and the least-squares fit that gave its constants."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from postharvest.curing.schedule_file import read_schedule
from postharvest.simulation.barn import Barn, Constants, Loads
from postharvest.simulation.controller import Controllers

FITTED = ("blade_drying", "falling_power", "midrib_drying", "yellowing", "respiration", "walls")

# The published figure, and the miss that counts as one unit in the fit.
PUBLISHED = {
    "water gone in days 1-3, %": (48, 2),
    "water gone in days 4-5, %": (42, 2),
    "water gone in stem drying, %": (10, 2),
    "heat used in days 1-3, %": (29, 4),
    "heat used in days 4-5, %": (53, 4),
    "heat used in stem drying, %": (18, 4),
    "the leaf's own heat, %": (11, 1),
    "water gone at the end of yellowing, % (30-40)": (35, 3),
    "yellow at the end of the 38 °C hold, %": (90, 2),
    "blade water left at the end of the 54 °C hold, % ('blade dry')": (2, 1),
    "midrib moisture at the end, % ('midrib dry')": (10, 2),
}


def history(constants):
    """A typical load on the ten-stage example, every half hour."""
    barn = Barn(Loads.typical(), constants)
    controllers, rows = Controllers(read_schedule(), barn), []
    while controllers.running.any():
        controllers.advance(0.5)
        state = [barn.hours, barn.water_lost, barn.heat, barn.own_heat, barn.air_changes]
        rows.append([part.mean() for part in (*state, barn.yellow, barn.blade, barn.stem_moisture)])
    names = ["hour", "lost", "heat", "own", "air", "yellow", "blade", "stem"]
    return pd.DataFrame(rows, columns=names), controllers.ended_at[0]


def figures(constants):
    log, ended = history(constants)

    def at(column, hours):
        return np.interp(hours, log.hour, log[column])

    def shares(column):
        return np.diff([0, *at(column, [72, 120, ended[-1]])]) / log[column].iloc[-1]

    own = log.own.iloc[-1] / (log.own.iloc[-1] + log.heat.iloc[-1])
    moments = [at("lost", ended[3]), at("yellow", ended[1]), at("blade", ended[7]), log.stem.iloc[-1]]
    return 100 * np.array([*shares("lost"), *shares("heat"), own, *moments])


def fit():
    published, scale = np.array(list(PUBLISHED.values())).T

    def constants(logs):
        return replace(Constants(), **dict(zip(FITTED, np.exp(logs).tolist(), strict=True)))

    start = np.log([getattr(Constants(), name) for name in FITTED])
    found = least_squares(lambda logs: (figures(constants(logs)) - published) / scale, start, xtol=1e-3)
    return constants(found.x)


if __name__ == "__main__":
    refitted = fit()
    for name in FITTED:
        print(f"{name}: built in {getattr(Constants(), name):g}, refitted {getattr(refitted, name):.3g}")
    for (name, (published, _)), simulated in zip(PUBLISHED.items(), figures(Constants()), strict=True):
        print(f"{name}: published {published}, simulated {simulated:.0f}")
    log, _ = history(Constants())
    print(
        "air changes an hour, by day (published 20-65):",
        log.air.groupby(log.hour // 24).max().round().tolist(),
    )
