"""Learn to read a frame beside its cure's earlier ones, if held-out cures show that this helps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from postharvest.model.arrays import Array
from postharvest.model.kernel import closeness
from postharvest.model.past import Fading, PastReader, revised
from postharvest.progress import log, track
from postharvest.training.mixing import fit_weights
from postharvest.training.samples import Looks

_SPANS = (1 / 3, 2.0)  # in usual stage lengths
_LANDMARKS, _MOST_ROWS = 1500, 12_000
_RIDGE, _STEP_RIDGE = 0.05, 0.15
_JOINED_WEIGHT = 0.3
_MOST_WARP = 1.5
_USUAL_WEIGHTS = np.array([0.4, 0.1, 0.4, 0.1])
_LEAST_GAIN = 0.01


def _fading(y: Array, hours: Array, lines: Sequence[Array]) -> Fading | None:
    changes = sum(np.ptp(y[rows]) for rows in lines)
    gaps = np.concatenate([np.diff(hours[rows]) for rows in lines])
    if not changes or not gaps.any():
        return None
    gap = float(np.median(gaps[gaps > 0]))
    stage_length = gaps.sum() / (changes + len(lines))
    return Fading(spans=tuple(max(span * stage_length, gap / 2) for span in _SPANS), gap=gap)


class _Replays:
    """Every timeline twice: whole, and as cameras that joined late would see it at other paces.

    From whole cures alone, a short past would always mean the first stage.
    """

    def __init__(self, fading: Fading, hours: Array, lines: Sequence[Array], seed: int) -> None:
        random = np.random.default_rng(seed)
        cuts = [np.split(rows, np.sort(random.integers(len(rows), size=2))) for rows in lines]
        pieces, warped = [piece for some in cuts for piece in some], hours.copy()
        for rows in pieces:
            warped[rows] *= _MOST_WARP ** random.uniform(-1, 1)
        self.fading, self.runs = fading, [(hours, lines), (warped, pieces)]
        self.rows = np.concatenate([*lines, *pieces])
        self.whole = np.arange(len(self.rows)) < len(self.rows) // 2
        self.shuffled = random.permutation(len(self.rows))

    def points(self, looks: Array) -> Array:
        return np.array([point for run in self.runs for point in self.fading.points(looks, *run)])

    def fit(self, points: Array, y: Array, stages: int, training: Array) -> PastReader:
        """Kernel ridge by Nyström's method, on the replays of the `training` rows."""
        chosen = self.shuffled[np.isin(self.rows[self.shuffled], training)][:_MOST_ROWS]
        y, landmarks = y[self.rows[chosen]].astype(np.int64), points[chosen[:_LANDMARKS]]
        root = np.where(self.whole[chosen], 1, _JOINED_WEIGHT**0.5)[:, None]
        marks = landmarks.astype(np.float64)
        among = closeness(marks, marks) + 1e-3 * np.eye(len(marks))
        close = closeness(points[chosen].astype(np.float64), marks) * root
        squares = [(part := close[y == stage]).T @ part for stage in range(stages)]
        sums = np.eye(stages)[y].T * root.T @ close
        shares = np.bincount(y, root[:, 0] ** 2, stages) / (root**2).sum()

        def solve(square: Array, ridge: float, right: Array) -> Array:
            return np.asarray(cho_solve(cho_factor(square + ridge * among, check_finite=False), right))

        scores = solve(sum(squares[1:], squares[0]), _RIDGE, sums.T - np.outer(sums.sum(axis=0), shares))
        # Two neighbours alone place the line between them better than all the stages do.
        steps = [
            solve(squares[stage] + squares[stage + 1], _STEP_RIDGE, (sums[stage + 1] - sums[stage]) / 2)
            for stage in range(stages - 1)
        ]
        fits = np.vstack([np.column_stack([scores, *steps]), np.pad(shares, (0, stages - 1))])
        return PastReader(self.fading, landmarks, fits, _USUAL_WEIGHTS)


def fit_past(
    looks: Looks, frames: Array, y: Array, hours: Array, lines: Sequence[Array], seed: int
) -> tuple[PastReader, Array] | None:
    """The reader, and the frames as revised by readers that learned nothing from their groups.

    `frames` are held-out chances, NaN where there are none; `lines` hold only usable rows.
    """
    lines = [rows for rows in lines if len(rows)]
    if not lines or (fading := _fading(y, hours, lines)) is None:
        return None
    replays, stages = _Replays(fading, hours, lines, seed), frames.shape[1]
    rows, scored = replays.rows, np.isfinite(frames[replays.rows, 0])
    given, starts = np.zeros((len(rows), len(_USUAL_WEIGHTS), stages)), np.zeros((len(rows), 1))
    folds = [(np.isin(rows, held_out), seen) for held_out, seen in looks.by_fold]
    for inside, seen in track([fold for fold in folds if scored[fold[0]].any()], "Learning from the past"):
        if inside.all():
            return None
        points = replays.points(seen)
        reader = replays.fit(points, y, stages, rows[~inside])
        given[inside], starts[inside] = (
            reader.opinions(frames[rows[inside]], points[inside]),
            points[inside, :1],
        )

    line_of = np.zeros(len(y), np.int64)
    line_of[np.concatenate(lines)] = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    truth = y[rows].astype(np.int64)

    def weigh(some: Array) -> Array:
        some = some & scored & (starts[:, 0] > 0)
        return fit_weights(given[some], truth[some], line_of[rows[some]], _USUAL_WEIGHTS)

    chances = frames[rows]
    for line in np.array_split(np.unique(line_of[rows[scored]]), len(folds)):
        inside = np.isin(line_of[rows], line) & scored
        chances[inside] = revised(given[inside], weigh(~inside), starts[inside])
    before, after = (-np.log(view[scored, truth[scored]] + 1e-4).mean() for view in (frames[rows], chances))
    log.info(f"A group's earlier frames remove {max(1 - after / before, 0):.1%} of the held-out loss")
    if not after < (1 - _LEAST_GAIN) * before:
        return None
    result = frames.copy()
    result[rows[replays.whole]] = chances[replays.whole]
    reader = replays.fit(replays.points(looks.final), y, stages, rows)
    return replace(reader, weights=weigh(scored)), result
