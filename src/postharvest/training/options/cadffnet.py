"""CADFFNet's variants, and its paper's tables as studies."""

import re
from itertools import combinations
from typing import Any, Literal

from pydantic import field_validator

from postharvest.language import phrase
from postharvest.training.options.common import Study
from postharvest.training.options.network import NetworkOptions


class CadffnetOptions(NetworkOptions):
    depth: int = 18
    """CADFFNet: the depth of its ResNets: 18, 34, 50 or 101. The last two need over 20 GB of memory."""
    deca: str = "1,2,3"
    """CADFFNet: the ResNet stages that a DECA block follows, or none."""
    fusion: Literal["mscff", "se", "cbam", "ca", "none"] = "mscff"
    """CADFFNet: the block that fuses the views."""
    softmax: Literal["channels", "branches"] = "channels"
    """CADFFNet: what MSCFF's softmax spans: all channels, as in the paper, or its two scales, as in SKNet."""
    branch_network: str | None = None
    """CADFFNet: googlenet or a timm network, in place of the ResNet. Most need --deca none."""

    @field_validator("depth")
    @classmethod
    def _published_depth(cls, depth: int) -> int:
        if depth not in (18, 34, 50, 101):
            raise ValueError(f"choose 18, 34, 50 or 101, not {depth}.")
        return depth

    @field_validator("deca", mode="before")
    @classmethod
    def _stages_in_order(cls, given: object) -> str:
        text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given).lower()
        stages = sorted(set(re.split(r"[,，\s]+", text)) - {""})
        if stages not in ([], ["none"]) and not set(stages) <= {"1", "2", "3"}:
            raise ValueError(f"give stages from 1 to 3, such as 1,3, or none; not '{text}'.")
        return ",".join(stages) or "none"

    @property
    def deca_stages(self) -> tuple[int, ...]:
        return () if self.deca == "none" else tuple(map(int, self.deca.split(",")))


def _variant(**settings: Any) -> dict[str, Any]:
    return {"method": "cadffnet", **settings}


def _plain(**settings: Any) -> dict[str, Any]:
    return _variant(deca="none", fusion="none", **settings)


_PLACEMENTS = [",".join(stages) for count in (3, 2, 1) for stages in combinations("123", count)]

STUDIES = {
    "depth": Study(
        phrase("CADFFNet: depth"), {f"CADFFNet-{depth}": _variant(depth=depth) for depth in (18, 34, 50, 101)}
    ),
    "ablation": Study(
        phrase("CADFFNet: what each part adds"),
        {
            "CADFFNet": _variant(),
            "first view": _plain(views="#1"),
            "second view": _plain(views="#2"),
            "two branches": _plain(),
            "two branches + DECA": _variant(fusion="none"),
            "two branches + MSCFF": _variant(deca="none"),
        },
    ),
    "deca": Study(
        phrase("CADFFNet: where DECA is placed"),
        {f"DECA {stages}": _variant(deca=stages) for stages in [*_PLACEMENTS, "none"]},
    ),
    "fusion": Study(
        phrase("CADFFNet: the fusion block"),
        {fusion.upper(): _variant(fusion=fusion) for fusion in ("mscff", "se", "cbam", "ca")},
    ),
    "backbone": Study(
        phrase("CADFFNet against other two-branch networks"),
        {
            "CADFFNet": _variant(),
            "ResNet-18": _plain(),
            "GoogLeNet": _plain(branch_network="googlenet"),
            "VGG-19": _plain(branch_network="vgg19"),
            "DenseNet-121": _plain(branch_network="densenet121"),
            "MobileNetV2": _plain(branch_network="mobilenetv2_100"),
        },
    ),
    "softmax": Study(
        phrase("CADFFNet: the span of MSCFF's softmax"),
        {"all channels": _variant(), "two scales": _variant(softmax="branches")},
    ),
}
