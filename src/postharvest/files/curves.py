"""Read one cycle of an electronic nose: a sheet with a time column and a column per gas sensor."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import InputError, UnreadableError
from postharvest.files.folders import SHEET_SUFFIXES
from postharvest.files.sheets import read_sheet

CURVE_SUFFIXES = frozenset({*SHEET_SUFFIXES, ".txt"})

_MINUTES_IN = {r"min(ute)?s?|分钟?": 1.0, r"s|sec(ond)?s?|秒": 1 / 60, r"ms|毫秒": 1 / 60_000}


class Curves(NamedTuple):
    channels: list[str]
    minutes: NDArray[np.float64]
    """Since the cycle began."""
    values: NDArray[np.float64]
    """[samples, channels]; NaN where a cell is no number."""


def read_curves(path: Path, channels: Sequence[str] = ()) -> Curves:
    """The named channels, in that order; by default, every column of numbers but the time."""
    try:
        sheet = read_sheet(path)
        clocks = [
            (name, factor)
            for name in sheet.table.columns
            for unit, factor in _MINUTES_IN.items()
            if re.fullmatch(rf"((time|t|时间)[\W_]+)?({unit})\W*", name, re.IGNORECASE)
        ]
        if not clocks:
            raise InputError(
                f"{sheet.name} has no column 'minute' or 'second', counted from the cycle's start."
            )
        clock, factor = clocks[0]
        others = [
            name for name in sheet.table.columns if name not in dict(clocks) and sheet.holds_numbers(name)
        ]
        if not (names := list(channels) or others):
            raise InputError(f"{sheet.name} has no column of numbers beside '{clock}'.")
        values = np.column_stack([sheet.numbers(name, strict=False) for name in names])
        return Curves(names, sheet.numbers(clock, strict=False) * factor, values)
    except InputError as error:
        raise UnreadableError(str(error)) from error
