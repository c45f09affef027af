"""`postharvest features`"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from postharvest.cli.arguments import OptionalOutput, Scheduler, check_outputs, expand
from postharvest.errors import InputError

Switch = Annotated[bool, Parameter(negative=())]


def features(
    photos: list[Path],
    /,
    *,
    output: OptionalOutput = None,
    masks: Path | None = None,
    mask: Literal["auto", "paper", "none"] = "auto",
    extended: Switch = False,
    colour_card: Switch = False,
    scheduler: Scheduler = None,
) -> int:
    """Measure colour and texture in photos: one row for each.

    Parameters
    ----------
    photos
        Photos, folders of photos, or wildcards.
    output
        A .csv, .xlsx or .json file. Default: CSV on the screen.
    masks
        A folder in which to save each photo's mask: white for leaf, at the upright photo's size.
    mask
        How to find the leaf. paper: by the stacking paper's thresholds. none: take the whole frame.
    extended
        Add colour distributions, texture at several scales, and shape to the paper's 17 features.
    colour_card
        Correct colours by a 24-patch card, which must then be in every photo.
    """
    from postharvest.cli.readings import deliver
    from postharvest.files.results import check_table_path
    from postharvest.jobs.feature_table import feature_table
    from postharvest.jobs.photos import PhotoRecipe
    from postharvest.parallel import cluster

    check_table_path(output)
    paths = _find_photos(photos, masks)
    check_outputs([output], paths)
    recipe = PhotoRecipe(mask=mask, colour_card=colour_card, features="extended" if extended else "paper")
    with cluster(scheduler):
        table = feature_table(paths, recipe, masks)
    return deliver(table, output, "photos")


def _find_photos(given: list[Path], masks: Path | None) -> list[Path]:
    """Each photo once, in the order given. An earlier run's masks inside a given folder are passed over."""
    from postharvest.files.folders import SHEET_SUFFIXES, list_files
    from postharvest.files.photos import PHOTO_SUFFIXES

    found: list[Path] = []
    for path in expand(given):
        if not path.is_dir():
            found.append(path)
            continue
        inside = [path / name for name in list_files(path, PHOTO_SUFFIXES)]
        if masks and path.resolve() in masks.resolve().parents:
            inside = [
                photo
                for photo in inside
                if photo.suffix != ".png" or masks.resolve() not in photo.resolve().parents
            ]
        found += inside
    if not any(path.is_file() and path.suffix.lower() not in SHEET_SUFFIXES for path in found):
        raise InputError(
            f"No photos found at {given[0]}. "
            "Name JPEG, PNG, TIFF, BMP, WebP or HEIC files, or a folder of them."
        )
    return list({path.resolve(): path for path in found}.values())
