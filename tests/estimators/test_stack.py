import numpy as np
import pytest

from postharvest.estimators.learners import CANDIDATES, make_learner
from postharvest.estimators.pearson import pearson_filter
from postharvest.estimators.search import search, tune
from postharvest.estimators.stack import Design, out_of_fold
from postharvest.model.runtime import Session
from postharvest.training.splits import group_folds
from postharvest.training.tabular_export import estimator_graph

X = np.random.default_rng(0).normal(size=(90, 4)).astype(np.float32)
Y = (np.sin(2 * X[:, 0]) + X[:, 1] * 0.5).astype(float)
GROUPS = np.arange(90) // 10


def test_the_filter_drops_weak_features_then_repeats():
    random = np.random.default_rng(0)
    y = random.normal(size=2000)
    strong = [y + spread * random.normal(size=2000) for spread in (0.5, 0.7, 0.9, 1.1, 1.3)]
    copy = -strong[0] + 0.1 * random.normal(size=2000)
    features = np.column_stack([random.normal(size=2000), np.ones(2000), *strong, copy])
    assert pearson_filter(features, y) == [2, 3, 4, 5, 6]


def test_folds_keep_groups_whole_and_hold_each_row_out_once():
    folds = group_folds(GROUPS, 4, seed=3, classes=GROUPS % 2)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(90))
    for train, test in folds:
        assert not set(GROUPS[train]) & set(GROUPS[test])
        assert set(GROUPS[test] % 2) == {0, 1}


@pytest.mark.parametrize("name", CANDIDATES)
def test_each_learner_exports_to_the_same_predictions(name):
    learner = make_learner(name, {}, 60, 0).fit(X[:60], Y[:60])
    exported = Session(estimator_graph(learner, 4), True).run({"inputs": X})["output"]
    assert exported[:, 0] == pytest.approx(learner.predict(X), abs=1e-4)


def test_tuning_beats_the_defaults():
    folds, design = group_folds(GROUPS, 3), Design({})

    def error(settings):
        return np.mean((out_of_fold(Design({"SVR": settings}), X, Y, folds)[:, 0] - Y) ** 2)

    assert error(tune("SVR", design, X, Y, folds, generations=3)) < 0.9 * error({})


def test_the_search_keeps_the_best_scored_learner_of_each_family():
    folds = group_folds(GROUPS, 2)
    design, trials = search(Design({}), X, Y, folds, folds, generations=1)
    assert len(trials) == 9
    assert [CANDIDATES[name].family for name in design.learners] == ["single", "bagging", "boosting"]
    for name in design.learners:
        rivals = [
            trials[other].score for other in trials if CANDIDATES[other].family == CANDIDATES[name].family
        ]
        assert trials[name].score == max(rivals)
