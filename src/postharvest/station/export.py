"""Ended cures as sheets that `train stage` and `train schedule` take as they are."""

import shutil
import tempfile
import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from sqlalchemy import Connection

from postharvest.curing.alarms import CHANNEL_NAMES
from postharvest.curing.messages import Message
from postharvest.errors import InputError
from postharvest.files.results import write_table
from postharvest.station.clock import Clock
from postharvest.station.cure_log import good_frames, hourly
from postharvest.station.storage import queries, tables
from postharvest.station.storage.queries import Record

Rows = list[dict[str, Any]]
_NOT_SENSORS = {
    "cure",
    "hour",
    "stage",
    "stage_hours",
    "photo",
    "switch_hour",
    "dry_offset",
    "wet_offset",
    "simulated",
}


def stage_labels(times: Sequence[float], events: Sequence[Record]) -> list[tuple[int, str] | None]:
    """The stage at each time, and whose word that is: the schedule's, unless an operator corrected it.

    A correction holds until the schedule moves on past it, and caps the frames before it, since leaf never
    goes back. No model's own reading is ever used as a label.
    """
    changes: list[tuple[float, int, str]] = []
    for event in events:
        if event["kind"] == "correction":
            since, stage = event["data"]["since"], event["data"]["stage"]
            earlier = [change for change in changes if change[0] < since]
            changes = [change if change[1] <= stage else (change[0], stage, "operator") for change in earlier]
            changes.append((since, stage, "operator"))
        elif event["kind"] == "stage":
            stage = event["data"]["stage"]
            if not (changes and changes[-1][2] == "operator" and changes[-1][1] >= stage):
                changes.append((max(event["time"], changes[-1][0] if changes else 0), stage, "schedule"))
    starts = [change[0] for change in changes]
    places = [bisect_right(starts, time) - 1 for time in times]
    return [changes[place][1:] if place >= 0 else None for place in places]


def _schedule_rows(cure: Record, rows: Rows, events: Sequence[Record]) -> Rows:
    zero, preset = cure["plan"]["hour_zero"], cure["plan"]["preset"]
    began = [(event["time"], event["data"]["stage"]) for event in events if event["kind"] == "stage"]
    rows = [row for row in rows if "@dry" in row]
    log: Rows = []
    for row, after in zip(rows, [*rows[1:], *rows[-1:]], strict=True):
        stage = int(row["@stage"])
        start = max(
            (time for time, number in began if number == stage and time <= row["@time"]), default=None
        )
        if start is None:
            continue
        if stage == began[0][1] and start == began[0][0]:  # it may have begun before the cure was opened
            start = min(start, zero + 3600 * sum(step[2] + step[3] for step in preset[: stage - 1]))
        end = next(
            (time for time, number in began if time > max(start, began[0][0]) and number != stage), None
        )
        if end is None and cure["outcome"] == "finished" and stage == len(preset):
            end = rows[-1]["@time"]
        decided = after if after["@stage"] == stage else row
        log.append(
            {"hour": row["hour"], "stage": stage, "stage_hours": round((row["@time"] - start) / 3600, 3)}
            | {name: value for name, value in row.items() if name[0] != "@" and name not in _NOT_SENSORS}
            | ({"photo": row["@frame"]} if "@frame" in row else {})
            | {
                "switch_hour": end and round((end - zero) / 3600, 3),
                "dry_offset": round(decided["@dry"] - preset[stage - 1][0], 1),
                "wet_offset": round(decided["@wet"] - preset[stage - 1][1], 1),
            }
        )
    return log


@dataclass
class Export:
    data: Path
    sheets: dict[str, Rows] = field(
        default_factory=lambda: {"stages.csv": [], "schedule.csv": [], "log.csv": []}
    )

    def add(self, connection: Connection, cure: Record, clock: Clock) -> None:
        span, zero = (cure["barn"], cure["started"], cure["ended"]), cure["plan"]["hour_zero"]
        first = {"cure": f"{cure['barn']}-{clock.local(cure['started']):%Y%m%d}-{cure['id'][:6]}"}
        inputs = {name: value for name, value in cure["plan"]["inputs"].items() if name not in _NOT_SENSORS}
        last = inputs | ({"simulated": "yes"} if cure["simulated"] else {})
        events = queries.between(connection, tables.events, *span)
        frames = [frame for frame in good_frames(connection, *span) if (self.data / frame["file"]).is_file()]
        for frame, label in zip(
            frames, stage_labels([frame["time"] for frame in frames], events), strict=True
        ):
            if label:
                row = {
                    "hour": round((frame["time"] - zero) / 3600, 4),
                    "photo": frame["file"],
                    "stage": label[0],
                }
                self.sheets["stages.csv"].append(first | row | {"stage_from": label[1]} | last)
        rows = _schedule_rows(cure, hourly(queries.trend(connection, *span), frames, zero), events)
        self.sheets["schedule.csv"] += [first | row | last for row in rows]
        for event in events:
            said = " ".join(Message(**message).text() for message in event["messages"])
            when = {"time": clock.local(event["time"]).isoformat(timespec="seconds")}
            what = {
                "kind": event["kind"],
                "who": event["who"],
                "event": said,
                "text": event["data"].get("text", ""),
            }
            self.sheets["log.csv"].append(first | when | what)

    def commands(self) -> str:
        """The training commands that fit the sensors in these sheets."""
        columns = dict.fromkeys(name for row in self.sheets["schedule.csv"] for name in row)
        odour = [name for name in columns if name.startswith("odour")]
        sensors: dict[str, list[str]] = {
            "image": [name for name in ("photo", "yellow_share") if name in columns],
            "moisture": [name for name in ("weight_loss", "stem_moisture") if name in columns],
            "odour": odour,
        }
        if not any(sensors.values()):
            sensors = {"air": [name for name in columns if name in CHANNEL_NAMES]}
        named = " ".join(f"--sensor {name}={','.join(found)}" for name, found in sensors.items() if found)
        by_cure, roles = "--group cure --time hour", "switch=switch_hour,dry=dry_offset,wet=wet_offset"
        lines = {
            "stages.csv": f"postharvest train stage stages.csv --target stage {by_cure} -o stage.phm",
            "schedule.csv": f"postharvest train schedule schedule.csv --target {roles} {by_cure} "
            f"--use hour,stage,stage_hours {named} -o schedule.phm",
        }
        return "".join(f"{line}\n" for name, line in lines.items() if self.sheets[name])

    def _photos(self) -> list[str]:
        return sorted({row["photo"] for rows in self.sheets.values() for row in rows if "photo" in row})

    def _write_sheets(self, folder: Path) -> None:
        for name, rows in self.sheets.items():
            if rows:
                write_table(pd.DataFrame(rows), folder / name)
        (folder / "commands.txt").write_text(self.commands(), encoding="utf-8")

    def to_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in self._photos():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.data / name, folder / name)
        self._write_sheets(folder)

    def as_zip(self) -> Iterator[bytes]:
        """A piece at a time, since a season's frames fit neither the memory nor, twice over, the disk."""
        pipe = _Pipe()
        with (
            tempfile.TemporaryDirectory() as scratch,
            zipfile.ZipFile(pipe, "w", strict_timestamps=False) as archive,
        ):
            self._write_sheets(Path(scratch))
            for sheet in sorted(Path(scratch).iterdir()):
                archive.write(sheet, sheet.name, zipfile.ZIP_DEFLATED)
            for name in self._photos():
                archive.write(self.data / name, name)
                yield pipe.drain()
        yield pipe.drain()


class _Pipe:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: bytes, /) -> int:
        self._pieces.append(bytes(piece))
        return len(piece)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def flush(self) -> None: ...

    def close(self) -> None: ...


def export_cures(
    connection: Connection, data: Path, clock: Clock, ids: Sequence[str] = (), most: int | None = None
) -> Export:
    """The cures named, however they ended; else the flue cures that finished: all, or the newest `most`."""
    named = []
    for name in dict.fromkeys(ids):
        if not (cure := queries.one(connection, tables.cures, {"id": name})) or cure["ended"] is None:
            raise InputError(
                f"No ended cure has the id {name!r}. End it first, or check the id on its record."
            )
        named.append(cure)
    if not (chosen := named or queries.cures(connection, most, outcome="finished", kind="flue")[::-1]):
        raise InputError("No flue cure has finished yet, so there is nothing to export.")
    export = Export(data)
    for cure in chosen:
        export.add(connection, cure, clock)
    return export
