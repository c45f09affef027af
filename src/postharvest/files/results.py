"""Write a table of results as CSV, TSV, Excel or JSON. Text stays text, and a failed run loses nothing."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from postharvest.errors import InputError
from postharvest.files.atomic import replacing
from postharvest.files.cells import FORMULA_START, TypedNumber, as_typed

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")

_FORMULA = re.compile(FORMULA_START)
_HARMLESS = re.compile(r"\s*([+-][\d.,\s]*([eE][+-]?\d+)?%?|-+)\s*")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_TEXT = 1_048_576, 16_384, 32_767


def check_table_path(path: Path | str | None) -> None:
    """Refuse a name that `write_table` cannot use. Call it before long work."""
    if path is None:
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'results.csv'}.")
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"Cannot write a table to {path}. End its name with {', '.join(TABLE_SUFFIXES)}.")
    if blocking := next((parent for parent in path.parents if parent.is_file()), None):
        raise InputError(f"Cannot write {path}: {blocking} is a file, not a folder. Choose another name.")


def _plain(cell: Any) -> Any:
    if isinstance(cell, str | TypedNumber):
        return cell
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, np.floating):
        cell = float(str(cell))  # float32's 0.1, not 0.10000000149
    elif isinstance(cell, np.integer | np.bool_):
        cell = cell.item()
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else str(cell)
    return cell if isinstance(cell, int | date) else as_typed(cell)


def _rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Rows of plain Python values, with None for a blank."""
    for start in range(0, len(frame), 5000):
        part = frame.iloc[start : start + 5000]
        columns = (
            cells.to_numpy() if cells.dtype == np.float32 else cells.tolist() for _, cells in part.items()
        )
        yield from zip(*(map(_plain, cells) for cells in columns), strict=True)


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return str(cell) if isinstance(cell, TypedNumber) else cell


def _write_text(frame: pd.DataFrame, file: TextIO, separator: str, line_end: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator=line_end)
    writer.writerow(_inert(str(name)) for name in frame.columns)
    writer.writerows(map(_inert, row) for row in _rows(frame))


def _print_text(frame: pd.DataFrame) -> None:
    _write_text(frame, table := io.StringIO(), ",", "\n")
    text = table.getvalue()
    try:
        text.encode(sys.stdout.encoding or "utf-8", "surrogatepass")
    except UnicodeEncodeError:  # a Windows pipe, whose code page would lose these cells
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode("utf-8-sig", "backslashreplace"))
    else:
        sys.stdout.write(text)


def _write_json(frame: pd.DataFrame, file: TextIO) -> None:
    names = [str(name) for name in frame.columns]
    encode = json.JSONEncoder(ensure_ascii=False, default=as_typed).encode
    file.write("[")
    for index, row in enumerate(_rows(frame)):
        file.write(("," if index else "") + "\n" + encode(dict(zip(names, row, strict=True))))
    file.write("\n]\n")


def _write_workbook(frame: pd.DataFrame, path: Path, draft: Path) -> None:
    from xlsxwriter import Workbook

    if len(frame) >= _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS:
        raise InputError(f"The table is too large for Excel. Write {path.with_suffix('.csv')} instead.")
    with draft.open("wb") as file, Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        bold = book.add_format({"bold": True})
        codes = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "0.0#%")
        day, moment, percent = (book.add_format({"num_format": code}) for code in codes)
        sheet.freeze_panes(1, 0)
        for column, (name, cells) in enumerate(frame.head(200).items()):
            texts = [
                str(name),
                *(f"{cell:.6g}" if isinstance(cell, float) else as_typed(cell) for cell in cells),
            ]
            width = max(len(text.encode("gb18030", "replace")) for text in texts)  # Chinese is twice as wide
            sheet.set_column(column, column, min(width, 60) + 2)
            sheet.write_string(0, column, str(name), bold)
        for index, row in enumerate(_rows(frame), 1):
            for column, cell in enumerate(row):
                if cell is None or cell == "":
                    continue
                if isinstance(cell, bool):
                    sheet.write_boolean(index, column, cell)
                elif isinstance(cell, TypedNumber) and cell.text.endswith("%"):
                    sheet.write_number(index, column, cell / 100, percent)
                elif isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 10**15):
                    sheet.write_number(index, column, cell)
                elif isinstance(cell, date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(index, column, cell, moment if isinstance(cell, datetime) else day)
                elif len(text := as_typed(cell)) <= _EXCEL_TEXT:
                    sheet.write_string(index, column, text)
                else:
                    raise InputError(
                        f"Row {index + 1} has a cell too long for Excel. Write {path.stem}.csv instead."
                    )


def write_table(frame: pd.DataFrame, path: Path | str | None) -> None:
    """Write the table in the format that the suffix names; with no path, as CSV on stdout."""
    if path is None:
        _print_text(frame)
        return
    check_table_path(path)
    path = Path(path)
    suffix = path.suffix.lower()
    with replacing(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(frame, path, draft)
            return
        # Excel reads UTF-8 only after a byte-order mark.
        encoding = "utf-8" if suffix == ".json" else "utf-8-sig"
        with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            if suffix == ".json":
                _write_json(frame, file)
            else:
                _write_text(frame, file, "\t" if suffix == ".tsv" else ",", "\r\n")
