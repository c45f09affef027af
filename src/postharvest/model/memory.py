"""Give freed memory back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread's own reuse, even once the thread has ended."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
