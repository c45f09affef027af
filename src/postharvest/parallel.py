"""Spread independent tasks over this machine's cores, or over a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from postharvest.errors import InputError, needs_extra
from postharvest.language import Language, current_language, speaking
from postharvest.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_inside_task = ContextVar("inside_task", default=False)


def inside_task() -> bool:
    """Whether the other cores are busy with sibling tasks, so that this one should use a single thread."""
    return _inside_task.get()


def _run_task(function: Callable[[Item], Result], item: Item, language: Language) -> Result:
    token = _inside_task.set(True)
    try:
        with speaking(language):
            return function(item)
    finally:
        _inside_task.reset(token)


def spread(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, *, processes: bool = False
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order.

    Threads suit work that releases the GIL; ask for `processes` otherwise. The function and its items must
    pickle, since under `cluster` they run on other machines. Finished results wait in memory until taken.
    """
    if len(items) <= 1 or inside_task():
        yield from map(function, items)
        return
    from joblib import Parallel, delayed

    pool = Parallel(n_jobs=-1, prefer="processes" if processes else "threads", return_as="generator")
    tasks = (delayed(_run_task)(function, item, current_language()) for item in items)
    yield from track(pool(tasks), label, len(items))


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send every `spread` in this block to the Dask scheduler at the address; None keeps the work here."""
    if address is None:
        yield
        return
    with needs_extra("cluster"):
        from distributed import Client
    from joblib import parallel_config

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or omit --scheduler."
        ) from error
    with client, parallel_config(backend="dask"):
        yield
