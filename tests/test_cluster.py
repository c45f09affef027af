"""Real Dask worker processes on loopback."""

import os
import threading
import time

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import postharvest
from postharvest.errors import InputError
from postharvest.parallel import cluster, spread
from tests.helpers import absolute

OPTIONS = {"target": "moisture", "group": "batch", "time": "day", "learners": "LR,GBDT"}


@pytest.fixture(scope="module")
def client():
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    )
    with local, Client(local, set_as_default=False) as client:
        yield client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_training_gives_the_local_result(client, leaves):
    before = tasks_done(client)
    with cluster(client.scheduler.address):
        remote = postharvest.train("moisture", leaves, method="stacking", **OPTIONS)
    assert tasks_done(client) >= before + 10
    local = postharvest.train("moisture", leaves, method="stacking", **OPTIONS)
    pd.testing.assert_frame_equal(remote.held_out, local.held_out)


def test_a_comparison_gives_the_local_result(client, leaves, tmp_path):
    options = OPTIONS | {"methods": "stacking", "folds": 3}
    with cluster(client.scheduler.address):
        remote = postharvest.compare("moisture", leaves, tmp_path / "remote", **options)
    local = postharvest.compare("moisture", leaves, tmp_path / "local", **options)
    pd.testing.assert_frame_equal(remote.folds, local.folds)


def test_a_refusal_on_a_worker_reaches_the_user(client):
    def refuse(item):
        raise InputError(f"row {item}")

    with cluster(client.scheduler.address), pytest.raises(InputError, match="row 1"):
        list(spread(refuse, [1, 2], "Refusing"))


def test_prediction_survives_a_worker_killed_midway(client, cli, stack, stack_file, leaves, tmp_path):
    rows = pd.concat([absolute(leaves)] * 8)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    victim = psutil.Process(next(iter(client.run(os.getpid).values())))
    before, finished, killed_midway = tasks_done(client), threading.Event(), []

    def kill_once_work_began():
        while tasks_done(client) < before + 2 and not finished.is_set():
            time.sleep(0.02)
        victim.kill()
        killed_midway.append(not finished.is_set())

    killer = threading.Thread(target=kill_once_work_began)
    killer.start()
    try:
        address = client.scheduler.address
        status = cli(
            "predict", stack_file, tmp_path / "rows.csv", "-o", tmp_path / "out.csv", "--scheduler", address
        )[0]
    finally:
        finished.set()
        killer.join()
    assert (status, killed_midway) == (0, [True])
    expected = list(stack.predict(leaves)["moisture_predicted"]) * 8
    assert list(pd.read_csv(tmp_path / "out.csv")["moisture_predicted"]) == pytest.approx(expected, abs=0.002)
