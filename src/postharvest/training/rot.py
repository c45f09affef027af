"""Train a rot model: from cubes with a mask or a label each, or from one partly labelled scene."""

from contextlib import ExitStack

import numpy as np

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.cubes.reading import Reading, suspicion
from postharvest.jobs.cubes.scoring import (
    map_outcomes,
    recall_table,
    result_table,
    rot_evaluation,
    verdict_outcome,
)
from postharvest.jobs.cubes.settings import rot_settings
from postharvest.jobs.trained import with_results
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.clock import clock_inputs, clock_name
from postharvest.model.evaluation import Outcome
from postharvest.model.file import ModelFile
from postharvest.model.manifest import Target
from postharvest.reports.rot import band_section
from postharvest.threads import one_blas_thread
from postharvest.training.clock import fit_clock
from postharvest.training.cubes.held_out import HeldOut, Trainer
from postharvest.training.cubes.loading import TrainingCubes, load_cubes
from postharvest.training.cubes.method import Method
from postharvest.training.cubes.samples import draw_samples
from postharvest.training.cubes.verdicts import fit_verdict
from postharvest.training.methods.spectra import Spectra
from postharvest.training.options.rot import Options
from postharvest.training.splits import scored_outside
from postharvest.training.trained import TrainedModel, start_manifest

CURVE_BANDS = (1, 2, 3, 4, 6, 8, 12, 20)


def _method(trainer: Trainer, options: Options, cleanup: ExitStack) -> Method:
    if options.method == "spectra":
        return Spectra(trainer.data, trainer.samples, options)
    from postharvest.training.methods.dbsacaps import network_method

    return network_method(trainer.data, trainer.samples, options, trainer.manifest, cleanup)


def _outcomes(
    trainer: Trainer, held_out: HeldOut, chances: Array, baselines: dict[str, Array]
) -> list[Outcome]:
    data, legend = trainer.data, trainer.data.settings.legend
    outcomes = map_outcomes(data.target, legend, held_out.marks, _commonest_class(trainer))
    if not data.settings.scene and np.isfinite(chances).any():
        measured = np.array([cube.verdict for cube in data.cubes])
        groups = np.array([cube.group for cube in data.cubes], dtype=object)
        outcomes.append(verdict_outcome(data.target, legend, measured, chances, groups, baselines))
    return outcomes


def _commonest_class(trainer: Trainer) -> int:
    return int(np.bincount(trainer.samples.pixels.y).argmax())


def _band_curve(trainer: Trainer, options: Options) -> dict[int, list[Outcome]]:
    """Held-out scores by the number of bands. `spectra` stands in for a network, which would take hours."""
    method, every = Spectra(trainer.data, trainer.samples, options), len(trainer.data.settings.bands)
    curve = {}
    for count in sorted({count for count in (*CURVE_BANDS, options.bands or every, every) if count <= every}):
        _, held_out = trainer.run(method, method.splits()[:-1], count if count < every else None)
        curve[count] = _outcomes(trainer, held_out, held_out.chances(trainer.data, options.seed), {})
    return curve


def _add_clock(file: ModelFile, data: TrainingCubes, sheet: Sheet, seed: int) -> dict[str, Array]:
    """Store the baseline that sees no cube, and return what it says of each held-out one."""
    if data.settings.scene:
        return {}
    present, y = np.unique([max(cube.verdict, 0) for cube in data.cubes], return_inverse=True)
    inputs = clock_inputs(sheet, file.manifest)[[cube.row for cube in data.cubes]]
    groups = np.array([cube.group for cube in data.cubes], dtype=object)
    clock = fit_clock(inputs, y, groups, Target(name=data.target, classes=list(map(str, present))), seed)
    file.graphs["clock_0"], file.arrays["clock_classes"] = clock.graph, present
    return {clock_name(file.manifest): present[clock.held_out.astype(np.intp)]}


def _add_verdict(file: ModelFile, data: TrainingCubes, held_out: HeldOut, chances: Array) -> None:
    settings = rot_settings(file)
    legend = settings.legend
    _, evidence, y = held_out.evidence(data)
    shape = (len(y), settings.kinds_of_evidence, len(legend.verdicts))
    file.arrays["verdict_weights"], file.arrays["verdict_bias"] = fit_verdict(evidence.reshape(shape), y)
    affected = np.isin([cube.verdict for cube in data.cubes], legend.affected) & np.isfinite(chances[:, 0])
    file.arrays["affected_held_out"] = suspicion(chances[affected], legend)


def _notes(data: TrainingCubes, file: ModelFile, options: Options, outcomes: list[Outcome]) -> list[str]:
    notes = list(data.notes)
    if data.settings.scene:
        notes.append(
            tr(
                "Squares of the scene were held out in turn, and only pixels with no training pixel in "
                "their window are scored."
            )
            if outcomes
            else tr(
                "No labelled pixel lies far enough from the others to be scored. Use `evaluate` with a "
                "test mask."
            )
        )
    if not data.settings.legend.values:
        notes.append(
            tr(
                "With no masks to learn from, maps and affected shares are estimates. Only verdicts are "
                "scored."
            )
        )
    if options.bands is not None:
        bands = rot_settings(file).bands
        listed = ", ".join(f"{place:g}" for place in bands.axis()) + (" nm" if bands.wavelengths else "")
        notes.append(tr("The model reads these bands alone: {bands}.", bands=listed))
    return notes


@one_blas_thread()
def train(sheet: Sheet, options: Options) -> TrainedModel:
    data = load_cubes(sheet, options)
    legend, rows = data.settings.legend, [cube.row for cube in data.cubes]
    if options.bands is not None and options.bands > len(data.settings.bands):
        raise InputError(
            f"--bands is {options.bands}, but the cubes have {len(data.settings.bands)} usable bands."
        )
    target = Target(name=data.target, classes=legend.verdicts)
    manifest = start_manifest("rot", sheet.take(rows), options, [target], [data.view])
    clock_inputs(sheet, manifest)  # a bad time is refused before the slow part
    trainer = Trainer(data, draw_samples(data, options.seed), manifest)
    with ExitStack() as cleanup:
        method = _method(trainer, options, cleanup)
        # A scene's held-out areas serve only the report; held-out fruit also calibrate the verdict.
        splits = method.splits()[-1 if data.settings.scene and scored_outside.get() else 0 :]
        file, held_out = trainer.run(method, splits, options.bands)
    if data.settings.scene:
        held_out.readings.clear()  # each came from a model that had seen most of that scene
    chances = held_out.chances(data, options.seed)
    _add_verdict(file, data, held_out, chances)
    file.arrays["commonest_class"] = np.array(_commonest_class(trainer))
    outcomes = _outcomes(trainer, held_out, chances, _add_clock(file, data, sheet, options.seed))

    evaluation = rot_evaluation(outcomes, legend, _notes(data, file, options, outcomes))
    measured = np.array([cube.verdict for cube in data.cubes])
    evaluation.figures["recall"] = recall_table(legend, file.arrays["affected_held_out"], measured, chances)
    sections = method.sections()
    if options.bands is not None and outcomes and not scored_outside.get():
        curve = _band_curve(trainer, options)
        evaluation.figures["accuracy_by_bands"] = {
            str(count): {one.target.name: one.metrics()["accuracy"] for one in found}
            for count, found in curve.items()
        }
        sections.append(band_section(curve, rot_settings(file).bands))
    readings = [Reading(flags) for flags in data.flags]
    for position, reading in held_out.readings.items():
        readings[rows[position]] = reading
    by_row = np.full((len(sheet), chances.shape[1]), np.nan)
    by_row[rows] = chances
    return TrainedModel(
        file, evaluation, with_results(sheet, result_table(data.target, legend, readings, by_row)), sections
    )
