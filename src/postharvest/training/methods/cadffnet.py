"""Train CADFFNet, or one of its variants, on one or two views."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from postharvest.errors import InputError
from postharvest.jobs.photos import PhotoRecipe
from postharvest.language import tr
from postharvest.networks.cadffnet import CADFFNet, NoStagesError
from postharvest.training.augmentation import flips
from postharvest.training.loop import Recipe, load_backbone
from postharvest.training.options.cadffnet import CadffnetOptions
from postharvest.training.photo_network import fit_photo_network
from postharvest.training.samples import Fitted, PhotoSamples

if TYPE_CHECKING:
    from postharvest.training.options.moisture import Options

PAPER_SIZE = 224
# The paper gives the optimiser, the batch size and the first rate, but no number of epochs.
PAPER_RECIPE = Recipe(epochs=20, batch_size=16, learning_rate=1e-4, optimiser="adam", patience=6)
# torchvision's weights: timm's own learn much more slowly at the paper's rate, and suffer more in 8 bits.
_TAGGED = {f"resnet{depth}": f"resnet{depth}.tv_in1k" for depth in (18, 34, 50, 101)}
_VARIANT = {"depth", "deca", "fusion", "softmax", "branch_network"}


class Body(nn.Module):
    """CADFFNet without its last layer, as `PhotoNetwork` wants a body."""

    def __init__(self, options: CadffnetOptions, views: int) -> None:
        super().__init__()
        try:
            self.network = CADFFNet(
                options.depth,
                views=views,
                deca=options.deca_stages,
                fusion=options.fusion,
                softmax=options.softmax,
                backbone=options.branch_network,
                outputs=0,
                make_backbone=lambda name: load_backbone(_TAGGED.get(name, name), options),
            )
        except NoStagesError as error:
            raise InputError(f"--branch-network: {error} Add --deca none.") from error
        self.width = self.network.width
        if options.branch_network and not self._gives_maps(side := options.size or PAPER_SIZE):
            raise InputError(
                f"--branch-network {options.branch_network} gives no feature maps at {side} pixels. "
                "Choose a convolutional network, such as mobilenetv2_100, or a larger --size."
            )

    @torch.no_grad()
    def _gives_maps(self, side: int) -> bool:
        views = len(self.network.branches)
        try:
            maps = self.eval().maps(torch.zeros(1, views, 3, side, side))
        except (RuntimeError, AssertionError):
            return False
        return maps.ndim == 5 and views * maps.shape[2] == self.width

    def maps(self, images: Tensor) -> Tensor:
        return torch.stack(self.network.view_maps(images.unbind(1)), 1)

    def pool(self, maps: Tensor) -> Tensor:
        return self.network.fuse(maps.unbind(1))


def recipe(options: "Options") -> PhotoRecipe:
    return PhotoRecipe(mask="none", features="none", pixels=options.size or PAPER_SIZE)


def fit(samples: PhotoSamples, options: "Options") -> Fitted:
    views = len(samples.views)
    fitted = fit_photo_network(
        samples,
        options,
        partial(Body, options, views),
        PAPER_RECIPE if options.as_published else replace(PAPER_RECIPE, schedule="cosine"),
        augment=None if options.as_published else flips,
        label="CADFFNet",
    )
    fitted.settings["cadffnet"] = options.model_dump(include=_VARIANT | {"pretrained"})
    if views == 1:
        fitted.notes.append(tr("With one photo per row this network has one branch, not CADFFNet's two."))
    if not options.pretrained:
        fitted.notes.append(tr("The network started from random weights."))
    return fitted
