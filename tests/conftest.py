import os

os.environ["HF_HUB_OFFLINE"] = "1"  # no test may download

import pytest

import postharvest
from postharvest.cli import main


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """The sheet of five simulated batches."""
    from postharvest.simulation.leaves import simulate

    return simulate(tmp_path_factory.mktemp("leaves"), 0, batches=5, leaves=20, height=192)


@pytest.fixture(scope="session")
def new_leaves(tmp_path_factory):
    from postharvest.simulation.leaves import simulate

    return simulate(tmp_path_factory.mktemp("new-leaves"), 1, batches=3, leaves=10, height=192)


@pytest.fixture(scope="session")
def stack(leaves):
    options = {"target": "moisture", "group": "batch", "time": "day", "use": "position"}
    return postharvest.train("moisture", leaves, method="stacking", **options)


@pytest.fixture(scope="session")
def stack_file(stack, tmp_path_factory):
    path = tmp_path_factory.mktemp("stack") / "stack.phm"
    stack.save(path)
    return path


@pytest.fixture
def cli(capsys):
    """Run a command; gives its status, stdout and stderr."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run
