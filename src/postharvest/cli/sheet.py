"""`postharvest sheet`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from postharvest.cli.arguments import OptionalOutput, check_outputs
from postharvest.errors import InputError


def sheet(
    folder: Path,
    /,
    *,
    output: OptionalOutput = None,
    stages: Path | None = None,
    clock_offset: Annotated[str, Parameter(allow_leading_hyphen=True)] = "0",
    views: str | None = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Draft a sheet from a folder of photos: pair sides by name, read times, label a time-lapse.

    Parameters
    ----------
    folder
        The photos of one cure, or a subfolder for each cure.
    output
        A .csv or .xlsx file. Default: CSV on the screen.
    stages
        A sheet of stage start times, with the columns cure, stage and start.
    clock_offset
        Hours to add to the camera's clock, such as 8 or -1:30.
    views
        The two words that tell the views apart in file names, such as cam1,cam2.
        Default: front/back, a/b, 正面/背面 and the like.
    overwrite
        Replace the output even if something has been typed into it.
    """
    from postharvest.files.drafts import draft_sheet, loses_nothing, read_offset
    from postharvest.files.results import check_table_path, write_table
    from postharvest.files.sheets import read_sheet
    from postharvest.files.starts import read_starts

    words = [word.strip() for word in views.replace("，", ",").split(",")] if views else []
    if views and (len(words) != 2 or len({*words} - {"", "cure", "time", "hours", "stage"}) != 2):
        raise InputError(f"--views takes two different words, such as cam1,cam2, not '{views}'.")
    offset = read_offset(clock_offset)
    check_table_path(output)
    check_outputs([output], [stages] if stages else [])
    starts = read_starts(read_sheet(stages)) if stages else None
    draft = draft_sheet(folder, output.parent if output else Path.cwd(), words, starts, offset)
    if output and not overwrite and not loses_nothing(draft.table, output):
        raise InputError(
            f"{output} exists, and what it holds would be lost. Give -o another name, or add --overwrite."
        )
    write_table(draft.table, output)
    for note in draft.notes:
        print(note, file=sys.stderr)
    if output:
        columns, cures = ", ".join(draft.table.columns), draft.table["cure"].nunique()
        print(f"{output}: {len(draft.table)} rows, with the columns {columns}. Cures: {cures}.")
        if not stages:
            print("The cures are the folders' names: correct them if need be, and add your measurements.")
    return 1 if draft.untimed else 0
