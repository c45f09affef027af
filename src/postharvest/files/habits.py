"""How each column was typed, judged from all of its cells, so that a few of its rows are read alike."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from postharvest.files.cells import as_typed, label_text, tidy
from postharvest.files.dates import ORDERS, settle_orders
from postharvest.files.numbers import DecimalMark, marks_shown, settle_mark

_TIME_HEADER = re.compile(r"date|time|taken|start|stamp|when|日期|时间|时刻", re.IGNORECASE)
# The ways a date is stored as a number: its range from 2009 to about 2064, hours in a unit, and 1970's value.
_SERIALS = [(40_000, 60_000, 24, 25_569), (1.2e9, 3e9, 1 / 3600, 0), (1.2e12, 3e12, 1 / 3.6e6, 0)]


@dataclass(frozen=True)
class Habits:
    mark: DecimalMark | None = None
    orders: frozenset[str] = ORDERS
    spellings: dict[str, str] = field(default_factory=dict)
    """The commonest spelling of each label that was typed in more than one letter case."""
    serial: tuple[float, float] | None = None
    """For dates stored as numbers (Excel's, or Unix time): hours in a unit, and the value at 1970."""


def is_numeric(cells: "pd.Series[Any]") -> bool:
    return cells.dtype.kind in "iuf"


def distinct(cells: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Each row's place among the column's distinct texts, so that each text is parsed once."""
    if cells.dtype == object:
        cells = pd.Series([as_typed(cell) for cell in cells], dtype=object)
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    plain = values.to_numpy() if cells.dtype == np.float32 else values.tolist()
    return codes, [as_typed(value) for value in plain]


def _serial(name: str, cells: "pd.Series[Any]") -> tuple[float, float] | None:
    if not _TIME_HEADER.search(name):
        return None
    filled = cells.dropna()
    if not len(filled) or not (is_numeric(filled) or isinstance(filled.iloc[0], float)):
        return None
    values = pd.to_numeric(filled, errors="coerce")
    return next(((unit, zero) for low, high, unit, zero in _SERIALS if values.between(low, high).all()), None)


def _spellings(codes: NDArray[np.intp], texts: list[str]) -> dict[str, str]:
    if len({text.casefold().rstrip(".。") for text in texts}) == len(texts):
        return {}
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts[label_text(text)] += count
    return {text.casefold(): text for text, _ in reversed(counts.most_common())}


def find_habits(table: pd.DataFrame) -> dict[str, Habits]:
    marks, parts = {}, {}
    for name in map(str, table.columns):
        cells = table[name]
        codes, typed = distinct(cells[:0] if cells.dtype.kind in "iufM" else cells)
        texts = [tidy(text) for text in typed]
        marks[name] = marks_shown(texts)
        parts[name] = settle_orders(texts), _spellings(codes, texts), _serial(name, cells)
    anywhere = set().union(*marks.values())
    return {name: Habits(settle_mark(marks[name], anywhere), *parts[name]) for name in marks}
