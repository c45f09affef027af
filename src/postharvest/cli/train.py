"""`postharvest train`"""

import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from postharvest.cli.arguments import Output, Scheduler, check_outputs, check_suffix
from postharvest.cli.jobs import app_of_jobs, for_job

if TYPE_CHECKING:
    from postharvest.training.options.common import TrainOptions


def train(
    job: str, sheet: Path, /, *, output: Output, options: "TrainOptions", scheduler: Scheduler = None
) -> None:
    """Train a model, and report how good it is.

    Parameters
    ----------
    sheet
        A CSV or Excel file with a row per sample, or a folder of class folders.
    output
        The model file, NAME.phm. NAME.html and NAME.held-out.csv are written beside it.
    """
    from postharvest.files.results import write_table
    from postharvest.files.sheets import read_sheet
    from postharvest.language import speaking
    from postharvest.model.verdict import verdict
    from postharvest.parallel import cluster
    from postharvest.training.api import train_with
    from postharvest.training.ranks import writes_files

    check_suffix(output, ".phm")
    report, held_out = output.with_suffix(".html"), output.with_suffix(".held-out.csv")
    check_outputs([output, report, held_out], [sheet])
    scratch = output.absolute().with_name(f".{output.name}.work")
    rows = read_sheet(sheet)
    scratch.mkdir(parents=True, exist_ok=True)  # a folder that cannot be written to fails now, not in an hour
    try:
        with cluster(scheduler):
            model = train_with(
                job, rows, options.model_copy(update={"work_dir": options.work_dir or scratch})
            )
    finally:
        if writes_files() and not any(scratch.iterdir()):
            scratch.rmdir()
    if not writes_files():
        return
    model.save(output)
    write_table(model.held_out, held_out)
    model.save_report(report)
    shutil.rmtree(scratch, ignore_errors=True)
    with speaking(options.language):
        print(*verdict(model.evaluation, model.file.manifest), sep="\n")
    print(f"\nModel: {output}\nReport: {report}\nHeld-out predictions: {held_out}")


app = app_of_jobs("train", __name__)
__getattr__ = partial(for_job, train)
