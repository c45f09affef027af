"""Measure many photos into one table, saving their masks if asked."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from PIL import Image

from postharvest.errors import InputError, UnreadableError
from postharvest.features.masks import enlarge_mask
from postharvest.files.atomic import replacing
from postharvest.jobs.photos import PhotoRecipe, mask_photo, measure_photo, worth_processes
from postharvest.language import tr
from postharvest.model.doubts import plain_faults
from postharvest.model.flags import Flag, join_flags, unreadable
from postharvest.parallel import spread


def feature_table(photos: Sequence[Path], recipe: PhotoRecipe, masks: Path | None = None) -> pd.DataFrame:
    """A row per photo: `file`, the features, `flag`. An unreadable or empty photo gets no values."""
    targets = _mask_paths(photos, masks) if masks else [None] * len(photos)
    # Other processes, and Dask's workers, have working folders of their own.
    tasks = [
        (photo.absolute(), mask and mask.absolute()) for photo, mask in zip(photos, targets, strict=True)
    ]
    rows = spread(
        partial(_measure, recipe), tasks, "Measuring photos", processes=worth_processes(recipe, len(photos))
    )
    table = pd.DataFrame(rows, columns=["file", *recipe.feature_names, "flag"])
    return table.assign(file=list(map(str, photos)))


def _measure(recipe: PhotoRecipe, task: tuple[Path, Path | None]) -> dict[str, object]:
    path, mask_path = task
    try:
        photo = mask_photo(path, recipe)
    except UnreadableError as error:
        return {"flag": unreadable(error).text}
    if mask_path:
        with replacing(mask_path) as draft:
            Image.fromarray(enlarge_mask(photo.mask, photo.full_size)).save(draft, compress_level=1)
    measured = measure_photo(photo, recipe)
    flags = plain_faults(measured.quality[None])[0]
    if recipe.mask == "none":
        flags = [flag for flag in flags if flag.kind != "no_leaf"]
    elif photo.mask.all():
        flags.append(Flag("no_backdrop", tr("no plain backdrop, so the whole frame was measured")))
    # Through text, so that a spreadsheet shows the six digits that mean something.
    values = {
        name: float(f"{value:.6g}")
        for name, value in zip(recipe.feature_names, measured.features, strict=True)
    }
    return {**(values if photo.mask.any() else {}), "flag": join_flags(flags)}


def _mask_paths(photos: Sequence[Path], folder: Path) -> list[Path | None]:
    """`<stem>.png`. Photos that share a stem keep their subfolders and, if need be, their suffixes."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --masks a folder.")
    sources = [path.resolve() for path in photos]
    if folder.resolve() in {source.parent for source in sources}:
        raise InputError(
            f"{folder} holds the photos, which masks could overwrite. Give --masks another folder."
        )
    names = [Path(f"{path.stem}.png") for path in photos]
    if _repeats(names):
        if len({source.anchor for source in sources}) > 1:
            raise InputError("Photos on different drives share a name. Measure each drive's photos in turn.")
        root = os.path.commonpath([source.parent for source in sources])
        names = [source.relative_to(root).with_suffix(".png") for source in sources]
        repeats = _repeats(names)
        names = [
            name.with_name(f"{source.name}.png") if str(name).casefold() in repeats else name
            for name, source in zip(names, sources, strict=True)
        ]
    if clashes := set(sources) & {(folder / name).resolve() for name in names}:
        raise InputError(f"A mask would overwrite {min(clashes)}. Give --masks another folder.")
    return [folder / name for name in names]


def _repeats(names: Sequence[Path]) -> set[str]:
    return {name for name, count in Counter(str(name).casefold() for name in names).items() if count > 1}
