"""Read a TOML file that a person typed."""

import re
import tomllib
from pathlib import Path
from typing import Any

from postharvest.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f" The line is {text.split(chr(10))[int(place[1]) - 1].strip()!r:.80}." if place else ""
        raise InputError(
            f"{path.name} is not valid TOML: {error}.{line} Write key = value with plain spaces and "
            'punctuation, text in straight quotes ("...") and numbers without a unit (0.5).'
        ) from error
