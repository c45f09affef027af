import asyncio
import base64
import os
import select
import threading
from contextlib import contextmanager

import httpx
import pytest
from pymodbus.constants import ExcCodes

from benchmarks.station_rig import EXAMPLE_MAP, Bank, gateways, web_server
from postharvest.errors import UnreadableError
from postharvest.files.settings import read_toml
from postharvest.station.devices.cameras import WatchedFolder, snapshot
from postharvest.station.devices.modbus import Controller, Link, NoAnswerError
from postharvest.station.devices.registers import RegisterMap
from postharvest.station.settings import Wire

pytestmark = pytest.mark.anyio
MAP = RegisterMap.model_validate(read_toml(EXAMPLE_MAP))


@contextmanager
def null_modem():
    """Two pseudo-terminals joined like the ends of a cable."""
    tty = pytest.importorskip("tty")
    (one, one_end), (other, other_end), stop = os.openpty(), os.openpty(), threading.Event()
    for end in (one_end, other_end):
        tty.setraw(end)

    def carry():
        while not stop.is_set():
            for source in select.select([one, other], [], [], 0.02)[0]:
                os.write(other if source == one else one, os.read(source, 512))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield os.ttyname(one_end), os.ttyname(other_end)
    finally:
        stop.set()
        thread.join()
        for descriptor in (one, other, one_end, other_end):
            os.close(descriptor)


async def test_rtu_reads_and_writes_two_controllers_on_one_line_with_a_third_dead(yard):
    banks = [Bank(2, 10), Bank(5, 1)]
    with null_modem() as (ours, theirs), gateways([banks[0].device(1), banks[1].device(2)], serial=theirs):
        wire = f"serial = '{ours}', map = '{EXAMPLE_MAP}', timeout_seconds = 0.5"
        more = "".join(
            f'[[barn]]\nid = "s{n}"\nmode = "approve"\ncontroller = {{ {wire}, device = {n} }}\n'
            for n in (3, 1, 2)
        )
        await yard.start("poll_seconds = 0.2", more=more, loops=True)
        async with asyncio.timeout(30):
            while not all(yard.station.barns[name].snapshot for name in ("s1", "s2")):
                await asyncio.sleep(0.05)
        assert [(await yard.post(f"barns/{name}/cure"))["cure"]["stage"] for name in ("s1", "s2")] == [2, 5]
        await yard.send("s1", yellow_share=90, weight_loss=30)
        await yard.post(f"barns/s1/advice/{(await yard.get('barns/s1'))['advice']['id']}/accept")
        assert (await yard.get("barns/s3"))["readings"] == {}
        await yard.stop()
    assert [bank.written for bank in banks] == [[(0x4A, 100)], []]


def test_the_example_map_decodes_signs_faults_and_the_table():
    bank = Bank(6, 2)
    bank.set(dry_lower=-3.5, fault=6)
    read = MAP.decode(dict(enumerate(bank.registers)))
    assert (read.values["dry_bulb"], read.values["wet_setpoint"], read.values["dry_bulb_lower"]) == (
        47,
        38,
        -3.5,
    )
    assert (read.faults, read.running, read.stage, read.hours, read.program) == (
        {"barn": 6},
        True,
        6,
        9.5,
        bank.table,
    )


def test_a_controller_that_counts_whole_fahrenheit_and_minutes():
    written = read_toml(EXAMPLE_MAP) | {"unit": "F", "faults": {"fan": {"address": 0x25, "bit": 2}}}
    written["program"] |= {"dry": {"address": 0x33}, "ramp": {"address": 0x47, "step": 2, "scale": 1 / 60}}
    registers = RegisterMap.model_validate(written)
    assert registers.encode(2, "dry", 37.7) == (0x34, 100)
    assert registers.encode(2, "ramp", 1.501) == (0x49, 91)
    assert registers.as_held(2, "dry", 37.7) == pytest.approx(37.778, abs=1e-3)
    assert [registers.decode(dict.fromkeys(range(0x70), code)).faults for code in (3, 7)] == [{}, {"fan": 4}]


async def test_a_controller_that_refuses_unused_addresses_is_read_in_pieces():
    class Strict(Bank):
        async def answer(self, code, first, address, count, held, values):
            if address <= 0x31 < address + count:
                return ExcCodes.ILLEGAL_ADDRESS
            return await super().answer(code, first, address, count, held, values)

    with gateways([Strict().device(1)]) as (address,):
        link = Link(Wire(address=address))
        assert (await Controller(link, 1, MAP).read()).values["dry_bulb"] == 38
        link.close()


async def test_a_silent_controller_does_not_hold_up_its_neighbour():
    silent = Bank()
    silent.silent = True
    with gateways([silent.device(1), Bank().device(2)]) as (address,):
        link = Link(Wire(address=address, timeout_seconds=30))
        waiting = asyncio.create_task(Controller(link, 1, MAP).read())
        await asyncio.sleep(0.05)
        assert (await Controller(link, 2, MAP).read()).stage == 2
        assert not waiting.done()
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)
        link.close()


async def test_a_gateway_that_takes_one_connection_still_serves_every_barn():
    with gateways([Bank().device(number) for number in range(1, 9)], max_connections=1) as (address,):
        link = Link(Wire(address=address))
        controllers = [Controller(link, number, MAP) for number in range(1, 9)]
        await controllers[0].poll()
        assert [read.stage for read in await asyncio.gather(*(one.poll() for one in controllers))] == [2] * 8
        link.close()


async def test_a_missing_serial_port_is_no_answer(tmp_path):
    with pytest.raises(NoAnswerError, match="cannot connect"):
        await Controller(Link(Wire(serial=str(tmp_path / "none"))), 1, MAP).read()


async def test_snapshots_with_basic_or_digest_logins_and_a_cap():
    def camera(path, headers, _):
        login = headers.get("Authorization", "")
        if path == "/digest" and not login.startswith('Digest username="me"'):
            return 401, b"", {"WWW-Authenticate": 'Digest realm="camera", nonce="1", qop="auth"'}
        if path == "/basic" and login != f"Basic {base64.b64encode(b'me:p@ss').decode()}":
            return 401, b""
        return 200, b"picture"

    with web_server(camera) as address:
        async with httpx.AsyncClient(trust_env=False) as client:
            for path in ("basic", "digest"):
                assert (
                    await snapshot(client, f"{address.replace('//', '//me:p%40ss@')}/{path}", 100)
                    == b"picture"
                )
            with pytest.raises(UnreadableError, match=r"^The camera answered HTTP 401\.$"):
                await snapshot(client, f"{address.replace('//', '//me:wrong@')}/basic", 100)
            with pytest.raises(UnreadableError, match="upload_mb"):
                await snapshot(client, address, 3)


def test_a_watched_folder_gives_each_photo_once_it_has_stopped_growing(tmp_path):
    def write(name, content, modified):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, (modified, modified))

    def take(folder):
        found = folder.look()
        for photo in found:
            folder.mark_taken(photo)
        return [photo.path.name for photo in found]

    for number, name in enumerate(("old.jpg", "newer.jpg", "day/last.JPG", "notes.txt", ".partial.jpg")):
        write(name, b"x", 1000 + number)
    folder = WatchedFolder(tmp_path, 0.0)
    assert [take(folder) for _ in range(3)] == [[], ["last.JPG"], []]
    write("old.jpg", b"half", 500)  # rewritten, by a camera whose clock went back
    assert take(folder) == []
    write("old.jpg", b"half and half", 501)
    assert [take(folder) for _ in range(3)] == [[], ["old.jpg"], []]
    restarted = WatchedFolder(tmp_path, 1000.5)
    assert [take(restarted) for _ in range(2)] == [[], ["newer.jpg", "last.JPG"]]
