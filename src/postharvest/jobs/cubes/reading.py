"""From one row's files to what is known of its fruit, and from that to a verdict."""

import math
from dataclasses import dataclass, field

import numpy as np

from postharvest.features.scan import Scan
from postharvest.features.spectra import (
    TYPICAL,
    brightness,
    cube_brightness,
    describe_fruit,
    whole_fruit_features,
)
from postharvest.jobs.cubes.maps import CubeMap, in_front, map_scan
from postharvest.jobs.cubes.opening import inspect_scan
from postharvest.jobs.cubes.settings import Legend, RotSettings
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag
from postharvest.model.kernel import KernelModel, softmax
from postharvest.model.spectral_shapes import has_new_shape

PEAK_SHARE = 0.005
"""A lesion is judged by its most suspect pixels: this share of the fruit."""
OTHER_UNITS = 20.0
_LEAST_FRUIT = 0.002
_BRIGHTNESS_WEIGHT = 0.1
_SUREST = 1e-6


@dataclass
class Reading:
    flags: list[Flag] = field(default_factory=list)
    evidence: Array | None = None
    """[kinds of evidence, verdicts] log-chances; None where no verdict can be given."""
    shares: Array | None = None
    """Of the fruit, by verdict class."""


def spectral_distance(ours: Array, theirs: Array) -> Array:
    """[ours, theirs]: how far apart two mean spectra are. Shape counts far more than brightness."""
    our_levels, their_levels = (np.maximum(brightness(side), 1e-30)[:, None] for side in (ours, theirs))
    shapes = np.array([brightness(theirs / their_levels - one) for one in ours / our_levels])
    return np.asarray(np.hypot(shapes, _BRIGHTNESS_WEIGHT * np.log(our_levels / their_levels.T)))


def _evidence(file: ModelFile, settings: RotSettings, chances: Array, description: Array) -> Array:
    """Each way of summing up a fruit's [pixels, verdicts] chances that suits the model's labels."""
    legend, kinds = settings.legend, []
    if legend.healthy is not None:
        count = math.ceil(PEAK_SHARE * len(chances))
        kinds.append(chances[np.argpartition(chances[:, legend.healthy], count - 1)[:count]].mean(axis=0))
    if legend.healthy is None or not legend.values:
        kinds.append(chances.mean(axis=0))
    if settings.whole_fruit_models:
        features = whole_fruit_features(description, settings.brightness)
        models = [
            KernelModel.stored(file.arrays, f"whole{index}") for index in range(settings.whole_fruit_models)
        ]
        kinds.append(softmax(np.mean([model.scores(features) for model in models], axis=0)))
    return np.log(np.maximum(kinds, _SUREST))


def read_scan(file: ModelFile, settings: RotSettings, scan: Scan) -> tuple[Reading, CubeMap | None]:
    overview, flags = inspect_scan(scan)
    if overview is None:
        return Reading(flags), None
    ratio = cube_brightness(overview) / settings.brightness
    if not 1 / OTHER_UNITS < ratio < OTHER_UNITS:
        text = tr(
            "{ratio:.2g} times as bright as the training cubes: check the light, references and units",
            ratio=ratio,
        )
        return Reading([*flags, Flag("dark" if ratio < 1 else "bright", text)]), None
    description = describe_fruit(overview, in_front(file.arrays, settings, overview))
    found, legend = map_scan(file, settings, scan, description[TYPICAL]), settings.legend
    if found.fruit.mean() < _LEAST_FRUIT:
        return Reading([*flags, Flag("no_leaf", tr("no fruit found"))]), found
    nearest = spectral_distance(description[:1], file.arrays["familiar"]).min()
    if nearest > settings.unfamiliar_beyond or has_new_shape(file.arrays, description[0]):
        flags.append(Flag("unfamiliar", tr("unlike the training cubes")))
    chances = found.chances[found.fruit][:, : len(legend.verdicts)].astype(np.float64) + _SUREST**2
    chances /= chances.sum(axis=1, keepdims=True)
    shares = np.bincount(chances.argmax(axis=1), minlength=len(legend.verdicts)) / len(chances)
    return Reading(flags, _evidence(file, settings, chances, description), shares), found


def verdict_chances(evidence: Array, weights: Array, bias: Array) -> Array:
    """From [cubes, kinds, verdicts] evidence to [cubes, verdicts]."""
    return softmax(np.einsum("nkc,k->nc", evidence, weights) + bias)


def suspicion(chances: Array, legend: Legend) -> Array:
    """The chance that each fruit is affected."""
    return np.asarray(chances[:, legend.affected].sum(axis=1))


def decide(chances: Array, legend: Legend, threshold: float | None = None) -> Array:
    """The likeliest verdict or, with a threshold, the likeliest affected class where it is reached."""
    if threshold is None:
        return np.asarray(chances.argmax(axis=1))
    worst = np.array(legend.affected)[chances[:, legend.affected].argmax(axis=1)]
    return np.where(suspicion(chances, legend) >= threshold, worst, np.array(legend.healthy))


def recall_threshold(held_out: Array, recall: float) -> float:
    """The threshold that a new affected fruit reaches with this chance, from the held-out ones' suspicions.

    This is split conformal prediction; with too few of them, it is the lowest of all. It is never above the
    even odds of a plain verdict, which would pass fruit that is more likely affected than not.
    """
    rank = math.floor((len(held_out) + 1) * (1 - recall) + 1e-9)
    return min(float(np.sort(held_out)[max(rank, 1) - 1]), 0.5)
