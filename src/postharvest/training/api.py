"""Train any job by its name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, get_args

from postharvest.errors import InputError, needs_extra
from postharvest.files.sheets import Sheet, read_sheet
from postharvest.jobs.options import validated
from postharvest.jobs.trained import SheetSource
from postharvest.language import speaking
from postharvest.model.manifest import Job
from postharvest.training.options.common import TrainOptions

if TYPE_CHECKING:
    from postharvest.training.trained import TrainedModel


def job_options(job: str) -> Any:
    """The module that holds a job's `Options` and `STUDIES`."""
    if job not in get_args(Job):
        raise InputError(f"There is no job '{job}'. Choose from {', '.join(get_args(Job))}.")
    return import_module(f"postharvest.training.options.{job}")


def train_with(job: str, sheet: Sheet, options: TrainOptions) -> "TrainedModel":
    with needs_extra("train"), speaking(options.language):
        model: TrainedModel = import_module(f"postharvest.training.{job}").train(sheet, options)
    return model


def train(job: str, sheet: SheetSource, **options: Any) -> "TrainedModel":
    """Train a model on a sheet, a folder of class folders or a DataFrame.

    The options are those of `postharvest train JOB`, with underscores for dashes.
    """
    checked = validated(job_options(job).Options, options)
    return train_with(job, read_sheet(sheet), checked)
