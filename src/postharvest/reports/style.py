"""One look for every figure."""

import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from cycler import cycler
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

from postharvest.progress import log

# Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#777777")
_CHINESE_FONTS = (
    "Microsoft YaHei", "SimHei", "PingFang SC", "Hiragino Sans GB", "Noto Sans CJK SC", "Noto Sans SC",
    "Source Han Sans SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Arial Unicode MS",
)  # fmt: skip


@cache
def _style() -> dict[Any, Any]:
    installed = set(font_manager.get_font_names())
    return {
        "font.family": ["DejaVu Sans", *[name for name in _CHINESE_FONTS if name in installed][:1]],
        "font.size": 9,
        "text.parse_math": False,  # a column named "cost $ per kg $" stays text
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=_COLOURS),
        "legend.frameon": False,
    }


@cache
def _ask_for_font() -> None:
    log.warning("Some characters in the figures have no font. For Chinese, install Noto Sans CJK.")


def save_figure(
    draw: Callable[[Figure], object], size: tuple[float, float], target: Path | BinaryIO, kind: str, dpi: int
) -> None:
    with rc_context(_style()), warnings.catch_warnings(record=True) as caught:
        figure = Figure(figsize=size, layout="constrained")
        draw(figure)
        figure.savefig(target, format=kind, dpi=dpi)
    if any("missing from font" in str(warning.message) for warning in caught):
        _ask_for_font()
