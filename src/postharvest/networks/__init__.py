"""The papers' networks, as plain `nn.Module`s. With no arguments, each is the published one."""

from importlib import import_module
from typing import TYPE_CHECKING

from postharvest.errors import needs_extra

if TYPE_CHECKING:
    from postharvest.networks.cadffnet import CADFFNet
    from postharvest.networks.dbsacaps import DBSACaps
    from postharvest.networks.tcsrnet import TCSRNet

__all__ = ["CADFFNet", "DBSACaps", "TCSRNet"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
