import numpy as np
import pytest
from sklearn import metrics

from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.intervals import fit_interval
from postharvest.model.manifest import Manifest, Target
from postharvest.model.scores import (
    PAPER_METRICS,
    calibration_error,
    class_metrics,
    entropy_weight_scores,
    group_bootstrap,
    number_metrics,
)
from postharvest.model.verdict import verdict


def test_metrics_equal_scikit_learns():
    measured, noise = np.random.default_rng(0).uniform(1, 9, (2, 200))
    predicted = measured + noise / 4
    assert number_metrics(measured, predicted) == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(measured, predicted),
            "mse": metrics.mean_squared_error(measured, predicted),
            "rmse": metrics.root_mean_squared_error(measured, predicted),
            "mape": 100 * metrics.mean_absolute_percentage_error(measured, predicted),
            "r2": metrics.r2_score(measured, predicted),
            "evs": metrics.explained_variance_score(measured, predicted),
        }
    )
    actual, called = measured.astype(int), predicted.astype(int)
    ours = class_metrics(actual, called)
    theirs = metrics.precision_recall_fscore_support(actual, called, average="macro", zero_division=0)
    assert [ours["precision"], ours["recall"], ours["f1"]] == pytest.approx(theirs[:3])


def test_calibration_error_weighs_each_bins_gap():
    correct, confidence = np.array([1, 1, 0, 1.0]), np.array([0.95, 0.95, 0.65, 0.65])
    assert calibration_error(correct, confidence) == pytest.approx((0.05 + 0.15) / 2)


@pytest.mark.parametrize("groups", [4, 30])
def test_the_bootstrap_interval_holds_the_truth_when_rows_of_a_group_agree(groups):
    random, names = np.random.default_rng(0), np.repeat(np.arange(groups), 10)
    estimates = [group_bootstrap(random.normal(size=groups)[names], names) for _ in range(60)]
    assert 0.85 <= np.mean([estimate.low < 0 < estimate.high for estimate in estimates]) <= 1
    assert np.median([estimate.high - estimate.low for estimate in estimates]) < 7 / groups**0.5


def test_entropy_scores_favour_the_accurate_and_steady():
    def folds(errors):
        return [dict(zip(PAPER_METRICS, (1 - e, 1 - e, e, e, e), strict=True)) for e in errors]

    scores = entropy_weight_scores({"a": folds([0.1, 0.11]), "b": folds([0.2, 0.3]), "c": folds([0.3, 0.6])})
    assert scores["a"] == pytest.approx(1)
    assert 0 < scores["b"] < 1
    assert scores["c"] == pytest.approx(0)


def test_intervals_cover_new_groups_and_widen_where_errors_grow():
    random = np.random.default_rng(0)

    def draw(count):
        groups = np.repeat(np.arange(count), 12)
        predicted = random.uniform(1, 10, len(groups))
        errors = random.normal(size=count)[groups] + random.normal(size=len(groups))
        return predicted + errors * predicted / 10, predicted, groups

    interval = fit_interval(*draw(200))
    measured, predicted, _ = draw(2000)
    low, high = interval.around(predicted)
    assert np.mean((low <= measured) & (measured <= high)) == pytest.approx(0.9, abs=0.025)
    assert interval.half_width(9.0) > 2 * interval.half_width(2.0)


@pytest.mark.parametrize(("clock_error", "words"), [(3.0, "clearly better"), (0.5, "adds nothing")])
def test_the_verdict_says_whether_the_camera_helps(clock_error, words):
    target, measured = Target(name="moisture"), np.arange(40.0)
    outcome = Outcome(
        target, measured, measured + 1, measured // 4, baselines={"clock": measured + clock_error}
    )
    assert words in verdict(Evaluation([outcome]), Manifest(job="moisture", method="m", targets=[target]))[0]
