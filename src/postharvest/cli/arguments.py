"""Arguments that several commands share."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from postharvest.errors import InputError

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


def expand(inputs: Sequence[Path]) -> Path | list[Path]:
    """One sheet, folder or file, or several files. Wildcards are expanded here, as Windows shells do not."""
    paths = []
    for path in inputs:
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207 - the pattern may be absolute
        paths += [Path(match) for match in matches] or [path]
    return paths[0] if len(paths) == 1 else paths


def assignments(given: Sequence[str] | None) -> dict[str, str]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise InputError(f"--given takes COLUMN=VALUE, not '{wrong[0]}'.")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in given or ())}


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse, before any long work, an output that is a folder or would replace an input."""
    for output in outputs:
        if output is not None and output.is_dir():
            raise InputError(f"{output} is a folder. Give -o a file name.")
        if (
            output is not None
            and output.exists()
            and any(path.exists() and output.samefile(path) for path in inputs)
        ):
            raise InputError(f"{output} is also an input, and would be overwritten. Give -o another name.")


def check_suffix(output: Path | None, suffix: str) -> None:
    if output is not None and output.suffix.lower() != suffix:
        raise InputError(f"-o must end in {suffix}, such as {output.stem or 'out'}{suffix}.")
