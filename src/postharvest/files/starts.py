"""A sheet of stage start times: a row per stage, or a row per cure with a column per stage."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import InputError
from postharvest.files.cells import as_typed, header_key, label_text, tidy
from postharvest.files.dates import moment_at
from postharvest.files.sheets import Sheet

_CURE = ("cure", "cureid", "batch", "run", "group", "folder", "barn", "炉次", "烤次", "批次", "炉号", "烤房")
_STAGE = ("stage", "phase", "period", "label", "阶段", "烘烤阶段", "时期")
_START = ("start", "starttime", "started", "starts", "begin", "from", "开始时间", "起始时间", "开始")
_CLOCK = ("time", "datetime", "hours", "hour", "时间", "时刻")
_DAY = ("date", "startdate", "日期", "开始日期")
_END = ("end", "endtime", "ended", "finish", "until", "结束", "结束时间")
_ZONE = re.compile(r"(?<=:\d\d)(\.\d+)? ?(z|utc|gmt|(utc|gmt)? ?[+-]\d\d?(:?\d\d)?)$", re.IGNORECASE)
_LONGEST_CURE_HOURS = 10_000


@dataclass(frozen=True)
class Start:
    stage: str
    """Empty for the end of the cure."""
    time: float
    """NaN where the cell is blank: the stage began, but nobody knows when."""
    end: float
    where: str


@dataclass(frozen=True)
class Starts:
    by_cure: dict[str, list[Start]]
    """Each cure's stages in order. The one key is "" if the sheet names no cure."""
    dated: bool
    """Whether times are hours since 1970, as opposed to hours since a cure's first frame."""
    zoned: bool


def _named(sheet: Sheet, names: tuple[str, ...]) -> str | None:
    keys = {header_key(re.sub(r"\(.*\)", "", tidy(column))): column for column in sheet.table.columns}
    return next((keys[name] for name in names if name in keys), None)


def _times(sheet: Sheet, column: str, day: str | None = None) -> Sheet:
    """The sheet with that column as wall-clock times, which is what a camera records."""
    texts = [_ZONE.sub("", tidy(cell)) for cell in sheet.table[column]]
    if day and not sheet.holds_dates(column):
        days = [moment_at(hours).date() if hours == hours else None for hours in sheet.times(day)]
        texts = [
            f"{date or ''} {text}".strip() if text else "" for date, text in zip(days, texts, strict=True)
        ]
    return sheet.with_column(column, texts)


def _long_rows(sheet: Sheet, stage: str) -> tuple[list[tuple[int, Start]], bool]:
    day, end = _named(sheet, _DAY), _named(sheet, _END)
    dated = [name for name in sheet.table.columns if name != end and sheet.holds_dates(name)]
    start = _named(sheet, _START + _CLOCK) or (dated[0] if len(dated) == 1 else None)
    if not start:
        raise InputError(f"{sheet.name} has no column of start times. Name that column 'start'.")
    sheet = _times(sheet, start, day if day != start else None)
    ends = _times(sheet, end).times(end) if end else np.full(len(sheet), np.nan)
    rows = []
    for row, (name, time) in enumerate(zip(sheet.labels(stage), sheet.times(start), strict=True)):
        if not name:
            raise InputError(f"{sheet.where(row)}: '{stage}' is blank. Name the stage, or delete the row.")
        rows.append(
            (row, Start("" if name.lower() in _END else str(name), time, ends[row], sheet.where(row)))
        )
    return rows, sheet.holds_dates(start)


def _wide_rows(sheet: Sheet, cure: str | None) -> tuple[list[tuple[int, Start]], bool]:
    dated = [name for name in sheet.table.columns if name != cure and sheet.holds_dates(name)]
    if len(dated) < 2:
        raise InputError(
            f"{sheet.name} is not a sheet of stage starts. Give it the columns cure, stage and start, "
            "or a row per cure with a column of start times per stage."
        )
    columns = [name for name in sheet.table.columns if name in dated or not any(sheet.labels(name))]
    # A row's other cells settle whether the day or the month comes first.
    stacked = sheet.take(np.repeat(np.arange(len(sheet)), len(columns)))
    cells = [as_typed(cell) for cell in sheet.table[columns].to_numpy(object).ravel()]
    times = _times(stacked.with_column("start times", cells), "start times").times("start times")
    rows = []
    for index, time in enumerate(times):
        row, column = index // len(columns), columns[index % len(columns)]
        stage = label_text(re.sub(r"(?i)^(stage|阶段)[ _]?(?=\d+$)", "", tidy(column)))
        if column in dated or stage.isdigit():
            where = f"{sheet.where(row)}, column '{column}'"
            rows.append((row, Start("" if header_key(column) in _END else stage, time, np.nan, where)))
    return rows, True


def _in_order(starts: list[Start], dated: bool) -> list[Start]:
    def shown(time: float) -> str:
        return f"{moment_at(time):%Y-%m-%d %H:%M}" if dated else f"hour {time:g}"

    def called(start: Start) -> str:
        return f"stage {start.stage}" if start.stage else "the end"

    if all(start.stage.isdecimal() for start in starts if start.stage):
        starts = sorted(starts, key=lambda start: int(start.stage) if start.stage else np.inf)
    seen: dict[str, Start] = {}
    for start in starts:
        if (first := seen.setdefault(start.stage, start)) is not start:
            raise InputError(
                f"{start.where}: {called(start)} already has a start ({first.where}). "
                "Delete one, or add a 'cure' column if they belong to different cures."
            )
        if not dated and start.time > _LONGEST_CURE_HOURS:
            raise InputError(f"{start.where}: {start.time:g} is no hour of a cure. Type a date and time.")
        if start.end <= start.time:
            raise InputError(f"{start.where}: {called(start)} ends before it starts. Correct the times.")
    for before, after in pairwise(start for start in starts if not np.isnan(start.time)):
        if after.time <= before.time:
            raise InputError(
                f"{after.where}: the start times are out of order. {called(after).capitalize()} is at "
                f"{shown(after.time)}, but {called(before)} is at {shown(before.time)} ({before.where}). "
                "Correct one of them."
            )
    return starts


def read_starts(sheet: Sheet) -> Starts:
    cure, stage = _named(sheet, _CURE), _named(sheet, _STAGE)
    rows, dated = _long_rows(sheet, stage) if stage else _wide_rows(sheet, cure)
    cures = sheet.labels(cure).tolist() if cure else [""] * len(sheet)
    # A cure's name is often typed, or merged, once above its stages.
    for row in range(1, len(cures)):
        cures[row] = cures[row] or cures[row - 1]
    by_cure: dict[str, list[Start]] = {}
    for row, start in rows:
        by_cure.setdefault(cures[row], []).append(start)
    zoned = any(_ZONE.search(tidy(cell)) for cell in sheet.table.to_numpy(object).ravel())
    return Starts({name: _in_order(starts, dated) for name, starts in by_cure.items()}, dated, zoned)


def stages_at(starts: list[Start], times: NDArray[np.float64]) -> NDArray[np.object_]:
    """The stage at each time; "" before the first start, after an end, and where a start is not known."""
    stages = np.full(len(times), "", dtype=object)
    second = 0.5 / 3600  # keeps a frame taken at the very start inside its stage, despite rounding
    for index, start in enumerate(starts):
        later = [other.time for other in starts[index + 1 :]]
        until = later[0] if later else np.inf
        if np.isnan(later).all():  # the cure has not got further, or its end was not noted
            until = np.inf
        stages[(times + second >= start.time) & (times + second < np.fmin(until, start.end))] = start.stage
    return stages
