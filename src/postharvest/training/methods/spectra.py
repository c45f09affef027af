"""The default rot method: a kernel classifier of each pixel's spectrum, and a vote among its neighbours.

With one label per cube it adds a search for the pixels that earn the label, and models of the whole fruit.
Every setting is chosen on groups held out within the training part.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from postharvest.features.scan import has_data
from postharvest.features.spectra import shape_and_brightness, whole_fruit_features
from postharvest.model.arrays import Array
from postharvest.model.kernel import KernelModel
from postharvest.reports.page import Section
from postharvest.training.calibration import fit_temperature
from postharvest.training.cubes.kernel_ridge import (
    as_logits,
    covariance,
    fit_kernels,
    leading,
    noise_fraction,
    scores_of,
    soft_error,
    spread_of,
    within_classes,
)
from postharvest.training.cubes.loading import TrainingCubes
from postharvest.training.cubes.method import Mapper
from postharvest.training.cubes.samples import PIXELS, PROBE_OFFSETS, Pixels, Samples, cube_of
from postharvest.training.network_splits import NetworkSplit
from postharvest.training.options.rot import Options
from postharvest.training.splits import group_folds

COMPONENTS = 24
SHARPNESSES = (2.0, 0.5, 0.1)
RIDGES = (1e-4, 1e-3, 1e-5, 1e-6)
WINDOWS = (9, 5, 1)
INNER_FOLDS = 3

LABEL_WINDOW = 5
SEARCH_ROUNDS = 2
_HEALTHY_PIXELS_BEYOND = 0.03
_LEAST_LESION = 0.1

WHOLE_SHARPNESSES = (0.003, 0.3, 1.5)
"""At the first, the kernel is as good as linear."""
WHOLE_RIDGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
WHOLE_MODELS = 5
_WHOLE_COMPONENTS = 60
_FEW_CUBES = 300


def _whole_projections(features: Array, y: Array) -> Iterator[Array]:
    """Ways to look at whole fruit: by shape, by level, and with the spread too; each plain, evened and supervised."""
    bands = features.shape[1] // 3
    for columns in (np.arange(bands + 1), np.arange(bands + 1, 2 * bands + 1), np.arange(features.shape[1])):
        scale = spread_of(features[:, columns])
        variances, directions = leading(covariance(features[:, columns] / scale), None, _WHOLE_COMPONENTS)
        plain = np.zeros((features.shape[1], len(variances)))
        plain[columns] = directions / scale[:, None]
        yield plain
        # Differences between crops often lie in faint directions, under strong ones of light and size.
        yield plain / (variances + 1e-4 * variances[0] + 1e-12) ** 0.25
        points = features @ plain
        within = within_classes(points, y)
        for shrinkage in (1e-1, 1e-3):
            noise = within + (shrinkage * variances.mean() + 1e-12) * np.eye(len(within))
            yield plain @ leading(covariance(points) - within, noise, max(len(set(y)) - 1, 1))[1]


@dataclass
class Spectra:
    data: TrainingCubes
    samples: Samples
    options: Options

    def splits(self) -> list[NetworkSplit]:
        samples, every = self.samples, np.arange(len(self.samples.groups))
        folds = group_folds(
            samples.groups, self.options.scoring_folds or 5, self.options.seed, samples.classes
        )
        return [
            NetworkSplit(training, every[:0], scored) for training, scored in [*folds, (every, every[:0])]
        ]

    def sections(self) -> list[Section]:
        return []

    def _inner_folds(self, units: Array, count: int = INNER_FOLDS) -> list[tuple[Array, Array]]:
        folds = group_folds(self.samples.groups[units], count, self.options.seed, self.samples.classes[units])
        return [(units[training], units[held_out]) for training, held_out in folds]

    def _fitter(self, pixels: Pixels) -> Callable[..., list[KernelModel]]:
        """`fit_kernels` on these pixels, still to be given a sharpness and ridges."""
        pixels, legend = pixels.take(slice(PIXELS)), self.data.settings.legend
        features = pixels.spectra[:, 0]
        projection = noise_fraction(features, pixels.spectra[:, 1], COMPONENTS)
        return partial(
            fit_kernels, features, pixels.y, len(legend.classes), projection, balanced=not legend.values
        )

    def _held_out_scores(
        self, pixels: Pixels, scored: Pixels, units: Array, sharpnesses: tuple[float, ...]
    ) -> Array:
        """[sharpnesses, ridges, ..., classes] for the scored pixels, each by models that never saw its group."""
        shape = (
            len(sharpnesses),
            len(RIDGES),
            *scored.spectra.shape[:-1],
            len(self.data.settings.legend.classes),
        )
        scores = np.zeros(shape, np.float32)
        for training, held_out in self._inner_folds(units):
            fit, rows = self._fitter(pixels.of_units(training)), np.isin(scored.unit, held_out)
            for index, sharpness in enumerate(sharpnesses):
                scores[index][:, rows] = scores_of(fit(sharpness, RIDGES), scored.spectra[rows])
        return scores

    def _best_pixel_model(self, pixels: Pixels, scores: Array, y: Array) -> tuple[KernelModel, int]:
        """From [sharpnesses, ridges, windows, pixels, classes] scores: the model, and its window's position."""
        best = min(np.ndindex(scores.shape[:3]), key=lambda setting: soft_error(scores[setting], y))
        (model,) = self._fitter(pixels)(SHARPNESSES[best[0]], [RIDGES[best[1]]])
        return as_logits(model, fit_temperature(scores[best], y)), best[2]

    def _from_masks(self, pixels: Pixels, probes: Pixels, units: Array) -> Mapper:
        scores = self._held_out_scores(pixels, probes, units, SHARPNESSES)
        voters = has_data(probes.spectra[..., :-1])[..., None]
        votes = []
        for window in WINDOWS:
            inside = np.abs(PROBE_OFFSETS) <= window // 2
            weights = voters * (inside[:, None] & inside)[..., None]
            votes.append((scores * weights).sum(axis=(3, 4)) / np.maximum(weights.sum(axis=(1, 2)), 1))
        model, window = self._best_pixel_model(pixels, np.stack(votes, axis=2), probes.y)
        return Mapper({"window": WINDOWS[window]}, model.arrays("pixel"))

    def _likely_lesions(self, pixels: Pixels, units: Array, healthy: int) -> Pixels:
        """Keep, of each affected fruit, the pixels that look least like those of the healthy fruit.

        Most of an affected fruit is healthy peel, which would otherwise be learnt as rot.
        """
        kept, centres, sound = pixels, replace(pixels, spectra=pixels.spectra[:, 0]), pixels.y == healthy
        for _ in range(SEARCH_ROUNDS):
            soundness = self._held_out_scores(kept, centres, units, (0.5,))[0, RIDGES.index(1e-4), :, healthy]
            keep = sound | (soundness < np.quantile(soundness[sound], _HEALTHY_PIXELS_BEYOND))
            for unit in np.unique(pixels.unit[~sound]):
                own = pixels.unit == unit
                keep[own] |= soundness[own] <= np.quantile(soundness[own], _LEAST_LESION)
            kept = pixels.take(keep)
        return kept

    def _whole_fruit_models(self, units: Array, chosen: Array) -> list[KernelModel]:
        samples, settings = self.samples, self.data.settings
        descriptions = samples.descriptions[cube_of(samples.unit_codes)][..., chosen]
        features = whole_fruit_features(descriptions, settings.brightness).astype(np.float64)
        classes, y = len(settings.legend.classes), samples.classes

        def candidates(rows: Array) -> Iterator[Callable[[], list[KernelModel]]]:
            rows = np.random.default_rng(self.options.seed).permutation(rows)
            for projection, sharpness in product(
                _whole_projections(features[rows], y[rows]), WHOLE_SHARPNESSES
            ):
                ridges = [ridge * min(sharpness, 1) for ridge in WHOLE_RIDGES]
                yield partial(
                    fit_kernels,
                    features[rows],
                    y[rows],
                    classes,
                    projection,
                    sharpness,
                    ridges,
                    balanced=True,
                    landmarks=200,
                )

        folds = self._inner_folds(units, 5 if len(units) < _FEW_CUBES else INNER_FOLDS)
        parts = [
            [scores_of(fit(), features[held_out]) for fit in candidates(training)]
            for training, held_out in folds
        ]
        scores, truth = np.concatenate(parts, axis=2), y[np.concatenate([held_out for _, held_out in folds])]
        errors = np.array([[soft_error(one, truth) for one in by_ridge] for by_ridge in scores])
        # With few cubes the single best is partly luck, so several of the best share the vote.
        best = [
            (index, int(errors[index].argmin())) for index in np.argsort(errors.min(axis=1))[:WHOLE_MODELS]
        ]
        temperature = fit_temperature(np.mean([scores[pair] for pair in best], axis=0), truth)
        fitters = list(candidates(units))
        return [as_logits(fitters[index]()[ridge], temperature) for index, ridge in best]

    def _from_labels(self, pixels: Pixels, units: Array, chosen: Array) -> Mapper:
        healthy = self.data.settings.legend.healthy
        if healthy is not None and (pixels.y == healthy).any():
            pixels = self._likely_lesions(pixels, units, healthy)
        centres = replace(pixels, spectra=pixels.spectra[:, 0])
        scores = self._held_out_scores(pixels, centres, units, SHARPNESSES)
        arrays = self._best_pixel_model(pixels, scores[:, :, None], pixels.y)[0].arrays("pixel")
        whole = self._whole_fruit_models(units, chosen)
        for index, model in enumerate(whole):
            arrays |= model.arrays(f"whole{index}")
        return Mapper({"window": LABEL_WINDOW, "whole_fruit_models": len(whole)}, arrays)

    def fit(self, split: NetworkSplit, chosen: Array, label: str) -> Mapper:
        settings, units = self.data.settings, split.training

        def as_features(drawn: Pixels) -> Pixels:
            drawn = drawn.of_units(units)
            return replace(
                drawn, spectra=shape_and_brightness(drawn.spectra[..., chosen], settings.brightness)
            )

        pixels = as_features(self.samples.pixels)
        if settings.legend.values:
            return self._from_masks(pixels, as_features(self.samples.probes), units)
        return self._from_labels(pixels, units, chosen)
