"""The reasons to doubt a reading."""

from collections.abc import Iterable
from typing import NamedTuple

from postharvest.language import tr

UNREADABLE = "unreadable"


class Flag(NamedTuple):
    kind: str
    """For programs: unreadable, no_leaf, blurred, dark, bright, unfamiliar, missing and so on."""
    text: str
    """For people, in the current language."""


def unreadable(reason: object) -> Flag:
    return Flag(UNREADABLE, tr("unreadable: {reason}", reason=reason))


def is_unread(text: str) -> bool:
    """Whether a result's `flag` cell says that the row could not be read."""
    return tr("unreadable: {reason}", reason="") in text


def join_flags(flags: Iterable[Flag]) -> str:
    """The text of a result's `flag` column; empty when all is well."""
    return "; ".join(dict.fromkeys(flag.text for flag in flags))
