"""`postharvest simulate`"""

import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from cyclopts import App

from postharvest.cli.arguments import Output
from postharvest.errors import InputError
from postharvest.files.folders import SIMULATED_MARK

_KINDS = {
    "leaves": "Both sides of cigar leaves as they dry, for the moisture job.",
    "frames": "Barn time-lapses through the ten stages, for the stage job.",
    "fruit": "Hyperspectral cubes with lesions, for the rot job.",
    "cures": "Sensor logs and a curer's adjustments, for the schedule job.",
}

app = App(name="simulate")
for _place, (_kind, _summary) in enumerate(_KINDS.items()):
    app.command(f"{__name__}:{_kind}", name=_kind, help=_summary, sort_key=_place)


def claim_folder(folder: Path) -> None:
    """Simulated files have ordinary names, so they are written only where no real data can be replaced."""
    if (
        folder.exists()
        and not (folder / SIMULATED_MARK).exists()
        and (folder.is_file() or any(folder.iterdir()))
    ):
        raise InputError(f"{folder} already holds other files. Give -o a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SIMULATED_MARK).write_text(
        "postharvest simulated the data in this folder, and may replace it.\n", encoding="utf-8"
    )


def __getattr__(kind: str) -> Callable[..., None]:
    """A simulator as a command: its folder becomes -o, and its other parameters become options."""
    if kind not in _KINDS:
        raise AttributeError(kind)
    simulate = import_module(f"postharvest.simulation.{kind}").simulate

    def command(*, output: Path, **sizes: Any) -> None:
        for name, value in sizes.items():
            if (
                isinstance(value, int | float)
                and not isinstance(value, bool)
                and not (value > 0 or (name, value) == ("seed", 0))
            ):
                raise InputError(f"--{name.replace('_', '-')} must be above 0.")
        claim_folder(output)
        print(f"Simulated {kind}: {simulate(output, **sizes)}")

    folder, *others = inspect.signature(simulate, eval_str=True).parameters.values()
    parameters = [
        item.replace(kind=item.KEYWORD_ONLY)
        for item in (folder.replace(name="output", annotation=Output), *others)
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = simulate.__doc__
    return command
