"""TCSRNet beside MobileNetV3-Small on seedlings, trained alike from random weights, and with a teacher.

Run `python -m benchmarks.stage_networks [--size 96] [--epochs 20] [NAME...]`.
"""

import argparse
import time

import postharvest
from benchmarks.common import DATA, show

RIVAL = "mobilenetv3_small_100"
RUNS = {
    "tcsrnet": {"method": "tcsrnet"},
    "mobilenet": {"method": RIVAL, "pretrained": False},
    "distilled": {"method": "tcsrnet", "teacher": RIVAL},
    "ablation-start": {"method": "tcsrnet", "inception": False, "ghost": False, "attention": "se"},
    "teacher": {"method": RIVAL, "epochs": 10, "augmentation": "camera"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS))
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--epochs", type=int, default=20)
    given = parser.parse_args()
    for name in given.names:
        started = time.process_time()
        options = {"size": given.size, "epochs": given.epochs} | RUNS[name]
        model = postharvest.train("stage", DATA / "seedlings" / "train", group="none", **options)
        minutes = (time.process_time() - started) / 60
        scores = model.evaluate(DATA / "seedlings" / "test").outcomes[0].metrics()
        held_out = model.evaluation.outcomes[0].metrics()["accuracy"]
        row = (
            model.file.manifest.settings["network"] | scores | {"held out": held_out, "CPU minutes": minutes}
        )
        show(f"Seedlings, {name}: {options}", [row])


if __name__ == "__main__":
    main()
