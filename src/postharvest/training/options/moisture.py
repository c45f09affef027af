"""What users can set when training a moisture model."""

from typing import Literal, Self

from pydantic import model_validator

from postharvest.training.options import blend, cadffnet, stacking
from postharvest.training.options.common import PhotoOptions


class Options(blend.BlendOptions, stacking.StackingOptions, cadffnet.CadffnetOptions, PhotoOptions):
    method: Literal["blend", "stacking", "cadffnet"] = "blend"
    """blend is the most accurate; stacking is the quickest and needs no download."""
    fresh: str | None = None
    """The column of fresh weights. With --dry, moisture is computed from the weights, on the wet basis."""
    dry: str | None = None
    """The column of oven-dry weights."""
    tare: str | None = None
    """The column of container weights, if both weighings include one."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.fresh or self.dry or self.tare) and not (self.fresh and self.dry):
            raise ValueError("Moisture from weights needs both --fresh and --dry.")
        if self.search and self.method != "stacking":
            raise ValueError("--search belongs to the stacking method. Add --method stacking.")
        if self.search and self.learners != stacking.PAPER_LEARNERS:
            raise ValueError(
                "--search chooses the learners itself, so it cannot go with --learners or a study of "
                "learners. Leave one out."
            )
        return self


STUDIES = stacking.STUDIES | cadffnet.STUDIES
