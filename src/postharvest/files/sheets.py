"""A user's sheet, with a row per sample: read from a file, a folder or a DataFrame."""

import difflib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from postharvest.errors import InputError
from postharvest.files.cells import as_typed, header_key, is_blank, label_text, quoted, tidy, tidy_all
from postharvest.files.columns import text_columns, workbook_column
from postharvest.files.cubes import CUBE_SUFFIXES, one_path_per_cube
from postharvest.files.dates import read_durations, read_logged_times, read_times
from postharvest.files.folders import SHEET_SUFFIXES, Locator, list_files, split_worksheet
from postharvest.files.grids import MAX_BYTES, MAX_UNPACKED_BYTES, read_text_grid
from postharvest.files.habits import Habits, distinct, find_habits, is_numeric, serial_numbers
from postharvest.files.layout import find_table
from postharvest.files.numbers import Readings, read_numbers
from postharvest.files.photos import PHOTO_SUFFIXES
from postharvest.files.workbooks import XLS_START, ZIP_START, read_workbook_grid


def _by_row(codes: NDArray[np.intp], readings: Readings) -> Readings:
    """From the readings of a column's distinct cells, those of its rows."""
    bad = np.flatnonzero(np.isin(codes, list(readings.problems))).tolist()
    return Readings(readings.values[codes], {row: readings.problems[codes[row]] for row in bad})


@dataclass(frozen=True, eq=False)
class Sheet:
    """`table` holds the user's cells as typed. The methods read a column, named in any letter case."""

    table: pd.DataFrame
    name: str
    folder: Path
    row_numbers: NDArray[np.int64]
    habits: dict[str, Habits]
    repeated: frozenset[str] = frozenset()
    loose: bool = False
    """Whether the rows are a folder's or a list's files, which no user has put in columns."""

    def __len__(self) -> int:
        return len(self.table)

    def _matches(self, column: str) -> list[str]:
        if column in self.table.columns:
            return [column]
        return [name for name in self.table.columns if header_key(name) == header_key(column)]

    def has(self, column: str) -> bool:
        return bool(self._matches(column))

    def column(self, column: str) -> str:
        """The header as the sheet spells it."""
        matches = self._matches(column)
        if len(matches) > 1 or self.repeated.intersection(matches):
            raise InputError(f"{self.name} has more than one column named '{column}'. Rename all but one.")
        if matches:
            return matches[0]
        names, key = {header_key(name): name for name in self.table.columns}, header_key(column)
        near = difflib.get_close_matches(key, names, 1) or [each for each in names if key and key in each]
        hint = f" Did you mean '{names[near[0]]}'?" if near else ""
        listed = ", ".join(self.table.columns[:30]) + (", ..." if len(names) > 30 else "")
        raise InputError(f"{self.name} has no column '{column}'.{hint} Its columns are: {listed}.")

    def where(self, row: int) -> str:
        """The row as the user finds it in Excel."""
        return f"{self.name} row {self.row_numbers[row]}"

    def _read(self, column: str, times: bool) -> Readings:
        name = self.column(column)
        cells = self.table[name]
        if times and (dates := self._dates(name)):
            return _by_row(*dates)
        if is_numeric(cells):
            values = cells.to_numpy(np.float64, na_value=np.nan, copy=True)
            endless = np.flatnonzero(np.isinf(values)).tolist()
            values[endless] = np.nan
            return Readings(values, dict.fromkeys(endless, "is not a finite number. Correct it or empty it."))
        codes, typed = distinct(cells)
        texts = tidy_all(typed)
        durations = read_durations(texts) if times else None
        return _by_row(codes, durations or read_numbers(texts, self.habits[name].mark))

    def _dates(self, name: str) -> tuple[NDArray[np.intp], Readings] | None:
        """Each row's place among the column's distinct cells, and their times. None if none is a date."""
        cells, habits = self.table[name], self.habits[name]
        if is_numeric(cells) and not habits.serial and not (cells >= 19000101).any():
            return None
        codes, typed = distinct(cells)
        if logged := read_logged_times(typed):
            return codes, logged
        if habits.serial:
            unit, zero = habits.serial
            hours = (serial_numbers(tidy_all(typed)) - zero) * unit
            return codes, Readings(np.round(hours * 3600) / 3600, {})
        readings = read_times(tidy_all(typed), habits.orders)
        return (codes, readings) if readings else None

    def _describe(self, column: str, row: int, problem: str) -> str:
        name = self.column(column)
        return f"{quoted(self.table[name].iloc[row])} in column '{name}' {problem}"

    def _values(self, column: str, times: bool, strict: bool) -> NDArray[np.float64]:
        values, problems = self._read(column, times)
        if strict and problems:
            row, problem = next(iter(problems.items()))
            more = f" The column has {len(problems)} bad cells in all." if len(problems) > 1 else ""
            raise InputError(f"{self.where(row)}: {self._describe(column, row, problem)}{more}")
        return values

    def numbers(self, column: str, strict: bool = True) -> NDArray[np.float64]:
        """NaN for a blank. A bad cell is refused, or is NaN too if not `strict`."""
        return self._values(column, False, strict)

    def times(self, column: str, strict: bool = True) -> NDArray[np.float64]:
        """Numbers as typed, dates as hours since 1970, NaN for a blank."""
        return self._values(column, True, strict)

    def bad_cells(self, column: str, times: bool = False) -> dict[int, str]:
        """By row, a sentence on each cell that `numbers` (or `times`) would refuse."""
        problems = self._read(column, times)[1]
        return {row: self._describe(column, row, problem) for row, problem in problems.items()}

    def holds_dates(self, column: str) -> bool:
        """Whether most filled cells are dates. `times` then names any that are not."""
        if not (dates := self._dates(self.column(column))):
            return False
        values, problems = dates[1]
        others = sum(problem.startswith("is not a date") for problem in problems.values())
        return int(np.isfinite(values).sum()) + len(problems) > 2 * others

    def holds_numbers(self, column: str) -> bool:
        """Whether most filled cells are numbers. `numbers` then names any that are not."""
        values, problems = self._read(column, False)
        words = sum(problem.startswith("is not a number") for problem in problems.values())
        return int(np.isfinite(values).sum()) + len(problems) > 2 * words

    def labels(self, column: str) -> NDArray[np.str_]:
        """Names of classes or groups, "" for a blank. Spellings that differ only in case agree."""
        name = self.column(column)
        codes, texts = distinct(self.table[name])
        spellings = self.habits[name].spellings
        labels = [spellings.get(text.casefold(), text) for text in map(label_text, texts)]
        longest = max(labels, key=len, default="")
        if 4 * len(longest) * len(codes) > MAX_UNPACKED_BYTES:  # every row is stored at the longest's size
            row = int(np.argmax(codes == labels.index(longest)))
            raise InputError(f"{self.where(row)}: {self._describe(name, row, 'is too long for a name.')}")
        return np.array(labels, dtype=np.str_)[codes]

    def paths(self, column: str) -> list[Path | None]:
        """The files that a column names, relative to the sheet or absolute; None for a blank."""
        codes, texts = distinct(self.table[self.column(column)])
        locator = Locator(self.folder)
        found = [None if is_blank(tidy(text)) else locator.find(text) for text in texts]
        return [found[code] for code in codes]

    def file_columns(self, suffixes: Collection[str]) -> list[str]:
        """The columns in which at least half of the filled cells name a file with one of these suffixes."""
        endings, columns = tuple(suffix.lower() for suffix in suffixes), []
        for name in self.table.columns:
            if not is_numeric(self.table[name]):
                codes, typed = distinct(self.table[name].dropna().head(2000))
                texts = [tidy(text).lower().strip('"') for text in typed]
                named = [texts[code].endswith(endings) for code in codes if not is_blank(texts[code])]
                # A remark such as "retaken, see 12.jpg" does not make the notes a view.
                if any(named) and 2 * sum(named) >= len(named):
                    columns.append(name)
        return columns

    def take(self, rows: ArrayLike) -> "Sheet":
        """These rows (positions or a mask), still named in messages as the file numbers them."""
        picked = np.asarray(rows)
        picked = np.flatnonzero(picked) if picked.dtype == bool else picked.astype(np.intp)
        table = self.table.iloc[picked].reset_index(drop=True)
        return replace(self, table=table, row_numbers=self.row_numbers[picked])

    def with_column(self, name: str, values: Any) -> "Sheet":
        """A copy with this column added, or replaced if it is there."""
        name = self.column(name) if self.has(name) else name
        table = self.table.copy(deep=False)
        table[name] = values.to_numpy() if isinstance(values, pd.Series) else values
        return replace(self, table=table, habits=self.habits | find_habits(table[[name]]))


def _sheet(
    table: pd.DataFrame, name: str, folder: Path, row_numbers: NDArray[np.int64] | None = None
) -> Sheet:
    headers: dict[str, int] = {}
    repeated = set()
    for position, label in enumerate(table.columns):
        header = unique = as_typed(label)
        copies = 1
        while unique in headers:
            copies += 1
            unique = f"{header} ({copies})"
        if copies > 1 and not table.iloc[:, position].equals(table.iloc[:, headers[header]]):
            repeated.add(header)
        headers[unique] = position
    table = table.set_axis(list(headers), axis=1).reset_index(drop=True)
    numbers = np.arange(1, len(table) + 1, dtype=np.int64) if row_numbers is None else row_numbers
    return Sheet(table, name, folder, numbers, find_habits(table), frozenset(repeated))


def _from_file(path: Path, worksheet: str | None) -> Sheet:
    try:
        size = path.stat().st_size  # 0 for a pipe
        with path.open("rb") as file:
            data = b"" if size > MAX_BYTES else file.read((size or MAX_BYTES) + 1)
    except FileNotFoundError as error:
        raise InputError(f"There is no file or folder {path}. Check the name.") from error
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Close it if a program has it open."
        ) from error
    if max(size, len(data)) > MAX_BYTES:
        raise InputError(f"{path.name} is over {MAX_BYTES // 10**6} MB, the limit for a sheet. Split it.")
    if data.startswith((ZIP_START, XLS_START)):
        grid = read_workbook_grid(path.name, data, worksheet)
    else:
        grid = read_text_grid(path.name, data)
    del data
    layout, name, from_text = find_table(grid), grid.name, grid.separator is not None
    del grid
    columns = text_columns(layout.columns) if from_text else list(map(workbook_column, layout.columns))
    table = pd.concat(columns, axis=1, keys=range(len(columns))).set_axis(layout.header, axis=1)
    return _sheet(table, name, path.absolute().parent, layout.row_numbers)


def samples_in(folder: Path) -> list[str]:
    files = list_files(folder, {*PHOTO_SUFFIXES, *CUBE_SUFFIXES})
    photos = [name for name in files if name.lower().endswith(tuple(PHOTO_SUFFIXES))]
    cubes = [name for name in files if name.lower().endswith((".hdr", ".mat", ".npy"))]
    if not photos and not cubes:
        raise InputError(f"{folder} holds no photos or cubes. Name a sheet, or the folder that they are in.")
    # A few pictures beside each cube are its previews and masks; a few arrays among photos are not samples.
    return cubes if 5 * len(cubes) >= len(photos) else photos


def _from_folder(folder: Path) -> Sheet:
    files = samples_in(folder)
    labels = [name.partition("/")[0] if "/" in name else None for name in files]
    in_classes = 2 * labels.count(None) < len(files)
    table = pd.DataFrame({"photo": files, "label": labels} if in_classes else {"file": files})
    return replace(_sheet(table, folder.resolve().name or str(folder), folder.absolute()), loose=True)


def _is_sample(path: Path) -> bool:
    return path.suffix.lower() in {*PHOTO_SUFFIXES, *CUBE_SUFFIXES}


def _from_list(paths: list[Path]) -> Sheet:
    files: list[str] = []
    for path in one_path_per_cube(paths):
        if path.is_dir():
            files += [str(path / name) for name in samples_in(path)]
        elif path.suffix.lower() in SHEET_SUFFIXES:
            raise InputError(f"{path} is a sheet among other files. Give one sheet, or only photos or cubes.")
        else:
            files.append(str(path))
    if not files:
        raise InputError("No files were given. Name a sheet, a folder, or photos or cubes.")
    return replace(_sheet(pd.DataFrame({"file": files}), "the file list", Path.cwd()), loose=True)


def read_sheet(source: "str | os.PathLike[str] | pd.DataFrame | Sheet | Sequence[str | Path]") -> Sheet:
    """Read a CSV, TSV or Excel file (`book.xlsx#name` picks a worksheet), a folder, files or a DataFrame.

    A folder of class folders gives the columns `photo` and `label`; other folders and files give `file`.
    """
    if isinstance(source, Sheet):
        return source
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The DataFrame is empty. It needs a row for each sample.")
        if any(name is not None and name not in source.columns for name in source.index.names):
            source = source.reset_index()
        return _sheet(source, "the DataFrame", Path.cwd())
    named = [source] if isinstance(source, str | os.PathLike) else source
    paths = [Path(os.path.expanduser(each)) for each in named]  # noqa: PTH111 - Path's raises on ~1.jpg
    if len(paths) != 1 or (_is_sample(paths[0]) and not paths[0].is_dir()):
        return _from_list(paths)
    return _from_folder(paths[0]) if paths[0].is_dir() else _from_file(*split_worksheet(paths[0]))
