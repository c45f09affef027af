"""Uploads that are too large, or expand hugely, against a station in a process whose memory is capped."""

import io
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image

from benchmarks.station_rig import StationProcess, frame
from postharvest.station.barn import new_id

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits another process's memory")
ROOM = 200_000_000  # beyond what the station holds once it has read a frame
MB = bytes(1_000_000)


def blank_png(side, padding=0):
    """Whole and valid, and made a row at a time."""
    packer, row = zlib.compressobj(1), bytes(1 + 4 * side)
    rows = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"paDd" + bytes(padding), b"IDAT" + rows, b"IEND")
    )


def progressive_jpeg(side, padding):
    """A small one whose header claims that size."""
    content = io.BytesIO()
    Image.new("RGB", (64, 64)).save(content, "JPEG", progressive=True)
    size = b"\x08" + struct.pack(">HH", side, side)
    return content.getvalue().replace(b"\x08\x00\x40\x00\x40", size) + bytes(padding)


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    with StationProcess(tmp_path_factory.mktemp("capped"), "reserve_mb = 0\n[[barn]]\nid = 'a'") as started:
        started.start()
        started.http.post("/api/barns/a/frames", content=frame()).raise_for_status()
        process = psutil.Process(started.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + ROOM,) * 2)
        yield started


@pytest.fixture(autouse=True)
def goes_on(station):
    yield
    assert station.post("barns/a/readings", id=new_id(), values={"weight": 1}).json()[0]["stored"]
    sent = station.http.post("/api/barns/a/frames", content=frame() + new_id().encode())
    assert (sent.json()["stored"], station.http.get("/healthz").status_code) == (True, 200)


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(("path", "limit"), [("barns/a/frames", 25), ("leaf", 150), ("barns/a/readings", 1)])
def test_an_upload_larger_than_the_memory_is_refused(station, path, limit, stated):
    part = b'--x\r\nContent-Disposition: form-data; name="front"; filename="a.jpg"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x" if path == "leaf" else "application/json"}
    headers |= {"Content-Length": str(len(part) + 250 * len(MB))} if stated else {}
    answer = station.http.post(f"/api/{path}", content=iter([part, *[MB] * 250]), headers=headers)
    assert (answer.status_code, answer.json()["detail"]) == (
        413,
        f"The upload is over the limit of {limit} MB.",
    )


@pytest.mark.parametrize(
    ("make", "side", "padding", "said"),
    [
        (blank_png, 7000, 0, "has 49 megapixels"),
        (progressive_jpeg, 16000, 2_000_000, "has 256 megapixels"),
        (progressive_jpeg, 16000, 0, "would expand to 256 megapixels"),
        (progressive_jpeg, 65000, 0, "over the limit of 260 megapixels"),
    ],
)
def test_a_small_photo_that_expands_hugely_is_refused(station, make, side, padding, said):
    photo = make(side, padding)
    as_frame = station.http.post("/api/barns/a/frames", content=photo)
    assert (as_frame.status_code, said in as_frame.json()["detail"]) == (422, True), as_frame.text
    as_leaf = station.http.post("/api/leaf", files={"front": photo}).json()
    assert (as_leaf["retake"], said in as_leaf["notes"][0]) == ("unreadable", True), as_leaf


def test_deeply_nested_json_is_refused(station):
    headers = {"Content-Type": "application/json"}
    assert (
        station.http.post("/api/barns/a/readings", content="[" * 900_000, headers=headers).status_code == 400
    )


def test_large_leaf_photos_sent_at_once_take_turns(station):
    dark = frame(light=0.04) + 60 * MB

    def send(_):
        return station.http.post("/api/leaf", files={"front": dark}).json()["text"]

    with ThreadPoolExecutor(4) as phones:
        assert set(phones.map(send, range(4))) == {"retake: too dark"}
