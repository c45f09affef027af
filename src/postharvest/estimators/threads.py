"""Keep the linear algebra libraries from starting threads of their own."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from postharvest.parallel import inside_task

_controller = cache(ThreadpoolController)  # finding the libraries takes longer than a small fit


def one_blas_thread() -> AbstractContextManager[Any]:
    """On matrices of our size, numpy's and scipy's thread pools only wait for each other.

    The limit holds for the whole process, so it is left to whoever started the sibling tasks.
    """
    return nullcontext() if inside_task() else _controller().limit(limits=1, user_api="blas")
