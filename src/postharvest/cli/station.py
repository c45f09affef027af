"""`postharvest station`: set up a station, and work on its records. All but `restore` can run beside it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App

from postharvest.cli.arguments import Output
from postharvest.errors import InputError, needs_extra

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from postharvest.station.settings import Settings

app = App(name="station", help="Set up, back up and export from a station.")


@contextmanager
def _records(station: Path, *, must_exist: bool = False) -> Iterator[tuple["Settings", "Engine"]]:
    with needs_extra("barn"):
        from sqlalchemy.exc import DBAPIError

        from postharvest.station.settings import read_settings
        from postharvest.station.station import open_records
        from postharvest.station.storage.database import SQLITE_NAME, cause

    settings = read_settings(station)
    if must_exist and not settings.database and not (settings.data / SQLITE_NAME).exists():
        raise InputError(f"{settings.data} holds no records. Check `data` in {station.name}.")
    engine = open_records(settings)
    try:
        yield settings, engine
    except DBAPIError as error:
        raise InputError(f"The database failed: {cause(error)}.") from error
    finally:
        engine.dispose()


@app.command(sort_key=0)
def init(folder: Path, /) -> None:
    """Write an example station file, register map, schedule and systemd unit into a folder."""
    from postharvest.curing.schedule_file import BUILT_IN, EXAMPLE

    with needs_extra("barn"):
        from postharvest.station.settings import EXAMPLES

    copies = {folder / path.name: path for path in sorted(EXAMPLES.iterdir())}
    copies[folder / "schedule.toml"] = BUILT_IN / f"{EXAMPLE}.toml"
    if taken := [path for path in copies if path.exists()]:
        raise InputError(f"{taken[0]} exists already. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for copy, original in copies.items():
        shutil.copyfile(original, copy)
    print(
        f"Put your barns in {folder / 'station.toml'}, then run: postharvest serve {folder / 'station.toml'}"
    )


@app.command(sort_key=1)
def key(
    station: Path,
    name: str,
    /,
    *,
    role: Literal["viewer", "operator", "device"] = "viewer",
    barn: str | None = None,
) -> None:
    """Issue a key to a person or a device. It is shown only once.

    Parameters
    ----------
    station
        The station file.
    name
        Who it is for. The log records this name.
    role
        A viewer looks, an operator also acts, and a device only sends readings and frames.
    barn
        The one barn that a device may send to.
    """
    with _records(station) as (settings, engine), engine.connect() as connection:
        from postharvest.station.credentials import Holder, issue
        from postharvest.station.sign_in_links import address_for_people, link_with_qr_code

        if barn is not None and barn not in {entry.id for entry in settings.barn}:
            raise InputError(f"--barn: {station.name} has no barn with the id {barn!r}.")
        made = issue(connection, Holder(name, role, barn))
    print(made if role == "device" else link_with_qr_code(address_for_people(settings, settings.port), made))


@app.command(sort_key=2)
def keys(station: Path, /) -> None:
    """List who has a key."""
    with _records(station) as (_, engine), engine.connect() as connection:
        from postharvest.station.credentials import holders

        for holder in holders(connection).values():
            print(holder.name, holder.role, *([f"barn {holder.barn}"] if holder.barn else []), sep="\t")


@app.command(sort_key=3)
def revoke(station: Path, name: str, /) -> None:
    """Take a key back. It stops working within a second or two."""
    with _records(station) as (_, engine), engine.connect() as connection:
        from postharvest.station import credentials

        credentials.revoke(connection, name)


@app.command(sort_key=4)
def backup(station: Path, /, *, output: Output) -> None:
    """Copy the database, the frames and the models to a folder, while the station runs."""
    with _records(station, must_exist=True) as (settings, engine):
        from postharvest.station.storage.backup import back_up

        print(f"Backed up the database and {back_up(engine, settings.data, output)} new files to {output}")


@app.command(sort_key=5)
def restore(station: Path, folder: Path, /) -> None:
    """Fill an empty station, on SQLite or PostgreSQL, from a backup folder."""
    with _records(station) as (settings, engine):
        from postharvest.station.station import only_station
        from postharvest.station.storage import backup

        with only_station(settings):
            backup.restore(folder, engine, settings.data)
    print(f"Restored {folder}")


@app.command(sort_key=6)
def export(station: Path, /, *, output: Output, cure: list[str] | None = None) -> None:
    """Write finished cures as sheets for `train stage` and `train schedule`.

    Parameters
    ----------
    station
        The station file.
    output
        A new or empty folder.
    cure
        The id of an ended cure; by default, every flue cure that finished.
    """
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is not an empty folder. Give -o another name.")
    with _records(station, must_exist=True) as (settings, engine), engine.connect() as connection:
        from postharvest.station.clock import Clock
        from postharvest.station.export import export_cures
        from postharvest.station.station import stored_mark

        clock = Clock()
        if mark := stored_mark(connection):
            clock.offsets = mark.offsets
        sheets = export_cures(connection, settings.data, clock, cure or ())
    sheets.to_folder(output)
    print(f"Wrote {output}. To train, run there:\n{sheets.commands()}", end="")
