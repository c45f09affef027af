"""Parse arguments, call the API, print. A command's module is loaded only when it runs."""

import io
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from postharvest import __version__
from postharvest.errors import InputError

REFUSED, INTERRUPTED = 2, 130

_COMMANDS = {
    "demo": ("demo:demo", "Simulate leaves, train a model on them and predict."),
    "simulate": ("simulate:app", "Write simulated leaves, frames, fruit or cures."),
    "sheet": ("sheet:sheet", "Draft a sheet from a folder of photos."),
    "check": ("check:check", "Find faults in a sheet and its photos."),
    "features": ("features:features", "Measure colour and texture in photos."),
    "train": ("train:app", "Train a model, and report how good it is."),
    "predict": ("predict:predict", "Read new samples with a model."),
    "evaluate": ("evaluate:evaluate", "Score a model on measured samples."),
    "explain": ("explain:explain", "Show what a model bases its readings on."),
    "compare": ("compare:app", "Compare methods, or rerun a paper's study."),
    "recalibrate": ("recalibrate:recalibrate", "Correct a model from 20-30 new measurements."),
    "info": ("info:info", "Say what a model reads, and how well."),
    "serve": ("serve:serve", "Run the barn station."),
    "station": ("station:app", "Set up, back up and export from a station."),
}


def build_app() -> App:
    app = App(
        name="postharvest",
        help="Read a harvested crop without destroying it.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (name, (home, summary)) in enumerate(_COMMANDS.items()):
        app.command(f"postharvest.cli.{home}", name=name, help=summary, sort_key=place)
    return app


def _parsing_message(error: CycloptsError) -> str:
    from pydantic import ValidationError

    from postharvest.jobs.options import first_problem

    cause = error.__cause__ or error.__context__
    return first_problem(cause) if isinstance(cause, ValidationError) else str(error)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when done, 1 if some rows could not be read, and 2 on a refusal."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Chinese name must not crash a Western console
    log, handler = logging.getLogger("postharvest"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return int(build_app()(arguments, print_error=False, exit_on_error=False) or 0)
    except KeyboardInterrupt:
        print("Stopped. `train` and `compare` resume if you run the same command again.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        sys.stdout = None
        return 0
    except CycloptsError as error:
        message = _parsing_message(error)
    except MemoryError:
        message = "There is not enough free memory. Close other programs, or give fewer rows at a time."
    except (InputError, OSError) as error:
        message = str(error)
    finally:
        log.removeHandler(handler)
    print(f"postharvest: {message}", file=sys.stderr)
    return REFUSED
