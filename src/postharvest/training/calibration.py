"""Make confidences mean what they say, from held-out outputs."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, log_softmax, logit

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


def fit_log_odds(confidence: Array, correct: Array) -> tuple[float, float]:
    """The slope and intercept that turn a confidence's log-odds into those of being right (Platt 1999)."""
    odds = logit(np.clip(confidence, 1e-4, 1 - 1e-4))

    def loss(line: Array) -> tuple[float, Array]:
        fitted, pull = line[0] * odds + line[1], line - [1, 0]  # with few rows, stay near no change
        errors = expit(fitted) - correct
        value = pull @ pull - log_expit(np.where(correct, fitted, -fitted)).sum()
        return float(value), 2 * pull + [errors @ odds, errors.sum()]

    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0, None), (None, None)]).x
    return float(slope), float(intercept)
