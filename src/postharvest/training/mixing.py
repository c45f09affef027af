"""Weigh the members' held-out opinions: by absolute error for a number, by log loss for a class.

An opinion is [rows, 1] in the target's units, or [rows, classes] scores on about the scale of logits.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from postharvest.model.arrays import Array

_ROUNDING = 0.05  # of the typical error; smooths the absolute value for the optimiser
_PULL = 3.0
"""How strongly weights are drawn to the usual ones, in groups of evidence. Three groups can hardly choose."""


def mix(opinions: Array, weights: Array) -> Array:
    """From [rows, opinions, outputs] to [rows, outputs]."""
    return np.asarray(weights @ opinions)


def fit_weights(opinions: Array, y: Array, groups: Array, usual: Array | None = None) -> Array:
    """Weights of 0 or more. For a number they add up to 1, so any one member alone is among the choices."""
    opinions = opinions.astype(np.float64)
    usual = np.ones(opinions.shape[1]) if usual is None else usual
    usual = np.asarray(usual / usual.sum())
    if not len(y):
        return usual
    pull = _PULL / len(np.unique(groups))
    if opinions.shape[2] == 1:
        return _for_number(opinions[:, :, 0] - y[:, None], usual, pull)
    return _for_class(opinions, y, usual, pull)


def _for_number(errors: Array, usual: Array, pull: float) -> Array:
    # In units of the best member's error, so that the pull cannot keep a member that is far worse.
    errors = errors / (np.abs(errors).mean(0).min() + 1e-3 * np.abs(errors).mean() + 1e-30)

    def loss(weights: Array) -> tuple[float, Array]:
        mixed, away = errors @ weights, weights - usual
        size = np.hypot(mixed, _ROUNDING)
        return float(size.mean() + pull * away @ away), (mixed / size) @ errors / len(size) + 2 * pull * away

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    best = minimize(loss, usual, jac=True, method="SLSQP", bounds=[(0, 1)] * len(usual), constraints=whole)
    return np.asarray(best.x.clip(0) / best.x.clip(0).sum())


def _for_class(opinions: Array, y: Array, usual: Array, pull: float) -> Array:
    truth = np.eye(opinions.shape[2])[y]

    def loss(weights: Array) -> tuple[float, Array]:
        logs, away = log_softmax(mix(opinions, weights), axis=1), weights - usual
        slope = np.einsum("nc,nmc->m", np.exp(logs) - truth, opinions) / len(y) + 2 * pull * away
        return float(pull * away @ away - (logs * truth).sum() / len(y)), slope

    return np.asarray(minimize(loss, usual, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(usual)).x)


def error(output: Array, y: Array) -> float:
    """What reports score by: mean absolute error, or the share of wrong classes."""
    return float(np.mean(np.abs(output[:, 0] - y) if output.shape[1] == 1 else output.argmax(1) != y))


def mixed_loss(output: Array, y: Array) -> float:
    """What the weights minimise: mean absolute error, or log loss."""
    if output.shape[1] == 1:
        return error(output, y)
    return -float(log_softmax(output, axis=1)[np.arange(len(y)), y].mean())
