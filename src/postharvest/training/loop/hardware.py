"""Devices, random numbers and the processes that `torchrun` starts."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed, nn

from postharvest.errors import InputError
from postharvest.training.ranks import process_count

Value = TypeVar("Value")

_random_numbers = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make torch's random numbers repeatable. They are global, so other threads wait their turn."""
    with _random_numbers, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def refusing_when_full() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # only CUDA raises a class of its own
        if not any(words in str(error) for words in ("out of memory", "DefaultCPUAllocator")):
            raise
        raise InputError(
            "Training ran out of memory. Lower --batch-size or --size, or choose a smaller network."
        ) from error


def choose_device(name: str) -> torch.device:
    found = torch.accelerator.current_accelerator(check_available=True)
    if name == "cpu" or (name == "auto" and found is None):
        return torch.device("cpu")
    device = found if name == "auto" and found is not None else torch.device(name)
    index = int(os.environ.get("LOCAL_RANK", "0")) if device.index is None else device.index
    if found is None or found.type != device.type or index >= torch.accelerator.device_count():
        raise InputError(
            f"--device {name}: PyTorch finds no {device.type}:{index} on this machine. "
            "Use --device cpu, or install the PyTorch build that matches your graphics card."
        )
    return torch.device(device.type, index)


def has_bf16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so only real instructions count."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def place(network: nn.Module, device: torch.device) -> None:
    """Move a network to the device, with its 2-D convolutions in the faster channels-last layout."""
    network.to(device)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True


def join_processes(device: torch.device) -> None:
    if process_count() > 1 and not distributed.is_initialized():
        fast = device.type == "cuda" and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if fast else "gloo")
        atexit.register(distributed.destroy_process_group)


def from_first_process(value: Value) -> Value:
    if process_count() == 1:
        return value
    box = [value]
    distributed.broadcast_object_list(box, src=0)
    return box[0]


def summed(*values: float) -> list[float]:
    """Each value added up over the processes."""
    if process_count() == 1:
        return list(values)
    totals = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(totals)
    return totals.tolist()
