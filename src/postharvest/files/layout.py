"""Find the table in a grid: its header, and its rows without titles, units, totals and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import InputError
from postharvest.files.cells import as_typed, quoted, tidy
from postharvest.files.grids import Grid, check_size
from postharvest.files.numbers import UNITS
from postharvest.progress import log

Row = Sequence[Any]

FILE_NAME = re.compile(r".\.(jpe?g|png|tiff?|bmp|webp|hei[cf]|hdr|mat|np[yz]|raw|bil)$", re.IGNORECASE)
_FIGURE = re.compile(r"[+-]?[\d.,]*\d[\d.,:/ Tt%年月日eE+-]*")
_UNIT = re.compile(rf"[(\[].*[)\]]|{UNITS}|units?|单位|-|/", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|sd|std|stdev|median|min|max|count|"
    r"合计|总计|小计|平均值?|均值|标准差|最大值|最小值)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_NOTE = re.compile(r"#\s|```|(notes?|source|注|备注|说明|记录人|制表人?|审核人?) ?:", re.IGNORECASE)
_HEADER_WITHIN = 50


@dataclass
class Layout:
    header: list[str]
    columns: list[NDArray[np.object_]]
    row_numbers: NDArray[np.int64]


def _filled(row: Row) -> dict[int, str]:
    return {index: text for index, cell in enumerate(row) if (text := tidy(cell))}


def _holds_values(cells: dict[int, str]) -> bool:
    return any(_FIGURE.fullmatch(text) or FILE_NAME.search(text) for text in cells.values())


def _header_position(top: list[dict[int, str]], named: list[int], used: list[int]) -> int | None:
    """The row of words that names the most columns, with only narrower rows (titles, details) above it."""
    best, widest_values = None, 0
    for at, cells in enumerate(top[:_HEADER_WITHIN]):
        if len(cells) > 1 and any(FILE_NAME.search(text) for text in cells.values()):
            break
        if _holds_values(cells):
            widest_values = max(widest_values, named[at])
        elif named[at] > widest_values and 2 * named[at] >= max(named) and not _is_note(cells):
            # Of two rows as wide, the one before a blank line is a title, if values follow the other.
            after_title = (
                best == at - 1 and _follows_gap(used, at) and any(map(_holds_values, top[at + 1 : at + 3]))
            )
            if best is None or named[at] + after_title > named[best]:
                best = at
    return best


def _is_note(cells: dict[int, str]) -> bool:
    return len(cells) == 1 and any(map(_NOTE.match, cells.values()))


def _find_header(grid: Grid, used: list[int]) -> tuple[dict[int, str], int]:
    """The column names, and the position in `used` of the first row of data."""
    top = [_filled(grid.rows[index]) for index in used[: 4 * _HEADER_WITHIN]]
    counts = Counter(column for cells in top for column in cells)
    usual = {column for column, count in counts.items() if 3 * count > len(top)} or set(counts)
    named = [len({text for column, text in cells.items() if column in usual}) for cells in top]
    at = _header_position(top, named, used)
    widest = named.index(max(named))
    # A header may hold numbers, such as wavelengths or stages; a narrow row of words above it is a title.
    if at is None or (at < widest and 2 * named[at] <= named[widest] and _follows_gap(used, widest)):
        return _numbered_header(grid, top[widest], used[widest]), widest + 1
    header = top[at]
    if at and len(top[at - 1]) > 1 and not _follows_gap(used, at) and not _holds_values(top[at - 1]):
        header = {column: text for column, text in top[at - 1].items() if column in usual} | header
    below = top[at + 1] if at + 2 < len(top) else {}
    if below and not _holds_values(below) and _holds_values(top[at + 2]):
        if _names_units(below):
            return header, at + 2
        # A second row of names fills gaps in the first, and leaves some of its own.
        if (usual & set(below)) - set(header) and set(header) - set(below):
            return header | below, at + 2
    return header, at + 1


def _names_units(cells: dict[int, str]) -> bool:
    return all(_UNIT.fullmatch(text) for text in cells.values())


def _follows_gap(used: list[int], at: int) -> bool:
    return at > 0 and used[at] > used[at - 1] + 1


def _numbered_header(grid: Grid, cells: dict[int, str], index: int) -> dict[int, str]:
    texts = cells.values()
    if any(FILE_NAME.search(text) for text in texts) or all(_FIGURE.fullmatch(text) for text in texts):
        raise InputError(
            f"{grid.name} has no row of column names: row {index + 1} already holds data "
            f"({quoted(next(iter(texts)))}). Add a row above it that names each column."
        )
    return cells


def _without_footer(grid: Grid, body: list[int], width: int) -> list[int]:
    """Leave out totals and notes below the table, unless their first word is also a label in it."""
    end = len(body)
    while end > 1 and len(body) - end < 20:
        cells = _filled(grid.rows[body[end - 1]])
        column, first = next(iter(cells.items()), (0, ""))
        if any(FILE_NAME.search(text) for text in cells.values()):
            break
        lone = len(cells) == 1 and width > 2 and not _FIGURE.fullmatch(first)
        if _SUMMARY.fullmatch(first):
            word = grid.rows[body[end - 1]][column]
            if any(word in grid.rows[index][column : column + 1] for index in body[: end - 1]):
                break
        elif not (_NOTE.match(first) or (lone and (_follows_gap(body, end - 1) or first.count(" ") > 2))):
            break
        end -= 1
    for index in body[end:]:
        first = next(iter(_filled(grid.rows[index]).values()), "")
        log.warning(
            "%s row %d (%s) is a total or a note, and is left out.", grid.name, index + 1, quoted(first)
        )
    return body[:end]


def _is_used(row: Row) -> bool:
    for cell in row:  # noqa: SIM110 - twice as quick as any(), and it runs for every row
        if cell != "" and (not isinstance(cell, str) or cell[0].isalnum() or tidy(cell)):
            return True
    return False


def _without_asides(rows: Sequence[Row], body: list[int], header_row: Row) -> list[int]:
    """Leave out comments, subtotals, and the header again where two files were joined."""

    def is_aside(row: Row) -> bool:
        if row[0].startswith("# "):
            return not any(row[1:])
        return row[0].lower() in ("小计", "subtotal") or (
            row[1:] == header_row[1:] and tidy(row[0]) == tidy(header_row[0])
        )

    last = header_row[-1] if len(header_row) > 1 else None
    return [
        index
        for index in body
        if not isinstance(first := (row := rows[index])[0], str)
        or not (first[:1] in "#小sS" or last is None or row[-1] == last)  # spares most rows the call
        or not is_aside(row)
    ]


def _stand_in_name(position: int) -> str:
    from xlsxwriter.utility import xl_col_to_name

    return f"column {xl_col_to_name(position)}"


def find_table(grid: Grid) -> Layout:
    rows = grid.rows
    check_size(grid.name, 1, max(map(len, rows), default=0))
    used = [index for index, row in enumerate(rows) if _is_used(row)]
    if not used:
        raise InputError(f"{grid.name} is empty. It needs a row of column names, then a row for each sample.")
    header, first = _find_header(grid, used)
    header_row = rows[used[first - 1]]
    body = _without_footer(grid, _without_asides(rows, used[first:], header_row), len(header))
    if not body:
        raise InputError(f"{grid.name} has column names but no rows. Add a row for each sample.")
    samples = [rows[index] for index in body]
    lengths, named = Counter(map(len, samples)), max(len(header_row), max(header, default=0) + 1)
    width = max(named, *lengths)
    if grid.separator and width > named:
        _refuse_overlong(grid, body, named, usual=lengths.most_common(1)[0][0])
    check_size(grid.name, len(body), width)
    if min(lengths) < width:
        samples = [(*row, *[""] * (width - len(row))) for row in samples]
    table = np.fromiter(chain.from_iterable(samples), object, len(body) * width).reshape(-1, width)
    names, columns = [], []
    for position, cells in enumerate(table.T):
        if position in header or any(tidy(cell) for cell in set(cells)):
            typed = as_typed(header_row[position]).strip() if position < len(header_row) else ""
            name = header.get(position) or _stand_in_name(position)
            names.append(typed if tidy(typed) == name else name)
            columns.append(cells)
    return Layout(names, columns, np.array(body, dtype=np.int64) + 1)


def _refuse_overlong(grid: Grid, body: list[int], width: int, usual: int) -> None:
    """An unquoted separator in a cell moves every later cell of its row under the wrong name."""
    for index in body:
        row = grid.rows[index]
        if len(row) > width and (len(row) > usual or any(cell.strip() for cell in row[width:])):
            raise InputError(
                f"{grid.name} row {index + 1} has {len(row)} cells, but there are {width} column names. Put "
                f"quote marks around any cell that holds {grid.separator!r} (such as a decimal comma), "
                "or name the extra column."
            )
