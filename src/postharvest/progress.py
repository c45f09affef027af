"""Progress bars and notes, on stderr."""

import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

log = logging.getLogger("postharvest")
_bar_shown = threading.Lock()


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items under a bar. Only the outermost loop gets one, and only on a terminal."""
    if not sys.stderr.isatty() or not _bar_shown.acquire(blocking=False):
        yield from items
        return
    try:
        from rich.console import Console
        from rich.progress import track as bar

        yield from bar(items, label, total=total, console=Console(stderr=True), transient=True)
    finally:
        _bar_shown.release()
