"""Fetch frames from a snapshot address, or find new ones in a folder."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import httpx

from postharvest.errors import UnreadableError
from postharvest.files.photos import PHOTO_SUFFIXES

SNAPSHOT_SECONDS = 20.0


async def snapshot(client: httpx.AsyncClient, address: str, most_bytes: int) -> bytes:
    """A name and password in the address are offered as Basic, then as Digest if the camera asks for that."""
    parts = urlsplit(address)
    try:
        async with asyncio.timeout(SNAPSHOT_SECONDS):
            if not parts.username:
                return await _download(client, address, None, most_bytes)
            login = unquote(parts.username), unquote(parts.password or "")
            try:
                return await _download(client, address, httpx.BasicAuth(*login), most_bytes)
            except httpx.HTTPStatusError as error:
                if "digest" not in error.response.headers.get("www-authenticate", "").lower():
                    raise
            return await _download(client, address, httpx.DigestAuth(*login), most_bytes)
    except httpx.HTTPStatusError as error:
        raise UnreadableError(f"The camera answered HTTP {error.response.status_code}.") from error
    except (httpx.HTTPError, TimeoutError) as error:
        raise UnreadableError(f"The camera did not answer ({type(error).__name__}).") from error


async def _download(
    client: httpx.AsyncClient, address: str, login: httpx.Auth | None, most_bytes: int
) -> bytes:
    content = bytearray()
    async with client.stream("GET", address, auth=login) as response:
        response.raise_for_status()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > most_bytes:
                raise UnreadableError("The camera sent over `upload_mb`. Is it sending video?")
    return bytes(content)


class Found(NamedTuple):
    modified: float
    size: int
    path: Path


def _photos_in(folder: Path | str) -> list[tuple[float, int, str]]:
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):  # cameras often make a folder a day
                found += _photos_in(entry.path)
            elif entry.name.lower().endswith(tuple(PHOTO_SUFFIXES)):
                try:
                    status = entry.stat()
                except FileNotFoundError:
                    continue
                found.append((status.st_mtime, status.st_size, entry.path))
    return found


class WatchedFolder:
    """Finds new or rewritten photos once they have stopped growing. It never moves or deletes one."""

    def __init__(self, folder: Path, read_to: float) -> None:
        self._folder, self._read_to = folder, read_to
        self._last_look: set[int] | None = None
        self._taken: set[int] = set()

    def look(self) -> list[Found]:
        """The photos not yet marked as taken, oldest first."""
        photos = sorted(_photos_in(self._folder))
        present = set(map(hash, photos))
        if self._last_look is None:
            # Catch up from the last run; a folder never read before gives only its newest photo.
            old = [photo for photo in photos if photo[0] <= self._read_to] if self._read_to else photos[:-1]
            self._taken = set(map(hash, old))
        settled = (present & (self._last_look or set())) - self._taken
        self._last_look, self._taken = present, self._taken & present
        return [Found(photo[0], photo[1], Path(photo[2])) for photo in photos if hash(photo) in settled]

    def mark_taken(self, photo: Found) -> None:
        self._taken.add(hash((photo.modified, photo.size, str(photo.path))))
