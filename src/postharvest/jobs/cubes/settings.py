"""What a rot model's file says beyond the common manifest."""

from typing import Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from postharvest.features.bands import Bands
from postharvest.model.file import ModelFile

UNLABELLED = -1
WIDEST_WINDOW = 9


class Legend(BaseModel):
    """The classes and their roles."""

    classes: list[str] = Field(min_length=2)
    """The background, if it is one of them, comes last; the others are the possible verdicts."""
    has_background: bool = False
    healthy: int | None = Field(None, ge=0)
    """With a healthy class, any other counts as affected. Without, the commonest is the verdict."""
    values: dict[int, int] = {}
    """The class of each mask value, or UNLABELLED. Empty for a model trained on one label per cube."""

    @model_validator(mode="after")
    def _healthy_is_a_verdict(self) -> Self:
        if self.healthy is not None and self.healthy >= len(self.verdicts):
            raise ValueError("no such class")
        return self

    @property
    def verdicts(self) -> list[str]:
        return self.classes[:-1] if self.has_background else self.classes

    @property
    def background(self) -> int | None:
        return len(self.classes) - 1 if self.has_background else None

    @property
    def affected(self) -> list[int]:
        return [] if self.healthy is None else [c for c in range(len(self.verdicts)) if c != self.healthy]


class Blocks(BaseModel):
    """The DBSACaps paper's way of cutting and labelling a cube."""

    resize: int = Field(256, ge=5, le=2048)
    side: int = Field(64, ge=5, le=512)
    stride: int = Field(32, ge=1)
    rot_share: float = 0.1
    background_share: float = 0.5

    @property
    def corners(self) -> range:
        return range(0, self.resize - self.side + 1, self.stride)


class RotSettings(BaseModel):
    """Stored under `settings["rot"]`."""

    legend: Legend
    bands: Bands
    brightness: FiniteFloat = Field(gt=0)
    """The median `cube_brightness` in training."""
    white: str | None = None
    dark: str | None = None
    """The training sheet's reference columns."""
    scene: bool = False
    """Whether it was trained on one or two scenes, so that areas are scored rather than fruit."""
    finds_backdrop: bool = False
    """Whether a `backdrop` kernel model tells fruit from backdrop."""
    contrast: bool = False
    """Whether a `contrast` kernel model, beside `pixel`, also sees how a pixel differs from its fruit."""
    reads: Literal["pixels", "blocks", "patches"] = "pixels"
    window: int = Field(1, ge=1, le=63)
    """The side of the square whose pixels vote, or of a network's patch."""
    blocks: Blocks = Blocks()
    feature_stride: int = Field(1, ge=1)
    feature_side: int = Field(1, ge=1)
    """Pixels between the cells of a network's feature maps, and cells along one block or patch."""
    whole_fruit_models: int = Field(0, ge=0, le=64)
    unfamiliar_beyond: FiniteFloat = 0.5
    trained_masks: list[str] = []
    """Digests, so that `evaluate` can tell when it is given a training mask."""

    @property
    def kinds_of_evidence(self) -> int:
        """A verdict weighs the worst pixels, the mean pixel and the whole fruit, as the labels allow."""
        both = self.legend.healthy is not None and not self.legend.values
        return 1 + both + bool(self.whole_fruit_models)


def rot_settings(file: ModelFile) -> RotSettings:
    return file.manifest.part("rot", RotSettings)
