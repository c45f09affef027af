"""Give a command one subcommand per job, each with that job's options."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

from cyclopts import App, Parameter

_JOBS = {
    "moisture": "Moisture, or any other number, from one or two photos.",
    "stage": "Curing or ripening stage, from photos.",
    "rot": "Rot, from hyperspectral cubes.",
    "schedule": "Schedule advice, from a barn's sensor logs.",
}


def app_of_jobs(name: str, module: str) -> App:
    """The subcommands are looked up in `module` when they run, so only one job's options are loaded."""
    app = App(name=name, help_format="markdown")
    for place, (job, summary) in enumerate(_JOBS.items()):
        app.command(f"{module}:{job}", name=job, help=summary, sort_key=place)
    return app


def _shown_default(value: object) -> str | None:
    if value is None or value is False or value in ((), []):
        return None
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def for_job(command: Callable[..., Any], job: str) -> Callable[..., Any]:
    """`command(job, ..., options=)` with the job filled in, and its options spread out as flags."""
    if job not in _JOBS:
        raise AttributeError(job)
    flags = Parameter(name="*", show_default=_shown_default, consume_multiple=False)
    kind = Annotated[import_module(f"postharvest.training.options.{job}").Options, flags]  # type: ignore[valid-type]

    def bound(*arguments: Any, **keywords: Any) -> Any:
        return command(job, *arguments, **keywords)

    parameters = [
        parameter.replace(annotation=kind) if parameter.name == "options" else parameter
        for parameter in list(inspect.signature(command).parameters.values())[1:]
    ]
    bound.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    bound.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    bound.__doc__ = command.__doc__
    return bound
