"""Draw the pictures of docs/rot.md from simulated fruit: python -m benchmarks.rot_pictures"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import postharvest
from benchmarks.common import show
from postharvest.jobs.cubes.maps import nearest
from postharvest.jobs.cubes.opening import CubeFiles
from postharvest.jobs.cubes.overlay import draw_cube, draw_overlay
from postharvest.jobs.cubes.settings import rot_settings
from postharvest.jobs.rot import read_row
from postharvest.reports.style import save_figure
from postharvest.simulation.fruit import WAVELENGTHS, simulate

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def main(folder: Path) -> None:
    sheet, new = simulate(folder / "fruit", size=48), simulate(folder / "new", 1, fruit=2, size=192).parent
    model = postharvest.train("rot", sheet, target="mask", group="fruit", bands=4, scoring_folds=3)
    curve = model.evaluation.figures["accuracy_by_bands"]
    show("Held-out accuracy by the number of bands", [{"bands": count} | row for count, row in curve.items()])
    print(model.evaluation.notes[-1])
    plot = model._sections[-1].blocks[0]
    save_figure(plot.draw, (6, 3.2), IMAGES / "rot-bands.png", "png", dpi=100)

    settings = rot_settings(model.file)
    files = CubeFiles(new / "cubes/s1f02_day3.hdr", new / "references/white.hdr", new / "references/dark.hdr")
    _, found, scan = read_row(model.file, settings, files)
    values = type(scan)(*files.open()).rows(0, scan.shape[0])
    found.colours = values[..., np.searchsorted(WAVELENGTHS, [640, 550, 470])]
    colour, overlay = draw_cube(found, scan.shape), draw_overlay(found, settings.legend, scan.shape)
    found.colours = values[..., np.searchsorted(WAVELENGTHS, [850] * 3)]
    panels = np.hstack([colour, draw_cube(found, scan.shape), overlay])
    Image.fromarray(nearest(panels, (256, 768))).save(IMAGES / "rot-steps.jpg", quality=85)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
