"""Spread independent tasks over this machine's cores, or over a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from postharvest.errors import InputError, needs_extra
from postharvest.language import Language, current_language, speaking
from postharvest.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_inside_task = ContextVar("inside_task", default=False)
_dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def inside_task() -> bool:
    """Whether the other cores are busy with sibling tasks, so that this one should use a single thread."""
    return _inside_task.get()


def on_cluster() -> bool:
    return _dask_client.get() is not None


@dataclass(frozen=True)
class _Task(Generic[Item, Result]):
    """A function with the caller's context, which other threads and processes do not inherit."""

    function: Callable[[Item], Result]
    language: Language

    def run(self, item: Item) -> Result:
        token = _inside_task.set(True)
        try:
            with speaking(self.language):
                return self.function(item)
        finally:
            _inside_task.reset(token)


def _in_order(submit: Callable[[Item], Any], items: Sequence[Item], ahead: int) -> Iterator[Any]:
    """Keep only a few tasks in flight, so that memory stays flat and Ctrl-C answers soon."""
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(submit(item))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _results(task: _Task[Item, Result], items: Sequence[Item], processes: bool) -> Iterator[Result]:
    if (client := _dask_client.get()) is not None:
        # Sent once, and as a task: the scheduler can make it again when a worker dies, unlike scattered data.
        shared = client.submit(lambda: task, pure=False)
        ahead = 4 * max(sum(client.nthreads().values()), 2)
        yield from _in_order(lambda item: client.submit(_Task.run, shared, item, pure=False), items, ahead)
    elif processes:
        from joblib import Parallel, delayed

        yield from Parallel(n_jobs=-1, return_as="generator")(delayed(task.run)(item) for item in items)
    else:
        with ThreadPoolExecutor(cores()) as pool:
            yield from _in_order(lambda item: pool.submit(task.run, item), items, 4 * cores())


def spread(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, *, processes: bool = False
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order.

    Threads suit work that releases the GIL; ask for `processes` otherwise. The function and its items must
    pickle, since under `cluster` they run on other machines.
    """
    if len(items) <= 1 or inside_task():
        return map(function, items)
    return track(_results(_Task(function, current_language()), items, processes), label, len(items))


@contextmanager
def in_processes(function: Callable[[Item], Result]) -> Iterator[Callable[[Item], Result]]:
    """Give `spread`'s threads a `function` that runs in another process while its caller waits.

    It is for the one step of a task that holds the GIL. The other steps still share this process's memory.
    """
    if cores() == 1 or inside_task() or on_cluster():
        yield function
        return
    # Unlike the standard library's, this pool does not run the user's script again in each process.
    from joblib.externals.loky import ProcessPoolExecutor

    task = _Task(function, current_language())
    with ProcessPoolExecutor(env=_ONE_THREAD) as pool:
        yield lambda item: pool.submit(task.run, item).result()


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send every `spread` in this block to the Dask scheduler at the address; None keeps the work here."""
    if address is None:
        yield
        return
    with needs_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or omit --scheduler."
        ) from error
    token = _dask_client.set(client)
    try:
        with client:
            yield
    finally:
        _dask_client.reset(token)
