import json
from dataclasses import replace

import numpy as np
import pytest

from postharvest.model.kernel import softmax
from postharvest.model.tracker import timelines
from postharvest.training.past import fit_past
from postharvest.training.samples import Looks

STAGES, FRAMES = 4, 16


def cures(count, spread, seed=0):
    """Each load has its own tint, by which a lone frame is misread. How far the look has moved is true."""
    random = np.random.default_rng(seed)
    groups, hours = np.repeat(np.arange(count), FRAMES), np.tile(np.arange(FRAMES, dtype=float), count)
    progress = np.minimum(hours / 4 * random.uniform(0.7, 1.4, count)[groups], STAGES - 0.5)
    seen = progress + random.normal(0, spread, count)[groups]
    frames = softmax(-np.square(seen[:, None] - 0.5 - np.arange(STAGES)) / (2 * spread**2 + 1e-3))
    return seen[:, None].astype(np.float32), frames, progress.astype(int), hours, timelines(groups, hours)


def learn(looks, frames, y, hours, lines):
    folds = [(np.concatenate(lines[fold::3]), looks) for fold in range(3)]
    return fit_past(Looks(looks, folds), frames, y, hours, lines, seed=0)


@pytest.fixture(scope="module")
def reader():
    return learn(*cures(18, 0.7))[0]


@pytest.fixture(scope="module")
def new():
    return cures(30, 0.7, seed=1)


def test_earlier_frames_tell_a_loads_tint_from_its_progress(reader, new):
    looks, frames, y, hours, lines = new
    alone, revised = (
        np.mean(chances.argmax(1) == y) for chances in (frames, reader.follow(frames, looks, hours, lines))
    )
    assert revised > alone + 0.1


def test_the_past_is_left_out_where_single_frames_are_enough():
    looks, _, y, hours, lines = cures(18, 0.7)
    assert learn(looks, np.eye(STAGES)[y], y, hours, lines) is None


def test_one_frame_at_a_time_reads_alike_and_so_no_later_frame_counts(reader, new):
    looks, frames, _, hours, lines = new
    frames = frames.copy()
    frames[3] = np.nan
    together, state = reader.follow(frames, looks, hours, lines), None
    assert np.isnan(together[3]).all()
    for row in np.delete(lines[0], 3):
        chances, state = reader.step(json.loads(json.dumps(state)), frames[row], looks[row], hours[row])
        np.testing.assert_allclose(chances, together[row], atol=1e-4)


def test_a_frame_with_no_usable_past_keeps_its_own_chances(reader, new):
    looks, frames, *_ = new
    state = reader.step(None, frames[0], looks[0], 0)[1]
    another_model = replace(reader, landmarks=reader.landmarks + 1)
    assert np.abs(reader.step(state, frames[9], looks[9], 1)[0] - frames[9]).max() > 0.01
    for model, past, hour in [(reader, None, 1), (reader, state, 500), (another_model, state, 1)]:
        np.testing.assert_allclose(model.step(past, frames[9], looks[9], hour)[0], frames[9], atol=1e-6)
