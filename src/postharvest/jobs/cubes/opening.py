"""Find each row's cube and references, and open them as a model's input."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from postharvest.errors import InputError, UnreadableError
from postharvest.features.bands import match_bands
from postharvest.features.scan import Calibration, Scan, has_data, reference_line
from postharvest.features.spectra import cube_brightness, saturated
from postharvest.files.cubes import CUBE_SUFFIXES, Cube, read_cube
from postharvest.files.sheets import Sheet
from postharvest.jobs.cubes.settings import RotSettings
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.file import ModelFile
from postharvest.model.flags import Flag

BRIGHTEST_REFLECTANCE = 2.0
_REFERENCE_NAMES = {"white": re.compile("^white|白", re.I), "dark": re.compile("^dark|^black|暗|黑", re.I)}
_MASK_NAME = re.compile("mask|掩[膜码模]", re.I)
_FLAGGED_SHARE = 0.03
_USELESS_SHARE = 0.9


@dataclass(frozen=True)
class CubeFiles:
    cube: Path | None
    white: Path | None = None
    dark: Path | None = None

    def open(self) -> tuple[Cube, Calibration]:
        if self.cube is None:
            raise UnreadableError("No cube is named in this row.")
        cube = read_cube(self.cube)
        white = None if self.white is None else reference_line(self.white, cube, "white")
        return cube, Calibration(
            white, None if self.dark is None else reference_line(self.dark, cube, "dark")
        )


def reference_column(sheet: Sheet, kind: str, known: str | None = None) -> str | None:
    """The column of white or dark references: the known one, or else one that is named like it."""
    if known and sheet.has(known):
        return sheet.column(known)
    return next(
        (name for name in sheet.file_columns(CUBE_SUFFIXES) if _REFERENCE_NAMES[kind].search(name)), None
    )


def cube_column(sheet: Sheet, others: list[str | None]) -> str:
    taken = {sheet.column(name) for name in others if name and sheet.has(name)}
    found = [name for name in sheet.file_columns(CUBE_SUFFIXES) if name not in taken]
    if len(found) > 1:
        not_cubes = (_MASK_NAME, *_REFERENCE_NAMES.values())
        found = [name for name in found if not any(words.search(name) for words in not_cubes)] or found
    if not found:
        raise InputError(f"{sheet.name} has no column of cube names, such as fruit01.hdr. Add one.")
    if len(found) > 1:
        raise InputError(
            f"{sheet.name} names cubes in {', '.join(found)}. Keep one such column or, in training, pick it "
            "with --views and name the references with --white and --dark."
        )
    return found[0]


def list_files(sheet: Sheet, view: str, white: str | Path | None, dark: str | Path | None) -> list[CubeFiles]:
    """Each reference is a column's name, or a Path for every row."""
    references = [
        sheet.paths(one) if isinstance(one, str) else [one and one.absolute()] * len(sheet)
        for one in (white, dark)
    ]
    return [CubeFiles(*row) for row in zip(sheet.paths(view), *references, strict=True)]


def files_for(
    file: ModelFile, settings: RotSettings, sheet: Sheet, white: Path | None = None, dark: Path | None = None
) -> list[CubeFiles]:
    columns = [
        reference_column(sheet, "white", settings.white),
        reference_column(sheet, "dark", settings.dark),
    ]
    view = next((name for name in file.manifest.views if sheet.has(name)), None)
    view = view or cube_column(sheet, [*columns, file.manifest.targets[0].name])
    if not {"uses_white", "uses_dark"} & set(file.arrays) and settings.brightness > BRIGHTEST_REFLECTANCE:
        if white or dark:
            raise InputError(
                "This model was trained on raw counts, without references. Leave out --white and --dark, or "
                "train it again with them."
            )
        return list_files(sheet, view, None, None)
    for given in filter(None, (white, dark)):
        read_cube(given)  # a mistyped option is refused once, not flagged in every row
    return list_files(sheet, view, white or columns[0], dark or columns[1])


def is_reflectance(cube: Cube) -> bool:
    return cube_brightness(Scan(cube).overview()) <= BRIGHTEST_REFLECTANCE


def open_scan(file: ModelFile, settings: RotSettings, files: CubeFiles) -> tuple[Scan, list[Flag]]:
    cube, calibration = files.open()
    bands = match_bands(cube, settings.bands)
    lacking = [
        kind for kind in ("white", "dark") if f"uses_{kind}" in file.arrays and not getattr(files, kind)
    ]
    if not lacking or (files.white is None and files.dark is None and is_reflectance(cube)):
        return Scan(cube, calibration, bands), []
    # Where all training cubes shared their references, the model file holds them.
    kept = {kind: file.arrays[f"uses_{kind}"] for kind in lacking}
    if any(line.shape != cube.shape[1:] for line in kept.values()):
        raise UnreadableError(
            f"{cube.path} holds raw counts, and the model was trained with references. Give "
            f"{' and '.join(f'--{kind} FILE' for kind in lacking)}, or add them as columns of the sheet."
        )
    calibration = Calibration(kept.get("white", calibration.white), kept.get("dark", calibration.dark))
    text = tr("read with the references from training; give today's with --white and --dark")
    return Scan(cube, calibration, bands), [Flag("missing", text)]


def inspect_scan(scan: Scan) -> tuple[Array | None, list[Flag]]:
    """An overview of the scan, or None if there is nothing in it to read; and what is wrong with it."""
    rows, columns = scan.overview_places()
    stored = scan.stored_at(rows, columns)
    raw = scan.bands(scan.cube.scaled(stored))
    known, clipped = np.isfinite(raw), saturated(stored, scan.cube)
    overview = scan.overview()
    lit = has_data(overview)
    if not lit.any():
        empty = tr("the cube is all zeros") if known.all() else tr("the cube holds no numbers (NaN)")
        return None, [Flag("dark" if known.all() else "missing", empty)]
    flags = []
    if (share := clipped[lit].mean()) > _FLAGGED_SHARE:
        flags.append(Flag("bright", tr("saturated in {share:.0%} of the pixels", share=share)))
    elif np.ptp(raw[known]) == 0:
        return None, [Flag("bright", tr("every value in the cube is the same: blank or saturated"))]
    # The header's ignore value marks a backdrop that was cut out on purpose; NaN in the file does not.
    missing = ~np.isfinite(scan.bands(stored.astype(np.float32))).all(axis=-1)
    if (holed := missing.mean()) > _FLAGGED_SHARE:
        flags.append(
            Flag("missing", tr("values are missing (NaN) in {share:.0%} of the pixels", share=holed))
        )
    return (None if share > _USELESS_SHARE else overview), flags
