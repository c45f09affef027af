"""Hand over a table of readings."""

import sys
from pathlib import Path

import pandas as pd

from postharvest.files.results import write_table
from postharvest.model.flags import is_unread


def deliver(table: pd.DataFrame, output: Path | None, rows_are: str) -> int:
    """Write the table, and say how its rows went. Gives the exit status."""
    write_table(table, output)
    unread = sum(map(is_unread, table["flag"]))
    flagged = sum(map(bool, table["flag"])) - unread
    if output or unread:
        summary = f"{len(table)} {rows_are}, {flagged} flagged, {unread} unreadable"
        print(f"{summary}: {output}" if output else summary, file=sys.stderr)
    return 1 if unread else 0
