"""Files past the limits, most of them small ones that would unpack to gigabytes."""

import io
import json
import struct
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import tifffile
import xlsxwriter
import xlwt
from PIL import Image

from tests.cube_helpers import counting, write_envi

RELEASED = Path(__file__).parent / "released" / "format-1"
MEGABYTE = 2**20


def deflated(start, filler, megabytes):
    """A raw deflate stream of `start` and then `filler` over and over. One packed megabyte is repeated."""
    packer = zlib.compressobj(wbits=-15)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(filler * (MEGABYTE // len(filler))) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + block * megabytes + packer.flush()


def with_member(source, path, name, start, filler=b" ", megabytes=0, understated=False):
    """A copy of a zip with one member replaced. If `understated`, its index tells only of `start`."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for other in set(old.namelist()) - {name}:
            new.writestr(other, old.read(other))
        new.writestr(name, deflated(start, filler, megabytes))
        entry = new.getinfo(name)
        entry.compress_type, entry.file_size, entry.CRC = zipfile.ZIP_DEFLATED, len(start), zlib.crc32(start)
        if not understated:
            block = filler * (MEGABYTE // len(filler))
            entry.file_size += megabytes * len(block)
            for _ in range(megabytes if megabytes < 500 else 0):  # past that, nothing may read to the end
                entry.CRC = zlib.crc32(block, entry.CRC)
        new.fp.seek(entry.header_offset)
        new.fp.write(entry.FileHeader(zip64=False))


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def png(path, side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    pixels = b"\x78\x9c" + deflated(b"", b"\0", min(4 * side**2 // MEGABYTE + 1, 2000))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b""))


def jpeg(path, side):
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), "JPEG", progressive=True)
    path.write_bytes(file.getvalue().replace(b"\x08\0\x10\0\x10", struct.pack(">BHH", 8, side, side)))


def phone_photo(path, colour):
    """16,320 x 12,240 in one colour: one packed strip of 16 rows, repeated between restart markers."""
    Image.new("RGB", (16_320, 16), colour).save(file := io.BytesIO(), "JPEG", restart_marker_rows=1)
    data = file.getvalue().replace(struct.pack(">BHH", 8, 16, 16_320), struct.pack(">BHH", 8, 12_240, 16_320))
    scan = data.index(b"\xff\xda") + 14
    strips = (bytes([0xFF, 0xD0 + strip % 8]) + data[scan:-2] for strip in range(12_240 // 16 - 1))
    path.write_bytes(data[:-2] + b"".join(strips) + data[-2:])


def tiff(path, values, tags, side, **options):
    tifffile.imwrite(path, values, metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+b") as file:
        for page in file.pages:
            for tag in tags:
                page.tags[tag].overwrite(side)


def photos(folder):
    png(folder / "past.png", 20_000)
    png(folder / "dense.png", 16_000)
    jpeg(folder / "past.jpg", 65_000)
    jpeg(folder / "dense.jpg", 16_000)
    grey, sides = np.zeros((32, 32), np.uint8), ("ImageWidth", "ImageLength", "RowsPerStrip")
    tiff(folder / "past.tif", grey, sides, 60_000, compression="zlib")
    tiff(folder / "tiles.tif", grey, ("TileWidth", "TileLength"), 46_000, compression="zlib", tile=(16, 16))
    Image.new("RGB", (1, 1)).save(folder / "past.bmp")
    data = (folder / "past.bmp").read_bytes()
    (folder / "past.bmp").write_bytes(data[:18] + struct.pack("<ii", 50_000, 50_000) + data[26:])
    limit = "limit of 260 megapixels"
    return dict.fromkeys(
        ["past.png", "past.jpg", "past.tif", "past.bmp", "tiles.tif"], limit
    ) | dict.fromkeys(["dense.png", "dense.jpg"], "would expand to 256 megapixels")


def mat5(path, shape, megabytes):
    """One packed array of bytes that states this shape, and holds this much."""
    size = megabytes * MEGABYTE
    head = struct.pack("<IIIIII3iIHH4sII", 6, 8, 9, 0, 5, 12, *shape, 0, 1, 1, b"x", 2, size)
    packed = b"\x78\x9c" + deflated(struct.pack("<II", 14, len(head) + size) + head, b"\0", megabytes)
    scipy.io.savemat(path, {})
    path.write_bytes(path.read_bytes() + struct.pack("<II", 15, len(packed)) + packed)


def cubes(folder):
    for name, shape, chunks in (
        ("seven.mat", (150, 9000, 9000), True),
        ("chunks.mat", (6, 5, 4), (1000, 1000, 1000)),
    ):
        with h5py.File(folder / name, "w") as file:
            file.create_dataset("x", shape, "u2", maxshape=[None] * 3, chunks=chunks, compression="gzip")
    mat5(folder / "five.mat", (1024, 1024, 1900), 1900)
    mat5(folder / "understated.mat", (4, 5, 6), 1900)
    pages, sides = np.zeros((6, 32, 32), np.uint16), ("ImageWidth", "ImageLength", "RowsPerStrip")
    tiff(folder / "packed.tif", pages, sides, 20_000, compression="zlib")
    tiff(folder / "tiled.tif", pages, ("TileWidth", "TileLength"), 32_000, compression="zlib", tile=(16, 16))
    with (folder / "stated.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (90_000, 90_000, 200)}
        np.lib.format.write_array_header_1_0(file, header)
    header = write_envi(folder / "stated.hdr", counting())
    header.write_bytes(header.read_bytes().replace(b"lines = 4", b"lines = 4000000000"))
    sparse(folder / "long.hdr", 3000 * MEGABYTE)
    packed = ["seven.mat", "chunks.mat", "five.mat", "understated.mat", "packed.tif", "tiled.tif"]
    return dict.fromkeys(packed, "would unpack") | {
        "stated.npy": "cut short",
        "stated.hdr": "describes 240000000000 bytes",
        "long.hdr": "too long",
    }


def sheets(folder):
    sparse(folder / "long.csv", 3000 * MEGABYTE)
    (folder / "rows.csv").write_bytes(b"a\n" * 20_000_000)
    (folder / "cells.csv").write_bytes((b"10," * 40 + b"\n") * 500_000)
    (folder / "columns.csv").write_bytes(b"ab," * 9_000_000 + b"\n" * 1000)
    with xlsxwriter.Workbook(book := io.BytesIO()) as writer:
        writer.add_worksheet().write_column(0, 0, ["name", "leaf"])
    cells, strings = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
    far = b'<worksheet><sheetData><row><c r="A1"><v>1</v></c><c r="XFD999999"><v>1</v></c></row></sheetData>'
    with_member(book, folder / "far.xlsx", cells, far + b"</worksheet>")
    with_member(book, folder / "past.xlsx", cells, b"<worksheet>", megabytes=2000)
    with_member(book, folder / "dense.xlsx", strings, b"<sst><si><t>", b"x", 380)
    for name, part, start in (
        ("strings.xlsx", strings, b"<sst><si><t>"),
        ("cell.xlsx", cells, b'<worksheet><sheetData><row><c r="A1" t="str"><v>'),
    ):
        with_member(book, folder / name, part, start, b"x", 2000, understated=True)
    entity = b'<!DOCTYPE a [<!ENTITY e "' + b"<b/>" * 70 + b'">]><a>'
    with_member(book, folder / "entities.xlsx", "xl/styles.xml", entity, b"&e;", 18)
    old = xlwt.Workbook()
    for tab in range(4):
        sheet = old.add_sheet(str(tab))
        for row in range(10_000):
            sheet.write(row, 255, 1)
    old.save(folder / "tabs.xls")
    return (
        dict.fromkeys(["rows.csv", "cells.csv", "columns.csv", "far.xlsx"], "the limits are 1,000,000 rows")
        | dict.fromkeys(["past.xlsx", "dense.xlsx", "tabs.xls"], "unpacks to more than can be read")
        | dict.fromkeys(["strings.xlsx", "cell.xlsx", "entities.xlsx"], "is damaged")
        | {"long.csv": "over 200 MB"}
    )


def models(folder):
    model = RELEASED / "moisture.phm"
    with_member(model, folder / "past.phm", "arrays/x.npy", b"", megabytes=2000)
    with_member(model, folder / "understated.phm", "arrays/x.npy", b"\x93NUMPY", b"x", 2000, understated=True)
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(stated := io.BytesIO(), header)
    with_member(model, folder / "stated.phm", "arrays/x.npy", stated.getvalue())
    with zipfile.ZipFile(model) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    nested = json.dumps(manifest)[:-1].encode() + b', "scores": {"x": [' + b"[[]]," * 6_000_000 + b"0]}}"
    with_member(model, folder / "nested.phm", "manifest.json", nested)
    column = {"name": "position", "categories": list(map(str, range(50_000))), "usual": [0] * 50_000}
    wide = json.dumps(manifest | {"inputs": [column]}).encode()
    with_member(model, folder / "categories.phm", "manifest.json", wide)
    return dict.fromkeys(["understated.phm", "categories.phm"], "is damaged, or is not") | {
        "past.phm": "would unpack",
        "nested.phm": "larger manifest",
        "stated.phm": "or is damaged",
    }
