"""The station's own time, which runs steadily whatever happens to the machine's clock."""

import sys
import time
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

JUMP_SECONDS = 30.0
LONG_GAP_SECONDS = 86400.0


def _steady_seconds() -> float:
    """`time.monotonic` stands still while Linux sleeps, and on Windows gives two readings one time."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.perf_counter()


@dataclass(frozen=True)
class ClockMark:
    """What is stored, so that the next start can carry on."""

    seconds: float
    offsets: list[tuple[float, float]]  # from each of these station times, the machine's clock led by so much
    gaps: list[tuple[float, float]]  # the spans of over a day for which the station was down


class Clock:
    """Every stored time is in station seconds: Unix time at the first start, counted steadily from there.

    When the machine's clock is set, only its offset from station time changes. Ages and elapsed times are
    untouched, and each moment is shown as the machine's clock had it then.
    """

    def __init__(
        self,
        wall: Callable[[], float] = time.time,
        steady: Callable[[], float] = _steady_seconds,
    ) -> None:
        self.speed = 1.0
        self.offsets = [(0.0, 0.0)]
        self._gaps: list[tuple[float, float]] = []
        self._wall, self._steady = wall, steady
        self._origin, self._started = wall(), steady()
        self._wall_lead = self._origin - self._started

    def now(self) -> float:
        return self._origin + (self._steady() - self._started) * self.speed

    def mark(self) -> ClockMark:
        return ClockMark(self.now(), list(self.offsets), list(self._gaps))

    def resume(self, mark: ClockMark) -> float:
        """Carry on from an earlier run. Returns the seconds since then, negative if the clock went back."""
        wall, self.offsets = self.now(), list(mark.offsets)
        away = wall - self.offsets[-1][1] - mark.seconds
        start = mark.seconds + max(away, 0.001)
        self._origin -= wall - start
        if away < 0:
            self.offsets.append((start, wall - start))
        self._gaps = [*mark.gaps, (mark.seconds, start)] if away > LONG_GAP_SECONDS else list(mark.gaps)
        return away

    def running_since(self, seconds: float) -> float:
        """The moment since which the station has run this long. A long gap may be only a wrong clock."""
        moment = self.now() - seconds
        for start, end in reversed(self._gaps):
            moment -= end - start if moment < end else 0
        return moment

    def run_at(self, speed: float) -> None:
        """Make simulated time pass so many times faster from now on."""
        self._origin, self._started, self.speed = self.now(), self._steady(), speed

    def skip(self, seconds: float) -> None:
        """Move simulated time."""
        self._origin += seconds

    def notice_jump(self) -> float:
        """How far the machine's clock has been set since the last call, in seconds; 0 for mere drift."""
        moved = self._wall() - self._steady() - self._wall_lead
        if abs(moved) < JUMP_SECONDS:
            return 0.0
        self._wall_lead += moved
        self.offsets.append((self.now(), self.offsets[-1][1] + moved))
        return moved

    def local(self, seconds: float) -> datetime:
        offset = self.offsets[max(bisect_right(self.offsets, (seconds, float("inf"))) - 1, 0)][1]
        return datetime.fromtimestamp(seconds + offset).astimezone()

    def seconds_at(self, unix_time: float) -> float:
        """By the machine's clock as it now stands."""
        return unix_time - self.offsets[-1][1]
