"""Time every route of a station that polls 500 barns and has a 90-day season stored.

python -m benchmarks.station_pages [--folder KEEP] [--requests 40] [--only PATTERN] [--moisture-model FILE]

Every barn has its season of cures, log lines, alarms and ten-minute trend, which is what the pages read.
Every ten-second reading and five-minute frame record is there for 10 barns; for all it would take 80 GB.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import show
from benchmarks.station_load import yard
from benchmarks.station_rig import StationProcess, frame, jpeg
from postharvest.files.photos import resize
from postharvest.simulation.leaf_picture import Leaf, draw_leaf
from postharvest.station import control, cures
from postharvest.station.station import Station

DAYS, CURE_DAYS, FULL_BARNS = 90, 6.4, 10
MOST_SECONDS_A_ROUTE = 5
RELEASED_STACK = Path(__file__).parents[1] / "tests" / "released" / "format-1" / "moisture.phm"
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


def reading_routes(station, names):
    """For each route, a function that makes one request of it."""
    choose = random.Random(0).choice
    ended = [cure["id"] for name in names for cure in station.get("cures", barn=name) if cure["ended"]]
    shown = station.http.post(f"/api/barns/{names[0]}/frames", content=frame(size=(1920, 1080))).json()["id"]
    pages = ["", "?language=zh&unit=F", "barns/{barn}", "alarms", "cures", "cures/{cure}", "leaf", "keys"]
    others = ["sign-in", "static/station.css", "healthz", "openapi.json"]
    api = [
        "barns",
        *(f"barns/{{barn}}{end}" for end in ("", "/readings", "/log", "/writes", "/program")),
        *("alarms", "cures", "keys", "models", "export.zip?cure={cure}", "export.zip"),
    ]

    def get(path):
        return lambda: station.http.get(path.format(barn=choose(names), cure=choose(ended)))

    paths = [*pages, *others, *(f"api/{path}" for path in api)]
    routes = {f"GET /{path}": get(f"/{path}") for path in paths}
    return routes | {"GET a frame": get(f"/api/barns/{names[0]}/frames/{shown}.jpg")}


def acting_routes(station, names):
    """The same for POST. A function may first put a barn in the state that its last request needs."""
    http, post = station.http, station.post
    barns, numbers = (f"barns/{name}" for name in itertools.cycle(names)), itertools.count(time.time_ns())
    picture, browser = frame(size=(1920, 1080)), {"Origin": station.address}

    def leaf(size):
        sides = {
            side: jpeg(resize(draw_leaf(Leaf(colouring=2 + index, dryness=0.4))[0], size))
            for index, side in enumerate(("front", "back"))
        }
        return lambda: http.post("/api/leaf", files=sides)

    def turn_over(barn):
        return post(f"{barn}/cure/end", outcome="stopped", reason="test"), post(f"{barn}/cure")

    def decide(decision):
        turn_over(barn := next(barns))
        post(f"{barn}/mode", mode="approve")
        post(f"{barn}/readings", id=next(numbers), values={"yellow_share": 90, "weight_loss": 30})
        return post(f"{barn}/advice/{station.get(barn)['advice']['id']}/{decision}")

    def acknowledge():
        alarms = [alarm for group in station.get("alarms") for alarm in group]
        first = min(alarms, key=lambda alarm: alarm["acknowledged_by"] is not None)
        return post("alarms/acknowledge", ids=[first["id"]])

    def lend_key():
        return post("keys", name=(name := next(numbers))), post("keys/revoke", name=name)

    def catch_up():
        times = time.time() - 10 * np.arange(1000, 0, -1)
        readings = [{"id": next(numbers), "time": moment, "values": {"weight": 3000}} for moment in times]
        return http.post(f"/api/{next(barns)}/readings", json=readings)

    return {
        "POST a reading": lambda: post(f"{next(barns)}/readings", id=next(numbers), values={"weight": 3000}),
        "POST 1,000 readings": catch_up,
        "POST a note": lambda: post(f"{next(barns)}/notes", text="Tips yellow"),
        "POST a stage": lambda: post(f"{next(barns)}/stage", stage=2),
        "POST a moisture": lambda: post(f"{next(barns)}/moisture", percent=62),
        "POST a mode": lambda: post(f"{next(barns)}/mode", mode="approve"),
        "POST a 1920x1080 frame": lambda: http.post(
            f"/api/{next(barns)}/frames", content=picture + b"%d" % next(numbers)
        ),
        "POST a leaf, two 1024x768 photos": leaf((1024, 768)),
        "POST a leaf, two 4000x3000 photos": leaf((4000, 3000)),
        "POST the end of a cure": lambda: turn_over(next(barns))[0],
        "POST the start of a cure": lambda: turn_over(next(barns))[1],
        "POST advice accepted, written and read back": lambda: decide("accept"),
        "POST advice turned down": lambda: decide("dismiss"),
        "POST an acknowledgement": acknowledge,
        "POST a new key": lambda: lend_key()[0],
        "POST a revocation": lambda: lend_key()[1],
        "POST /sign-in": lambda: http.post("/sign-in", data={"key": station.key}, headers=browser),
        "POST /sign-out": lambda: http.post("/sign-out", headers=browser),
    }


def measured(station, route, request, count):
    seconds, began = [], time.monotonic()
    while len(seconds) < count and time.monotonic() - began < MOST_SECONDS_A_ROUTE:
        station.http.cookies.clear()
        answer = request()
        assert not answer.is_error, (route, answer.text)
        seconds.append(answer.elapsed.total_seconds())
    median, high = 1000 * np.percentile(seconds, [50, 95])
    return {"route": route, "requests": len(seconds), "median ms": round(median, 1), "p95 ms": round(high, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the season here, or use the one that is here")
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument("--only", default="", help="a regular expression that picks routes")
    parser.add_argument("--moisture-model", type=Path, default=RELEASED_STACK)
    options = parser.parse_args()
    models = f"[models]\nmoisture = '{options.moisture_model.absolute()}'\n"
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
            time.sleep(35)  # for the silent barns' alarms
            answering = [name for name, bank in banks.items() if not bank.silent]
            routes = reading_routes(station, answering[: FULL_BARNS - 1])
            routes |= acting_routes(station, answering[FULL_BARNS:])
            rows = [
                measured(station, route, request, options.requests)
                for route, request in routes.items()
                if re.search(options.only, route)
            ]
            show(f"{len(banks)} barns, {DAYS} days, {database.stat().st_size / 1e9:.1f} GB", rows)


if __name__ == "__main__":
    main()
