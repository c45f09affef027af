"""The scores of several methods on the same folds, and their paired differences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from postharvest.model.evaluation import Outcome
from postharvest.model.manifest import Target
from postharvest.model.scores import Estimate, entropy_weight_scores, group_bootstrap

CROSS_VALIDATION, TEST = "cross-validation", "test"
_PER_SAMPLE = ("measured", "predicted", "low", "high", "confidence")


class Scored(BaseModel):
    """An `Outcome` that can be kept as JSON."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    target: Target
    groups: list[str]
    values: dict[str, list[float]]
    baselines: dict[str, list[float]]

    @classmethod
    def of(cls, outcome: Outcome) -> "Scored":
        arrays = {name: getattr(outcome, name) for name in _PER_SAMPLE}
        return cls(
            target=outcome.target,
            groups=list(map(str, outcome.groups)),
            values={name: array.tolist() for name, array in arrays.items() if array is not None},
            baselines={name: array.tolist() for name, array in outcome.baselines.items()},
        )


def pool(parts: list[Scored]) -> Outcome:
    """Folds as one outcome. Classes are matched by name, since a fold may lack one."""
    names = max((part.target.classes for part in parts), key=len)
    classes = list(dict.fromkeys([*names, *(name for part in parts for name in part.target.classes)]))

    def joined(field: str, name: str) -> Any:
        arrays = [np.array(getattr(part, field)[name]) for part in parts]
        if classes and name != "confidence":
            places = [np.array([classes.index(label) for label in part.target.classes]) for part in parts]
            arrays = [place[array.astype(np.int64)] for place, array in zip(places, arrays, strict=True)]
        return np.concatenate(arrays)

    def shared(field: str) -> dict[str, Any]:
        everywhere = [
            name for name in getattr(parts[0], field) if all(name in getattr(part, field) for part in parts)
        ]
        return {name: joined(field, name) for name in everywhere}

    target = parts[0].target.model_copy(update={"classes": classes})
    groups = np.array([group for part in parts for group in part.groups], dtype=object)
    return Outcome(target, groups=groups, baselines=shared("baselines"), **shared("values"))


class Run(BaseModel):
    """One setting, trained without one fold and scored on it; or, with no fold, scored on the test sheet."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    fold: int | None
    outcomes: list[Scored]
    notes: list[str]
    simulated: bool
    megabytes: float
    training_seconds: float
    milliseconds_per_row: float

    @property
    def split(self) -> str:
        return TEST if self.fold is None else CROSS_VALIDATION


def _paired(outcome: Outcome, baseline: str | None, reference: Outcome) -> Estimate:
    """Mean loss minus the reference's, over the groups that both scored."""
    mine = pd.Series(outcome.losses(baseline)).groupby(outcome.groups).mean()
    gaps = mine.reindex(reference.groups).to_numpy() - reference.losses()
    return group_bootstrap(gaps[np.isfinite(gaps)], reference.groups[np.isfinite(gaps)])


@dataclass
class Comparison:
    title: str
    runs: list[Run]

    @cached_property
    def _cells(self) -> dict[tuple[str, str], dict[str, list[tuple[Run, Scored]]]]:
        cells: dict[tuple[str, str], dict[str, list[tuple[Run, Scored]]]] = {}
        for run in self.runs:
            for part in run.outcomes:
                cells.setdefault((run.split, part.target.name), {}).setdefault(run.name, []).append(
                    (run, part)
                )
        return cells

    @cached_property
    def folds(self) -> pd.DataFrame:
        """A row of metrics for each run and target."""
        return pd.DataFrame(
            {"split": run.split, "target": part.target.name, "name": run.name, "fold": run.fold}
            | pool([part]).metrics()
            for run in self.runs
            for part in run.outcomes
        ).astype({"fold": "Int64"})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per setting and baseline, with folds pooled.

        `loss` is the mean absolute error or the share wrong; `difference` is that minus the first setting's.
        """
        return pd.DataFrame(
            {"split": split, "target": target} | row
            for (split, target), settings in self._cells.items()
            for row in _score_rows(settings)
        )


def _score_rows(settings: dict[str, list[tuple[Run, Scored]]]) -> list[dict[str, Any]]:
    outcomes = {name: pool([part for _, part in runs]) for name, runs in settings.items()}
    by_fold = {name: [pool([part]).metrics() for _, part in runs] for name, runs in settings.items()}
    first = next(iter(outcomes.values()))

    def row(name: str, outcome: Outcome, baseline: str | None) -> dict[str, Any]:
        loss, gap = (
            group_bootstrap(outcome.losses(baseline), outcome.groups),
            _paired(outcome, baseline, first),
        )
        # With few groups the range is widened, and could pass what a loss can be.
        low, high = np.clip([loss.low, loss.high], 0, 1 if outcome.target.classes else None).tolist()
        return {
            "name": name, "baseline": baseline is not None, "rows": len(outcome.measured),
            "loss": loss.value, "loss_low": low, "loss_high": high,
            "difference": gap.value, "difference_low": gap.low, "difference_high": gap.high,
            **outcome.metrics(baseline),
        }  # fmt: skip

    scorable = not first.target.classes and all(len(folds) > 1 for folds in by_fold.values())
    entropy = (
        entropy_weight_scores(by_fold)
        if scorable and len({len(folds) for folds in by_fold.values()}) == 1
        else {}
    )
    rows = []
    for name, runs in settings.items():
        costs = {
            cost: float(np.mean([getattr(run, cost) for run, _ in runs]))
            for cost in ("megabytes", "training_seconds", "milliseconds_per_row")
        }
        deviations: dict[Any, float] = pd.DataFrame(by_fold[name]).std().add_suffix("_sd").dropna().to_dict()
        score = {"entropy_score": entropy[name]} if entropy else {}
        rows.append(row(name, outcomes[name], None) | costs | score | deviations)
    return rows + [row(name, first, name) for name in first.baselines]
