"""90% prediction intervals, by conformal calibration on held-out groups."""

from typing import Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, model_validator

from postharvest.model.arrays import Array

LEVEL = 0.9
FEW_GROUPS = 10  # under this, reports call an interval approximate
_ROWS_PER_KNOT = 60
_MOST_KNOTS = 6


class Interval(BaseModel, frozen=True):
    """A half-width that varies with the predicted value, since errors are seldom the same at both ends."""

    knots: list[FiniteFloat]
    half_widths: list[FiniteFloat]

    @model_validator(mode="after")
    def _one_width_per_knot(self) -> Self:
        if not self.knots or len(self.knots) != len(self.half_widths):
            raise ValueError("an interval needs one half-width per knot")
        return self

    def half_width(self, predicted: Array) -> Array:
        return np.asarray(np.interp(predicted, self.knots, self.half_widths))

    def around(self, predicted: Array) -> tuple[Array, Array]:
        half_width = self.half_width(predicted)
        return predicted - half_width, predicted + half_width

    def calibrated(self, measured: Array, predicted: Array, groups: Array) -> "Interval":
        """This shape, widened or narrowed to cover 90% of rows like these held-out ones."""
        ratios = np.abs(measured - predicted) / np.maximum(self.half_width(predicted), 1e-12)
        level = min(1.0, LEVEL * (1 + 1 / _independent_rows(ratios, groups)))
        factor = float(np.quantile(ratios, level, method="inverted_cdf"))
        return Interval(knots=self.knots, half_widths=[factor * width for width in self.half_widths])


def _independent_rows(values: Array, groups: Array) -> float:
    """How many independent rows these are worth, given that rows of one group err alike."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    centred = values - values.mean()
    between = float(np.sum(np.bincount(index, centred) ** 2))
    design_effect = between / max(float(np.sum(centred**2)), 1e-12)
    return float(np.clip(len(values) / max(design_effect, 1.0), len(sizes), len(values)))


def fit_interval(measured: Array, predicted: Array, groups: Array) -> Interval:
    """Calibrate on predictions whose groups were held out. Rows with a NaN are passed over."""
    known = np.isfinite(measured) & np.isfinite(predicted)
    measured, predicted, groups = measured[known], predicted[known], groups[known]
    errors = np.abs(measured - predicted)
    bins = np.array_split(np.argsort(predicted), np.clip(len(errors) // _ROWS_PER_KNOT, 1, _MOST_KNOTS))
    # A share of the overall error keeps a lucky bin from getting an interval of no width.
    shape = Interval(
        knots=[float(predicted[rows].mean()) for rows in bins],
        half_widths=[float(0.85 * errors[rows].mean() + 0.15 * errors.mean()) for rows in bins],
    )
    return shape.calibrated(measured, predicted, groups)
