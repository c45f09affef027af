"""The stacking paper's search: tune nine learners genetically, score them, keep each family's best."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.optimize import minimize
from pymoo.problems.functional import FunctionalProblem

from postharvest.estimators.learners import CANDIDATES, Settings
from postharvest.estimators.stack import Design, Folds, out_of_fold
from postharvest.model.arrays import Array
from postharvest.model.scores import entropy_weight_scores, number_metrics
from postharvest.parallel import spread

_POPULATION = 6


@dataclass
class Trial:
    """One tuned learner, cross-validated."""

    settings: Settings
    folds: list[dict[str, float]]
    seconds: float
    score: float = 0.0


def tune(name: str, design: Design, x: Array, y: Array, folds: Folds, generations: int) -> Settings:
    """The settings with the least held-out squared error. The defaults are among the first generation."""
    ranges = CANDIDATES[name].ranges
    if not ranges:
        return {}

    def settings(genes: Array) -> Settings:
        return {key: span.at(gene) for (key, span), gene in zip(ranges.items(), genes, strict=True)}

    def error(genes: Array) -> float:
        predicted = out_of_fold(replace(design, learners={name: settings(genes)}), x, y, folds)
        return float(np.mean((predicted[:, 0] - y) ** 2))

    first = np.random.default_rng(design.seed).random((_POPULATION, len(ranges)))
    first[0] = [np.log(span.default / span.low) / np.log(span.high / span.low) for span in ranges.values()]
    problem = FunctionalProblem(len(ranges), error, xl=0.0, xu=1.0)
    result = minimize(
        problem, GA(pop_size=_POPULATION, sampling=first), ("n_gen", generations), seed=design.seed
    )
    return settings(np.atleast_2d(result.X)[0])


def _try(
    design: Design, x: Array, y: Array, folds: Folds, tuning: Folds, generations: int, name: str
) -> Trial:
    settings = tune(name, design, x, y, tuning, generations)
    start = time.process_time()
    predicted = out_of_fold(replace(design, learners={name: settings}), x, y, folds)[:, 0]
    seconds = time.process_time() - start
    return Trial(settings, [number_metrics(y[test], predicted[test]) for _, test in folds], seconds)


def search(
    design: Design, x: Array, y: Array, folds: Folds, tuning: Folds, generations: int
) -> tuple[Design, dict[str, Trial]]:
    """Tune on the `tuning` folds and score on `folds`; the design comes back with the three winners."""
    attempt = partial(_try, design, x, y, folds, tuning, generations)
    trials = dict(zip(CANDIDATES, spread(attempt, list(CANDIDATES), "Tuning", processes=True), strict=True))
    for name, score in entropy_weight_scores({name: trial.folds for name, trial in trials.items()}).items():
        trials[name].score = score
    best = {CANDIDATES[name].family: name for name in sorted(trials, key=lambda name: trials[name].score)}
    return replace(
        design, learners={name: trials[name].settings for name in trials if name in best.values()}
    ), trials
