"""This process's place under `torchrun`. Without it there is one process, of rank 0."""

import os


def rank() -> int:
    return int(os.environ.get("RANK", "0"))


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def writes_files() -> bool:
    """Every process trains, but only the first writes and prints."""
    return rank() == 0
