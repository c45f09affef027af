"""Train a network."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from postharvest import __version__
from postharvest.errors import InputError
from postharvest.model.memory import reusing_memory
from postharvest.progress import log, track
from postharvest.training.loop import hardware
from postharvest.training.loop.checkpoint import Checkpoint, deferred_interrupt, fingerprint
from postharvest.training.loop.examples import Batch, Examples, Rows, even_batches
from postharvest.training.loop.recipe import Recipe
from postharvest.training.ranks import process_count, rank, writes_files

Network = TypeVar("Network", bound=nn.Module)
Loss = Callable[[Any, Batch], torch.Tensor]
"""From the network's output and the whole batch to a mean over its rows."""
Augment = Callable[[Batch], Batch]
"""Draws from torch's random numbers, which the loop seeds for each step."""

DIVERGED_FACTOR = 100
DIVERGED_STEPS = 8
STEPS_TO_ESTIMATE = 5


class DivergedError(InputError):
    """The loss ran away."""


@dataclass
class History:
    """Mean losses by epoch."""

    training: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    kept_epoch: int = 0
    """The epoch whose weights were kept, counted from 1."""
    hardware: str = ""


@dataclass(frozen=True)
class Trained(Generic[Network]):
    network: Network
    """On the CPU, in evaluation mode."""
    history: History
    checkpoint: Path | None
    """Holds the finished weights, so that a run which stops later does not train this network again."""


def _as_float32(output: Any) -> Any:
    if isinstance(output, dict):
        return {name: _as_float32(part) for name, part in output.items()}
    return output.float() if isinstance(output, torch.Tensor) else tuple(map(_as_float32, output))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class _Run:
    """A network in training. Each step seeds itself, so a checkpoint needs no random state."""

    def __init__(self, network: nn.Module, examples: Examples, loss: Loss, recipe: Recipe, label: str):
        self.network, self.examples, self.loss = network, examples, loss
        self.recipe, self.label = recipe, label
        self.device = hardware.choose_device(recipe.device)
        self.bf16 = recipe.bf16 and hardware.has_bf16(self.device)
        hardware.join_processes(self.device)
        hardware.place(network, self.device)
        self.optimiser = recipe.make_optimiser(network)
        batches = even_batches(examples.rows, recipe.batch_size)
        self.steps_per_epoch = len(batches)
        self.shared: nn.Module = network
        if (processes := process_count()) > 1:
            if len(batches[-1]) < 2 * processes:
                raise InputError(
                    f"A batch of {len(batches[-1])} rows is too small to share among {processes} processes. "
                    f"Use --batch-size {4 * processes} or more, or start fewer processes."
                )
            self.shared = DistributedDataParallel(network)
        self.history = History(hardware=f"{self.device.type}, {'bfloat16' if self.bf16 else 'float32'}")
        self.losses: list[float] = []
        self.best: dict[str, torch.Tensor] | None = None
        self.epoch_seconds = 0.0

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.network.state_dict(),
            "history": asdict(self.history),
            "optimiser": self.optimiser.state_dict(),
            "progress": (self.losses, self.best, self.epoch_seconds),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["weights"])
        self.history = History(**state["history"])
        if "optimiser" in state:
            self.optimiser.load_state_dict(state["optimiser"])
            self.losses, self.best, self.epoch_seconds = state["progress"]

    def say(self, text: str) -> None:
        if writes_files():
            log.info(f"{self.label}: {text}")

    @property
    def finished(self) -> bool:
        done, held_out = len(self.history.training), self.history.held_out
        stalled = bool(held_out) and 0 < self.recipe.patience <= done - 1 - int(np.argmin(held_out))
        return done >= self.recipe.epochs or stalled

    def remaining_batches(self) -> list[Rows]:
        epoch = len(self.history.training)
        order = np.random.default_rng([self.recipe.seed, epoch]).permutation(self.examples.rows)
        return even_batches(order, self.recipe.batch_size)[len(self.losses) - epoch * self.steps_per_epoch :]

    def _loss(self, network: nn.Module, batch: Batch) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            output = network(*(batch[name] for name in self.examples.inputs))
        return self.loss(_as_float32(output), batch)

    def step(self, rows: Rows, augment: Augment | None) -> None:
        started, step = time.perf_counter(), len(self.losses)
        seed = int(np.random.SeedSequence([self.recipe.seed, step, 1]).generate_state(1)[0])
        torch.manual_seed(seed)
        batch = self.examples.batch(rows, self.device)
        if augment is not None:
            batch = augment(batch)
        share = 1.0
        if (processes := process_count()) > 1:
            # Every process makes the whole batch and takes its part, so the batch is a local run's.
            batch = {name: tensor[rank() :: processes] for name, tensor in batch.items()}
            share = len(rows[rank() :: processes]) / len(rows)
            torch.manual_seed(seed + 1 + rank())
        for group in self.optimiser.param_groups:
            group["lr"] = group["factor"] * self.recipe.rate_at(step, self.steps_per_epoch)
        loss = self._loss(self.shared, batch) * share
        (loss * processes).backward()  # DistributedDataParallel averages the gradients
        if self.recipe.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip_norm)
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.losses += hardware.summed(loss.item())
        self.epoch_seconds += time.perf_counter() - started
        self._check(self.losses[-1], "loss")
        if len(self.losses) > DIVERGED_STEPS:
            self._check_growth()

    def _diverged(self, reason: str) -> DivergedError:
        rate = self.recipe.learning_rate
        return DivergedError(
            f"Training diverged in epoch {len(self.history.training) + 1}: {reason}. "
            f"The learning rate ({rate:g}) is probably too high: try --learning-rate {rate / 10:g}. "
            "If that fails too, look for a mistyped, extreme value in the sheet."
        )

    def _check(self, loss: float, name: str) -> None:
        if not math.isfinite(loss):
            raise self._diverged(f"the {name} is no longer a finite number")

    def _check_growth(self) -> None:
        """One bad batch is not divergence, so go by the median of the latest steps."""
        first, recent = self.losses[0], statistics.median(self.losses[-DIVERGED_STEPS:])
        if recent > DIVERGED_FACTOR * max(first, 0.1):
            raise self._diverged(f"the loss grew from {first:.3g} to {recent:.3g}")

    @torch.no_grad()
    def _held_out_loss(self, held_out: Examples) -> float:
        self.network.eval()
        batches = even_batches(held_out.rows, self.recipe.batch_size)[rank() :: process_count()]
        total = sum(
            self._loss(self.network, held_out.batch(rows, self.device)).item() * len(rows) for rows in batches
        )
        return hardware.summed(total)[0] / len(held_out)

    def end_epoch(self, held_out: Examples | None) -> None:
        started, history = time.perf_counter(), self.history
        if process_count() > 1:
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, src=0)
        if held_out is not None:
            loss = self._held_out_loss(held_out)
            self._check(loss, "held-out loss")
            if self.recipe.keep_best and loss < min(history.held_out, default=math.inf):
                self.best = {k: v.to("cpu", copy=True) for k, v in self.network.state_dict().items()}
                history.kept_epoch = len(history.training) + 1
            history.held_out.append(loss)
        history.training.append(statistics.fmean(self.losses[-self.steps_per_epoch :]))
        history.seconds.append(self.epoch_seconds + time.perf_counter() - started)
        self.epoch_seconds = 0.0
        done = len(history.training)
        if self.best is None:
            history.kept_epoch = done
        text = f"epoch {done} of {self.recipe.epochs}, loss {history.training[-1]:.4g}"
        if held_out is not None:
            text += f", held-out loss {history.held_out[-1]:.4g}"
        if not self.finished:
            text += f"; at most {_duration(history.seconds[-1] * (self.recipe.epochs - done))} left"
        self.say(text)

    def estimate(self, step_seconds: list[float]) -> None:
        left = self.recipe.epochs * self.steps_per_epoch - len(self.losses)
        seconds = statistics.median(step_seconds)
        self.say(
            f"{len(self.examples)} examples on {self.history.hardware}; about "
            f"{_duration(seconds * self.steps_per_epoch)} an epoch and {_duration(seconds * left)} in all"
            + (", or less if it stops early" if self.recipe.patience else "")
        )

    def finish(self) -> None:
        self._check_growth()
        if self.best is not None:
            self.network.load_state_dict(self.best)
        # Three times the network's size, which its export needs next.
        self.best = None
        self.optimiser.state.clear()
        self._check(sum(p.detach().sum().item() for p in self.network.parameters()), "sum of the weights")


def _train(run: _Run, checkpoint: Checkpoint, held_out: Examples | None, augment: Augment | None) -> None:
    step_seconds: list[float] = []
    with deferred_interrupt() as interrupt, reusing_memory():
        while not run.finished:
            run.network.train()
            for rows in track(run.remaining_batches(), f"{run.label}, epoch {len(run.history.training) + 1}"):
                started = time.perf_counter()
                run.step(rows, augment)
                step_seconds.append(time.perf_counter() - started)
                if len(step_seconds) == STEPS_TO_ESTIMATE:
                    run.estimate(step_seconds)
                (stopping,) = hardware.summed(interrupt.is_set())
                if stopping or checkpoint.due:
                    checkpoint.write(run.state())
                if stopping:
                    if checkpoint.path is not None:
                        run.say("stopped and saved; the same command goes on from here")
                    raise KeyboardInterrupt
            run.end_epoch(held_out)
        run.finish()
        checkpoint.write({"weights": run.network.state_dict(), "history": asdict(run.history)})


def _checkpoint_for(run: _Run, held_out: Examples | None, augment: Augment | None) -> Checkpoint:
    """Named after all that decides the result, so that other data or settings never resume from it."""
    recipe = run.recipe
    if recipe.work_dir is None and process_count() == 1:
        return Checkpoint(None)
    parts = [run.examples] if held_out is None else [run.examples, held_out]
    sources = {id(part.make): part.make if part.identity is None else part.identity for part in parts}
    settings = replace(recipe, work_dir=None, device="auto")
    rows = [part.rows for part in parts]
    if hardware.summed(hardware.from_first_process(agreed := fingerprint([settings, rows])) != agreed)[0]:
        raise InputError(
            "The torchrun processes have different rows or settings. Give each the same command."
        )
    if recipe.work_dir is None:
        return Checkpoint(None)
    key = fingerprint([__version__, agreed, run.network, list(sources.values()), run.loss, augment])
    return Checkpoint(recipe.work_dir / f"network-{key}.pt")


def train_network(
    build: Callable[[], Network],
    examples: Examples,
    loss: Loss,
    recipe: Recipe,
    *,
    held_out: Examples | None = None,
    augment: Augment | None = None,
    label: str = "Network",
) -> Trained[Network]:
    """Build a network under the recipe's seed and train it, going on from a checkpoint if there is one.

    `held_out` chooses the epoch, so take it from other groups than both the training and the scored rows.
    """
    with hardware.seeded(recipe.seed), hardware.refusing_when_full():
        network = build()
        run = _Run(network, examples, loss, recipe, label)
        checkpoint = _checkpoint_for(run, held_out, augment)
        if (state := checkpoint.read()) is not None:
            run.restore(state)
            run.say(
                "already trained" if run.finished else f"resuming in epoch {len(run.history.training) + 1}"
            )
        del state
        if not run.finished:
            _train(run, checkpoint, held_out, augment)
    return Trained(network.cpu().eval(), run.history, checkpoint.path)


@torch.no_grad()
def run_network(
    network: nn.Module, examples: Examples, *, batch_size: int = 32, device: str = "auto", bf16: bool = False
) -> list[NDArray[np.float32]]:
    """Each of the network's outputs for the examples, in order. The network ends on the CPU."""
    target = hardware.choose_device(device)
    hardware.place(network.eval(), target)
    results = []
    with torch.autocast(target.type, torch.bfloat16, enabled=bf16 and hardware.has_bf16(target)):
        for rows in track(even_batches(examples.rows, batch_size), "Running the network"):
            batch = examples.batch(rows, target)
            output = network(*(batch[name] for name in examples.inputs))
            output = output.values() if isinstance(output, dict) else output
            parts = [output] if isinstance(output, torch.Tensor) else output
            results.append([part.float().numpy(force=True) for part in parts])
    network.cpu()
    return [np.concatenate(column) for column in zip(*results, strict=True)]
