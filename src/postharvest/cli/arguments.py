"""Arguments that several commands share."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from postharvest.errors import InputError
from postharvest.files.atomic import cannot_write
from postharvest.files.folders import split_worksheet

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
OptionalOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Json = Annotated[bool, Parameter(negative=(), help="Print JSON, for programs.")]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a Dask scheduler whose workers do the work.")
]
Given = Annotated[
    list[str] | None,
    Parameter(help="COLUMN=VALUE: the same value for every row, where the input lacks that column."),
]


def expand(inputs: Sequence[Path]) -> list[Path]:
    """Expand wildcards, as Windows shells do not. Brackets are first tried as part of a name."""
    paths: list[Path] = []
    for path in inputs:
        text = os.path.expanduser(path)  # noqa: PTH111 - Path's raises on ~1.jpg
        patterns = [] if path.exists() else [text.replace("[", "[[]"), text]
        paths += map(Path, sorted(next(filter(None, map(glob.glob, patterns)), [text])))
    return paths


def assignments(given: Sequence[str] | None) -> dict[str, str]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise InputError(f"--given takes COLUMN=VALUE, not '{wrong[0]}'.")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in given or ())}


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse, before any long work, an output that is a folder, an input, or locked by another program."""
    for output in (path for path in outputs if path and path.exists()):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Give -o a file name.")
        files = (split_worksheet(path)[0] for path in expand(inputs))
        if any(file.exists() and output.samefile(file) for file in files):
            raise InputError(f"{output} is also an input, and would be overwritten. Give -o another name.")
        try:
            output.open("rb+").close()
        except OSError as error:
            raise cannot_write(output, error) from error


def check_suffix(output: Path | None, suffix: str) -> None:
    if output is not None and output.suffix.lower() != suffix:
        raise InputError(f"-o must end in {suffix}, such as {output.stem or 'out'}{suffix}.")
