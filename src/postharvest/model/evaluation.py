"""Predictions beside measurements: what training, `evaluate` and `compare` all report from."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from postharvest.errors import InputError
from postharvest.model.arrays import Array
from postharvest.model.manifest import Target
from postharvest.model.scores import (
    Estimate,
    calibration_error,
    class_metrics,
    group_bootstrap,
    number_metrics,
    tolerance_metrics,
)


@dataclass
class Outcome:
    """One target over some samples; classes are given as indices. Samples with a NaN are dropped."""

    target: Target
    measured: Array
    predicted: Array
    groups: Array
    low: Array | None = None
    high: Array | None = None
    confidence: Array | None = None
    baselines: dict[str, Array] = field(default_factory=dict)
    """Simpler predictions by name (a `phrase`). The verdict compares with the first."""

    def __post_init__(self) -> None:
        known = np.isfinite(self.measured) & np.isfinite(self.predicted)
        if not known.any():
            raise InputError(f"No row has both a measured '{self.target.name}' and a prediction to score.")
        for name in ("measured", "predicted", "groups", "low", "high", "confidence"):
            if (values := getattr(self, name)) is not None:
                setattr(self, name, np.asarray(values)[known])
        self.baselines = {name: np.asarray(values)[known] for name, values in self.baselines.items()}

    def losses(self, baseline: str | None = None) -> Array:
        """Per sample: the absolute error of a number, or 1 for a wrong class."""
        predicted = self.baselines[baseline] if baseline else self.predicted
        errors = np.abs(predicted.astype(np.float64) - self.measured)
        return np.asarray(errors > 0, dtype=np.float64) if self.target.classes else np.asarray(errors)

    def covered(self) -> Array | None:
        if self.low is None or self.high is None:
            return None
        return np.asarray((self.low <= self.measured) & (self.measured <= self.high))

    def gain(self, baseline: str) -> Estimate:
        """How much smaller the model's mean loss is than the baseline's, paired by group."""
        return group_bootstrap(self.losses(baseline) - self.losses(), self.groups)

    def metrics(self, baseline: str | None = None) -> dict[str, float]:
        predicted = self.baselines[baseline] if baseline else self.predicted
        if self.target.classes:
            metrics = class_metrics(self.measured, predicted, self.target.ordered)
        else:
            metrics = number_metrics(self.measured, predicted)
        if self.target.tolerances:
            metrics |= tolerance_metrics(self.measured, predicted, *self.target.tolerances)
        if baseline is None and self.confidence is not None:
            metrics["ece"] = calibration_error(1 - self.losses(), self.confidence)
        if baseline is None and self.low is not None and self.high is not None:
            metrics["coverage"] = float(np.mean(np.asarray(self.covered())))
            metrics["interval_width"] = float(np.mean(self.high - self.low))
        return metrics

    def summary(self) -> dict[str, Any]:
        counts = {"rows": len(self.measured), "groups": len(set(self.groups))}
        return counts | self.metrics() | {"baselines": {name: self.metrics(name) for name in self.baselines}}


@dataclass
class Evaluation:
    outcomes: list[Outcome]
    notes: list[str] = field(default_factory=list)
    """Plain sentences that belong beside the scores, such as rows left out."""
    figures: dict[str, Any] = field(default_factory=dict)
    """A job's further scores, as plain JSON values."""
    details: dict[str, Any] = field(default_factory=dict)
    """Whatever the job's own report sections need. Never stored."""

    def summary(self) -> dict[str, Any]:
        """Every score as plain JSON values; an undefined one is None."""
        targets = {outcome.target.name: outcome.summary() for outcome in self.outcomes}
        text = json.dumps({"targets": targets, **self.figures, "notes": self.notes})
        return dict(json.loads(text, parse_constant=lambda _: None))
