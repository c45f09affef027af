import asyncio
import contextlib
import shutil
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from benchmarks.station_failures import trial
from benchmarks.station_rig import frame
from postharvest.errors import InputError
from postharvest.station.settings import read_settings
from postharvest.station.station import only_station, stop
from postharvest.station.storage import tables
from postharvest.station.storage.store import Row, StorageError

pytestmark = pytest.mark.anyio


async def test_the_migrations_build_the_tables_that_the_code_uses(yard, database):
    await yard.start(database)
    with yard.station.store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


@pytest.mark.parametrize("fault", [{"time": None}, {"key": "\ud800"}])
async def test_one_bad_row_does_not_cost_the_others(yard, database, fault):
    await yard.start(database)
    store = yard.station.store
    good = {"barn": "a", "time": 2e9, "key": "", "data": {"dry_bulb": 1}, "marks": None}
    answers = await asyncio.gather(
        *(store.commit(Row(tables.readings, row)) for row in (good | fault, good)), return_exceptions=True
    )
    assert (type(answers[0]), answers[1], store.failure) == (StorageError, [True], "")


@pytest.mark.parametrize("into_postgres", [False, True])
async def test_a_backup_made_while_running_restores_onto_either_database(
    yard, database, into_postgres, cli, request
):
    target = f"database = '{request.getfixturevalue('new_postgres')()}'" if into_postgres else ""
    await yard.start(database)
    await yard.begin(weight_loss=12)
    picture = (await yard.http.post("/api/barns/a/frames", content=frame())).json()["id"]
    before, backup = [await yard.get(path) for path in ("barns/a/readings", "cures")], yard.folder / "backup"
    assert cli("station", "backup", yard.path, "-o", backup)[:2] == (
        0,
        f"Backed up the database and 1 new files to {backup}\n",
    )
    assert "0 new files" in cli("station", "backup", yard.path, "-o", backup)[1]
    assert "holds other files" in cli("station", "backup", yard.path, "-o", yard.folder)[2]
    await yard.stop()
    assert "never overwrites" in cli("station", "restore", yard.path, backup)[2]
    text = yard.path.read_text(encoding="utf-8").replace(database, "")
    yard.path.write_text(f"data = 'elsewhere'\n{target}\n{text}", encoding="utf-8")
    saved = (backup / "station.db").read_bytes()
    assert cli("station", "restore", yard.path, backup)[0] == 0
    assert (backup / "station.db").read_bytes() == saved
    await yard.restart()
    assert await yard.get("barns/a/readings") == before[0]
    assert (await yard.get())["cure"]["id"] == before[1][0]["id"]
    assert (await yard.http.get(f"/api/barns/a/frames/{picture}.jpg")).status_code == 200


async def test_a_station_that_lost_its_disk_does_not_overwrite_its_backup(yard, cli):
    await yard.start()
    await yard.begin()
    backup = yard.folder / "备份 #1"
    cli("station", "backup", yard.path, "-o", backup)
    saved = (backup / "station.db").read_bytes()
    await yard.start("data = 'new disk'")
    assert "holds 1 cures that this station does not" in cli("station", "backup", yard.path, "-o", backup)[2]
    assert (backup / "station.db").read_bytes() == saved


async def test_the_data_folder_of_a_station_that_was_cut_off_restores_whole(yard, cli):
    await yard.start()
    await yard.begin()
    shutil.copytree(
        yard.folder / "station-data", yard.folder / "rescued", ignore=lambda *_: ["station.db-shm"]
    )
    before = await yard.get("barns/a/log")
    await yard.stop()
    yard.write("data = 'new disk'")
    assert cli("station", "restore", yard.path, yard.folder / "rescued")[0] == 0
    await yard.restart()
    assert (await yard.get("barns/a/log"))[1:] == before


@pytest.mark.parametrize("kept", [0, 0.9])
async def test_a_backup_that_was_cut_short_is_not_restored(yard, cli, kept):
    await yard.start()
    cli("station", "backup", yard.path, "-o", yard.folder / "backup")
    saved = yard.folder / "backup" / "station.db"
    content = saved.read_bytes()
    saved.write_bytes(content[: int(kept * len(content))].ljust(len(content) * bool(kept), b"\0"))
    yard.write("data = 'new disk'")
    assert "station.db is damaged" in cli("station", "restore", yard.path, saved.parent)[2]


async def test_alarms_and_pages_outlast_postgres_and_polled_readings_wait_for_it(yard, new_postgres):
    address = new_postgres()
    await yard.start(f"database = '{address}'")
    await yard.begin()
    name, admin = address.rpartition("/")[2], new_postgres.admin
    admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    admin.exec_driver_sql(
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    yard.bank.set(fault=1)
    await yard.post("barns/a/readings", 503, id=1, values={"weight": 1})
    await yard.round()
    await yard.station.store.settle()
    await yard.round()
    assert await yard.alarms() == {"storage", "controller_fault"}
    assert [(await yard.http.get(path)).status_code for path in ("/", "/barns/a", "/alarms", "/healthz")] == [
        200,
        200,
        200,
        503,
    ]
    admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert len(await yard.get("barns/a/readings")) == 3


async def test_stopping_outlasts_a_loop_that_drops_a_cancellation():
    async def deaf_once():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        await asyncio.sleep(60)

    task = asyncio.create_task(deaf_once())
    await asyncio.sleep(0)
    await asyncio.wait_for(stop([task]), 20)
    assert task.cancelled()


async def test_a_second_station_on_the_same_records_is_refused(yard):
    await yard.start()
    settings = read_settings(yard.path)
    with (
        only_station(settings),
        pytest.raises(InputError, match="running on it already"),
        only_station(settings),
    ):
        pass


async def test_keys_from_the_command_line_work_on_a_running_station(yard, cli):
    await yard.start()
    key = cli("station", "key", yard.path, "scale", "--role", "device", "--barn", "a")[1].strip()
    device = await yard.client(key)
    assert (
        await device.post("/api/barns/a/readings", json={"id": 1, "values": {"weight": 1}})
    ).status_code == 200
    assert "http://127.0.0.1:8765/sign-in?key=" in cli("station", "key", yard.path, "王")[1]
    assert cli("station", "revoke", yard.path, "scale")[0] == 0
    assert sorted(cli("station", "keys", yard.path)[1].splitlines()) == ["Li\toperator", "王\tviewer"]
    assert "no key named" in cli("station", "revoke", yard.path, "scale")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_kills_a_full_disk_and_a_jumping_clock_lose_nothing(tmp_path, database):
    counts = trial(tmp_path, kills=3, database=database.split("'")[1] if database else None)
    assert counts["acknowledged readings"] > 0
    assert counts["writes"] > 0
    assert database or counts["readings refused with 503"] > 0
    faults = [
        "acknowledged readings lost",
        "acknowledged frames lost",
        "cures not resumed",
        "invalid tables",
        "other answers",
    ]
    faults += ["barns whose write log is wrong", "set-points that disagree", "writes taken for a hand's"]
    assert {fault: counts[fault] for fault in faults} == dict.fromkeys(faults, 0)
