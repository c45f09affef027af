"""The demo: simulated barns at high speed, behind a real Modbus TCP server on loopback."""

import asyncio
import contextlib
import io
import math
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from postharvest.curing.humidity import relative_humidity
from postharvest.curing.schedule_file import read_schedule
from postharvest.features.leaf_colour import COLOUR_NAMES
from postharvest.files.settings import read_toml
from postharvest.simulation.barn import Barn as SimulatedBarn
from postharvest.simulation.barn import Loads
from postharvest.simulation.controller import Controllers
from postharvest.simulation.frames import draw_frame
from postharvest.simulation.sensors import ODOUR_NAMES, Sensors
from postharvest.station import control, cures
from postharvest.station.barn import Barn, ConflictError
from postharvest.station.clock import Clock
from postharvest.station.devices.registers import SETTINGS, RegisterMap
from postharvest.station.frames import take_frame
from postharvest.station.leaves import note_moisture
from postharvest.station.readings import take_reading
from postharvest.station.serving import listen, serve_station
from postharvest.station.settings import EXAMPLES, Settings, validated
from postharvest.station.station import Station, every, stop

WHO = "simulated operator"
REGISTERS = 0x70
# Each barn's mode, and how many hours ago it was loaded. The last has finished one cure and begun another.
BARNS = (("watch", 20), ("approve", 46), ("auto", 9), ("approve", 98), ("watch", 66), ("watch", 158))
DRY_WICK_BARN, DRY_WICK_HOURS = 4, (63, 80)
IDLE_HOURS = 3.0
SHED_DAYS = (0, 3, 7.5, 14, 20.5, 28)  # where the example periods begin and end
SHED_AIR = ((25, 87.5), (27.5, 82.5), (30, 75), (32.5, 62), (37.5, 45))
SHED_MOISTURE = (88, 80, 70, 45, 25, 13)


def demo_map() -> RegisterMap:
    """The example map, with a scale and a stem probe added."""
    written = read_toml(EXAMPLES / "heat-pump.toml")
    written["readings"] |= {
        "weight_loss": {"address": 0x61, "scale": 0.1},
        "stem_moisture": {"address": 0x62, "scale": 0.1},
    }
    return RegisterMap.model_validate(written)


class SimulatedController:
    """One simulated barn with its controller, seen as holding registers."""

    def __init__(self, registers: RegisterMap, seed: int) -> None:
        assert registers.program is not None
        self.map, self.layout, self.seed = registers, registers.program, seed
        self.schedule = read_schedule()
        self.values: dict[str, float] = {}
        self.idle_hours = self.frame_hour = 0.0
        self.load()
        self._places = {
            self.layout.place(stage, setting)[0]: (stage - 1, column)
            for stage in range(1, self.layout.stages + 1)
            for column, setting in enumerate(SETTINGS)
        }

    def load(self) -> None:
        """Fresh leaf. The table stays as it is, as a real controller's would."""
        self.seed += 100
        table = self.controller.tables if self.values else None
        self.barn = SimulatedBarn(Loads.draw(1, self.seed))
        self.controller: Controllers = Controllers(self.schedule, self.barn)
        self.controller.tables = self.controller.tables if table is None else table
        self.sensors, self.idle_hours, self.frame_hour = Sensors(self.barn, self.seed), 0.0, -math.inf
        self.advance(0.0)

    def advance(self, hours: float) -> None:
        self.controller.advance(hours)
        self.idle_hours += 0 if self.controller.running[0] else hours
        read = {name: float(value[0]) for name, value in self.sensors.read().items()}
        dry, wet = read["dry_bulb"], min(read["wet_bulb"], read["dry_bulb"])
        upper_wet = wet
        if self.seed == 100 + DRY_WICK_BARN and DRY_WICK_HOURS[0] < self.barn.hours[0] < DRY_WICK_HOURS[1]:
            upper_wet += (dry - wet - 0.3) * min((self.barn.hours[0] - DRY_WICK_HOURS[0]) / 1.5, 1)
        aims = self.controller.set_points()
        self.values = read | {
            "wet_bulb": upper_wet,
            "humidity": float(relative_humidity(dry, upper_wet)),
            "dry_bulb_lower": dry - 0.1 * (dry - wet),
            "wet_bulb_lower": wet,
            "humidity_lower": float(relative_humidity(dry - 0.1 * (dry - wet), wet)),
            "dry_setpoint": float(aims[0][0]),
            "wet_setpoint": float(aims[1][0]),
        }

    def registers(self) -> list[int]:
        held, controller = [0] * REGISTERS, self.controller
        for name, reading in self.map.readings.items():
            held[reading.address] = round(self.values[name] / reading.scale) & 0xFFFF
        for address, place in self._places.items():
            held[address] = round(10 * controller.tables[0][place])
        assert self.map.running is not None
        held[self.map.running.address] = int(controller.running[0])
        held[self.layout.stage.address] = int(controller.index[0]) + 1
        held[self.layout.minutes.address] = int(60 * controller.stage_hours[0] + 1e-6)
        return held

    async def answer(
        self,
        _code: int,
        _first: int,
        address: int,
        _count: int,
        held: list[int],
        written: Sequence[int] | None,
    ) -> None:
        for offset, value in enumerate(written or ()):
            if place := self._places.get(address + offset):
                self.controller.tables[0][place] = value / 10
        held[:REGISTERS] = self.registers()

    def photograph(self) -> bytes:
        self.frame_hour = hour = float(self.barn.hours[0])
        yellow, dryness = float(self.barn.yellow.mean()), float(self.barn.water_lost[0])
        frame = draw_frame(yellow, dryness, steam=0.1 * (1 - dryness), scene=self.seed, seed=round(60 * hour))
        content = io.BytesIO()
        Image.fromarray(frame).save(content, "JPEG", quality=88)
        return content.getvalue()


class Yard:
    """Moves the simulated barns on, and plays the people who load and empty them."""

    def __init__(self, station: Station, simulated: list[SimulatedController]) -> None:
        self.station, self.pairs = station, list(zip(station.barns.values(), simulated, strict=False))
        self._shed, self._stepped_at = station.barns["shed"], station.clock.now()
        self._random = np.random.default_rng(0)

    async def _tend(
        self, barn: Barn, simulated: SimulatedController, hours: float, frame_hours: float
    ) -> None:
        simulated.advance(hours)
        if simulated.idle_hours > IDLE_HOURS:
            simulated.load()
            await self._open_cure(barn, simulated)
        elif simulated.idle_hours > IDLE_HOURS / 3 and barn.state.cure:
            with contextlib.suppress(ConflictError):
                await cures.end_cure(barn, WHO, "finished", "")
        elif simulated.barn.hours[0] - simulated.frame_hour >= frame_hours:
            await take_frame(barn, self.station.models, simulated.photograph())
            if self.station.models.schedule_for(barn):  # the sensors that `simulate cures` logs
                sensors = {name: round(simulated.values[name], 3) for name in (*COLOUR_NAMES, *ODOUR_NAMES)}
                async with barn.lock:
                    self.station.store.later(*take_reading(barn, sensors, barn.now()))

    async def _read_directly(self, barn: Barn, simulated: SimulatedController) -> None:
        snapshot = simulated.map.decode(dict(enumerate(simulated.registers())))
        async with barn.lock:
            control.take_snapshot(barn, snapshot, self.station.book.notice)

    async def _open_cure(self, barn: Barn, simulated: SimulatedController) -> None:
        await self._read_directly(barn, simulated)
        with contextlib.suppress(ConflictError):
            await cures.start_cure(barn, WHO)

    async def _tend_shed(self) -> None:
        shed = self._shed
        if (cure := shed.state.cure) is None:
            return
        days, (heat, damp) = (shed.now() - cure.started) / 86400, SHED_AIR[cure.stage - 1]
        daily, noise = math.sin(2 * math.pi * days), self._random.normal(0, 0.2, 3)
        air = {
            "dry_bulb": round(heat + 2 * daily + noise[0], 1),
            "humidity": round(damp - 2 * daily + noise[1], 1),
        }
        async with shed.lock:
            self.station.store.later(*take_reading(shed, air, shed.now()))
            cures.keep_time(shed)
        if cure.leaf is None or shed.now() - cure.leaf.time > 86400:
            await note_moisture(
                shed, WHO, round(float(np.interp(days, SHED_DAYS, SHED_MOISTURE) + noise[2]), 1), None
            )

    async def fill_in_the_past(self) -> None:
        """Run the days before the start, so that there is a history to look at."""
        clock, longest = self.station.clock, max(hours for _, hours in BARNS)
        clock.skip(-3600 * longest)
        await cures.start_cure(self._shed, WHO)
        for half_hours in range(2 * longest, 0, -1):
            clock.skip(1800)
            await self._tend_shed()
            for (barn, simulated), (_, age) in zip(self.pairs, BARNS, strict=True):
                if half_hours == 2 * age:
                    await self._open_cure(barn, simulated)
                elif half_hours < 2 * age:
                    await self._tend(barn, simulated, 0.5, frame_hours=0.4 if half_hours == 1 else 8)
                    await self._read_directly(barn, simulated)

    async def step(self) -> None:
        now = self.station.clock.now()
        hours, self._stepped_at = (now - self._stepped_at) / 3600, now
        for barn, simulated in self.pairs:
            await self._tend(barn, simulated, hours, frame_hours=0.5)
        await self._tend_shed()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._stepped_at = self.station.clock.now()
        task = asyncio.create_task(every(0.5, 0.0, self.step))
        try:
            yield
        finally:
            await stop([task])


async def _serve(options: dict[str, Any], speed: float, folder: Path) -> None:
    registers = demo_map()
    simulated = [SimulatedController(registers, seed) for seed in range(len(BARNS))]
    bank = SimData(0, count=REGISTERS, datatype=DataType.REGISTERS)
    devices = [SimDevice(number, bank, action=one.answer) for number, one in enumerate(simulated, 1)]
    modbus = ModbusTcpServer(devices, address=("127.0.0.1", 0))
    await modbus.serve_forever(background=True)
    address = "{}:{}".format(*modbus.transport.sockets[0].getsockname())  # type: ignore[attr-defined]
    barns: list[dict[str, Any]] = [
        {
            "id": str(n),
            "name": f"Barn {n}",
            "mode": mode,
            "controller": {"address": address, "device": n, "map": registers},
        }
        for n, (mode, _) in enumerate(BARNS, 1)
    ]
    written = {
        "name": "Demo",
        "poll_seconds": 1,
        "alarms": {"silent_minutes": max(45, speed / 10)},
        "barn": [*barns, {"id": "shed", "name": "Air shed", "kind": "air"}],
    }
    settings = validated(Settings, written | options, folder / "demo")
    with listen(settings) as listener:
        clock = Clock()
        station = Station(settings, clock, simulated=True)
        yard, writer = Yard(station, simulated), asyncio.create_task(station.store.run())
        await yard.fill_in_the_past()
        await station.store.settle()
        writer.cancel()
        clock.run_at(speed)
        print(f"Simulated barns at {speed:g} times real speed, on Modbus TCP at {address}. Nothing is kept.")
        await serve_station(station, listener, None, yard.running)
    await modbus.shutdown()


def run_demo(options: dict[str, Any], speed: float) -> None:
    """`options` are keys of a station file."""
    with tempfile.TemporaryDirectory(prefix="postharvest-demo-", ignore_cleanup_errors=True) as folder:
        asyncio.run(_serve(options, speed, Path(folder)))
