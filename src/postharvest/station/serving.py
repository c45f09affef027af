"""Listen, tell the user how to get in, and serve until stopped."""

import asyncio
import contextlib
import io
import ipaddress
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from typing import Any

import segno
import uvicorn

from postharvest.errors import InputError
from postharvest.station.credentials import Holder, holders, issue, sign_in_link
from postharvest.station.settings import Settings
from postharvest.station.station import Station, only_station
from postharvest.station.web.app import build_app

FIRST_OPERATOR = "owner"
_EVERY_ADDRESS = ("0.0.0.0", "::")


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


def address_for_people(settings: Settings, port: int) -> str:
    host = settings.host
    if host in _EVERY_ADDRESS:
        host = socket.gethostname()
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            # Connecting a datagram socket sends nothing. It only picks the interface for a broadcast.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            probe.connect(("255.255.255.255", 9))
            host = probe.getsockname()[0]
    return f"{'https' if settings.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def link_with_qr_code(address: str, key: str) -> str:
    link, code = sign_in_link(address, key), io.StringIO()
    blocks = "utf" in (sys.stdout.encoding or "").lower()
    segno.make(link).terminal(code, compact=blocks, border=2)
    return f"  {link}\n\n{code.getvalue()}"


def _greeting(station: Station, listener: socket.socket, station_file: str | None) -> str:
    host, port = listener.getsockname()[:2]
    address = address_for_people(station.settings, port)
    lines = [f"The station is at {address} with {len(station.barns)} barns. Ctrl-C stops it."]
    with station.store.engine.connect() as connection:
        needs_key = not any(holder.role == "operator" for holder in holders(connection).values())
        taken = {holder.name for holder in holders(connection).values()}
    if needs_key:
        name = next(
            name
            for n in range(len(taken) + 1)
            if (name := f"{FIRST_OPERATOR} {n or ''}".strip()) not in taken
        )
        with station.store.engine.connect() as connection:
            key = issue(connection, Holder(name, "operator"))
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
    except ssl.SSLError as error:
        raise InputError(f"`certificate` and `private_key` are not a matching PEM pair: {error}.") from error
    server = uvicorn.Server(config)
    # uvicorn passes the signal on once it has stopped. These handlers let the station finish writing first.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    async with station.running(), alongside():
        print(_greeting(station, listener, station_file), flush=True)
        await server.serve([listener])


def run(settings: Settings, station_file: str) -> None:
    async def main() -> None:
        await serve_station(Station(settings), listener, station_file)

    with listen(settings) as listener, only_station(settings):
        asyncio.run(main())
