"""The fusion schemes on real gas sensors (bacteria in beef), by whole run and by a random split."""

import numpy as np
import pandas as pd

import postharvest
from benchmarks.common import DATA, show
from postharvest.model.scores import number_metrics

EVERY = 18  # minutes: 600 rows, as many as the paper has
SENSORS = [
    "air quality=MQ135,MQ136",
    "fuel gases=MQ2,MQ3,MQ4,MQ5,MQ6,MQ8,MQ9",
    "climate=Temperature,Humidity",
]


def scores(log, method, **options):
    options |= {"target": "TVC", "time": "minute", "sensor": SENSORS, "method": method}
    by_run = postharvest.train("schedule", log, group="run", **options).evaluation.outcomes[0]
    test = log.sample(frac=0.25, random_state=0)
    leaky = postharvest.train("schedule", log.drop(test.index), group="none", **(options | {"time": None}))
    at_random = number_metrics(test.TVC.to_numpy(), leaky.predict(test).TVC_predicted.to_numpy())
    return by_run, at_random


def row(name, by_run, at_random):
    return {
        "": name,
        "R², by run": by_run["r2"],
        "RMSE": by_run["rmse"],
        "R², random": at_random["r2"],
        "RMSE, random": at_random["rmse"],
    }


if __name__ == "__main__":
    runs = {path.stem: pd.read_csv(path)[::EVERY] for path in sorted((DATA / "beef-enose").glob("*.csv"))}
    log = pd.concat(runs, names=["run"]).reset_index(level=0).reset_index(drop=True)
    rows = []
    for method, use in [
        ("feature", ()),
        ("decision", ()),
        ("hybrid", ()),
        ("weighted-sum", ()),
        ("hybrid", "minute"),
    ]:
        by_run, at_random = scores(log, method, use=use)
        rows.append(row(method + (", --use minute" if use else ""), by_run.metrics(), at_random))
    rows.append(row("the clock alone", by_run.metrics("the clock alone"), {"r2": np.nan, "rmse": np.nan}))
    show(f"Beef TVC, {len(log)} rows of {len(runs)} runs", rows)
