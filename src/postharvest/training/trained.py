"""What every job's training starts from and ends with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.trained import Model, is_simulated
from postharvest.language import current_language, speaking, tr
from postharvest.model.arrays import Array
from postharvest.model.columns import describe_columns, read_groups
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile
from postharvest.model.manifest import Job, Manifest, Target
from postharvest.reports.evaluation import evaluation_report
from postharvest.reports.page import Section
from postharvest.training.options.common import TrainOptions
from postharvest.training.splits import FEWEST_GROUPS


class TrainedModel(Model):
    """A model fresh from training, with its held-out scores."""

    def __init__(
        self,
        file: ModelFile,
        evaluation: Evaluation,
        held_out: pd.DataFrame,
        sections: Sequence[Section] = (),
    ) -> None:
        super().__init__(file)
        file.manifest.scores = {key: value for key, value in evaluation.summary().items() if key != "notes"}
        self.evaluation = evaluation
        self.held_out = held_out
        """The training sheet, with what was predicted for each row while its group was held out."""
        self._sections = list(sections)
        self._language = current_language()

    def save_report(self, path: str | Path) -> None:
        with speaking(self._language):
            lead = tr("Each sample was predicted by a model that had not seen its group.")
            evaluation_report(self.file.manifest, self.evaluation, lead, self._sections).save(path)


def one_target(options: TrainOptions) -> str:
    if len(options.target) != 1:
        raise InputError(
            "Name one column to predict, with --target COLUMN. Train a model for each of several."
        )
    return options.target[0]


def training_groups(sheet: Sheet, options: TrainOptions) -> Array:
    """Each row's group, if there are enough of them to hold some out."""
    groups = read_groups(sheet, options.group)
    if (count := len(set(groups))) < FEWEST_GROUPS:
        what = f"different values of '{options.group}'" if options.group else "rows"
        raise InputError(
            f"{sheet.name} has only {count} {what} with a usable sample. Honest scores need at least "
            f"{FEWEST_GROUPS}: add more cures or fruit."
        )
    return groups


def require_variation(sheet: Sheet, name: str, y: Array) -> None:
    if np.ptp(y) == 0:
        raise InputError(f"{sheet.name}: '{name}' is the same in every row, so there is nothing to learn.")


def start_manifest(
    job: Job, sheet: Sheet, options: TrainOptions, targets: list[Target], views: Sequence[str] = ()
) -> Manifest:
    """The manifest's common fields, from the rows that are trained on."""
    inputs = describe_columns(sheet, options.use, coded=options.as_published)
    forbidden = {target.name: "the target" for target in targets}
    if options.group:
        forbidden[sheet.column(options.group)] = "the group"
    for column in inputs:
        if column.name in forbidden:
            raise InputError(f"--use names '{column.name}', which is {forbidden[column.name]}. Leave it out.")
    return Manifest(
        job=job,
        method=options.method,
        targets=targets,
        views=list(views),
        inputs=inputs,
        group=options.group and sheet.column(options.group),
        time=options.time and sheet.column(options.time),
        groups=sorted(set(read_groups(sheet, options.group))) if options.group else [],
        rows=len(sheet),
        simulated=is_simulated(sheet),
    )


def check_export(exported: Array, trained: Array, tolerance: float) -> None:
    """Refuse to hand over a model file that does not say what the trained model says."""
    gap = float(np.max(np.abs(exported.reshape(trained.shape) - trained)))
    if not gap <= tolerance:
        raise InputError(
            f"The exported model differs from the trained one by {gap:.3g} (allowed: {tolerance:.3g}), so it "
            "was not saved. Try another --method, and report this as a fault in postharvest."
        )
