"""Draw the pixels that stand for each cube, and list the units that are held out together."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from postharvest.errors import InputError
from postharvest.features.scan import Scan, has_data
from postharvest.features.spectra import describe_fruit, shape_and_brightness
from postharvest.jobs.cubes.labels import area_of
from postharvest.jobs.cubes.maps import in_front
from postharvest.jobs.cubes.settings import WIDEST_WINDOW, RotSettings
from postharvest.model.arrays import Array
from postharvest.parallel import spread
from postharvest.training.cubes.kernel_ridge import fit_kernels, noise_fraction, spread_of
from postharvest.training.cubes.loading import Labelled, TrainingCubes
from postharvest.training.splits import FEWEST_GROUPS

PIXELS = 12_000
_FEWEST_PER_CUBE = 24
_PROBES = 2400
PROBE_OFFSETS = np.arange(-(WIDEST_WINDOW // 2), WIDEST_WINDOW // 2 + 1, 2)
_AREAS_PER_CUBE = 1000  # more than `area_of` ever gives


@dataclass
class Pixels:
    spectra: Array
    """[pixels, bands]; for probes, [pixels, 5, 5, bands]: every second pixel of the widest window."""
    y: Array
    unit: Array
    """What is held out together: the cube's position or, in a scene, the area's."""

    def take(self, rows: Array | slice) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})

    def of_units(self, units: Array) -> Self:
        return self.take(np.isin(self.unit, units))


@dataclass
class Samples:
    pixels: Pixels
    """In random order; [pixels, 2, bands]: each with a neighbour, which shows how much of it is noise."""
    probes: Pixels
    descriptions: Array
    """Per cube, from `describe_fruit`."""
    unit_codes: Array
    """Sorted; a unit's number is its position here."""
    groups: Array
    classes: Array
    """Per unit: its group, and the class by which folds are balanced."""


def unit_codes(position: int, rows: Array, columns: Array, shape: tuple[int, ...], scene: bool) -> Array:
    return np.asarray(position * _AREAS_PER_CUBE + area_of(rows, columns, shape) * scene)


def cube_of(codes: Array) -> Array:
    return codes // _AREAS_PER_CUBE


def backdrop_arrays(data: TrainingCubes, chosen: Array) -> dict[str, Array]:
    """A model that tells fruit from backdrop on the chosen bands. It learns from no label."""
    if data.backdrop is None:
        return {}
    order = np.random.default_rng(0).permutation(len(data.backdrop[1]))
    features = shape_and_brightness(data.backdrop[0][order][:, chosen], data.settings.brightness)
    sides = data.backdrop[1][order]
    # Pixels of one side differ only by noise, as far as this model is concerned.
    partners = np.empty_like(features)
    for side in (0, 1):
        partners[sides == side] = np.roll(features[sides == side], 1, axis=0)
    projection = (
        noise_fraction(features, partners, 4) if len(chosen) > 3 else np.diag(1 / spread_of(features))
    )
    return fit_kernels(features, sides, 2, projection, 0.25, [1e-3], landmarks=32)[0].arrays("backdrop")


def draw_places(classes: Array, count: int, random: np.random.Generator) -> Array:
    """Flat positions in random order. A class's share is the root of its area, so small lesions count."""
    areas = np.bincount(classes[classes >= 0], minlength=1)
    quota = np.zeros(len(areas))
    for _ in areas:  # what a small class cannot use passes to the others
        open_ = np.sqrt(areas) * (quota < areas)
        quota = np.minimum(quota + (count - quota.sum()) * open_ / max(open_.sum(), 1e-9), areas)
    drawn = [
        random.choice(np.flatnonzero(classes == label), int(np.ceil(quota[label])), replace=False)
        for label in np.flatnonzero(areas)
    ]
    return random.permutation(np.concatenate([np.empty(0, np.intp), *drawn]))


def _labelled_places(
    scan: Scan, classes: Array | None, cube: Labelled, count: int, seed: int
) -> tuple[Array, Array]:
    random = np.random.default_rng([seed, cube.row])
    if classes is not None:
        places = draw_places(classes, count, random)
        return places, classes.flat[places].astype(np.intp)
    size = scan.shape[0] * scan.shape[1]
    places = random.choice(size, min(size, max(20 * count, 2000)), replace=False)  # many will be backdrop
    return places, np.full(len(places), cube.verdict)


def _sample_cube(
    settings: RotSettings, gate: dict[str, Array], cubes: int, seed: int, task: tuple[int, Labelled]
) -> tuple[Pixels, Pixels, Array]:
    position, cube = task
    scan, count = cube.scan(), max(PIXELS // cubes, _FEWEST_PER_CUBE)
    classes = cube.classes(scan, settings)
    places, y = _labelled_places(scan, classes, cube, count, seed)
    rows, columns = np.divmod(places, scan.shape[1])
    spectra = scan.pixels(rows, columns)
    usable = np.flatnonzero(in_front(gate, settings, spectra) if classes is None else has_data(spectra))
    keep = usable[:count] if classes is None else usable
    rows, columns, y = rows[keep], columns[keep], y[keep]
    codes = unit_codes(position, rows, columns, scan.shape, settings.scene)
    down = np.arange(len(keep)) % 2
    neighbours = scan.pixels(rows + down, columns + 1 - down)
    neighbours = np.where(has_data(neighbours)[:, None], neighbours, spectra[keep])
    probed = slice(0 if classes is None else max(_PROBES // cubes, 2))
    around = scan.pixels(
        rows[probed, None, None] + PROBE_OFFSETS[:, None], columns[probed, None, None] + PROBE_OFFSETS
    )
    overview = scan.overview()
    description = describe_fruit(overview, in_front(gate, settings, overview))
    return (
        Pixels(np.stack([spectra[keep], neighbours], axis=1), y, codes),
        Pixels(around, y[probed], codes[probed]),
        description,
    )


def _joined(parts: tuple[Pixels, ...], codes: Array, seed: int) -> Pixels:
    spectra, y, unit = (np.concatenate([getattr(one, part.name) for one in parts]) for part in fields(Pixels))
    return Pixels(spectra, y, np.searchsorted(codes, unit)).take(
        np.random.default_rng(seed).permutation(len(y))
    )


def draw_samples(data: TrainingCubes, seed: int) -> Samples:
    settings = data.settings
    sample = partial(
        _sample_cube, settings, backdrop_arrays(data, np.arange(len(settings.bands))), len(data.cubes), seed
    )
    pixels, probes, descriptions = zip(
        *spread(sample, list(enumerate(data.cubes)), "Sampling pixels"), strict=True
    )
    codes = np.unique(np.concatenate([part.unit for part in pixels]))
    drawn = _joined(pixels, codes, seed)
    if settings.scene:
        groups = np.arange(len(codes))
        classes = np.array([np.bincount(drawn.y[drawn.unit == unit]).argmax() for unit in groups])
    else:
        groups = np.array([data.cubes[position].group for position in cube_of(codes)], dtype=object)
        classes = np.array([max(data.cubes[position].verdict, 0) for position in cube_of(codes)])
    if len(set(groups)) < FEWEST_GROUPS or len(set(drawn.y)) < 2:
        raise InputError(
            f"The labelled pixels of '{data.target}' that hold data cover {len(set(drawn.y))} classes in "
            f"{len(set(groups))} places. Label two classes or more, in at least {FEWEST_GROUPS} fruit or "
            "parts of the scene."
        )
    return Samples(drawn, _joined(probes, codes, seed), np.array(descriptions), codes, groups, classes)
