"""Save a run so that it can go on after Ctrl-C or a kill."""

import dataclasses
import hashlib
import pickle
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import nn

from postharvest.files.atomic import replacing
from postharvest.progress import log
from postharvest.training.loop.hardware import from_first_process
from postharvest.training.ranks import writes_files

SECONDS_BETWEEN_SAVES = 60.0
# A large network on a slow disk saves less often, so that saving stays this share of the run.
SAVING_SHARE = 0.02


def _parts(thing: object) -> list[object] | None:
    """What a container, callable or network is made of; None for a plain value."""
    if isinstance(thing, nn.Module):
        return [repr(thing), thing.state_dict()]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, FunctionType):
        captured = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__module__, thing.__qualname__, thing.__defaults__, captured]
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return [type(thing).__qualname__, *(getattr(thing, f.name) for f in dataclasses.fields(thing))]
    if isinstance(thing, Mapping):
        return list(thing.items())
    return list(thing) if isinstance(thing, list | tuple) else None


def fingerprint(thing: object) -> str:
    """A hash of contents that is the same in every run."""
    if isinstance(thing, torch.Tensor):
        thing = thing.numpy(force=True)
    if isinstance(thing, np.ndarray) and thing.dtype.kind in "OT":
        thing = thing.tolist()
    digest = hashlib.sha256()
    if isinstance(thing, np.ndarray):
        digest.update(f"{thing.dtype}{thing.shape}".encode())
        digest.update(np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data)
    elif (parts := _parts(thing)) is not None:
        digest.update(",".join(map(fingerprint, parts)).encode())
    else:
        digest.update(repr(thing).encode())
    return digest.hexdigest()[:24]


class Checkpoint:
    """One file, replaced whole. Under torchrun the first process reads and writes it for all."""

    def __init__(self, path: Path | None) -> None:
        self.path = path if writes_files() else None
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def read(self) -> dict[str, Any] | None:
        state = None
        if self.path is not None and self.path.exists():
            try:
                state = torch.load(self.path, map_location="cpu", weights_only=True)
            except (RuntimeError, OSError, EOFError, KeyError, IndexError, pickle.UnpicklingError):
                log.warning(f"The checkpoint {self.path} is damaged, so this network starts again.")
        return from_first_process(state)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    def write(self, state: dict[str, Any]) -> None:
        started = time.monotonic()
        if self.path is not None:
            # A kill in the middle of a save leaves its draft, which is as large as the checkpoint.
            for stale in self.path.parent.glob(f".{self.path.stem}-*"):
                stale.unlink()
            with replacing(self.path) as draft, draft.open("wb") as file:
                torch.save(state, file)
        now = time.monotonic()
        self._next_save = now + max(SECONDS_BETWEEN_SAVES, (now - started) / SAVING_SHARE)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Let Ctrl-C set a flag, so that the step ends and is saved. A second Ctrl-C stops at once."""
    pressed = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return

    def note(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed.is_set():
        raise KeyboardInterrupt
