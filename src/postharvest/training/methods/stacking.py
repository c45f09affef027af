"""The stacking paper's method: 17 features a side, a Pearson filter, three learners under a linear one."""

from functools import partial

import numpy as np

from postharvest.estimators.pearson import RELEVANT
from postharvest.estimators.search import Trial, search
from postharvest.estimators.stack import Design, Stack, fit_stack, with_best_filter
from postharvest.jobs.photo_model import feature_labels
from postharvest.jobs.photos import PhotoRecipe
from postharvest.model.arrays import Array
from postharvest.parallel import spread
from postharvest.reports.shap_values import StackSettings
from postharvest.reports.stack import stack_sections
from postharvest.training.options.moisture import Options
from postharvest.training.samples import Fitted, PhotoSamples
from postharvest.training.splits import Split, group_folds, scored_outside
from postharvest.training.tabular_export import estimator_graph, linear_graph

_BACKGROUND_ROWS = 50
_CHECK_ROWS = 200


def recipe(options: Options) -> PhotoRecipe:
    return PhotoRecipe(mask="paper" if options.as_published else "auto", features="paper")


def _fit(
    design: Design, options: Options, x: Array, y: Array, groups: Array
) -> tuple[Stack, dict[str, Trial]]:
    folds = group_folds(groups, 5, design.seed)
    trials: dict[str, Trial] = {}
    if options.filter and options.relevance is None and not options.as_published:
        design = with_best_filter(design, x, y, folds)
    if options.search:
        design, trials = search(design, x, y, folds, group_folds(groups, 3, design.seed), options.generations)
    return fit_stack(design, x, y, folds), trials


def _fit_split(
    design: Design, options: Options, x: Array, y: Array, groups: Array, split: Split
) -> Array | tuple[Stack, dict[str, Trial]]:
    """Predictions for the held-out rows or, where there are none, the final stack."""
    train, test = split
    stack, trials = _fit(design, options, x[train], y[train], groups[train])
    return stack.predict(x[test]) if len(test) else (stack, trials)


def _graphs(stack: Stack, widths: dict[str, int]) -> dict[str, bytes]:
    layer = stack.layer
    selection = np.eye(sum(widths.values()))[:, layer.kept]
    graphs = {"select": linear_graph(widths, selection, np.zeros(len(layer.kept)), "inputs")}
    for name, learner in layer.learners.items():
        graphs[name] = estimator_graph(learner, len(layer.kept), "inputs", f"from_{name}")
    bases = {f"from_{name}": 1 for name in layer.learners}
    graphs["join"] = linear_graph(bases, np.eye(len(bases)), np.zeros(len(bases)), "bases")
    graphs["meta"] = estimator_graph(stack.meta, len(bases), "bases", "standardised")
    graphs["units"] = linear_graph({"standardised": 1}, np.array([[layer.scale]]), np.array([layer.centre]))
    return graphs


def fit(samples: PhotoSamples, options: Options) -> Fitted:
    features = samples.features.reshape(len(samples), -1)
    x, y = np.hstack([features, samples.columns]).astype(np.float32), samples.y
    design = Design(
        learners={name: {} for name in options.learners},
        filtered=features.shape[1] if options.filter else 0,
        relevant=RELEVANT if options.relevance is None else options.relevance,
        meta=options.meta,
        positive=not options.as_published,
        seed=options.seed,
    )
    # The whole procedure, search included, is repeated without each fold, so that its scores are honest.
    folds = (
        [] if scored_outside.get() else group_folds(samples.groups, 3 if options.search else 5, options.seed)
    )
    splits = [(np.arange(len(y)), np.arange(0)), *folds]
    task = partial(_fit_split, design, options, x, y, samples.groups)
    # A search spreads its nine learners over the cores itself.
    final, *predictions = (
        map(task, splits) if options.search else spread(task, splits, "Fitting", processes=True)
    )
    stack, trials = final
    held_out = stack.combine(stack.base_held_out)
    for (_, test), predicted in zip(folds, predictions, strict=True):
        held_out[test] = predicted

    linear = options.meta == "LR"
    weights = (stack.meta.coef_ * stack.layer.scale).tolist() if linear else None
    settings = StackSettings(kept=stack.layer.kept, learners=list(stack.layer.learners), weights=weights)
    shuffled = np.random.default_rng(options.seed).permutation(len(y))
    check_rows = shuffled[:_CHECK_ROWS]
    labels = feature_labels(samples.views, samples.recipe)
    return Fitted(
        graphs=_graphs(stack, {"features": features.shape[1], "columns": samples.columns.shape[1]}),
        held_out=held_out[:, None],
        check_rows=check_rows,
        check_outputs=stack.predict(x[check_rows])[:, None],
        embedding=features,
        arrays={"shap_background": x[shuffled[:_BACKGROUND_ROWS]][:, stack.layer.kept]},
        settings={"stack": settings.model_dump()},
        sections=stack_sections(stack, trials, labels, y),
    )
