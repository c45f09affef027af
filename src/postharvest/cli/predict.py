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
    from postharvest.cli.readings import deliver
    from postharvest.files.results import check_table_path
    from postharvest.jobs.trained import load
    from postharvest.parallel import cluster

    check_table_path(output)
    check_outputs([output], [model, *inputs])
    loaded = load(model)
    settings = options.model_dump(exclude_unset=True) if options else {}
    if output and loaded.file.manifest.job == "rot":
        settings.setdefault("overlays", output.with_name(f"{output.stem}-maps"))
    with cluster(scheduler):
        table = loaded.predict(expand(inputs), given=assignments(given), **settings)
    status = deliver(table, output, "rows")
    if loaded.file.manifest.simulated:
        print("This model was trained on simulated data. Do not rely on it for a real crop.", file=sys.stderr)
    return status
