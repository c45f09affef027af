"""Follow a cure through its stages, one frame at a time and from past frames only.

At each of several paces, the cure's path is cut into cells of equal length. The tracker holds a belief over
the cell and the cure's pace: time moves it forward, and each frame re-weights it. That belief is pooled with
the latest frame's own view, and a few rules then decide the stage shown.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.float64]
Verdict = Literal["used", "skipped", "ahead", "behind", "restarted"]

CELLS_PER_STAGE = 16
# Five paces from the training groups, then four for a cure that rushes or stalls as none of those did.
USUAL_PACES = 5
ODD_PACES = (1 / 8, 0.5, 2.0, 12.0)
PACE_WEIGHTS = np.array([0.88 / USUAL_PACES] * USUAL_PACES + [0.01, 0.05, 0.05, 0.01])
NONSENSE = 0.02  # the share of unflagged frames that say nothing about the stage
SUPPORT = 0.05  # the least chance that a frame must give a stage for the tracker to enter it
DENSE = 8  # with this many frames to a stage, waiting for a second one costs little


@dataclass(frozen=True)
class Track:
    """What the tracker knows of one cure."""

    stage: int
    time: float
    belief: Floats  # [pace, cell]
    confidence: float = 1.0
    last_frame: Floats | None = None  # the latest usable frame's chances
    settled: bool = False  # whether anything has confirmed the opening frame
    doubted: int = 0  # how many usable frames in a row have been far out of step
    held_until: float | None = None  # an operator's word stands until then


class Tracker(BaseModel):
    """Times are in hours. An untimed tracker has no idea of a stage's length, and counts frames instead."""

    model_config = ConfigDict(frozen=True)

    shares: tuple[float, ...]
    """Each stage's share of the training frames."""
    dwell: tuple[float, ...]
    """Each stage's usual length."""
    gap: float
    """The usual time between training frames."""
    paces: tuple[float, ...] = (0.5, 0.75, 1.0, 1.5, 2.0)
    """How long whole cures take, as multiples of the usual."""
    profiles: tuple[tuple[float, ...], ...] = ()
    """The stages' lengths at each of those paces, where known: cold may slow one stage most."""
    unsteadiness: float = 4.0
    """The variance of a cure's progress in cells, over its mean. Above 1."""
    weight: float = 0.5
    """What one frame counts for, at the usual gap. Under 1, since neighbouring frames share their errors."""
    pooling: tuple[float, float] = (1.0, 0.0)
    """What the belief's and the latest frame's log-odds count for. This also calibrates confidence."""
    timed: bool = True

    @cached_property
    def _cells(self) -> NDArray[np.intp]:
        """[pace, stage]: how many cells. The last stage never ends, so one cell holds it."""
        lengths = np.array([*(self.profiles or [self.dwell] * USUAL_PACES), *[self.dwell] * len(ODD_PACES)])[
            :, :-1
        ]
        total = CELLS_PER_STAGE * lengths.shape[1]
        cells = np.maximum(1, np.round(total * lengths / lengths.sum(axis=1, keepdims=True)))
        cells[np.arange(len(cells)), cells.argmax(axis=1)] += total - cells.sum(axis=1)
        return np.asarray(np.pad(cells, ((0, 0), (0, 1)), constant_values=1), np.intp)

    @cached_property
    def _cell_hours(self) -> float:
        return float(np.mean(self.dwell[:-1])) / CELLS_PER_STAGE

    @cached_property
    def _usual_frames(self) -> float:
        return CELLS_PER_STAGE * self._cell_hours / self.gap

    @cached_property
    def _stage_of(self) -> NDArray[np.intp]:
        return np.array([np.repeat(np.arange(len(row)), row) for row in self._cells])

    @cached_property
    def _cell_shares(self) -> Floats:
        """The share of its stage that each cell is."""
        return np.asarray(1 / np.take_along_axis(self._cells, self._stage_of, axis=1))

    def _spread(self, chances: Floats) -> Floats:
        return np.asarray(PACE_WEIGHTS[:, None] * chances[self._stage_of] * self._cell_shares)

    def _at_any_pace(self, belief: Floats) -> Floats:
        """The same belief about how far the cure has come, with its pace forgotten."""
        edges, totals = _running(self._cell_shares), _running(belief)
        grid = np.linspace(0, len(self.shares), 8 * len(self.shares) + 1)
        passed = np.sum([np.interp(grid, *pair) for pair in zip(edges, totals, strict=True)], axis=0)
        return np.asarray(PACE_WEIGHTS[:, None] * np.diff(np.interp(edges, grid, passed)).clip(0))

    def chances(self, belief: Floats) -> Floats:
        """The belief, summed by stage."""
        return np.asarray(np.bincount(self._stage_of.ravel(), belief.ravel()), np.float64)

    def _pooled(self, belief: Floats, frame: Floats) -> Floats:
        odds = self.pooling[0] * odds_of_passing(self.chances(belief)) + self.pooling[1] * odds_of_passing(
            frame
        )
        return -np.diff(np.concatenate([[1], 1 / (1 + np.exp(-odds)), [0]]))

    def _advance(self, belief: Floats, hours: float) -> Floats:
        """Move each pace's belief on by a negative binomial number of cells."""
        if hours <= 0:
            return belief
        count, scatter = belief.shape[1], self.unsteadiness
        shape = (hours / self._cell_hours / (scatter - 1) / np.array(self.paces + ODD_PACES))[:, None]
        steps = np.arange(count)
        ratios = (shape + steps - 1) / np.maximum(steps, 1) * (1 - 1 / scatter)
        ratios[:, 0] = 1
        jumps = np.exp(np.log(np.maximum(ratios, 1e-300)).cumsum(axis=1) - shape * np.log(scatter))
        # A cure may change pace, about once in its course.
        change = -np.expm1(-hours / (count * self._cell_hours))
        belief = (1 - change) * belief + change * self._at_any_pace(belief)
        moved = np.array([np.convolve(row, jump)[:count] for row, jump in zip(belief, jumps, strict=True)])
        moved[:, -1] += np.maximum(belief.sum(axis=1) - moved.sum(axis=1), 0)
        return moved

    def _observe(self, belief: Floats, frame: Floats, weight: float) -> Floats:
        likelihood = ((1 - NONSENSE) * frame / self.shares + NONSENSE) ** weight
        belief = belief * likelihood[self._stage_of]
        return np.asarray(belief / belief.sum())

    def _open(self, frame: Floats, time: float) -> Track:
        """A camera starts with the cure or, as likely, at any moment in it."""
        anywhere = self._observe(self._spread(np.array(self.shares)), frame, 1)
        belief = anywhere.copy()
        belief[:, 0] += PACE_WEIGHTS * frame[0] / self.shares[0]
        belief /= belief.sum()
        pooled = self._pooled(belief, frame)
        return Track(int(pooled.argmax()), time, belief, float(pooled.max()), frame)

    def correct(self, stage: int, time: float) -> Track:
        """Take an operator's word for the stage. It stands for a quarter of the stage's usual length."""
        belief = self._spread(np.eye(len(self.shares))[stage])
        until = time + (self.dwell[stage] / 4 if self.timed else 1.0)
        return Track(stage, time, belief, settled=True, held_until=until)

    def step(self, track: Track | None, frame: Floats | None, time: float) -> tuple[Track | None, Verdict]:
        """Take in one frame's calibrated chances per stage. None stands for a frame that cannot be used."""
        if track is None:
            return (None, "skipped") if frame is None else (self._open(frame, time), "used")
        hours = max(time - track.time, 0.0) if self.timed else self.gap
        waiting = track.held_until is not None and track.time <= time < track.held_until
        belief = track.belief if waiting else self._advance(track.belief, hours)
        expected, until = self.chances(belief), track.held_until if waiting else None
        confidence = min(track.confidence, float(expected[track.stage]))
        track = replace(track, time=time, belief=belief, confidence=confidence, held_until=until)
        if frame is None:
            return track, "skipped"

        # One stage on is always in reach; further only if the time gone by makes it likely.
        reach = max(track.stage + 1, _furthest(expected))
        verdict: Verdict = "used"
        if _furthest(frame) < track.stage - 1:
            verdict = "behind"
        elif frame[: reach + 1].sum() < SUPPORT:
            verdict = "ahead"
        previous, doubted = track.last_frame, 0 if verdict == "used" else track.doubted + 1
        if doubted == 1:
            return replace(track, last_frame=frame, doubted=doubted), verdict
        if doubted and previous is not None and abs(frame.argmax() - previous.argmax()) < 2:
            afresh = self._open((frame + previous) / 2, time)
            if not track.settled:
                return afresh, "restarted"
            # Half a stage's worth of frames, all far ahead, outweigh whatever the clock says.
            if afresh.stage > track.stage and not waiting and doubted > max(2, self._usual_frames / 2):
                return replace(afresh, settled=True), "used"

        belief = self._observe(belief, frame, min(1.0, self.weight * max(hours / self.gap, 0.1)))
        reach = track.stage if waiting else min(reach, _furthest(frame))
        if previous is not None and hours * DENSE <= self.dwell[track.stage]:
            reach = min(reach, _furthest(previous))
        pooled = self._pooled(belief, frame)
        stage, settled = max(track.stage, min(int(pooled.argmax()), reach)), track.settled or not doubted
        return Track(stage, time, belief, float(pooled[stage]), frame, settled, doubted, until), verdict

    def save(self, track: Track, stages: Sequence[str]) -> dict[str, Any]:
        """Plain JSON, keyed by the stages' names so that another model's tracker can go on from it."""
        rows = list(
            zip(track.belief.round(9).tolist(), _running(self._cells).astype(int).tolist(), strict=True)
        )
        belief = {
            name: [row[edges[index] : edges[index + 1]] for row, edges in rows]
            for index, name in enumerate(stages)
        }
        frame = track.last_frame
        return {
            "stage": stages[track.stage],
            "confidence": track.confidence,
            "time": float(track.time),
            "belief": {name: part for name, part in belief.items() if any(map(any, part))},
            "last_frame": None if frame is None else dict(zip(stages, frame.tolist(), strict=True)),
            "settled": track.settled,
            "doubted": track.doubted,
            "held_until": track.held_until,
        }

    def restore(self, state: Mapping[str, Any] | None, stages: Sequence[str]) -> Track | None:
        """None where there is nothing to go on from, as when this model lacks the stage that was reached."""
        if not state or state["stage"] not in stages:
            return None
        stage, frame = stages.index(state["stage"]), state["last_frame"]
        if not set(state["belief"]) <= set(stages):
            return replace(self.correct(stage, state["time"]), held_until=state["held_until"])
        nothing = [[0.0]] * len(PACE_WEIGHTS)
        parts = [state["belief"].get(name, nothing) for name in stages]
        belief = np.array(
            [
                list(chain.from_iterable(map(_recut, saved, cells)))
                for cells, *saved in zip(self._cells.tolist(), *parts, strict=True)
            ]
        )
        return Track(
            stage,
            state["time"],
            belief / belief.sum(),
            state["confidence"],
            np.array([frame[name] for name in stages]) if frame and set(frame) == set(stages) else None,
            state["settled"],
            state["doubted"],
            state["held_until"],
        )


def odds_of_passing(chances: Floats) -> Floats:
    """For each stage but the last, the log-odds that the cure is beyond it."""
    before = np.clip(chances.cumsum(axis=-1)[..., :-1], 1e-3, 1 - 1e-3)
    return np.asarray(np.log((1 - before) / before))


def _furthest(chances: Floats) -> int:
    """The latest stage that, with those after it, has a chance worth counting."""
    return int(np.count_nonzero(chances[::-1].cumsum() >= SUPPORT)) - 1


def _running(values: NDArray[Any]) -> Floats:
    """Running totals along the last axis, from zero."""
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), values.cumsum(axis=-1)], axis=-1)


def _recut(belief: list[float], cells: int) -> list[float]:
    """Share one stage's belief among another number of cells."""
    if len(belief) == cells:
        return belief
    old, new = np.linspace(0, 1, len(belief) + 1), np.linspace(0, 1, cells + 1)
    return list(np.diff(np.interp(new, old, _running(np.array(belief)))))


@dataclass(frozen=True)
class Followed:
    """The tracker's answer for each row. Rows that it has no stage for have -1 and NaN."""

    stages: NDArray[np.intp]
    confidence: Floats
    verdicts: list[Verdict]
    beliefs: Floats

    @classmethod
    def blank(cls, rows: int, stages: int) -> "Followed":
        return cls(
            np.full(rows, -1), np.full(rows, np.nan), ["skipped"] * rows, np.full((rows, stages), np.nan)
        )


def timelines(groups: NDArray[Any], times: Floats) -> list[NDArray[np.intp]]:
    """Each group's rows in order of time, without those that have no time or no group."""
    rows = np.flatnonzero(np.isfinite(times) & (groups.astype(str) != ""))
    codes = np.unique(groups[rows], return_inverse=True)[1]
    order = np.lexsort((times[rows], codes))
    return np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else []


def follow(
    tracker: Tracker,
    frames: Floats,
    times: Floats,
    lines: Sequence[NDArray[np.intp]],
    into: Followed | None = None,
) -> Followed:
    """Track each timeline. `frames` holds chances per stage, and NaN for a frame to skip."""
    result = into or Followed.blank(*frames.shape)
    for rows in lines:
        track = None
        for row in rows:
            frame = None if np.isnan(frames[row, 0]) else frames[row]
            track, result.verdicts[row] = tracker.step(track, frame, float(times[row]))
            if track is not None:
                result.stages[row], result.confidence[row] = track.stage, track.confidence
                result.beliefs[row] = tracker.chances(track.belief)
    return result
