"""Weigh the members' held-out opinions: by absolute error for a number, by log loss for a class.

An opinion is [rows, 1] in the target's units, or [rows, classes] scores on about the scale of logits.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from postharvest.model.arrays import Array

_ROUNDING = 0.05  # of the typical error; smooths the absolute value for the optimiser
_PULL = 1.0
"""How strongly weights are drawn toward equal ones, in rows of evidence."""


def mix(opinions: Array, weights: Array) -> Array:
    """From [rows, opinions, outputs] to [rows, outputs]."""
    return np.asarray(weights @ opinions)


def fit_weights(opinions: Array, y: Array) -> Array:
    """Weights of 0 or more. For a number they add up to 1, so any one member alone is among the choices."""
    opinions = opinions.astype(np.float64)
    equal = np.full(opinions.shape[1], 1 / opinions.shape[1])
    if not len(y):
        return equal
    return (
        _for_number(opinions[:, :, 0] - y[:, None], equal)
        if opinions.shape[2] == 1
        else _for_class(opinions, y, equal)
    )


def _for_number(errors: Array, equal: Array) -> Array:
    errors = errors / (np.abs(errors).mean(0).min() + 1e-3 * np.abs(errors).mean() + 1e-30)

    def loss(weights: Array) -> tuple[float, Array]:
        mixed, away = errors @ weights, weights - equal
        size = np.hypot(mixed, _ROUNDING)
        value, slope = size.sum() + _PULL * away @ away, (mixed / size) @ errors + 2 * _PULL * away
        return float(value) / len(errors), slope / len(errors)

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    weights = minimize(
        loss, equal, jac=True, method="SLSQP", bounds=[(0, 1)] * len(equal), constraints=whole
    ).x
    return np.asarray(weights.clip(0) / weights.clip(0).sum())


def _for_class(opinions: Array, y: Array, equal: Array) -> Array:
    truth = np.eye(opinions.shape[2])[y]

    def loss(weights: Array) -> tuple[float, Array]:
        logs, away = log_softmax(mix(opinions, weights), axis=1), weights - equal
        slope = np.einsum("nc,nmc->m", np.exp(logs) - truth, opinions) + 2 * _PULL * away
        return float(_PULL * away @ away - (logs * truth).sum()), slope

    return np.asarray(minimize(loss, equal, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(equal)).x)


def mixed_loss(output: Array, y: Array) -> float:
    """What the weights minimise: mean absolute error, or log loss."""
    if output.shape[1] == 1:
        return float(np.abs(output[:, 0] - y).mean())
    return -float(log_softmax(output, axis=1)[np.arange(len(y)), y].mean())
