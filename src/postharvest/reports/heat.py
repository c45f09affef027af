"""Heat maps on every view, from the model file's `heat` output."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from postharvest.files.sheets import Sheet
from postharvest.jobs.photo_model import PhotoSettings, read_rows
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.flags import join_flags
from postharvest.reports.page import Block, Picture, Plot, Report, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 12
_SIDE, _GAP = 200, 6
_COLOURS = "RdBu_r"
_PHOTO_SHARE = 0.35


def _has_heat(file: ModelFile) -> bool:
    return any(
        "heat" in file.session(step).outputs for step in file.manifest.part("photo", PhotoSettings).steps
    )


def overlay(photo: Array, heat: Array, limit: float) -> Array:
    """The map in colour over the photo in grey, since the leaf's own colours would be taken for heat."""
    from matplotlib import colormaps

    smooth = cv2.resize(heat.astype(np.float32), photo.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    colours = colormaps[_COLOURS](0.5 + 0.5 * np.clip(smooth / limit, -1, 1), bytes=True)[..., :3]
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)[..., None]
    return np.asarray(_PHOTO_SHARE * grey + (1 - _PHOTO_SHARE) * colours, np.uint8)


def _strip(pixels: Array, heat: Array, limit: float) -> Array:
    """Each view, then its map."""
    tiles = []
    for view, view_heat in zip(pixels, heat, strict=True):
        photo = cv2.resize(view, (_SIDE, _SIDE), interpolation=cv2.INTER_LINEAR)
        tiles += [photo, overlay(photo, view_heat, limit), np.full((_SIDE, _GAP, 3), 255, np.uint8)]
    return np.hstack(tiles[:-1])


def _draw_scale(limit: float, low: str, high: str, figure: "Figure") -> None:
    axes = figure.subplots()
    ramp = overlay(np.full((8, 256, 3), 200, np.uint8), np.linspace(-limit, limit, 256)[None], limit)
    axes.imshow(ramp, extent=(-limit, limit, 0, 1), aspect="auto")
    axes.set_yticks([])
    axes.set_title(low, loc="left", fontsize=9)
    axes.set_title(high, loc="right", fontsize=9)


def heat_sections(file: ModelFile, sheet: Sheet) -> list[Section]:
    """Maps for up to twelve rows spread over the sheet. None if the model gives no maps."""
    if not _has_heat(file):
        return []
    rows = np.unique(np.linspace(0, len(sheet) - 1, min(len(sheet), MOST_ROWS)).round().astype(int))
    outputs = read_rows(file, sheet.take(rows), keep=("pixels", "heat"))
    target, views = file.manifest.targets[0], file.manifest.views
    blocks: list[Block] = [
        tr(
            "Each photo is shown as the network sees it, beside its map. Strong colour belongs on the "
            "crop. If it lies on a label, a hand or the backdrop, the model has learned a shortcut."
        )
    ]
    if len(rows) < len(sheet):
        blocks.append(tr("{shown} of {count} rows are shown.", shown=len(rows), count=len(sheet)))
    limit = 1.0
    if outputs.read.any():
        limit = float(np.percentile(np.abs(outputs.kept["heat"][outputs.read]), 99)) or 1.0
        ends = (tr("Lowers the reading"), tr("Raises the reading"))
        if target.classes:
            ends = (tr("Speaks against the class"), tr("Speaks for the class"))
        caption = tr("One scale for every map, relative to the average training photo.")
        blocks.append(Plot(partial(_draw_scale, limit, *ends), caption, (5.0, 0.8)))
    for index, row in enumerate(rows):
        flags = join_flags(outputs.flags[index])
        if not outputs.read[index]:
            blocks.append(f"{sheet.where(row)}: {flags}")
            continue
        output = outputs.output[index]
        reading = target.classes[output.argmax()] if target.classes else f"{target.value(output)[0]:.4g}"
        caption = f"{sheet.where(row)} ({', '.join(views)}): {target.name} = {reading}"
        strip = _strip(outputs.kept["pixels"][index], outputs.kept["heat"][index], limit)
        blocks.append(Picture(strip, f"{caption}; {flags}" if flags else caption))
    return [Section(tr("Where the network looks"), blocks)]


def heat_report(file: ModelFile, sheet: Sheet, lines: Sequence[str] = ()) -> Report:
    title = tr("What the model reads {target} from", target=file.manifest.targets[0].name)
    if maps := heat_sections(file, sheet):
        return Report(title, list(lines), maps)
    return Report(title, [tr("This model has no network, so no heat maps. Train with --effort quick.")], [])
