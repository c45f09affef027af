"""Work out the classes, and which of them are healthy fruit and background."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from postharvest.errors import InputError
from postharvest.files.folders import natural_key
from postharvest.files.masks import MOST_CLASSES, NO_VALUE, parse_legend, read_legend, value_name
from postharvest.jobs.cubes.settings import UNLABELLED, Legend
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.training.options.rot import Options

_HEALTHY = re.compile(
    r"(healthy?|sound|control|normal|good|intact|uninfected|unaffected|mock|ck)([ _-].*)?"
    r"|ok|健康.*|正常.*|对照.*|完好|好果",
    re.I,
)
# These mean healthy only as one of two classes: among several, 0 or "fresh" may be a grade or a variety.
_HEALTHY_OF_TWO = re.compile(r"0|n|no|false|negative|fresh|(no|non|not)[ _-].*|否|无.*", re.I)
_BACKGROUND = re.compile("background|backdrop|bg|背景", re.I)
_UNLABELLED = re.compile("unlabell?ed|unclassified|ignored?|未标注", re.I)
_VOID, _LARGEST_BESIDE_VOID = 255, 32


@dataclass
class MaskSurvey:
    """What one mask holds."""

    counts: Counter[int]
    zeros_are_backdrop: bool
    """Whether its zeros are where the cube shows a plain backdrop, and nowhere else to speak of."""


def _healthy_class(classes: Sequence[str], named: str | None) -> int | None:
    if named is not None:
        found = [index for index, name in enumerate(classes) if name.casefold() == named.strip().casefold()]
        if not found and named.strip().lower() != "none":
            raise InputError(
                f"--healthy names '{named}', which is not among the classes: {', '.join(classes)}."
            )
        return found[0] if found else None
    for words in (_HEALTHY, _HEALTHY_OF_TWO)[: 2 if len(classes) == 2 else 1]:
        if len(found := [index for index, name in enumerate(classes) if words.fullmatch(name)]) == 1:
            return found[0]
    return None


def _check_count(classes: Sequence[str], where: str) -> None:
    if not 2 <= len(classes) <= MOST_CLASSES:
        listed = ", ".join(classes[:5]) + (", ..." if len(classes) > 5 else "")
        raise InputError(
            f"{where} has {len(classes)} classes ({listed}). Training needs 2 to {MOST_CLASSES}."
        )


def label_legend(labels: Array, options: Options, where: str) -> Legend:
    classes = sorted(set(labels), key=natural_key)
    _check_count(classes, where)
    if options.classes:
        raise InputError(f"--classes names the values of masks, and {where} holds labels. Leave it out.")
    if len(classes) > max(2, len(labels) / 2):
        raise InputError(
            f"{where} has {len(classes)} different labels in {len(labels)} rows. The rot job learns classes, "
            "each from several cubes: group the values into a few grades."
        )
    return Legend(classes=classes, healthy=_healthy_class(classes, options.healthy))


def _given_names(options: Options, masks: Sequence[Path]) -> dict[int, str]:
    if options.classes:
        return parse_legend(",".join(options.classes), "--classes")
    listed = masks[0].with_name("classes.txt")
    return read_legend(listed) if listed.is_file() else {}


def _guess_names(surveys: Sequence[MaskSurvey], values: list[int], given: dict[int, str]) -> dict[int, str]:
    """Masks come in three habits: 0 is the backdrop, 0 is all that is not lesion, or 0 is unlabelled."""
    names = {value: value_name(value) for value in values}
    drawn = [value for value in values if value]
    if (
        _VOID in drawn
        and len(drawn) > 2
        and sorted(drawn)[-2] <= _LARGEST_BESIDE_VOID
        and max(drawn) == _VOID
    ):
        names[_VOID] = "unlabelled"
    if 0 in names:
        with_zeros = [survey.zeros_are_backdrop for survey in surveys if survey.counts[0]]
        if np.mean(with_zeros) > 0.5:
            names[0] = "background"
        elif len(drawn) == 1:
            names |= {0: "healthy", drawn[0]: "affected"}
        else:  # nobody lists a mask with no label at all, so one of zeros alone is a sound fruit's
            names[0] = "healthy" if any(set(survey.counts) == {0} for survey in surveys) else "unlabelled"
    return names | {value: name for value, name in given.items() if value in names}


def _on_every_fruit(surveys: Sequence[MaskSurvey], legend: Legend) -> int | None:
    """The class that nearly every mask has and that others share a fruit with, as healthy peel would."""
    present = np.array(
        [
            [
                any(survey.counts[v] for v, c in legend.values.items() if c == index)
                for index in range(len(legend.verdicts))
            ]
            for survey in surveys
        ]
    )
    areas = np.zeros(len(legend.classes) + 1)
    for value, index in legend.values.items():
        areas[index] += sum(survey.counts[value] for survey in surveys)
    largest = int(areas[: len(legend.verdicts)].argmax())
    return largest if present[:, largest].mean() >= 0.8 and (present.sum(axis=1) > 1).any() else None


def mask_legend(surveys: Sequence[MaskSurvey], masks: Sequence[Path], options: Options, where: str) -> Legend:
    values = sorted({value for survey in surveys for value in survey.counts} - {NO_VALUE})
    given = _given_names(options, masks)
    names = _guess_names(surveys, values, given)
    named = [name for name in dict.fromkeys(names.values()) if not _UNLABELLED.fullmatch(name)]
    background = [name for name in named if _BACKGROUND.fullmatch(name)]
    verdicts = [name for name in named if name not in background]
    classes = verdicts + background[:1]
    _check_count(classes, f"{where}, leaving out the unlabelled pixels,")
    index_of = {name: len(verdicts) for name in background} | {
        name: index for index, name in enumerate(verdicts)
    }
    ignored = {value: UNLABELLED for value, name in given.items() if _UNLABELLED.fullmatch(name)}
    legend = Legend(
        classes=classes,
        has_background=bool(background),
        healthy=_healthy_class(verdicts, options.healthy) if len(verdicts) > 1 else None,
        values=ignored | {value: index_of.get(name, UNLABELLED) for value, name in names.items()},
    )
    if 0 not in legend.values:
        legend.values[0] = UNLABELLED
    if legend.healthy is None and options.healthy is None and len(surveys) > 2:
        legend.healthy = _on_every_fruit(surveys, legend)
    return legend


def describe_legend(legend: Legend) -> list[str]:
    """How the labels were understood, since some of that may be a guess."""
    notes = []
    if legend.values:
        meanings = [
            f"{value_name(value)} = {tr('unlabelled') if index < 0 else legend.classes[index]}"
            for value, index in sorted(legend.values.items())
            if index < 0 or legend.classes[index] != value_name(value)
        ]
        notes.append(
            tr("Mask values were read as: {meanings}. --classes changes that.", meanings=", ".join(meanings))
        )
    if legend.healthy is None:
        notes.append(
            tr("No class is taken as healthy, so a verdict is the cube's main class. --healthy names one.")
        )
    else:
        name = legend.classes[legend.healthy]
        notes.append(
            tr(
                "'{name}' is taken as healthy, and other fruit as affected. --healthy changes that.",
                name=name,
            )
        )
    return notes
