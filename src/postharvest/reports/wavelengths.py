"""Explain a rot model: its maps, the spectra that it tells apart, and the wavelengths that it relies on."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from postharvest.errors import InputError
from postharvest.features.bands import Bands
from postharvest.features.scan import Scan, has_data
from postharvest.features.spectra import TYPICAL, describe_fruit
from postharvest.files.cube import Cube
from postharvest.files.sheets import Sheet
from postharvest.jobs.cubes.maps import CubeMap, in_front, map_scan
from postharvest.jobs.cubes.opening import CubeFiles, files_for
from postharvest.jobs.cubes.overlay import class_colours, draw_cube, draw_overlay
from postharvest.jobs.cubes.reading import Reading
from postharvest.jobs.cubes.scoring import result_table
from postharvest.jobs.cubes.settings import Legend, RotSettings, rot_settings
from postharvest.jobs.rot import chances_of, over_cubes, read_row
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.flags import join_flags
from postharvest.reports.page import Block, Plot, Report, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CUBES = 8
WINDOWS = 15
_STUDIED_SIDE = 128


@dataclass
class _Study:
    name: str
    reading: Reading
    pictures: list[Array]
    sums: Array
    """[verdicts, bands]: the sum of the spectra mapped to each class."""
    counts: Array
    changes: Array
    """Per window of wavelengths: how far the fruit's chances move when it is flattened."""


def axis_label(bands: Bands) -> str:
    return tr("Wavelength (nm)") if bands.wavelengths else tr("Band")


def _windows(bands: Bands) -> list[Array]:
    return np.array_split(np.argsort(bands.axis()), min(WINDOWS, len(bands)))


def _map_of(file: ModelFile, settings: RotSettings, scan: Scan, spectra: Array) -> CubeMap:
    cube = Cube(scan.cube.path, spectra.shape, spectra.dtype, lambda start, stop: spectra[start:stop])
    overview = Scan(cube).overview()
    description = describe_fruit(overview, in_front(file.arrays, settings, overview))
    return map_scan(file, settings, Scan(cube), description[TYPICAL])


def _study(file: ModelFile, settings: RotSettings, files: CubeFiles) -> _Study | Reading:
    reading, found, scan = read_row(file, settings, files)
    if reading.evidence is None or found is None or scan is None:
        return reading
    legend = settings.legend
    pictures = [draw_cube(found, scan.shape), draw_overlay(found, legend, scan.shape)]
    step = max(max(scan.shape) // _STUDIED_SIDE, 1)
    spectra = np.concatenate([scan.rows(start, stop, step) for start, stop in scan.cube.strips(step)])
    plain = _map_of(file, settings, scan, spectra)
    shape = spectra.shape[:2]
    fruit = plain.at_cube_size(plain.fruit, shape) & has_data(spectra)
    members = np.eye(len(legend.classes))[plain.at_cube_size(plain.classes(legend.background), shape)[fruit]]
    members = members[:, : len(legend.verdicts)]
    # A window becomes the usual spectrum at each pixel's own brightness, so only its shape is lost.
    usual = file.arrays["familiar"].mean(axis=0)
    flat = (spectra @ usual / (usual @ usual))[..., None] * usual
    changes = []
    for window in _windows(settings.bands):
        changed = spectra.copy()
        changed[..., window] = flat[..., window] if len(usual) > 1 else usual
        moved = np.abs(_map_of(file, settings, scan, changed).chances - plain.chances)[plain.fruit]
        changes.append(moved.sum() / 2 / max(len(moved), 1))
    counts = members.sum(axis=0)
    return _Study(
        scan.cube.path.name, reading, pictures, members.T @ spectra[fruit], counts, np.array(changes)
    )


def _draw_spectra(
    bands: Bands, legend: Legend, spectra: dict[int, Array], table: pd.DataFrame, figure: "Figure"
) -> None:
    above, below = figure.subplots(2, 1, sharex=True)
    order, colours = np.argsort(bands.axis()), class_colours(legend) / 255
    for index, spectrum in spectra.items():
        marker = "o" if len(bands) <= WINDOWS else None
        above.plot(
            bands.axis()[order],
            spectrum[order],
            color=colours[index],
            marker=marker,
            label=legend.classes[index],
        )
    above.set_ylabel(tr("Mean spectrum"))
    figure.legend(loc="outside right upper")
    widths = np.maximum(table["to"] - table["from"], np.ptp(bands.axis()) / 80 or 1)
    below.bar((table["from"] + table["to"]) / 2, table["change"], widths)
    below.set(xlabel=axis_label(bands), ylabel=tr("Change in the map"))


def _draw_maps(study: _Study, legend: Legend, figure: "Figure") -> None:
    from matplotlib.patches import Patch

    for axes, picture in zip(figure.subplots(1, 2), study.pictures, strict=True):
        axes.imshow(picture)
        axes.set_axis_off()
    colours = class_colours(legend) / 255
    shown = [index for index in range(len(legend.verdicts)) if index != legend.healthy][:20]
    figure.legend(
        handles=[Patch(color=colours[index], label=legend.classes[index]) for index in shown],
        loc="outside right upper",
    )


def _map_block(file: ModelFile, legend: Legend, study: _Study) -> Block:
    verdict, confidence, share, flag = result_table(
        "", legend, [study.reading], chances_of(file, [study.reading])
    ).iloc[0]
    values = {"name": study.name, "verdict": verdict, "confidence": confidence, "share": share}
    caption = (
        tr(
            "{name}: {verdict}, with confidence {confidence:.0%}; {share:.1%} of the fruit is affected.",
            **values,
        )
        if legend.affected
        else tr(
            "{name}: {verdict}, with confidence {confidence:.0%}; that class covers {share:.1%}.", **values
        )
    )
    return Plot(partial(_draw_maps, study, legend), f"{caption} {flag}".strip(), (8.0, 3.6))


def explain_cubes(file: ModelFile, sheet: Sheet) -> Report:
    settings = rot_settings(file)
    legend, bands, files = settings.legend, settings.bands, files_for(file, settings, sheet)
    rows = np.linspace(0, len(sheet) - 1, min(len(sheet), MOST_CUBES)).round().astype(int)
    results = over_cubes(partial(_study, file, settings), [files[row] for row in rows])
    studies = [result for result in results if isinstance(result, _Study)]
    skipped = [
        f"{sheet.where(row)}: {join_flags(result.flags)}"
        for row, result in zip(rows, results, strict=True)
        if isinstance(result, Reading)
    ]
    if not studies:
        raise InputError(f"No cube gives a verdict to explain. {skipped[0]}")
    sums, counts = (
        np.sum([study.sums for study in studies], axis=0),
        np.sum([study.counts for study in studies], axis=0),
    )
    spectra = {int(index): sums[index] / counts[index] for index in np.flatnonzero(counts)}
    ends = [bands.axis()[window[[0, -1]]] for window in _windows(bands)]
    table = pd.DataFrame(ends, columns=["from", "to"]).assign(
        change=np.mean([one.changes for one in studies], axis=0)
    )
    top = table.nlargest(3, "change")
    spans = [
        f"{low:.0f}" if low == high else f"{low:.0f}–{high:.0f}"
        for low, high in zip(top["from"], top["to"], strict=True)
    ]
    lines = [
        tr(
            "The map depends most on these bands: {bands}.",
            bands=", ".join(spans) + (" nm" if bands.wavelengths else ""),
        ),
        tr("This rests on {count} of the {total} cubes.", count=len(studies), total=len(sheet)),
        *skipped,
    ]
    caption = tr(
        "Above: the mean spectrum of the pixels mapped to each class. Below: how far the fruit's chances "
        "move (0 to 1) when a range of bands is replaced by the usual training spectrum. That shows what "
        "this model relies on; `train rot --bands N` shows which bands would be enough."
    )
    plot = Plot(partial(_draw_spectra, bands, legend, spectra, table), caption, (8.0, 5.5))
    maps = [_map_block(file, legend, study) for study in studies]
    parts = [Section(tr("Which wavelengths matter"), [plot]), Section(tr("Maps"), maps)]
    return Report(
        tr("What the model sees in {target}", target=file.manifest.targets[0].name), lines, parts, table
    )
