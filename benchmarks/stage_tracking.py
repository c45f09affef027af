"""Stage accuracy with and without tracking, for whole groups and for groups joined midway.

Run `python -m benchmarks.stage_tracking avocado|avocado-clock|simulated [MODEL]`. `avocado-clock` adds
`--use storage,day`. Without a model file, the default method is trained first.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import postharvest
from benchmarks.common import DATA, show
from postharvest.files.sheets import read_sheet
from postharvest.jobs.stage import UNTRACKED
from postharvest.simulation.frames import simulate


def scores(model, sheet):
    evaluation = model.evaluate(sheet)
    outcome, tracking = evaluation.outcomes[0], evaluation.figures["tracking"]
    tracked, readings = outcome.metrics(), evaluation.details["readings"]
    measured, clear = evaluation.details["measured"], np.array([not flags for flags in readings.flags])
    return {
        "rows": len(sheet),
        "clock": outcome.metrics(next(iter(outcome.baselines)))["accuracy"],
        "untracked": np.mean(readings.alone == measured),
        "tracked": np.mean(readings.stages == measured),  # a row with no stage yet counts as wrong
        "untracked, unflagged": np.mean((readings.alone == measured)[clear]),
        "tracked, unflagged": np.mean((readings.stages == measured)[clear]),
        "within one": tracked["within_one"],
        "within one untracked": outcome.metrics(UNTRACKED)["within_one"],
        "ECE": tracked["ece"],
        "ECE untracked": tracking["ece_untracked"],
        "hours late": tracking["mean_hours_late"],
        "hours off": tracking["mean_hours_off"],
        "steps back": tracking["steps_back"],
        "steps back untracked": tracking["steps_back_untracked"],
    }


def main(data="avocado", model_path=None):
    with tempfile.TemporaryDirectory() as folder:
        if data == "simulated":
            train = None if model_path else simulate(Path(folder) / "train")
            test, columns = simulate(Path(folder) / "test", seed=1), {"group": "cure", "time": "hour"}
        else:
            train, test = DATA / "avocado" / "train.csv", DATA / "avocado" / "test.csv"
            columns = {
                "group": "fruit",
                "time": "day",
                "use": "storage,day" if data == "avocado-clock" else (),
            }
        if model_path:
            model = postharvest.load(model_path)
        else:
            model = postharvest.train("stage", train, target="stage", **columns)
        sheet = read_sheet(test)
        groups = sheet.table.groupby(sheet.labels(columns["group"]))[columns["time"]]
        later_half = np.flatnonzero(groups.cumcount() >= groups.transform("size") // 2)
        whole, midway = scores(model, sheet), scores(model, sheet.take(later_half))
    rows = [{"": name, "whole groups": whole[name], "joined midway": midway[name]} for name in whole]
    show(f"{data}: {model.file.manifest.method}", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
