"""Excel workbooks: .xlsx through calamine, .xls through xlrd, which unlike calamine tells number formats."""

import io
from collections.abc import Iterable
from typing import Any

from postharvest.errors import InputError
from postharvest.files.cells import TypedNumber
from postharvest.files.grids import MAX_CELLS, Grid, unpacks_too_far
from postharvest.files.layout import FILE_NAME
from postharvest.files.xlsx_survey import is_percent_format, survey_xlsx
from postharvest.progress import log

ZIP_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"

Rows = list[list[Any]]


def _percent(fraction: float) -> TypedNumber:
    """Excel stores a cell that shows 85% as 0.85; the user typed 85 and means 85."""
    return TypedNumber(f"{fraction * 100:.14g}%")


def _fill_merged(name: str, rows: Rows, merged: Iterable[tuple[int, int, int]]) -> None:
    """Copy each merged cell's value from its first row down to its last."""
    filled = 0
    for top, bottom, column in merged:
        if top < len(rows) and column < len(rows[top]):
            below = rows[top + 1 : bottom + 1]
            filled += len(below)
            if filled > MAX_CELLS:
                raise InputError(f"{name} has merged cells that overlap. Open it in Excel and save it again.")
            for row in below:
                # A row with nothing else in it is no sample.
                if any(cell != "" for cell in row):
                    row.extend([""] * (column + 1 - len(row)))
                    row[column] = rows[top][column]


def _xlsx_worksheets(name: str, data: bytes, wanted: str | None) -> dict[str, Rows]:
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    percent_cells = survey_xlsx(name, data)
    worksheets = {}
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
        visible = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
        for title in _titles(name, [tab.name for tab in tabs], visible, wanted):
            in_percent = percent_cells[title]  # so that no worksheet is loaded unsurveyed
            sheet = book.get_sheet_by_name(title, load_merged_cells=True)
            rows: Rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            for row in rows:
                if CellError in map(type, row):
                    row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
            for down, across in in_percent:
                if down < len(rows) and across < len(rows[down]) and type(rows[down][across]) in (int, float):
                    rows[down][across] = _percent(rows[down][across])
            _fill_merged(name, rows, ((top, end[0], left) for (top, left), end in sheet.merged_cell_ranges))
            worksheets[title] = rows
    return worksheets


def _xls_worksheets(name: str, data: bytes, wanted: str | None) -> dict[str, Rows]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
    )
    cells = 0
    for sheet in map(book.sheet_by_index, range(book.nsheets)):  # each row is padded up to its last cell
        cells += sum(map(sheet.row_len, range(sheet.nrows)))
        if cells > MAX_CELLS:
            raise unpacks_too_far(name)
    percent = [is_percent_format(book.format_map[style.format_key].format_str) for style in book.xf_list]

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            if cell.value < 366:  # a time of day or a running time, not a day in 1900
                minutes, seconds = divmod(round(cell.value * 86400), 60)
                return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
            return moment if cell.value % 1 else moment.date()
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_NUMBER and percent[cell.xf_index]:
            return _percent(cell.value)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    worksheets = {}
    visible = [sheet.name for sheet in book.sheets() if not sheet.visibility]
    for title in _titles(name, book.sheet_names(), visible, wanted):
        sheet = book.sheet_by_name(title)
        rows = [[value(cell) for cell in sheet.row(index)] for index in range(sheet.nrows)]
        _fill_merged(name, rows, ((top, below - 1, left) for top, below, left, _ in sheet.merged_cells))
        worksheets[title] = rows
    return worksheets


def _titles(name: str, titles: list[str], visible: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return visible
    matching = [title for title in titles if title.strip().casefold() == wanted.strip().casefold()]
    if not matching:
        raise InputError(f"{name} has no worksheet '{wanted}'. Its worksheets are: {', '.join(titles)}.")
    return matching


def _rank(rows: Rows) -> tuple[bool, bool, bool]:
    """How much a worksheet looks like samples rather than notes."""
    cells = [filled for row in rows[:200] if (filled := [cell for cell in row if cell != ""])]
    names_files = any(isinstance(cell, str) and FILE_NAME.search(cell) for row in cells for cell in row)
    return len(cells) > 1 and names_files, sum(len(row) > 1 for row in cells) > 1, bool(cells)


def read_workbook_grid(name: str, data: bytes, wanted: str | None) -> Grid:
    """The wanted worksheet, or else the only one that holds the samples."""
    try:
        read = _xlsx_worksheets if data.startswith(ZIP_START) else _xls_worksheets
        worksheets = read(name, data, wanted)
    except (InputError, KeyboardInterrupt, SystemExit, ImportError, MemoryError):
        raise
    except BaseException as error:  # damage surfaces as any error, and calamine's panics are not Exceptions
        raise InputError(
            f"{name} is damaged, protected by a password, or not an Excel workbook. "
            "Open it in Excel and save it as .xlsx with no password, or as CSV."
        ) from error
    ranks = {title: _rank(rows) for title, rows in worksheets.items()}
    best = [title for title, rank in ranks.items() if any(rank) and rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(
            f"{name} has a table on several worksheets: {', '.join(best)}. "
            f'Choose one by adding it to the file name, such as "{name}#{best[0]}".'
        )
    if not best:
        return Grid(name, [])
    if sum(map(any, ranks.values())) > 1:
        log.warning("Reading the worksheet '%s' of %s. For another, write %s#NAME.", best[0], name, name)
    return Grid(f"{name}#{best[0]}" if wanted else name, worksheets[best[0]])
