"""Print scores."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def print_scores(summary: Mapping[str, Any]) -> None:
    """A table per target of an `Evaluation.summary()`."""
    for target, scores in summary.get("targets", {}).items():
        columns = {"model": {name: value for name, value in scores.items() if name != "baselines"}}
        table = pd.DataFrame(columns | scores["baselines"], dtype=float).reindex(list(columns["model"]))
        print(f"\n{table.rename_axis(columns=target).to_string(float_format='{:.5g}'.format, na_rep='')}")


def print_recalibration(scores: Mapping[str, Any]) -> None:
    left_out = f"whole {scores['held_out_by']} groups" if scores["held_out_by"] else "one sample at a time"
    print(
        f"Recalibrated on {scores['date']} from {scores['rows']} samples ({scores['rows_left_out']} rows unusable).\n"
        f"Mean error: {scores['mae_before']:.3g} before, {scores['mae_after']:.3g} after (leaving out {left_out}).\n"
        f"90% interval: {scores['interval_width_before']:.3g} wide before, holding {scores['coverage_before']:.0%} "
        f"of these samples; now {scores['interval_width_after']:.3g} wide."
    )
