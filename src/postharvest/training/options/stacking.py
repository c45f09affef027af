"""The stacking method's options, and its paper's studies."""

from itertools import product
from typing import Literal

from pydantic import Field, field_validator

from postharvest.jobs.options import BaseOptions, Names
from postharvest.language import phrase
from postharvest.training.options.common import Study

PAPER_LEARNERS = ("MLP", "RF", "GBDT")
_FAMILIES = (("MLP", "SVR", "LR"), ("RF", "ET"), ("GBDT", "XGBoost", "AdaBoost", "LightGBM"))
_SPELLINGS = {name.lower(): name for family in _FAMILIES for name in family}


class StackingOptions(BaseOptions):
    search: bool = False
    """Stacking: tune all nine learners genetically, and stack the best of each family."""
    generations: int = Field(4, ge=1)
    """Stacking: the length of that search."""
    learners: Names = Field(PAPER_LEARNERS, min_length=1)
    """Stacking: the base learners, from LR, SVR, MLP, RF, ET, GBDT, XGBoost, AdaBoost and LightGBM."""
    meta: Literal["LR", "SVR", "MLP"] = "LR"
    """Stacking: the learner that combines them."""
    filter: bool = True
    """Stacking: drop weak and redundant photo features first."""
    relevance: float | None = Field(None, ge=0, le=1)
    """Stacking: a feature is weak below this |r|. Default: the paper's 0.45, or 0 if that does better."""

    @field_validator("learners")
    @classmethod
    def _known_learners(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name.lower() not in _SPELLINGS]:
            raise ValueError(
                f"there is no learner '{unknown[0]}'. Choose from {', '.join(_SPELLINGS.values())}."
            )
        return tuple(dict.fromkeys(_SPELLINGS[name.lower()] for name in names))


_STACK = {"method": "stacking"}
_UNFILTERED = _STACK | {"filter": False}
STUDIES = {
    "features": Study(
        phrase("The stacking paper's seven feature schemes"),
        {
            "7: filtered": _STACK | {"relevance": 0.45},
            "1: front": _UNFILTERED | {"views": "#1", "use": ()},
            "2: back": _UNFILTERED | {"views": "#2", "use": ()},
            "3: front + back": _UNFILTERED | {"use": ()},
            "4: front + leaf": _UNFILTERED | {"views": "#1"},
            "5: back + leaf": _UNFILTERED | {"views": "#2"},
            "6: all": _UNFILTERED,
        },
    ),
    "learners": Study(
        phrase("The stack beside each of the nine learners"),
        {"stack": _STACK} | {name: _STACK | {"learners": name} for name in _SPELLINGS.values()},
    ),
    "strategies": Study(
        phrase("Stacking strategies: one learner of each family, under each meta-learner"),
        {
            f"{' + '.join(learners)} > {meta}": _STACK | {"learners": learners, "meta": meta}
            for meta in ("LR", "SVR", "MLP")
            for learners in product(*_FAMILIES)
        },
    ),
}
