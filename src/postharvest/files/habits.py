"""How each column was typed, judged from all of its cells, so that a few of its rows are read alike."""

import re
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from postharvest.files.cells import as_typed, is_blank, label_text, tidy_all
from postharvest.files.dates import settle_orders
from postharvest.files.numbers import DecimalMark, marks_shown

_TIME_HEADER = re.compile(r"date|time|taken|start|stamp|when|\bend\b|日期|时间|时刻|开始|结束", re.IGNORECASE)
# The ways a date is stored as a number: its range from 2009 to about 2064, hours in a unit, and 1970's value.
_SERIALS = [(40_000, 60_000, 24, 25_569), (1.2e9, 3e9, 1 / 3600, 0), (1.2e12, 3e12, 1 / 3.6e6, 0)]
_SERIAL = re.compile(r"\d{5,13}([.,]\d+)?", re.ASCII)


def serial_numbers(texts: list[str]) -> NDArray[np.float64]:
    """A comma in such a number can only be a decimal comma."""
    return np.array([np.nan if is_blank(text) else float(text.replace(",", ".")) for text in texts])


def is_numeric(cells: "pd.Series[Any]") -> bool:
    return cells.dtype.kind in "iuf"


def distinct(cells: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Each row's place among the column's distinct texts, so that each text is parsed once."""
    if cells.dtype == object or cells.dtype == "str":
        texts = cells.to_numpy(object, na_value="") if cells.dtype == "str" else list(map(as_typed, cells))
        codes, found = pd.factorize(np.asarray(texts, dtype=object))
        return codes, found.tolist()
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    plain = values.to_numpy() if cells.dtype == np.float32 else values.tolist()
    return codes, [as_typed(value) for value in plain]


class Habits:
    """One column's habits. Each is worked out when first asked for, as most columns are never read."""

    def __init__(self, name: str, cells: "pd.Series[Any]", sheet: "dict[str, Habits]") -> None:
        self._name, self._cells, self._sheet = name, cells, sheet

    @cached_property
    def _typed(self) -> tuple[NDArray[np.intp], list[str]]:
        codes, texts = distinct(self._cells[:0] if self._cells.dtype.kind in "iufM" else self._cells)
        return codes, tidy_all(texts)

    @cached_property
    def _marks(self) -> set[str]:
        return marks_shown(self._typed[1])

    @cached_property
    def mark(self) -> DecimalMark | None:
        """How 1,234 and 1.234 are read. None: a point is a decimal point, and a comma is in doubt."""
        if len(self._marks) == 1:
            return "," if "," in self._marks else "."
        # A comma in another column cannot settle this one, but it puts 1.234 in doubt.
        return "unsure" if any("," in column._marks for column in self._sheet.values()) else None

    @cached_property
    def orders(self) -> frozenset[str]:
        return settle_orders(self._typed[1])

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The commonest spelling of each label that was typed in more than one letter case."""
        codes, texts = self._typed
        if len({text.casefold().rstrip(".。") for text in texts}) == len(texts):
            return {}
        counts: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            counts[label_text(text)] += count
        return {text.casefold(): text for text, _ in reversed(counts.most_common())}

    @cached_property
    def serial(self) -> tuple[float, float] | None:
        """For dates stored as numbers (Excel's, or Unix time): hours in a unit, and the value at 1970."""
        if not _TIME_HEADER.search(self._name):
            return None
        if is_numeric(self._cells):
            values = self._cells.dropna().to_numpy(np.float64)
        elif all(_SERIAL.fullmatch(text) or is_blank(text) for text in self._typed[1]):
            values = serial_numbers(self._typed[1])
            values = values[~np.isnan(values)]
        else:
            return None
        for low, high, unit, zero in _SERIALS:
            if len(values) and low <= values.min() and values.max() <= high:
                return unit, zero
        return None


def find_habits(table: pd.DataFrame) -> dict[str, Habits]:
    habits: dict[str, Habits] = {}
    habits.update({str(name): Habits(str(name), cells, habits) for name, cells in table.items()})
    return habits
