"""Learn the tracker: stage lengths from the labels, and its trust in a frame from held-out outputs."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import product

import numpy as np

from postharvest.model.arrays import Array
from postharvest.model.tracker import USUAL_PACES, Followed, Tracker, follow
from postharvest.progress import track
from postharvest.training.calibration import fit_log_odds

FOLDS = 5
_UNSTEADINESS = (4.0, 1.5)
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
    shares = _shares(y[np.concatenate(lines)], stages)
    return Tracker(shares=shares, dwell=tuple(dwell), gap=gap, paces=tuple(typical))


class _Trials:
    """Candidate settings replayed on held-out groups, whole and joined midway, fold by fold."""

    def __init__(self, frames: Array, y: Array, hours: Array, settings: list[dict[str, float]]) -> None:
        self.frames, self.y, self.hours, self.settings = frames, y, hours, settings
        self.results: list[tuple[int, int, Array, Array]] = []  # fold, setting, confidence, correct

    def replay(self, fold: int, tracker: Tracker, lines: list[Array]) -> None:
        halves = [rows[len(rows) // 2 :] for rows in lines]
        for (index, setting), runs in product(enumerate(self.settings), (lines, halves)):
            followed = follow(tracker.model_copy(update=setting), self.frames, self.hours, runs)
            scored = (followed.stages >= 0) & np.isfinite(self.y)
            self.results.append(
                (fold, index, followed.confidence[scored], (followed.stages == self.y)[scored])
            )

    def tuned(self, tracker: Tracker, without_fold: int | None = None) -> Tracker:
        pooled = []
        for index in range(len(self.settings)):
            runs = [run for fold, setting, *run in self.results if setting == index and fold != without_fold]
            if not sum(len(confidence) for confidence, _ in runs):
                return tracker.model_copy(update=self.settings[len(self.settings) // 2])
            pooled.append([np.concatenate(part) for part in zip(*runs, strict=True)])
        best = int(np.argmax([correct.mean() for _, correct in pooled]))
        return tracker.model_copy(update=self.settings[best] | {"calibration": fit_log_odds(*pooled[best])})


def _candidates(tracker: Tracker) -> list[dict[str, float]]:
    """From all of a stage's frames counting as two, up to every frame counting in full."""
    least = min(0.4, 2 * tracker.gap / float(np.mean(tracker.dwell)))
    return [{"weight": float(w), "unsteadiness": u} for w in np.geomspace(least, 1, 4) for u in _UNSTEADINESS]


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
    trials, apart = _Trials(frames, y, hours, _candidates(tracker)), []
    for fold, members in enumerate(track(folds, "Learning the tracker")):
        others = [rows for index, rows in enumerate(labelled) if len(rows) and index not in members]
        apart.append(_from_labels(y, hours, others, stages) or untimed_tracker(y[np.isfinite(y)], stages))
        sizes = np.cumsum([len(lines[index]) for index in members])
        count = 1 + np.searchsorted(sizes, _MOST_TUNING_FRAMES / len(folds))
        trials.replay(fold, apart[fold], [lines[index] for index in members[:count]])

    followed = Followed.blank(len(frames))
    for fold, members in enumerate(folds):
        follow(trials.tuned(apart[fold], fold), frames, hours, [lines[index] for index in members], followed)
    return trials.tuned(tracker), followed
