"""The stage job: photos to a class with a calibrated confidence, tracked through time where it can be."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, PositiveFloat

from postharvest.errors import InputError
from postharvest.files.sheets import Sheet
from postharvest.jobs.options import PredictOptions
from postharvest.jobs.photo_model import read_photos, read_rows
from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.clock import run_clock
from postharvest.model.columns import class_indices, encode_values, groups_if_given
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.file import ModelFile
from postharvest.model.flags import UNREADABLE, Flag, join_flags
from postharvest.model.kernel import softmax
from postharvest.model.manifest import Manifest, Target
from postharvest.model.past import Fading, PastReader
from postharvest.model.row_counts import count_rows
from postharvest.model.stage_changes import stage_changes, steps_back, summarise_changes
from postharvest.model.tracker import Followed, Tracker, Verdict, follow, timelines
from postharvest.progress import log

SKIPPED_KINDS = frozenset({UNREADABLE, "no_leaf", "dark", "bright", "fogged", "blurred"})
UNTRACKED = phrase("each frame alone")
_HOURS_BY_NAME = {
    r"(?<![a-z])(days?|d)(?![a-z])|天|日": 24.0,
    r"(?<![a-z])(minutes?|mins?)(?![a-z])|分钟": 1 / 60,
    r"(?<![a-z])(seconds?|secs?)(?![a-z])|秒": 1 / 3600,
    r"(?<![a-z])weeks?(?![a-z])|周": 168.0,
}


class StageSettings(BaseModel):
    """Stored under `settings["stage"]`."""

    temperature: PositiveFloat
    """Logits divided by this give calibrated chances."""
    tracker: Tracker | None = None
    past: Fading | None = None
    """Given where tracking also compares each frame with earlier ones."""

    def past_reader(self, file: ModelFile) -> PastReader | None:
        return PastReader.stored(self.past, file.arrays) if self.past else None


def chances(logits: Array, temperature: float) -> Array:
    return softmax(logits.astype(np.float64) / temperature)


def skipped(flags: Sequence[Sequence[Flag]]) -> Array:
    return np.array([any(flag.kind in SKIPPED_KINDS for flag in row) for row in flags], dtype=bool)


def usable(frames: Array, flags: Sequence[Sequence[Flag]]) -> Array:
    """The frames' chances, with NaN in those that the tracker must skip."""
    return np.where(skipped(flags)[:, None], np.nan, frames)


@dataclass(frozen=True)
class Timelines:
    """When each row was taken, and which rows follow one another."""

    groups: Array
    hours: Array
    lines: list[Array]

    @classmethod
    def of(cls, sheet: Sheet, group: str, time: str) -> "Timelines":
        """A column of numbers is in hours, unless its name says days, minutes, seconds or weeks."""
        groups, hours, name = sheet.labels(group), sheet.times(time), sheet.column(time).lower()
        if not sheet.holds_dates(time):
            hours = hours * next(
                (unit for words, unit in _HOURS_BY_NAME.items() if re.search(words, name)), 1
            )
        return cls(groups, hours, timelines(groups, hours))


def _tracking_flags(verdict: Verdict, looks_like: str, has_stage: bool) -> list[Flag]:
    if verdict == "used":
        return []
    if verdict == "skipped":
        text = tr("skipped: the stage is held") if has_stage else tr("skipped: no usable frame yet")
        return [Flag("skipped", text)]
    if verdict == "restarted":
        return [Flag("restarted", tr("the first frame was wrong: tracking starts again here"))]
    return [Flag("out_of_step", tr("out of step: this frame alone looks like {stage}", stage=looks_like))]


@dataclass
class Readings:
    """Each row's class index and confidence; NaN where there is none. At first, each frame's own."""

    target: Target
    frames: Array
    """Each frame's calibrated chances."""
    flags: list[list[Flag]]
    timelines: Timelines | None = None
    alone: Array = field(init=False)
    stages: Array = field(init=False)
    confidence: Array = field(init=False)

    def __post_init__(self) -> None:
        self.confidence = self.frames.max(axis=1)
        self.alone = np.where(np.isfinite(self.confidence), self.frames.argmax(axis=1), np.nan)
        self.stages = self.alone.copy()

    def adopt(self, followed: Followed, timelines: Timelines) -> None:
        """Take the tracker's answers. A row that could not be read still has none."""
        self.timelines = timelines
        placed = np.isfinite(timelines.hours) & (timelines.groups != "")
        for row in np.flatnonzero(np.isfinite(self.alone)):
            if not placed[row]:
                self.flags[row].append(Flag("missing", tr("no group or no time: read without tracking")))
                continue
            stage, looks_like = followed.stages[row], self.target.classes[int(self.alone[row])]
            self.stages[row], self.confidence[row] = stage if stage >= 0 else np.nan, followed.confidence[row]
            self.flags[row] += _tracking_flags(followed.verdicts[row], looks_like, stage >= 0)

    def table(self) -> pd.DataFrame:
        name, classes = self.target.name, self.target.classes
        numbered = all(re.fullmatch("0|[1-9][0-9]{0,8}", label) for label in classes)
        labels = pd.array(list(map(int, classes)), "Int64") if numbered else pd.array(classes, "str")
        predicted = labels.take(np.nan_to_num(self.stages, nan=-1).astype(np.int64), allow_fill=True)
        columns = {f"{name}_predicted": predicted, f"{name}_confidence": self.confidence.round(4)}
        return pd.DataFrame(columns).assign(flag=[join_flags(row) for row in self.flags])

    def score(self, measured: Array, groups: Array, baselines: Mapping[str, Array]) -> Evaluation:
        simpler = dict(baselines) | ({UNTRACKED: self.alone} if self.timelines else {})
        outcome = Outcome(
            self.target, measured, self.stages, groups, confidence=self.confidence, baselines=simpler
        )
        evaluation = Evaluation([outcome], details={"readings": self, "measured": measured})
        if self.timelines is None:
            return evaluation
        # In training, some groups may never have been held out.
        lines = [rows for rows in self.timelines.lines if np.isfinite(self.alone[rows]).any()]
        changes = evaluation.details["changes"] = stage_changes(
            measured, self.stages, self.timelines.hours, lines
        )
        alone = Outcome(self.target, measured, self.alone, groups, confidence=self.frames.max(axis=1))
        evaluation.figures["tracking"] = summarise_changes(changes["hours_late"]) | {
            "steps_back": steps_back(self.stages, lines),
            "steps_back_untracked": steps_back(self.alone, lines),
            "ece_untracked": alone.metrics()["ece"],
        }
        if waiting := int((np.isnan(self.stages) & np.isfinite(self.alone) & np.isfinite(measured)).sum()):
            evaluation.notes.append(
                tr(
                    "{count} rows came before their group's first usable frame and were left out.",
                    count=waiting,
                )
            )
        return evaluation


def _timelines_to_track(manifest: Manifest, sheet: Sheet, options: PredictOptions) -> Timelines | None:
    asked = bool(options.group or options.time)
    if not options.tracking:
        return None
    if manifest.part("stage", StageSettings).tracker is None:
        if asked:
            raise InputError(
                "This model's classes do not follow one another in time. Omit --group and --time."
            )
        return None
    group, time = options.group or manifest.group, options.time or manifest.time
    if group and time and (asked or (sheet.has(group) and sheet.has(time))):
        return Timelines.of(sheet, group, time)
    if asked:
        raise InputError("Tracking needs both a group and a time. Give --group COLUMN and --time COLUMN.")
    if group and time and len(sheet) > 1:
        log.info(f"Each photo is read alone: tracking needs the columns '{group}' and '{time}'.")
    return None


def _read(file: ModelFile, sheet: Sheet, options: PredictOptions) -> Readings:
    settings = file.manifest.part("stage", StageSettings)
    when = _timelines_to_track(file.manifest, sheet, options)  # a bad time is refused before the slow part
    past = settings.past_reader(file) if when else None
    outputs = read_rows(file, sheet, keep=["look"] if past else [])
    readings = Readings(
        file.manifest.targets[0], chances(outputs.output, settings.temperature), outputs.flags
    )
    if when and settings.tracker:
        frames = usable(readings.frames, outputs.flags)
        if past and outputs.read.any():
            frames = past.follow(frames, outputs.kept["look"], when.hours, when.lines)
        readings.adopt(follow(settings.tracker, frames, when.hours, when.lines), when)
    return readings


def predict(file: ModelFile, sheet: Sheet, options: PredictOptions) -> pd.DataFrame:
    return _read(file, sheet, options).table()


def measured_classes(sheet: Sheet, target: Target, known_from: str) -> Array:
    """Each row's class index; NaN where the cell is blank."""
    labels = sheet.labels(target.name)
    indices = class_indices(labels, target.classes)
    if len(unknown := np.flatnonzero((indices < 0) & (labels != ""))):
        raise InputError(
            f"{sheet.where(unknown[0])}: {target.name} '{labels[unknown[0]]}' is missing from {known_from} "
            f"({', '.join(target.classes)}). Correct the cell, or add that class to {known_from}."
        )
    return np.where(indices < 0, np.nan, indices)


def evaluate(file: ModelFile, sheet: Sheet) -> Evaluation:
    """Rows with no measured class are not scored, but the tracker still sees their frames."""
    measured = measured_classes(sheet, file.manifest.targets[0], "training")
    groups, baselines = groups_if_given(sheet, file.manifest.group), run_clock(file, sheet)
    readings = _read(file, sheet, PredictOptions())
    evaluation = readings.score(measured, groups, baselines)
    count_rows(evaluation, measured, [readings.flags[row] for row in np.flatnonzero(np.isfinite(measured))])
    return evaluation


@dataclass(frozen=True)
class StageReading:
    stage: str | None
    """None until a usable frame has come."""
    confidence: float | None
    frame_stage: str | None
    """What this frame says alone; None if it could not be read."""
    used: bool
    """False for a frame that was skipped."""
    flags: list[Flag]
    state: dict[str, Any]
    """Plain JSON. Give it to the next `read`, of this or any other stage model."""


class StageReader:
    """Reads one frame at a time. It keeps nothing between calls, so one reader serves every barn."""

    def __init__(self, file: ModelFile) -> None:
        if file.manifest.job != "stage":
            raise InputError(f"This is a {file.manifest.job} model. Tracking needs one from `train stage`.")
        self.file = file
        self.stages = file.manifest.targets[0].classes
        self._settings = file.manifest.part("stage", StageSettings)
        self._past = self._settings.past_reader(file)

    def read(
        self,
        photos: Sequence[Path | bytes],
        hours: float,
        state: Mapping[str, Any] | None = None,
        inputs: Mapping[str, object] | None = None,
    ) -> StageReading:
        """Read one photo per view, taken at `hours` on any steady clock. `state` is None for a new cure."""
        if len(photos) != len(views := self.file.manifest.views):
            raise InputError(f"The model reads {len(views)} views ({', '.join(views)}), not {len(photos)}.")
        columns, column_flags = encode_values(inputs or {}, self.file.manifest.inputs)
        outputs = read_photos(self.file, [photos], columns, keep=["look"])
        frames, flags = chances(outputs.output, self._settings.temperature), outputs.flags[0] + column_flags
        alone = self.stages[frames[0].argmax()] if outputs.read[0] else None
        frame = usable(frames, [flags])[0]
        used, tracker = bool(np.isfinite(frame[0])), self._settings.tracker
        if tracker is None:
            return StageReading(
                alone if used else None, float(frame.max()) if used else None, alone, used, flags, {}
            )
        past = (state or {}).get("past")
        if self._past and used:
            frame, past = self._past.step(past, frame, outputs.kept["look"][0], hours)
        track, verdict = tracker.step(tracker.restore(state, self.stages), frame if used else None, hours)
        flags += _tracking_flags(verdict, alone or "", track is not None)
        if track is None:
            return StageReading(None, None, alone, used, flags, {})
        state = tracker.save(track, self.stages) | ({"past": past} if past else {})
        return StageReading(self.stages[track.stage], track.confidence, alone, used, flags, state)

    def correct(self, stage: str, hours: float) -> dict[str, Any]:
        """The state once an operator has said which stage it is, be that earlier or later."""
        if (index := int(class_indices(np.array([stage.strip()]), self.stages)[0])) < 0:
            raise InputError(f"The model has no stage '{stage}'. Choose from {', '.join(self.stages)}.")
        tracker = self._settings.tracker
        return {} if tracker is None else tracker.save(tracker.correct(index, hours), self.stages)
