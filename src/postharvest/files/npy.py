"""Read .npy arrays from several threads.

NumPy parses a header with `ast`, which in Python 3.11 can raise SystemError if two threads use it at once.
"""

from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_parsing = Lock()


def load_npy(file: BinaryIO) -> NDArray[Any]:
    with _parsing:
        array: NDArray[Any] = np.load(file)
    return array


def map_npy(path: Path) -> NDArray[Any]:
    with _parsing:
        return np.lib.format.open_memmap(path, "r")
