"""Stack the quick members out of fold, and score the stack on groups that neither they nor its weights saw."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from postharvest.model.arrays import Array
from postharvest.progress import track
from postharvest.training.blend.members import Inputs, Members
from postharvest.training.blend.mixing import fit_weights, mix
from postharvest.training.samples import PhotoSamples
from postharvest.training.splits import group_folds, scored_outside


@dataclass
class Stack:
    members: Members
    """Fitted on every row."""
    weights: Array
    opinions: Array
    """[rows, opinions, outputs], each from members that never saw the row's group."""
    held_out: Array


def fit_stack(samples: PhotoSamples, inputs: Inputs, seed: int) -> Stack:
    y, every_row = samples.y, np.arange(len(samples))
    folds = [
        rows
        for _, rows in group_folds(samples.groups, seed=seed, classes=y if samples.target.classes else None)
    ]
    # A fold's weights come from opinions of the other folds, by members that saw neither of the two.
    nested = len(folds) > 2 and not scored_outside.get()
    numbers = range(len(folds))
    opinions: dict[tuple[int, int], Array] = {}  # by the fold judged, and the other fold that was left out
    for pair in track(
        [*zip(numbers, numbers, strict=True), *(combinations(numbers, 2) if nested else ())], "Blending"
    ):
        members = Members(
            samples, inputs, np.setdiff1d(every_row, np.concatenate([folds[i] for i in pair])), seed
        )
        for judged, other in {pair, pair[::-1]}:
            opinions[judged, other] = members.opinions(inputs, folds[judged])

    in_row_order = np.argsort(np.concatenate(folds))
    held_out = []
    for fold in numbers:
        others = [other for other in numbers if other != fold]
        inner = np.concatenate([opinions[other, fold if nested else other] for other in others])
        weights = fit_weights(inner, y[np.concatenate([folds[other] for other in others])])
        held_out.append(mix(opinions[fold, fold], weights))
    outer = np.concatenate([opinions[fold, fold] for fold in numbers])[in_row_order]
    members = Members(samples, inputs, every_row, seed)
    return Stack(members, fit_weights(outer, y), outer, np.concatenate(held_out)[in_row_order])
