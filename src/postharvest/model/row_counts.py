"""Tell the reader of an evaluation which rows it left out."""

from collections.abc import Mapping, Sequence

import numpy as np

from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation
from postharvest.model.flags import UNREADABLE, Flag

_NOTES = {
    "rows_without_target": phrase("{count} rows have no measured value and were left out."),
    "rows_unreadable": phrase("{count} rows could not be read and were left out."),
    "rows_without_verdict": phrase(
        "{count} cubes were blank, saturated or without fruit, and have no verdict."
    ),
    "rows_flagged": phrase("{count} flagged rows are scored with the rest."),
    "masks_trained_on": phrase("{count} of these masks were trained on, so these scores flatter the model."),
}


def add_counts(evaluation: Evaluation, counts: Mapping[str, int]) -> None:
    """Add each count to the figures, and a note for each that is not 0."""
    evaluation.figures |= counts
    evaluation.notes += [tr(_NOTES[name], count=count) for name, count in counts.items() if count]


def count_rows(evaluation: Evaluation, measured: Array, flags: Sequence[Sequence[Flag]]) -> None:
    """`flags` are those of the rows whose `measured` is not NaN."""
    unread = sum(any(flag.kind == UNREADABLE for flag in row) for row in flags)
    counts = {
        "rows_without_target": int(np.isnan(measured).sum()),
        "rows_unreadable": unread,
        "rows_flagged": sum(map(bool, flags)) - unread,
    }
    add_counts(evaluation, counts)
