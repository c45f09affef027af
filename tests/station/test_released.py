"""The records of a released station (simulated barns) must always open whole. Never remake them.

`answers.json` is what its API said of them. It stopped between sending a write and reading it back.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

pytestmark = pytest.mark.anyio
RELEASED = Path(__file__).parents[1] / "released"
RECORDS = RELEASED / "station-0001"
STOPPED_AT = 1751490135.0  # by its machine's clock


def holds(today, recorded):
    """Whether all that was recorded is still there. A later release may add fields."""
    if isinstance(recorded, dict):
        return all(
            datetime.fromisoformat(today[key]) == datetime.fromisoformat(value)
            if value and key in ("time", "started", "ended", "raised")
            else holds(today[key], value)
            for key, value in recorded.items()
        )
    if isinstance(recorded, list):
        return len(today) == len(recorded) and all(map(holds, today, recorded))
    return today == pytest.approx(recorded, abs=0.01)


async def test_a_released_database_opens_whole_and_its_cure_goes_on(yard, database, cli):
    saved = yard.folder / ("backup" if database else "station-data")
    shutil.copytree(RECORDS / "frames", saved / "frames")
    with closing(sqlite3.connect(saved / "station.db")) as connection:
        connection.executescript((RECORDS / "station.sql").read_text(encoding="utf-8"))
    yard.write(f"{database}[models]\nstage = '{RELEASED / 'format-1' / 'stage.phm'}'", mode="approve")
    if database:
        assert cli("station", "restore", yard.path, saved)[0] == 0
    yard.epoch, yard.key = STOPPED_AT + 1, "test-operator"
    await yard.restart()

    for path, recorded in json.loads((RECORDS / "answers.json").read_text(encoding="utf-8")).items():
        today = await yard.get(path)
        if path == "alarms":
            today, recorded = (
                sorted((alarm for group in groups for alarm in group), key=lambda alarm: alarm["id"])
                for groups in (today, recorded)
            )
        elif path.endswith("log"):  # a cure and its first stage begin at one moment, in either order
            today, recorded = (sorted(log, key=lambda line: line["kind"]) for log in (today, recorded))
        assert holds([row for row in today if row.get("kind") != "outage"], recorded), path
    barn, shed = await yard.get(), await yard.get("barns/shed")
    assert (barn["mode"], barn["cure"]["name"], barn["cure"]["leaf_stage"]) == ("approve", "Upper leaf", "4")
    assert (barn["cure"]["hours"], shed["cure"]["hours"]) == pytest.approx((40.04, 9.04), abs=0.01)
    viewer, scale = await yard.client("test-viewer"), await yard.client("test-device")
    pages = ["/", "/barns/a", "/barns/shed", "/alarms", f"/api/barns/a/frames/{barn['frame']['id']}.jpg"]
    for path in (*pages, *(f"/cures/{cure['id']}" for cure in await yard.get("cures"))):
        assert (await viewer.get(path)).status_code == 200, path
    assert cli("station", "export", yard.path, "-o", yard.folder / "sheets")[0] == 0
    assert len(list((yard.folder / "sheets").rglob("*.jpg"))) == 1

    # The write had arrived. It is read back, not sent again and not taken for a hand's.
    yard.bank.edit(2, hold_hours=10.1)
    yard.bank.edit(3, hold_hours=5)
    yard.bank.edit(9, hold_hours=5)
    yard.bank.go_to(4, 1)
    await yard.round()
    assert [write["status"] for write in await yard.get("barns/a/writes")] == ["confirmed"] * 2
    assert (yard.bank.written, yard.barn.state.cure.by_hand) == ([], [9])
    await scale.post("/api/barns/a/readings", json={"id": "later", "values": {"weight": 2600}})
    assert yard.barn.good()["weight_loss"] == 35
    # The tracker still holds the operator's correction, against a frame of green leaf.
    green = (RELEASED / "format-1" / "stage-20250702_080000.jpg").read_bytes()
    assert (await scale.post("/api/barns/a/frames", content=green)).json()["stage"] == "4"
    await yard.post("barns/a/cure/end", outcome="finished")
    yard.bank.set(running=0)
    await yard.round()
    await yard.post(f"barns/a/advice/{(await yard.get())['advice']['id']}/accept")
    assert [step.hold_hours for step in yard.bank.table] == [6, 18, 8, 10, 5, 9, 5, 10, 5, 18]
