"""Make confidences mean what they say, from held-out outputs."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, log_softmax

from postharvest.model.arrays import Array


def fit_temperature(logits: Array, y: Array) -> float:
    """The divisor of the logits with the best log loss (Guo et al. 2017); 1 where there are no rows."""
    if not len(y):
        return 1.0
    # One imagined mistake keeps a few faultless rows from claiming certainty.
    doubt = 1 / (len(y) + 2)
    targets = (1 - doubt) * np.eye(logits.shape[1])[y.astype(np.int64)] + doubt / logits.shape[1]

    def loss(log_temperature: float) -> float:
        return -float((targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))


def fit_pooling(odds: Array, happened: Array) -> tuple[tuple[float, float], float]:
    """What two opinions' log-odds [cases, 2] should each count for, and the log loss that this leaves."""

    def loss(weights: Array) -> tuple[float, Array]:
        pooled, pull = odds @ weights, weights - [1, 0]  # with few cases, stay near the first opinion
        value = pull @ pull - log_expit(np.where(happened, pooled, -pooled)).sum()
        return float(value), 2 * pull + (expit(pooled) - happened) @ odds

    best = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.05, None), (0, None)])
    return (float(best.x[0]), float(best.x[1])), float(best.fun)
