import io
import struct
import sys
import zlib
from datetime import datetime

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from postharvest.errors import UnreadableError
from postharvest.files.photos import decode_photo, photo_time, read_photo, resize

SCENE = np.zeros((64, 96, 3), np.uint8)
SCENE[:32, :48], SCENE[:32, 48:], SCENE[32:] = (200, 40, 40), (40, 160, 60), (30, 60, 190)
pillow_heif.register_heif_opener()


def saved(image, kind, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def assert_close(photo, expected, within=4):
    assert photo.shape == expected.shape and photo.dtype == np.uint8
    assert np.abs(photo.astype(int) - expected).mean() <= within


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF"])
def test_every_format_is_read_by_content_under_a_chinese_name(tmp_path, kind):
    path = tmp_path / "烟叶 正面.JPG"
    path.write_bytes(saved(SCENE, kind, **({"quality": 95} if kind in ("JPEG", "WEBP", "HEIF") else {})))
    assert_close(read_photo(path), SCENE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_come_out_upright(kind, orientation):
    stored = {1: SCENE, 2: SCENE[:, ::-1], 3: SCENE[::-1, ::-1], 4: SCENE[::-1], 5: SCENE.swapaxes(0, 1)}
    stored |= {6: np.rot90(SCENE), 7: SCENE[::-1, ::-1].swapaxes(0, 1), 8: np.rot90(SCENE, -1)}
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = saved(stored[orientation], kind, exif=exif)
    assert_close(read_photo(content), SCENE)
    assert decode_photo(content, longest=24).full_size == (96, 64)
    assert read_photo(content, 24).shape == (16, 24, 3)


DEEP = SCENE.astype(np.uint16) * 257
GREY = np.repeat(SCENE[..., :1], 3, axis=2)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(cv2.imencode(".png", DEEP[..., ::-1])[1].tobytes(), SCENE, id="16-bit PNG"),
        pytest.param(saved(DEEP[..., 0], "PNG"), GREY, id="16-bit grey PNG"),
        pytest.param(tiff(DEEP, photometric="rgb", compression="lzw"), SCENE, id="16-bit TIFF"),
        pytest.param(tiff(DEEP[..., 0], byteorder=">"), GREY, id="big-endian grey TIFF"),
        pytest.param(
            tiff(DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), SCENE, id="planes"
        ),
        pytest.param(tiff(SCENE[..., 0] / np.float32(255)), GREY, id="grey float TIFF"),
        pytest.param(tiff(SCENE[..., 0].astype(np.int32) * 257), GREY, id="grey integer TIFF"),
        pytest.param(saved(SCENE[..., 0], "JPEG"), GREY, id="grey JPEG"),
        pytest.param(saved(SCENE, "JPEG", progressive=True), SCENE, id="progressive"),
        pytest.param(saved(SCENE, "JPEG") + b"video" * 999, SCENE, id="motion photo"),
        pytest.param(saved(SCENE, "JPEG", exif=b"Exif\0\0broken"), SCENE, id="broken EXIF"),
        pytest.param(saved(SCENE, "JPEG", icc_profile=b"broken"), SCENE, id="broken profile"),
        pytest.param(saved(Image.fromarray(SCENE).convert("CMYK"), "JPEG"), SCENE, id="CMYK"),
        pytest.param(saved(Image.fromarray(SCENE).quantize(8), "PNG"), SCENE, id="palette"),
    ],
)
def test_unusual_files_give_the_plain_photo(content, expected):
    assert_close(read_photo(content), expected)
    assert_close(read_photo(content, 24), resize(expected, (24, 16)), within=8)


def test_transparent_parts_become_white_backdrop():
    alpha = np.zeros(SCENE.shape[:2], np.uint8)
    alpha[:32] = 255
    photo = read_photo(saved(np.dstack([SCENE, alpha]), "PNG"))
    assert (photo[:32] == SCENE[:32]).all() and (photo[32:] == 255).all()


def test_an_embedded_profile_is_converted_to_srgb():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    table, rest = profile[:400], profile[400:]
    swapped = table.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ") + rest
    assert_close(read_photo(saved(SCENE, "PNG", icc_profile=swapped)), SCENE[..., ::-1], within=1)
    assert_close(read_photo(saved(SCENE, "PNG", icc_profile=profile)), SCENE, within=1)


def test_a_large_jpeg_is_decoded_reduced():
    content = saved(resize(SCENE, (1920, 1080)), "JPEG")
    assert decode_photo(content, shortest=224).rgb.shape == (270, 480, 3)
    assert read_photo(content, 4000).shape == (1080, 1920, 3)


def test_a_200_megapixel_photo_is_read():
    assert read_photo(saved(Image.new("L", (16320, 12240), 90), "JPEG"), 400).shape == (300, 400, 3)


@pytest.mark.parametrize(("side", "message"), [(12000, "would expand"), (17000, "limit"), (60000, "limit")])
def test_a_small_file_that_would_expand_hugely_is_refused(side, message):
    content = saved(SCENE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    with pytest.raises(UnreadableError, match=message):
        read_photo(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


NOISE = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
FILES = [saved(NOISE, kind) for kind in ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")]


@pytest.mark.parametrize("content", FILES, ids=range(len(FILES)))
def test_a_file_cut_short_is_refused(content):
    with pytest.raises(UnreadableError, match="damaged"):
        read_photo(content[: len(content) * 3 // 4], 32)


@pytest.mark.parametrize("ending", [bytes(900), b"\xff\xd9"], ids=["zeros", "end marker"])
def test_a_jpeg_whose_end_was_replaced_is_refused(ending):
    with pytest.raises(UnreadableError, match="cut short"):
        read_photo(FILES[0][:-900] + ending, 32)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_of_any_colours_that_ends_halfway_is_refused(mode):
    noise = np.random.default_rng(0).integers(0, 100, SCENE.shape, np.uint8)
    content = saved(Image.fromarray(noise).convert(mode), "JPEG")
    assert read_photo(content).shape == SCENE.shape
    with pytest.raises(UnreadableError, match="cut short"):
        read_photo(content[: len(content) // 2] + b"\xff\xd9")


def test_refusals_name_the_file_and_the_cause(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("not a photo")
    (tmp_path / "folder.jpg").mkdir()
    causes = {"empty": "is empty", "text": "is not a", "folder": "cannot be opened", "gone": "does not exist"}
    for name, cause in causes.items():
        with pytest.raises(UnreadableError, match=f"{name}.jpg.*{cause}"):
            read_photo(tmp_path / f"{name}.jpg")


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableError, match=r"\[heic\]"):
        read_photo(FILES[-1])


@settings(derandomize=True, max_examples=250, deadline=None)
@given(st.sampled_from(FILES), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4))
def test_damage_gives_a_photo_or_a_refusal(content, changes):
    damaged = bytearray(content)
    for position, value in changes:
        damaged[position] = value
    try:
        photo = read_photo(bytes(damaged), 32)
    except UnreadableError:
        return
    assert photo.dtype == np.uint8 and photo.shape[2] == 3 and max(photo.shape) <= 32


def test_photo_time_is_when_it_was_taken_not_edited(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = "2025:09:09 09:09:09"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2025:07:01 08:30:00"
    (tmp_path / "a.jpg").write_bytes(saved(SCENE, "JPEG", exif=exif))
    (tmp_path / "b.jpg").write_bytes(saved(SCENE, "JPEG"))
    times = [photo_time(tmp_path / name) for name in ("a.jpg", "b.jpg", "gone.jpg")]
    assert times == [datetime(2025, 7, 1, 8, 30), None, None]
