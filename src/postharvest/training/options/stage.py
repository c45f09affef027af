"""The options of `train stage`, and the TCSRNet paper's tables as studies."""

from typing import Any, Literal

from pydantic import field_validator

from postharvest.jobs.options import Names
from postharvest.language import phrase
from postharvest.training.options.blend import BlendOptions
from postharvest.training.options.common import PhotoOptions, Study

Augmentation = Literal["none", "flips", "geometry", "camera", "paper"]


class Options(BlendOptions, PhotoOptions):
    method: str = "blend"
    """blend, tcsrnet, or the name of a timm or torchvision classifier, such as mobilenetv3_small_100."""
    order: Names = ()
    """Named stages from first to last, separated by commas; or none, for numbers that are only names."""
    augmentation: Augmentation | None = None
    """Networks: geometry adds small turns, shifts and zooms to flips; camera adds blur, noise and brightness;
    paper adds contrast and saturation. Default: camera from random weights, else geometry."""
    teacher: str | None = None
    """Networks: a pretrained network to tune first and then learn from, such as mobilenetv3_small_100."""
    inception: bool = True
    """TCSRNet: expand through four parallel branches."""
    ghost: bool = True
    """TCSRNet: use Ghost convolutions."""
    attention: Literal["maam", "se", "eca", "msca", "cbam", "cca", "simam", "none"] = "maam"
    """TCSRNet: the attention block."""

    @field_validator("method")
    @classmethod
    def _own_methods_in_any_case(cls, method: str) -> str:
        return method.lower() if method.lower() in ("blend", "tcsrnet") else method


def _variant(**settings: Any) -> dict[str, Any]:
    return {"method": "tcsrnet", **settings}


_RIVALS = {
    "ResNet-34": "resnet34",
    "ResNet-50": "resnet50",
    "GhostNet": "ghostnet_100",
    "ShuffleNetV2 x1.5": "shufflenet_v2_x1_5",
    "EfficientNet-B0": "efficientnet_b0",
    "MobileViT-XS": "mobilevit_xs",
    "MobileNetV2": "mobilenetv2_100",
    "MobileNetV3-Large": "mobilenetv3_large_100",
    "MobileNetV3-Small": "mobilenetv3_small_100",
}

STUDIES = {
    "ablation": Study(
        phrase("TCSRNet: what each part adds"),
        {
            "MobileNetV3-Small": _variant(inception=False, ghost=False, attention="se"),
            "+ Ghost": _variant(inception=False, attention="se"),
            "+ Ghost + MAAM": _variant(inception=False),
            "+ Ghost + MAAM + Inception (TCSRNet)": _variant(),
        },
    ),
    "attention": Study(
        phrase("TCSRNet: the attention block"),
        {name: _variant(attention=name.lower()) for name in ("MAAM", "ECA", "MSCA", "CBAM", "CCA", "SimAM")},
    ),
    "models": Study(
        phrase("TCSRNet against other networks, all from random weights"),
        {"TCSRNet": _variant()}
        | {name: {"method": code, "pretrained": False} for name, code in _RIVALS.items()},
    ),
}
