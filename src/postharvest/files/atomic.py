"""Write a file so that a failed run leaves the earlier one intact."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from postharvest.errors import InputError


def cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write {path}: {error.strerror or error}. "
        "Close it if another program has it open, or choose another name."
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path with the same suffix; it takes the place of `path` once the block succeeds."""
    draft = path.with_name(f".{path.stem[:40]}-{secrets.token_hex(4)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()
