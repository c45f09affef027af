"""Which groups a network trains on, which choose its epoch, and which score it. No group has two roles."""

from typing import NamedTuple

import numpy as np

from postharvest.model.arrays import Array
from postharvest.training.splits import group_folds, scored_outside

GROUPS_FOR_ONE_NETWORK = 25
"""With fewer, a fifth of the groups is too few to set an interval by, so every group is scored in turn."""
_POOLED_FOLDS = 3
_SCORED_ONE_IN = 5
_STOPPING_ONE_IN = 8
_GROUPS_TO_SPARE_ONE = 5


class NetworkSplit(NamedTuple):
    training: Array
    stopping: Array
    """Empty where there are too few groups to spare any."""
    scored: Array


def _hold_out(
    rows: Array, groups: Array, classes: Array | None, one_in: int, seed: int
) -> tuple[Array, Array]:
    """Set some groups aside, but never all that there is of a class."""
    kept, held = group_folds(groups[rows], one_in, seed, None if classes is None else classes[rows])[-1]
    kept, held = rows[kept], rows[held]
    if classes is not None:
        needed = np.isin(groups[held], groups[held][~np.isin(classes[held], classes[kept])])
        kept, held = np.sort(np.concatenate([kept, held[needed]])), held[~needed]
    return kept, held


def network_splits(
    groups: Array, seed: int, classes: Array | None = None, folds: int | None = None
) -> list[NetworkSplit]:
    """One split for each network to train. The last network is the one to keep."""
    every_row = np.arange(len(groups))
    if folds is None:
        enough = scored_outside.get() or len(np.unique(groups)) >= GROUPS_FOR_ONE_NETWORK
        folds = 1 if enough else _POOLED_FOLDS
    outer = [_hold_out(every_row, groups, classes, _SCORED_ONE_IN, seed)]
    if folds > 1 or not len(outer[0][1]):
        outer = [*group_folds(groups, max(folds, 2), seed, classes), (every_row, every_row[:0])]
    return [
        NetworkSplit(*_hold_out(rows, groups, classes, _STOPPING_ONE_IN, seed), scored)
        if len(np.unique(groups[rows])) >= _GROUPS_TO_SPARE_ONE
        else NetworkSplit(rows, rows[:0], scored)
        for rows, scored in outer
    ]
