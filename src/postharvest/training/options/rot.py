"""The options of `train rot`, and the DBSACaps paper's tables as studies."""

from typing import Any, Literal

from pydantic import Field, field_validator

from postharvest.jobs.options import Names
from postharvest.language import phrase
from postharvest.training.options.common import Study, TrainOptions
from postharvest.training.options.network import NetworkOptions

Method = Literal[
    "spectra", "dbsacaps", "spectralcaps", "spatialcaps", "hybridcaps", "dbnet", "dbsa", "dbcaps", "hybridsn",
    "resnet50",
]  # fmt: skip


class Options(NetworkOptions, TrainOptions):
    method: Method = "spectra"
    """spectra trains in seconds. dbsacaps is the paper's network; the others are its variants and rivals."""
    white: str | None = None
    """The column of white references, or one file for every cube. Default: a column named white."""
    dark: str | None = None
    """The column of dark references, or one file for every cube. Default: a column named dark."""
    classes: Names = ()
    """Names for mask values, such as 0=background,1=healthy,2=rot,255=unlabelled. Default: the classes.txt
    beside the masks."""
    healthy: str | None = None
    """The class of sound fruit, or `none`. Any other counts as affected. Default: found by name."""
    bands: int | None = Field(None, ge=1)
    """Choose this many bands and train on those alone. The report plots accuracy against their number."""
    resize: int | None = Field(None, ge=8, le=2048)
    """Blocks: the side that a cube is resized to. Default: 256, or 128 or 64 for small cubes."""
    block: int | None = Field(None, ge=5, le=512)
    """Blocks: their side. Default: a quarter of --resize."""
    stride: int | None = Field(None, ge=1)
    """Blocks: pixels from one to the next. Default: half of --block."""
    rot_share: float = Field(0.1, ge=0, lt=1)
    """Blocks: one is rot if more than this share of it is."""
    background_share: float = Field(0.5, ge=0, lt=1)
    """Blocks: one that is not rot is background if more than this share of it is."""
    patch: int | None = Field(None, ge=5, le=31)
    """Networks: in place of blocks, use patches of this odd side, labelled by their centre pixel. Default: 7
    for a single scene."""
    decoder: int = Field(0, ge=0, le=3)
    """Capsule networks: train with the paper's reconstruction decoder 1, 2 or 3."""

    @field_validator("patch")
    @classmethod
    def _has_a_centre(cls, patch: int | None) -> int | None:
        if patch is not None and patch % 2 == 0:
            raise ValueError(f"a patch needs a centre pixel, so give an odd side such as {patch - 1}.")
        return patch


def _methods(*names: str) -> dict[str, dict[str, Any]]:
    return {name: {"method": name.lower()} for name in names}


STUDIES = {
    "rivals": Study(
        phrase("DBSACaps against other methods"), _methods("DBSACaps", "HybridSN", "ResNet50", "spectra")
    ),
    "branches": Study(
        phrase("DBSACaps: one branch or two"),
        _methods("DBSACaps", "SpectralCaps", "SpatialCaps", "HybridCaps"),
    ),
    "ablation": Study(
        phrase("DBSACaps: attention and capsules"), _methods("DBSACaps", "DBNet", "DBSA", "DBCaps")
    ),
    "reconstruction": Study(
        phrase("DBSACaps: reconstruction decoders"),
        _methods("DBSACaps")
        | {f"DBSACapsWithRec{n}": {"method": "dbsacaps", "decoder": n} for n in (1, 2, 3)},
    ),
    "bands": Study(
        phrase("How many bands are needed"),
        {"all bands": {"bands": None}} | {f"{n} bands": {"bands": n} for n in (2, 4, 8, 16)},
    ),
}
