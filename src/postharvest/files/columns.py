"""Give each column of a sheet its type: numbers where that loses nothing of how they were typed."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from postharvest.files.cells import FORMULA_START, TypedNumber
from postharvest.files.numbers import marks_shown

Cells = NDArray[np.object_]

_GUARD = re.compile(f"^'(?={FORMULA_START})")  # the apostrophe that `write_table` puts before such text
_WHOLE = re.compile(r"|0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"|-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]\d\d)?", re.ASCII)


def _text(cells: Cells) -> "pd.Series[Any]":
    return pd.Series(np.where(cells == "", np.nan, cells), dtype="str")


def _unguarded(cells: Cells) -> "pd.Series[Any]":
    if "'" in "".join(cells.tolist()):
        cells = np.array([_GUARD.sub("", text) for text in cells], dtype=object)
    return _text(cells)


def _numbers(values: NDArray[np.float64]) -> "pd.Series[Any]":
    filled = values[~np.isnan(values)]
    if len(filled) and (np.abs(filled) < 2**53).all() and not (filled % 1).any():
        return pd.Series(values).astype("int64" if len(filled) == len(values) else "Int64")
    return pd.Series(values)


def _from_text(cells: Cells) -> "pd.Series[Any]":
    if not _DECIMAL.fullmatch(cells[0]):
        return _unguarded(cells)
    codes, texts = pd.factorize(cells)
    if not any(texts) or not all(map(_DECIMAL.fullmatch, texts)):
        return _unguarded(cells)
    values = np.array([float(text or "nan") for text in texts])
    if all(map(_WHOLE.fullmatch, texts)):
        return _numbers(values[codes])
    if any(text and repr(value) != text for text, value in zip(texts, values.tolist(), strict=True)):
        values = np.array([TypedNumber(text) if text else np.nan for text in texts], dtype=object)
    return pd.Series(values[codes], dtype=values.dtype)


def text_columns(columns: list[Cells]) -> "list[pd.Series[Any]]":
    """The columns of a CSV file, whose cells are all text."""
    typed = [_from_text(cells) for cells in columns]
    if any("," in marks_shown(each.dropna()[:500].tolist()) for each in typed if each.dtype == "str"):
        # Beside decimal commas, 1.234 may be a thousand and more, so it stays text until it is settled.
        return [
            column if column.dtype == "str" or column.dtype.kind == "i" else _text(cells)
            for cells, column in zip(columns, typed, strict=True)
        ]
    return typed


def workbook_column(cells: Cells) -> "pd.Series[Any]":
    if set(map(type, cells)) == {str}:
        return _text(cells)
    blank = cells == ""
    values = np.where(blank, np.nan, cells)
    if set(map(type, cells[~blank])) <= {int, float}:
        return _numbers(values.astype(float))
    return pd.Series(values, dtype=object)
