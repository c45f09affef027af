import os

import pytest

from postharvest import parallel
from postharvest.errors import InputError
from postharvest.language import current_language, speaking
from postharvest.parallel import in_processes, spread


def whereabouts(item):
    if item < 0:
        raise InputError("a refusal")
    return item, current_language(), os.getpid() != int(os.environ["CALLER"])


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("CALLER", str(os.getpid()))
    monkeypatch.setattr(parallel, "cores", lambda: 2)


def test_a_step_in_processes_keeps_the_order_the_language_and_its_refusals():
    with speaking("zh"), in_processes(whereabouts) as step:
        assert list(spread(step, range(20), "")) == [(item, "zh", True) for item in range(20)]
        with pytest.raises(InputError, match="a refusal"):
            list(spread(step, [1, -1, 2], ""))


def test_a_task_starts_no_processes_of_its_own():
    def task(item):
        with in_processes(whereabouts) as step:
            return step(item)

    assert list(spread(task, [1, 2], "")) == [(1, "en", False), (2, "en", False)]
