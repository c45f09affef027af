"""The default method on the public data: `python -m benchmarks.blend FOLDER TASK`, with a task from TASKS.

Each trains on the training part with default settings, leaves its model in FOLDER and scores the test part.
A second run in the same folder resumes from the first one's work, so time only the first.
"""

import logging
import resource
import sys
import time
from pathlib import Path

import postharvest
from benchmarks.common import DATA, show
from benchmarks.stock_stack import stock_mae
from postharvest.model.scores import group_bootstrap

_FRUIT = {"group": "fruit", "time": "day"}
_DAYS_LEFT = _FRUIT | {"target": "days_left", "use": "storage"}
_AVOCADO = (DATA / "avocado" / "train.csv", DATA / "avocado" / "test.csv")
TASKS = {
    "avocado": ("moisture", _AVOCADO, _DAYS_LEFT),
    "avocado-cropped": ("moisture", _AVOCADO, _DAYS_LEFT | {"effort": "quick", "crop": True}),
    "avocado-colour": ("moisture", _AVOCADO, _DAYS_LEFT | {"effort": "colour"}),
    "avocado-clock": ("moisture", _AVOCADO, _DAYS_LEFT | {"effort": "quick", "use": "storage,day"}),
    "avocado-stage-clock": ("stage", _AVOCADO, _FRUIT | {"target": "stage", "use": "storage,day"}),
    "avocado-stage-photos": ("stage", _AVOCADO, _FRUIT | {"target": "stage"}),
    "seedlings": ("stage", (DATA / "seedlings" / "train", DATA / "seedlings" / "test"), {"group": "none"}),
}


def _margin(values, groups):
    """Half the width of the mean's 95% interval, resampled by fruit."""
    estimate = group_bootstrap(values, groups)
    return (estimate.high - estimate.low) / 2


def _scores(part, evaluation):
    """The model's scores, then each baseline's."""
    outcome = evaluation.outcomes[0]
    row = {"part": part, "by": "blend", "rows": len(outcome.measured), **outcome.metrics()}
    row["loss ±"] = _margin(outcome.losses(), outcome.groups)
    if (covered := outcome.covered()) is not None:
        row["coverage ±"] = _margin(covered, outcome.groups)
    return [row, *({"part": part, "by": name, **outcome.metrics(name)} for name in outcome.baselines)]


def main(folder, task):
    job, (train, test), options = TASKS[task]
    path = folder / f"{task}.phm"
    started, cpu = time.perf_counter(), time.process_time()
    model = postharvest.train(job, train, work_dir=folder / "work", **options)
    cost = {
        "minutes": (time.perf_counter() - started) / 60,
        "CPU minutes": (time.process_time() - cpu) / 60,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    model.save(path)
    model.save_report(path.with_suffix(".html"))
    cpu = time.process_time()
    tested = postharvest.load(path).evaluate(test)
    cost["CPU ms per test row"] = 1000 * (time.process_time() - cpu) / len(tested.outcomes[0].measured)
    cost |= {"file MB": path.stat().st_size / 1e6, "tuned": model.file.manifest.settings["blend"]["tuned"]}
    show(f"{task}: scores", _scores("held out", model.evaluation) + _scores("test", tested))
    show(f"{task}: cost", [cost])
    print(tested.figures)
    if task == "avocado":
        stock, own = stock_mae(), tested.outcomes[0].metrics()["mae"]
        show("MAE on the test fruit", [{"stock stack": stock, "blend": own, "lower by": 1 - own / stock}])


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("postharvest").setLevel(logging.INFO)
    main(Path(sys.argv[1]), sys.argv[2])
