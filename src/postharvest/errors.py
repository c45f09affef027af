"""The errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A refusal. The message names the file, row or option, and the fix."""


class UnreadableError(InputError):
    """One photo or cube cannot be read. In a batch this costs one flagged row, not the run."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing optional library into a refusal that names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("postharvest"):
            raise
        raise InputError(
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f'In the postharvest folder, run: pip install ".[{extra}]"'
        ) from error
