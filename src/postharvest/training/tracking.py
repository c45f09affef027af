"""Learn the tracker: stage lengths from the labels, and its trust in a frame from held-out outputs."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import product

import numpy as np

from postharvest.model.arrays import Array
from postharvest.model.tracker import USUAL_PACES, Followed, Tracker, follow, odds_of_passing
from postharvest.progress import track
from postharvest.training.calibration import fit_pooling

FOLDS = 5
_PRIOR_CURES = 5  # each pace's stage lengths start from this many imagined, usual cures
_WARPS = (0.6, 1.6)
_UNSTEADINESS = (3.0, 1.2)
_MOST_TUNING_FRAMES = 4000
_FRAMES_PER_STAGE_UNTIMED = 12.0


def share_in_order(y: Array, lines: Sequence[Array]) -> float:
    """The largest share of the labels that can be kept so that no group's stage goes backwards."""
    kept = 0
    for rows in lines:
        ends: list[float] = []
        for stage in y[rows]:
            place = bisect_right(ends, stage)
            ends[place : place + 1] = [stage]
        kept += len(ends)
    return kept / max(1, sum(map(len, lines)))


def _shares(y: Array, stages: int) -> tuple[float, ...]:
    counts = np.bincount(y.astype(np.int64), minlength=stages) + 1
    return tuple(counts / counts.sum())


def untimed_tracker(y: Array, stages: int) -> Tracker:
    """For ordered stages whose training rows had no times."""
    dwell = (_FRAMES_PER_STAGE_UNTIMED,) * stages
    return Tracker(shares=_shares(y, stages), dwell=dwell, gap=1, unsteadiness=8, weight=0.7, timed=False)


def _from_labels(y: Array, hours: Array, lines: Sequence[Array], stages: int) -> Tracker | None:
    """A stage's length is all the time spent in it over the times that it ended, so part cures count."""
    spent, ended = np.zeros((2, len(lines), stages))
    for index, rows in enumerate(lines):
        labels, gaps = y[rows].astype(np.int64), np.diff(hours[rows])
        spent[index] = np.bincount(labels, (np.append(0, gaps) + np.append(gaps, 0)) / 2, stages)
        ended[index, labels[0] : labels[-1]] = 1
    if not ended.any() or not spent[:, :-1].any():
        return None
    gaps = np.concatenate([np.diff(hours[rows]) for rows in lines])
    gap, endings = float(np.median(gaps[gaps > 0])), ended.sum(axis=0)
    dwell = spent.sum(axis=0) / np.maximum(endings, 1)
    dwell = np.maximum(
        np.where(endings > 0, dwell, np.maximum(dwell[endings > 0].mean(), dwell / len(lines))), gap / 4
    )
    took, usual = (spent * ended).sum(axis=1), ended @ dwell
    paces = np.log(np.clip(took[usual > 0] / usual[usual > 0], 0.1, 10))
    levels = (np.arange(USUAL_PACES) + 0.5) / USUAL_PACES
    # A few cures understate how much the next may differ.
    typical = np.exp(np.quantile(paces, levels) + (levels - 0.5) * 0.8 / np.sqrt(len(paces)))
    by_pace = np.array_split(np.flatnonzero(usual > 0)[np.argsort(paces)], USUAL_PACES)
    profiles = tuple(
        tuple(
            ((spent * ended)[some].sum(0) + _PRIOR_CURES * pace * dwell) / (ended[some].sum(0) + _PRIOR_CURES)
        )
        for some, pace in zip(by_pace, typical, strict=True)
    )
    shares = _shares(y[np.concatenate(lines)], stages)
    return Tracker(shares=shares, dwell=tuple(dwell), gap=gap, paces=tuple(typical), profiles=profiles)


class _Trials:
    """Candidate settings replayed on held-out groups, fold by fold.

    Each group is replayed whole, joined midway, and at another pace: settings chosen on whole groups alone
    lean on the clock, and fail the first cure that is faster or slower than those in training.
    """

    def __init__(self, frames: Array, y: Array, hours: Array) -> None:
        self.frames, self.y, self.hours = frames, y, hours
        self.results: list[tuple[int, int, Array, Array]] = []  # fold, setting, log-odds, outcomes

    def replay(self, fold: int, tracker: Tracker, lines: list[Array]) -> None:
        halves = [rows[len(rows) // 2 :] for rows in lines]
        warped = self.hours.copy()
        for index, rows in enumerate(lines):
            warped[rows] *= _WARPS[(fold + index) % len(_WARPS)]
        runs = [(self.hours, lines), (self.hours, halves), (warped, lines)]
        for (index, candidate), run in product(enumerate(_candidates(tracker)), runs):
            followed = follow(candidate, self.frames, *run)
            rows = np.isfinite(followed.beliefs[:, 0] + self.frames[:, 0] + self.y)
            odds = np.stack([odds_of_passing(view[rows]) for view in (followed.beliefs, self.frames)], -1)
            passed = self.y[rows, None] > np.arange(odds.shape[1])
            self.results.append((fold, index, odds.reshape(-1, 2), passed.ravel()))

    def tuned(self, tracker: Tracker, without_fold: int | None = None) -> Tracker:
        fits, candidates = [], _candidates(tracker)
        for index in range(len(candidates)):
            runs = [run for fold, setting, *run in self.results if setting == index and fold != without_fold]
            if not sum(len(odds) for odds, _ in runs):
                return candidates[len(candidates) // 2]
            fits.append(fit_pooling(*(np.concatenate(part) for part in zip(*runs, strict=True))))
        best = int(np.argmin([loss for _, loss in fits]))
        return candidates[best].model_copy(update={"pooling": fits[best][0]})


def _candidates(tracker: Tracker) -> list[Tracker]:
    """From all of a stage's frames counting as one, up to every frame counting in full."""
    least = min(0.3, tracker.gap / float(np.mean(tracker.dwell)))
    settings = product(np.geomspace(least, 1, 4).tolist(), _UNSTEADINESS)
    return [tracker.model_copy(update={"weight": w, "unsteadiness": u}) for w, u in settings]


def fit_tracker(
    frames: Array, y: Array, hours: Array, lines: Sequence[Array]
) -> tuple[Tracker, Followed] | None:
    """The tracker, and each row's answer from one that learned nothing from the row's group.

    `frames` are held-out chances, NaN where there are none or the frame is unusable; `y` is NaN where blank.
    None where no group is seen to change its stage.
    """
    stages = frames.shape[1]
    labelled = [rows[np.isfinite(y[rows])] for rows in lines]
    tracker = _from_labels(y, hours, [rows for rows in labelled if len(rows)], stages)
    if tracker is None:
        return None
    held_out = [index for index, rows in enumerate(lines) if np.isfinite(frames[rows]).any()]
    folds = [held_out[start::FOLDS] for start in range(min(FOLDS, len(held_out)))]
    trials, apart = _Trials(frames, y, hours), []
    for fold, members in enumerate(track(folds, "Learning the tracker")):
        others = [rows for index, rows in enumerate(labelled) if len(rows) and index not in members]
        apart.append(_from_labels(y, hours, others, stages) or untimed_tracker(y[np.isfinite(y)], stages))
        sizes = np.cumsum([len(lines[index]) for index in members])
        count = 1 + np.searchsorted(sizes, _MOST_TUNING_FRAMES / len(folds))
        trials.replay(fold, apart[fold], [lines[index] for index in members[:count]])

    followed = Followed.blank(*frames.shape)
    for fold, members in enumerate(folds):
        follow(trials.tuned(apart[fold], fold), frames, hours, [lines[index] for index in members], followed)
    return trials.tuned(tracker), followed
