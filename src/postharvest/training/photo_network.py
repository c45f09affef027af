"""From a photo network and its recipe to a `Fitted`: split, train, score, export."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.runtime import Session
from postharvest.networks.photo import IMAGENET_MEAN, IMAGENET_STD, ExplainedNetwork, PhotoNetwork
from postharvest.parallel import inside_task
from postharvest.progress import track
from postharvest.training.augmentation import flips
from postharvest.training.loop import Batch, Examples, History, Recipe, run_network, train_network
from postharvest.training.loop.curves import learning_curves
from postharvest.training.loop.examples import even_batches
from postharvest.training.loop.export import export_chain
from postharvest.training.loop.int8 import to_int8
from postharvest.training.loop.run import Augment, Loss
from postharvest.training.mixing import error
from postharvest.training.network_splits import NetworkSplit, network_splits
from postharvest.training.ranks import writes_files
from postharvest.training.samples import Fitted, PhotoSamples
from postharvest.training.splits import scored_outside
from postharvest.training.trained import check_export

_COLUMN_RATE = 3e-3
"""The column head starts from nothing, so it learns at this rate whatever the body's."""
_HEAT_ROWS = 32
_CHECK_ROWS = 4
_CALIBRATION_ROWS = 32
_INT8_WIDTHS = (128, 256, 512, 1024)
"""Early, narrow layers suffer most from rounding and gain least, so ever more of them are left in full."""
_SAME_ERROR = 1.001
_MOST_DRIFT = 0.2
"""Of the full network's error."""


def _squared_error(output: torch.Tensor, batch: Batch) -> torch.Tensor:
    return nn.functional.mse_loss(output[:, 0], batch["y"])


def _cross_entropy(label_smoothing: float, output: torch.Tensor, batch: Batch) -> torch.Tensor:
    return nn.functional.cross_entropy(output, batch["y"], label_smoothing=label_smoothing)


@dataclass(frozen=True)
class _Data:
    samples: PhotoSamples
    inputs: dict[str, Array]
    seed: int

    def feed(self, rows: Array) -> dict[str, Array]:
        return {name: array[rows] for name, array in self.inputs.items()}

    def pick(self, rows: Array, count: int) -> Array:
        return np.random.default_rng(self.seed).permutation(rows)[:count]

    def through_graph(self, graph: bytes, rows: Array) -> Array:
        session = Session(graph, single_thread=inside_task())
        batches = track(even_batches(rows, 8), "Checking the exported network")
        return np.concatenate([session.run(self.feed(batch))["output"].copy() for batch in batches])


def _reading(output: Array) -> Array:
    return np.asarray(output[:, 0] if output.shape[1] == 1 else output.argmax(1))


def int8_is_as_good(small: Array, full: Array, y: Array) -> bool:
    """Its error must not rise, and it must stay near the full network: on few groups, luck can win."""
    usual = error(full, y)
    return error(small, y) <= _SAME_ERROR * usual and error(small, _reading(full)) <= _MOST_DRIFT * usual


def _try_int8(
    graph: bytes, data: _Data, split: NetworkSplit, full_output: Callable[[], Array]
) -> tuple[bytes | None, list[str]]:
    """The most converted graph that is as good on the stopping groups, if any, and a note for the report."""
    y, full_output, notes = data.samples.y[split.stopping], cache(full_output), list[str]()
    calibration = even_batches(data.pick(split.training, _CALIBRATION_ROWS), 2)
    for narrowest in _INT8_WIDTHS:
        small = to_int8(graph, map(data.feed, calibration), narrowest)
        if small is None:
            break
        output = data.through_graph(small, split.stopping)
        errors = {"small": f"{error(output, y):.4g}", "full": f"{error(full_output(), y):.4g}"}
        if int8_is_as_good(output, full_output(), y):
            note = tr(
                "Layers of {width} channels or more are stored in 8 bits: the error is {small}, "
                "against {full} in full.",
                width=narrowest,
                **errors,
            )
            return small, [note]
        notes = [tr("The network is stored in full, since 8 bits made its readings worse.")]
    return None, notes


def _split_note(groups: Array, splits: Sequence[NetworkSplit]) -> str:
    training, stopping, scored = (len(np.unique(groups[rows])) for rows in splits[-1])
    counts = {"rows": len(splits[-1].training), "training": training, "stopping": stopping}
    text = tr(
        "The network trained on {rows} rows of {training} groups; {stopping} others chose its epoch.",
        **counts,
    )
    if len(splits) == 1:
        return f"{text} " + tr("The scores come from {count} further groups.", count=scored)
    return f"{text} " + tr(
        "The scores come from {count} networks trained alike, each without the groups that it scored.",
        count=len(splits) - 1,
    )


def fit_photo_network(
    samples: PhotoSamples,
    options: Any,
    build_body: Callable[[], nn.Module],
    recipe: Recipe,
    *,
    augment: Augment | None = flips,
    label: str = "Network",
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    label_smoothing: float = 0.0,
    make_loss: Callable[[NetworkSplit], Loss] | None = None,
) -> Fitted:
    """Train `build_body()` (see `PhotoNetwork`) under a head for the target and the `--use` columns.

    `options` are a job's, with `NetworkOptions` among them; they override the recipe. A batch holds `pixels`,
    `y` (class indices, or standardised numbers), `row`, and `columns` if there are any. `make_loss` replaces
    the usual loss; it is called once for each network, so a teacher can be trained on that one's rows alone.
    """
    assert samples.pixels is not None
    recipe = recipe.with_options(options)
    recipe = replace(
        recipe, rate_factors={"columns.": _COLUMN_RATE / recipe.learning_rate, **recipe.rate_factors}
    )
    inputs = {"pixels": samples.pixels} | ({"columns": samples.columns} if samples.columns.shape[1] else {})
    data, classes = _Data(samples, inputs, recipe.seed), len(samples.target.classes)
    usual_loss = partial(_cross_entropy, label_smoothing) if classes else _squared_error
    splits = network_splits(
        samples.groups, recipe.seed, samples.y if classes else None, options.scoring_folds
    )
    held_out = np.full((len(samples), classes or 1), np.nan)
    histories: dict[str, History] = {}
    checkpoints: list[Path | None] = []

    def train(split: NetworkSplit, name: str) -> tuple[ExplainedNetwork, History]:
        known = samples.y[split.training]
        centre, spread = (0.0, 1.0) if classes else (float(known.mean()), float(known.std()) or 1.0)
        y = samples.y if classes else (samples.y - centre) / spread
        examples = Examples.of(inputs, y=y, row=np.arange(len(samples)))
        columns = torch.as_tensor(samples.columns[split.training], dtype=torch.float32)
        trained = train_network(
            lambda: PhotoNetwork(build_body(), classes or 1, columns, mean, std),
            examples.take(split.training),
            usual_loss if make_loss is None else make_loss(split),
            recipe,
            held_out=examples.take(split.stopping) if len(split.stopping) else None,
            augment=augment,
            label=name,
        )
        checkpoints.append(trained.checkpoint)
        shown = torch.as_tensor(inputs["pixels"][data.pick(split.training, max(_HEAT_ROWS, 4 * classes))])
        return ExplainedNetwork(trained.network, shown, centre, spread), trained.history

    def outputs(network: ExplainedNetwork, rows: Array, device: str = recipe.device) -> Array:
        return run_network(
            network, Examples.of(inputs).take(rows), batch_size=recipe.batch_size, device=device
        )[0]

    for number, split in enumerate(splits[:-1], 1):
        network, history = train(split, f"{label} {number} of {len(splits)}")
        held_out[split.scored] = outputs(network, split.scored)
        histories[tr("Fold {number}", number=number)] = history
        del network  # the deepest ones fill a laptop's memory
    split = splits[-1]
    name = label if len(splits) == 1 else f"{label} {len(splits)} of {len(splits)}"
    network, histories[tr("The saved network")] = train(split, name)

    check_rows = data.pick(split.training, _CHECK_ROWS)
    graphs = export_chain(network, data.feed(check_rows), ["output", "embedding", "heat"])
    named = {f"network_{index}": graph for index, graph in enumerate(graphs)}
    fitted = Fitted(named, held_out, check_rows, outputs(network, check_rows, "cpu"))
    small, notes = None, list[str]()
    if options.int8 and len(graphs) == 1 and len(split.stopping) and writes_files():
        small, notes = _try_int8(graphs[0], data, split, partial(outputs, network, split.stopping))
    if small is not None:
        # The full graph is held to PyTorch here; the 8-bit one has been held to the measured values.
        scale = 1.0 if classes else samples.y.std()
        check_export(
            data.through_graph(graphs[0], check_rows), fitted.check_outputs, fitted.tolerance * scale
        )
        fitted.graphs, fitted.check_outputs = {"network_0": small}, data.through_graph(small, check_rows)
    if len(split.scored):
        scored = split.scored
        held_out[scored] = outputs(network, scored) if small is None else data.through_graph(small, scored)
    curves = learning_curves(histories)
    fitted.sections = [replace(curves, blocks=[_split_note(samples.groups, splits), *curves.blocks, *notes])]
    fitted.settings["network"] = {
        "int8": small is not None,
        "epoch": list(histories.values())[-1].kept_epoch,
        "training_rows": len(split.training),
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }
    if scored_outside.get():  # a study keeps each run's scores; its dozens of networks would fill a disk
        for checkpoint in filter(None, checkpoints):
            checkpoint.unlink(missing_ok=True)
    del network
    gc.collect()  # the exporter leaves copies of the weights in cycles: 5 GB at depth 50
    return fitted
