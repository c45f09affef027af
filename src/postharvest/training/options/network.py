"""Settings shared by every method that trains a network."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class NetworkOptions(BaseModel):
    """A mixin for a job's options. None leaves a setting to the method's own recipe."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    epochs: int | None = Field(None, ge=1)
    """Networks: the most passes over the training rows. Default: the method's recipe."""
    patience: int | None = Field(None, ge=0)
    """Networks: stop after this many epochs with no gain on held-out groups; 0 trains every epoch."""
    batch_size: int | None = Field(None, ge=2)
    """Networks: rows per training step. Lower it if memory runs out."""
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Networks: the size of a training step. Lower it if the loss diverges."""
    size: int | None = Field(None, ge=32, le=1024)
    """Networks: the side, in pixels, of the square that the network sees."""
    pretrained: bool = True
    """Networks: start from ImageNet weights. Random ones (--no-pretrained) need far more data."""
    weights_file: Path | None = None
    """Networks: pretrained weights, in place of a download: a file, or a folder of NAME.safetensors."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """Networks: auto, cpu, cuda, cuda:N or mps (Apple)."""
    precision: Literal["auto", "fp32"] = "auto"
    """Networks: auto trains in bfloat16 where the hardware has it."""
    scoring_folds: int | None = Field(None, ge=1, le=20)
    """Networks: 1 scores the network on a fifth of the groups. More score every group, then train once
    more. Default: 1 from 25 groups up, else 3."""
    int8: bool = True
    """Networks: store 8-bit weights where that is faster and held-out error does not rise."""
