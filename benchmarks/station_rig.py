"""Stand-in controllers, cameras and webhooks on loopback, and a station in a process that can be killed.

The station's benchmarks and its tests share them.
"""

import asyncio
import io
import logging
import multiprocessing
import socket
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from PIL import Image
from pymodbus.exceptions import NoSuchIdException
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from postharvest.curing.schedule import Step
from postharvest.curing.schedule_file import read_schedule
from postharvest.simulation.frames import draw_frame
from postharvest.station.clock import Clock
from postharvest.station.credentials import Holder, issue
from postharvest.station.serving import run
from postharvest.station.settings import EXAMPLES, read_settings
from postharvest.station.station import open_records

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
EXAMPLE_MAP = EXAMPLES / "heat-pump.toml"
# Written out, and not read from the example map, so that a slip in that file is caught.
ADDRESSES = {
    "fault": 0x25,
    "running": 0x28,
    "stage": 0x5F,
    "minutes": 0x60,
    "dry": 0x29,
    "wet": 0x2A,
    "dry_lower": 0x2C,
    "wet_lower": 0x2D,
    "dry_set": 0x2F,
    "wet_set": 0x30,
}
_WHOLE = ("fault", "running", "stage", "minutes")


class Bank:
    """The registers of one controller, running the example schedule. Nothing in it moves by itself."""

    def __init__(self, stage=2, held=10.0):
        self.registers, self.written, self.reads = [0] * 0x70, [], 0
        self.silent = self.deaf = False
        self.write_seconds = 0.0
        self.table = read_schedule().program
        self.set(running=1)
        self.go_to(stage, held)

    @staticmethod
    def _places(index):
        return 0x33 + index, 0x3D + index, 0x47 + 2 * index, 0x48 + 2 * index

    @property
    def table(self):
        return tuple(
            Step(*(self.registers[place] / 10 for place in self._places(index))) for index in range(10)
        )

    @table.setter
    def table(self, program):
        for index, step in enumerate(program):
            for place, value in zip(self._places(index), step, strict=True):
                self.registers[place] = round(10 * value)

    def edit(self, stage, **values):
        self.table = [step._replace(**values) if n == stage else step for n, step in enumerate(self.table, 1)]

    def set(self, **values):
        for name, value in values.items():
            self.registers[ADDRESSES[name]] = round(value * (1 if name in _WHOLE else 10)) & 0xFFFF

    def go_to(self, stage, held):
        """Stand so many hours into a stage's hold, with every bulb on its set-point."""
        dry, wet, ramp, _ = self.table[stage - 1]
        self.set(stage=stage, minutes=60 * (ramp + held), dry_set=dry, wet_set=wet)
        self.set(dry=dry, wet=wet, dry_lower=dry, wet_lower=wet)

    async def answer(self, code, first, address, count, held, values):
        if self.silent:
            raise NoSuchIdException("silent")
        if values and not self.deaf:
            self.written.append((address, values[0]))
            self.registers[address] = values[0]
            await asyncio.sleep(self.write_seconds)
        self.reads += not values
        held[: len(self.registers)] = self.registers

    def device(self, number):
        return SimDevice(number, SimData(0, count=0x70, datatype=DataType.REGISTERS), action=self.answer)


@contextmanager
def gateways(*buses, serial=None, **options):
    """A Modbus server for each list of devices, in a thread of their own. Yields their addresses."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start(devices):
        kind = (
            partial(ModbusSerialServer, port=serial)
            if serial
            else partial(ModbusTcpServer, address=("127.0.0.1", 0))
        )
        server = kind(devices, ignore_missing_devices=True, **options)
        await server.serve_forever(background=True)
        return server

    servers = [asyncio.run_coroutine_threadsafe(start(devices), loop).result() for devices in buses]
    try:
        yield [serial or "{}:{}".format(*server.transport.sockets[0].getsockname()) for server in servers]
    finally:
        for server in servers:
            asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def web_server(answer):
    """`answer(path, headers, body)` gives a status, a body and perhaps headers. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, content, *headers = answer(self.path, self.headers, body)
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **(headers[0] if headers else {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def jpeg(rgb):
    content = io.BytesIO()
    Image.fromarray(rgb).save(content, "JPEG", quality=88)
    return content.getvalue()


def frame(yellow=0.5, dryness=0.1, **options):
    return jpeg(draw_frame(yellow, dryness, **options))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def barn_entry(name, address, device=1, more="", controller=""):
    wire = f"address = '{address}', device = {device}, map = '{EXAMPLE_MAP}'{controller}"
    return f'[[barn]]\nid = "{name}"\ncontroller = {{ {wire} }}\n{more}\n'


def _serve(path, clock_shift):
    sys.stdout = io.StringIO()
    run(read_settings(path), str(path), Clock(wall=lambda: time.time() + clock_shift.value))


class StationProcess:
    """`postharvest serve` on a station file. `clock_shift.value` moves its clock, and no other."""

    def __init__(self, folder, text, start_method="forkserver"):
        self.path, port = folder / "station.toml", free_port()
        self.path.write_text(f"port = {port}\n{text}", encoding="utf-8")
        self.settings = read_settings(self.path)
        self.engine = open_records(self.settings)
        with self.engine.connect() as connection:
            self.key = issue(connection, Holder(f"tester {time.time()}", "operator"))
        self.engine.dispose()
        self.address = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(
            base_url=self.address,
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=30,
            trust_env=False,
        )
        # By default it is forked from a process that has done the imports, so that it starts at once.
        self._context = multiprocessing.get_context("spawn" if sys.platform == "win32" else start_method)
        if self._context.get_start_method() == "forkserver":
            self._context.set_forkserver_preload([__name__])
        self.clock_shift, self.process = self._context.Value("d", 0.0, lock=False), None

    def start(self, wait=True):
        self.process = self._context.Process(target=_serve, args=(self.path, self.clock_shift))
        self.process.start()
        if wait:
            until(self._answers, 120)

    def _answers(self):
        assert self.process.is_alive(), "the station did not start"
        try:
            return self.http.get("/healthz").status_code
        except httpx.TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.join()

    def get(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(f"/api/{path}", json=body).raise_for_status()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.engine.dispose()
        if self.process:
            self.kill()


def until(condition, seconds=30.0):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.03)
    return result
