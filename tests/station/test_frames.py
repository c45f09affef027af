import asyncio
import io

import pytest
from PIL import Image

from benchmarks.station_rig import frame, web_server
from postharvest.station.frames import remove_old_frames

pytestmark = pytest.mark.anyio
DAY = 86400


async def send(yard, content, barn="a", **query):
    return await yard.http.post(f"/api/barns/{barn}/frames", content=content, params=query)


def files(yard):
    return sorted(path for path in (yard.station.settings.data / "frames").rglob("*") if path.is_file())


async def test_a_frame_is_stored_once_unchanged_and_gives_the_yellow_share(yard, database):
    await yard.start(database)
    await yard.begin()
    picture = frame(0.7)
    first = (await send(yard, picture)).json()
    again = (await yard.http.post("/api/barns/a/frames", files={"photo": picture})).json()
    assert (first["stored"], again["stored"], again["id"]) == (True, False, first["id"])
    assert [path.read_bytes() for path in files(yard)] == [picture]
    assert yard.barn.good()["yellow_share"] == pytest.approx(70, abs=6)
    shown = await yard.http.get(f"/api/barns/a/frames/{first['id']}.jpg")
    assert Image.open(io.BytesIO(shown.content)).size == (320, 240)


async def test_bad_frames_are_not_read_and_an_instrument_outranks_the_camera(yard):
    await yard.start()
    await yard.begin()
    assert (await send(yard, frame(1.0, light=0.04))).json()["flags"] == ["dark"]
    for broken in (b"", b"<svg onload=alert(1)>", frame()[:2000]):
        assert (await send(yard, broken)).status_code == 422
    assert (await send(yard, frame(), time="2199-01-01T00:00:00Z")).status_code == 422
    assert "yellow_share" not in yard.barn.good()
    await yard.send(yellow_share=10)
    await send(yard, frame(0.9))
    assert (yard.barn.good()["yellow_share"], len(files(yard))) == (10, 2)


async def test_a_camera_that_repeats_one_picture_counts_as_silent(yard):
    await yard.start()
    await yard.begin()
    for _ in range(4):
        await send(yard, frame())
        await yard.round(2400)
    assert "camera_silent" in await yard.alarms()


async def test_the_last_of_the_disk_is_kept_for_readings(yard):
    await yard.start()
    yard.path.write_text(
        yard.path.read_text(encoding="utf-8").replace("reserve_mb = 0", "reserve_mb = 1e12"), encoding="utf-8"
    )
    await yard.restart()
    await yard.round()
    assert (await send(yard, frame())).status_code == 503
    assert (await yard.send(weight=1))["stored"]
    assert await yard.alarms() == {"disk_low"}


async def test_frames_arrive_from_a_snapshot_address_and_from_a_folder(yard):
    (yard.folder / "camera").mkdir()
    with web_server(lambda *_: (200, frame())) as address:
        more = "[[barn]]\nid = 'f'\ncamera = { folder = 'camera' }"
        await yard.start(
            "poll_seconds = 0.05", barn=f"camera = {{ url = '{address}' }}", more=more, loops=True
        )
        await asyncio.sleep(0.5)
        (yard.folder / "camera" / "一.jpg").write_bytes(frame(0.2))
        async with asyncio.timeout(30):
            while not all(yard.station.barns[name].state.frame for name in "af"):
                await asyncio.sleep(0.05)
        await yard.stop()
    assert len(files(yard)) == 2
    assert (yard.folder / "camera" / "一.jpg").exists()


async def test_only_a_retention_rule_removes_frames_and_never_those_of_an_open_cure(yard):
    await yard.start()
    for seed in range(5):
        if seed == 2:
            await yard.post("barns/posted/cure")
        await send(yard, frame(seed=seed), "posted")
        yard.elapsed += 10 * DAY
    await yard.restart(loops=True)
    await asyncio.sleep(0.3)
    assert len(files(yard)) == 5
    await yard.start("keep_frames_days = 5", loops=True)
    async with asyncio.timeout(30):
        while len(files(yard)) > 3:
            await asyncio.sleep(0.05)
    await asyncio.sleep(0.2)
    assert len(files(yard)) == 3


async def test_a_machine_that_boots_years_ahead_removes_nothing(yard):
    await yard.start()
    for seed in range(3):
        await send(yard, frame(seed=seed))
    await yard.stop()
    yard.wall_shift = 3000 * DAY
    await yard.restart()
    await remove_old_frames(yard.barn, yard.station.clock.running_since(30 * DAY))
    assert len(files(yard)) == 3
    yard.elapsed += 31 * DAY
    await remove_old_frames(yard.barn, yard.station.clock.running_since(30 * DAY))
    assert len(files(yard)) == 1
