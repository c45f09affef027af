"""Train a method on each split, and read the held-out cubes exactly as `predict` would."""

from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from postharvest.jobs.cubes.reading import Reading, read_scan
from postharvest.jobs.cubes.scoring import MapMarks, mark_map
from postharvest.jobs.cubes.settings import UNLABELLED, WIDEST_WINDOW, RotSettings, rot_settings
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.manifest import Manifest
from postharvest.model.spectral_shapes import fit_shapes
from postharvest.parallel import spread
from postharvest.progress import track
from postharvest.training.cubes.band_choice import choose_bands
from postharvest.training.cubes.loading import Labelled, TrainingCubes
from postharvest.training.cubes.method import Method
from postharvest.training.cubes.samples import Samples, backdrop_arrays, cube_of, unit_codes
from postharvest.training.cubes.verdicts import cross_fitted_chances, familiar_spectra
from postharvest.training.network_splits import NetworkSplit
from postharvest.training.splits import group_folds


@dataclass
class HeldOut:
    readings: dict[int, Reading] = field(default_factory=dict)
    """By the cube's position."""
    marks: list[MapMarks] = field(default_factory=list)

    def evidence(self, data: TrainingCubes) -> tuple[Array, Array, Array]:
        """The positions, evidence and true verdicts of the cubes that have both."""
        judged = [
            at
            for at, one in sorted(self.readings.items())
            if one.evidence is not None and data.cubes[at].verdict >= 0
        ]
        verdicts = np.array([data.cubes[at].verdict for at in judged], dtype=np.intp)
        return (
            np.array(judged, dtype=np.intp),
            np.array([self.readings[at].evidence for at in judged]),
            verdicts,
        )

    def chances(self, data: TrainingCubes, seed: int) -> Array:
        """[cubes, verdicts]; NaN for a cube that was never held out."""
        chances = np.full((len(data.cubes), len(data.settings.legend.verdicts)), np.nan)
        judged, evidence, y = self.evidence(data)
        if len(judged):
            groups = np.array([data.cubes[at].group for at in judged], dtype=object)
            chances[judged] = cross_fitted_chances(evidence, y, groups, seed)
        return chances


def _far_from_training(classes: Array, position: int, scored: Array, window: int) -> Array:
    """A scene's mask, cut down to the held-out areas' pixels that have no training pixel in their window."""
    rows, columns = np.arange(classes.shape[0])[:, None], np.arange(classes.shape[1])
    held_out = np.isin(unit_codes(position, rows, columns, classes.shape, scene=True), scored)
    near = cv2.dilate(((classes >= 0) & ~held_out).astype(np.uint8), np.ones((window, window), np.uint8))
    return np.where(held_out & (near == 0), classes, UNLABELLED)


def _read_cube(
    file: ModelFile, settings: RotSettings, scored: Array, cubes: int, task: tuple[int, Labelled]
) -> tuple[Reading, MapMarks | None]:
    position, cube = task
    scan = cube.scan(settings.bands)
    reading, found = read_scan(file, settings, scan)
    if found is None or (classes := cube.classes(scan, settings)) is None:
        return reading, None
    if settings.scene:
        classes = _far_from_training(classes, position, scored, max(settings.window, WIDEST_WINDOW))
    return reading, mark_map(found, classes, settings, cube.group, cubes)


@dataclass
class Trainer:
    data: TrainingCubes
    samples: Samples
    manifest: Manifest

    def model_for(self, method: Method, split: NetworkSplit, bands: int | None, label: str) -> ModelFile:
        """A model that can map a cube. Its bands, too, are chosen on the split's training part alone."""
        settings, samples = self.data.settings, self.samples
        chosen = np.arange(len(settings.bands))
        if bands is not None:
            pixels = samples.pixels.of_units(split.training)
            chosen = choose_bands(pixels.spectra[:, 0], pixels.y, settings.legend, settings.bands, bands)
        mapper = method.fit(split, chosen, label)
        groups = np.array([cube.group for cube in self.data.cubes], dtype=object)
        familiar, beyond = familiar_spectra(samples.descriptions[:, 0, chosen], groups)
        changes = mapper.settings | {"bands": settings.bands.take(chosen), "unfamiliar_beyond": beyond}
        stored = {"rot": settings.model_copy(update=changes).model_dump(mode="json")}
        arrays = (
            mapper.arrays | backdrop_arrays(self.data, chosen) | self.data.references | {"familiar": familiar}
        )
        arrays |= fit_shapes(samples.descriptions[:, 0, chosen], group_folds(groups, 10))
        return ModelFile(self.manifest.model_copy(update={"settings": stored}), mapper.graphs, arrays)

    def run(self, method: Method, splits: list[NetworkSplit], bands: int | None) -> tuple[ModelFile, HeldOut]:
        """The last split's model, and every split's held-out readings."""
        held_out, cubes = HeldOut(), self.data.cubes
        for number, split in enumerate(track(splits, "Training"), 1):
            label = tr("Final model") if number == len(splits) else tr("Fold {number}", number=number)
            file = self.model_for(method, split, bands, label)
            codes = self.samples.unit_codes[split.scored]
            positions = np.unique(cube_of(codes)).tolist()
            read = partial(_read_cube, file, rot_settings(file), codes, len(cubes))
            results = spread(read, [(at, cubes[at]) for at in positions], "Reading held-out cubes")
            for position, (reading, marks) in zip(positions, results, strict=True):
                held_out.readings[position] = reading
                held_out.marks += [marks] if marks else []
        return file, held_out
