"""CADFFNet-18 trained on avocado `days_left` (photos and storage), scored on the test fruit.

Usage: python -m benchmarks.cadffnet_avocado FOLDER [NAME...]
The models stay in the folder, and a second run scores them again without training.
"""

import logging
import sys
from pathlib import Path

import postharvest
from benchmarks.common import DATA, show
from postharvest.model.scores import group_bootstrap

NETWORK = {"method": "cadffnet", "epochs": 2, "size": 128}  # a thirtieth of the default recipe's work
VARIANTS = {
    "cadffnet": NETWORK,
    "sknet-softmax": NETWORK | {"softmax": "branches", "int8": False},
    "one-view": NETWORK | {"views": "front", "deca": "none", "fusion": "none"},
    "stacking": {"method": "stacking"},
}
COLUMNS = {"target": "days_left", "group": "fruit", "time": "day", "use": "storage"}


def spanned(estimate):
    return "{:.3f} ({:.3f} to {:.3f})".format(*estimate)


def main(folder, names):
    rows, first = [], None
    for name in names or VARIANTS:
        path = folder / f"{name}.phm"
        if not path.exists():
            options = COLUMNS | VARIANTS[name] | {"work_dir": folder / "work"}
            postharvest.train("moisture", DATA / "avocado" / "train.csv", **options).save(path)
        model = postharvest.load(path)
        (outcome,) = model.evaluate(DATA / "avocado" / "test.csv").outcomes
        first = first or outcome
        rows.append(
            {
                "model": name,
                "MAE": spanned(group_bootstrap(outcome.losses(), outcome.groups)),
                "MAE - first's": spanned(group_bootstrap(outcome.losses() - first.losses(), outcome.groups)),
                "R2": outcome.metrics()["r2"],
                "coverage": spanned(group_bootstrap(outcome.covered() * 1.0, outcome.groups)),
                "network": model.info()["settings"].get("network", ""),
            }
        )
    show(f"{len(first.measured)} test pairs; ranges are resampled by fruit", rows)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("postharvest").setLevel(logging.INFO)
    main(Path(sys.argv[1]), sys.argv[2:])
