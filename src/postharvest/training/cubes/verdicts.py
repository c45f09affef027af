"""Learn, from held-out cubes, how the evidence adds up to a verdict and what is unfamiliar."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from postharvest.jobs.cubes.reading import spectral_distance, verdict_chances
from postharvest.model.arrays import Array
from postharvest.training.splits import group_folds

_MOST_FAMILIAR = 400
_LEAST_UNFAMILIAR, _UNFAMILIAR_SCENE = 0.05, 0.25
_WEIGHT_PULL, _BIAS_PULL = 2.0, 0.05


def fit_verdict(evidence: Array, y: Array) -> tuple[Array, Array]:
    """A weight for each kind of evidence and a bias for each class, by penalised log loss."""
    _, kinds, classes = evidence.shape
    start = np.concatenate([np.full(kinds, 1 / kinds), np.zeros(classes)])
    counts = np.bincount(y, minlength=classes)
    if (counts >= 2).sum() < 2:  # one class alone would teach it to give that verdict always
        return start[:kinds], start[kinds:]
    # One imagined mistake keeps a few faultless cubes from claiming certainty.
    doubt = 1 / (len(y) + 2)
    targets = (1 - doubt) * np.eye(classes)[y] + doubt / classes
    pull = np.concatenate([np.full(kinds, _WEIGHT_PULL), np.where(counts >= 2, _BIAS_PULL, _WEIGHT_PULL)])

    def loss(line: Array) -> tuple[float, Array]:
        logs = log_softmax(np.einsum("nkc,k->nc", evidence, line[:kinds]) + line[kinds:], axis=1)
        errors = np.exp(logs) - targets
        slopes = np.concatenate([np.einsum("nkc,nc->k", evidence, errors), errors.sum(axis=0)])
        return float(pull @ (line - start) ** 2 / 2 - (targets * logs).sum()), slopes + pull * (line - start)

    line = minimize(loss, start, jac=True, bounds=[(0.01, None)] * kinds + [(None, None)] * classes).x
    return line[:kinds], line[kinds:]


def cross_fitted_chances(evidence: Array, y: Array, groups: Array, seed: int) -> Array:
    """Each cube's chances, by weights that were fitted without its group."""
    chances = np.empty((len(y), evidence.shape[2]))
    for others, own in group_folds(groups, 10, seed, y):
        chances[own] = verdict_chances(evidence[own], *fit_verdict(evidence[others], y[others]))
    return chances


def familiar_spectra(means: Array, groups: Array) -> tuple[Array, float]:
    """Some training cubes' mean spectra, and how far from them all a new cube may lie."""
    kept = np.random.default_rng(0).permutation(len(means))[:_MOST_FAMILIAR]
    distances = spectral_distance(means[kept], means[kept])
    distances[groups[kept, None] == groups[kept]] = np.inf
    nearest = distances.min(axis=1)
    if len(set(groups)) < 3:
        return means[kept], _UNFAMILIAR_SCENE
    return means[kept], max(2 * float(np.percentile(nearest, 95)), _LEAST_UNFAMILIAR)
