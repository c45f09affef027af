"""Write small cubes in the real formats."""

import numpy as np

TYPE_CODES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
FILE_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}


def write_envi(header, values, wavelengths=None, interleave="bil", order=0, offset=0, extra="", data=None):
    kind = values.dtype.str[1:]
    stored = values.transpose(FILE_AXES[interleave]).astype("<>"[order] + kind)
    (data or header.with_suffix(".raw")).write_bytes(b"\x07" * offset + stored.tobytes())
    lines, samples, bands = values.shape
    text = f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\nheader offset = {offset}\n"
    text += f"data type = {TYPE_CODES[kind]}\ninterleave = {interleave}\nbyte order = {order}\n"
    if wavelengths is not None:
        text += "wavelength = {" + ",\n".join(map(str, wavelengths)) + "}\n"
    header.write_text(text + extra, encoding="utf-8")
    return header


def counting(rows=4, columns=5, bands=6, kind="u2"):
    """A cube in which every value differs, so that no mix-up of axes goes unseen."""
    return np.arange(1, rows * columns * bands + 1).reshape(rows, columns, bands).astype(kind)
