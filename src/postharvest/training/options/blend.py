"""The options of `blend`, the default method of moisture and stage."""

from typing import Literal

from postharvest.training.options.network import NetworkOptions


class BlendOptions(NetworkOptions):
    effort: Literal["colour", "quick", "full"] = "full"
    """Blend: colour uses colour and texture alone, with no download; quick adds a pretrained network;
    full also tunes that network, which takes most of the time."""
    crop: bool = False
    """Blend: show the networks the leaf's box, not the whole frame, so that they see less backdrop."""
