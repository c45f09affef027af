"""LS-SVM regression (Suykens and Vandewalle 1999), tuned from one decomposition per kernel width."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from postharvest.estimators.ridge_path import (
    Spectrum,
    eigenpairs,
    feature_spectrum,
    group_rows,
    held_out_residuals,
    mean_squares,
)
from postharvest.model.arrays import Array
from postharvest.model.lssvm import LSSVM, kernel, squared_distances
from postharvest.parallel import cores, inside_task
from postharvest.threads import one_blas_thread

SIGMA_FACTORS = 2.0 ** np.arange(-2.5, 2.5, 0.5)  # times the root mean square distance between rows
GAMMAS = 10.0 ** np.arange(-1, 5.5, 0.5)
_MOST_WORKERS = 5  # each holds a few matrices of rows by rows

_Solver = Callable[[Array, float], tuple[Array, float]]
"""From a target and a ridge penalty to the centres' weights and the bias."""


class LSSVMRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least-squares support vector regression with a bias term and the kernel exp(-d²/σ²).

    `fit` picks the `sigma` and `gamma` with the least squared error on held-out groups (or rows), for each
    target by itself. No refitting is needed for that, so a full grid costs about as much as a few fits.

    Parameters
    ----------
    sigma : a kernel width, or several to choose from. Default: ten, around the distance between rows.
    gamma : the weight of the errors (the inverse of a ridge penalty), or several. Default: 0.1 to 100,000.
    standardise : scale each feature to unit variance first.
    max_exact_rows, n_centres : beyond this many rows, use so many of them as centres (Nyström's method).
    random_state : picks those centres.

    Attributes
    ----------
    sigma_, gamma_, intercept_, dual_coef_ : the choices and the solution.
    held_out_ : each training row's prediction, had its group been left out.
    cv_mse_ : the held-out mean squared error of each setting, [sigmas, gammas] or [sigmas, gammas, targets].
    model_ : the arrays that `predict` needs.
    """

    def __init__(
        self,
        sigma: float | Sequence[float] | Array | None = None,
        gamma: float | Sequence[float] | Array | None = None,
        standardise: bool = True,
        max_exact_rows: int = 3000,
        n_centres: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.sigma = sigma
        self.gamma = gamma
        self.standardise = standardise
        self.max_exact_rows = max_exact_rows
        self.n_centres = n_centres
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows of one group, such as a cure, are held out together. Without groups, each row is."""
        rows, values = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        check_consistent_length(rows, groups)
        if self.n_centres < 1:
            raise ValueError(f"n_centres is {self.n_centres}, but must be 1 or more.")
        targets = values.reshape(len(rows), -1).astype(np.float64)
        mean, scale = rows.mean(axis=0), np.ones(rows.shape[1])
        if self.standardise:
            scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
        centres = scaled = (rows - mean) / scale
        picked = None
        if len(rows) > max(self.max_exact_rows, self.n_centres):
            picked = check_random_state(self.random_state).choice(len(rows), self.n_centres, replace=False)
            centres = scaled[picked]
        sigmas = _grid("sigma", self.sigma, SIGMA_FACTORS * typical_distance(scaled))
        gammas = _grid("gamma", self.gamma, GAMMAS)
        held_out_rows = group_rows(None if groups is None else np.asarray(groups))
        workers = 1 if inside_task() else min(cores(), _MOST_WORKERS)
        with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
            distances = squared_distances(scaled, centres)
            try_width = partial(_try_width, distances, picked, targets, 1 / gammas, held_out_rows)
            errors, *solutions = map(np.array, zip(*pool.map(try_width, sigmas), strict=True))
        if not np.isfinite(errors.min(axis=(0, 1))).all():
            raise ValueError("gamma is too large to compute with. Use a smaller one.")
        best, each = errors.min(axis=1).argmin(axis=0), np.arange(targets.shape[1])
        sigma, gamma = sigmas[best], gammas[errors[best, :, each].argmin(axis=1)]
        weights, bias, held_out = (np.ascontiguousarray(part[best, each].T) for part in solutions)

        self.model_ = LSSVM(mean, scale, centres, sigma, weights, bias)
        self._targets = 0 if values.ndim == 1 else slice(None)
        self.sigma_, self.gamma_, self.intercept_ = (part[self._targets] for part in (sigma, gamma, bias))
        self.dual_coef_, self.held_out_, self.cv_mse_ = (
            part[..., self._targets] for part in (weights, held_out, errors)
        )
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, X, dtype=np.float64, reset=False))[:, self._targets]


def typical_distance(rows: Array) -> float:
    """The root mean square distance between two rows."""
    return float(np.sqrt(2 * rows.var(axis=0).sum())) or 1.0


def _grid(name: str, given: float | Sequence[float] | Array | None, default: Array) -> Array:
    values = default if given is None else np.asarray(given, dtype=np.float64).ravel()
    if not len(values) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} is {given!r}, but must be a positive number or a list of them.")
    return values


def _try_width(
    distances: Array, picked: Array | None, y: Array, ridges: Array, groups: list[Array] | None, sigma: float
) -> tuple[Array, Array, Array, Array]:
    """Errors [ridges, targets], then each target's weights, bias and held-out outputs at its best ridge."""
    similarity = kernel(distances, sigma)
    spectrum, solve = _exact(similarity) if picked is None else _approximate(similarity, picked)
    residuals = held_out_residuals(spectrum, y, ridges, groups)
    errors = mean_squares(residuals)
    best = errors.argmin(axis=0)
    weights, bias = zip(*map(solve, y.T, ridges[best]), strict=True)
    return errors, np.array(weights), np.array(bias), y.T - residuals[best, :, np.arange(len(best))]


def _exact(similarity: Array) -> tuple[Spectrum, _Solver]:
    """Centring the kernel is what the bias term amounts to."""
    means = similarity.mean(axis=0)
    similarity -= means
    similarity -= (means - means.mean())[:, None]
    vectors, values = spectrum = eigenpairs(similarity)

    def solve(y: Array, ridge: float) -> tuple[Array, float]:
        centred = y - y.mean()
        weights = (centred - vectors @ (values / (values + ridge) * (vectors.T @ centred))) / ridge
        weights -= weights.mean()
        return weights, float(y.mean() - means @ weights)

    return spectrum, solve


def _approximate(similarity: Array, picked: Array) -> tuple[Spectrum, _Solver]:
    directions, strengths = eigenpairs(similarity[picked], 1e-10)
    to_features = directions / np.sqrt(strengths)
    spectrum, to_vectors = feature_spectrum(similarity @ to_features)
    vectors, values = spectrum

    def solve(y: Array, ridge: float) -> tuple[Array, float]:
        weights = to_features @ (to_vectors @ (values / (values + ridge) * (vectors.T @ (y - y.mean()))))
        return weights, float(y.mean() - similarity.mean(axis=0) @ weights)

    return spectrum, solve
