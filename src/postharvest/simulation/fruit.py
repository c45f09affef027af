"""Simulated kiwifruit under a line-scan hyperspectral camera, some of them with soft rot.

Reflectance follows Kubelka and Munk's two-flux model. Rot first floods the flesh under the peel, which lowers
its scattering where light goes deepest, in the near infrared. Browning, which the eye sees, comes days later.
The constants are plausible, not fitted to measurements.
"""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from postharvest.errors import InputError
from postharvest.features.colour import Floats
from postharvest.files.atomic import replacing
from postharvest.files.results import write_table
from postharvest.progress import track

WAVELENGTHS = np.linspace(470, 900, 150)
CLASSES = ("background", "healthy", "rot")
DAYS_TO_BROWN = 3.0

_DARK_COUNTS = 96.0
_FULL_SCALE = 4095
_REFERENCE_LINES = 12
_STRIP_ROWS = 64


def _peak(centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((WAVELENGTHS - centre) / width) ** 2).astype(np.float32)


_CHLOROPHYLL = _peak(676, 15) + 0.3 * _peak(630, 28) + 0.9 * _peak(450, 32)
_BROWN = np.exp(-(WAVELENGTHS - 470) / 95).astype(np.float32)
_WATER = 0.02 + 0.02 * _peak(755, 22) + 0.04 * _peak(838, 22) + 0.4 * _peak(970, 42)
_DEPTH = (1 / (1 + np.exp(-(WAVELENGTHS - 745) / 22))).astype(np.float32)
_SCATTER = ((WAVELENGTHS / 700) ** -0.5).astype(np.float32)
_LAMP = 3300 * (0.25 + 0.75 * _peak(700, 150))


@dataclass(frozen=True)
class Scan:
    """One fruit on one day, as per-pixel amounts."""

    mask: NDArray[np.uint8]
    light: Floats
    gloss: Floats
    brown: Floats
    chlorophyll: Floats
    scatter: Floats
    water: Floats
    flooded: Floats

    def reflectance(self, rows: slice = slice(None)) -> Floats:
        def at(field: NDArray[Any]) -> NDArray[Any]:
            return field[rows, :, None]

        flooded = at(self.flooded) * _DEPTH
        absorbed = at(self.brown) * _BROWN + at(self.chlorophyll) * _CHLOROPHYLL
        absorbed += at(self.water) * _WATER * (1 + 0.25 * flooded)
        ratio = absorbed / (at(self.scatter) * _SCATTER * (1 - 0.4 * flooded))
        fruit = (1 + ratio - np.sqrt(ratio * (ratio + 2))) * at(self.light) + at(self.gloss)
        return np.asarray(np.where(at(self.mask) > 0, fruit, 0.035 + 0.015 * _DEPTH), dtype=np.float32)


def draw_scan(seed: int | list[int], size: int, day: float, lesion_days: float) -> Scan:
    """The fruit that `seed` names. `lesion_days` is the age of its lesion; at 0 or less it has none."""
    own = np.random.default_rng(seed)
    today = np.random.default_rng([int(own.integers(2**31)), round(day * 24)])

    def mottle(cells: int, spread: float) -> Floats:
        coarse = own.normal(size=(cells, cells)).astype(np.float32)
        smooth = cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)
        return np.asarray(np.exp(spread * smooth), dtype=np.float32)

    def disc(centre: NDArray[np.float64], radius: float) -> Floats:
        return np.asarray(np.hypot(along - centre[0], across - centre[1]) / radius, dtype=np.float32)

    # The fruit is put back under the camera each day, never quite as it lay before.
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] - today.normal(0, 0.03, (2, 1, 1))
    turn = today.normal(0, 0.25)
    along = (x * np.cos(turn) + y * np.sin(turn)) / own.uniform(0.78, 0.9)
    across = (y * np.cos(turn) - x * np.sin(turn)) / own.uniform(0.6, 0.72)
    edge = along**2 + across**2
    facing = np.sqrt(np.clip(1 - edge, 0, 1))

    # Every fruit has the wound of the needle, as the paper's controls had, and a harmless scar.
    wound, scar = own.normal(0, 0.22, 2), own.normal(0, 0.45, 2)
    marks = 1.5 * np.exp(-(disc(wound, 0.03) ** 2)) + own.uniform(0, 1) * np.exp(-(disc(scar, 0.1) ** 2))
    age = max(lesion_days, 0)
    reach = disc(wound, 0.14 + own.uniform(0.07, 0.12) * age) * mottle(7, 0.1)
    lesion = (age > 0) / (1 + np.exp(np.minimum(9 * (reach - 1), 30)))
    browned = lesion * np.clip((age - DAYS_TO_BROWN) / 2, 0, 1)
    fields = {
        "light": (0.45 + 0.55 * facing) * today.uniform(0.9, 1.05),
        "gloss": own.uniform(0.01, 0.06) * np.exp(-(disc(today.normal(0, 0.15, 2), 0.2) ** 2)),
        "brown": own.lognormal(1.5, 0.18) * mottle(6, 0.08) * mottle(48, 0.08) * (1 + marks + 1.2 * browned),
        "chlorophyll": own.lognormal(0, 0.25) * 0.97**day * mottle(5, 0.12) * (1 - 0.5 * browned),
        "scatter": own.lognormal(0, 0.1) * 0.985**day * mottle(8, 0.05),
        "water": own.lognormal(0, 0.06) * mottle(5, 0.04),
        "flooded": lesion * min(0.35 + 0.2 * age, 1),
    }
    mask = (edge < 1).astype(np.uint8) * np.where(lesion > 0.5, 2, 1).astype(np.uint8)
    return Scan(mask, **{name: field.astype(np.float32) for name, field in fields.items()})


def _counts(reflectance: Floats, noise: np.random.Generator) -> NDArray[np.uint16]:
    """What the 12-bit sensor records: the lamp's colour, its fall-off sideways, dark current and noise."""
    falloff = 1 - 0.25 * np.linspace(-1, 1, reflectance.shape[1], dtype=np.float32)[:, None] ** 2
    signal = reflectance * (falloff * _LAMP)
    signal += np.sqrt(0.5 * signal + 16) * noise.standard_normal(signal.shape, dtype=np.float32)
    return np.asarray(np.clip(signal + _DARK_COUNTS + 0.5, 0, _FULL_SCALE), dtype=np.uint16)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def _write_cube(header: Path, strips: list[NDArray[np.uint16]]) -> None:
    counts = np.concatenate(strips)
    _write(header.with_suffix(".raw"), counts.transpose(0, 2, 1).astype("<u2").tobytes())
    lines, samples, bands = counts.shape
    text = (
        "ENVI\ndescription = {Simulated by postharvest}\nfile type = ENVI Standard\n"
        f"lines = {lines}\nsamples = {samples}\nbands = {bands}\n"
        f"data type = 12\ninterleave = bil\nbyte order = 0\nceiling = {_FULL_SCALE}\n"
        f"wavelength units = nm\nwavelength = {{{', '.join(f'{nm:.2f}' for nm in WAVELENGTHS)}}}\n"
    )
    _write(header, text.encode("ascii"))


def simulate(folder: Path, seed: int = 0, *, fruit: int = 16, days: int = 3, size: int = 96) -> Path:
    """Simulate 150-band ENVI cubes of kiwifruit, with white and dark references and lesion masks.

    Two fruit in three are inoculated. Their lesions show in the near infrared days before they discolour.

    Parameters
    ----------
    folder
        Where to write fruit.csv and the files that it lists.
    seed
        The same seed gives the same fruit.
    fruit
        How many fruit.
    days
        Scans of each fruit, two days apart.
    size
        Rows and columns of a cube. The paper's camera has 800.
    """
    if fruit < 1 or days < 1 or not 16 <= size <= 2000:
        raise InputError("--fruit and --days must be 1 or more, and --size from 16 to 2000.")
    noise = np.random.default_rng([seed, 0])
    for name, level in (("white", 1), ("dark", 0)):
        tile = np.full((_REFERENCE_LINES, size, len(WAVELENGTHS)), level, np.float32)
        _write_cube(folder / "references" / f"{name}.hdr", [_counts(tile, noise)])
    _write(
        folder / "masks" / "classes.txt", "".join(f"{n}={name}\n" for n, name in enumerate(CLASSES)).encode()
    )
    onsets = noise.uniform(-0.5, 2, fruit)
    rows = []
    for number in track(range(fruit), "Simulating fruit"):
        for day in range(1, 2 * days, 2):
            age = day - onsets[number] if number % 3 else 0.0
            scan = draw_scan([seed, number + 1], size, day, age)
            name = f"s{seed}f{number + 1:02}"
            cube, mask = f"cubes/{name}_day{day}.hdr", f"masks/{name}_day{day}.png"
            strips = [slice(top, top + _STRIP_ROWS) for top in range(0, size, _STRIP_ROWS)]
            _write_cube(folder / cube, [_counts(scan.reflectance(strip), noise) for strip in strips])
            picture, png = Image.fromarray(scan.mask), io.BytesIO()
            picture.putpalette([0, 0, 0, 90, 150, 70, 220, 50, 40])
            picture.save(png, "PNG")
            _write(folder / mask, png.getvalue())
            rows.append(
                {"fruit": name, "day": day, "cube": cube, "mask": mask, "state": CLASSES[scan.mask.max()]}
            )
    table = pd.DataFrame(rows).assign(
        white="references/white.hdr", dark="references/dark.hdr", simulated="yes"
    )
    write_table(table, folder / "fruit.csv")
    return folder / "fruit.csv"
