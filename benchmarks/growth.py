"""How each command's time grows from the tutorials' number of groups to ten times that, on simulated inputs.

python -m benchmarks.growth FOLDER [SET...]      the sets are leaves, fruit and cures

Times are CPU seconds on one core, in a process that has done its imports: start-up would hide the growth.
The memory of `predict` is the peak of a process of its own.
"""

import contextlib
import io
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.common import run_command, show
from postharvest.cli import main


class Trial(NamedTuple):
    """`{size}` is the number of groups. Commands that read a model read the one of the usual size."""

    usual: int
    rows_per_group: str
    simulate: list[str]
    commands: dict[str, str]


LEAVES = "leaves{size}/leaves.csv --target moisture --group batch"
MOISTURE = f"train moisture {LEAVES} --time day --use position"
ROT = "train rot fruit{size}/fruit.csv --group fruit --time day"
SCHEDULE = (
    "train schedule cures{size}/cures.csv --target switch=switch_hour,dry=dry_offset,wet=wet_offset "
    "--group cure --time hour --use hour,stage,stage_hours --sensor image=yellow_share "
    "--sensor moisture=weight_loss,stem_moisture"
)
TRIALS = {
    "leaves": Trial(
        8,
        "12 leaves to train on and 5 new ones",
        [
            "simulate leaves -o leaves{size} --seed 81 --batches {size} --leaves 12 --height 96",
            "simulate leaves -o new{size} --seed 82 --batches {size} --leaves 5 --height 96",
        ],
        {
            "sheet": "sheet leaves{size} -o drafted.csv --overwrite",
            "check": f"check {LEAVES}",
            "train, stack": MOISTURE + " --method stacking -o stack{size}.phm",
            "train, blend": MOISTURE + " --effort colour -o blend.phm",
            "features": "features new{size} -o features.csv",
            "predict, stack": "predict stack{usual}.phm new{size}/leaves.csv -o out.csv",
            "recalibrate, stack": "recalibrate stack{usual}.phm new{size}/leaves.csv -o new.phm",
            "evaluate, stack": "evaluate stack{usual}.phm new{size}/leaves.csv -o report.html",
            "explain, stack": "explain stack{usual}.phm new{size}/leaves.csv -o why.html",
        },
    ),
    "fruit": Trial(
        16,
        "3 cubes",
        ["simulate fruit -o fruit{size} --seed 83 --fruit {size} --size 32"],
        {
            "train, masks": ROT + " --target mask -o rot{size}.phm",
            "predict": "predict rot{usual}.phm fruit{size}/fruit.csv -o out.csv",
            "evaluate": "evaluate rot{usual}.phm fruit{size}/fruit.csv -o report.html",
            "explain": "explain rot{usual}.phm fruit{size}/fruit.csv -o why.html",
        },
    ),
    "cures": Trial(
        12,
        "about 140 hours",
        ["simulate cures -o cures{size} --seed 84 --cures {size}"],
        {
            "train": SCHEDULE + " -o schedule{size}.phm",
            "predict": "predict schedule{usual}.phm cures{size}/cures.csv -o out.csv",
            "explain": "explain schedule{usual}.phm cures{size}/cures.csv -o why.html",
            "evaluate": "evaluate schedule{usual}.phm cures{size}/cures.csv -o report.html",
        },
    ),
}
FEWEST_GROUPS = 3


def seconds(line: str, size: int, usual: int) -> float:
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        status = main(line.format(size=size, usual=usual).split())
    if status > 1:
        raise SystemExit(f"Refused: {line}")
    return time.process_time() - start


def megabytes(line: str, size: int, usual: int) -> float:
    return run_command(["postharvest", *line.format(size=size, usual=usual).split()]).peak_megabytes


def measure(name: str, trial: Trial) -> None:
    sizes = (trial.usual, 10 * trial.usual)
    for size in (FEWEST_GROUPS, *sizes):
        for line in trial.simulate:
            seconds(line, size, trial.usual)
    rows, peaks = [], []
    for command, line in trial.commands.items():
        seconds(line, FEWEST_GROUPS, trial.usual)  # does the imports
        few, many = (seconds(line, size, trial.usual) for size in sizes)
        rows.append({"command": command, sizes[0]: few, sizes[1]: many, "growth": many / few})
        if line.startswith("predict"):
            peaks.append({"command": command} | {size: megabytes(line, size, trial.usual) for size in sizes})
    show(f"{name}: CPU seconds by the number of groups, each of {trial.rows_per_group}", rows)
    show(f"{name}: peak MB", peaks)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    for name in sys.argv[2:] or TRIALS:
        measure(name, TRIALS[name])
