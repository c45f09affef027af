import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

from postharvest.estimators import LSSVMRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 3))
Y = 50 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * RANDOM.normal(size=90)


def by_the_book(train, y, test, sigma, gamma):
    """Suykens's linear system, solved directly."""
    system = np.pad(
        np.exp(-cdist(train, train, "sqeuclidean") / sigma**2) + np.eye(len(y)) / gamma,
        (1, 0),
        constant_values=1,
    )
    system[0, 0] = 0
    bias, *alpha = np.linalg.solve(system, [0, *y])
    return np.exp(-cdist(test, train, "sqeuclidean") / sigma**2) @ alpha + bias


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_checks():
    check_estimator(LSSVMRegressor())


@pytest.mark.parametrize("groups", [np.arange(90), np.arange(90) % 7, np.repeat(["a", "b"], [70, 20])])
@pytest.mark.parametrize(("sigma", "gamma"), [(0.7, 1), (2, 100), (30, 1e4)])
def test_closed_form_equals_refitting(groups, sigma, gamma):
    model = LSSVMRegressor(sigma, gamma, standardise=False).fit(X, Y, groups)
    assert model.predict(X + 0.3) == pytest.approx(by_the_book(X, Y, X + 0.3, sigma, gamma), abs=1e-6)
    for group in set(groups):
        out = groups == group
        assert model.held_out_[out] == pytest.approx(
            by_the_book(X[~out], Y[~out], X[out], sigma, gamma), abs=1e-6
        )


def test_each_target_gets_its_own_best_setting():
    sigmas, gammas, targets = [0.5, 1.5, 20], [0.1, 10, 1000], np.column_stack([Y, X[:, 2]])
    model = LSSVMRegressor(sigmas, gammas).fit(X, targets)
    for index, y in enumerate(targets.T):
        errors = {
            (s, g): np.mean((LSSVMRegressor(s, g).fit(X, y).held_out_ - y) ** 2)
            for s in sigmas
            for g in gammas
        }
        best = min(errors, key=errors.get)
        assert (model.sigma_[index], model.gamma_[index]) == best
        assert model.predict(X)[:, index] == pytest.approx(LSSVMRegressor(*best).fit(X, y).predict(X))
    assert model.sigma_[0] < model.sigma_[1]


def test_the_approximation_is_close_and_its_residuals_are_those_of_refitting():
    rows = RANDOM.uniform(-2, 2, size=(600, 2))
    y, groups = np.sin(2 * rows[:, 0]) + rows[:, 1] + 9, np.arange(600) % 3
    model = LSSVMRegressor(1.5, 100, standardise=False, max_exact_rows=100, n_centres=60).fit(rows, y, groups)
    centres = model.model_.centres
    assert len(centres) == 60
    assert model.predict(rows) == pytest.approx(by_the_book(rows, y, rows, 1.5, 100), abs=0.05)
    design = np.column_stack(
        [np.exp(-cdist(rows, centres + model.model_.mean, "sqeuclidean") / 1.5**2), np.ones(600)]
    )
    penalty = np.pad(np.exp(-cdist(centres, centres, "sqeuclidean") / 1.5**2) / 100, (0, 1))
    kept = groups != 0
    weights = np.linalg.solve(design[kept].T @ design[kept] + penalty, design[kept].T @ y[kept])
    assert model.held_out_[~kept] == pytest.approx(design[~kept] @ weights, abs=2e-3)


@pytest.mark.parametrize(
    ("settings", "groups", "message"), [({"sigma": 0}, None, "sigma"), ({}, np.zeros(90), "2 groups")]
)
def test_wrong_settings_are_named(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        LSSVMRegressor(**settings).fit(X, Y, groups)
