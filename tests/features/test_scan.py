import numpy as np
import pytest

from postharvest.errors import UnreadableError
from postharvest.features.bands import OtherBandsError, camera_bands, match_bands
from postharvest.features.scan import Scan
from postharvest.features.spectra import find_backdrop
from postharvest.files import cube as cube_module
from postharvest.files.cubes import read_cube
from postharvest.jobs.cubes.opening import CubeFiles
from postharvest.simulation.fruit import draw_scan
from tests.cube_helpers import counting, write_envi

MODEL = camera_bands(21, np.linspace(500, 700, 21))


def sloping(folder, wavelengths, extra=""):
    """A cube whose value at each band is that band's wavelength."""
    values = np.tile(np.float32(wavelengths), (2, 2, 1))
    return read_cube(write_envi(folder / "x.hdr", values, wavelengths, extra=extra))


def test_reflectance_from_references_of_other_lengths_and_types(tmp_path):
    random = np.random.default_rng(0)
    white, dark = (
        random.uniform(900, 1000, (7, 5, 6)).astype("f4"),
        random.integers(9, size=(2, 5, 6)).astype("u1"),
    )
    files = [write_envi(tmp_path / f"{n}.hdr", values) for n, values in enumerate((counting(), white, dark))]
    expected = (counting() - dark.mean(axis=0)) / (white.mean(axis=0) - dark.mean(axis=0))
    scan = Scan(*CubeFiles(*files).open())
    np.testing.assert_allclose(scan.rows(0, 4), expected, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(scan.rows(0, 4, 2), expected[::2, ::2], rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(
        scan.pixels(np.array([3, -1]), np.array([5, 2])), expected[[3, 1], [3, 2]], rtol=1e-4
    )
    with pytest.raises(UnreadableError, match="swapped"):
        Scan(*CubeFiles(files[0], files[2], files[1]).open())


def test_a_reference_of_another_width_gives_both_shapes(tmp_path):
    files = CubeFiles(
        write_envi(tmp_path / "x.hdr", counting()), write_envi(tmp_path / "w.hdr", counting(2, 9))
    )
    with pytest.raises(UnreadableError, match=r"2 rows x 9 columns x 6 bands.*4 rows x 5 columns x 6 bands"):
        files.open()


def test_other_bands_in_any_order_are_interpolated(tmp_path):
    cube = sloping(tmp_path, np.random.default_rng(0).permutation(np.arange(480, 720, 7.0)))
    np.testing.assert_allclose(
        Scan(cube, bands=match_bands(cube, MODEL)).rows(0, 1)[0, 0], MODEL.axis(), atol=1e-3
    )


def test_a_bad_band_is_bridged_by_its_neighbours(tmp_path):
    cube = sloping(tmp_path, MODEL.axis(), "bbl = {1,1,1,0" + ",1" * 17 + "}")
    bands = match_bands(cube, MODEL)
    assert (bands.below[3], bands.above[3], bands.share[3]) == (2, 4, 0.5)


@pytest.mark.parametrize(
    "wavelengths", [np.arange(520, 800, 5.0), np.arange(400, 690, 5.0), [490, 500, 690, 710]]
)
def test_a_range_that_is_not_covered_is_refused(tmp_path, wavelengths):
    with pytest.raises(OtherBandsError, match="not covered"):
        match_bands(sloping(tmp_path, wavelengths), MODEL)


def test_a_few_missing_values_are_filled_and_many_void_the_pixel(tmp_path):
    values = counting(kind="f4")
    values[0, 0, 2], values[0, 1, :4] = np.nan, np.inf
    spectra = Scan(read_cube(write_envi(tmp_path / "x.hdr", values))).rows(0, 1)[0]
    assert spectra[:2].tolist() == [[1, 2, 3, 4, 5, 6], [0] * 6]


def test_resizing_averages_and_strips_cover_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(cube_module, "STRIP_VALUES", 100)
    values = counting(8, 12, 3)
    scan = Scan(read_cube(write_envi(tmp_path / "x.hdr", values)))
    np.testing.assert_allclose(scan.resized(4), values.reshape(4, 2, 4, 3, 3).mean(axis=(1, 3)))
    assert np.array_equal(scan.resized(24), values.repeat(3, axis=0).repeat(2, axis=1))
    assert np.array_equal(
        np.concatenate([scan.rows(*span, 3) for span in scan.cube.strips(3)]), values[::3, ::3]
    )
    assert np.array_equal(scan.overview(), values)


@pytest.mark.parametrize("level", [0.03, 0.9])
def test_a_dark_or_bright_backdrop_is_found_but_none_is_invented(level):
    scan = draw_scan(0, 48, 1, 0)
    spectra = np.where(scan.mask[..., None] > 0, scan.reflectance(), np.float32(level))
    spectra += np.random.default_rng(0).normal(0, 0.005, spectra.shape)
    assert np.mean(find_backdrop(spectra) == (scan.mask == 0)) > 0.97
    assert find_backdrop(np.random.default_rng(0).uniform(0.4, 0.5, (48, 48, 20)).astype("f4")) is None
