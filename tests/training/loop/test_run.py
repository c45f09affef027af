import logging
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from postharvest.errors import InputError
from postharvest.training.loop import DivergedError, Examples, checkpoint, run_network, train_network
from postharvest.training.loop.examples import even_batches
from tests.training.loop import small_problem
from tests.training.loop.small_problem import HELD_OUT, RECIPE, TRAINING, X, loss, noise, plain, train

STEPS = 24


def same_weights(one, other):
    pairs = zip(one.network.state_dict().values(), other.network.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


class Steps:
    """The usual augmentation, which counts steps and can fail at one."""

    def __init__(self, at=None, fail=None):
        self.count, self.at, self.fail = 0, at, fail

    def __call__(self, batch):
        self.count += 1
        if self.count == self.at:
            self.fail()
        return noise(batch)

    def __repr__(self):
        return "Steps"


@pytest.mark.parametrize("optimiser", ["adam", "adamw", "sgd"])
def test_each_optimiser_learns(optimiser):
    trained = train(plain, optimiser=optimiser, epochs=15, warmup=0.1, clip_norm=5)
    (output,) = run_network(trained.network, HELD_OUT)
    assert np.corrcoef(output[:, 0], X[59:, 0].mean((1, 2)))[0, 1] > 0.8


def test_the_seed_decides_the_result_and_leaves_other_random_numbers_alone():
    before = torch.get_rng_state()
    assert same_weights(train(), train())
    assert not same_weights(train(), train(seed=1))
    assert torch.equal(before, torch.get_rng_state())


@pytest.fixture
def at_a_terminal():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("at", [9, 12, STEPS])
def test_ctrl_c_loses_no_step(tmp_path, at, at_a_terminal):
    with pytest.raises(KeyboardInterrupt):
        train(augment=Steps(at, lambda: signal.raise_signal(signal.SIGINT)), work_dir=tmp_path)
    steps = Steps()
    resumed, whole = train(augment=steps, work_dir=tmp_path), train()
    assert steps.count == STEPS - at
    assert same_weights(resumed, whole)
    assert resumed.history.held_out == whole.history.held_out
    assert resumed.history.training == whole.history.training


def test_a_crash_resumes_from_the_last_timed_save(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint.Checkpoint, "due", True)
    with pytest.raises(SystemExit):
        train(augment=Steps(15, sys.exit), work_dir=tmp_path)
    steps = Steps()
    assert same_weights(train(augment=steps, work_dir=tmp_path), train())
    assert steps.count == STEPS - 14


def test_a_checkpoint_serves_only_its_own_data_and_settings(tmp_path):
    def steps_taken(**changes):
        train(augment=(steps := Steps()), work_dir=tmp_path, **changes)
        return steps.count

    assert [steps_taken(), steps_taken()] == [STEPS, 0]
    relabelled = Examples.of({"x": X}, y=X[:, 1, 0, :1]).take(TRAINING.rows)
    for change in ({"learning_rate": 0.02}, {"seed": 1}, {"examples": relabelled}, {"build": plain}):
        assert steps_taken(**change) == STEPS


@pytest.mark.parametrize("keep", [0, 10, 2000])
def test_a_damaged_checkpoint_is_trained_again(tmp_path, keep):
    first = train(work_dir=tmp_path)
    first.checkpoint.write_bytes(first.checkpoint.read_bytes()[:keep])
    assert same_weights(train(work_dir=tmp_path), first)


def test_early_stopping_keeps_the_best_epoch():
    opposite = Examples.of({"x": X}, y=-X[:, 0].mean((1, 2))[:, None] * 4)
    recipe = replace(RECIPE, epochs=30, patience=2, learning_rate=0.003)
    trained = train_network(plain, TRAINING, loss, recipe, held_out=opposite)
    history = trained.history
    assert len(history.training) == history.kept_epoch + 2 < 30
    (output,) = run_network(trained.network, opposite)
    assert np.mean((output - opposite.make(opposite.rows)["y"]) ** 2) == pytest.approx(min(history.held_out))


def test_a_rate_factor_of_zero_freezes():
    frozen, unmoved = train(plain, rate_factors={"0.": 0}).network, train(plain, learning_rate=0).network
    assert torch.equal(frozen[0].weight, unmoved[0].weight)
    assert not torch.equal(frozen[3].weight, unmoved[3].weight)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"optimiser": "sgd", "learning_rate": 1e9}, "finite"), ({"learning_rate": 20}, "grew from")],
)
def test_divergence_stops_with_a_reason(settings, reason):
    with pytest.raises(DivergedError, match=f"{reason}.*--learning-rate"):
        train(**settings)


def test_the_time_is_estimated_in_the_first_epoch(caplog):
    with caplog.at_level(logging.INFO, "postharvest"):
        train()
    assert "an epoch and" in caplog.messages[0]


def test_a_missing_device_is_refused():
    with pytest.raises(InputError, match="--device cpu"):
        train(device="cuda:99")


def test_running_out_of_memory_names_the_fix():
    with pytest.raises(InputError, match="--batch-size"):
        train(build=lambda: torch.empty(2**58))


def test_no_batch_has_a_single_row():
    for count in range(2, 40):
        for size in (2, 3, 16):
            batches = even_batches(np.arange(count), size)
            assert np.array_equal(np.concatenate(batches), np.arange(count))
            assert all(2 <= len(batch) <= max(size, 3) for batch in batches)


def test_two_torchrun_processes_match_a_local_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run(
        [sys.executable, *launch, f"--master-port={port}", small_problem.__file__, str(tmp_path)],
        env=os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        check=True,
        timeout=600,
    )
    local = train(plain)
    for process in (0, 1):
        weights, held_out = torch.load(tmp_path / f"{process}.pt")
        torch.testing.assert_close(weights, local.network.state_dict(), atol=1e-5, rtol=0)
        assert held_out == pytest.approx(local.history.held_out, rel=1e-4)
    assert len(list((tmp_path / "0").iterdir())) == 1
    assert not (tmp_path / "1").exists()
