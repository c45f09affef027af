"""Draft a sheet from a folder of photos."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from postharvest.errors import InputError
from postharvest.files.cells import as_typed, header_key, label_key, tidy
from postharvest.files.dates import hours_since_1970, moment_at, read_date, time_in_name
from postharvest.files.folders import SIMULATED_MARK, natural_key
from postharvest.files.grids import read_text_grid
from postharvest.files.pairs import Pair, pair_names
from postharvest.files.photos import PHOTO_SUFFIXES, photo_time
from postharvest.files.sheets import samples_in
from postharvest.files.starts import Starts, stages_at
from postharvest.progress import track

_GAP_HOURS = 1.0


@dataclass
class Draft:
    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    untimed: list[str] = field(default_factory=list)
    """Frames that needed a time for their stage, and have none."""


def read_offset(text: str) -> timedelta:
    """Hours (-8, 1.5, 2h), minutes (20min) or both (-1:30)."""
    match = re.fullmatch(
        r"([+-]?)(\d{1,6}(?:[.,]\d+)?)(?::([0-5]\d)| ?(h|hours?|m|min|minutes?))?", tidy(text)
    )
    if not match:
        raise InputError(f"--clock-offset takes hours, such as 8, -1.5 or -1:30, not '{text}'.")
    minutes = float(match[2].replace(",", ".")) * (1 if (match[4] or "h")[0] == "m" else 60) + int(
        match[3] or 0
    )
    return timedelta(minutes=-minutes if match[1] == "-" else minutes)


def _taken(folder: Path, name: str, to_the_minute: bool) -> datetime | None:
    """The name's time, else EXIF's, else the name's day. Copying changes a file's own date, so not that."""
    named = time_in_name(name.rpartition("/")[2])
    if named and named[1]:
        return named[0]
    # As in 2024-08-01/143000.jpg. Four digits would as likely count frames.
    if (nested := re.search(r"([^/]+)/(\d\d[-_.]?\d\d[-_.]?\d\d|\d\d[-_.]\d\d)\.\w+$", name)) and (
        joined := time_in_name(f"{nested[1]}_{nested[2]}")
    ):
        named = joined if joined[1] else named
    exif = photo_time(folder / name) if name.lower().endswith(tuple(PHOTO_SUFFIXES)) else None
    return exif or (named[0] if named and (named[1] or not to_the_minute) else None)


def _rows(names: list[str], words: Sequence[str], notes: list[str]) -> tuple[list[str], list[Pair]]:
    found = pair_names(names, words)
    if not found:
        if words:
            raise InputError(
                f"The photos' names do not pair by '{words[0]}' and '{words[1]}'. Check --views."
            )
        column = "photo" if names[0].lower().endswith(tuple(PHOTO_SUFFIXES)) else "cube"
        return [column], [Pair(name, None, name) for name in names]
    views, (pairs, unmarked) = list(words) or ["front", "back"], found
    for first, second, _ in pairs:
        if not (first and second):
            notes.append(f"{first or second} has no partner: its '{views[bool(first)]}' cell is empty.")
    notes += [f"{name} names no side: it is listed alone, under '{views[0]}'." for name in unmarked]
    return views, pairs + [Pair(name, None, name) for name in unmarked]


def _subfolder(pair: Pair) -> str:
    """The first folder that is more than the name of a side; "" if there is none."""
    folders = (pair.first or pair.second or "").split("/")[:-1]
    without_side = pair.sample.split("/")[:-1]
    for folder, rest in zip(folders, without_side, strict=False):
        if rest.strip("_- "):
            return folder if header_key(rest) == header_key(folder) else rest.strip("_- ")
    return ""


def _cure_of(pair: Pair, known: dict[str, str]) -> str | None:
    """The cure of the starts sheet that a folder, or the start of the file name, names."""
    *folders, name = (pair.first or pair.second or "").split("/")
    openings = [name[: mark.start()] for mark in re.finditer(r"[_ .-]", name)]
    keys = [header_key(label_key(part)) for part in (*folders, *reversed(openings))]
    # Cure 7 of the sheet may be the folder cure-07.
    numbers = [match[1] for key in keys[: len(folders)] if (match := re.fullmatch(r"\D*?0*(\d+)\D*", key))]
    return next((known[key] for key in (*keys, *numbers[:1]) if key in known), None)


def _cures(folder: Path, pairs: list[Pair], starts: Starts | None) -> list[str]:
    own = folder.resolve().name
    subfolders = [_subfolder(pair) for pair in pairs]
    if starts is None:
        return [name or own for name in subfolders]
    known = {header_key(label_key(name)): name for name in starts.by_cure if name}
    named = [_cure_of(pair, known) for pair in pairs]
    if not any(named):
        # Folders named by date are the days of one cure.
        separate = sorted(name for name in set(subfolders) if name and not read_date(tidy(name)))
        whole = _cure_of(Pair(f"{own}/", None, ""), known)
        if (len(separate) <= 1 and (whole or not known)) or (not separate and len(known) == 1):
            return [whole or next(iter(starts.by_cure)) or own] * len(pairs)
        raise InputError(
            f"The stage starts name the cures {', '.join(list(known.values())[:5]) or '(none)'}, but the "
            f"folders are {', '.join(separate[:5]) or own}. Give each start its folder's name as 'cure'."
        )
    return [cure or name or own for cure, name in zip(named, subfolders, strict=True)]


def _label(draft: Draft, starts: Starts, times: "pd.Series[float]") -> None:
    table, notes = draft.table, draft.notes
    table["stage"] = ""
    for cure, rows in table.groupby("cure", sort=False):
        own = starts.by_cure.get(str(cure)) or starts.by_cure.get("")
        if not own:
            notes.append(f"{cure} has no stage starts: its {len(rows)} frames have no stage.")
            continue
        clock = np.asarray(times[rows.index], np.float64)
        stages = stages_at(own, clock if starts.dated else np.asarray(rows["hours"], np.float64))
        table.loc[rows.index, "stage"] = stages
        clock = clock[~np.isnan(clock)]
        if outside := len(clock) - np.count_nonzero(stages != ""):
            notes.append(
                f"{cure}: {outside} of {len(rows)} frames fall in no known stage. The frames run from "
                f"{moment_at(clock[0])} to {moment_at(clock[-1])}; if that is wrong, give --clock-offset."
            )
        if unseen := [start.stage for start in own if start.stage and start.stage not in stages]:
            notes.append(f"{cure}: no frame falls in stage {', '.join(unseen)}.")
        for before, after in pairwise(own):
            if (
                before.stage.isdecimal()
                and after.stage.isdecimal()
                and int(after.stage) > int(before.stage) + 1
            ):
                notes.append(
                    f"{after.where}: stage {after.stage} follows stage {before.stage}. Give any stage "
                    "between them a row; with its start empty, the frames in doubt get no stage."
                )
        steps = np.diff(clock)
        for at in np.flatnonzero(steps > max(_GAP_HOURS, 3 * float(np.median(steps)))) if len(steps) else ():
            notes.append(f"{cure}: no frame for {steps[at]:.1f} hours after {moment_at(clock[at])}.")
    notes += [
        f"No frames were found for the cure {name}." for name in starts.by_cure.keys() - {"", *table["cure"]}
    ]
    if not starts.dated:
        notes.append("The starts are numbers, so they are read as hours since each cure's first frame.")
    if starts.zoned:
        notes.append("The starts' time zone is taken to be the camera's. If it is not, give --clock-offset.")
    if not any(table["stage"]):
        raise InputError(
            f"No frame falls in any stage. {notes[-1] if len(notes) == 1 else ' '.join(notes[:2])}"
        )


def draft_sheet(
    folder: Path,
    sheet_folder: Path,
    words: Sequence[str] = (),
    starts: Starts | None = None,
    offset: timedelta = timedelta(),
) -> Draft:
    """A row per photo or pair, with paths from `sheet_folder`. `offset` is added to the camera's clock."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the folder that holds the photos.")
    notes: list[str] = []
    views, pairs = _rows(samples_in(folder), words, notes)
    moments = [
        next(filter(None, (_taken(folder, name, starts is not None) for name in pair[:2] if name)), None)
        for pair in track(pairs, "Reading times")
    ]
    untimed = [
        pair.first or pair.second or "" for pair, moment in zip(pairs, moments, strict=True) if not moment
    ]
    if starts and not any(moments):
        raise InputError(
            f"No frame in {folder} has a readable time, in its name or in EXIF ({untimed[0]}, for one). "
            "Name them like 20240801_143000.jpg."
        )
    times = [hours_since_1970(moment + offset) if moment else np.nan for moment in moments]
    cures = _cures(folder, pairs, starts)
    keys = {cure: natural_key(cure) for cure in set(cures)}
    order = sorted(
        range(len(pairs)), key=lambda row: (keys[cures[row]], times[row] if moments[row] else np.inf)
    )
    table, clock = pd.DataFrame({"cure": [cures[row] for row in order]}), pd.Series(np.array(times)[order])
    if any(moments):
        table["time"] = [None if np.isnan(hours) else moment_at(hours) for hours in clock]
        table["hours"] = (clock - clock.groupby(table["cure"]).transform("min")).round(4)
        notes += [f"{name} has no readable time in its name or in EXIF." for name in untimed]
    try:
        prefix = Path(os.path.relpath(folder.resolve(), sheet_folder.resolve()))
    except ValueError:  # on another Windows drive
        prefix = folder.resolve()
    for side, view in enumerate(views):
        names = (pairs[row].second if side else pairs[row].first for row in order)
        table[view] = [name and (prefix / name).as_posix() for name in names]
    draft = Draft(table, notes, untimed if starts else [])
    if starts:
        _label(draft, starts, clock)
    # A model trained on this sheet must know that it saw no real crop.
    if any((each / SIMULATED_MARK).is_file() for each in (folder, folder.resolve().parent)):
        table["simulated"] = "yes"
    return draft


def loses_nothing(table: pd.DataFrame, path: Path) -> bool:
    """Whether the file is absent, or holds only rows that this draft has too."""
    if not path.exists():
        return True
    if path.suffix.lower() not in (".csv", ".tsv"):  # a workbook holds more than its rows show
        return False
    rows = {tuple(map(label_key, row)) for row in [list(table), *table.to_numpy(object).tolist()]}
    try:
        earlier = read_text_grid(path.name, path.read_bytes()).rows
    except InputError:
        return False
    return all(tuple(map(label_key, row)) in rows for row in earlier if any(map(as_typed, row)))
