"""Score maps and verdicts, alike for held-out training cubes and for `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from postharvest.jobs.cubes.labels import area_of, block_classes
from postharvest.jobs.cubes.maps import CubeMap
from postharvest.jobs.cubes.reading import Reading, decide, recall_threshold, suspicion
from postharvest.jobs.cubes.settings import UNLABELLED, Legend, RotSettings
from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.flags import join_flags
from postharvest.model.manifest import Target
from postharvest.model.scores import scores_by_class

RECALLS = (0.8, 0.9, 0.95, 0.99)
_MOST_PIXELS, _FEWEST_PER_CUBE = 400_000, 500


@dataclass
class Marks:
    """Measured and predicted classes of one cube's pixels or blocks."""

    measured: Array
    predicted: Array
    groups: Array


@dataclass
class MapMarks:
    pixels: Marks
    blocks: Marks | None


def mark_map(found: CubeMap, classes: Array, settings: RotSettings, group: str, cubes: int) -> MapMarks:
    """Compare a map with its mask. Among many cubes, each gives a fixed random sample of its pixels."""
    legend = settings.legend
    mapped = found.at_cube_size(found.classes(legend.background), (classes.shape[0], classes.shape[1]))
    places = np.flatnonzero(classes >= 0)
    if len(places) > (most := max(_MOST_PIXELS // cubes, _FEWEST_PER_CUBE)):
        places = np.random.default_rng(0).choice(places, most, replace=False)
    groups = np.full(len(places), group, dtype=object)
    if settings.scene:
        areas, index = np.unique(
            area_of(*np.divmod(places, classes.shape[1]), classes.shape), return_inverse=True
        )
        groups = np.array([f"{group} #{area + 1}" for area in areas], dtype=object)[index]
    pixels = Marks(classes.flat[places], mapped.flat[places], groups)
    if settings.scene or (legend.healthy is None and found.block_classes is None):
        return MapMarks(pixels, None)
    measured = block_classes(classes, legend, settings.blocks).ravel()
    predicted = (
        block_classes(mapped, legend, settings.blocks) if found.block_classes is None else found.block_classes
    )
    return MapMarks(pixels, Marks(measured, predicted.ravel(), np.full(len(measured), group, dtype=object)))


def _target(name: str, classes: list[str], measured: Array) -> Target:
    unseen = [tr("never seen")] if (measured >= len(classes)).any() else []
    return Target(name=name, classes=[*classes, *unseen])


def _or_nan(classes: Array) -> Array:
    return np.where(classes == UNLABELLED, np.nan, classes)


def _map_outcome(name: str, legend: Legend, marks: Sequence[Marks], commonest: int) -> list[Outcome]:
    if not any(((part.measured >= 0) & (part.predicted >= 0)).any() for part in marks):
        return []
    measured, predicted, groups = (
        np.concatenate([vars(part)[key] for part in marks]) for key in vars(marks[0])
    )
    baselines = {phrase("a constant guess"): np.full(len(measured), commonest)}
    target = _target(name, legend.classes, measured)
    return [Outcome(target, _or_nan(measured), _or_nan(predicted), groups, baselines=baselines)]


def map_outcomes(name: str, legend: Legend, marks: Sequence[MapMarks], commonest: int) -> list[Outcome]:
    """The pixels under the target's own name, then the blocks."""
    blocks = [part.blocks for part in marks if part.blocks is not None]
    return [
        *_map_outcome(name, legend, [part.pixels for part in marks], commonest),
        *_map_outcome(f"{name} (blocks)", legend, blocks, commonest),
    ]


def verdict_outcome(
    name: str, legend: Legend, measured: Array, chances: Array, groups: Array, baselines: dict[str, Array]
) -> Outcome:
    """`chances` is NaN in rows without a verdict."""
    predicted = np.where(np.isnan(chances[:, 0]), np.nan, chances.argmax(axis=1))
    target = _target(f"{name} (cubes)" if legend.values else name, legend.verdicts, measured)
    return Outcome(
        target, _or_nan(measured), predicted, groups, confidence=chances.max(axis=1), baselines=baselines
    )


def _class_scores(outcome: Outcome) -> dict[str, object]:
    """The DBSACaps paper's metrics."""
    classes = outcome.target.classes
    scores = scores_by_class(outcome.measured, outcome.predicted, len(classes)).set_axis(classes)
    scores = scores.loc[scores["samples"] > 0, ["samples", "precision", "recall", "f1"]]
    return {
        "overall_accuracy": float(np.mean(outcome.measured == outcome.predicted)),
        "average_accuracy": float(scores["recall"].mean()),
        "classes": scores.replace(np.nan, None).to_dict("index"),
    }


def _lesion_note(pixels: Outcome, legend: Legend) -> list[str]:
    """Lesions are small, so a map that misses them all can still be right in nearly every pixel."""
    marked, mapped = np.isin(pixels.measured, legend.affected), np.isin(pixels.predicted, legend.affected)
    if not marked.any():
        return []
    note = tr(
        "The maps find {found:.0%} of the affected pixels, and mark {wrong:.1%} of the others as affected.",
        found=mapped[marked].mean(),
        wrong=mapped[~marked].sum() / max((~marked).sum(), 1),
    )
    return [note]


def rot_evaluation(outcomes: list[Outcome], legend: Legend, notes: list[str]) -> Evaluation:
    if legend.values and outcomes:
        notes = _lesion_note(outcomes[0], legend) + notes
    return Evaluation(
        outcomes, notes, {"by_class": {one.target.name: _class_scores(one) for one in outcomes}}
    )


def recall_table(legend: Legend, held_out: Array, measured: Array, chances: Array) -> list[dict[str, float]]:
    """What each `--recall` does on these cubes. `held_out` are the affected training cubes' suspicions."""
    scored = np.isfinite(chances[:, 0]) & (measured >= 0)
    affected, suspected = measured[scored] != legend.healthy, suspicion(chances[scored], legend)
    if not len(held_out) or affected.all() or not affected.any():
        return []
    thresholds = {recall: recall_threshold(held_out, recall) for recall in RECALLS}
    return [
        {
            "recall": recall,
            "threshold": threshold,
            "caught": float(np.mean(suspected[affected] >= threshold)),
            "false_alarms": float(np.mean(suspected[~affected] >= threshold)),
        }
        for recall, threshold in thresholds.items()
    ]


def result_table(
    name: str, legend: Legend, readings: Sequence[Reading], chances: Array, threshold: float | None = None
) -> pd.DataFrame:
    """The columns that `predict` adds."""
    given = np.isfinite(chances[:, 0])
    verdicts = decide(np.nan_to_num(chances), legend, threshold)
    shares = [
        np.nan if reading.shares is None else reading.shares[legend.affected or [verdict]].sum()
        for reading, verdict in zip(readings, verdicts, strict=True)
    ]
    columns = {
        f"{name}_predicted": np.where(
            given, np.array(legend.verdicts, dtype=object)[verdicts], np.array(None)
        ),
        f"{name}_confidence": chances[np.arange(len(chances)), verdicts].round(4),
        "affected_share" if legend.affected else "class_share": np.round(shares, 4),
        "flag": [join_flags(reading.flags) for reading in readings],
    }
    return pd.DataFrame(columns)
