"""A model as users hold it, whatever its job."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from postharvest.errors import InputError
from postharvest.files.pairs import pair_views
from postharvest.files.sheets import Sheet, read_sheet
from postharvest.jobs.options import PredictOptions, validated
from postharvest.language import tr
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile, read_model_file

SheetSource = str | Path | pd.DataFrame | Sheet | Sequence[Path]


def with_results(sheet: Sheet, results: pd.DataFrame) -> pd.DataFrame:
    """The user's rows and columns, then ours. A column of theirs with one of our names gains `_input`."""
    table = sheet.table
    for name in set(table.columns) & set(results.columns):
        free = f"{name}_input"
        while free in table.columns:
            free += "_input"
        table = table.rename(columns={name: free})
    return pd.concat([table, results.set_axis(table.index)], axis=1)


def is_simulated(sheet: Sheet) -> bool:
    return sheet.has("simulated") and "yes" in {label.lower() for label in sheet.labels("simulated")}


class Model:
    """Get one from `postharvest.train` or `postharvest.load`."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self._job = import_module(f"postharvest.jobs.{file.manifest.job}")

    def __repr__(self) -> str:
        manifest = self.file.manifest
        targets = ", ".join(target.name for target in manifest.targets)
        return f"<postharvest {manifest.job} model ({manifest.method}) of {targets}>"

    def save(self, path: str | Path) -> None:
        self.file.save(path)

    def sheet_for(self, source: SheetSource, given: Mapping[str, object] | None = None) -> Sheet:
        """Read a sheet; loose files and folders become rows with this model's views."""
        sheet = read_sheet(source)
        if sheet.loose and len(self.file.manifest.views) == 2:
            sheet = pair_views(sheet, self.file.manifest.views)
        for name, value in (given or {}).items():
            if sheet.has(name):
                raise InputError(f"{sheet.name} already has a column '{name}'. Leave out --given {name}.")
            sheet = sheet.with_column(name, [value] * len(sheet))
        return sheet

    def predict(
        self, source: SheetSource, given: Mapping[str, object] | None = None, **options: Any
    ) -> pd.DataFrame:
        """The input's rows and columns, with the readings and a `flag` added.

        `given` supplies columns that have one value for all rows. The options are those of the command.
        """
        sheet = self.sheet_for(source, given)
        table = with_results(sheet, self._job.predict(self.file, sheet, validated(PredictOptions, options)))
        if isinstance(source, pd.DataFrame) and len(source) == len(table):
            table.index = source.index
        return table

    def evaluate(self, source: SheetSource) -> Evaluation:
        """Score the model on a sheet that has the measured values. `.summary()` gives the figures."""
        sheet = self.sheet_for(source)
        evaluation: Evaluation = self._job.evaluate(self.file, sheet)
        manifest = self.file.manifest
        if manifest.group and sheet.has(manifest.group):
            trained_on = {name.casefold() for name in manifest.groups}
            shared = sorted(
                name for name in set(sheet.labels(manifest.group)) if name.casefold() in trained_on
            )
            evaluation.figures["groups_shared_with_training"] = shared
            if shared:
                note = tr(
                    "{count} groups here were also in training ({names}), so these scores flatter the model.",
                    count=len(shared),
                    names=", ".join(shared[:5]) + (", ..." if len(shared) > 5 else ""),
                )
                evaluation.notes.insert(0, note)
        return evaluation

    def info(self) -> dict[str, Any]:
        """The manifest: what the model reads and predicts, and its held-out scores."""
        return self.file.manifest.model_dump(mode="json")


def load(path: str | Path) -> Model:
    """Open a model file. Neither PyTorch nor scikit-learn is needed."""
    return Model(read_model_file(path))
