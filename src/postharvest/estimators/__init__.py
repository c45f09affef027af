"""The papers' algorithms as scikit-learn estimators. Each is imported when it is first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from postharvest.errors import needs_extra

if TYPE_CHECKING:
    from postharvest.estimators.anfis import ANFISRegressor
    from postharvest.estimators.lssvm import LSSVMRegressor

__all__ = ["ANFISRegressor", "LSSVMRegressor"]

_MODULES = {"ANFISRegressor": "anfis", "LSSVMRegressor": "lssvm"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
