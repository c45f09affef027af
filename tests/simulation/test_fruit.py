import numpy as np
import pandas as pd

from postharvest.features.scan import Scan
from postharvest.jobs.cubes.opening import CubeFiles
from postharvest.simulation.fruit import WAVELENGTHS, draw_scan, simulate


def test_a_lesion_shows_in_the_near_infrared_before_it_shows_in_colour():
    def change(lesion_days, bands):
        sound, rotten = draw_scan(1, 32, 3, 0), draw_scan(1, 32, 3, lesion_days)
        return np.abs(rotten.reflectance() / sound.reflectance() - 1)[rotten.mask == 2][:, bands].mean()

    colour, infrared = WAVELENGTHS < 680, WAVELENGTHS > 780
    assert change(1, colour) < 0.005
    assert change(1, infrared) > 0.05
    assert change(5, colour) > 0.1


def test_the_files_calibrate_to_reflectance_and_repeat_by_seed(tmp_path):
    sheets = [simulate(tmp_path / name, 3, fruit=2, days=1, size=24) for name in "ab"]
    row = pd.read_csv(sheets[0]).iloc[0]
    scans = [
        Scan(*CubeFiles(*(sheet.parent / row[name] for name in ("cube", "white", "dark"))).open())
        for sheet in sheets
    ]
    assert (row["state"], row["simulated"], scans[0].cube.shape) == ("healthy", "yes", (24, 24, 150))
    assert np.abs(scans[0].rows(0, 24) - draw_scan([3, 1], 24, 1, 0).reflectance()).mean() < 0.01
    assert np.array_equal(scans[0].cube.values, scans[1].cube.values)
