"""What a barn must remember across a restart. It is stored as one JSON document."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from postharvest.curing.messages import Message
from postharvest.curing.schedule import Program, Step
from postharvest.station.devices.registers import SETTINGS, Setting
from postharvest.station.settings import Mode

Outcome = Literal["finished", "stopped", "faulted"]
WriteStatus = Literal["pending", "confirmed", "not_taken", "overruled"]


class Entry(NamedTuple):
    """One value in a controller's table. Stages count from 1."""

    stage: int
    setting: Setting
    value: float

    def held_in(self, program: Program) -> float:
        return program[self.stage - 1][SETTINGS.index(self.setting)]

    def put_in(self, program: Program) -> Program:
        row = list(program[self.stage - 1])
        row[SETTINGS.index(self.setting)] = self.value
        return (*program[: self.stage - 1], Step(*row), *program[self.stage :])


def differences(old: Program, new: Program) -> list[Entry]:
    """The entries of `new` that are not those of `old`."""
    return [
        Entry(stage, setting, value)
        for stage, (old_row, new_row) in enumerate(zip(old, new, strict=False), 1)
        if old_row != new_row
        for setting, before, value in zip(SETTINGS, old_row, new_row, strict=True)
        if abs(value - before) > 1e-6
    ]


class Latest(NamedTuple):
    """A channel's newest reading, and its newest good one."""

    value: float | None
    time: float
    mark: str | None = None
    good_value: float | None = None
    good_time: float = 0.0


class Seen(BaseModel):
    """The stage that the leaf looks like, to the camera or to an operator."""

    label: str
    number: int | None
    time: float
    confidence: float | None = None  # None from an operator
    simulated: bool = False


class Frame(BaseModel):
    digest: str
    time: float
    flags: list[str] = []


class Leaf(BaseModel):
    time: float
    value: float
    low: float | None = None
    high: float | None = None
    unit: str = "%"  # empty where the model reads something else
    source: Literal["photo", "simulated_model", "measured"]


class Write(BaseModel):
    id: str
    time: float
    who: str
    why: list[Message]
    entry: Entry
    before: float


class Cure(BaseModel):
    id: str
    name: str
    started: float
    hour_zero: float  # earlier than `started` if the controller was already under way
    preset: Program = ()  # what advice is relative to; empty until the controller is seen running
    first_preset: Program = ()  # the same, without later changes made by hand
    stage: int = 1  # or the air-curing period
    stage_since: float
    complete: bool = False  # the controller has come to the end of its last hold
    peak_dry: float = 0.0
    raised_at: float | None = None
    by_hand: list[int] = []  # stages that the station leaves alone
    dismissed: str = ""  # the gist of the advice last turned down
    yellow_is_measured: bool = False  # by an instrument, whose word is better than the camera's
    fresh_kg: float | None = None
    inputs: dict[str, str | float] = {}
    tracker: dict[str, Any] | None = None
    tracker_simulated: bool = False
    seen: Seen | None = None
    leaf: Leaf | None = None


class BarnState(BaseModel):
    mode: Mode = "watch"
    mode_in_file: Mode = "watch"
    cure: Cure | None = None
    program: Program = ()  # the controller's table as last read; with no controller, the station's own
    running: bool | None = None
    pending: Write | None = None  # logged, and not yet read back
    borrowed: list[Entry] = []  # what the table held before the station's writes
    latest: dict[str, Latest] = {}
    frame: Frame | None = None
    folder_read_to: float = 0.0  # the newest modification time taken from a camera's folder
