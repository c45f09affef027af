"""Tell the reader of an evaluation which rows it left out."""

from collections.abc import Sequence

import numpy as np

from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.evaluation import Evaluation
from postharvest.model.flags import UNREADABLE, Flag

_NOTES = {
    "rows_without_target": phrase("{count} rows have no measured value and were left out."),
    "rows_unreadable": phrase("{count} rows could not be read and were left out."),
    "rows_flagged": phrase("{count} flagged rows are scored with the rest."),
}


def count_rows(evaluation: Evaluation, measured: Array, flags: Sequence[Sequence[Flag]]) -> None:
    """Add the counts and their notes. `flags` are those of the rows whose `measured` is not NaN."""
    unread = sum(any(flag.kind == UNREADABLE for flag in row) for row in flags)
    counts = (int(np.isnan(measured).sum()), unread, sum(map(bool, flags)) - unread)
    evaluation.figures |= dict(zip(_NOTES, counts, strict=True))
    evaluation.notes += [tr(note, count=n) for note, n in zip(_NOTES.values(), counts, strict=True) if n]
