"""Model files, watched so that copying a new one over an old one swaps it while the station runs."""

import asyncio
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from PIL import Image

from postharvest.errors import InputError
from postharvest.progress import log
from postharvest.station.barn import Barn
from postharvest.station.settings import BarnSettings, Settings

if TYPE_CHECKING:
    from postharvest.jobs.schedule import ScheduleReader
    from postharvest.jobs.stage import StageReader
    from postharvest.model.file import ModelFile

Job = Literal["moisture", "stage", "schedule"]
JOBS: tuple[Job, ...] = get_args(Job)


@dataclass(frozen=True)
class StageModel:
    reader: "StageReader"

    @property
    def simulated(self) -> bool:
        return self.reader.file.manifest.simulated

    def numbers(self, stage_count: int) -> dict[str, int]:
        """Each class's place in a schedule: its own number, or its rank if every stage has a class."""
        labels = self.reader.stages
        if all(label.isdecimal() and 1 <= int(label) <= stage_count for label in labels):
            return {label: int(label) for label in labels}
        if len(labels) == stage_count and self.reader.file.manifest.targets[0].ordered:
            return {label: number for number, label in enumerate(labels, 1)}
        return {}

    def corrected(self, stage: int, stage_count: int, seconds: float) -> dict[str, Any] | None:
        label = next((label for label, number in self.numbers(stage_count).items() if number == stage), None)
        return None if label is None else self.reader.correct(label, seconds / 3600)


@dataclass
class Slot:
    job: Job
    path: Path
    file: "ModelFile | None" = None
    reader: Any = None
    problem: str = ""
    stamp: tuple[int, int, int] | None = None

    def look(self) -> None:
        """Load the file if it has changed. One that is damaged or gone leaves the last good model at work."""
        try:
            status = self.path.stat()
        except OSError:
            self.stamp, self.problem = None, f"{self.path.name} is gone." if self.file else ""
            return
        stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
        if stamp == self.stamp:
            return
        self.stamp = stamp
        try:
            self.file, self.reader = _load(self.job, self.path)
        except InputError as error:
            self.problem = str(error)
        else:
            self.problem = ""
            log.info("Using the %s model %s", self.job, self.path)


def _load(job: Job, path: Path) -> "tuple[ModelFile, Any]":
    # Imported here: a station with no model has no use for onnxruntime's memory.
    from postharvest.jobs.photo_model import read_photos
    from postharvest.model.file import read_model_file

    file = read_model_file(path)
    if file.manifest.job != job:
        raise InputError(f"{path.name} is a {file.manifest.job} model. Use one from `train {job}`.")
    if job == "stage" and len(file.manifest.views) != 1:
        raise InputError(f"{path.name} reads several views, and a barn has one camera. Train it with one.")
    if job == "schedule":
        from postharvest.jobs.schedule import ScheduleReader

        return file, ScheduleReader(file)
    # A model that opens but cannot run must not take the place of one that works.
    blank = io.BytesIO()
    Image.new("RGB", (64, 64), "olive").save(blank, "PNG")
    read_photos(file, [[blank.getvalue()] * len(file.manifest.views)])
    if job == "moisture":
        return file, None
    from postharvest.jobs.stage import StageReader

    return file, StageModel(StageReader(file))


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.slots: dict[tuple[Job, Path], Slot] = {}
        self._chosen: dict[tuple[Job, str | None], Slot] = {}
        for barn in (None, *settings.barn):
            for job in JOBS:
                path = self._path(job, barn)
                self._chosen[job, barn.id if barn else None] = self.slots.setdefault(
                    (job, path), Slot(job, path)
                )
        for slot in self.slots.values():
            slot.look()
            # One left half-copied in the models folder must not keep the alarms from coming back up.
            if slot.problem and slot.path != self._drop_in(slot.job):
                raise InputError(f"models.{slot.job}: {slot.problem}")

    def _drop_in(self, job: Job) -> Path:
        return self._settings.data / "models" / f"{job}.phm"

    def _path(self, job: Job, barn: BarnSettings | None) -> Path:
        return (
            (barn and getattr(barn.models, job)) or getattr(self._settings.models, job) or self._drop_in(job)
        )

    def slot(self, job: Job, barn: Barn | None) -> Slot:
        return self._chosen[job, barn.id if barn else None]

    def stage_for(self, barn: Barn) -> StageModel | None:
        reader: StageModel | None = self.slot("stage", barn).reader
        return reader if barn.flue or barn.settings.models.stage else None

    def schedule_for(self, barn: Barn) -> "ScheduleReader | None":
        return self.slot("schedule", barn).reader if barn.flue else None

    async def look(self) -> None:
        for slot in self.slots.values():
            await asyncio.to_thread(slot.look)


def model_inputs(barn: Barn | None) -> Mapping[str, object]:
    """What a model's `--use` columns may be named after: readings, the cure's age, the barn's `inputs`."""
    if barn is None:
        return {}
    cure = barn.state.cure
    if cure is None:
        return barn.good() | barn.settings.inputs
    hours = (barn.now() - cure.hour_zero) / 3600
    clock = {"hour": hours, "hours": hours, "day": hours / 24, "days": hours / 24, "stage": cure.stage}
    return barn.good() | clock | cure.inputs
