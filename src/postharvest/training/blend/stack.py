"""Stack the quick members out of fold, and score it on groups that neither they nor its weights saw."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from postharvest.model.arrays import Array
from postharvest.progress import track
from postharvest.training.blend.members import Inputs, Members
from postharvest.training.mixing import error, fit_weights, mix
from postharvest.training.samples import Looks, PhotoSamples
from postharvest.training.splits import group_folds, scored_outside


@dataclass
class Stack:
    members: Members
    """Fitted on every row."""
    weights: Array
    opinions: Array
    """[rows, opinions, outputs], each from members that never saw the row's group."""
    held_out: Array
    looks: Looks | None = None
    clock_alone: bool = False
    """The mix lost to the trees that read only the sheet's columns, so those have all the weight."""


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
    looks_by_fold = []
    for pair in track(
        [*zip(numbers, numbers, strict=True), *(combinations(numbers, 2) if nested else ())], "Blending"
    ):
        members = Members(
            samples, inputs, np.setdiff1d(every_row, np.concatenate([folds[i] for i in pair])), seed
        )
        for judged, other in {pair, pair[::-1]}:
            opinions[judged, other] = members.opinions(inputs, folds[judged])
        if samples.target.ordered and pair[0] == pair[1]:
            looks_by_fold.append((folds[pair[0]], members.look(*inputs.tensors()).numpy()))

    members = Members(samples, inputs, every_row, seed)

    def weigh(judged: list[tuple[int, int]]) -> Array:
        rows = np.concatenate([folds[fold] for fold, _ in judged])
        given = np.concatenate([opinions[pair] for pair in judged])
        return fit_weights(given, y[rows], samples.groups[rows], members.usual_weights)

    held_out = [
        mix(
            opinions[fold, fold],
            weigh([(other, fold if nested else other) for other in numbers if other != fold]),
        )
        for fold in numbers
    ]
    in_row_order = np.argsort(np.concatenate(folds))
    outer = np.concatenate([opinions[fold, fold] for fold in numbers])[in_row_order]
    weights = weigh([(fold, fold) for fold in numbers])
    mixed, clock = np.concatenate(held_out)[in_row_order], outer[:, -1]
    if members.clock.learner is not None and error(clock, y) < error(mixed, y):
        return Stack(members, np.eye(len(weights))[-1], outer, clock, clock_alone=True)
    looks = Looks(members.look(*inputs.tensors()).numpy(), looks_by_fold) if looks_by_fold else None
    return Stack(members, weights, outer, mixed, looks)
