import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from postharvest.files.npy import load_npy, map_npy


def test_threads_never_parse_two_headers_at_once(tmp_path, monkeypatch):
    np.save(path := tmp_path / "a.npy", np.arange(3))
    inside, counts = [], []

    def slowly(read):
        def noting(*given):
            inside.append(1)
            time.sleep(0.005)
            counts.append(len(inside))
            inside.pop()
            return read(*given)

        return noting

    monkeypatch.setattr(np, "load", slowly(np.load))
    monkeypatch.setattr(np.lib.format, "open_memmap", slowly(np.lib.format.open_memmap))
    reads = [lambda: load_npy(io.BytesIO(path.read_bytes())), lambda: map_npy(path)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda read: read().tolist(), reads)) == [[0, 1, 2]] * 8
    assert counts == [1] * 8
