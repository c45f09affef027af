"""Accuracy of the rot job: python -m benchmarks.rot_accuracy [pines|pines-dbsacaps|fruit|fruit-dbsacaps]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import postharvest
from benchmarks.common import DATA, show
from postharvest.simulation.fruit import simulate
from postharvest.training.splits import scored_outside

PINES = DATA / "indian-pines"


def scores(name: str, train: object, test: object, **options: object) -> list[dict[str, object]]:
    start = time.process_time()
    model = postharvest.train("rot", train, **options)
    seconds = time.process_time() - start
    return [
        {
            "": name,
            "scored": target,
            "OA": found["overall_accuracy"],
            "AA": found["average_accuracy"],
            "CPU s": seconds,
        }
        for target, found in model.evaluate(test).figures["by_class"].items()
    ]


def on_pines(method: str) -> list[dict[str, object]]:
    train, test = (
        pd.DataFrame({"cube": [str(PINES / "scene.mat")], "mask": [str(PINES / f"{part}_mask.png")]})
        for part in ("train", "test")
    )
    scored_outside.set(True)  # the test mask scores it, so no second model is trained for the report
    return scores(method, train, test, target="mask", group="none", method=method)


def pines() -> None:
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    spectra = postharvest.read_cube(PINES / "scene.mat").tile()
    train, test = (np.array(Image.open(PINES / f"{part}_mask.png")) for part in ("train", "test"))
    start = time.process_time()
    svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(spectra[train > 0], train[train > 0])
    seconds, predicted, truth = time.process_time() - start, svm.predict(spectra[test > 0]), test[test > 0]
    reference = {"": "RBF SVM on spectra", "scored": "mask", "OA": np.mean(predicted == truth)}
    reference |= {"AA": balanced_accuracy_score(truth, predicted), "CPU s": seconds}
    show("Indian Pines, test mask", [*on_pines("spectra"), reference])


def fruit(settings: dict[str, dict[str, object]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        train, test = (simulate(Path(folder) / str(seed), seed) for seed in (10, 11))
        rows = [
            row
            for name, options in settings.items()
            for row in scores(name, train, test, group="fruit", **options)
        ]
    show("Simulated fruit: 16 to train on and 16 others to score, three scans each", rows)


PARTS = {
    "pines": pines,
    "pines-dbsacaps": lambda: show("Indian Pines, test mask", on_pines("dbsacaps")),
    "fruit": lambda: fruit(
        {
            "spectra, masks": {"target": "mask"},
            "spectra, labels": {"target": "state"},
        }
    ),
    "fruit-dbsacaps": lambda: fruit(
        {"dbsacaps, masks": {"target": "mask", "method": "dbsacaps", "epochs": 3, "scoring_folds": 1}}
    ),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
