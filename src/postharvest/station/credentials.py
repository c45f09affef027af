"""Who may do what. A credential is a random key, of which only the SHA-256 digest is stored."""

import contextlib
import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, delete, select

from postharvest.errors import InputError
from postharvest.station.storage.database import put
from postharvest.station.storage.store import StorageError, Store
from postharvest.station.storage.tables import credentials

Role = Literal["viewer", "operator", "device"]
REFRESH_SECONDS = 1.0  # how long a key revoked from the command line goes on working


@dataclass(frozen=True)
class Holder:
    name: str
    role: Role
    barn: str | None = None  # a device's key can be tied to one barn


def _digest(key: str) -> str:
    return hashlib.sha256(key.strip().encode(errors="replace")).hexdigest()


def issue(connection: Connection, holder: Holder) -> str:
    """Make a key. This is the only time that it can be seen."""
    if holder.barn and holder.role != "device":
        raise InputError("Only a device's key can be tied to one barn. Leave the barn out.")
    if not holder.name.strip() or not holder.name.isprintable() or len(holder.name) > 80:
        raise InputError("Give the key a name of up to 80 characters, on one line.")
    key = secrets.token_hex(20)
    row = {"digest": _digest(key), "name": holder.name, "role": holder.role, "barn": holder.barn}
    if not put(connection, credentials, row):
        raise InputError(f"There is already a key named {holder.name!r}. Revoke it, or choose another name.")
    connection.commit()
    return key


def revoke(connection: Connection, name: str) -> None:
    if not connection.execute(delete(credentials).where(credentials.c.name == name)).rowcount:
        raise InputError(f"There is no key named {name!r}. `postharvest station keys` lists them.")
    connection.commit()


def holders(connection: Connection) -> dict[str, Holder]:
    rows = connection.execute(select(credentials).order_by(credentials.c.name))
    return {row.digest: Holder(row.name, row.role, row.barn) for row in rows}


class Keyring:
    """Looks keys up. It remembers them, so that people can still see alarms while the database is down."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._holders: dict[str, Holder] = {}
        self._read_at = float("-inf")

    async def refresh(self) -> None:
        self._read_at = time.monotonic()
        with contextlib.suppress(StorageError):
            self._holders = await self._store.read(holders)

    async def holder_of(self, key: str) -> Holder | None:
        if not key:
            return None
        digest = _digest(key)
        if digest not in self._holders or time.monotonic() - self._read_at > REFRESH_SECONDS:
            await self.refresh()
        return self._holders.get(digest)
