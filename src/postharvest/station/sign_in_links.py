"""The address at which people reach the station, and the links that sign them in."""

import contextlib
import io
import socket
import sys

import segno

from postharvest.station.settings import Settings

_EVERY_ADDRESS = ("0.0.0.0", "::")


def sign_in_link(address: str, key: str) -> str:
    return f"{address}/sign-in?key={key}"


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
