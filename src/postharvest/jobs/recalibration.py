"""Correct a moisture model and its intervals from a few new measured samples."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from postharvest.errors import InputError
from postharvest.jobs.moisture import measured_values
from postharvest.jobs.photo_model import RECALIBRATED, read_rows
from postharvest.jobs.trained import Model, SheetSource, is_simulated
from postharvest.model.arrays import Array
from postharvest.model.columns import groups_if_given, read_groups
from postharvest.model.doubts import fit_doubts
from postharvest.model.evaluation import Outcome
from postharvest.model.file import ModelFile
from postharvest.model.intervals import fit_interval

FEWEST_SAMPLES = 10  # fewer cannot place the 90th percentile of the errors
_MOST_FOLDS = 30
Line = tuple[float, float]


def _unchanged(predicted: Array, measured: Array) -> Line:
    return 1.0, 0.0


def _shifted(predicted: Array, measured: Array) -> Line:
    return 1.0, float(np.median(measured - predicted))


def _stretched(predicted: Array, measured: Array) -> Line:
    """Theil and Sen's line, which one mistyped measurement does not tilt."""
    first, second = np.triu_indices(min(len(predicted), 200), 1)
    run = predicted[first] - predicted[second]
    slopes = (measured[first] - measured[second])[run != 0] / run[run != 0]
    slope = float(np.clip(np.median(slopes), 0.25, 4)) if len(slopes) else 1.0
    return slope, float(np.median(measured - slope * predicted))


def _left_out(fit: Callable[[Array], Line], predicted: Array, groups: Array) -> Array:
    """Each row as corrected by a line fitted without its group; `fit` takes the rows that it may see."""
    folds = np.unique(groups, return_inverse=True)[1] % _MOST_FOLDS
    corrected = np.empty(len(predicted))
    for fold in np.unique(folds):
        slope, offset = fit(folds != fold)
        corrected[folds == fold] = slope * predicted[folds == fold] + offset
    return corrected


def _best_line(predicted: Array, measured: Array, groups: Array) -> Line:
    """The simplest correction, unless a richer one errs 5% less on groups left out."""
    if len(set(groups)) < 2:
        groups = np.arange(len(groups))

    def error(kind: Callable[[Array, Array], Line]) -> float:
        corrected = _left_out(lambda rows: kind(predicted[rows], measured[rows]), predicted, groups)
        return float(np.abs(corrected - measured).mean())

    kinds = (_unchanged, _shifted, _stretched)
    return kinds[int(np.argmin([error(kind) * 1.05**rank for rank, kind in enumerate(kinds)]))](
        predicted, measured
    )


def recalibrate(model: Model, source: SheetSource) -> Model:
    """A corrected copy of the model. `info()["scores"]["recalibration"]` has the errors before and after."""
    manifest = model.file.manifest.model_copy(deep=True)
    if manifest.job != "moisture":
        raise InputError(
            f"Only moisture models can be recalibrated. Train this {manifest.job} model again instead."
        )
    target = manifest.targets[0]
    sheet = model.sheet_for(source)
    measured = measured_values(sheet, manifest)
    outputs = read_rows(model.file, sheet, keep=["quality", "embedding"])
    usable = np.isfinite(measured) & outputs.read
    if usable.sum() < FEWEST_SAMPLES:
        raise InputError(
            f"{sheet.name} has {usable.sum()} rows with both readable photos and a measured '{target.name}'. "
            f"Recalibration needs {FEWEST_SAMPLES}, and 20 to 30 are better."
        )
    groups = groups_if_given(sheet, manifest.group)[usable]
    by_group = 3 <= len(set(groups)) < usable.sum()
    if not by_group:
        groups = read_groups(sheet, None)[usable]
    measured, output = measured[usable], outputs.output[usable, 0]
    predicted, low, high = target.reading(output)
    before = Outcome(target, measured, predicted, groups, low, high).metrics()

    # The choice of correction is repeated without each group too, so the error after is an honest one.
    unclipped = target.slope * output + target.offset
    left_out = _left_out(
        lambda rows: _best_line(unclipped[rows], measured[rows], groups[rows]), unclipped, groups
    )
    left_out = np.clip(left_out, target.lowest, target.highest)
    slope, offset = _best_line(unclipped, measured, groups)
    target.slope, target.offset = slope * target.slope, slope * target.offset + offset
    # So few samples can set the interval's width, but not how it varies along the range.
    shape = target.interval or fit_interval(measured, left_out, groups)
    target.interval = shape.calibrated(measured, left_out, groups)
    after = Outcome(target, measured, left_out, groups).metrics()

    _, low, high = target.reading(output)
    manifest.scores["recalibration"] = {
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "rows": len(measured),
        "rows_left_out": len(sheet) - len(measured),
        "held_out_by": manifest.group if by_group else None,
        "mae_before": before["mae"],
        "mae_after": after["mae"],
        "coverage_before": before["coverage"],
        "interval_width_before": before["interval_width"],
        "interval_width_after": float(np.mean(high - low)),
    }
    if manifest.group and sheet.has(manifest.group):
        manifest.groups = sorted({*manifest.groups, *groups_if_given(sheet, manifest.group)[usable]})
    manifest.simulated |= is_simulated(sheet)
    embedding = outputs.kept["embedding"][usable] if "embedding" in outputs.kept else None
    doubts = fit_doubts(outputs.kept["quality"][usable], embedding, groups)
    arrays = model.file.arrays | {RECALIBRATED + name: array for name, array in doubts.items()}
    return Model(ModelFile(manifest, model.file.graphs, arrays))
