"""Find the faults in a sheet and its photos before a model is trained on them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

import cv2
import numpy as np
from pydantic import model_validator

from postharvest.errors import InputError, UnreadableError
from postharvest.features.colour import Floats, as_bytes
from postharvest.features.copies import find_copies, fingerprint
from postharvest.files.cubes import CUBE_SUFFIXES, read_cube
from postharvest.files.photos import PHOTO_SUFFIXES, Pixels, fit_size, resize
from postharvest.files.sheets import Sheet
from postharvest.files.weights import moisture_from_weights, weight_problems
from postharvest.jobs.options import BaseOptions, Names
from postharvest.jobs.photos import MaskedPhoto, PhotoRecipe, has_plain_backdrop, mask_photo, measure_photo
from postharvest.language import Language, tr
from postharvest.model.doubts import plain_faults
from postharvest.parallel import spread

_TILE_SIDE = 192
_OUTLINE = (255, 0, 255)


class CheckOptions(BaseOptions):
    target: Names = ()
    """The column to predict."""
    group: str | None = None
    """The column that names each row's cure or fruit."""
    time: str | None = None
    """The column that orders a group's rows."""
    use: Names = ()
    """Columns that the model may read, separated by commas."""
    views: Names = ()
    """The columns that name photos or cubes. Default: all that do."""
    fresh: str | None = None
    """The column of fresh weights."""
    dry: str | None = None
    """The column of oven-dry weights."""
    tare: str | None = None
    """The column of container weights, if both weighings include one."""
    mask: Literal["auto", "paper", "none"] | None = None
    """How to find the leaf: ours, the stacking paper's, or none. Default: as in training."""
    colour_card: bool = False
    """Look for a 24-patch card in every photo."""
    language: Language = "en"
    """The language of the contact sheet."""

    @model_validator(mode="after")
    def _both_weights(self) -> Self:
        if (self.fresh or self.dry or self.tare) and not (self.fresh and self.dry):
            raise ValueError("Checking weights needs both --fresh and --dry.")
        return self


class Finding(NamedTuple):
    row: int | None
    """None where the whole sheet is meant."""
    text: str
    fault: bool = True
    """False for a doubt, which is worth a look but stops nothing."""


class Seen(NamedTuple):
    """What is kept of one photo."""

    digest: bytes
    fingerprint: Pixels
    quality: Floats
    leaf_share: float
    tile: bytes


@dataclass
class Photo:
    row: int
    name: str
    seen: Seen
    remarks: list[str] = field(default_factory=list)


@dataclass
class Checked:
    findings: list[Finding]
    photos: list[Photo]
    notes: list[str]


def _cell_findings(sheet: Sheet, options: CheckOptions, targets: list[str]) -> Iterator[Finding]:
    named = {sheet.column(name) for name in (*targets, *options.use)}
    weights = [sheet.column(name) for name in (options.fresh, options.dry, options.tare) if name]
    time = sheet.column(options.time) if options.time else None
    group = sheet.column(options.group) if options.group else None
    # With no column named, every column of numbers or dates is of interest.
    columns = named | {time} if named or time else set(sheet.table.columns) - {group, *sheet.repeated}
    for name in (name for name in sheet.table.columns if name in columns and name not in weights):
        timed = name == time or sheet.holds_dates(name)
        if timed or sheet.holds_numbers(name):
            yield from (Finding(row, text) for row, text in sheet.bad_cells(name, timed).items())
    if options.fresh and options.dry:
        problems = weight_problems(sheet, options.fresh, options.dry, options.tare)
        yield from (Finding(row, text) for row, text in problems.items())
    for name in dict.fromkeys(filter(None, (group, time, *map(sheet.column, options.use)))):
        for row in np.flatnonzero(sheet.labels(name) == "").tolist():
            yield Finding(row, tr("{column} is blank", column=name), fault=name == group)
    if group and (count := len(set(sheet.labels(group)) - {""})) < 3:
        text = tr("Training needs at least 3 groups; '{column}' has {count}.", column=group, count=count)
        yield Finding(None, text, fault=False)
    for name in targets:
        if len(set(sheet.labels(name)) - {""}) < 2:
            yield Finding(
                None, tr("'{column}' never varies, so there is nothing to learn.", column=name), False
            )


def _notes(sheet: Sheet, options: CheckOptions, targets: list[str]) -> Iterator[str]:
    for name in targets:
        if blank := np.count_nonzero(sheet.labels(name) == ""):
            yield tr("{count} rows have no '{column}'; training leaves them out.", count=blank, column=name)
    if options.fresh and options.dry:
        weights = (options.fresh, options.dry, options.tare)
        sound = sheet.take(np.setdiff1d(np.arange(len(sheet)), list(weight_problems(sheet, *weights))))
        moisture = moisture_from_weights(sound, *weights)
        if len(known := moisture[~np.isnan(moisture)]):
            yield tr(
                "{count} rows give a moisture, from {low:.1f}% to {high:.1f}% on the wet basis.",
                count=len(known),
                low=known.min(),
                high=known.max(),
            )


def _tile(photo: MaskedPhoto) -> bytes:
    """A small JPEG with the backdrop dimmed and the mask outlined."""
    size = fit_size((photo.rgb.shape[1], photo.rgb.shape[0]), _TILE_SIDE)
    rgb = resize(photo.rgb, size)
    inside = cv2.resize(as_bytes(photo.mask), size, interpolation=cv2.INTER_NEAREST)
    shown = np.where(inside[..., None] > 0, rgb, rgb // 2)
    if not inside.all():
        outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(shown, outlines, -1, _OUTLINE)
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 75])
    return jpeg.tobytes()


def _look(path: Path, recipe: PhotoRecipe) -> Seen | str:
    try:
        photo = mask_photo(path, recipe)
    except UnreadableError as error:
        return str(error)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    quality = measure_photo(photo, recipe).quality
    return Seen(digest, fingerprint(photo.rgb), quality, float(photo.mask.mean()), _tile(photo))


def _look_at_photos(sheet: Sheet, views: list[str], options: CheckOptions, checked: Checked) -> bool:
    """Fill in the photos and their faults. Returns whether they have a backdrop."""
    cells = [(row, view, path) for view in views for row, path in enumerate(sheet.paths(view))]
    paths = list(dict.fromkeys(path for _, _, path in cells if path))
    mask = options.mask or ("auto" if has_plain_backdrop(paths) else "none")
    if paths and not options.mask and mask == "none":
        checked.notes.append(tr("The photos show no plain backdrop, so whole frames are used, with no mask."))
    recipe = PhotoRecipe(mask=mask, colour_card=options.colour_card, features="none")
    results = dict(zip(paths, spread(partial(_look, recipe=recipe), paths, "Checking photos"), strict=True))
    typed = {view: sheet.table[view].tolist() for view in views}
    for row, view, path in sorted(cells, key=lambda cell: cell[0]):
        seen = results[path] if path else tr("no photo is named under '{column}'", column=view)
        if isinstance(seen, str):
            checked.findings.append(Finding(row, seen))
        else:
            checked.photos.append(Photo(row, str(typed[view][row]), seen))
    if checked.photos:
        faults = plain_faults(np.array([photo.seen.quality for photo in checked.photos]))
        for photo, flags in zip(checked.photos, faults, strict=True):
            # A frame that is all leaf has no backdrop for a leaf to stand out from.
            photo.remarks += [flag.text for flag in flags if mask != "none" or flag.kind != "no_leaf"]
            checked.findings += [Finding(photo.row, f"{photo.name}: {text}", False) for text in photo.remarks]
    return mask != "none"


def _duplicates(
    photos: list[Photo], groups: list[str], backdrop: bool
) -> Iterator[tuple[Photo, Photo, bool]]:
    """Each repeated photo, an earlier one that it repeats, and whether the files are identical."""
    by_digest: dict[bytes, list[Photo]] = defaultdict(list)
    for photo in photos:
        by_digest[photo.seen.digest].append(photo)
    for first, *others in by_digest.values():
        yield from ((other, first, True) for other in others)
    # Dark, fogged or empty frames look alike without being copies.
    originals = [first for first, *_ in by_digest.values() if first.seen.fingerprint.std() > 5]
    alike = [
        (originals[a], originals[b]) for a, b in find_copies([each.seen.fingerprint for each in originals])
    ]
    within = sum(groups[first.row] == groups[later.row] for first, later in alike)
    # So do a fixed camera's frames of one cure.
    fixed_camera = (any(groups) and not backdrop) or within > max(10, len(originals) / 10)
    firsts = {
        id(later): (later, first, False)
        for first, later in sorted(alike, key=lambda pair: -pair[0].row)
        if not fixed_camera or groups[first.row] != groups[later.row]
    }
    yield from firsts.values()


def _report_duplicates(sheet: Sheet, group: str | None, backdrop: bool, checked: Checked) -> None:
    groups = sheet.labels(group).tolist() if group else [""] * len(sheet)
    for photo, first, identical in _duplicates(checked.photos, groups, backdrop):
        place = {"name": first.name, "row": sheet.row_numbers[first.row]}
        if identical:
            text = tr("the same photo as {name} in row {row}", **place)
        else:
            text = tr("looks like a re-saved copy of {name} in row {row}", **place)
        if groups[photo.row] != groups[first.row]:
            text = tr(
                "{copy}, in another group ({one} and {other}): held-out scores would be too good",
                copy=text,
                one=groups[first.row],
                other=groups[photo.row],
            )
        photo.remarks.append(text)
        checked.findings.append(Finding(photo.row, f"{photo.name}: {text}", identical))


def _cube_findings(sheet: Sheet, view: str) -> Iterator[Finding]:
    for row, path in enumerate(sheet.paths(view)):
        try:
            if path is None:
                raise InputError(tr("{column} is blank", column=view))
            read_cube(path)
        except InputError as error:
            yield Finding(row, str(error))


def _is_cube_column(sheet: Sheet, view: str) -> bool:
    if view in sheet.file_columns(CUBE_SUFFIXES - PHOTO_SUFFIXES):
        return True
    if view not in sheet.file_columns(CUBE_SUFFIXES):
        return False
    try:  # a TIFF is either
        return any(read_cube(path).shape[2] > 4 for path in sheet.paths(view)[:3] if path)
    except InputError:
        return False


def check_sheet(sheet: Sheet, options: CheckOptions) -> Checked:
    if options.group and options.group.strip().lower() == "none":
        options = options.model_copy(update={"group": None})
    # A target may carry its role, as in switch=COL; one computed from weights needs no column.
    names = [name if sheet.has(name) else name.rpartition("=")[2] for name in options.target]
    targets = [] if options.fresh else [sheet.column(name) for name in names]
    files = sheet.file_columns(PHOTO_SUFFIXES | CUBE_SUFFIXES)
    views = [sheet.column(view) for view in options.views] or [name for name in files if name not in targets]
    values = [name for name in targets if name not in files]
    checked = Checked(list(_cell_findings(sheet, options, values)), [], list(_notes(sheet, options, targets)))
    cubes = [view for view in views if _is_cube_column(sheet, view)]
    for view in cubes[:1] if not options.views else cubes:
        checked.findings += _cube_findings(sheet, view)
    # Beside cubes, the other files are masks and references, which a row may lack.
    for name in files:
        if name in targets or (cubes and not options.views and name != cubes[0]):
            for row, path in enumerate(sheet.paths(name)):
                if path and not path.is_file():
                    checked.findings.append(Finding(row, tr("{path} is missing", path=path)))
    if not views:
        checked.notes.append(tr("No column names photos or cubes, so only the cells were checked."))
    elif cubes:
        checked.notes.append(tr("Each cube was opened. `train` and `predict` check its pixels."))
    else:
        _report_duplicates(sheet, options.group, _look_at_photos(sheet, views, options, checked), checked)
    checked.findings.sort(key=lambda finding: -1 if finding.row is None else finding.row)
    return checked
