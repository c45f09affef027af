"""Kill a working station at random moments, fill its disk and move its clock, then audit its records.

python -m benchmarks.station_failures [--kills 100] [--database URL] [--small-disk FOLDER]

`--small-disk` names a folder on a file system of under 100 MB, such as a tmpfs, to be filled for real.
Without it a limit on the size of the station's files plays that part. Linux only.
"""

import argparse
import contextlib
import itertools
import random
import resource
import shutil
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
from sqlalchemy import select

from benchmarks.common import show
from benchmarks.station_rig import Bank, StationProcess, barn_entry, frame, gateways, until
from postharvest.curing.limits import enforce
from postharvest.curing.schedule_file import read_schedule
from postharvest.station.storage import tables

BARNS = 4


class Trial:
    """Barns in auto mode whose leaf keeps changing its mind, so that writes never stop for long."""

    def __init__(self, station, banks):
        self.station, self.banks, self.random = station, banks, random.Random(0)
        self.acknowledged, self.frames, self.refused, self.counts = {}, set(), 0, Counter()
        self._numbers, self._busy, self._threads = itertools.count(), threading.Event(), []
        self._frame = frame()
        station.start()
        for name in banks:
            until(lambda name=name: station.get(f"barns/{name}")["readings"])
            station.post(f"barns/{name}/cure")
        self.cures = self._open_cures()

    def _open_cures(self):
        return {barn["id"]: barn["cure"] and barn["cure"]["id"] for barn in self.station.get("barns")}

    def _send(self):
        while self._busy.is_set():
            number, name = next(self._numbers), self.random.choice(list(self.banks))
            ripe = self.random.random() < 0.5
            values = {"yellow_share": 99.0 * ripe, "weight_loss": 90.0 * ripe, "count": float(number)}
            try:
                answer = self.station.http.post(
                    f"/api/barns/{name}/readings", json={"id": f"r{number}", "values": values}
                )
                if answer.status_code == 200:
                    self.acknowledged[name, f"r{number}"] = values
                self.refused += answer.status_code == 503
                self.counts["other answers"] += answer.status_code not in (200, 503)
                if number % 20 == 0:
                    answer = self.station.http.post(
                        f"/api/barns/{name}/frames", content=self._frame + b"%d" % number
                    )
                    self.frames |= {(name, answer.json()["id"])} if answer.status_code == 200 else set()
            except httpx.TransportError:
                pass
            time.sleep(0.01)

    def _run_controllers(self):
        while self._busy.is_set():
            for bank in self.banks.values():
                stage = self.random.randint(2, 4)
                bank.go_to(stage, self.random.uniform(0.5, 1) * read_schedule().program[stage - 1].hold_hours)
            time.sleep(0.25)

    @contextlib.contextmanager
    def busy(self):
        self._busy.set()
        threads = [threading.Thread(target=work) for work in (*[self._send] * 3, self._run_controllers)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._busy.clear()
            for thread in threads:
                thread.join()

    def _agrees(self):
        return all(
            [tuple(step.values()) for step in self.station.get(f"barns/{name}/program")] == list(bank.table)
            for name, bank in self.banks.items()
        )

    def check_resumed(self):
        self.counts["cures not resumed"] += sum(
            self._open_cures()[name] != cure for name, cure in self.cures.items()
        )
        try:
            until(self._agrees, 20)
        except TimeoutError:
            self.counts["set-points that disagree"] += 1

    def _rows(self, table):
        with self.station.engine.connect() as connection:
            rows = connection.execute(select(table)).all()
        self.station.engine.dispose()
        return rows

    def kills(self, count):
        schedule = read_schedule()
        for number in range(count):
            with self.busy():
                time.sleep(self.random.uniform(0.1, 0.9))
                self.station.kill()
            self.counts["kills during a write"] += any(
                row.status == "pending" for row in self._rows(tables.writes)
            )
            for bank in self.banks.values():
                self.counts["invalid tables"] += bool(
                    enforce(schedule, schedule.position_at(0), bank.table).breaches
                )
            if number % 5 == 4:  # and once more while it starts
                self.station.start(wait=False)
                time.sleep(self.random.uniform(0, 0.5))
                self.station.kill()
                self.counts["kills"] += 1
            self.station.start()
            self.counts["kills"] += 1
            self.check_resumed()

    @contextlib.contextmanager
    def _full(self, small_disk):
        if small_disk is None:
            limit = (self.station.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(*limit, (1, resource.RLIM_INFINITY))
            yield
            resource.prlimit(*limit, (resource.RLIM_INFINITY,) * 2)
            return
        ballast = small_disk / "ballast"
        with ballast.open("wb", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(4096))
        yield
        ballast.unlink()

    def full_disk(self, small_disk=None):
        with self.busy():
            with self._full(small_disk):
                until(lambda: self.station.http.get("/healthz").status_code == 503, 120)
                until(lambda: any(group[0]["kind"] == "storage" for group in self.station.get("alarms")))
                time.sleep(1)
                self.station.http.get("/barns/0").raise_for_status()
                if small_disk:  # a power cut on top of it
                    self.station.kill()
                    self.station.start()
                    time.sleep(1)
            until(lambda: self.station.http.get("/healthz").status_code == 200)
            time.sleep(0.5)
        self.check_resumed()

    def clock_jumps(self):
        """Ahead and back while it runs, then back while it is down. The cure's age must follow real time."""

        def age():
            return 3600 * self.station.get("cures", barn="0")[0]["hours"] - time.monotonic()

        for shift, restart in (
            (3600, False),
            (-86400, False),
            (400 * 86400, False),
            (-86400 * 365 * 20, True),
        ):
            before = age()
            if restart:
                self.station.kill()
            self.station.clock_shift.value = shift
            if restart:
                self.station.start()
            with self.busy():
                time.sleep(0.6)
            self.counts["worst error in a cure's age, s"] = max(
                self.counts["worst error in a cure's age, s"], round(abs(age() - before))
            )
            self.check_resumed()

    def audit(self):
        for name in self.banks:
            self.station.post(f"barns/{name}/mode", mode="watch")
        until(lambda: all(row.status != "pending" for row in self._rows(tables.writes)))
        self.check_resumed()
        self.station.kill()
        stored = {(row.barn, row.key.split(" ")[0]): row.data for row in self._rows(tables.readings)}
        files = {
            (row.barn, row.digest)
            for row in self._rows(tables.frames)
            if (self.station.settings.data / row.file).is_file()
        }
        writes = sorted(self._rows(tables.writes), key=lambda row: row.time)
        states = {row.key: row.value for row in self._rows(tables.states)}
        for name, bank in self.banks.items():
            logged = [
                round(10 * row.value) for row in writes if row.barn == name and row.status == "confirmed"
            ]
            self.counts["barns whose write log is wrong"] += logged != [value for _, value in bank.written]
            self.counts["set-points that disagree"] += list(
                map(tuple, states[f"barn {name}"]["program"])
            ) != list(bank.table)
        return dict(self.counts) | {
            "acknowledged readings": len(self.acknowledged),
            "acknowledged readings lost": sum(
                stored.get(key) != values for key, values in self.acknowledged.items()
            ),
            "readings refused with 503": self.refused,
            "acknowledged frames": len(self.frames),
            "acknowledged frames lost": len(self.frames - files),
            "writes": sum(len(bank.written) for bank in self.banks.values()),
            "writes taken for a hand's": sum(row.kind == "hand" for row in self._rows(tables.events)),
        }


def trial(folder, kills, database=None, small_disk=None):
    banks = {str(number): Bank() for number in range(BARNS)}
    for bank in banks.values():
        bank.write_seconds = 0.05  # so that kills land between a write and its reading back
    with gateways([bank.device(int(name) + 1) for name, bank in banks.items()]) as (address,):
        text = "poll_seconds = 0.1\nreserve_mb = 0\n" + (f"database = '{database}'\n" if database else "")
        text += "".join(barn_entry(name, address, int(name) + 1, 'mode = "auto"') for name in banks)
        with StationProcess(folder, text) as station:
            run = Trial(station, banks)
            run.kills(kills)
            if not database:
                run.full_disk(small_disk)
            run.clock_jumps()
            return run.audit()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--database")
    parser.add_argument("--small-disk", type=Path)
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > 100e6:
        parser.error("--small-disk would be filled, so it must be a file system of under 100 MB")
    with tempfile.TemporaryDirectory(dir=options.small_disk) as folder:
        counts = trial(Path(folder), options.kills, options.database, options.small_disk)
    show(
        "Kills, a full disk and a jumping clock",
        [{"what": what, "count": count} for what, count in counts.items()],
    )


if __name__ == "__main__":
    main()
