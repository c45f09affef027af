"""A controller's register map: where each value is kept, and in what steps."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from postharvest.curing.fields import CAPITAL, LOWER_CASE, Count, Number, Strict
from postharvest.curing.messages import Unit, from_celsius, to_celsius
from postharvest.curing.schedule import Program, Step
from postharvest.curing.screening import TEMPERATURES, meant_by

Setting = Literal["dry", "wet", "ramp", "hold"]
SETTINGS: tuple[Setting, ...] = get_args(Setting)  # in the order of the fields of a `Step`
BULB_SETTINGS = SETTINGS[:2]
ChannelName = Annotated[str, Field(pattern=r"^\w[\w.-]{0,39}$")]
MOST_REGISTERS_IN_A_READ = 125


class Register(Strict):
    address: Count = Field(ge=0, le=0xFFFF)
    scale: Number = Field(1.0, gt=0)


class Reading(Register):
    signed: bool = True


class Column(Register):
    """One register for each stage, `step` addresses apart."""

    step: Count = Field(1, ge=1)


class Fault(Strict):
    """Any value but zero is a fault; with `bit`, only that bit counts."""

    address: Count = Field(ge=0, le=0xFFFF)
    bit: Count | None = Field(None, ge=0, le=15)


class ProgramMap(Strict):
    stages: Count = Field(ge=1, le=50)
    first_stage: Count = Field(1, ge=0, le=1)
    stage: Register
    minutes: Register
    dry: Column
    wet: Column
    ramp: Column
    hold: Column

    def place(self, stage: int, setting: Setting) -> tuple[int, float]:
        """The address and the scale of one entry. Stages count from 1."""
        column: Column = getattr(self, setting)
        return column.address + (stage - 1) * column.step, column.scale


@dataclass(frozen=True)
class Snapshot:
    """What a controller held at one moment."""

    values: dict[str, float]
    faults: dict[str, int]
    running: bool | None = None
    stage: int | None = None  # None also where the controller gives a stage that it does not have
    hours: float = 0.0  # in that stage, ramp included
    program: Program | None = None


class RegisterMap(Strict):
    unit: Annotated[Unit, CAPITAL] = "C"
    table: Annotated[Literal["holding", "input"], LOWER_CASE] = "holding"
    running: Register | None = None
    readings: dict[ChannelName, Reading] = Field(min_length=1)
    faults: dict[ChannelName, Fault] = Field(default_factory=dict)
    program: ProgramMap | None = None

    @field_validator("readings")
    @classmethod
    def _no_near_misses(cls, readings: dict[str, Reading]) -> dict[str, Reading]:
        for name in readings:
            if nearest := meant_by(name):
                raise ValueError(f"{name} is not a known reading. Did you mean {nearest}?")
        return readings

    def _value_addresses(self) -> Iterator[tuple[str, int]]:
        yield from ((f"readings.{name}", register.address) for name, register in self.readings.items())
        if self.running:
            yield "running", self.running.address
        if layout := self.program:
            yield "program.stage", layout.stage.address
            yield "program.minutes", layout.minutes.address
            for stage in range(1, layout.stages + 1):
                yield from ((f"program.{name}", layout.place(stage, name)[0]) for name in SETTINGS)

    @model_validator(mode="after")
    def _no_overlap(self) -> Self:
        # A slip here would send a hold time to a temperature's register.
        owners = {fault.address: f"faults.{name}" for name, fault in self.faults.items()}
        for name, address in self._value_addresses():
            if address > 0xFFFF:
                raise ValueError(f"{name} runs past the last address, 0xFFFF")
            if address in owners:
                raise ValueError(f"{name} and {owners[address]} both use address {address:#x}")
            owners[address] = name
        return self

    @property
    def writable(self) -> bool:
        return self.program is not None and self.table == "holding"

    @cached_property
    def addresses(self) -> list[int]:
        faults = {fault.address for fault in self.faults.values()}
        return sorted(faults | {address for _, address in self._value_addresses()})

    def spans(self, *, across_gaps: bool) -> list[range]:
        """The fewest reads that cover the map. Some controllers refuse one across an unused address."""
        spans: list[range] = []
        for address in self.addresses:
            joins = spans and (across_gaps or address == spans[-1].stop)
            if joins and address - spans[-1].start < MOST_REGISTERS_IN_A_READ:
                spans[-1] = range(spans[-1].start, address + 1)
            else:
                spans.append(range(address, address + 1))
        return spans

    def _value(self, raw: int, scale: float, *, temperature: bool) -> float:
        return round(to_celsius(raw * scale, self.unit) if temperature else raw * scale, 4)

    @cached_property
    def _table(self) -> list[list[tuple[int, int, Setting]]]:
        assert self.program is not None
        stages = range(1, self.program.stages + 1)
        return [[(self.program.place(stage, name)[0], stage, name) for name in SETTINGS] for stage in stages]

    def _entry(self, raw: int, stage: int, setting: Setting) -> float:
        assert self.program is not None
        return self._value(raw, self.program.place(stage, setting)[1], temperature=setting in BULB_SETTINGS)

    def decode(self, registers: Mapping[int, int]) -> Snapshot:
        values = {}
        for name, reading in self.readings.items():
            raw = registers[reading.address]
            raw -= 0x10000 if reading.signed and raw >= 0x8000 else 0
            values[name] = self._value(raw, reading.scale, temperature=name in TEMPERATURES)
        faults = {
            name: registers[fault.address] & (0xFFFF if fault.bit is None else 1 << fault.bit)
            for name, fault in self.faults.items()
        }
        faults = {name: code for name, code in faults.items() if code}
        running = bool(registers[self.running.address]) if self.running else None
        if (layout := self.program) is None:
            return Snapshot(values, faults, running)
        program = tuple(
            Step(*(self._entry(registers[address], stage, setting) for address, stage, setting in row))
            for row in self._table
        )
        stage = registers[layout.stage.address] - layout.first_stage + 1
        hours = registers[layout.minutes.address] * layout.minutes.scale / 60
        return Snapshot(
            values, faults, running, stage if 1 <= stage <= layout.stages else None, hours, program
        )

    def encode(self, stage: int, setting: Setting, value: float) -> tuple[int, int]:
        """The address and the register value nearest to an entry. A ramp time is rounded to the slow side."""
        assert self.program is not None
        address, scale = self.program.place(stage, setting)
        steps = (from_celsius(value, self.unit) if setting in BULB_SETTINGS else value) / scale
        return address, min(0xFFFF, max(0, math.ceil(steps - 0.01) if setting == "ramp" else round(steps)))

    def as_held(self, stage: int, setting: Setting, value: float) -> float:
        """The value that the controller would hold if it were sent this one."""
        return self._entry(self.encode(stage, setting, value)[1], stage, setting)
