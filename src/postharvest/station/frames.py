"""Take a camera frame in: keep it, and read the leaf's signs from it."""

import asyncio
import hashlib
import io
import math
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from PIL import Image

from postharvest.errors import InputError, UnreadableError
from postharvest.features.quality import measure_quality
from postharvest.features.yellowness import yellow_share
from postharvest.files.atomic import replacing
from postharvest.files.photos import opened_photo, read_photo
from postharvest.model.doubts import plain_faults
from postharvest.station.barn import Barn
from postharvest.station.models import Models, StageModel, model_inputs
from postharvest.station.readings import FUTURE_SECONDS, take_reading
from postharvest.station.state import Frame, Seen
from postharvest.station.storage import queries, tables
from postharvest.station.storage.store import Row, StorageError

if TYPE_CHECKING:
    from postharvest.jobs.stage import StageReading

Result = TypeVar("Result")

SIGNS_SIDE = 320
SHOWN_SIDE = 960
MOST_WHOLE_PIXELS = 25_000_000  # of a photo that cannot be shrunk as it is decoded
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "HEIF": ".heic"}
# One photo is decoded at a time, which bounds the memory however many cameras send at once.
_decoder = ThreadPoolExecutor(1, "frames")


@dataclass(frozen=True)
class _Look:
    suffix: str
    flags: list[str]
    yellow: float | None
    reading: "StageReading | None"


async def decode(work: Callable[..., Result], *arguments: Any) -> Result:
    """Run work on photos off the event loop, in the caller's language."""
    return await asyncio.get_running_loop().run_in_executor(_decoder, copy_context().run, work, *arguments)


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 1e6


def format_if_affordable(content: bytes) -> str:
    """The photo's format, from its header. One that would take the station's memory is refused."""
    with opened_photo(content) as (image, _):
        kind, pixels = image.format or "JPEG", image.width * image.height
        in_strips = kind in ("JPEG", "MPO") and not image.info.get("progressive")
    if pixels > MOST_WHOLE_PIXELS and not in_strips:
        raise UnreadableError(
            f"The photo has {pixels / 1e6:.0f} megapixels. Over {MOST_WHOLE_PIXELS / 1e6:.0f}, the station "
            "reads only JPEG that is not progressive. Send it as that, or smaller."
        )
    return kind


def _look(
    content: bytes, model: StageModel | None, hours: float, tracker: Any, inputs: Mapping[str, object]
) -> _Look:
    kind, rgb = format_if_affordable(content), read_photo(content, SIGNS_SIDE)
    quality = measure_quality(rgb)
    flags = [flag.kind for flag in plain_faults(quality[None])[0] if flag.kind != "no_leaf"]
    yellow = None if flags else yellow_share(rgb)
    reading = model.reader.read([content], hours, tracker, inputs) if model else None
    return _Look(_SUFFIXES.get(kind, f".{kind.lower()}"), flags, yellow, reading)


def _save(content: bytes, path: Path, data: Path, reserve_mb: float) -> None:
    if free_mb(data) < reserve_mb:
        raise StorageError("the disk is nearly full, and what is left is kept for readings")
    try:
        with replacing(path) as draft:
            draft.write_bytes(content)
    except InputError as error:
        raise StorageError(str(error.__cause__)) from error


def _note_signs(barn: Barn, look: _Look, model: StageModel | None, seconds: float) -> list[Row]:
    cure, reading, rows = barn.state.cure, look.reading, list[Row]()
    if cure is None:
        return rows
    if model and reading:
        cure.tracker, cure.tracker_simulated = reading.state, model.simulated
        if reading.used and reading.stage:
            number = model.numbers(barn.stage_count).get(reading.stage)
            confidence = reading.confidence or 0.0
            cure.seen = Seen(
                label=reading.stage,
                number=number,
                time=seconds,
                confidence=confidence,
                simulated=model.simulated,
            )
    if look.yellow is not None and barn.flue and not cure.yellow_is_measured:
        rows += take_reading(barn, {"yellow_share": look.yellow}, seconds, from_camera=True)
    barn.advised_at = -math.inf
    return rows


async def take_frame(
    barn: Barn, models: Models, content: bytes, seconds: float | None = None
) -> dict[str, Any]:
    """Once this returns, the frame is on the disk. The same bytes a second time change nothing.

    That also unmasks a camera that keeps sending one picture: its last frame just grows old.
    """
    site = barn.site
    seconds = barn.now() if seconds is None else seconds
    if seconds > barn.now() + FUTURE_SECONDS:
        raise InputError("The frame is dated in the future. Set the camera's clock, or leave `time` out.")
    digest = hashlib.sha256(content).hexdigest()[:32]
    async with barn.camera_lock:
        if known := await site.store.read(queries.one, tables.frames, {"barn": barn.id, "digest": digest}):
            return {"id": digest, "stored": False, "flags": known["flags"], "stage": known["stage"]}
        cure, last = barn.state.cure, barn.state.frame
        newest = last is None or seconds >= last.time
        in_cure = newest and cure is not None and seconds >= cure.started
        model = models.stage_for(barn) if in_cure else None
        # What a simulated model believed is not handed on to a real one.
        tracker = cure.tracker if cure and model and cure.tracker_simulated == model.simulated else None
        before = cure and (cure.id, cure.seen)
        look = await decode(_look, content, model, seconds / 3600, tracker, model_inputs(barn))
        name = Path(
            "frames", f"barn-{barn.id}", f"{site.clock.local(seconds):%Y-%m-%d}", digest + look.suffix
        )
        await asyncio.to_thread(
            _save, content, site.settings.data / name, site.settings.data, site.settings.reserve_mb
        )
        stage = look.reading.stage if look.reading else None
        skipped = [flag.kind for flag in look.reading.flags] if look.reading and not look.reading.used else []
        async with barn.changing() as rows:
            frame = {"barn": barn.id, "digest": digest, "time": seconds, "file": name.as_posix()}
            rows.append(Row(tables.frames, frame | {"flags": look.flags, "stage": stage}))
            if newest:
                barn.state.frame = Frame(digest=digest, time=seconds, flags=look.flags or skipped[:1])
            # An operator's correction made meanwhile stands.
            if in_cure and (cure := barn.state.cure) and (cure.id, cure.seen) == before:
                rows += _note_signs(barn, look, model, seconds)
    return {"id": digest, "stored": True, "flags": look.flags, "stage": stage}


def small_jpeg(path: Path) -> bytes:
    shown = io.BytesIO()
    Image.fromarray(read_photo(path, SHOWN_SIDE)).save(shown, "JPEG", quality=80)
    return shown.getvalue()


async def remove_old_frames(barn: Barn, before: float) -> None:
    """Apply the retention rule. A cure under way keeps all its frames, and every barn its newest."""
    site, state = barn.site, barn.state
    before = min(
        before, state.cure.started if state.cure else math.inf, state.frame.time if state.frame else math.inf
    )
    while old := await site.store.read(queries.frames_to_remove, barn.id, before, 500):
        for frame in old:
            await asyncio.to_thread((site.settings.data / frame["file"]).unlink, missing_ok=True)
        await site.store.commit(*(Row(tables.frames, frame | {"file": None}, replace=True) for frame in old))
