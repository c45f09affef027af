import asyncio
import json

import httpx
import pytest
from pymodbus.client import ModbusTcpClient
from pymodbus.simulator import DataType, SimData, SimDevice

from benchmarks.station_rig import gateways, web_server
from postharvest.station.devices import webhook

pytestmark = pytest.mark.anyio


async def soon(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.02)


async def test_a_steady_hold_raises_nothing(yard):
    await yard.start()
    yard.bank.go_to(2, 1)
    await yard.begin()
    for _ in range(12):
        await yard.round(3600)
    assert await yard.alarms() == set()


@pytest.mark.parametrize(
    ("registers", "kinds"),
    [
        ({"dry": 41}, {"dry_high"}),
        ({"dry": 44}, {"dry_high", "over_limit"}),
        ({"dry": 35.5, "wet": 33.5}, {"dry_low", "wet_low"}),
        ({"wet": 38}, {"dry_wick"}),
        ({"dry": 39.9, "wet": 38.5}, {"wet_high"}),
        ({"dry": 85}, {"sensor_fault"}),
        ({"dry_set": 41, "dry_lower": 41}, {"sensor_fault"}),
        ({"fault": 4}, {"controller_fault"}),
        ({"running": 0}, {"controller_off"}),
        ({"minutes": 24 * 60}, {"hold_overrun"}),
    ],
)
async def test_each_fault_raises_its_alarm_which_clears_with_it(yard, registers, kinds):
    await yard.start()
    await yard.begin()
    yard.bank.set(**registers)
    for _ in range(4):
        await yard.round(700)
    assert await yard.alarms() == kinds
    yard.bank.go_to(2, 11)
    yard.bank.set(fault=0, running=1)
    await yard.round(700)
    assert await yard.alarms() == set()


async def test_a_controller_that_repeats_itself_or_starts_over_is_noticed(yard):
    await yard.start()
    await yard.begin()
    await yard.round(1000, ticking=False)
    assert await yard.alarms() == {"controller_frozen"}
    yard.bank.go_to(1, 1)
    await yard.round(100)
    assert await yard.alarms() == {"stage_went_back"}


async def test_silence_is_an_alarm_and_does_not_clear_an_earlier_fault(yard):
    await yard.start()
    yard.bank.set(fault=1)
    await yard.begin()
    yard.bank.silent = True
    await yard.round(100)
    assert await yard.alarms() == {"link_lost", "controller_fault"}


async def test_an_idle_barn_may_be_cold_or_switched_off_but_not_in_fault_or_never_heard_from(yard):
    await yard.start()
    yard.bank.silent = True
    await yard.round(100)
    assert await yard.alarms() == {"link_lost"}
    yard.bank.silent = False
    yard.bank.set(running=0, fault=1, dry=20, wet=18)
    await yard.round(3600)
    assert await yard.alarms() == {"controller_fault"}
    yard.bank.set(fault=0)
    await yard.round(3600)
    yard.bank.silent = True
    await yard.round(3600)
    assert await yard.alarms() == set()


async def test_air_bands_follow_the_period(yard):
    await yard.start("[alarms]\nwait_minutes = 0")
    await yard.post("barns/shed/cure")
    await yard.send("shed", dry_bulb=30, humidity=75)
    await yard.round()
    assert await yard.alarms() == {"air_temperature", "air_humidity"}
    await yard.post("barns/shed/stage", stage=3)
    await yard.round(70)
    assert await yard.alarms() == set()


async def test_an_acknowledged_alarm_stays_so_across_a_restart_and_the_worst_barn_is_first(yard, database):
    await yard.start(database)
    await yard.post("barns/shed/cure")
    await yard.round(700)
    ((alarm,),) = await yard.get("alarms")
    assert [barn["id"] for barn in await yard.get("barns")] == ["shed", "a", "posted"]
    await yard.post("alarms/acknowledge", ids=[alarm["id"]])
    await yard.restart()
    for _ in range(4):
        await yard.round(200)
    ((same,), (outage,)) = await yard.get("alarms")
    assert (same["id"], same["acknowledged_by"], outage["kind"]) == (alarm["id"], "Li", "outage")


async def test_one_power_cut_is_one_message_which_is_retried_even_after_a_restart(yard, monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_RETRY_SECONDS", 0.01)
    received, status = [], [500]

    def answer(path, headers, body):
        received.append((status[0], json.loads(body)))
        return status[0], b""

    def taken():
        return [body for code, body in received if code == 200 and body["kind"] == "link_lost"]

    async def deliver():
        async with httpx.AsyncClient(trust_env=False) as client:
            await webhook.Webhook(yard.station.site, yard.station.book, yard.station.barns, client).deliver(
                address
            )

    with web_server(answer) as address:
        more = "".join(f'[[barn]]\nid = "{number}"\n' for number in range(30))
        await yard.start(f"[alarms]\nwebhook = '{address}'\ngroup_seconds = 0", more=more)
        for number in range(30):
            await yard.post(f"barns/{number}/cure")
        await yard.round(700)
        sending = asyncio.create_task(deliver())
        await soon(lambda: asyncio.sleep(0, len(received) >= 3))
        sending.cancel()
        await yard.restart()
        status[0] = 200
        await deliver()
        assert [(body["event"], len(body["alarms"])) for body in taken()] == [("raised", 30)]
        await yard.send("7", dry_bulb=25, wet_bulb=24)
        await yard.round(599)
        await yard.round(65)
        await yard.send("7", dry_bulb=25, wet_bulb=24)
        await yard.round(65)
        await deliver()
    assert [body["text"] for body in taken()[1:]] == ["Cleared. No readings: 7"]


async def test_the_siren_sounds_until_the_alarm_is_acknowledged(yard):
    relay = SimDevice(
        9,
        tuple(
            [SimData(0, count=16, values=False, datatype=DataType.BITS)] if bits else []
            for bits in (1, 0, 0, 0)
        ),
    )
    with (
        gateways([relay]) as (address,),
        ModbusTcpClient("127.0.0.1", port=int(address.split(":")[1])) as onlooker,
    ):

        def coil_is(state):
            return lambda: asyncio.sleep(0, onlooker.read_coils(3, device_id=9).bits[0] == state)

        await yard.start(
            f"poll_seconds = 0.05\n[alarms]\nsiren = {{ address = '{address}', device = 9, coil = 3 }}",
            loops=True,
        )
        assert await coil_is(False)()
        yard.bank.set(fault=1)
        await soon(coil_is(True))
        await yard.post("alarms/acknowledge", ids=[(await yard.get("alarms"))[0][0]["id"]])
        await soon(coil_is(False))
        await yard.stop()
    assert yard.bank.written == []


async def test_trouble_with_one_barn_blinds_no_other(yard, monkeypatch):
    await yard.start()
    await yard.begin()
    await yard.post("barns/shed/cure")
    monkeypatch.setattr(yard.barn, "position", lambda: 1 / 0)
    yard.elapsed += 700
    yard.barn.heard_at = yard.barn.now()
    await yard.station.look()
    assert [alarm.kind for alarm in yard.station.book.of("shed")] == ["link_lost"]
    assert (await yard.http.get("/healthz")).json() == {"status": "stalled"}


async def test_a_spare_probe_that_was_taken_away_is_not_missed_in_the_next_cure(yard):
    await yard.start()
    await yard.send("posted", dry_bulb=25, wet_bulb=24, dry_bulb_lower=25)
    yard.elapsed += 86400
    await yard.post("barns/posted/cure")
    await yard.send("posted", dry_bulb=25)
    await yard.round()
    assert [alarm.part for alarm in yard.station.book.of("posted")] == ["wet_bulb"]


async def test_a_controller_that_shows_no_table_may_be_switched_on_after_the_cure_is_started(yard):
    (yard.folder / "map.toml").write_text(
        "running = { address = 0x28 }\n[readings]\ndry_bulb = { address = 0x29, scale = 0.1 }",
        encoding="utf-8",
    )
    wire = f"controller = {{ address = '{yard.address}', map = 'map.toml' }}"
    yard.path.write_text(f"reserve_mb = 0\n[[barn]]\nid = 'a'\n{wire}", encoding="utf-8")
    yard.bank.set(running=0)
    await yard.restart()
    await yard.begin()
    await yard.round(600)
    assert await yard.alarms() == set()
    await yard.round(1300)
    assert await yard.alarms() == {"controller_off"}


@pytest.mark.parametrize("name", ["wetbulb", "Wet-Bulb", "wet"])
async def test_a_posted_bulb_under_a_misspelt_name_does_not_go_unwatched_in_silence(yard, name):
    await yard.start()
    await yard.post("barns/posted/cure")
    await yard.send("posted", dry_bulb=25, dry_bulb_2=25, odour_1=3, **{name: 24})
    for seconds in (10, 30, 40):
        await yard.round(seconds)
    (alarm,) = (await yard.get("barns/posted"))["alarms"]
    assert alarm["message"].endswith(f"{name}, which is stored but not watched. Should it be wet_bulb?")
