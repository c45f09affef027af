"""Files past the limits are refused by name, in a process that has too little memory to unpack them."""

import json
import subprocess
import sys

import pytest

from tests import oversized

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps a process's memory")

CAPPED = """
import gc, json, pathlib, resource, sys
import h5py, imagecodecs, psutil, python_calamine, scipy.io, tifffile, xlrd
from postharvest import InputError, load, read_cube
from postharvest.files.photos import read_photo
from postharvest.files.sheets import read_sheet

resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 300_000_000,) * 2)
readers = {"photos": lambda path: read_photo(path, 400)[-1, -1].tolist(), "cubes": read_cube,
           "sheets": read_sheet, "models": load}
said = {}
for path in sorted(pathlib.Path(sys.argv[1]).glob("*/*")):
    gc.collect()
    try:
        said[f"{path.parent.name}/{path.name}"] = str(readers[path.parent.name](path))
    except InputError as error:
        said[f"{path.parent.name}/{path.name}"] = str(error)
print(json.dumps(said))
"""
KINDS = ["photos", "cubes", "sheets", "models"]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """What each kind's files should be told, and what every file was told."""
    folder, expected = tmp_path_factory.mktemp("oversized"), {}
    for kind in KINDS:
        (folder / kind).mkdir()
        expected[kind] = getattr(oversized, kind)(folder / kind)
    oversized.phone_photo(folder / "photos" / "phone.jpg", (40, 160, 60))
    run = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    return expected, json.loads(run.stdout)


@pytest.mark.parametrize("kind", KINDS)
def test_each_file_is_refused_with_its_name_and_the_cause(capped, kind):
    expected, said = capped
    for name, cause in expected[kind].items():
        assert name in said[f"{kind}/{name}"]
        assert cause in said[f"{kind}/{name}"]


def test_a_200_megapixel_photo_is_read_to_its_last_pixel(capped):
    assert json.loads(capped[1]["photos/phone.jpg"]) == pytest.approx([40, 160, 60], abs=3)
