"""Read a frame beside what the same cure looked like earlier.

Loads differ, so how far a look has moved says more than the look alone. A cure's past is a few fading
averages of its earlier frames' `look`, which is a short description that the model's graphs give.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, PositiveFloat

from postharvest.model.arrays import Array
from postharvest.model.kernel import closeness, softmax

# The kernel's rates: on the look, its change, the past look, and how much past there is.
_LOOK, _CHANGE, _BEFORE, _FULLNESS = np.sqrt([0.3, 0.05, 0.025, 0.3])
_MOST_GAPS = 2  # a frame stands for at most this many usual gaps, so a long silence empties the past
_ROWS_PER_BLOCK = 256
_LEAST_CHANCE = 1e-9


class Past(NamedTuple):
    time: float
    totals: Array
    """[spans, 1 + look]: how full each average is, from 0 to 1, then its weighted sum of looks."""


class Fading(BaseModel):
    """Times are in hours."""

    spans: tuple[PositiveFloat, ...]
    """The age at which a frame has faded to 1/e in each average, shortest first."""
    gap: PositiveFloat
    """The usual time between training frames."""

    def step(self, past: Past | None, look: Array, time: float) -> tuple[Array, Past]:
        """The frame's point for the kernel, and the past with this frame in it."""
        spans = np.array(self.spans)[:, None]
        hours = self.gap if past is None else max(time - past.time, 0.0)
        totals = np.zeros((len(spans), 1 + len(look))) if past is None else past.totals
        faded = totals * np.exp(-hours / spans)
        # As full as they were one usual gap after the latest frame, unless more time than that has gone by.
        fullness = totals[:, :1] * np.exp(-max(hours - _MOST_GAPS * self.gap, 0) / spans)
        before = (totals[:, 1:] + 1e-9 * look) / (totals[:, :1] + 1e-9)
        parts = (_FULLNESS * fullness, _LOOK * look, _CHANGE * (look - before), _BEFORE * before)
        share = -np.expm1(-min(hours, _MOST_GAPS * self.gap) / spans)
        point = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
        return point, Past(time, faded + share * np.concatenate([np.ones(1), look]))

    def points(self, looks: Array, hours: Array, lines: Sequence[Array]) -> Iterator[Array]:
        """Each row's point, in the order of the timelines."""
        for rows in lines:
            past = None
            for row in rows:
                point, past = self.step(past, looks[row], float(hours[row]))
                yield point


def opinions(frames: Array, fits: Array) -> Array:
    """[rows, 4, stages] scores: the frame's own, and three from the kernel's fits.

    The fits are to each stage against the rest, then to each stage but the first against the one before it.
    """
    stages = np.arange(frames.shape[1])
    scores, steps = np.split(fits, [len(stages)], axis=1)
    bell = -np.square(stages - (scores @ stages)[:, None])
    climbed = np.pad(steps, ((0, 0), (1, 0))).cumsum(axis=1)
    return np.stack([np.log(frames + _LEAST_CHANCE), 8 * scores, bell, 8 * climbed], axis=1)


def revised(given: Array, weights: Array, points: Array) -> Array:
    """Chances from mixed opinions. With little past to go by, they stay near the frame's own."""
    trust = points[:, :1] / _FULLNESS
    return softmax(trust * (weights @ given) + (1 - trust) * given[:, 0])


@dataclass(frozen=True)
class PastReader:
    fading: Fading
    landmarks: Array
    fits: Array
    """[landmarks + 1, fits]: the kernel's weights, then its constants."""
    weights: Array
    """Of the opinions."""

    def arrays(self) -> dict[str, Array]:
        return {"past_landmarks": self.landmarks, "past_fits": self.fits, "past_weights": self.weights}

    @classmethod
    def stored(cls, fading: Fading, arrays: Mapping[str, Array]) -> "PastReader":
        return cls(fading, arrays["past_landmarks"], arrays["past_fits"], arrays["past_weights"])

    def opinions(self, frames: Array, points: Array) -> Array:
        # Each fit is a sum of large terms that nearly cancel, which float32 would get wrong.
        close = closeness(points.astype(np.float64), self._landmarks)
        return opinions(frames, close @ self.fits[:-1] + self.fits[-1])

    def _revise(self, frames: Array, points: Array) -> Array:
        return revised(self.opinions(frames, points), self.weights, points)

    def follow(self, frames: Array, looks: Array, hours: Array, lines: Sequence[Array]) -> Array:
        """The chances, each revised by its timeline's earlier rows. Rows of NaN are passed over."""
        lines = [rows[np.isfinite(frames[rows, 0])] for rows in lines]
        order, points = (
            np.concatenate([np.zeros(0, np.intp), *lines]),
            self.fading.points(looks, hours, lines),
        )
        result = frames.copy()
        for start in range(0, len(order), _ROWS_PER_BLOCK):
            rows = order[start : start + _ROWS_PER_BLOCK]
            result[rows] = self._revise(frames[rows], np.array(list(islice(points, len(rows)))))
        return result

    def step(
        self, state: Mapping[str, Any] | None, frame: Array, look: Array, time: float
    ) -> tuple[Array, dict[str, Any]]:
        """One frame's revised chances, and the past as plain JSON. Another model's past counts as none."""
        past = (
            Past(state["time"], np.array(state["totals"])) if state and state["model"] == self._mark else None
        )
        point, past = self.fading.step(past, look, time)
        saved = {"model": self._mark, "time": float(time), "totals": past.totals.round(7).tolist()}
        return self._revise(frame[None], point[None])[0], saved

    @cached_property
    def _landmarks(self) -> Array:
        return self.landmarks.astype(np.float64)

    @cached_property
    def _mark(self) -> int:
        return zlib.crc32(self.landmarks.tobytes())
