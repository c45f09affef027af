"""A sheet's raw rows, the limits on their size, and the reader for delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from postharvest.errors import InputError
from postharvest.files.text import decode_text

MAX_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 400_000_000
MAX_EXPANSION, ALWAYS_UNPACKED_BYTES = 100, 50_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 10_000_000

_SEPARATORS = ["\t", ";", ",", "，", "|"]


@dataclass
class Grid:
    """Rows as the file holds them, titles and all. An empty cell is ""."""

    name: str
    rows: Sequence[Sequence[Any]]
    separator: str | None = None


def check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} spans at least {rows:,} rows by {columns:,} columns; the limits are {MAX_ROWS:,} "
            f"rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. "
            "Delete any stray cells far from the table, or split it."
        )


def unpacks_too_far(name: str) -> InputError:
    return InputError(
        f"{name} unpacks to more than can be read (the limits are {MAX_CELLS:,} cells in all worksheets, "
        f"{MAX_UNPACKED_BYTES // 10**6} MB, and {MAX_EXPANSION} times the file's size). "
        "Save the one worksheet as CSV, or split it."
    )


def _separator(text: str) -> str:
    """The separator that splits the most lines, and splits them most evenly."""
    lines = [line[:20_000] for line in islice(io.StringIO(text[:500_000], newline=""), 200) if line.strip()]

    def fit(separator: str) -> tuple[int, int]:
        rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return widths.total(), max(widths.values(), default=0)

    best = max(_SEPARATORS, key=fit)
    return best if 2 * fit(best)[0] >= min(len(lines), 20) or fit(",")[0] < fit(best)[0] > 1 else ","


def read_text_grid(name: str, data: bytes) -> Grid:
    text = decode_text(name, data)
    if re.match(r"\s*(<[?!a-zA-Z][^\n]*>|[\[{]\s*[{\"\[])", text[:500]):
        raise InputError(f"{name} holds a web page, XML or JSON, not a table. Save it as .xlsx or CSV.")
    stated = re.match(r'"?sep=(.)"?[^\S\r\n]*(?=[\r\n])', text)
    text = text[stated.end() :] if stated else text
    separator = stated[1] if stated else _separator(text)
    height = max(text.count("\n"), text.count("\r"), 1)
    check_size(name, height, text.count(separator) // height + 1)
    return Grid(name, _split(name, text, separator), separator)


def _split(name: str, text: str, separator: str) -> list[tuple[str, ...]]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="").readlines()
    check_size(name, 1, max(lines, key=len, default="").count(separator) + 1)
    # Tuples, as the garbage collector would go through a million lists again and again.
    rows: list[tuple[str, ...]] = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        if '"' not in text:
            rows.extend(map(tuple, reader))
            return rows
        for row in reader:
            if reader.line_num > done + 1:
                # A cell may span lines, but a stray quote mark would swallow the rows below it.
                next(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            done = reader.line_num
            rows.append(tuple(row))
    except csv.Error as error:
        raise InputError(
            f'{name} row {len(rows) + 1} has a quote mark (") that is never closed, or a cell of over '
            f"{csv.field_size_limit():,} characters. Correct that cell."
        ) from error
    return rows
