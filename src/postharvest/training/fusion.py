"""Fit a fusion scheme's experts and the rule that combines them, holding out whole groups throughout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from sklearn.neural_network import MLPRegressor

from postharvest.estimators.anfis import ANFISRegressor
from postharvest.estimators.lssvm import SIGMA_FACTORS, LSSVMRegressor, typical_distance
from postharvest.model.anfis import ANFIS
from postharvest.model.arrays import Array
from postharvest.model.fusion import Fusion, Inputs, Network, Subset, WeightedSum, advisers
from postharvest.model.lssvm import LSSVM
from postharvest.parallel import spread
from postharvest.training.options.schedule import Options
from postharvest.training.splits import group_folds

# Coarser than the estimator's own grid: this one is searched for every expert in every fold.
_SIGMA_FACTORS, _GAMMAS = SIGMA_FACTORS[1::2], 10.0 ** np.arange(-1, 6)
_HIDDEN_UNITS = 16
_MOST_RULE_ROWS = 4000


class Samples(NamedTuple):
    inputs: Inputs
    y: Array
    """[rows, targets]."""
    groups: Array

    def take(self, rows: Array) -> "Samples":
        return Samples(self.inputs.take(rows), self.y[rows], self.groups[rows])


@dataclass
class FittedFusion:
    fusion: Fusion
    held_out: dict[Subset, Array]
    """Each expert's [rows, targets], with the row's group held out; NaN where it lacks a sensor."""
    combined: Array
    """The combiner's output on those. The combiner has seen these rows, so this is a little optimistic."""


def _scaling(inputs: Inputs, subset: Subset, as_published: bool) -> tuple[Array, Array]:
    """Unit variance, after which each sensor counts as one feature, however many columns it has."""
    rows = inputs.joined(subset)
    scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
    if not as_published:
        widths = [inputs.sensors[sensor].shape[1] for sensor in subset]
        context = inputs.context.shape[1]
        scale[context:] *= np.sqrt([width for width in widths for _ in range(width)])
        scale[:context][np.isin(inputs.context, [0, 1]).all(axis=0)] = 1.0  # a rare category is no outlier
    return rows.mean(axis=0), scale


def _fit_network(rows: Array, y: Array, seed: int) -> Network:
    mean, scale = y.mean(axis=0), y.std(axis=0) + 1e-12
    learner = MLPRegressor(
        hidden_layer_sizes=(_HIDDEN_UNITS,), activation="tanh", solver="lbfgs", alpha=1.0, random_state=seed
    )
    learner.fit(rows, ((y - mean) / scale).squeeze(axis=1 if y.shape[1] == 1 else ()))
    (hidden, output), (hidden_bias, output_bias) = learner.coefs_, learner.intercepts_
    unscaled = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    return Network(*unscaled, hidden, hidden_bias, output * scale, output_bias * scale + mean)


def _fit_expert(samples: Samples, options: Options, subset: Subset) -> tuple[LSSVM | Network, Array]:
    present = samples.inputs.has(subset)
    inputs, y, groups = samples.take(present)
    mean, scale = _scaling(inputs, subset, options.as_published)
    rows, held_out = (inputs.joined(subset) - mean) / scale, np.full(samples.y.shape, np.nan)
    if options.method == "weighted-sum":
        for train, test in group_folds(groups, 3, options.seed):
            network = _fit_network(rows[train], y[train], options.seed)
            held_out[np.flatnonzero(present)[test]] = network.predict(rows[test])
        return _fit_network(rows, y, options.seed)._replace(mean=mean, scale=scale), held_out
    machine = LSSVMRegressor(
        sigma=_SIGMA_FACTORS * typical_distance(rows),
        gamma=_GAMMAS,
        standardise=False,
        max_exact_rows=2 * options.centres,
        n_centres=options.centres,
        random_state=options.seed,
    ).fit(rows, y, groups)
    held_out[present] = machine.held_out_
    return machine.model_._replace(mean=mean, scale=scale), held_out


def _fit_combiner(opinions: Array, y: Array, groups: Array, options: Options) -> ANFIS | WeightedSum:
    if options.method == "weighted-sum":
        # The heavy last row makes the weights add up to one.
        heavy = 1e3 * (np.linalg.norm(y) + 1)
        return WeightedSum(nnls(np.vstack([opinions, np.full(opinions.shape[1], heavy)]), [*y, heavy])[0])
    if options.as_published:
        return ANFISRegressor(epochs=1000, step="gradient", ridge=1e-9).fit(opinions, y).model_
    rows = np.random.default_rng(options.seed).permutation(len(y))[:_MOST_RULE_ROWS]
    learner = ANFISRegressor(early_stopping=True, random_state=options.seed)
    return learner.fit(opinions[rows], y[rows], groups[rows]).model_


def fit_fusion(samples: Samples, options: Options, fallbacks: Sequence[Subset]) -> FittedFusion:
    asked = advisers(
        options.method, len(samples.inputs.sensors), bool(options.use) and not options.as_published
    )
    subsets = list(dict.fromkeys([*asked, *fallbacks]))
    fits = list(spread(partial(_fit_expert, samples, options), subsets, "Fitting sensors"))
    held_out = {subset: outputs for subset, (_, outputs) in zip(subsets, fits, strict=True)}
    spread_of_y = samples.y.std(axis=0) + 1e-12
    ranked = sorted(
        fallbacks, key=lambda subset: np.nanmean(np.abs(held_out[subset] - samples.y) / spread_of_y)
    )
    fusion = Fusion(asked, {subset: fit[0] for subset, fit in zip(subsets, fits, strict=True)}, [], ranked)

    complete = samples.inputs.complete
    inputs, y, groups = samples.take(complete)
    opinions = np.stack([held_out[subset][complete] for subset in asked], axis=1)
    if options.method != "feature":
        # Taught on rows that the experts have seen, the combiner learns to trust the one that overfits.
        taught = fusion.opinions(inputs) if options.as_published else opinions
        fusion.combiners = [
            _fit_combiner(taught[:, :, target], y[:, target], groups, options) for target in range(y.shape[1])
        ]
    combined = np.full(samples.y.shape, np.nan)
    combined[complete] = fusion.combine(opinions)
    return FittedFusion(fusion, held_out, combined)
