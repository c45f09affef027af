import numpy as np
import pandas as pd

from postharvest.files.sheets import read_sheet
from postharvest.jobs import photos
from postharvest.jobs.feature_table import feature_table
from postharvest.jobs.photo_model import read_rows
from tests.helpers import absolute


def test_processes_read_what_threads_do(stack, leaves, monkeypatch):
    table = absolute(leaves).head(20)
    table.loc[4, "back"], table.loc[11, "front"] = "missing.jpg", None
    threads = read_rows(stack.file, read_sheet(table), keep=["features"])
    monkeypatch.setattr(photos, "_PHOTOS_WORTH_PROCESSES", 1)
    processes = read_rows(stack.file, read_sheet(table), keep=["features"])
    assert list(np.flatnonzero(~processes.read)) == [4, 11]
    assert processes.flags == threads.flags
    np.testing.assert_allclose(processes.output, threads.output, rtol=1e-6)
    np.testing.assert_allclose(processes.kept["features"], threads.kept["features"], rtol=1e-6)


def test_processes_find_photos_named_from_another_folder_than_their_own(leaves, monkeypatch):
    paths = read_sheet(leaves).paths("front")[:3]
    expected = feature_table(paths, photos.PhotoRecipe())
    monkeypatch.setattr(photos, "_PHOTOS_WORTH_PROCESSES", 1)
    feature_table(paths, photos.PhotoRecipe())  # the processes start here, and are kept
    monkeypatch.chdir(leaves.parent)
    relative = [path.relative_to(leaves.parent) for path in paths]
    table = feature_table(relative, photos.PhotoRecipe())
    pd.testing.assert_frame_equal(table, expected.assign(file=list(map(str, relative))))
