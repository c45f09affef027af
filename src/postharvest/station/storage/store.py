"""The one writer of the database. It commits many barns' rows together, and outlasts a full disk."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, Table
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as NoFreeConnectionError

from postharvest.progress import log
from postharvest.station.storage.database import cause, put

Result = TypeVar("Result")

LINGER_SECONDS = 0.25  # rows that nobody waits for share one flush to the disk
RETRY_SECONDS = 1.0
BATCH = 2_000
BACKLOG = 100_000  # rows held in memory while the database fails: about 100 MB
_PASSING = (DBAPIError, NoFreeConnectionError, MemoryError)  # no fault of the rows, which can be tried again


class StorageError(Exception):
    """The database or the disk did not take something. Nothing of it was stored."""


@dataclass(frozen=True, slots=True)
class Row:
    """Every write is a whole row under its own key, so repeating one does no harm."""

    table: Table
    values: dict[str, Any]
    replace: bool = False


@dataclass(slots=True)
class _Unit:
    """Rows that are stored together or not at all."""

    rows: Sequence[Row]
    waiter: asyncio.Future[list[bool]] | None = None
    expendable: bool = False
    inserted: list[bool] = field(default_factory=list)


class Store:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.failure = ""  # why the last write failed; empty while all is well
        self._queue: list[_Unit] = []
        self._work, self._urgent = asyncio.Event(), asyncio.Event()
        self._writer = ThreadPoolExecutor(1, "store")

    def later(self, *rows: Row, expendable: bool = False) -> None:
        """Store these soon, and keep trying if that fails. Expendable rows give way when memory is full."""
        if expendable and len(self._queue) >= BACKLOG:
            return
        self._queue.append(_Unit(rows, expendable=expendable))
        self._work.set()

    async def commit(self, *rows: Row) -> list[bool]:
        """Return once these, and all that came before them, are on the disk. Tells which rows were new."""
        waiter: asyncio.Future[list[bool]] = asyncio.get_running_loop().create_future()
        self._queue.append(_Unit(rows, waiter))
        self._work.set()
        self._urgent.set()
        return await waiter

    async def settle(self) -> None:
        """Wait until what is queued is on the disk, unless the disk is failing."""
        with contextlib.suppress(StorageError):
            await self.commit()

    async def read(self, query: Callable[..., Result], *arguments: Any) -> Result:
        """Run `query(connection, *arguments)` off the event loop. Only keys are ever written this way."""

        def run() -> Result:
            with self.engine.connect() as connection:
                return query(connection, *arguments)

        try:
            return await asyncio.to_thread(run)
        except _PASSING as error:
            raise StorageError(cause(error)) from error

    async def run(self) -> None:
        while True:
            await self._work.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS if self.failure else LINGER_SECONDS):
                    await self._urgent.wait()
            self._work.clear()
            self._urgent.clear()
            await self.flush()

    async def flush(self) -> None:
        while self._queue:
            batch = self._queue[:BATCH]
            try:
                await asyncio.get_running_loop().run_in_executor(self._writer, self._write, batch)
            except _PASSING as error:
                self._refuse_waiters(cause(error))
                return
            del self._queue[: len(batch)]
            self.failure = ""
            for unit in batch:
                if unit.waiter and not unit.waiter.done():
                    if len(unit.inserted) == len(unit.rows):
                        unit.waiter.set_result(unit.inserted)
                    else:
                        unit.waiter.set_exception(StorageError("the database refused these values"))

    def _refuse_waiters(self, failure: str) -> None:
        if not self.failure:
            log.error("Cannot write to the database: %s", failure)
        self.failure = failure
        for unit in self._queue:
            if unit.waiter and not unit.waiter.done():
                unit.waiter.set_exception(StorageError(failure))
        self._queue = [unit for unit in self._queue if unit.waiter is None]
        self._work.set()

    def _write(self, batch: list[_Unit]) -> None:
        try:
            with self.engine.begin() as connection:
                for unit in batch:
                    unit.inserted = _put_all(connection, unit.rows)
        except Exception as error:  # a driver refuses some values with Python's own errors
            if isinstance(error, _PASSING) and not isinstance(error, DataError | IntegrityError):
                raise
            # One unit's values are at fault, and must not hold up the others for ever.
            if len(batch) == 1:
                batch[0].inserted = []
                log.error("The database refused a row: %s", cause(error))
                return
            for unit in batch:
                self._write([unit])

    def close(self) -> None:
        self._writer.shutdown()
        self.engine.dispose()


def _put_all(connection: Connection, rows: Sequence[Row]) -> list[bool]:
    return [put(connection, row.table, row.values, replace=row.replace) for row in rows]
