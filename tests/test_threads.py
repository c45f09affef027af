import numpy  # noqa: F401 - loads a BLAS library
import pytest
from threadpoolctl import ThreadpoolController

from postharvest.threads import one_blas_thread


def test_the_limit_lasts_until_its_last_holder_is_done():
    libraries = ThreadpoolController().select(user_api="blas")
    if not len(libraries):
        pytest.skip("this BLAS library has no thread setting")

    def threads():
        return {library.num_threads for library in libraries.lib_controllers}

    first, second = one_blas_thread(), one_blas_thread()
    with libraries.limit(limits=2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)  # as when two threads overlap
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
