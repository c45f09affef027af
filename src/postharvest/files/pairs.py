"""Pair the two sides of each sample by their file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from postharvest.errors import InputError
from postharvest.files.dates import time_in_name, without_time
from postharvest.files.sheets import Sheet

# Upper and lower are left out: on tobacco they name a leaf's place on the stalk.
_FRONT = "front|frontside|adaxial|obverse|recto|side[ _-]?[a1]|正面|叶面|a面|正"
_BACK = "back|backside|abaxial|reverse|rear|verso|side[ _-]?[b2]|背面|反面|叶背|b面|背|反"
_LAST_LETTER = r"(?<![a-z/])(?:({})|({}))(?=\)?$)"
_SAME_MOMENT = timedelta(minutes=5)


class Pair(NamedTuple):
    first: str | None
    second: str | None
    sample: str
    """The name without its side and suffix."""


def _words(first: str, second: str) -> re.Pattern[str]:
    edge = r"(?:(?<![a-z])|(?![a-z]))(?:(?<!\d)|(?!\d))"  # not inside a word or a number
    return re.compile(f"{edge}(?:({first})|({second})){edge}")


_SIDES = _words(_FRONT, _BACK)


def _fold(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return spaced.replace("\\", "/").casefold()


def _side(name: str, pattern: re.Pattern[str]) -> tuple[str, int | None]:
    stem = _fold(name).rpartition(".")[0]
    marks = list(pattern.finditer(stem))
    if not marks:
        return stem, None
    # The last mark counts; front/1_front.jpg pairs with back/1_back.jpg, so all of them go from the name.
    return pattern.sub("", stem), 0 if marks[-1][1] else 1


def names_the_back(view: str) -> bool:
    """Whether a view's name, such as "back" or "背面", says that it shows the underside."""
    return _side(f"{view}.", _SIDES)[1] == 1


def _pair_by(names: Sequence[str], pattern: re.Pattern[str]) -> tuple[list[Pair], list[str]]:
    """The rows in the names' order, and the names that carry no side."""
    rows: list[list[str | None]] = []
    samples, unmarked = [], []
    waiting: dict[tuple[str, int], int] = {}
    for name in names:
        sample, side = _side(name, pattern)
        key = re.sub(r"[\s_-]+", " ", sample).strip()
        if side is None:
            unmarked.append(name)
        elif (key, side) in waiting:
            rows[waiting.pop((key, side))][side] = name
        else:
            waiting[key, 1 - side] = len(rows)
            rows.append([None, name] if side else [name, None])
            samples.append(sample)
    _join_by_time(rows, samples)
    return [
        Pair(row[0], row[1], sample) for row, sample in zip(rows, samples, strict=True) if any(row)
    ], unmarked


def _join_by_time(rows: list[list[str | None]], samples: list[str]) -> None:
    """Join lone sides whose names differ only by a time, a few seconds apart: the closest first."""
    lone: dict[str, list[tuple[datetime, int]]] = defaultdict(list)
    for index, sample in enumerate(samples):
        if not all(rows[index]) and (found := time_in_name(sample)) and found[1]:
            lone[without_time(sample)].append((found[0], index))
    for shots in lone.values():
        shots.sort()
        steps = sorted((b[0] - a[0], a[1], b[1]) for a, b in pairwise(shots))
        for step, one, other in steps:
            sides = [[bool(name) for name in rows[index]] for index in (one, other)]
            if step <= _SAME_MOMENT and sorted(sides) == [[False, True], [True, False]]:
                rows[one] = [rows[one][side] or rows[other][side] for side in (0, 1)]
                rows[other] = [None, None]


def pair_names(names: Sequence[str], words: Sequence[str] = ()) -> tuple[list[Pair], list[str]] | None:
    """Pairs (front first, or in the order of the two `words`) and the names with no side.

    None if the names do not tell sides apart.
    """
    if words:
        patterns = [_words(*(re.escape(_fold(word)) for word in words))]
    else:
        patterns = [_SIDES]
        # With a "c" among them, a and b count leaves, not sides.
        third = re.compile(_LAST_LETTER.format("c", "c"))
        if 10 * sum(_side(name, third)[1] is not None for name in names) <= len(names):
            patterns += [re.compile(_LAST_LETTER.format(first, "b")) for first in "af"]
    for pattern in patterns:
        pairs, unmarked = _pair_by(names, pattern)
        paired = 2 * sum(bool(pair.first and pair.second) for pair in pairs)
        if paired and 2 * paired >= len(names) - len(unmarked) and 2 * len(unmarked) <= len(names):
            return pairs, unmarked
    return None


def _back_first(views: Sequence[str]) -> bool:
    sides = [_side(f"{view}.", _SIDES)[1] for view in views]
    return sides[0] == 1 or sides[1] == 0 or [view.lower() for view in views] == ["b", "a"]


def pair_views(sheet: Sheet, views: Sequence[str]) -> Sheet:
    """Loose files as a row per sample, in a two-view model's columns. A lone side gets a blank partner."""
    column = sheet.table.columns[0]
    names = [str(name) for name in sheet.table[column]]
    found = pair_names(names, views)
    flipped = not found and _back_first(views)
    found = found or pair_names(names)
    if not found:
        found = _pair_by(names, _SIDES)
        sides = [_side(name, _SIDES)[1] for name in names]
        if len(names) == 2 and sides == [None, None]:
            found, flipped = ([Pair(names[0], names[1], "")], []), False
        elif len(names) == 2 and sides[0] != sides[1]:
            first, second = names[::-1] if sides[0] == 1 or sides[1] == 0 else names
            found = [Pair(first, second, "")], []
        elif not found[0]:
            if len(names) == 1 and not (sheet.folder / names[0]).exists():  # or a wildcard that fits none
                raise InputError(f"There is no file {names[0]}. Check the name.")
            raise InputError(
                f"This model reads two photos of each sample ({' and '.join(views)}), but the names in "
                f"{sheet.name} do not pair. Name them like 1_front.jpg and 1_back.jpg, or give a sheet."
            )
    pairs, unmarked = found
    rows = [(pair.second, pair.first) if flipped else (pair.first, pair.second) for pair in pairs]
    rows += [(name, None) for name in unmarked]
    position = {name: index for index, name in enumerate(names)}
    paired = sheet.take([position[first or second or ""] for first, second in rows])
    others = paired.table.drop(columns=column)
    paired = replace(paired, table=others.iloc[:, :0], loose=False)
    for view, cells in zip(views, zip(*rows, strict=True), strict=True):
        paired = paired.with_column(view, list(cells))
    for name in others.columns:
        paired = paired.with_column(name, others[name])
    return paired
