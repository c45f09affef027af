"""The array type that passes between the layers."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
