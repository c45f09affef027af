"""Print scores."""

import pandas as pd
from pydantic import BaseModel, Field


class _TargetScores(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, float | None] = Field(init=False)
    baselines: dict[str, dict[str, float | None]] = {}


class Recalibration(BaseModel):
    date: str
    rows: int
    rows_left_out: int
    held_out_by: str | None
    mae_before: float
    mae_after: float
    coverage_before: float
    interval_width_before: float
    interval_width_after: float


class Scores(BaseModel):
    """The printed part of an `Evaluation.summary()`, or of a manifest's `scores`."""

    targets: dict[str, _TargetScores] = {}
    recalibration: Recalibration | None = None


def print_scores(scores: Scores) -> None:
    """A table per target."""
    for target, scored in scores.targets.items():
        own = scored.model_dump(exclude={"baselines"})
        table = pd.DataFrame({"model": own} | scored.baselines, dtype=float).reindex(list(own))
        print(f"\n{table.rename_axis(columns=target).to_string(float_format='{:.5g}'.format, na_rep='')}")


def print_recalibration(scores: Recalibration) -> None:
    left_out = f"whole {scores.held_out_by} groups" if scores.held_out_by else "one sample at a time"
    template = (
        "Recalibrated on {date} from {rows} samples ({rows_left_out} rows unusable).\n"
        "Mean error: {mae_before:.3g} before, {mae_after:.3g} after (leaving out {left_out}).\n"
        "90% interval: {interval_width_before:.3g} wide before, holding {coverage_before:.0%} of these "
        "samples; now {interval_width_after:.3g} wide."
    )
    print(template.format(left_out=left_out, **scores.model_dump()))
