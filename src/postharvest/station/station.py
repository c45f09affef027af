"""The running station: it resumes the barns, and keeps every loop going."""

import asyncio
import contextlib
import math
import sqlite3
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import httpx
from pydantic import TypeAdapter
from sqlalchemy import Connection, Engine

from postharvest.curing.alarms import Finding, Tolerances, message
from postharvest.errors import InputError, UnreadableError
from postharvest.language import phrase
from postharvest.progress import log
from postharvest.station import control
from postharvest.station.alarm_book import THE_STATION, AlarmBook, faults_of
from postharvest.station.barn import Barn, Site
from postharvest.station.clock import Clock, ClockMark
from postharvest.station.credentials import Keyring
from postharvest.station.cure_log import refresh_forecast
from postharvest.station.cures import follow_the_file, keep_time
from postharvest.station.devices.cameras import WatchedFolder, snapshot
from postharvest.station.devices.modbus import Controller, Links, NoAnswerError, set_coil
from postharvest.station.devices.webhook import Webhook
from postharvest.station.frames import free_mb, remove_old_frames, take_frame
from postharvest.station.models import Models
from postharvest.station.offers import current_offer
from postharvest.station.readings import remember
from postharvest.station.settings import BarnSettings, Settings, SirenSettings
from postharvest.station.state import BarnState
from postharvest.station.storage import queries, tables
from postharvest.station.storage.database import open_database, sqlite_url
from postharvest.station.storage.store import Row, StorageError, Store

Job = Callable[[], Awaitable[None]]
LOOK_SECONDS = 2.0  # between looks at the alarms, the siren and the model files
_logged: deque[str] = deque(maxlen=100)  # a failure that repeats every round is logged once


def open_records(settings: Settings) -> Engine:
    settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return open_database(settings.database or sqlite_url(settings.data))


@contextlib.contextmanager
def only_station(settings: Settings) -> Iterator[None]:
    """Two stations on one set of records would fight over the barns. This lock dies with its process."""
    settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(settings.data / "station.lock", timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode=OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise InputError(
                f"Cannot lock {settings.data} ({error}). Is a station running on it already?"
            ) from error
        yield


def stored_mark(connection: Connection) -> ClockMark | None:
    row = queries.one(connection, tables.states, {"key": "clock"})
    return TypeAdapter(ClockMark).validate_python(row["value"]) if row else None


def turns(barns: Sequence[BarnSettings]) -> dict[str, float]:
    """When each barn is read, as a share of the round. Barns on one line are spread over all of it."""
    lines: dict[str, list[str]] = defaultdict(list)
    for barn in barns:
        lines[barn.controller.place if barn.controller else ""].append(barn.id)
    return {
        name: (place + line / len(lines)) / len(names) * min(len(barns) / 20, 1)
        for line, names in enumerate(lines.values())
        for place, name in enumerate(names)
    }


class Station:
    def __init__(self, settings: Settings, clock: Clock | None = None, *, simulated: bool = False) -> None:
        self.settings, self.clock = settings, clock or Clock()
        self.models = Models(settings)
        self.store = Store(open_records(settings))
        (settings.data / "models").mkdir(exist_ok=True)
        self.site = Site(settings, self.store, self.clock, simulated)
        self.keyring, self.book, self.links = Keyring(self.store), AlarmBook(self.site), Links()
        self.leaf_lock = asyncio.Lock()
        self.barns: dict[str, Barn] = {}
        for entry in settings.barn:
            wire = entry.controller
            controller = Controller(self.links.to(wire), wire.device, wire.map) if wire else None
            self.barns[entry.id] = Barn(self.site, entry, controller)
        # Cameras and the webhook are on the yard's own network, so proxy settings are not for them.
        self._client = httpx.AsyncClient(timeout=10, trust_env=False)
        self._webhook = Webhook(self.site, self.book, self.barns, self._client)
        alarms = settings.alarms
        self._tolerances = Tolerances(alarms.band_c, 60 * alarms.wait_minutes, alarms.overrun_hours)
        self._siren_problem, self._disk_low, self.looked_at = "", False, self.clock.now()
        try:
            with self.store.engine.connect() as connection:
                self._resume(connection)
        except InputError:
            self.store.close()
            raise

    def _resume(self, connection: Connection) -> None:
        states, newest = queries.states(connection), 0.0
        for barn in self.barns.values():
            if saved := states.get(f"barn {barn.id}"):
                barn.state = _resumed_state(connection, barn, saved)
            for reading in reversed(queries.newest(connection, tables.readings, barn.id, 3)):
                marks, cure = reading["marks"] or {}, barn.state.cure
                if "future" not in marks.values() and reading["time"] >= (cure.started if cure else 0):
                    remember(barn, reading["data"], marks, reading["time"])
                    newest = max(newest, 0.0 if reading["key"] else reading["time"])
        mark = stored_mark(connection)
        away = self.clock.resume(replace(mark, seconds=max(mark.seconds, newest))) if mark else None
        for barn in self.barns.values():
            barn.awake_since = barn.timer_moved_at = self.clock.now()
            barn.has_schedule_model = self.models.schedule_for(barn) is not None
            cure = barn.state.cure
            if cure and barn.flue and not barn.has_table and not cure.preset:
                # It was waiting for a controller that the station file no longer names.
                barn.keep(*follow_the_file(barn), barn.cure_row(cure))
            if cure and cure.seen and cure.seen.confidence is not None and not self.models.stage_for(barn):
                cure.seen = None  # the model was taken away, which is no camera fault
        self.book.resume(queries.live_alarms(connection), self.barns)
        self._save_clock()
        if away is None or not (curing := [barn for barn in self.barns.values() if barn.state.cure]):
            return
        said = message(
            phrase("The station was down for {minutes} min. Its cures have resumed."), minutes=away / 60
        )
        if away < 0:
            said = message(
                phrase("The station was down, and its clock went back meanwhile. Its cures have resumed.")
            )
        self.book.notice(None, "outage", said)
        self.store.later(*(barn.event("outage", said) for barn in curing))

    def _save_clock(self) -> None:
        self.store.later(
            Row(tables.states, {"key": "clock", "value": asdict(self.clock.mark())}, True), expendable=True
        )

    def _own_faults(self) -> Iterator[Finding]:
        if self.store.failure:
            text = phrase("{cause}. Readings wait in memory, and nothing is written to the controllers.")
            yield Finding("storage", message(text, cause=self.store.failure))
        if self._disk_low:
            yield Finding("disk_low", message(phrase("New frames are refused until there is more room.")))
        for slot in self.models.slots.values():
            if slot.problem:  # the wait covers a file that is still being copied
                yield Finding("model", message("{cause}", cause=slot.problem), slot.path.name, wait=5)
        if self._siren_problem:
            yield Finding("siren", message("{cause}", cause=self._siren_problem), wait=30)
        if self._webhook.failures >= 3:
            yield Finding("webhook", message("{cause}", cause=self._webhook.problem))

    async def look(self) -> None:
        """Bring stages, advice and alarms up to date."""
        if jump := self.clock.notice_jump():
            text = phrase("The machine's clock moved by {hours} h. Elapsed times are not affected.")
            self.book.notice(None, "clock", message(text, hours=jump / 3600))
        self._save_clock()
        self._disk_low = free_mb(self.settings.data) < self.settings.reserve_mb
        self.book.update(THE_STATION, list(self._own_faults()))
        checked = 0
        for number, barn in enumerate(self.barns.values()):
            barn.has_schedule_model = self.models.schedule_for(barn) is not None
            with survived():
                if not barn.lock.locked():
                    keep_time(barn)
                    current_offer(barn)
            with survived():
                self.book.update(barn.id, faults_of(barn, self._tolerances))
                checked += 1
            if number % 50 == 49:
                await asyncio.sleep(0)
        if checked == len(self.barns):  # or else /healthz soon says so
            self.looked_at = self.clock.now()

    async def forecast(self) -> None:
        for barn in self.barns.values():
            with survived():
                await refresh_forecast(barn, self.models)

    async def _sound_siren(self, siren: SirenSettings) -> None:
        try:
            await set_coil(
                self.links.to(siren), siren.device, siren.coil, self.book.calls_for_siren(siren.level)
            )
            self._siren_problem = ""
        except NoAnswerError as error:
            self._siren_problem = str(error)

    async def _fetch_frame(self, barn: Barn, address: str) -> None:
        if barn.in_use or barn.state.frame is None:  # an idle barn gives one frame, to aim the camera by
            with _camera_trouble(barn):
                content = await snapshot(self._client, address, self.settings.most_frame_bytes)
                await take_frame(barn, self.models, content)

    async def _read_folder(self, barn: Barn, folder: WatchedFolder) -> None:
        with _camera_trouble(barn):
            for photo in await asyncio.to_thread(folder.look):
                try:
                    if photo.size > self.settings.most_frame_bytes:
                        raise UnreadableError("it is over `upload_mb`.")
                    content = await asyncio.to_thread(photo.path.read_bytes)
                    taken = min(self.clock.seconds_at(photo.modified), barn.now())
                    await take_frame(barn, self.models, content, taken)
                except (UnreadableError, OSError) as error:
                    log.warning("Skipped %s: %s", photo.path, error)
                folder.mark_taken(photo)
                async with barn.lock:
                    barn.state.folder_read_to = photo.modified

    async def _apply_retention(self, days: float) -> None:
        for barn in self.barns.values():
            await remove_old_frames(barn, self.clock.running_since(days * 86400))

    def _jobs(self) -> Iterator[tuple[float, float, Job]]:
        """Each loop's period and first delay, in seconds. Barns are spread evenly over their period."""
        settings, alarms = self.settings, self.settings.alarms
        look = min(LOOK_SECONDS, settings.poll_seconds)
        yield from ((look, 0.0, job) for job in (self.look, self.models.look, self.forecast))
        yield 60.0, 0.0, self.keyring.refresh  # the first visit may come when the database is down
        if alarms.webhook:
            yield look / 4, 0.0, partial(self._webhook.deliver, alarms.webhook)
        if alarms.siren:
            yield look, look / 2, partial(self._sound_siren, alarms.siren)
        if settings.keep_frames_days:
            yield 3600.0, 0.0, partial(self._apply_retention, settings.keep_frames_days)
        frame_seconds, count, shares = 60 * settings.frame_minutes, len(self.barns), turns(settings.barn)
        for barn in self.barns.values():
            camera, share = barn.settings.camera, shares[barn.id]
            if barn.controller:
                yield (
                    settings.poll_seconds,
                    share * settings.poll_seconds,
                    partial(control.poll, barn, self.book.notice),
                )
            if camera and camera.url:
                yield (
                    frame_seconds,
                    share * min(frame_seconds, count),
                    partial(self._fetch_frame, barn, camera.url),
                )
            elif camera and camera.folder:
                period = min(max(look, count / 10), frame_seconds)
                folder = WatchedFolder(camera.folder, barn.state.folder_read_to)
                yield period, share * period, partial(self._read_folder, barn, folder)

    @contextlib.asynccontextmanager
    async def running(self, *, loops: bool = True) -> AsyncIterator[None]:
        writer = asyncio.create_task(self.store.run())
        tasks = [asyncio.create_task(every(*job)) for job in (self._jobs() if loops else ())]
        try:
            yield
        finally:
            await stop(tasks)
            self._save_clock()
            self.store.later(*(barn.state_row() for barn in self.barns.values() if not barn.lock.locked()))
            await self.store.settle()
            writer.cancel()
            await self._client.aclose()
            for link in self.links.values():
                link.close()
            self.store.close()


def _resumed_state(connection: Connection, barn: Barn, saved: Any) -> BarnState:
    state, written = BarnState.model_validate(saved), barn.settings
    if state.mode_in_file != written.mode:  # whichever was changed last, the file or the page, holds
        state.mode = state.mode_in_file = written.mode
    if not written.writable:
        state.mode = "watch"
    if cure := state.cure:
        record = queries.one(connection, tables.cures, {"id": cure.id})
        assert record is not None  # it is stored with the state that opens the cure
        stages = len(cure.preset or record["plan"]["periods"])
        if record["kind"] != written.kind or stages not in (0, barn.stage_count):
            raise InputError(
                f"barn {barn.id}: `schedule`, `air_period` or `kind` no longer fits the cure under way. "
                "Put it back, end the cure, then change it."
            )
    if len(state.program) != (barn.stage_count if barn.flue else 0):
        state.program, state.borrowed, state.pending = (), [], None
    return state


@contextlib.contextmanager
def _camera_trouble(barn: Barn) -> Iterator[None]:
    try:
        yield
        barn.camera_problem = ""
    except (UnreadableError, StorageError, OSError) as error:
        barn.camera_problem = str(error)


async def stop(tasks: Sequence[asyncio.Task[None]]) -> None:
    """Cancel until they end: `wait_for`, which pymodbus uses, drops a cancellation that meets an answer."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.1)


@contextlib.contextmanager
def survived() -> Iterator[None]:
    """One barn's trouble must end neither its own watch nor that of the barns after it."""
    try:
        yield
    except StorageError:
        pass  # the storage alarm reports it
    except Exception as error:  # noqa: BLE001
        if repr(error) not in _logged:
            log.exception("A round failed, and will be tried again")
            _logged.append(repr(error))


async def every(period: float, delay: float, job: Job) -> None:
    """Run a job on a fixed beat. A slow round skips beats; a failed one must not end the loop."""
    loop = asyncio.get_running_loop()
    due = loop.time() + delay
    while True:
        await asyncio.sleep(due - loop.time())
        with survived():
            await job()
        due += period * max(1, math.ceil((loop.time() - due) / period))
