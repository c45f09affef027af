"""Metrics, and their uncertainty by resampling whole groups."""

from collections.abc import Mapping
from typing import NamedTuple, SupportsFloat

import numpy as np
import pandas as pd

from postharvest.model.arrays import Array

_RESAMPLES = 2000


def _ratio(top: SupportsFloat, bottom: SupportsFloat) -> float:
    return float(top) / float(bottom) if bottom else float("nan")


def number_metrics(measured: Array, predicted: Array) -> dict[str, float]:
    """MAPE is a percentage, and leaves out rows measured as zero, where it has no value."""
    errors = predicted - measured
    mse = float(np.mean(errors**2))
    nonzero = measured != 0
    return {
        "mae": float(np.mean(np.abs(errors))),
        "rmse": mse**0.5,
        "mse": mse,
        "mape": 100 * _ratio(np.abs(errors[nonzero] / measured[nonzero]).sum(), nonzero.sum()),
        "r2": 1 - _ratio(mse, np.var(measured)),
        "evs": 1 - _ratio(np.var(errors), np.var(measured)),
    }


def tolerance_metrics(measured: Array, predicted: Array, close: float, far: float) -> dict[str, float]:
    """The fusion paper's: R² as the squared correlation, and the shares of close and of far readings."""
    errors = np.abs(predicted - measured)
    covariance = np.mean((measured - measured.mean()) * (predicted - predicted.mean()))
    return {
        "r2_correlation": _ratio(covariance**2, np.var(measured) * np.var(predicted)),
        "p1": float(np.mean(errors < close)),
        "p2": float(np.mean(errors > far)),
    }


def confusion_matrix(measured: Array, predicted: Array, classes: int) -> Array:
    """Counts, with a row per measured class and a column per predicted one."""
    cells = measured.astype(np.int64) * classes + predicted.astype(np.int64)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def scores_by_class(measured: Array, predicted: Array, classes: int) -> pd.DataFrame:
    """A row per class, taken against all the others. A score with nothing to count is NaN."""
    matrix, total = confusion_matrix(measured, predicted, classes), len(measured)
    hits, called, actual = map(pd.Series, (np.diag(matrix), matrix.sum(axis=0), matrix.sum(axis=1)))
    return pd.DataFrame(
        {
            "samples": actual,
            "accuracy": 1 - (called + actual - 2 * hits) / total,
            "precision": hits / called,
            "recall": hits / actual,
            "specificity": 1 - (called - hits) / (total - actual),
            "f1": 2 * hits / (called + actual),
        }
    )


def class_metrics(measured: Array, predicted: Array, ordered: bool = False) -> dict[str, float]:
    """Precision, recall, specificity and F1 are means over the classes that are measured or predicted."""
    scores = scores_by_class(measured, predicted, int(max(measured.max(), predicted.max())) + 1)
    means = scores.dropna(subset="f1").fillna({"precision": 0, "recall": 0, "specificity": 1}).mean()
    metrics = {"accuracy": float(np.mean(measured == predicted))}
    metrics |= {name: float(means[name]) for name in ("precision", "recall", "specificity", "f1")}
    if ordered:
        metrics["within_one"] = float(np.mean(np.abs(measured - predicted) <= 1))
    return metrics


def calibration_error(correct: Array, confidence: Array, bins: int = 10) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over equal-width bins."""
    index = np.minimum((confidence * bins).astype(np.int64), bins - 1)
    return float(np.abs(np.bincount(index, correct - confidence)).sum() / len(correct))


class Estimate(NamedTuple):
    """A figure with its 95% confidence interval."""

    value: float
    low: float
    high: float


def group_bootstrap(values: Array, groups: Array) -> Estimate:
    """The mean of per-row values. One group alone says nothing of the next, so its interval is NaN."""
    index = pd.factorize(groups, sort=True)[0]  # np.unique would sort every pixel's group name
    sums, sizes = np.bincount(index, values.astype(np.float64)), np.bincount(index)
    mean = float(sums.sum() / sizes.sum())
    if len(sizes) < 2:
        return Estimate(mean, float("nan"), float("nan"))
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    low, high = np.percentile([sums[draw].sum() / sizes[draw].sum() for draw in draws], [2.5, 97.5])
    # Resampling understates the spread of few groups: widen by about Student's t over z, and the n-1 rule.
    free = len(sizes) - 1
    widening = (1 + 1.21 / free + 2.2 / free**2) * (len(sizes) / free) ** 0.5
    return Estimate(mean, float(mean + widening * (low - mean)), float(mean + widening * (high - mean)))


PAPER_METRICS = ("r2", "evs", "mse", "mae", "mape")


def entropy_weight_scores(folds: Mapping[str, list[dict[str, float]]]) -> dict[str, float]:
    """Score each candidate from 0 to 1 on its folds' `number_metrics`, as the stacking paper does.

    The 15 indicators are the mean, deviation and coefficient of variation of five metrics. Each is scaled
    so that the best candidate has 1, and weighs more the less evenly it is shared among the candidates.
    """
    values = np.array([[[fold[name] for name in PAPER_METRICS] for fold in runs] for runs in folds.values()])
    mean, deviation = values.mean(axis=1), values.std(axis=1)
    variation = deviation / np.maximum(np.abs(mean), 1e-12)
    indicators = np.hstack([mean[:, :2], -mean[:, 2:], -deviation, -variation])
    indicators = indicators[:, np.ptp(indicators, axis=0) > 0]  # also drops those with a NaN
    if not indicators.size:
        return dict.fromkeys(folds, 1.0)
    scaled = (indicators - indicators.min(axis=0)) / np.ptp(indicators, axis=0)
    shares = scaled / scaled.sum(axis=0)
    entropy = -(shares * np.log(np.maximum(shares, 1e-300))).sum(axis=0) / np.log(len(folds))
    return dict(zip(folds, (scaled @ (1 - entropy) / (1 - entropy).sum()).tolist(), strict=True))
