"""Look through an .xlsx file before loading it: refuse what would not fit in memory, find percent cells.

calamine allocates the whole rectangle around a worksheet's cells, and tells nothing of number formats.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

from postharvest.errors import InputError
from postharvest.files.grids import (
    ALWAYS_UNPACKED_BYTES,
    MAX_CELLS,
    MAX_EXPANSION,
    MAX_UNPACKED_BYTES,
    check_size,
    unpacks_too_far,
)

_MAX_INDEX_BYTES, _MAX_INDEX_TAGS = 20_000_000, 1_000_000
_PIECE_BYTES = 1 << 21
_PLAIN_CELL, _PREFIXED_CELL = re.compile(rb"<c[\s>/]"), re.compile(rb":c[\s>/]")
_USUAL_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"(?: s="(\d+)")?(?: t="\w+")?(/?)>')
_REFERENCE = re.compile(r"\$?([A-Za-z]+)\$?(\d+)")


@dataclass
class _Extent:
    rows: int = 0
    columns: int = 0
    cells: int = 0
    text_bytes: int = 0
    percent: list[tuple[int, int]] = field(default_factory=list)


def is_percent_format(code: str) -> bool:
    """Whether the format scales by 100. A quoted or escaped % is only printed."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", code)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - 64
    return number


def _require_stated_sizes(archive: ZipFile, entries: list[ZipInfo]) -> None:
    """calamine unpacks a part to its end, whatever size the zip's index gives."""
    for entry in entries:
        longer = copy(entry)
        longer.file_size += 1
        with archive.open(longer) as file:
            if sum(map(len, iter(partial(file.read, _PIECE_BYTES), b""))) > entry.file_size:
                raise ValueError(f"{entry.filename} is longer than stated")


def _refuse_doctype(*_: object) -> None:
    raise ValueError("a DOCTYPE, whose entities can multiply the text")


def _index(name: str, archive: ZipFile, part: str) -> ElementTree.Element:
    if archive.getinfo(part).file_size > _MAX_INDEX_BYTES:
        raise unpacks_too_far(name)
    data = archive.read(part)
    if data.count(b"<") > _MAX_INDEX_TAGS:
        raise unpacks_too_far(name)
    if b"<!DOCTYPE" in data.replace(b"\0", b""):  # in UTF-16 too
        _refuse_doctype()
    return ElementTree.fromstring(data)


def _percent_styles(styles: ElementTree.Element) -> set[str]:
    codes = {"9": "0%", "10": "0.00%"}
    codes |= {
        each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")
    }
    formats = (codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/*"))
    return {str(index) for index, code in enumerate(formats) if is_percent_format(code)}


def _pieces(archive: ZipFile, part: str) -> Iterator[bytes]:
    """The part in pieces that each end before a tag."""
    rest = b""
    with archive.open(part) as file:
        while piece := file.read(_PIECE_BYTES):
            whole, mark, after = (rest + piece).rpartition(b"<")
            yield whole
            rest = mark + after if len(after) < _PIECE_BYTES else b"<c "  # an endless tag is no usual cell
    yield rest


def _quick_extent(name: str, archive: ZipFile, part: str, percent: set[str]) -> _Extent | None:
    """Survey cells spelled as Excel spells them; None if some are not."""
    extent = _Extent()
    styles = {style.encode() for style in percent} | ({b""} if "0" in percent else set())
    for piece in _pieces(archive, part):
        found = _USUAL_CELL.findall(piece)
        if len(found) != len(_PLAIN_CELL.findall(piece)) or _PREFIXED_CELL.search(piece):
            return None
        if cells := [cell for cell in found if not cell[3]]:
            columns = {letters: _column_number(letters.decode()) for letters in {cell[0] for cell in cells}}
            extent.rows = max(extent.rows, *map(int, {cell[1] for cell in cells}))
            extent.columns = max(extent.columns, *columns.values())
            extent.cells += len(cells)
            check_size(name, extent.rows, extent.columns)
            if styles:
                extent.percent += [
                    (int(row) - 1, columns[at] - 1) for at, row, style, _ in cells if style in styles
                ]
    return extent


def _exact_extent(name: str, archive: ZipFile, part: str, percent: set[str], lengths: list[int]) -> _Extent:
    extent = _Extent()
    row = column = 0
    cell: dict[str, str] = {}
    value: list[str] = []

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell
        tag = tag.rpartition(":")[2]
        value.clear()
        if tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0
        elif tag == "c":
            cell, place = attributes, _REFERENCE.fullmatch(attributes.get("r", ""))
            row, column = (int(place[2]), _column_number(place[1])) if place else (row, column + 1)
        elif tag in ("v", "is"):
            extent.rows, extent.columns = max(extent.rows, row), max(extent.columns, column)
            extent.cells += 1
            check_size(name, extent.rows, extent.columns)
            if cell.get("s", "0") in percent:
                extent.percent.append((row - 1, column - 1))

    def closed(tag: str) -> None:
        if value and tag.rpartition(":")[2] == "v" and cell.get("t") == "s":
            extent.text_bytes += lengths[int("".join(value))]
            if extent.text_bytes > MAX_UNPACKED_BYTES:
                raise unpacks_too_far(name)

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = value.append, _refuse_doctype
    with archive.open(part) as file:
        parser.ParseFile(file)
    return extent


def _string_lengths(name: str, archive: ZipFile, part: str) -> list[int]:
    """The size of each shared string, which is stored once but loaded for every cell that shows it."""
    data = archive.read(part)
    claimed = re.findall(rb"""ount=["'](\d+)""", data[:2000])
    if max(map(int, claimed), default=0) > 10 * MAX_CELLS or data.count(b"si>") > 2 * MAX_CELLS:
        raise unpacks_too_far(name)
    return [len(item) for item in re.split(rb"<(?:\w+:)?si[\s>/]", data)[1:]]


def survey_xlsx(name: str, data: bytes) -> dict[str, list[tuple[int, int]]]:
    """Each worksheet's percent cells as (row, column) from 0. Refuses a workbook past the limits."""
    with ZipFile(io.BytesIO(data)) as archive:
        entries = [entry for entry in archive.infolist() if "/media/" not in entry.filename]
        allowed = min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * len(data)))
        if sum(entry.file_size for entry in entries) > allowed:
            raise unpacks_too_far(name)
        _require_stated_sizes(archive, entries)
        parts = {entry.filename.lower(): entry.filename for entry in entries}
        if "xl/workbook.xml" not in parts:
            raise InputError(f"{name} is not an .xlsx workbook. Save it as .xlsx or CSV.")
        styles, strings = parts.get("xl/styles.xml"), parts.get("xl/sharedstrings.xml")
        percent = _percent_styles(_index(name, archive, styles)) if styles else set()
        lengths = _string_lengths(name, archive, strings) if strings else []
        links = _index(name, archive, parts["xl/_rels/workbook.xml.rels"])
        targets = {link.get("Id"): re.sub("^(/?xl/)?", "xl/", link.get("Target", "")) for link in links}
        extents: dict[str, _Extent] = {}
        area = unpacked = 0
        for tab in _index(name, archive, parts["xl/workbook.xml"]).iterfind("{*}sheets/*"):
            link = next(value for key, value in tab.items() if key.endswith("}id"))
            if part := parts.get(posixpath.normpath(targets.get(link, "")).lower()):
                unpacked += archive.getinfo(part).file_size
                if unpacked > MAX_UNPACKED_BYTES:
                    raise unpacks_too_far(name)
                extent = _quick_extent(name, archive, part, percent)
                if not extent or extent.cells * max(lengths, default=0) > MAX_UNPACKED_BYTES:
                    extent = _exact_extent(name, archive, part, percent, lengths)
                extents[tab.get("name", "")] = extent
                area += max(extent.rows * extent.columns, extent.cells)
                unpacked += extent.text_bytes
                if area > MAX_CELLS or unpacked > MAX_UNPACKED_BYTES:
                    raise unpacks_too_far(name)
    return {title: extent.percent for title, extent in extents.items()}
