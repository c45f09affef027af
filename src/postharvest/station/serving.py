"""Listen, tell the user how to get in, and serve until stopped."""

import asyncio
import contextlib
import gc
import ipaddress
import logging
import signal
import socket
from collections.abc import Callable
from typing import Any

import uvicorn

from postharvest.errors import InputError
from postharvest.station.clock import Clock
from postharvest.station.credentials import Holder, holders, issue
from postharvest.station.settings import Settings
from postharvest.station.sign_in_links import address_for_people, link_with_qr_code
from postharvest.station.station import Station, only_station
from postharvest.station.web.app import build_app

FIRST_OPERATOR = "owner"


def listen(settings: Settings) -> socket.socket:
    """Take the port before anything else starts, so that a refusal leaves nothing half done."""
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {settings.host} port {settings.port}: {error}. "
            "Change `host` or `port`, or use --port."
        ) from error
    # Accepted connections inherit this; without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _first_key(station: Station) -> str | None:
    """A key for the owner, if the station has no operator."""
    with station.store.engine.connect() as connection:
        known = holders(connection).values()
        connection.rollback()  # SQLite cannot turn a read into a write once the station has written
        if any(holder.role == "operator" for holder in known):
            return None
        name = FIRST_OPERATOR
        while any(holder.name == name for holder in known):
            name += "+"
        return issue(connection, Holder(name, "operator"))


def _greeting(station: Station, listener: socket.socket, station_file: str | None) -> str:
    host, port = listener.getsockname()[:2]
    address = address_for_people(station.settings, port)
    lines = [f"The station is at {address} with {len(station.barns)} barns. Ctrl-C stops it."]
    if key := _first_key(station):
        lines += [
            "Sign in with this link, which is shown only once. Keep it private:",
            link_with_qr_code(address, key),
        ]
    else:
        lines.append(f"For a new sign-in link: postharvest station key {station_file} NAME --role operator")
    if ipaddress.ip_address(host).is_loopback:
        in_file = f', or set host = "0.0.0.0" in {station_file}' if station_file else ""
        lines.append(
            f"Only this machine can reach it. To let phones on your network in, add --host 0.0.0.0{in_file}."
        )
    else:
        lines.append("Phones on this network can open that address. Do not expose it to the internet.")
    return "\n".join(lines)


async def serve_station(
    station: Station,
    listener: socket.socket,
    station_file: str | None,
    alongside: Callable[[], contextlib.AbstractAsyncContextManager[Any]] = contextlib.nullcontext,
) -> None:
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # its every timeout; the alarms say it once
    settings = station.settings
    config = uvicorn.Config(
        build_app(station),
        log_level="warning",
        access_log=False,  # a sign-in link holds its key
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=3,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.private_key,
    )
    try:
        config.load()
    except OSError as error:
        raise InputError(
            f"Cannot serve HTTPS: {error}. `certificate` and `private_key` must be a matching PEM pair "
            "that this user can read, with no pass phrase."
        ) from error
    server = uvicorn.Server(config)
    gc.freeze()  # or every full collection walks the libraries' objects, and stalls a page by 100 ms
    # uvicorn passes the signal on once it has stopped. These handlers let the station finish writing first.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    async with station.running(), alongside():
        print(_greeting(station, listener, station_file), flush=True)
        await server.serve([listener])


def run(settings: Settings, station_file: str, clock: Clock | None = None) -> None:
    async def main() -> None:
        await serve_station(Station(settings, clock), listener, station_file)

    with listen(settings) as listener, only_station(settings):
        asyncio.run(main())
