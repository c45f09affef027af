"""What the benchmarks share."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

DATA = Path(os.environ.get("POSTHARVEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
"""The folder of public data sets; docs/figures.md lists them."""


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each contender's best seconds, after a warm-up. They take turns, so that all meet the same load."""
    best = dict.fromkeys(contenders, float("inf"))
    for turn in range(rounds + 1):
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender()
            if turn:
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def show(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
