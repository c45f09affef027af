"""Modbus TCP and RTU. A controller that does not answer must not hold up its neighbours."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from pymodbus import FramerType, ModbusException
from pymodbus.client import AsyncModbusSerialClient, AsyncModbusTcpClient, ModbusBaseClient
from pymodbus.constants import ExcCodes

from postharvest.station.devices.registers import RegisterMap, Setting, Snapshot
from postharvest.station.settings import Wire

Request = Callable[[ModbusBaseClient], Awaitable[Any]]
REFUSED_LANE_RESTS_SECONDS = 600.0


class NoAnswerError(Exception):
    """The device was silent, or refused the request."""

    def __init__(self, problem: str, code: int = 0) -> None:
        super().__init__(problem)
        self.code = code


def _is_open(client: ModbusBaseClient) -> bool:
    """`connected` stays true for a connection that the other side dropped the moment it was made."""
    return client.ctx.transport is not None and not client.ctx.transport.is_closing()


class Link:
    """A serial line, or a TCP address, shared by every device behind it.

    Over TCP a further connection is opened only while all the open ones are busy.
    """

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._lanes = 1 if wire.serial or wire.framing == "rtu" else wire.connections
        self._free_lanes = asyncio.Semaphore(self._lanes)
        self._idle: list[ModbusBaseClient] = []
        self._busy: set[ModbusBaseClient] = set()
        self._calling_the_silent = asyncio.Lock()

    def _new_client(self) -> ModbusBaseClient:
        wire = self._wire
        shared: dict[str, Any] = {"timeout": wire.timeout_seconds, "retries": 0, "reconnect_delay": 0}
        if wire.serial:
            return AsyncModbusSerialClient(
                wire.serial, baudrate=wire.baud, parity=wire.parity, stopbits=wire.stop_bits, **shared
            )
        host, port = wire.host_and_port
        framer = FramerType.RTU if wire.framing == "rtu" else FramerType.SOCKET
        return AsyncModbusTcpClient(host, port=port, framer=framer, **shared)

    async def _exchange(self, request: Request) -> Any:
        """Returns None if the device would not take one more connection than it has."""
        await self._free_lanes.acquire()
        client, rest = self._idle.pop() if self._idle else self._new_client(), 0.0
        is_new = not _is_open(client)
        self._busy.add(client)
        try:
            if is_new and not await client.connect():
                raise OSError(f"cannot connect to {self._wire.place}")
            return await request(client)
        except (ModbusException, OSError) as error:
            if (
                is_new
                and not _is_open(client)
                and any(_is_open(other) for other in (*self._busy, *self._idle))
            ):
                rest = REFUSED_LANE_RESTS_SECONDS
                return None
            raise NoAnswerError(str(error) if isinstance(error, OSError) else "no answer") from error
        finally:
            self._busy.remove(client)
            if _is_open(client):
                self._idle.append(client)
            else:
                client.close()
            if rest:
                asyncio.get_running_loop().call_later(rest, self._free_lanes.release)
            else:
                self._free_lanes.release()

    async def ask(self, request: Request) -> Any:
        while (answer := await self._exchange(request)) is None:
            pass
        if answer.isError():
            raise NoAnswerError(
                f"refused with Modbus exception {answer.exception_code}", answer.exception_code
            )
        return answer

    @contextlib.asynccontextmanager
    async def turn_of_the_silent(self) -> AsyncIterator[None]:
        """Devices that have fallen silent are tried one at a time; on a single line, only now and then."""
        await self._calling_the_silent.acquire()
        rest = 3 * self._wire.timeout_seconds if self._lanes == 1 else 0.0
        try:
            yield
            rest = 0.0
        finally:
            asyncio.get_running_loop().call_later(rest, self._calling_the_silent.release)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class Links(dict[str, Link]):
    def to(self, wire: Wire) -> Link:
        if wire.place not in self:
            self[wire.place] = Link(wire)
        return self[wire.place]


class Controller:
    def __init__(self, link: Link, device: int, registers: RegisterMap) -> None:
        self.map = registers
        self._link, self._device = link, device
        self._spans = registers.spans(across_gaps=True)
        self._answered = self._silent = False

    def turn(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self._link.turn_of_the_silent() if self._silent else contextlib.nullcontext()

    async def poll(self) -> Snapshot:
        """Read it as part of the round. One lost packet costs no reading."""
        had_answered = self._answered
        try:
            return await self.read()
        except NoAnswerError:
            if not had_answered:
                raise
        return await self.read()

    async def read(self) -> Snapshot:
        try:
            registers = await self._read_spans()
        except NoAnswerError as error:
            exact = self.map.spans(across_gaps=False)
            if error.code in (ExcCodes.ILLEGAL_ADDRESS, ExcCodes.ILLEGAL_VALUE) and self._spans != exact:
                self._spans = exact
                return await self.read()
            self._answered, self._silent = False, True
            raise
        self._answered, self._silent = True, False
        return self.map.decode(registers)

    async def _read_spans(self) -> dict[int, int]:
        registers: dict[int, int] = {}
        for span in self._spans:

            def request(client: ModbusBaseClient, span: range = span) -> Awaitable[Any]:
                read = (
                    client.read_input_registers
                    if self.map.table == "input"
                    else client.read_holding_registers
                )
                return read(span.start, count=len(span), device_id=self._device)

            answer = await self._link.ask(request)
            if len(answer.registers) != len(span):
                raise NoAnswerError(f"sent {len(answer.registers)} registers for {len(span)}")
            registers.update(zip(span, answer.registers, strict=True))
        return registers

    async def write(self, stage: int, setting: Setting, value: float) -> None:
        address, raw = self.map.encode(stage, setting, value)
        await self._link.ask(lambda client: client.write_register(address, raw, device_id=self._device))


async def set_coil(link: Link, device: int, address: int, on: bool) -> None:
    """Bring a coil to a state, writing only if it differs, and read it back."""

    async def is_on() -> bool:
        return bool((await link.ask(lambda client: client.read_coils(address, device_id=device))).bits[0])

    if await is_on() != on:
        await link.ask(lambda client: client.write_coil(address, on, device_id=device))
        if await is_on() != on:
            raise NoAnswerError("the coil did not change")
