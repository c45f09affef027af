"""Train DBSACaps, its variants or its rivals on blocks or patches, and export them in three steps."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from postharvest.errors import InputError
from postharvest.jobs.cubes.maps import network_scores
from postharvest.jobs.cubes.settings import RotSettings
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.manifest import Manifest
from postharvest.networks.capsules import lengths, margin_loss
from postharvest.networks.dbsacaps import BlockNetwork, DBSACaps
from postharvest.reports.page import Section
from postharvest.training.cubes.cutouts import Cutouts, cut, mirror, mirror_crop_and_shade
from postharvest.training.cubes.kernel_ridge import covariance, leading, spread_of
from postharvest.training.cubes.loading import TrainingCubes
from postharvest.training.cubes.method import Mapper
from postharvest.training.cubes.samples import Samples
from postharvest.training.loop import Recipe, export_onnx, train_network
from postharvest.training.loop.curves import learning_curves
from postharvest.training.loop.examples import Batch, Examples
from postharvest.training.loop.run import History
from postharvest.training.network_splits import NetworkSplit, network_splits
from postharvest.training.options.rot import Options
from postharvest.training.splits import group_folds
from postharvest.training.trained import check_export

VARIANTS: dict[str, dict[str, Any]] = {
    "dbsacaps": {},
    "spectralcaps": {"branches": "spectral"},
    "spatialcaps": {"branches": "spatial"},
    "hybridcaps": {"branches": "hybrid"},
    "dbnet": {"attention": False, "capsules": False},
    "dbsa": {"capsules": False},
    "dbcaps": {"attention": False},
}
PUBLISHED = Recipe(epochs=100, batch_size=16, learning_rate=5e-6, weight_decay=1e-6)
SHORT = replace(PUBLISHED, epochs=15, learning_rate=3e-4, schedule="cosine", warmup=0.05)
# Adam moves every weight alike, and on a block each primary capsule sums nine times as many as on a patch.
SHORT_ON_BLOCKS = replace(SHORT, rate_factors={"network.head.primary.": 0.1})
PUBLISHED_COPIES = 5
"""How often an epoch shows each block that is not background; it stands for the paper's augmented copies."""
SCENE_PATCH = 7
LENGTH_TO_LOGIT = 8.0
"""Turns the margin loss's goals, lengths of 0.9 and 0.1, into odds of 600 to 1."""
RECONSTRUCTION_WEIGHT = 0.392
"""Sabour et al.'s 0.0005 times their 784 pixels, since the error here is a mean and theirs a sum."""


class Standardised(nn.Module):
    """A network behind the fixed step that standardises its bands or takes their principal components."""

    centre: Tensor
    transform: Tensor

    def __init__(self, network: BlockNetwork, centre: Array, transform: Array) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32))
        self.register_buffer("transform", torch.tensor(transform, dtype=torch.float32))

    def standardise(self, spectra: Tensor) -> Tensor:
        with torch.autocast(spectra.device.type, enabled=False):
            centred = spectra - self.centre
            return centred * self.transform if self.transform.ndim == 1 else centred @ self.transform

    def forward(self, blocks: Tensor) -> tuple[Tensor, ...]:
        """The scores of [batch, rows, columns, bands] blocks."""
        return (self.network(self.standardise(blocks).permute(0, 3, 1, 2)),)


class Reconstructing(Standardised):
    def forward(self, blocks: Tensor, y: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        """The scores, and the error with which the labelled class's capsule redraws the block."""
        inputs, network = self.standardise(blocks).permute(0, 3, 1, 2), self.network
        assert isinstance(network, DBSACaps) and network.decoder is not None
        capsules = network.class_capsules(network.features(inputs))
        return lengths(capsules), functional.mse_loss(network.decoder(capsules, y).float(), inputs)


class _Step(nn.Module):
    """One of the three graphs of a model file."""

    def __init__(self, trained: Standardised, step: str, brightness: float) -> None:
        super().__init__()
        self.trained, self.step, self.brightness = trained, step, brightness

    def forward(self, values: Tensor) -> Tensor:
        network = self.trained.network
        if self.step == "per_pixel":
            return network.per_pixel(self.trained.standardise(values / self.brightness))
        if self.step == "features":
            return network.across_pixels(values.permute(0, 3, 1, 2))
        return network.classify(values) * (LENGTH_TO_LOGIT if network.gives_lengths else 1.0)


def _loss(capsules: bool, output: tuple[Tensor, ...], batch: Batch) -> Tensor:
    scores, *redrawing = output
    loss = margin_loss(scores, batch["y"]) if capsules else functional.cross_entropy(scores, batch["y"])
    return loss + RECONSTRUCTION_WEIGHT * redrawing[0] if redrawing else loss


def _has_capsules(method: str) -> bool:
    return method.endswith("caps")


def _build(options: Options, spectra: Array, classes: int, side: int) -> Standardised:
    centre, transform = spectra.mean(axis=0), 1 / spread_of(spectra)
    network: BlockNetwork
    if options.method in VARIANTS:
        network = DBSACaps(len(centre), classes, side, decoder=options.decoder, **VARIANTS[options.method])
    else:
        from postharvest.networks.cube_rivals import BandResNet, HybridSN

        if options.method == "hybridsn":
            variances, directions = leading(covariance(spectra), None, HybridSN.COMPONENTS)
            transform = directions / np.sqrt(variances + 1e-7 * variances[0] + 1e-20)
            network = HybridSN(len(variances), classes, side)
        else:
            network = BandResNet(len(centre), classes)
    return (Reconstructing if options.decoder else Standardised)(network, centre, transform)


@torch.no_grad()
def export_steps(trained: Standardised, settings: RotSettings, block: Array, manifest: Manifest) -> Mapper:
    """Export the graphs, and check them on one [side, side, bands] block as a scan would give it."""
    steps = [
        _Step(trained.eval(), step, settings.brightness) for step in ("per_pixel", "features", "classify")
    ]
    spectra = block.reshape(-1, block.shape[-1])
    pixels = steps[0](torch.as_tensor(spectra)).reshape(1, *block.shape[:2], -1)
    maps = steps[1](pixels)
    # The example is larger than a block, so that the exporter does not take a side of 1 for a fixed one.
    graphs = {
        "per_pixel": export_onnx(steps[0], {"spectra": spectra}, ["pixels"]),
        "features": export_onnx(
            steps[1], {"pixels": pixels.repeat(1, 2, 3, 1).numpy()}, ["maps"], {"pixels": [1, 2]}
        ),
        "classify": export_onnx(steps[2], {"maps": maps.contiguous().numpy()}, ["output"]),
    }
    changes: dict[str, Any] = {"reads": settings.reads, "window": settings.window}
    changes |= {"feature_stride": trained.network.stride, "feature_side": maps.shape[2]}
    exported = network_scores(
        ModelFile(manifest, graphs), settings.model_copy(update=changes), block, len(block)
    )
    expected = steps[2](maps).numpy()
    check_export(exported[0, 0], expected, 1e-3 * max(float(np.abs(expected).max()), 1.0))
    return Mapper(changes, graphs=graphs)


@dataclass
class Networks:
    settings: RotSettings
    samples: Samples
    cutouts: Cutouts
    options: Options
    manifest: Manifest
    histories: dict[str, History] = field(default_factory=dict)

    def splits(self) -> list[NetworkSplit]:
        samples, options, every = self.samples, self.options, np.arange(len(self.samples.groups))
        count = options.scoring_folds or 1
        folds = group_folds(samples.groups, count if count > 1 else 4, options.seed, samples.classes)
        if self.settings.scene:
            # A scene has too few areas to spare any for choosing the epoch, or to leave any out of the model.
            scoring = [NetworkSplit(training, every[:0], scored) for training, scored in folds[-count:]]
            return [*scoring, NetworkSplit(every, every[:0], every[:0])]
        if options.as_published and count == 1 and len(folds) == 4:  # the paper's 2 : 1 : 1
            stopping, scored = folds[-2][1], folds[-1][1]
            return [NetworkSplit(np.setdiff1d(every, [*stopping, *scored]), stopping, scored)]
        return network_splits(samples.groups, options.seed, samples.classes, options.scoring_folds)

    def sections(self) -> list[Section]:
        return [learning_curves(self.histories)]

    def _examples(self, units: Array, chosen: Array) -> Examples:
        examples = self.cutouts.examples(units, chosen)
        return replace(examples, inputs=("blocks", "y")) if self.options.decoder else examples

    def fit(self, split: NetworkSplit, chosen: Array, label: str) -> Mapper:
        settings, options, cutouts = self.settings, self.options, self.cutouts
        examples, stopping = self._examples(split.training, chosen), self._examples(split.stopping, chosen)
        if len(examples) < 2:
            raise InputError(
                "Too few blocks are labelled to hold any out. Label more, or lower --block and --stride."
            )
        background, blocks = settings.legend.background, settings.reads == "blocks"
        if options.as_published and blocks:
            copies = np.where(cutouts.y[examples.rows] == background, 1, PUBLISHED_COPIES)
            examples = replace(examples, rows=examples.rows.repeat(copies))
        spectra = self.samples.pixels.of_units(split.training).spectra[:, 0, chosen] / settings.brightness
        trained = train_network(
            partial(_build, options, spectra, len(settings.legend.classes), cutouts.side),
            examples,
            partial(_loss, _has_capsules(options.method)),
            (PUBLISHED if options.as_published else SHORT_ON_BLOCKS if blocks else SHORT).with_options(
                options
            ),
            held_out=stopping if len(stopping) else None,
            # A crop would move a patch's centre, which holds its label.
            augment=partial(mirror_crop_and_shade, background) if blocks else mirror,
            label=label,
        )
        self.histories[label] = trained.history
        block = examples.make(examples.rows[:1])["blocks"][0].astype(np.float32) * np.float32(
            settings.brightness
        )
        return export_steps(trained.network, settings, block, self.manifest)


def network_method(
    data: TrainingCubes, samples: Samples, options: Options, manifest: Manifest, cleanup: ExitStack
) -> Networks:
    patch = options.patch or (SCENE_PATCH if data.settings.scene else None)
    blocks = data.settings.blocks
    if patch and not data.settings.legend.values:
        raise InputError("--patch labels patches by their centre pixel, so it needs masks. Leave it out.")
    if options.decoder and not _has_capsules(options.method):
        raise InputError(f"--decoder needs a capsule network, and {options.method} is none. Leave it out.")
    if not patch and blocks.stride % (grid := DBSACaps.stride_for(blocks.side)):
        raise InputError(
            f"--stride is {blocks.stride}. With blocks of {blocks.side} it must be a multiple of {grid}."
        )
    settings = data.settings.model_copy(
        update={"reads": "patches" if patch else "blocks", "window": patch or 1}
    )
    cutouts = cut(data, samples, settings, options.seed, options.work_dir, cleanup)
    return Networks(settings, samples, cutouts, options, manifest)
