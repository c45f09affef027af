from datetime import UTC, datetime

import pytest

pytestmark = pytest.mark.anyio
PATH = "barns/posted/readings"


def stamp(yard, seconds):
    return datetime.fromtimestamp(yard.barn.now() + seconds, UTC).isoformat()


async def test_a_reading_sent_twice_is_stored_once_even_across_a_restart(yard, database):
    await yard.start(database)
    by_id = {"id": 7, "values": {"dry_bulb": 38.2}}
    by_time = {"time": stamp(yard, -60), "values": {"dry_bulb": 38.0}}
    other_sensor = {"id": 7, "values": {"weight": 4100}}
    batch = await yard.http.post(f"/api/{PATH}", json=[by_id, by_time, by_id, other_sensor])
    assert [answer["stored"] for answer in batch.json()] == [True, True, False, True]
    await yard.restart()
    assert [(await yard.post(PATH, **body))[0]["stored"] for body in (by_id, by_time)] == [False, False]
    assert "other values" in (await yard.post(PATH, 409, id=7, values={"dry_bulb": 39}))["detail"]
    assert len(await yard.get(PATH)) == 3
    assert (await yard.get("barns/posted"))["readings"]["dry_bulb"]["value"] == 38.2


async def test_out_of_range_readings_are_kept_and_marked(yard, database):
    await yard.start(database)
    await yard.post("barns/posted/cure")
    await yard.send("posted", dry_bulb=38, wet_bulb=36)
    assert (await yard.send("posted", dry_bulb=85, wet_bulb=None))["marks"] == {
        "dry_bulb": "range",
        "wet_bulb": "missing",
    }
    body = b'{"id": "nan", "values": {"odour_1": NaN, "odour_2": 1e999, "dry_bulb": 1e300}}'
    await yard.http.post(f"/api/{PATH}", content=body, headers={"Content-Type": "application/json"})
    stored = await yard.get(PATH)
    assert stored[0]["marks"] == {"odour_1": "missing", "odour_2": "missing", "dry_bulb": "range"}
    assert stored[1]["values"] == {"dry_bulb": 85, "wet_bulb": None}
    assert yard.station.barns["posted"].good() == {}
    assert "out of range" in (await yard.http.get("/barns/posted")).text


async def test_late_and_future_readings_are_stored_but_are_not_the_present(yard):
    await yard.start()
    await yard.send("posted", dry_bulb=38)
    await yard.post(PATH, time=stamp(yard, -7200), values={"dry_bulb": 30})
    (future,) = await yard.post(PATH, time=stamp(yard, 7200), values={"dry_bulb": 50})
    assert future == {"stored": True, "marks": {"dry_bulb": "future"}}
    await yard.restart()
    assert yard.station.barns["posted"].good() == {"dry_bulb": 38}
    assert [row["values"]["dry_bulb"] for row in await yard.get(PATH)] == [50, 38, 30]


async def test_fahrenheit_and_derived_readings(yard):
    await yard.start("altitude_m = 1900")
    await yard.post("barns/shed/readings", id=1, unit="F", values={"dry_bulb": 86, "wet_bulb": 77})
    assert yard.station.barns["shed"].good() == {
        "dry_bulb": 30,
        "wet_bulb": 25,
        "humidity": pytest.approx(68.6, abs=0.2),
    }
    await yard.post("barns/posted/cure")
    await yard.send("posted", weight=4000)
    await yard.send("posted", weight=3400)
    assert yard.station.barns["posted"].good()["weight_loss"] == 15


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"values": {"dry_bulb": 38}}, "`id` or a `time`"),
        ({"id": 1, "values": {"dry_bulb": "warm"}}, "dry_bulb"),
        ({"id": 1, "values": {"dry_bulb": True}}, "dry_bulb"),
        ({"id": 1, "values": {"@stage": 3}}, "@stage"),
        ({"id": 1, "values": {}}, "values"),
        ({"id": "a\0", "values": {"dry_bulb": 38}}, "id"),
        ({"time": 12, "values": {"dry_bulb": 38}}, "clock is not set"),
        ({"id": 1, "unit": "K", "values": {"dry_bulb": 38}}, "unit"),
    ],
)
async def test_a_wrong_reading_is_refused_with_its_field_named(yard, body, named):
    await yard.start()
    assert named in (await yard.post(PATH, 422, **body))["detail"]
    assert await yard.get(PATH) == []


async def test_a_gap_is_stored_as_a_gap_and_the_last_reading_ages(yard):
    await yard.start()
    await yard.round()
    yard.bank.silent = True
    await yard.round(300)
    assert len(await yard.get("barns/a/readings")) == 1
    reading = (await yard.get())["readings"]["dry_bulb"]
    assert reading == {"value": 38, "age_seconds": 300, "stale": True, "mark": None}
