"""Find the files that a sheet names, and list the files in a folder."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

SIMULATED_MARK = "SIMULATED.txt"
"""The file that `simulate` leaves in its folder."""
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")


def split_worksheet(path: Path) -> tuple[Path, str | None]:
    """The file, and the worksheet if one is named, as in `book.xlsx#2024`."""
    named = re.fullmatch(r"(.+\.xls[xm]?)#(.*)", path.name, re.IGNORECASE)
    return (path.with_name(named[1]), named[2]) if named and not path.exists() else (path, None)


def natural_key(text: str) -> list[tuple[int, str]]:
    """Sorts leaf2 before leaf10."""
    parts = re.split(r"([0-9]{1,30})", text.casefold())
    return [(int(part), part) if index % 2 else (-1, part) for index, part in enumerate(parts)]


def list_files(folder: Path, suffixes: Collection[str]) -> list[str]:
    """The files under a folder, relative to it and in natural order, without hidden files and thumbnails."""
    found: list[str] = []
    visited = {folder.resolve()}
    for parent, children, names in os.walk(folder, followlinks=True):
        kept = []
        for child in sorted(children):
            real = Path(parent, child).resolve()
            if not child.startswith((".", "__MACOSX", "@eaDir", "$RECYCLE")) and real not in visited:
                visited.add(real)
                kept.append(child)
        children[:] = kept
        prefix = Path(parent).relative_to(folder).as_posix()
        wanted = (name for name in names if name.lower().endswith(tuple(suffixes)) and name[0] != ".")
        found += (name if prefix == "." else f"{prefix}/{name}" for name in wanted)
    return sorted(found, key=natural_key)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class _Listing:
    """One folder's names, read once."""

    def __init__(self, folder: Path) -> None:
        try:
            self.names = {entry.name for entry in os.scandir(folder)}
        except (OSError, ValueError):
            self.names = set()
        self.loose: dict[str, list[str]] | None = None

    def find(self, name: str) -> str:
        """The name on disk, if just one differs only in case or in a suffix that Windows hid."""
        if name in self.names or name in (".", ".."):
            return name
        if self.loose is None:
            self.loose = {}
            for real in self.names:
                stem = real.rpartition(".")[0]
                for key in {_fold(real), _fold(stem)} if stem and "." not in stem else {_fold(real)}:
                    self.loose.setdefault(key, []).append(real)
        matches = self.loose.get(_fold(name), [])
        matches = [real for real in matches if _fold(real) == _fold(name)] or matches
        return matches[0] if len(matches) == 1 else name


class Locator:
    """Turns cells into paths. A file that is not there keeps the path that was typed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parents: dict[str, Path] = {}
        self.listings: dict[Path, _Listing] = {}

    def _child(self, parent: Path, name: str) -> Path:
        if parent not in self.listings:
            self.listings[parent] = _Listing(parent)
        return parent / self.listings[parent].find(name)

    def _descend(self, start: Path, names: Iterable[str]) -> Path:
        for name in names:
            start = start / name if os.path.isdir(start / name) else self._child(start, name)  # noqa: PTH112
        return start

    def _parent(self, text: str) -> Path:
        anchor = PureWindowsPath(text).anchor
        names = [name for name in text[len(anchor) :].split("/") if name]
        if not anchor:
            at_home = names[:1] == ["~"]
            return self._descend(Path.home() if at_home else self.folder, names[at_home:])
        parent = self._descend(Path(text[: len(anchor)]), names)
        # The sheet's folder may have come whole from another computer, with its absolute paths.
        own, folded = _fold(self.folder.resolve().name), [_fold(name) for name in names]
        if not os.path.isdir(parent) and folded.count(own) == 1:  # noqa: PTH112
            moved = self._descend(self.folder, names[folded.index(own) + 1 :])
            return moved if os.path.isdir(moved) else parent  # noqa: PTH112
        return parent

    def find(self, cell: str) -> Path:
        text = cell.strip().strip('"\u202a\u202c\u200b\ufeff').replace("\\", "/").replace("\x00", "")
        if text.startswith("file:///"):
            text = re.sub(r"^file://(/(?=\w:))?", "", unquote(text))
        head, slash, name = text.rpartition("/")
        if head + slash not in self.parents:
            self.parents[head + slash] = self._parent(head + slash)
        return self._child(self.parents[head + slash], name)
