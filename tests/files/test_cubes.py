import contextlib

import h5py
import numpy as np
import pytest
import scipy.io
import spectral
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from postharvest.errors import InputError, UnreadableError
from postharvest.files.cubes import one_path_per_cube, read_cube
from postharvest.files.masks import parse_legend, read_mask, value_name
from tests.cube_helpers import FILE_AXES, TYPE_CODES, counting, write_envi

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
NM = [500, 550, 600, 650, 700, 750]


def write_mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")


@seeded
@given(
    st.tuples(*[st.integers(1, 5)] * 3),
    st.sampled_from(sorted(TYPE_CODES)),
    st.sampled_from(sorted(FILE_AXES)),
    st.integers(0, 1),
    st.integers(0, 9),
)
def test_every_envi_layout_agrees_with_the_spectral_library(
    tmp_path_factory, shape, kind, interleave, order, offset
):
    values = counting(*shape, kind)
    header = write_envi(tmp_path_factory.mktemp("envi") / "x.hdr", values, None, interleave, order, offset)
    cube = read_cube(header)
    assert np.array_equal(cube.values, values)
    assert np.array_equal(cube.values, spectral.envi.open(header).open_memmap(interleave="bip"))
    assert np.array_equal(cube.tile(slice(1, None, 2), slice(None, 3)), values[1::2, :3])
    assert isinstance(cube.values, np.memmap)


@pytest.mark.parametrize(
    ("header", "data"), [("x.hdr", "x.raw"), ("x.raw.hdr", "x.raw"), ("x.hdr", "x"), ("果.1.HDR", "果.1.BIL")]
)
def test_either_file_of_either_naming_opens_the_cube(tmp_path, header, data):
    write_envi(tmp_path / header, counting(), data=tmp_path / data)
    for name in (header, data):
        assert np.array_equal(read_cube(tmp_path / name).values, counting())


def test_a_folder_gives_each_cube_once(tmp_path):
    write_envi(tmp_path / "a.hdr", counting())
    write_envi(tmp_path / "b.raw.hdr", counting(), data=tmp_path / "b.raw")
    assert [path.name for path in one_path_per_cube(sorted(tmp_path.iterdir()))] == ["a.hdr", "b.raw.hdr"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_an_untidy_header(tmp_path, encoding):
    header = write_envi(tmp_path / "x.hdr", counting(kind="i2"), interleave="bsq")
    text = """ENVI
; bands = 99 {
Description = {猕猴桃 {nested,
 lines = 77}
 samples = 88 }
SAMPLES=5
Lines   = 4 ; rows
bands = 6
Data Type = 2
INTERLEAVE = BSQ
Reflectance Scale Factor = 100.0
data ignore value = 7
bbl = {1, 0, 1.0,
 1, 1, 0}
Wavelength Units = Micrometers
Wavelength =
{ 0.5, 0.55,
; a comment
 0.6, 0.65, 0.7, 0.75, }
"""
    header.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    cube = read_cube(header)
    np.testing.assert_allclose(cube.values, np.where(counting() == 7, np.nan, counting() / 100), rtol=1e-6)
    assert (cube.wavelengths.tolist(), cube.bad_bands) == (NM, (1, 5))


@pytest.mark.parametrize("actual", [0, 238, 241])
def test_a_data_file_of_the_wrong_length(tmp_path, actual):
    header = write_envi(tmp_path / "x.hdr", counting())
    (tmp_path / "x.raw").write_bytes(bytes(actual))
    with pytest.raises(UnreadableError, match=f"holds {actual} bytes.*describes 240 bytes"):
        read_cube(header)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("data type = 12", "data type = 6", "data type 6 is not supported"),
        ("interleave = bil", "interleave = tiled", "interleave is tiled"),
        ("interleave = bil", "", "interleave is missing"),
        ("byte order = 0", "byte order = 2", "byte order 2"),
        ("lines = 4", "", "no 'lines'"),
        ("lines = 4", "lines = 4\nlines = 2", "given twice"),
        ("ENVI", "ENVI\nfile compression = 1", "'file compression' is not supported"),
        ("ENVI", "ENVI\nmajor frame offsets = {0, 8}", "'major frame offsets' is not supported"),
        ("ENVI", "ENVI\ndata gain values = {2, 2, 2, 2, 2, 2}", "'data gain values' is not supported"),
        ("ENVI", "ENVI\nfile type = ENVI Spectral Library", "not supported"),
        ("ENVI", "ENVI\nwavelength units = Wavenumber", "units 'wavenumber'"),
        ("ENVI", "ENVI\nreflectance scale factor = 0", "scale factor is 0"),
        ("ENVI", "ENVI\nbbl = {1, 0}", "2 entries for 6 bands"),
        ("750}", "750", "never close"),
        ("750}", "750, 800}", "6 bands but 7 wavelengths"),
        ("ENVI", "#?RADIANCE", "no ENVI header"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(tmp_path, old, new, cause):
    header = write_envi(tmp_path / "x.hdr", counting(), NM)
    header.write_text(header.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(UnreadableError, match=cause):
        read_cube(header)


def write_pages(path, values):
    for band in np.moveaxis(values, 2, 0):
        tifffile.imwrite(path, band, append=True)


WRITERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "five.mat": lambda path, values: scipy.io.savemat(path, {"x": values, "note": "hi"}, do_compression=True),
    "seven.mat": lambda path, values: write_mat73(path, x=values),
    "stack.tif": lambda path, values: tifffile.imwrite(path, np.moveaxis(values, 2, 0), byteorder=">"),
    "packed.tiff": lambda path, values: tifffile.imwrite(path, np.moveaxis(values, 2, 0), compression="lzw"),
    "samples.tif": lambda path, values: tifffile.imwrite(path, values, planarconfig="contig", photometric=1),
    "planes.tif": lambda path, values: tifffile.imwrite(
        path, np.moveaxis(values, 2, 0), planarconfig="separate", photometric=1
    ),
    "imagej.tif": lambda path, values: tifffile.imwrite(path, np.moveaxis(values, 2, 0), imagej=True),
    "pages.tif": write_pages,
}


@pytest.mark.parametrize("name", WRITERS)
def test_array_files(tmp_path, name):
    WRITERS[name](tmp_path / name, counting())
    cube = read_cube(tmp_path / name)
    assert np.array_equal(cube.values, counting())
    assert cube.wavelengths is None


@pytest.mark.parametrize("write", [write_mat73, lambda path, **arrays: scipy.io.savemat(path, arrays)])
def test_a_mat_file_gives_its_wavelengths_and_refuses_two_cubes(tmp_path, write):
    write(tmp_path / "x.mat", cube=counting(), Wavelengths=np.array(NM) / 1000)
    assert read_cube(tmp_path / "x.mat").wavelengths.tolist() == NM
    write(tmp_path / "two.mat", scene=counting(), white=counting())
    with pytest.raises(UnreadableError, match=r"exactly one 3-D array.*scene.*white"):
        read_cube(tmp_path / "two.mat")


def test_listed_wavelengths_settle_which_axis_is_the_bands(tmp_path):
    np.save(tmp_path / "first.npy", np.moveaxis(counting(), 2, 0))
    tifffile.imwrite(tmp_path / "last.tif", counting(), photometric=1)
    (tmp_path / "wavelengths.txt").write_text("nm\n" + "\n".join(map(str, NM)), encoding="utf-8")
    for name in ("first.npy", "last.tif"):
        cube = read_cube(tmp_path / name)
        assert np.array_equal(cube.values, counting())
        assert cube.wavelengths.tolist() == NM


@settings(seeded, max_examples=150)
@given(
    st.sampled_from(["x.hdr", "c.npy", "five.mat", "seven.mat", "packed.tiff"]),
    st.floats(0, 1),
    st.binary(max_size=3),
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, name, place, damage):
    path = tmp_path_factory.mktemp("damaged") / name
    WRITERS.get(name, write_envi)(path, counting())
    data = path.read_bytes()
    start = int(place * len(data))
    path.write_bytes(data[:start] + (damage and damage + data[start + len(damage) :]))  # no damage: cut short
    with contextlib.suppress(UnreadableError):
        cube = read_cube(path)
        assert cube.tile().shape == cube.shape


def test_masks_of_every_kind_give_their_values(tmp_path):
    cube, values = (
        read_cube(write_envi(tmp_path / "x.hdr", counting())),
        (counting()[..., 0] % 4).astype("u1"),
    )
    Image.fromarray(values).save(tmp_path / "grey.png")
    Image.fromarray(np.dstack([values] * 3)).save(tmp_path / "rgb.png")
    palette = Image.fromarray(values)
    palette.putpalette(list(range(48)))
    palette.save(tmp_path / "palette.png")
    np.save(tmp_path / "m.npy", values.astype(float))
    scipy.io.savemat(tmp_path / "m.mat", {"gt": values})
    tifffile.imwrite(tmp_path / "m.tif", values)
    write_envi(tmp_path / "m.hdr", values[..., None])
    for name in ("grey.png", "rgb.png", "palette.png", "m.npy", "m.mat", "m.tif", "m.hdr"):
        assert np.array_equal(read_mask(tmp_path / name, cube), values), name
    np.save(tmp_path / "yes.npy", values > 1)
    assert np.array_equal(read_mask(tmp_path / "yes.npy", cube), values > 1)
    Image.new("RGB", (5, 4), "#ff0000").save(tmp_path / "red.png")
    (red,) = np.unique(read_mask(tmp_path / "red.png", cube))
    assert (value_name(red), parse_legend("#FF0000 = soft rot", "")) == ("#ff0000", {red: "soft rot"})


def test_masks_that_do_not_fit_are_refused(tmp_path):
    cube = read_cube(write_envi(tmp_path / "x.hdr", counting()))
    Image.new("L", (4, 5)).save(tmp_path / "turned.png")
    with pytest.raises(UnreadableError, match=r"is 5 x 4 .* is 4 x 5"):
        read_mask(tmp_path / "turned.png", cube)
    np.save(tmp_path / "soft.npy", np.full((4, 5), 0.5))
    with pytest.raises(UnreadableError, match="one whole number"):
        read_mask(tmp_path / "soft.npy", cube)
    with pytest.raises(InputError, match="cannot use 'rot'"):
        parse_legend("1=healthy,rot", "--classes")
