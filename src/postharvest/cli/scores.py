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
    template = (
        "Recalibrated on {date} from {rows} samples ({rows_left_out} rows unusable).\n"
        "Mean error: {mae_before:.3g} before, {mae_after:.3g} after (leaving out {left_out}).\n"
        "90% interval: {interval_width_before:.3g} wide before, holding {coverage_before:.0%} of these "
        "samples; now {interval_width_after:.3g} wide."
    )
    print(template.format(left_out=left_out, **scores))
