"""Keep the linear algebra libraries from starting threads of their own."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock = Lock()
_limits = ExitStack()
_holders = 0


@lru_cache(maxsize=1)
def _libraries(_modules_loaded: int) -> ThreadpoolController:
    """Finding them takes longer than a small fit, so it is done again only after an import."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On matrices of our size, more threads only wait for each other, and change a model's last digits.

    The limit holds for the whole process, so it is lifted when the last thread that asked for it is done.
    """
    global _holders
    with _lock:
        libraries = _libraries(len(sys.modules))
        if any(library.num_threads > 1 for library in libraries.lib_controllers):
            _limits.enter_context(libraries.limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limits.close()
