import re

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from postharvest.estimators import ANFISRegressor
from postharvest.estimators.anfis import _Problem

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.uniform(0, 1, size=(2, 300, 2))


def surface(rows):
    return np.tanh(12 * (rows[:, 0] - 0.3)) * rows[:, 1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("membership", ["triangle", "bell"])
def test_passes_scikit_learns_checks(membership):
    check_estimator(ANFISRegressor(membership, epochs=2, max_rules=9))


@pytest.mark.parametrize("membership", ["triangle", "bell"])
@pytest.mark.parametrize(("step", "epochs"), [("gauss-newton", 20), ("gradient", 150)])
def test_moving_the_memberships_improves_on_least_squares_alone(membership, step, epochs):
    def error(epochs):
        model = ANFISRegressor(membership, epochs=epochs, step=step).fit(X, surface(X))
        return np.std(model.predict(NEW) - surface(NEW))

    assert error(epochs) < error(0) / 3


@pytest.mark.parametrize("membership", ["triangle", "bell"])
def test_the_jacobian_agrees_with_finite_differences(membership):
    model = ANFISRegressor(membership, epochs=3, ridge=1e-4).fit(X, surface(X)).model_
    problem = _Problem(model.scaled(X), surface(X), 1e-4)
    state, nudge = problem.solve(model), 1e-7 * RANDOM.normal(size=model.premises.shape)
    change = state.model._replace(premises=model.premises + nudge).predict(X) - state.model.predict(X)
    assert problem.jacobian(state) @ nudge.ravel() == pytest.approx(change, abs=1e-10)


def test_there_is_an_answer_where_no_triangle_fires():
    model = ANFISRegressor(epochs=0).fit(X, 3 * X[:, 0] + 1).model_
    narrow = model._replace(premises=model.premises[:, :, 1:2] + np.array([-0.01, 0, 0.01]))
    assert narrow.predict(np.array([[0.25, 0.25], [40, -40]])) == pytest.approx([1.75, 121], abs=1e-3)


def test_collinear_inputs_and_more_parameters_than_rows_stay_sane():
    truth = RANDOM.uniform(0, 10, 400)
    opinions = truth[:, None] + 0.3 * RANDOM.normal(size=(400, 4))
    model = ANFISRegressor(early_stopping=True).fit(opinions[:200], truth[:200], np.arange(200) % 4)
    assert np.std(model.predict(opinions[200:]) - truth[200:]) < 0.18  # their mean is off by 0.15


def test_rules_in_words_are_in_the_inputs_own_units():
    table = pd.DataFrame(X * [100, 5] + [20, 0], columns=["hue", "loss"])
    rules = (
        ANFISRegressor(n_labels=2, epochs=0)
        .fit(table, 2 * table.hue - 3 * table.loss + 7)
        .rules(output="hours")
    )
    assert len(rules) == 4
    assert re.fullmatch(
        r"If hue is small \(near 20\S*\) and loss is large \(near [45]\S*\), "
        r"then hours = 7 \+ 2 × hue - 3 × loss",
        rules[1],
    )
