"""What the benchmarks share."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

DATA = Path(os.environ.get("POSTHARVEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
"""The folder of public data sets; docs/figures.md lists them."""


def best_times(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each contender's best seconds, after a warm-up. They take turns, so that all meet the same load."""
    best = dict.fromkeys(contenders, float("inf"))
    for turn in range(rounds + 1):
        for name, contender in contenders.items():
            start = clock()
            contender()
            if turn:
                best[name] = min(best[name], clock() - start)
    return best


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float
    """Resident memory, summed over the process and its children."""


def run_command(words: Sequence[object], statuses: Sequence[int] = (0,)) -> Cost:
    """Run a program to its end; `postharvest` and `python` are this environment's."""
    start_with = {"postharvest": [sys.executable, "-m", "postharvest"], "python": [sys.executable]}
    command = [*start_with.get(str(words[0]), [str(words[0])]), *map(str, words[1:])]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        elapsed = time.perf_counter() - start
        with contextlib.suppress(psutil.Error):
            family = [process, *(process.children(recursive=True) if elapsed > 2 else [])]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.005 if elapsed < 2 else 0.1)
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, peak / 1e6)


def show(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
