"""Numbers as people type them: decimal commas, thousands marks, 85%, 12.5 g."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from postharvest.files.cells import is_blank

DecimalMark = Literal[".", ",", "unsure"]

UNITS = (
    r"%|mg|kg|g|克|千克|公斤|°\s?[cf]|°|度|h|hrs?|hours?|小时|d|days?|天|min|minutes?|分钟|s|秒|"
    r"mm|cm|m|nm|毫米|厘米|ppm|ml|l|mv|v"
)
_NUMBER = re.compile(rf"([+-]?) ?([\d.,' ’]*\d[.,]?)(e[+-]?\d+)? ?({UNITS})?", re.IGNORECASE | re.ASCII)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NO_NUMBER = frozenset(["none", "无", "missing", "nd", "n.d."])


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(rf"(\d*|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)([{decimal}]\d*)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class Reading(NamedTuple):
    """A cell's value (NaN for none) and, if the cell is bad, the rest of a sentence that says why."""

    value: float
    problem: str = ""


class Readings(NamedTuple):
    """The values of several cells, and the problems of the bad ones by their place."""

    values: NDArray[np.float64]
    problems: dict[int, str]


def gather(readings: Sequence[Reading]) -> Readings:
    problems = {place: reading.problem for place, reading in enumerate(readings) if reading.problem}
    return Readings(np.array([reading.value for reading in readings], np.float64), problems)


def marks_shown(texts: Sequence[str]) -> set[str]:
    """The decimal marks that these cells prove: 1,5 and 1.234,5 prove a comma, while 1,234 proves nothing."""
    shown: set[str] = set()
    for text in texts:
        if ("," in text or "." in text) and (number := _NUMBER.fullmatch(text)):
            fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(number[2])]
            if len(fitting) == 1:
                shown.add(fitting[0])
    return shown


def _read(text: str, mark: DecimalMark | None) -> tuple[Reading, str]:
    if is_blank(text) or text.lower() in _NO_NUMBER:
        return Reading(math.nan), ""
    number = _NUMBER.fullmatch(text)
    fitting = [each for each, spelling in _SPELLINGS.items() if number and spelling.fullmatch(number[2])]
    if not number or not fitting:
        return Reading(math.nan, "is not a number. Type a number, or leave the cell empty."), ""
    sign, digits, exponent, unit = number.groups("")
    decimal = fitting[0]
    if _EITHER_WAY.fullmatch(digits) and not exponent:
        if mark == "unsure" or (mark is None and "," in digits):
            whole, fraction = re.split("[.,]", digits)
            return Reading(
                math.nan,
                f"could be {whole}{fraction} or {whole}.{fraction}. "
                f"Type it as {whole}{fraction}, or with a fourth decimal: {digits}0.",
            ), ""
        decimal = mark or "."
    value = float(sign + re.sub(rf"[^\d{decimal}]", "", digits).replace(",", ".") + exponent)
    if not math.isfinite(value):
        return Reading(math.nan, "is too large a number. Correct it, or leave the cell empty."), ""
    return Reading(value), unit.lower().removesuffix("s") or unit.lower()


def read_numbers(texts: Sequence[str], mark: DecimalMark | None) -> Readings:
    """Read a column's tidied cells. 85% is 85, as it is in a column headed "moisture (%)"."""
    pairs = [_read(text, mark) for text in texts]
    readings = [reading for reading, _ in pairs]
    units = {index: unit for index, (reading, unit) in enumerate(pairs) if not math.isnan(reading.value)}
    kinds = set(units.values())
    if kinds == {"", "%"}:
        bare = [index for index, unit in units.items() if not unit]
        if all(abs(readings[index].value) <= 1 for index in bare):
            problem = "could be a fraction or a percentage, since other cells have a % sign. Type it with %."
            for index in bare:
                if readings[index].value:
                    readings[index] = Reading(math.nan, problem)
    elif len(kinds) > 1:
        usual = "" if "" in kinds else next(iter(units.values()))
        for index, unit in units.items():
            if unit != usual:
                problem = (
                    "has a unit that other cells lack. Type the whole column in one unit, as plain numbers."
                )
                readings[index] = Reading(math.nan, problem)
    return gather(readings)
