"""`postharvest compare`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from postharvest.cli.arguments import Output, Scheduler
from postharvest.cli.jobs import app_of_jobs, for_job

if TYPE_CHECKING:
    from postharvest.training.options.common import TrainOptions


def compare(
    job: str,
    sheet: Path,
    /,
    *,
    output: Output,
    methods: str = "",
    study: str | None = None,
    test: Path | None = None,
    folds: int = 5,
    options: "TrainOptions",
    scheduler: Scheduler = None,
) -> None:
    """Compare methods on identical folds, or rerun a paper's study. Run it again to resume.

    Parameters
    ----------
    sheet
        A CSV or Excel file with a row per sample, or a folder of class folders.
    output
        The folder for the tables, figures and report.
    methods
        Methods, separated by commas. The others are compared with the first.
    study
        One of a paper's tables, in place of --methods. Give neither to see the names.
    test
        An independent sheet to score on as well.
    folds
        How many folds; 0 scores on the test sheet alone.
    """
    from postharvest.language import speaking
    from postharvest.parallel import cluster
    from postharvest.training.compare import compare as run
    from postharvest.training.ranks import writes_files

    with cluster(scheduler):
        given = options.model_dump(exclude_unset=True)
        comparison = run(job, sheet, output, methods=methods, study=study, test=test, folds=folds, **given)
    if writes_files():
        from postharvest.reports.comparison import comparison_verdict

        with speaking(options.language):
            print(*comparison_verdict(comparison), sep="\n")
        print(f"\nReport: {output / 'report.html'}")


app = app_of_jobs("compare", __name__)
__getattr__ = partial(for_job, compare)
