"""Back a running station up, and restore it. A backup is a folder with a SQLite file, whatever the source."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, insert, select

from postharvest.errors import InputError
from postharvest.files.atomic import replacing
from postharvest.station.storage import tables
from postharvest.station.storage.database import SQLITE_NAME, open_database, sqlite_url
from postharvest.station.storage.queries import count_rows

MARKER = "postharvest-backup.txt"
ROWS_AT_A_TIME = 5_000


def _copy_rows(source: Engine, target: Engine) -> None:
    """All tables as of one moment, in one transaction."""
    level = "REPEATABLE READ" if source.dialect.name == "postgresql" else "SERIALIZABLE"
    with source.connect().execution_options(isolation_level=level) as reader, target.begin() as writer:
        for table in tables.metadata.sorted_tables:
            rows = reader.execute(select(table).execution_options(yield_per=ROWS_AT_A_TIME)).mappings()
            for some in rows.partitions():
                writer.execute(insert(table), [dict(row) for row in some])


def _copy_files(source: Path, target: Path) -> int:
    """Frames never change, so a second backup to the same folder copies only the new ones."""
    copied = 0
    for path in (path for part in ("frames", "models") for path in (source / part).rglob("[!.]*")):
        copy = target / path.relative_to(source)
        if path.is_file() and not (copy.exists() and path.suffix != ".phm"):
            with replacing(copy) as draft:
                shutil.copyfile(path, draft)
            copied += 1
    return copied


def _cures_only_in(backup: Path, engine: Engine) -> int:
    """No cure is ever removed, so such a backup is another station's, or this one has lost its disk."""
    if not backup.is_file():
        return 0
    try:
        with closing(sqlite3.connect(backup)) as saved:
            ids = {cure for (cure,) in saved.execute("SELECT id FROM cures")}
    except sqlite3.Error:  # too damaged to be worth keeping
        return 0
    with engine.connect() as connection:
        return len(ids - set(connection.scalars(select(tables.cures.c.id))))


def back_up(engine: Engine, data: Path, folder: Path) -> int:
    """Returns the number of files copied beside the database. A failed run leaves the last backup whole."""
    if folder.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{folder} is inside the station's own data folder. Back up to another disk.")
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise InputError(f"{folder} holds other files. Give -o an empty folder, or an earlier backup.")
    if lost := _cures_only_in(folder / SQLITE_NAME, engine):
        raise InputError(
            f"The backup in {folder} holds {lost} cures that this station does not, and they would be lost. "
            "Restore it first, or give -o another folder."
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / MARKER).write_text(
        "Restore with: postharvest station restore STATION.toml FOLDER\n", encoding="utf-8"
    )
    with replacing(folder / SQLITE_NAME) as draft:
        if engine.dialect.name == "sqlite":
            with closing(sqlite3.connect(data / SQLITE_NAME)) as live:
                try:
                    live.execute("VACUUM INTO ?", [str(draft)])
                except sqlite3.Error as error:
                    raise OSError(str(error)) from error
        else:
            copy = open_database(sqlite_url(folder).set(database=str(draft)))
            try:
                _copy_rows(engine, copy)
            finally:
                copy.dispose()
        # After the database, so that every frame that it names is there.
        return _copy_files(data, folder)


def _checked_copy(folder: Path, scratch: Path) -> Path:
    # The data folder of a station that was cut off has its newest rows in the write-ahead log.
    for name in (SQLITE_NAME, f"{SQLITE_NAME}-wal"):
        if (folder / name).exists():
            shutil.copyfile(folder / name, scratch / name)
    try:
        with closing(sqlite3.connect(scratch / SQLITE_NAME)) as copy:
            copy.execute("SELECT * FROM alembic_version").close()  # an empty file would pass the check
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise InputError(
            f"{folder / SQLITE_NAME} is damaged ({verdict.splitlines()[-1]}). Restore another backup."
        )
    return scratch / SQLITE_NAME


def restore(folder: Path, engine: Engine, data: Path) -> None:
    if not (folder / SQLITE_NAME).is_file():
        raise InputError(f"{folder} is not a backup: it has no {SQLITE_NAME}.")
    with engine.connect() as connection:
        if any(count_rows(connection, table) for table in tables.metadata.sorted_tables):
            raise InputError(
                "This station already has records, and a restore never overwrites. "
                "Point `data` (and `database`, if it is set) at an empty place first."
            )
    # Opening migrates a database, so a copy is opened: the backup stays as it is, and may be read-only.
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        copy = _checked_copy(folder, Path(scratch))
        saved = open_database(sqlite_url(copy.parent))
        try:
            _copy_files(folder, data)
            if engine.dialect.name != "sqlite":
                _copy_rows(saved, engine)
                return
        finally:
            saved.dispose()
        engine.dispose()
        with replacing(data / SQLITE_NAME) as draft:
            copy.replace(draft)
