"""Tune the pretrained network, if a short trial shows that this adds to the stack."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.networks.photo import ExplainedNetwork, PhotoNetwork
from postharvest.progress import log
from postharvest.training.augmentation import augmentation, keeping_shape
from postharvest.training.blend.backbone import TunedBody, shrink
from postharvest.training.loop import Batch, Examples, History, Recipe, run_network, train_network
from postharvest.training.loop.run import Augment
from postharvest.training.mixing import fit_weights, mix, mixed_loss
from postharvest.training.network_splits import GROUPS_FOR_ONE_NETWORK
from postharvest.training.samples import PhotoSamples
from postharvest.training.splits import Split, group_folds

FEWEST_ROWS = 200
LEAST_GAIN = 0.01
"""The share of the stack's held-out loss that the network must remove to be kept."""
_LEAST_TRIAL_GAIN = 0.003  # a trial is short, and shows only a part of what tuning will gain
_LARGE_TRIAL_GAIN = 0.15  # then the classes differ in what fixed features miss: shape
_MORE_WORK = 1.5
_PHOTOS_SHOWN = 64_000  # in all: about 12 CPU minutes
_MOST_EPOCHS = 24
_TRIAL, _MAIN, _FINISH = 0.15, 0.55, 0.3  # shares of that work
_FINISH_RATE = 0.4
_SIDE = 0.75  # of the side that the frozen network sees
_PHOTOS_PER_STEP = 32
_HEAT_ROWS = 32
_RECIPE = Recipe(
    epochs=1, batch_size=_PHOTOS_PER_STEP, learning_rate=7e-4, optimiser="adamw", weight_decay=0.02,
    schedule="cosine", warmup=0.1, rate_factors={"columns.": 4}, clip_norm=3.0, keep_best=False,
)  # fmt: skip
_CLASS_RECIPE = replace(
    _RECIPE, learning_rate=1.5e-3, rate_factors={"columns.": 2, "head.": 2, "body.norm.": 2}
)


@dataclass
class Tuning:
    network: ExplainedNetwork | None
    """None if the trial added too little."""
    gain: float
    """The share of the stack's loss that the network removes, on the rows that it was held out from."""
    weights: Array
    """Of the stack and of the network."""
    alone: Array
    held_out: Array
    """The network's and the mix's outputs, with NaN in rows that every network trained on."""
    histories: dict[str, History]


def _loss(output: Tensor, batch: Batch) -> Tensor:
    if output.shape[1] == 1:
        return functional.smooth_l1_loss(output[:, 0], batch["y"], beta=0.1)
    return functional.cross_entropy(output, batch["y"], label_smoothing=0.05)


def _augment(side: int, batch: Batch) -> Batch:
    """Mirrors, turns, small shifts and zooms. No pixel changes colour."""
    pixels, move = batch["pixels"], augmentation("geometry")
    assert move is not None
    images = shrink(pixels.flatten(0, 1).permute(0, 3, 1, 2).float(), side)
    images = images.transpose(2, 3) if torch.rand(1) < 0.5 else images
    return move(batch | {"pixels": images.permute(0, 2, 3, 1).unflatten(0, pixels.shape[:2])})


def _splits(samples: PhotoSamples, options: Any) -> list[Split]:
    folds = options.scoring_folds or (1 if len(np.unique(samples.groups)) >= GROUPS_FOR_ONE_NETWORK else 3)
    classes = samples.y if samples.target.classes else None
    return group_folds(samples.groups, 5 if folds == 1 else folds, options.seed, classes)[:folds]


class _Tuner:
    def __init__(self, samples: PhotoSamples, options: Any, backbone: nn.Module) -> None:
        assert samples.pixels is not None
        self.samples, self.backbone, self.pixels = samples, backbone, samples.pixels
        views, self.side = samples.pixels.shape[1], max(32, round(_SIDE * samples.pixels.shape[2]))
        recipe = _CLASS_RECIPE if samples.target.classes else _RECIPE
        self.augment: Augment = partial(_augment, self.side)
        self.recipe = replace(recipe, batch_size=_PHOTOS_PER_STEP // views).with_options(options)
        self.splits = _splits(samples, options)
        self.rows_shown = (options.epochs or _MOST_EPOCHS) * len(samples)
        if options.epochs is None:
            self.rows_shown = min(self.rows_shown, _PHOTOS_SHOWN // views)
        self.inputs = {"pixels": samples.pixels} | (
            {"columns": samples.columns} if samples.columns.shape[1] else {}
        )
        self.histories: dict[str, History] = {}

    def _scale(self, rows: Array) -> tuple[float, float]:
        known = self.samples.y[rows]
        return (0.0, 1.0) if self.samples.target.classes else (float(known.mean()), float(known.std()) or 1.0)

    def _new_network(self, rows: Array) -> PhotoNetwork:
        columns = torch.as_tensor(self.samples.columns[rows], dtype=torch.float32)
        classes = len(self.samples.target.classes)
        network = PhotoNetwork(TunedBody(self.backbone, self.side, bool(classes)), classes or 1, columns)
        nn.init.zeros_(network.head.weight)  # a random head would scramble the pretrained weights
        return network

    def turn_to_shapes(self, networks: list[PhotoNetwork], more_work: float) -> None:
        """Go on at full size and with bolder augmentation, since this network will carry the result."""
        self.augment, self.rows_shown = keeping_shape, round(more_work * self.rows_shown)
        for network in networks:
            network.body.side = self.pixels.shape[2]

    def train(
        self, start: PhotoNetwork | None, split: Split, share: float, label: str, everything: bool = False
    ) -> PhotoNetwork:
        """Go on from `start` for a share of the work, on the split's training rows or on all rows."""
        centre, spread = self._scale(split[0])
        y = self.samples.y if self.samples.target.classes else (self.samples.y - centre) / spread
        rows = np.arange(len(y)) if everything else split[0]
        shown = max(round(share * self.rows_shown), self.recipe.batch_size)
        seed = self.recipe.seed + len(self.histories)
        if shown < len(rows):
            rows = np.random.default_rng(seed).permutation(rows)[:shown]
        rate = self.recipe.learning_rate * (_FINISH_RATE if everything else 1)
        trained = train_network(
            lambda: self._new_network(split[0]) if start is None else copy.deepcopy(start),
            Examples.of(self.inputs, y=y).take(rows),
            _loss,
            replace(self.recipe, epochs=round(shown / len(rows)), learning_rate=rate, seed=seed),
            augment=self.augment,
            label=label,
        )
        self.histories[label] = trained.history
        return trained.network

    def train_folds(self, starts: list[PhotoNetwork] | None, share: float, label: str) -> list[PhotoNetwork]:
        count = len(self.splits)
        return [
            self.train(
                None if starts is None else starts[index],
                split,
                share / count,
                f"{label} {index + 1}" if count > 1 else label,
            )
            for index, split in enumerate(self.splits)
        ]

    def judge(self, networks: list[PhotoNetwork], stack: Array) -> Tuning:
        """Mix each network with the stack on the rows that it never saw."""
        alone, held_out = np.full(stack.shape, np.nan), np.full(stack.shape, np.nan)
        for network, (training, scored) in zip(networks, self.splits, strict=True):
            centre, spread = self._scale(training)
            examples = Examples.of(self.inputs).take(scored)
            output = run_network(
                network, examples, batch_size=8, device=self.recipe.device, bf16=self.recipe.bf16
            )
            alone[scored] = output[0] * spread + centre
        rows = np.concatenate([scored for _, scored in self.splits])
        pair, y = np.stack([stack[rows], alone[rows]], 1), self.samples.y[rows]
        groups = self.samples.groups[rows]
        for others, fold in group_folds(groups, seed=self.recipe.seed):
            held_out[rows[fold]] = mix(pair[fold], fit_weights(pair[others], y[others], groups[others]))
        # The stack alone gets a weight of its own too, so that mere recalibration is not taken for a gain.
        without = mixed_loss(mix(pair[:, :1], fit_weights(pair[:, :1], y, groups)), y)
        weights = fit_weights(pair, y, groups)
        gain = 1 - mixed_loss(mix(pair, weights), y) / without if without else 0.0
        log.info(f"Blend: the network removes {max(gain, 0):.1%} of the held-out loss")
        return Tuning(None, gain, weights, alone, held_out, self.histories)

    def explained(self, network: PhotoNetwork) -> ExplainedNetwork:
        count = max(_HEAT_ROWS, 4 * len(self.samples.target.classes))
        shown = np.random.default_rng(self.recipe.seed).permutation(len(self.pixels))[:count]
        return ExplainedNetwork(
            network, torch.as_tensor(self.pixels[shown]), *self._scale(self.splits[-1][0])
        )


def tune(samples: PhotoSamples, options: Any, backbone: nn.Module, stack: Array) -> Tuning:
    """`stack` holds the quick members' held-out outputs. Setting `epochs` skips the trial's verdict."""
    tuner = _Tuner(samples, options, backbone)
    networks = tuner.train_folds(None, _TRIAL, tr("Trial"))
    trial = tuner.judge(networks, stack)
    if options.epochs is None and trial.gain < _LEAST_TRIAL_GAIN:
        return trial
    if samples.target.classes and trial.gain >= _LARGE_TRIAL_GAIN:
        tuner.turn_to_shapes(networks, 1 if options.epochs else _MORE_WORK)
    networks = tuner.train_folds(networks, _MAIN, tr("Tuning"))
    tuning = tuner.judge(networks, stack)
    if options.epochs is None and tuning.gain < LEAST_GAIN:
        return tuning
    # The scores are in hand, so the saved network may now learn from the held-out groups too.
    network = tuner.train(networks[-1], tuner.splits[-1], _FINISH, tr("On every row"), everything=True)
    return replace(tuning, network=tuner.explained(network))
