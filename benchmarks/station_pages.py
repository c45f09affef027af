"""Time every route of a station that polls 500 barns and has a 90-day season stored.

python -m benchmarks.station_pages [--folder KEEP] [--requests 40] [--moisture-model FILE]

Every barn has its season of cures, log lines, alarms and ten-minute trend, which is what the pages read.
Every ten-second reading and five-minute frame record is there for 10 barns; for all it would take 80 GB.
"""

import argparse
import asyncio
import itertools
import json
import random
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import show
from benchmarks.station_load import yard
from benchmarks.station_rig import StationProcess, frame, jpeg
from postharvest.simulation.leaf_picture import Leaf, draw_leaf
from postharvest.station import control, cures
from postharvest.station.station import Station

DAYS, CURE_DAYS, FULL_BARNS = 90, 6.4, 10
READING = dict.fromkeys(["dry_bulb", "dry_bulb_lower", "dry_setpoint"], 38.1) | {
    "humidity": 87.3,
    "humidity_lower": 88.1,
}
READING |= dict.fromkeys(["wet_bulb", "wet_bulb_lower", "wet_setpoint"], 36.2)
TREND = READING | {
    "yellow_share": 55.5,
    "@dry_bulb": 38.0,
    "@wet_bulb": 36.0,
    "@dry": 38.0,
    "@wet": 36.0,
    "@stage": 2,
}


async def run_cures(settings, banks):
    """Open and end the season's cures through the station itself. Each barn's last is 140 hours old."""
    station = Station(settings)
    count = int(DAYS // CURE_DAYS)
    station.clock.skip(-86400 * CURE_DAYS * (count - 1) - 140 * 3600)
    async with station.running(loops=False):

        async def turn_over(barn):
            if barn.state.cure:
                await cures.end_cure(barn, "tester", "finished", "")
            snapshot = barn.controller.map.decode(dict(enumerate(banks[barn.id].registers)))
            control.take_snapshot(barn, snapshot, station.book.notice)
            await cures.start_cure(barn, "tester")

        for number in range(count):
            await asyncio.gather(*map(turn_over, station.barns.values()))
            station.clock.skip(86400 * CURE_DAYS if number < count - 1 else 140 * 3600)


def fill(path, names):
    start, said = int(time.time()) - DAYS * 86400, json.dumps({"template": "Cure started.", "values": {}})
    trend = json.dumps(TREND, separators=(",", ":"))[:-1] + ',"@time":'
    inserts = [  # how many barns, seconds apart, what
        (None, 600, "trend SELECT :barn, t / 600, 0, :trend || t || '}'"),
        (
            None,
            4 * 3600,
            "events SELECT :barn || t, :barn, NULL, t, 'note', 'tester', '[' || :said || ']', '{}'",
        ),
        (None, 86400, "alarms SELECT :barn || t, :barn, 'dry_high', '', :said, t, t + 900, NULL, NULL, ''"),
        (FULL_BARNS, 10, "readings SELECT :barn, t, '', :reading, NULL"),
        (FULL_BARNS, 300, "frames SELECT :barn, t, t, NULL, '[]', NULL"),
    ]
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=OFF")
        for count, step, insert in inserts:
            later = f"SELECT t + {step} FROM times LIMIT {DAYS * 86400 // step}"
            times = f"WITH RECURSIVE times(t) AS (VALUES ({start}) UNION ALL {later})"
            for name in sorted(names[:count]):
                values = {
                    "barn": name,
                    "trend": trend,
                    "said": said,
                    "reading": json.dumps(READING, separators=(",", ":")),
                }
                database.execute(f"{times} INSERT OR IGNORE INTO {insert} FROM times", values)
            database.commit()


def requests(station, names, has_model):
    """For each route, a function that makes one request of it."""
    http, choose, numbers = station.http, random.Random(0).choice, itertools.count(time.time_ns())
    ended = [
        cure["id"] for cure in station.get("cures", limit=10_000) if cure["ended"] and cure["barn"] in names
    ]
    picture = frame(size=(1920, 1080))
    shown = http.post(f"/api/barns/{names[0]}/frames", content=picture).json()["id"]
    sides = {
        side: jpeg(draw_leaf(Leaf(colouring=2 + index, dryness=0.4))[0])
        for index, side in enumerate(("front", "back"))
    }

    def get(path):
        return lambda: http.get(path.format(barn=choose(names), cure=choose(ended)))

    def post(path, body):
        return lambda: http.post(path.format(barn=choose(names)), json=body(next(numbers)))

    pages = [
        "/",
        "/?language=zh&unit=F",
        "/barns/{barn}",
        "/alarms",
        "/cures",
        "/cures/{cure}",
        "/leaf",
        "/keys",
        "/healthz",
    ]
    lists = ["", "/readings", "/log", "/writes", "/program"]
    paths = [
        *pages,
        "/api/barns",
        *(f"/api/barns/{{barn}}{end}" for end in lists),
        "/api/alarms",
        "/api/cures",
    ]
    posts = {
        "readings": lambda number: {"id": number, "values": {"weight_loss": 12.0}},
        "notes": lambda number: {"text": f"note {number}"},
        "stage": lambda _: {"stage": 2},
        "moisture": lambda _: {"percent": 62},
        "mode": lambda _: {"mode": "approve"},
    }
    routes = {f"GET {path}": get(path) for path in paths}
    routes |= {
        f"POST /api/barns/{{barn}}/{end}": post(f"/api/barns/{{barn}}/{end}", body)
        for end, body in posts.items()
    }
    routes["GET a frame"] = get(f"/api/barns/{names[0]}/frames/{shown}.jpg")
    routes["POST a 1920x1080 frame"] = lambda: http.post(
        f"/api/barns/{choose(names)}/frames", content=picture + b"%d" % next(numbers)
    )
    routes["GET /api/export.zip, one cure, no frames"] = get("/api/export.zip?cure={cure}")
    return routes | ({"POST /api/leaf": lambda: http.post("/api/leaf", files=sides)} if has_model else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the season here, or use the one that is here")
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument("--moisture-model", type=Path)
    options = parser.parse_args()
    models = f"[models]\nmoisture = '{options.moisture_model.absolute()}'\n" if options.moisture_model else ""
    with tempfile.TemporaryDirectory() as scratch, yard() as (banks, entries):
        folder = options.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        database = folder / "station-data" / "station.db"
        stored = database.exists()
        with StationProcess(folder, models + entries) as station:
            if not stored:
                asyncio.run(run_cures(station.settings, banks))
                fill(database, list(banks))
            station.start()
            time.sleep(10)  # one round of readings
            rows = []
            for route, request in requests(station, list(banks)[: FULL_BARNS - 1], bool(models)).items():
                seconds = []
                for _ in range(options.requests):
                    station.http.cookies.clear()
                    began = time.perf_counter()
                    request().raise_for_status()
                    seconds.append(time.perf_counter() - began)
                median, high = 1000 * np.percentile(seconds, [50, 95])
                rows.append({"route": route, "median ms": round(median, 1), "p95 ms": round(high, 1)})
            show(f"{len(banks)} barns, {DAYS} days, {database.stat().st_size / 1e9:.1f} GB", rows)


if __name__ == "__main__":
    main()
