"""The default photo method: colour, texture, a pretrained network and the sheet's columns, stacked."""

from typing import Any

import numpy as np
import torch
from torch import nn

from postharvest.jobs.photos import PhotoRecipe
from postharvest.language import tr
from postharvest.progress import log
from postharvest.training.blend.assembly import Blend
from postharvest.training.blend.backbone import BACKBONE, Describer, describe_photos
from postharvest.training.blend.members import Inputs
from postharvest.training.blend.stack import fit_stack
from postharvest.training.blend.summary import blend_sections
from postharvest.training.blend.tuning import FEWEST_ROWS, tune
from postharvest.training.loop import export_onnx, load_backbone, seeded
from postharvest.training.options.blend import BlendOptions
from postharvest.training.samples import Fitted, PhotoSamples

SIDE = 256
_CHECK_ROWS = 4
_TOLERANCE = 0.02  # the kernels magnify small differences in the network's float32 arithmetic


def _backbone(options: Any) -> nn.Module:
    with seeded(options.seed):
        return load_backbone(BACKBONE, options).eval()


def recipe(options: BlendOptions) -> PhotoRecipe:
    if options.effort == "colour":
        return PhotoRecipe(features="extended")
    _backbone(options)  # weights that cannot be had are refused before the photos are read
    return PhotoRecipe(features="extended", pixels=options.size or SIDE, crop=options.crop)


def fit(samples: PhotoSamples, options: Any) -> Fitted:
    """`options` are a job's, with `BlendOptions` among them."""
    describer = described = tuning = None
    if samples.pixels is not None:
        log.info(f"Blend: describing {len(samples) * len(samples.views)} photos with a pretrained network")
        backbone = _backbone(options)
        describer = Describer(backbone)
        described = describe_photos(describer, samples.pixels, options.device, options.work_dir)
    log.info("Blend: fitting its members, with each fold of groups held out in turn")
    inputs = Inputs(samples.features, samples.columns, described)
    stack = fit_stack(samples, inputs, options.seed)
    if describer and options.effort == "full" and (len(samples) >= FEWEST_ROWS or options.epochs):
        tuning = tune(samples, options, backbone, stack.held_out)
    held_out = tuning.held_out if tuning and tuning.network else stack.held_out

    blend = Blend(stack, samples, describer, described, tuning).eval()
    rows = np.random.default_rng(options.seed).permutation(len(samples))[:_CHECK_ROWS]
    feed = {"features": samples.features[rows].reshape(len(rows), -1), "columns": samples.columns[rows]}
    feed |= stack.members.tree_outputs(inputs.take(rows))
    feed |= {} if samples.pixels is None else {"pixels": samples.pixels[rows]}
    with torch.no_grad():
        outputs = blend(*map(torch.as_tensor, feed.values()))
    graph = export_onnx(blend, feed, list(outputs))
    notes = []
    if stack.clock_alone and blend.tuned is None:
        notes.append(
            tr("The photos did worse than the --use columns alone, so this model reads only those columns.")
        )
    return Fitted(
        stack.members.tree_graphs(inputs) | {"blend": graph},
        held_out,
        rows,
        outputs["output"].numpy(),
        _TOLERANCE,
        embedding=(samples.features if described is None else described).reshape(len(samples), -1),
        looks=stack.looks,
        settings={"blend": {"network": BACKBONE if describer else None, "tuned": blend.tuned is not None}},
        sections=blend_sections(samples, stack, tuning, held_out),
        notes=notes,
    )
