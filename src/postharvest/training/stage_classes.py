"""Find a sheet's classes, and their order if they have one."""

import re
from collections.abc import Sequence

import numpy as np

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.stage import measured_classes
from postharvest.model.arrays import Array
from postharvest.model.columns import class_indices
from postharvest.model.manifest import Target

FEWEST_GROUPS_PER_CLASS = 2
_CHINESE_NUMBERS = "一二三四五六七八九十"
_NUMBERED = re.compile(rf"(\D*?)((?:^-)?\d+(?:\.\d+)?|[{_CHINESE_NUMBERS}])(\D*)")


def _numbers(names: Sequence[str]) -> list[float] | None:
    """Each name's number, for names such as 3, "stage 3", "第三阶段" or "03 yellowing"."""
    parts = [match.groups() for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(parts) < len(names) or len({before.casefold().strip(" _-") for before, _, _ in parts}) > 1:
        return None
    numbers = [_CHINESE_NUMBERS.find(number) + 1 or float(number) for _, number, _ in parts]
    return numbers if len(set(numbers)) == len(numbers) else None


def _refuse_gaps(sheet: Sheet, column: str, names: list[str], numbers: list[float]) -> None:
    """Stages that count up in ones must all be there. Codes such as 10, 20, 30 are left alone."""
    steps = np.diff(numbers)
    if len(gaps := np.flatnonzero(steps > 1)) and np.mean(steps == 1) >= 0.5:
        row = np.flatnonzero(sheet.labels(column) == names[gaps[0] + 1])[0]
        raise InputError(
            f"{sheet.name} has no row of {column} {numbers[gaps[0]] + 1:g}, so the model could never call "
            f"it: after '{names[gaps[0]]}' comes '{names[gaps[0] + 1]}' ({sheet.where(row)}). Add photos of "
            f'it, or train without it with --order "{",".join(names)}".'
        )


def read_classes(sheet: Sheet, column: str, order: Sequence[str]) -> tuple[Target, Array]:
    """The target, and each row's class index (NaN where blank)."""
    names = sorted(set(map(str, sheet.labels(column))) - {""}, key=str.casefold)
    unordered = [name.lower() for name in order] == ["none"]
    if order and not unordered:
        places = class_indices(np.array(order), names)
        if (places < 0).any():
            raise InputError(
                f"--order names '{order[int(places.argmin())]}', but no row of {sheet.name} has that "
                f"{column}. Add photos of it, or keep to those it has: {', '.join(names)}."
            )
        if len(set(places)) < len(places):
            raise InputError(
                f"--order names '{names[np.bincount(places).argmax()]}' twice. Name each stage once."
            )
        target = Target(name=column, classes=[names[place] for place in places], ordered=True)
    elif not unordered and len(names) > 1 and (numbers := _numbers(names)):
        target = Target(name=column, classes=[names[place] for place in np.argsort(numbers)], ordered=True)
        _refuse_gaps(sheet, column, target.classes, sorted(numbers))
    else:
        target = Target(name=column, classes=names)
    return target, measured_classes(sheet, target, "--order")


def require_groups(
    sheet: Sheet, target: Target, y: Array, groups: Array, group: str | None, rows: Array
) -> None:
    """A class in one group alone cannot be both learned and tested. Only `rows` count."""
    for index, name in enumerate(target.classes):
        found = set(groups[rows][y[rows] == index])
        if len(found) < FEWEST_GROUPS_PER_CLASS:
            where = f"only one {group} ({', '.join(found)})" if group else "only one row"
            raise InputError(
                f"{sheet.where(np.flatnonzero(y == index)[0])}: {target.name} '{name}' has usable photos in "
                f"{where if found else 'no row'}, and needs them in at least {FEWEST_GROUPS_PER_CLASS}. "
                "Add more, correct the cell if it is mistyped, or merge the class with a neighbour."
                + (" For a measured number, use `train moisture`." if len(target.classes) > 30 else "")
            )
