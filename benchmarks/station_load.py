"""500 barns, a reading every 10 s and a 1920x1080 frame every 5 min each, one controller in ten silent.

python -m benchmarks.station_load [--seconds 330] [--gateways 10] [--stage-model FILE] [--database URL]

A phone reloads the overview every 5 s meanwhile. Linux only.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sqlalchemy import select

from benchmarks.common import show
from benchmarks.station_rig import Bank, StationProcess, barn_entry, frame, gateways, web_server
from postharvest.station.station import turns
from postharvest.station.storage import queries, tables

BARNS, POLL_SECONDS, LATE_SECONDS = 500, 10, 1.0


@contextmanager
def yard(gateway_count=10):
    """Yields the controllers by barn id, and the barns' part of a station file."""
    banks, each = {f"b{number}": Bank() for number in range(BARNS)}, -(-BARNS // gateway_count)
    for bank in list(banks.values())[9::10]:
        bank.silent = True
    devices = [bank.device(number % each + 1) for number, bank in enumerate(banks.values())]
    picture, taken = frame(size=(1920, 1080)), itertools.count()
    with (
        gateways(*(devices[start : start + each] for start in range(0, BARNS, each))) as addresses,
        web_server(lambda *_: (200, picture + b"%f %d" % (time.time(), next(taken)))) as camera,
    ):
        entries = (
            barn_entry(
                name, addresses[number // each], number % each + 1, f"camera = {{ url = '{camera}/{name}' }}"
            )
            for number, name in enumerate(banks)
        )
        yield banks, "".join(entries)


def usage(pid):
    """Peak megabytes and CPU seconds of a process."""
    peak = next(
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(peak.split()[1]) * 1024 / 1e6, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=330)
    parser.add_argument("--gateways", type=int, default=10)
    parser.add_argument("--stage-model", type=Path)
    parser.add_argument("--database")
    options = parser.parse_args()
    text = f"database = '{options.database}'\n" if options.database else ""
    text += f"[models]\nstage = '{options.stage_model.absolute()}'\n" if options.stage_model else ""
    with (
        tempfile.TemporaryDirectory() as folder,
        yard(options.gateways) as (banks, entries),
        StationProcess(Path(folder), text + entries, start_method="spawn") as station,
    ):
        station.start()
        began, cpu_at_start = time.time(), usage(station.process.pid)[1]
        for name in banks:
            station.post(f"barns/{name}/cure")
        while time.time() < began + options.seconds:
            station.http.get("/").raise_for_status()
            time.sleep(5)
        ended, (megabytes, cpu) = time.time(), usage(station.process.pid)
        silent = sum(len(group) for group in station.get("alarms") if group[0]["kind"] == "link_lost")
        station.process.terminate()
        station.process.join()
        times = defaultdict(list)
        with station.engine.connect() as connection:
            for row in connection.execute(select(tables.readings).order_by(tables.readings.c.time)):
                times[row.barn] += [row.time] if "dry_bulb" in row.data else []
            frames = queries.count_rows(connection, tables.frames)

    # Each barn is due at its own share of every round. The earliest reading of all fixes the rounds.
    shares = turns(station.settings.barn)
    seen = [
        np.array(times[name]) - POLL_SECONDS * shares[name] for name, bank in banks.items() if not bank.silent
    ]
    first_round = min((moments - POLL_SECONDS * np.arange(len(moments))).min() for moments in seen)
    rounds = int((ended - first_round) // POLL_SECONDS)
    in_round, delays = np.divmod(np.concatenate(seen) - first_round + 1e-6, POLL_SECONDS)
    delays, due = delays[in_round < rounds], rounds * len(seen)
    figures = {
        "readings due": due,
        "lost": due - len(delays),
        f"late by over {LATE_SECONDS:g} s": int((delays > LATE_SECONDS).sum()),
        "median delay, ms": 1000 * np.median(delays),
        "99th percentile, ms": 1000 * np.percentile(delays, 99),
        "worst delay, ms": 1000 * delays.max(),
        "frames stored": frames,
        "barns alarmed as silent": silent,
        "peak memory, MB": megabytes,
        "CPU, % of one core": 100 * (cpu - cpu_at_start) / (ended - began),
    }
    show(
        f"{BARNS} barns for {ended - began:.0f} s",
        [{"what": what, "figure": f"{figure:.0f}"} for what, figure in figures.items()],
    )


if __name__ == "__main__":
    main()
