"""`postharvest predict`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from postharvest.cli.arguments import Given, OptionalOutput, Scheduler, assignments, check_outputs, expand
from postharvest.jobs.options import PredictOptions


def predict(
    model: Path,
    inputs: list[Path],
    /,
    *,
    output: OptionalOutput = None,
    given: Given = None,
    options: Annotated[PredictOptions | None, Parameter(name="*")] = None,
    scheduler: Scheduler = None,
) -> int:
    """Read new samples with a model.

    Parameters
    ----------
    model
        A .phm file.
    inputs
        A sheet, a folder, or photos or cubes.
    output
        A .csv, .xlsx or .json file. Default: CSV on the screen.
    """
    from postharvest.files.results import check_table_path, write_table
    from postharvest.jobs.trained import load
    from postharvest.model.flags import is_unread
    from postharvest.parallel import cluster

    if output:
        check_table_path(output)
    check_outputs([output], [model, *inputs])
    loaded = load(model)
    settings = options.model_dump(exclude_unset=True) if options else {}
    if output and loaded.file.manifest.job == "rot":
        settings.setdefault("overlays", output.with_name(f"{output.stem}-maps"))
    with cluster(scheduler):
        table = loaded.predict(expand(inputs), given=assignments(given), **settings)
    write_table(table, output)
    unread = sum(map(is_unread, table["flag"]))
    flagged = sum(map(bool, table["flag"])) - unread
    if output or unread:
        print(
            f"{len(table)} rows, {flagged} flagged, {unread} unreadable" + (f": {output}" if output else ""),
            file=sys.stderr,
        )
    if loaded.file.manifest.simulated:
        print("This model was trained on simulated data. Do not rely on it for a real crop.", file=sys.stderr)
    return 1 if unread else 0
