"""Turn a sheet's `--use`, `--group` and `--time` columns into arrays, alike in training and prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from postharvest.errors import InputError
from postharvest.files.cells import header_key, label_key
from postharvest.files.sheets import Sheet, read_sheet
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.flags import Flag
from postharvest.model.manifest import MOST_CATEGORIES, InputColumn

_FAR_OUTSIDE = 0.25  # of the training range


def describe_columns(sheet: Sheet, names: Sequence[str], coded: bool = False) -> list[InputColumn]:
    """Learn from the training rows how each `--use` column is encoded."""
    return [_describe(sheet, sheet.column(name), coded) for name in names]


def _describe(sheet: Sheet, name: str, coded: bool) -> InputColumn:
    labels = sheet.labels(name)
    filled = labels[labels != ""]
    if not len(filled):
        raise InputError(f"{sheet.name}: the --use column '{name}' is empty. Fill it in, or leave it out.")
    if sheet.holds_dates(name):
        raise InputError(
            f"{sheet.name}: the --use column '{name}' holds dates, which will not recur in a later cure. "
            "Add a column of hours or days since the start, and use that."
        )
    # A column of numbers with a typing error is refused at that cell, not taken for categories.
    if np.isfinite(sheet.numbers(name, strict=False)).sum() > 0.8 * len(filled):
        values = sheet.numbers(name)
        low, usual, high = np.nanpercentile(values, [0, 50, 100]).tolist()
        return InputColumn(name=name, usual=[usual], lowest=low, highest=high)
    codes, categories = pd.factorize(filled)
    if len(categories) > MOST_CATEGORIES:
        raise InputError(
            f"{sheet.name}: the --use column '{name}' has {len(categories)} different texts, too many to be "
            f"categories (at most {MOST_CATEGORIES}). Leave it out."
        )
    shares = np.bincount(codes) / len(codes)
    stand_in = [float(shares.argmax())] if coded else shares.tolist()
    return InputColumn(name=name, categories=list(map(str, categories)), coded=coded, usual=stand_in)


def class_indices(labels: Array, classes: Sequence[str]) -> Array:
    """Each label's position among the classes, in any letter case; -1 if it is none of them."""
    position = {label_key(name): index for index, name in enumerate(classes)}
    return np.array([position.get(label_key(label), -1) for label in labels], dtype=np.int64)


def encode_columns(sheet: Sheet, columns: Sequence[InputColumn]) -> tuple[Array, list[list[Flag]]]:
    """The model's `columns` input, and each row's flags. A blank or unknown cell gets the usual value."""
    flags: list[list[Flag]] = [[] for _ in range(len(sheet))]
    parts = [np.empty((len(sheet), 0))]
    for column in columns:
        labels = sheet.labels(column.name)
        if column.categories:
            codes = class_indices(labels, column.categories)
            unknown = codes < 0
            part = codes[:, None] * 1.0 if column.coded else np.eye(len(column.categories))[codes]
        else:
            part = sheet.numbers(column.name, strict=False)[:, None].copy()
            unknown = ~np.isfinite(part[:, 0])
            margin = _FAR_OUTSIDE * (column.highest - column.lowest)
            for row in np.flatnonzero((part < column.lowest - margin) | (part > column.highest + margin)):
                text = tr(
                    "{column} {value} is outside the training range", column=column.name, value=labels[row]
                )
                flags[row].append(Flag("unfamiliar", text))
        part[unknown] = column.usual
        for row in np.flatnonzero(unknown):
            flags[row].append(_unknown_cell(column, labels[row]))
        parts.append(part)
    return np.hstack(parts).astype(np.float32), flags


def encode_values(
    values: Mapping[str, object], columns: Sequence[InputColumn]
) -> tuple[Array | None, list[Flag]]:
    """As `encode_columns`, for one sample given by column name. None if the model reads no columns."""
    if not columns:
        return None, []
    given = {header_key(name): value for name, value in values.items()}
    cells = {column.name: [given.get(header_key(column.name))] for column in columns}
    encoded, flags = encode_columns(read_sheet(pd.DataFrame(cells)), columns)
    return encoded, flags[0]


def _unknown_cell(column: InputColumn, label: str) -> Flag:
    if not label:
        return Flag("missing", tr("{column} is blank", column=column.name))
    if column.categories:
        return Flag("new_category", tr("{column} '{value}' was never seen", column=column.name, value=label))
    return Flag("missing", tr("{column} '{value}' is not a number", column=column.name, value=label))


def read_groups(sheet: Sheet, group: str | None) -> Array:
    """Each row's group. With no group column, every row is its own."""
    if group is None:
        return np.array([sheet.where(row) for row in range(len(sheet))], dtype=object)
    groups = sheet.labels(group)
    if len(blank := np.flatnonzero(groups == "")):
        raise InputError(f"{sheet.where(blank[0])}: '{group}' is blank. Give every row its cure or fruit.")
    return groups


def groups_if_given(sheet: Sheet, group: str | None) -> Array:
    """The groups of a sheet to be scored, which need not have the training sheet's group column."""
    return read_groups(sheet, group if group and sheet.has(group) else None)


def read_clock(sheet: Sheet, time: str, group: str | None) -> Array:
    """The time column as typed or, if it holds dates, as hours since the first row of each group."""
    times = sheet.times(time)
    if not sheet.holds_dates(time):
        return times
    groups = sheet.labels(group) if group and sheet.has(group) else np.zeros(len(sheet))
    return np.asarray(times - pd.Series(times).groupby(groups).transform("min").to_numpy())
