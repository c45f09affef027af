"""Translate the text of reports and station pages. Catalogues are the `locale/<language>/*.po` files."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Literal

Language = Literal["en", "zh"]

_current: ContextVar[Language] = ContextVar("language", default="en")


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    """Make `tr` answer in this language, in this thread or task only."""
    token = _current.set(language)
    try:
        yield
    finally:
        _current.reset(token)


def current_language() -> Language:
    return _current.get()


@cache
def catalogue(language: Language) -> dict[str, str]:
    if language == "en":
        return {}
    from babel.messages.pofile import read_po

    translations: dict[str, str] = {}
    for path in sorted((Path(__file__).parent / "locale" / language).glob("*.po")):
        with path.open("rb") as file:
            translations |= {str(entry.id): str(entry.string) for entry in read_po(file) if entry.id}
    return translations


def tr(template: str, /, **values: object) -> str:
    """Translate an English template, then fill its `{name}` fields."""
    text = catalogue(_current.get()).get(template) or template
    return text.format(**values) if values else text


def phrase(template: str) -> str:
    """Mark a template for the catalogue where it is stored now and given to `tr` later."""
    return template
