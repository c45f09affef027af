"""A report as one self-contained HTML file."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

from postharvest import __version__
from postharvest.errors import needs_extra
from postharvest.files.atomic import replacing
from postharvest.language import Language, current_language, speaking
from postharvest.model.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Plot:
    """Drawn only when the page is saved, on an empty figure of this size in inches."""

    draw: Callable[["Figure"], object]
    caption: str = ""
    size: tuple[float, float] = (7.0, 4.0)


@dataclass
class Picture:
    rgb: Array
    caption: str = ""


@dataclass
class Table:
    """Floats are shown to four digits, and the index is not shown."""

    frame: pd.DataFrame
    caption: str = ""


Block = str | Plot | Picture | Table
"""A text is a paragraph. All text is escaped."""


@dataclass
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass
class Report:
    title: str
    verdict: list[str]
    sections: list[Section]
    data: pd.DataFrame | None = None
    """The numbers behind the page, for those who want to plot them their own way."""
    language: Language = field(default_factory=current_language)

    def save(self, path: str | Path) -> None:
        with needs_extra("train"), speaking(self.language):
            import jinja2

            pages = jinja2.Environment(
                loader=jinja2.PackageLoader("postharvest.reports", ""), autoescape=True
            )
            html = pages.get_template("page.html").render(report=self, show=_show, version=__version__)
        with replacing(Path(path)) as draft:
            draft.write_text(html, encoding="utf-8")


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else f"{value:.0f}" if abs(float(value)) >= 1e4 else f"{value:.4g}"
    return "–" if value is None else str(value)


def _show(block: Block) -> dict[str, Any]:
    if isinstance(block, str):
        return {"text": block}
    if isinstance(block, Table):
        rows = [list(map(_cell, row)) for row in block.frame.itertuples(index=False)]
        return {"caption": block.caption, "header": list(block.frame.columns), "rows": rows}
    content = io.BytesIO()
    if isinstance(block, Picture):
        kind, width = "jpeg", block.rgb.shape[1]
        Image.fromarray(block.rgb).save(content, kind, quality=90)
    else:
        from postharvest.reports.style import save_figure

        kind, width = "png", round(96 * block.size[0])
        save_figure(block.draw, block.size, content, kind, dpi=150)
    source = f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
    return {"caption": block.caption, "image": source, "width": width}
