"""Open SQLite or PostgreSQL, and bring its tables up to date."""

import json
from functools import cache, partial
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError

from postharvest.errors import InputError

SQLITE_NAME = "station.db"
_compact = partial(json.dumps, separators=(",", ":"), allow_nan=False)


def sqlite_url(folder: Path) -> URL:
    return URL.create("sqlite", database=str(folder / SQLITE_NAME))


def _prepare_sqlite(connection: Any, _: Any) -> None:
    # The driver's own transactions leave out SELECT and CREATE, so they are begun by hand below.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")  # a commit survives a power cut


def open_database(address: str | URL) -> Engine:
    url = make_url(address)
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, json_serializer=_compact, connect_args={"timeout": 10})
        event.listen(engine, "connect", _prepare_sqlite)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    else:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            json_serializer=_compact,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 5, "tcp_user_timeout": 10_000},
        )
    config = Config()
    config.set_main_option("script_location", "postharvest.station.storage:migrations")
    try:
        with engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except DBAPIError as error:
        engine.dispose()
        raise InputError(
            f"Cannot open the database {url.render_as_string(hide_password=True)}: {cause(error)}. "
            "Check `data` and `database` in the station file."
        ) from error
    except CommandError as error:
        engine.dispose()
        raise InputError(
            f"The database was written by a newer postharvest ({error}). Install that one."
        ) from error
    return engine


def cause(error: Exception) -> str:
    """The driver's own words, without the statement and its values."""
    return (str(getattr(error, "orig", error)).strip() or type(error).__name__).splitlines()[0].rstrip(".")


@cache
def _insert(dialect: str, table: Table, replace: bool) -> Executable:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not replace:
        return statement.on_conflict_do_nothing().execution_options(preserve_rowcount=True)
    others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def put(connection: Connection, table: Table, row: dict[str, Any], *, replace: bool = False) -> bool:
    """Insert a row; one with the same key is kept, or replaced if asked. Returns whether the row went in."""
    return connection.execute(_insert(connection.dialect.name, table, replace), row).rowcount != 0
