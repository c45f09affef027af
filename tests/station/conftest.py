import os
import secrets
import time
from contextlib import AsyncExitStack

import httpx
import pytest
from sqlalchemy import create_engine, make_url

from benchmarks.station_rig import Bank, barn_entry, gateways
from postharvest.station import control
from postharvest.station.clock import Clock
from postharvest.station.credentials import Holder, issue
from postharvest.station.settings import read_settings
from postharvest.station.station import Station
from postharvest.station.web.app import build_app


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def new_postgres():
    """Makes empty PostgreSQL databases, and drops them afterwards."""
    if not (address := os.environ.get("POSTHARVEST_TEST_POSTGRES")):
        pytest.skip("POSTHARVEST_TEST_POSTGRES is not set")
    url, made = make_url(address), []
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:

        def make():
            made.append(f"test_{secrets.token_hex(4)}")
            connection.exec_driver_sql(f"CREATE DATABASE {made[-1]}")
            return url.set(database=made[-1]).render_as_string(hide_password=False)

        make.admin = connection
        yield make
        for name in made:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The line of a station file that picks each database in turn."""
    return "" if request.param == "sqlite" else f"database = '{request.getfixturevalue('new_postgres')()}'\n"


class Yard:
    """A station in this process, whose clock and rounds move only when a test says so.

    Barn "a" has a controller; "posted" is a flue barn without one, and "shed" is for air-curing.
    """

    def __init__(self, folder, bank, address):
        self.folder, self.bank, self.address = folder, bank, address
        self.path = folder / "station.toml"
        self.elapsed, self.wall_shift, self.epoch = 0.0, 0.0, time.time()
        self.key, self._stack, self._sent = None, AsyncExitStack(), 0

    def write(self, top="", *, mode="watch", barn="", more=""):
        entry = barn_entry(
            "a", self.address, more=f'mode = "{mode}"\n{barn}', controller=", timeout_seconds = 0.5"
        )
        others = '[[barn]]\nid = "posted"\n[[barn]]\nid = "shed"\nkind = "air"\n'
        self.path.write_text(f"reserve_mb = 0\n{top}\n{entry}{others}{more}", encoding="utf-8")

    async def start(self, top="", *, loops=False, **barns):
        self.write(top, **barns)
        await self.restart(loops=loops)
        return self

    async def restart(self, *, loops=False):
        await self.stop()
        clock = Clock(lambda: self.epoch + self.elapsed + self.wall_shift, self._steady)
        self.station = Station(read_settings(self.path), clock)
        self.barn = self.station.barns["a"]
        await self._stack.enter_async_context(self.station.running(loops=loops))
        self.key = self.key or await self.issue("Li", "operator")
        self.http = await self.client(self.key)

    def _steady(self):
        self.elapsed += 1e-6  # no two moments are the same
        return self.elapsed

    async def stop(self):
        await self._stack.aclose()

    async def issue(self, name, role, barn=None):
        return await self.station.store.read(issue, Holder(name, role, barn))

    async def client(self, key=None):
        transport = httpx.ASGITransport(build_app(self.station))
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.AsyncClient(transport=transport, base_url="http://station", headers=headers)
        return await self._stack.enter_async_context(client)

    async def round(self, seconds=10.0, *, ticking=True):
        """Let time pass, in the controller too, then read it and look at the alarms."""
        before, self.elapsed = self.elapsed, self.elapsed + seconds
        self.bank.registers[0x60] += int(self.elapsed // 60 - before // 60) * ticking
        await control.poll(self.barn, self.station.book.notice)
        await self.station.look()

    async def get(self, path="barns/a", **query):
        await self.station.store.settle()
        return (await self.http.get(f"/api/{path}", params=query)).raise_for_status().json()

    async def post(self, path, status=200, **body):
        answer = await self.http.post(f"/api/{path}", json=body)
        assert answer.status_code in ((200, 204) if status == 200 else (status,)), answer.text
        return answer.json() if answer.content else None

    async def send(self, barn="a", **values):
        self._sent += 1
        return (await self.post(f"barns/{barn}/readings", id=self._sent, values=values))[0]

    async def begin(self, **signs):
        """Open a cure in barn "a"; returns the advice."""
        await self.round()
        await self.post("barns/a/cure")
        if signs:
            await self.send(**signs)
        return (await self.get())["advice"]

    async def alarms(self):
        return {group[0]["kind"] for group in await self.get("alarms")}


@pytest.fixture
async def yard(tmp_path):
    bank = Bank()
    with gateways([bank.device(1)]) as (address,):
        made = Yard(tmp_path, bank, address)
        yield made
        await made.stop()
