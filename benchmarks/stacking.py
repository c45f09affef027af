"""The stack on avocado: error, coverage, training cost and SHAP speed. `--no-stock` skips the reference."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shap

import postharvest
from benchmarks.common import best_times, run_command, show
from benchmarks.stock_stack import AVOCADO, stock_mae
from postharvest.files.sheets import read_sheet
from postharvest.jobs.photo_model import read_rows
from postharvest.model.scores import group_bootstrap
from postharvest.reports.shap_values import StackExplainer


def shap_speed(model: postharvest.Model) -> None:
    rows = read_sheet(AVOCADO / "test.csv").take(np.arange(0, 800, 200))
    inputs = read_rows(model.file, rows, keep=["inputs"]).kept["inputs"]
    ours = StackExplainer(model.file)
    kernel = shap.KernelExplainer(ours.predict, ours.background)

    def reference() -> np.ndarray:
        return kernel.shap_values(inputs, l1_reg=0, silent=True)

    seconds = best_times({"postharvest": lambda: ours.values(inputs), "KernelExplainer": reference}, rounds=2)
    show(
        "SHAP",
        [{"explainer": name, "ms per row": 1000 * value / len(inputs)} for name, value in seconds.items()],
    )
    print(f"Largest difference between the two: {np.abs(ours.values(inputs) - reference()).max():.3f} days")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "m.phm"
        columns = ["--target", "days_left", "--group", "fruit", "--time", "day", "--use", "storage"]
        cost = run_command(
            [
                "postharvest",
                "train",
                "moisture",
                AVOCADO / "train.csv",
                *columns,
                "--method",
                "stacking",
                "-o",
                path,
            ]
        )
        show("Training", [cost._asdict() | {"file MB": path.stat().st_size / 1e6}])
        model = postharvest.load(path)
    (outcome,) = model.evaluate(AVOCADO / "test.csv").outcomes
    rows = [{"model": "postharvest"} | outcome.metrics()]
    rows += [{"model": name} | outcome.metrics(name) for name in outcome.baselines]
    if "--no-stock" not in sys.argv:
        start = time.perf_counter()
        rows.append({"model": "stock stack", "mae": stock_mae(), "seconds": time.perf_counter() - start})
    show("Avocado test fruit", rows)
    show(
        "Coverage, with its 95% interval by fruit",
        [group_bootstrap(outcome.covered(), outcome.groups)._asdict()],
    )
    shap_speed(model)


if __name__ == "__main__":
    main()
