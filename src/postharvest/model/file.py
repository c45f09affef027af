"""The model file: a zip of `manifest.json`, `graphs/*.onnx` and `arrays/*.npy`. Nothing in it is code."""

import io
import json
import threading
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from postharvest.errors import InputError
from postharvest.files.atomic import replacing
from postharvest.model.arrays import Array
from postharvest.model.manifest import FORMAT, Manifest
from postharvest.model.runtime import Session, names_other_files
from postharvest.parallel import inside_task

LARGEST_BYTES = 4 * 2**30
_LARGEST_MANIFEST, _MOST_MANIFEST_VALUES = 32 * 2**20, 2_000_000
_LOADED_ONCE_BYTES = 256 * 2**20
# Real models unpack to a few times their size; beyond this allowance, a file is built to exhaust memory.
_FREE_BYTES, _MOST_EXPANSION = 128 * 2**20, 20
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError,
    OverflowError, SyntaxError, TokenError, OSError,
)  # fmt: skip


class _Parts(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise InputError(f"The model file is damaged: it lacks '{name}'. Copy it again.")


@dataclass(eq=False)
class ModelFile:
    manifest: Manifest
    graphs: dict[str, bytes] = field(default_factory=dict, repr=False)
    arrays: dict[str, Array] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.graphs, self.arrays = _Parts(self.graphs), _Parts(self.arrays)
        self._sessions: dict[tuple[str, bool], Session] = {}
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Cluster workers load sessions of their own.
        return ModelFile, (self.manifest, self.graphs, self.arrays)

    def session(self, graph: str) -> Session:
        # A graph is loaded once for lone calls and once for parallel ones, unless two copies would be huge.
        key = (graph, inside_task() and len(self.graphs[graph]) < _LOADED_ONCE_BYTES)
        with self._loading:
            if key not in self._sessions:
                self._sessions[key] = Session(self.graphs[graph], single_thread=key[1])
            return self._sessions[key]

    def run(self, graph: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Run one graph on those of the inputs that it names."""
        return self.session(graph).run(inputs)

    def run_chain(self, graphs: Iterable[str], inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Run graphs in order, each on the inputs and on what the earlier ones gave; return all of it."""
        values = dict(inputs)
        for graph in graphs:
            values |= self.run(graph, values)
        return values

    def size(self) -> int:
        """Bytes, unpacked."""
        return sum(map(len, self.graphs.values())) + sum(array.nbytes for array in self.arrays.values())

    def save(self, path: str | Path) -> None:
        if self.size() > LARGEST_BYTES:
            raise InputError(f"Cannot write {path}: a model file holds 4 GB at most. Train a smaller model.")
        with replacing(Path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
            _store(archive, "manifest.json", self.manifest.model_dump_json(indent=1).encode())
            for name, graph in self.graphs.items():
                _store(archive, f"graphs/{name}.onnx", graph)
            for name, array in self.arrays.items():
                buffer = io.BytesIO()
                np.save(buffer, array, allow_pickle=False)
                _store(archive, f"arrays/{name}.npy", buffer.getvalue())


def _store(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    # Trees shrink to a quarter; network weights hardly shrink, and would only load more slowly.
    sample = content[len(content) // 2 :][: 2**18]
    shrinks = len(zlib.compress(sample, 1)) < 0.7 * len(sample)
    archive.writestr(name, content, zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED)


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unknown compression")
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # bounded, whatever the packed stream really holds


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> Manifest:
    entry = archive.getinfo("manifest.json")
    text = _member(archive, entry) if entry.file_size <= _LARGEST_MANIFEST else None
    if text is None or sum(map(text.count, (b",", b"[", b"{"))) > _MOST_MANIFEST_VALUES:
        raise InputError(f"{path} has a larger manifest than a model file may.")
    content = json.loads(text)
    if content["format"] > FORMAT:
        raise InputError(
            f"{path} has model format {content['format']}, and this postharvest reads up to {FORMAT}. "
            "Install a newer postharvest."
        )
    return Manifest.model_validate(content)


def read_model_file(source: str | Path) -> ModelFile:
    path = Path(source)
    if not path.is_file():
        raise InputError(
            f"There is no model file {path}. Check the name, or make one with `postharvest train`."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            if unpacked > min(LARGEST_BYTES, _FREE_BYTES + _MOST_EXPANSION * path.stat().st_size):
                raise InputError(f"{path} would unpack to {unpacked:,} bytes, more than a model file may.")
            file = ModelFile(_read_manifest(archive, path))
            for entry in archive.infolist():
                folder, _, name = entry.filename.partition("/")
                if folder == "graphs" and name:
                    file.graphs[name.removesuffix(".onnx")] = _member(archive, entry)
                elif folder == "arrays" and name:
                    content = io.BytesIO(_member(archive, entry))
                    file.arrays[name.removesuffix(".npy")] = np.lib.format.read_array(content)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in the free memory, or is damaged.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a postharvest model. Copy it again.") from error
    if any(map(names_other_files, file.graphs.values())):
        raise InputError(f"{path} refers to other files (ONNX external data), so it is not opened.")
    return file
