"""How early or late each change of stage was called."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from postharvest.model.arrays import Array


def stage_changes(measured: Array, called: Array, hours: Array, lines: Sequence[Array]) -> pd.DataFrame:
    """A row for each stage that a timeline entered: `line`, `stage` and `hours_late` (negative if early).

    `hours_late` is NaN for a change that was never called. The stage that a timeline opens in is no change.
    """
    changes = []
    for line, rows in enumerate(lines):
        known = measured[rows][np.isfinite(measured[rows])]
        for stage in np.unique(known[known > known[:1]]):
            began, noticed = rows[measured[rows] >= stage], rows[called[rows] >= stage]
            changes.append(
                (line, int(stage), hours[noticed[0]] - hours[began[0]] if len(noticed) else np.nan)
            )
    return pd.DataFrame(changes, columns=["line", "stage", "hours_late"]).astype({"hours_late": float})


def summarise_changes(hours_late: "pd.Series[float]") -> dict[str, float]:
    return {
        "changes": len(hours_late),
        "never_called": int(hours_late.isna().sum()),
        "mean_hours_late": float(hours_late.mean()),
        "mean_hours_off": float(hours_late.abs().mean()),
        "earliest": float(hours_late.min()),
        "latest": float(hours_late.max()),
    }


def steps_back(called: Array, lines: Sequence[Array]) -> int:
    """How often the stage shown is earlier than the one shown before."""
    return sum(int((np.diff(called[rows][np.isfinite(called[rows])]) < 0).sum()) for rows in lines)
