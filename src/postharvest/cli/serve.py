"""`postharvest serve`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from postharvest.errors import InputError, needs_extra


def serve(
    station: Path | None = None,
    /,
    *,
    demo: Annotated[bool, Parameter(negative=())] = False,
    host: str | None = None,
    port: int | None = None,
    speed: float | None = None,
    model: list[Path] | None = None,
) -> None:
    """Run the barn station: monitoring, advice and alarms on a phone.

    Parameters
    ----------
    station
        The station file. `postharvest station init FOLDER` writes an example.
    demo
        Run simulated barns instead. It needs no file and no model, and keeps nothing.
    host
        The address to listen on; 0.0.0.0 lets phones on the network in. By default, this machine only.
    port
        The port to listen on; by default the station file's, or 8765.
    speed
        How many times faster than real time the demo runs; by default 360, an hour in ten seconds.
    model
        A moisture, stage or schedule model for the demo to use.
    """
    if demo == (station is not None):
        raise InputError("Give either a station file or --demo, as in: postharvest serve --demo")
    if station and (speed is not None or model):
        raise InputError(
            "--speed and --model are for the demo. A station file names its models under [models]."
        )
    if speed is not None and not 1 <= speed <= 1800:
        raise InputError("--speed must be from 1 to 1800.")
    if port is not None and not 0 <= port <= 65535:
        raise InputError("--port must be from 0 to 65535.")
    if host == "":
        raise InputError("--host is empty. Give an address, or 0.0.0.0 for all of this machine's.")
    options: dict[str, Any] = {
        key: value for key, value in (("host", host), ("port", port)) if value is not None
    }
    with needs_extra("barn"):
        from postharvest.station.serving import run
        from postharvest.station.settings import read_settings
    if station:
        run(read_settings(station).model_copy(update=options), str(station))
        return
    from postharvest.model.file import read_model_file
    from postharvest.station.demo import run_demo

    options["models"] = {read_model_file(path).manifest.job: path.absolute() for path in model or ()}
    run_demo(options, speed or 360)
