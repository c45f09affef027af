"""The moisture job: photos to a number with its interval."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from postharvest.files.sheets import Sheet
from postharvest.files.weights import moisture_from_weights
from postharvest.jobs.options import PredictOptions
from postharvest.jobs.photo_model import read_rows
from postharvest.model.arrays import Array
from postharvest.model.clock import run_clock
from postharvest.model.columns import groups_if_given
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag, join_flags
from postharvest.model.manifest import Manifest, Target
from postharvest.model.row_counts import count_rows


class MoistureSettings(BaseModel):
    """Stored under `settings["moisture"]`."""

    weights: list[str] = []
    """The fresh, dry and perhaps tare columns, if the target was computed from them."""


def from_weights(sheet: Sheet, columns: list[str]) -> Array:
    fresh, dry, *tare = columns
    return moisture_from_weights(sheet, fresh, dry, tare[0] if tare else None)


def measured_values(sheet: Sheet, manifest: Manifest) -> Array:
    """The target as measured; NaN where it is blank."""
    name, weights = manifest.targets[0].name, manifest.part("moisture", MoistureSettings).weights
    if weights and (sheet.has(weights[0]) or not sheet.has(name)):
        return from_weights(sheet, weights)
    return sheet.numbers(name)


def readings(target: Target, output: Array, flags: list[list[Flag]]) -> pd.DataFrame:
    columns = zip(("predicted", "low", "high"), target.reading(output), strict=True)
    # Three digits beyond the interval's first: enough to lose nothing, without a row of noise.
    widest = max(target.interval.half_widths) if target.interval else 1.0
    digits = 3 - int(np.floor(np.log10(max(widest, 1e-12))))
    rounded = {f"{target.name}_{suffix}": values.round(digits) for suffix, values in columns}
    return pd.DataFrame({**rounded, "flag": [join_flags(row) for row in flags]})


def outcome(
    target: Target, measured: Array, output: Array, groups: Array, baselines: dict[str, Array]
) -> Outcome:
    predicted, low, high = target.reading(output)
    return Outcome(target, measured, predicted, groups, low, high, baselines=baselines)


def predict(file: ModelFile, sheet: Sheet, options: PredictOptions) -> pd.DataFrame:
    outputs = read_rows(file, sheet)
    return readings(file.manifest.targets[0], outputs.output[:, 0], outputs.flags)


def evaluate(file: ModelFile, sheet: Sheet) -> Evaluation:
    manifest = file.manifest
    measured = measured_values(sheet, manifest)
    rows = np.flatnonzero(np.isfinite(measured))
    baselines = {name: values[rows] for name, values in run_clock(file, sheet).items()}
    scored = sheet.take(rows)
    outputs = read_rows(file, scored)
    groups = groups_if_given(scored, manifest.group)
    result = outcome(manifest.targets[0], measured[rows], outputs.output[:, 0], groups, baselines)
    evaluation = Evaluation([result])
    count_rows(evaluation, measured, outputs.flags)
    return evaluation
