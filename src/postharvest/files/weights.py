"""Moisture from the oven-drying weights."""

import numpy as np
from numpy.typing import NDArray

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet


def _weights(sheet: Sheet, fresh: str, dry: str, tare: str | None) -> list[NDArray[np.float64]]:
    names = [sheet.column(name) for name in (fresh, dry, tare) if name]
    if len(set(names)) < len(names):
        raise InputError("--fresh, --dry and --tare must each name a different column.")
    columns = [sheet.numbers(name, strict=False) for name in names]
    return columns if tare else [*columns, np.zeros(len(sheet))]


def weight_problems(sheet: Sheet, fresh: str, dry: str, tare: str | None = None) -> dict[int, str]:
    """By row, what makes its weights impossible. A blank weight is no problem: the row has no moisture."""
    wet, dried, tin = _weights(sheet, fresh, dry, tare)
    rules = [
        ((wet <= 0) | (dried <= 0) | (tin < 0), "a weight is zero or negative"),
        (dried > wet, "the dry weight is more than the fresh weight; they may be swapped"),
        (
            (tin >= dried) | (tin >= wet),
            "the tare is not less than the dry weight; the fresh and dry weights must both include the tare",
        ),
    ]
    problems: dict[int, str] = {}
    for name in filter(None, (fresh, dry, tare)):
        problems = sheet.bad_cells(name) | problems
    for broken, reason in rules:
        for row in np.flatnonzero(broken).tolist():
            given = f"fresh {wet[row]:g}, dry {dried[row]:g}" + (f", tare {tin[row]:g}" if tare else "")
            problems.setdefault(row, f"{reason} ({given.replace('nan', 'blank')}). Correct it or empty it.")
    return dict(sorted(problems.items()))


def moisture_from_weights(sheet: Sheet, fresh: str, dry: str, tare: str | None = None) -> NDArray[np.float64]:
    """Percent on the wet basis, 100 (fresh - dry) / (fresh - tare); NaN where a weight is blank."""
    if problems := weight_problems(sheet, fresh, dry, tare):
        row, problem = next(iter(problems.items()))
        more = f" `postharvest check` lists all {len(problems)} such rows." if len(problems) > 1 else ""
        raise InputError(f"{sheet.where(row)}: {problem}{more}")
    wet, dried, tin = _weights(sheet, fresh, dry, tare)
    return 100 * (wet - dried) / (wet - tin)
