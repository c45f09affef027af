"""Everything that is read from the database. Each query takes a connection first."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Connection, Select, Table, Text, cast, func, literal_column, select

from postharvest.station.storage import tables

SLOT_SECONDS = 600
Record = dict[str, Any]


def _records(connection: Connection, query: Select[Any]) -> list[Record]:
    return [dict(row) for row in connection.execute(query).mappings()]


def states(connection: Connection) -> dict[str, Any]:
    return {row.key: row.value for row in connection.execute(select(tables.states))}


def between(connection: Connection, table: Table, barn: str, start: float, end: float) -> list[Record]:
    """A barn's rows of a table, oldest first."""
    time = table.c.raised if table is tables.alarms else table.c.time
    return _records(
        connection, select(table).where(table.c.barn == barn, time.between(start, end)).order_by(time)
    )


def newest(
    connection: Connection, table: Table, barn: str, count: int, before: float | None = None
) -> list[Record]:
    query = select(table).where(table.c.barn == barn).order_by(table.c.time.desc()).limit(count)
    return _records(connection, query if before is None else query.where(table.c.time < before))


def one(connection: Connection, table: Table, key: dict[str, str]) -> Record | None:
    if any("\0" in value for value in key.values()):  # PostgreSQL cannot even look for it
        return None
    return next(iter(_records(connection, select(table).filter_by(**key))), None)


def readings_by_key(connection: Connection, barn: str, keys: Sequence[str]) -> dict[str, Record]:
    table = tables.readings
    # The last condition is spelt out so that the partial index serves.
    query = select(table).where(
        table.c.barn == barn, table.c.key.in_(keys), table.c.key != literal_column("''")
    )
    return {row["key"]: row for row in _records(connection, query)}


def trend(connection: Connection, barn: str, start: float, end: float) -> dict[int, dict[str, float]]:
    """Good readings by ten-minute slot, oldest first. A gap has no slot."""
    table, merged = tables.trend, dict[int, dict[str, float]]()
    slots = table.c.slot.between(int(start // SLOT_SECONDS), int(end // SLOT_SECONDS))
    query = select(table.c.slot, cast(table.c.data, Text)).where(table.c.barn == barn, slots)
    for slot, text in connection.execute(query.order_by(table.c.slot)).all():
        data = from_json(text)  # four times as fast as the `json` module, on a cure's thousand rows
        if start <= data["@time"] <= end:
            merged.setdefault(slot, {}).update(data)
    return merged


def cures(connection: Connection, count: int | None = None, skip: int = 0, **having: str) -> list[Record]:
    """Newest first."""
    table = tables.cures
    order = table.c.started.desc(), table.c.id
    # Sorting whole rows would carry every cure's plan along.
    ids = select(table.c.id).filter_by(**having).order_by(*order).limit(count).offset(skip)
    return _records(connection, select(table).where(table.c.id.in_(ids)).order_by(*order))


def live_alarms(connection: Connection) -> list[Record]:
    """Those that stand, and those that the webhook is still owed."""
    table = tables.alarms
    return _records(
        connection, select(table).where(table.c.cleared.is_(None) | table.c.unsent.in_(["raised", "cleared"]))
    )


def cleared_alarms(connection: Connection, count: int) -> list[Record]:
    table = tables.alarms
    return _records(
        connection,
        select(table).where(table.c.cleared.is_not(None)).order_by(table.c.cleared.desc()).limit(count),
    )


def frames_to_remove(connection: Connection, barn: str, before: float, count: int) -> list[Record]:
    table = tables.frames
    query = select(table).where(table.c.barn == barn, table.c.time < before, table.c.file.is_not(None))
    return _records(connection, query.order_by(table.c.time).limit(count))


def count_rows(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.count()).select_from(table)) or 0
