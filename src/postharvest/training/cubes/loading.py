"""Open a training sheet's cubes and masks, and refuse what would mislead the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from postharvest.errors import InputError, UnreadableError
from postharvest.features.bands import Bands, OtherBandsError, camera_bands, match_bands
from postharvest.features.scan import Calibration, Scan, has_data
from postharvest.features.spectra import cube_brightness, find_backdrop
from postharvest.files.cubes import CUBE_SUFFIXES, read_cube
from postharvest.files.masks import MASK_SUFFIXES, read_mask
from postharvest.files.sheets import Sheet
from postharvest.jobs.cubes.labels import mask_classes, mask_digest, mask_verdict
from postharvest.jobs.cubes.opening import CubeFiles, cube_column, inspect_scan, list_files, reference_column
from postharvest.jobs.cubes.reading import OTHER_UNITS
from postharvest.jobs.cubes.settings import Blocks, RotSettings
from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.model.columns import class_indices, read_groups
from postharvest.model.flags import Flag, join_flags, unreadable
from postharvest.parallel import spread
from postharvest.progress import log
from postharvest.training.cubes.legend import MaskSurvey, describe_legend, label_legend, mask_legend
from postharvest.training.options.rot import Options
from postharvest.training.splits import FEWEST_GROUPS
from postharvest.training.trained import one_target, training_groups

_BACKDROP_PIXELS = 6000
_MOST_NAMED = 5


@dataclass
class Labelled:
    """One usable row."""

    row: int
    files: CubeFiles
    bands: Bands
    mask: Path | None
    group: str
    brightness: float = 0.0
    verdict: int = -1

    def scan(self, bands: Bands | None = None) -> Scan:
        """Opened anew each time, so that compressed cubes are not all in memory at once."""
        cube, calibration = self.files.open()
        return Scan(cube, calibration, match_bands(cube, bands or self.bands))

    def classes(self, scan: Scan, settings: RotSettings) -> Array | None:
        return None if self.mask is None else mask_classes(read_mask(self.mask, scan.cube), settings.legend)


@dataclass
class TrainingCubes:
    cubes: list[Labelled]
    settings: RotSettings
    target: str
    view: str
    references: dict[str, Array]
    """`uses_white` and `uses_dark`: the reference if all cubes share one, else an empty array."""
    backdrop: tuple[Array, Array] | None
    """Spectra, and whether each is backdrop, where the cubes show one."""
    flags: list[list[Flag]]
    """Per row of the sheet."""
    notes: list[str]


@dataclass
class _Camera:
    shape: tuple[int, int, int]
    wavelengths: tuple[float, ...] | None
    dead_bands: set[int]


@dataclass
class _Survey:
    flags: list[Flag]
    brightness: float = 0.0
    """0 for a cube that cannot be used."""
    mask: MaskSurvey | None = None
    backdrop: tuple[Array, Array] | None = None


def _reference(sheet: Sheet, kind: str, given: str | None) -> str | Path | None:
    if given is None:
        return reference_column(sheet, kind)
    if given.lower() == "none":
        return None
    if sheet.has(given) or Path(given).suffix.lower() not in CUBE_SUFFIXES:
        return sheet.column(given)
    return Path(given) if Path(given).exists() else sheet.folder / given


def _camera(task: tuple[str, CubeFiles]) -> _Camera:
    where, files = task
    try:
        cube, calibration = files.open()
        Scan(cube, calibration)
    except UnreadableError as error:
        raise InputError(f"{where}: {error}") from error
    known = np.isfinite(Scan(cube).overview(fill=False)).any(axis=(0, 1))
    dead = set(cube.bad_bands) | set(np.flatnonzero(~known).tolist() if known.mean() > 0.5 else ())
    return _Camera(cube.shape, None if cube.wavelengths is None else tuple(cube.wavelengths), dead)


def _common_bands(cameras: Sequence[_Camera], name: str) -> Bands:
    """The bands that most cubes have, less those that are bad or empty in any of them."""
    count = Counter(camera.shape[2] for camera in cameras).most_common(1)[0][0]
    stated = Counter(
        camera.wavelengths for camera in cameras if camera.shape[2] == count and camera.wavelengths
    )
    wavelengths = stated.most_common(1)[0][0] if stated else None
    alike = [one for one in cameras if one.shape[2] == count and one.wavelengths in (wavelengths, None)]
    good = np.setdiff1d(np.arange(count), [band for camera in alike for band in camera.dead_bands])
    if not len(good):
        raise InputError(
            f"{name}: every band is marked as bad in one cube or another. Correct 'bbl' in the headers."
        )
    return camera_bands(count, None if wavelengths is None else np.array(wavelengths)).take(good)


def _survey(pixels: int, task: tuple[str, Labelled]) -> _Survey:
    where, labelled = task
    try:
        scan = labelled.scan()
        values = None if labelled.mask is None else read_mask(labelled.mask, scan.cube)
    except OtherBandsError as error:
        return _Survey([unreadable(error)])
    except UnreadableError as error:
        raise InputError(f"{where}: {error}") from error
    overview, flags = inspect_scan(scan)
    if overview is None:
        return _Survey(flags)
    known, backdrop = has_data(overview), find_backdrop(overview)
    survey = _Survey(flags, cube_brightness(overview))
    if backdrop is not None:
        random = np.random.default_rng(labelled.row)
        sides = [random.permutation(overview[side])[: pixels // 2] for side in (known & ~backdrop, backdrop)]
        survey.backdrop = np.concatenate(sides), np.repeat([0, 1], list(map(len, sides)))
    if values is not None:
        zeros, empty = values[scan.overview_places()] == 0, ~known | (backdrop is not None and backdrop)
        counts = Counter(
            dict(zip(*(part.tolist() for part in np.unique(values, return_counts=True)), strict=True))
        )
        # A mask of lesions alone has zeros all over the healthy peel too.
        on_fruit = (zeros & ~empty).sum() / max((~empty).sum(), 1)
        survey.mask = MaskSurvey(counts, bool(empty.any() and zeros[empty].mean() > 0.8 and on_fruit < 0.3))
    return survey


def _check_units(sheet: Sheet, cubes: Sequence[Labelled], usual: float) -> None:
    for cube in cubes:
        if not 1 / OTHER_UNITS < (ratio := cube.brightness / usual) < OTHER_UNITS:
            raise InputError(
                f"{sheet.where(cube.row)}: {cube.files.cube} is {ratio:.2g} times as bright as the other "
                "cubes. Raw counts and reflectance cannot be mixed: give every cube its references, or "
                "remove this row."
            )


def _shared_references(cubes: Sequence[Labelled]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for kind in ("white", "dark"):
        if used := {getattr(cube.files, kind): cube for cube in cubes if getattr(cube.files, kind)}:
            calibration: Calibration = next(iter(used.values())).files.open()[1]
            arrays[f"uses_{kind}"] = getattr(calibration, kind) if len(used) == 1 else np.empty(0)
    return arrays


def _blocks(options: Options, cameras: Sequence[_Camera]) -> Blocks:
    resize = options.resize or 256
    if not (options.resize or options.block or options.as_published):
        # Enlarging a small cube would cost time and show nothing new, so its blocks shrink with it.
        side = np.median([max(camera.shape[:2]) for camera in cameras])
        resize = 64 if side <= 100 else 128 if side <= 200 else 256
    side = options.block or max(resize // 4, 5)
    if side > resize:
        raise InputError(
            f"--block {side} does not fit in a cube resized to {resize}. Lower it, or raise --resize."
        )
    shares = {"rot_share": options.rot_share, "background_share": options.background_share}
    return Blocks(resize=resize, side=side, stride=options.stride or side // 2, **shares)


def _mask_facts(settings: RotSettings, cube: Labelled) -> tuple[int, str]:
    assert cube.mask is not None and cube.files.cube is not None
    classes = mask_classes(read_mask(cube.mask, read_cube(cube.files.cube)), settings.legend)
    return mask_verdict(classes, settings.legend), mask_digest(classes)


def _left_out(sheet: Sheet, flags: list[list[Flag]], rows: list[int], total: int) -> list[str]:
    reasons = [f"{sheet.where(row)}: {join_flags(flags[row])}" for row in rows[:_MOST_NAMED]]
    if len(rows) > total / 2:
        raise InputError(f"{len(rows)} of {total} cubes cannot be used. The first is {reasons[0]}")
    if not rows:
        return []
    note = tr("{count} cubes were left out.", count=len(rows)) + " " + " | ".join(reasons)
    log.warning(note)
    return [note]


def load_cubes(sheet: Sheet, options: Options) -> TrainingCubes:
    target = sheet.column(one_target(options) if options.target or not sheet.has("label") else "label")
    if options.use or len(options.views) > 1:
        raise InputError(
            "A rot model reads one cube per row and nothing else. Leave out --use; give one --views."
        )
    white, dark = _reference(sheet, "white", options.white), _reference(sheet, "dark", options.dark)
    columns = [one if isinstance(one, str) else None for one in (white, dark)]
    view = sheet.column(options.views[0]) if options.views else cube_column(sheet, [target, *columns])
    labels, files = sheet.labels(target), list_files(sheet, view, white, dark)
    masks = sheet.paths(target) if target in sheet.file_columns(MASK_SUFFIXES) else [None] * len(sheet)
    rows = np.flatnonzero(labels != "")
    if not len(rows):
        raise InputError(f"{sheet.name}: '{target}' is blank in every row. Fill in a label or a mask's name.")
    groups = read_groups(sheet.take(rows), options.group)
    places = [sheet.where(row) for row in rows.tolist()]
    cameras = list(
        spread(_camera, list(zip(places, [files[row] for row in rows], strict=True)), "Opening cubes")
    )
    bands = _common_bands(cameras, sheet.name)
    listed = [
        Labelled(int(row), files[row], bands, masks[row], group)
        for row, group in zip(rows, groups, strict=True)
    ]
    survey = partial(_survey, max(_BACKDROP_PIXELS // len(rows), 16))
    surveyed = list(
        zip(listed, spread(survey, list(zip(places, listed, strict=True)), "Checking cubes"), strict=True)
    )

    flags: list[list[Flag]] = [[] for _ in range(len(sheet))]
    for cube, found in surveyed:
        flags[cube.row] = found.flags
    notes = _left_out(sheet, flags, [cube.row for cube, found in surveyed if not found.brightness], len(rows))
    if len(rows) < len(sheet):
        notes.append(
            tr("{count} rows have no measured value and were left out.", count=len(sheet) - len(rows))
        )
    cubes = [replace(cube, brightness=found.brightness) for cube, found in surveyed if found.brightness]
    surveys = [found for _, found in surveyed if found.brightness]
    usual = float(np.median([cube.brightness for cube in cubes]))
    _check_units(sheet, cubes, usual)

    kept, where = np.array([cube.row for cube in cubes]), f"'{target}' in {sheet.name}"
    if drawn := [cube.mask for cube in cubes if cube.mask]:
        legend = mask_legend([found.mask for found in surveys if found.mask], drawn, options, where)
    else:
        legend = label_legend(labels[kept], options, where)
    # Squares of a scene stand in for groups only where no other cube shows the same fruit or field.
    scene = bool(drawn) and len(cubes) == len({cube.group for cube in cubes}) < FEWEST_GROUPS
    if not scene:
        training_groups(sheet.take(kept), options)
    shown = [found.backdrop for found in surveys if found.backdrop]
    settings = RotSettings(
        legend=legend,
        bands=bands,
        brightness=usual,
        white=columns[0],
        dark=columns[1],
        scene=scene,
        finds_backdrop=len(shown) >= 0.8 * len(cubes),
        blocks=_blocks(options, cameras),
    )
    verdicts: Sequence[int] = class_indices(labels[kept], legend.classes).tolist()
    if drawn:
        verdicts, digests = zip(*spread(partial(_mask_facts, settings), cubes, "Reading masks"), strict=True)
        # Masks without a lesion can be alike by chance, so a single class gives no digest.
        varied = [len(found.mask.counts) > 1 for found in surveys if found.mask]
        settings.trained_masks = sorted(
            {digest for digest, keep in zip(digests, varied, strict=True) if keep}
        )
    for cube, verdict in zip(cubes, verdicts, strict=True):
        cube.verdict = verdict
    spectra, sides = zip(*shown, strict=True) if shown else ((), ())
    backdrop = (np.concatenate(spectra), np.concatenate(sides)) if settings.finds_backdrop else None
    notes += describe_legend(legend)
    return TrainingCubes(cubes, settings, target, view, _shared_references(cubes), backdrop, flags, notes)
