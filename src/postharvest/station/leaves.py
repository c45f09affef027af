"""A leaf's moisture, from photos of its two sides or from the oven."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel

from postharvest.errors import InputError, UnreadableError
from postharvest.jobs.photos import PhotoRecipe, prepare_photo
from postharvest.language import phrase, tr
from postharvest.model.doubts import plain_faults
from postharvest.model.flags import Flag, unreadable
from postharvest.station.barn import Barn, ConflictError, new_id
from postharvest.station.frames import decode, format_if_affordable
from postharvest.station.models import Models, model_inputs
from postharvest.station.state import Leaf
from postharvest.station.storage import tables
from postharvest.station.storage.store import Row

if TYPE_CHECKING:
    from postharvest.model.file import ModelFile

PHOTO_FAULTS = {
    "unreadable": phrase("not a readable photo"),
    "dark": phrase("too dark"),
    "bright": phrase("too bright"),
    "glare": phrase("glare"),
    "fogged": phrase("fogged"),
    "no_leaf": phrase("no leaf"),
    "blurred": phrase("blurred"),
    "unfamiliar": phrase("unlike the training photos"),
}
_MOISTURE = re.compile("moist|water|含水|水分|pct|percent|%", re.IGNORECASE)


class LeafAnswer(BaseModel):
    text: str
    retake: str | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    unit: str = ""
    notes: list[str] = []


def in_words(value: float, low: float | None, high: float | None, unit: str) -> str:
    """As in "62% (57-67)", with decimals only where the interval is too narrow to show without."""
    if low is None or high is None:
        return f"{value:g}{unit}"
    digits = next((digits for digits in range(3) if high - low >= 4 * 10**-digits), 3)
    return f"{value:.{digits}f}{unit} ({low:.{digits}f}-{high:.{digits}f})"


def _retake(kind: str, flags: Sequence[Flag]) -> LeafAnswer:
    text = tr("retake: {cause}", cause=tr(PHOTO_FAULTS[kind]))
    return LeafAnswer(text=text, retake=kind, notes=[flag.text for flag in flags])


def _worst_fault(flags: Sequence[Flag]) -> str | None:
    return next((kind for kind in PHOTO_FAULTS if any(flag.kind == kind for flag in flags)), None)


def _without_a_model(photos: Sequence[bytes]) -> LeafAnswer:
    try:
        qualities = [prepare_photo(photo, PhotoRecipe()).quality for photo in photos]
        flags = [flag for quality in qualities for flag in plain_faults(quality[None])[0]]
    except UnreadableError as error:
        flags = [unreadable(error)]
    if kind := _worst_fault(flags):
        return _retake(kind, flags)
    raise ConflictError(tr("The photos are good, but this station has no moisture model to read them."))


def _with_model(file: "ModelFile", photos: Sequence[bytes], inputs: Mapping[str, object]) -> LeafAnswer:
    from postharvest.files.pairs import names_the_back
    from postharvest.jobs.photo_model import read_photos
    from postharvest.model.columns import encode_values

    manifest, target = file.manifest, file.manifest.targets[0]
    back_first = names_the_back(manifest.views[0])
    if len(photos) < max(len(manifest.views), 2 * back_first):
        raise InputError(tr("This model needs a photo of each side."))
    columns, column_flags = encode_values(inputs, manifest.inputs)
    in_order = photos[::-1] if back_first else photos
    outputs = read_photos(file, [in_order[: len(manifest.views)]], columns)
    if kind := _worst_fault(outputs.flags[0]):
        return _retake(kind, outputs.flags[0])
    value, low, high = (float(part[0]) for part in target.reading(outputs.output[:, 0]))
    unit = "%" if _MOISTURE.search(f"{target.name} {target.unit}") and high > 1.5 else ""
    notes = [flag.text for flag in column_flags] + ([] if unit else [target.name])
    notes += [tr("This model was trained on simulated leaves.")] if manifest.simulated else []
    return LeafAnswer(
        text=in_words(value, low, high, unit), value=value, low=low, high=high, unit=unit, notes=notes
    )


def _checked_digest(photos: Sequence[bytes]) -> str:
    if len(photos) == 2 and photos[0] == photos[1]:
        raise InputError(tr("That is the same photo twice. Turn the leaf over for the second."))
    digest = hashlib.sha256()
    for photo in photos:
        format_if_affordable(photo)
        digest.update(photo)
    return digest.hexdigest()[:32]


async def _record(barn: Barn, who: str, key: str, leaf: Leaf) -> None:
    async with barn.lock:
        row = Row(tables.leaves, {"barn": barn.id, "key": key, "who": who} | leaf.model_dump())
        if (await barn.site.store.commit(row))[0] and barn.state.cure:
            barn.state.cure.leaf = leaf
            barn.keep()


async def read_leaf(models: Models, barn: Barn | None, who: str, photos: Sequence[bytes]) -> LeafAnswer:
    """Read the photos and, if they are good and a barn is named, add the reading to that barn's record."""
    file = models.slot("moisture", barn).file
    try:
        key = await decode(_checked_digest, photos)
    except UnreadableError as error:
        return _retake("unreadable", [unreadable(error)])
    if file is None:
        return await decode(_without_a_model, photos)
    answer = await decode(_with_model, file, photos, model_inputs(barn))
    if barn and answer.value is not None:
        made_up = file.manifest.simulated and not barn.site.simulated
        leaf = Leaf(
            time=barn.now(),
            source="simulated_model" if made_up else "photo",
            **answer.model_dump(include={"value", "low", "high", "unit"}),
        )
        await _record(barn, who, key, leaf)
    return answer


async def note_moisture(barn: Barn, who: str, percent: float, key: str | None) -> None:
    await _record(barn, who, key or new_id(), Leaf(time=barn.now(), value=percent, source="measured"))
