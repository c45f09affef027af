"""The default rot method: a kernel classifier of each pixel's spectrum, and a vote among its neighbours.

With one label per cube it adds a search for the pixels that earn the label, and models of the whole fruit.
Every setting is chosen on groups held out within the training part.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from postharvest.features.spectra import TYPICAL, shape_and_brightness, whole_fruit_features, with_contrast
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
CONTRASTS = (0.5, 0.95)
SHARPNESSES = (1.0, 3.0, 0.2)
RIDGES = (1e-4, 1e-3, 1e-5, 1e-6)
WINDOWS = (9, 5, 1)
INNER_FOLDS = 3
_TUNING_PIXELS = 4000

LABEL_WINDOW = 5
SEARCH_ROUNDS = 2
SEARCH_CONTRAST, SEARCH_SHARPNESS = 0.95, 2.0
_HEALTHY_PIXELS_BEYOND = 0.03
_LEAST_LESION = 0.1

WHOLE_SHARPNESSES = (0.003, 0.3, 1.5)
"""At the first, the kernel is as good as linear."""
WHOLE_RIDGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
WHOLE_MODELS = 5
_WHOLE_COMPONENTS = 60
_FEW_CUBES = 300


def _centres(pixels: Pixels) -> Pixels:
    return replace(pixels, spectra=pixels.spectra[:, 0])


def _vote(scores: Array, probes: Array, window: int) -> Array:
    """The mean of each probe's [..., 5, 5, classes] scores within a window. Lone pixels keep their scores."""
    if probes.ndim == 2:
        return scores
    inside = np.abs(PROBE_OFFSETS) <= window // 2
    weights = ((probes[..., 0] != 0) & inside[:, None] & inside)[..., None]  # a pixel without data is zero
    return np.asarray((scores * weights).sum(axis=(-3, -2)) / np.maximum(weights.sum(axis=(1, 2)), 1))


def _sparing_healthy(model: KernelModel, held_out: Array, healthy: int) -> KernelModel:
    """Labels do not say how much peel is rotten, so set the map's threshold by the healthy fruit's pixels."""
    lead = np.quantile(held_out.max(axis=1) - held_out[:, healthy], 1 - _HEALTHY_PIXELS_BEYOND)
    return replace(model, bias=model.bias + lead * np.eye(len(model.bias), dtype=np.float32)[healthy])


def _whole_projections(features: Array, y: Array) -> Iterator[Array]:
    """Views of whole fruit (shape, level, and both with the spread), each plain, evened and supervised."""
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

    @property
    def _has_contrast(self) -> bool:
        """Only a fruit with healthy peel has something to contrast a pixel with."""
        return self.data.settings.legend.healthy is not None and not self.data.settings.scene

    def splits(self) -> list[NetworkSplit]:
        samples, every = self.samples, np.arange(len(self.samples.groups))
        # Every training part needs two groups, to choose its settings by.
        count = max(self.options.scoring_folds or 5, 2 if len(set(samples.groups)) > 3 else 3)
        folds = group_folds(samples.groups, count, self.options.seed, samples.classes)
        return [
            NetworkSplit(training, every[:0], scored) for training, scored in [*folds, (every, every[:0])]
        ]

    def sections(self) -> list[Section]:
        return []

    def _inner_folds(self, units: Array, count: int = INNER_FOLDS) -> list[tuple[Array, Array]]:
        folds = group_folds(self.samples.groups[units], count, self.options.seed, self.samples.classes[units])
        return [(units[training], units[held_out]) for training, held_out in folds]

    def _fitter(self, pixels: Pixels, contrast: float) -> Callable[..., list[KernelModel]]:
        """`fit_kernels` on these pixels, still to be given a sharpness and ridges.

        `contrast` is the share of the distance between two pixels that their contrast with their fruit makes.
        """
        pixels, legend = pixels.take(slice(PIXELS)), self.data.settings.legend
        halves, shares = [pixels.spectra], [1.0]
        if self._has_contrast:
            # Cubes of one even colour, or of one pixel, have no contrast but rounding errors.
            contrast *= bool(np.abs(pixels.spectra[:, 0, -1]).max() > 1e-4)
            halves, shares = np.split(pixels.spectra, 2, axis=-1), [1 - contrast, contrast]
        blocks = []
        for half, share in zip(halves, shares, strict=True):
            block = (
                noise_fraction(half[:, 0], half[:, 1], COMPONENTS) if share else np.empty((half.shape[-1], 0))
            )
            blocks.append(block * np.sqrt(share / max((half[:, 0] @ block).var(axis=0).sum(), 1e-30)))
        classes = len(legend.classes)
        return partial(
            fit_kernels,
            pixels.spectra[:, 0],
            pixels.y,
            classes,
            block_diag(*blocks),
            balanced=not legend.values,
        )

    def _held_out_scores(
        self, pixels: Pixels, scored: Pixels, units: Array, contrast: float, sharpnesses: Sequence[float]
    ) -> Array:
        """[sharpnesses, ridges, ..., classes] for the scored pixels, by models that never saw their group."""
        classes = len(self.data.settings.legend.classes)
        scores = np.zeros((len(sharpnesses), len(RIDGES), *scored.spectra.shape[:-1], classes), np.float32)
        for training, held_out in self._inner_folds(units):
            fit = self._fitter(pixels.of_units(training).take(slice(_TUNING_PIXELS)), contrast)
            rows = np.isin(scored.unit, held_out)
            for index, sharpness in enumerate(sharpnesses):
                scores[index][:, rows] = scores_of(fit(sharpness, RIDGES), scored.spectra[rows])
        return scores

    def _pixel_model(self, pixels: Pixels, probes: Pixels, units: Array) -> Mapper:
        """Choose the contrast's share first, then the kernel's sharpness, the ridge and the window."""
        windows = WINDOWS if self.data.settings.legend.values else (LABEL_WINDOW,)
        trials: dict[tuple[float, float, float, int], Array] = {}

        def best_after(contrast: float, sharpnesses: Sequence[float]) -> tuple[float, float, float, int]:
            scores = self._held_out_scores(pixels, probes, units, contrast, sharpnesses)
            for window in windows:
                votes = _vote(scores, probes.spectra, window).reshape(-1, len(probes.y), scores.shape[-1])
                trials.update(zip(product([contrast], sharpnesses, RIDGES, [window]), votes, strict=True))
            return min(trials, key=lambda setting: soft_error(trials[setting], probes.y))

        def model_for(setting: tuple[float, float, float, int]) -> KernelModel:
            (model,) = self._fitter(pixels, setting[0])(setting[1], [setting[2]])
            legend = self.data.settings.legend
            if not legend.values and legend.healthy is not None and (probes.y == legend.healthy).any():
                model = _sparing_healthy(model, trials[setting][probes.y == legend.healthy], legend.healthy)
            return as_logits(model, fit_temperature(trials[setting], probes.y))

        plain = best = best_after(0.0, SHARPNESSES[:1])
        for contrast in CONTRASTS if self._has_contrast else ():
            best = best_after(contrast, SHARPNESSES[:1])
        best = best_after(best[0], SHARPNESSES[1:])
        arrays = model_for(best).arrays("contrast") if best[0] else {}
        alone = model_for(plain if best[0] else best)
        if self._has_contrast:
            alone = alone.against(np.zeros(len(alone.projection) // 2, np.float32))
        return Mapper({"window": best[3], "contrast": best[0] > 0}, arrays | alone.arrays("pixel"))

    def _likely_lesions(self, pixels: Pixels, units: Array, healthy: int) -> Pixels:
        """Keep, of each affected fruit, the pixels that look least like those of the healthy fruit.

        Most of an affected fruit is healthy peel, which would otherwise be learnt as rot.
        """
        kept, centres, sound = pixels, _centres(pixels), pixels.y == healthy
        for _ in range(SEARCH_ROUNDS):
            scores = self._held_out_scores(kept, centres, units, SEARCH_CONTRAST, [SEARCH_SHARPNESS])
            soundness = scores[0, RIDGES.index(1e-3), :, healthy]
            least = pd.Series(soundness).groupby(pixels.unit).transform("quantile", _LEAST_LESION).to_numpy()
            keep = (
                sound
                | (soundness < np.quantile(soundness[sound], _HEALTHY_PIXELS_BEYOND))
                | (soundness <= least)
            )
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
        scores: Array = np.concatenate(parts, axis=2)
        truth = y[np.concatenate([held_out for _, held_out in folds])]
        errors = np.array([[soft_error(one, truth) for one in by_ridge] for by_ridge in scores])
        # With few cubes the single best is partly luck, so several of the best share the vote.
        best = [
            (index, int(errors[index].argmin())) for index in np.argsort(errors.min(axis=1))[:WHOLE_MODELS]
        ]
        temperature = fit_temperature(np.mean([scores[pair] for pair in best], axis=0), truth)
        fitters = list(candidates(units))
        return [as_logits(fitters[index]()[ridge], temperature) for index, ridge in best]

    def _as_features(self, drawn: Pixels, units: Array, chosen: Array) -> Pixels:
        samples, usual = self.samples, self.data.settings.brightness
        drawn = drawn.of_units(units)
        features = shape_and_brightness(drawn.spectra[..., chosen], usual)
        if self._has_contrast:
            typical = shape_and_brightness(samples.descriptions[:, TYPICAL][:, chosen], usual)
            own = typical[cube_of(samples.unit_codes)[drawn.unit]]
            features = with_contrast(features, np.expand_dims(own, tuple(range(1, features.ndim - 1))))
        return replace(drawn, spectra=features)

    def fit(self, split: NetworkSplit, chosen: Array, label: str) -> Mapper:
        legend, units = self.data.settings.legend, split.training
        pixels = self._as_features(self.samples.pixels, units, chosen)
        if legend.values:
            return self._pixel_model(pixels, self._as_features(self.samples.probes, units, chosen), units)
        if legend.healthy is not None and (pixels.y == legend.healthy).any():
            pixels = self._likely_lesions(pixels, units, legend.healthy)
        mapper = self._pixel_model(pixels, _centres(pixels).take(slice(_TUNING_PIXELS)), units)
        whole = self._whole_fruit_models(units, chosen)
        for index, model in enumerate(whole):
            mapper.arrays |= model.arrays(f"whole{index}")
        mapper.settings["whole_fruit_models"] = len(whole)
        return mapper
