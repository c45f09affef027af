"""The gate that every request passes before its body is read. What it does not list, it refuses."""

import hashlib
import re
from typing import cast, get_args
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from postharvest.curing.messages import Unit
from postharvest.language import Language, speaking, tr
from postharvest.station.credentials import Holder
from postharvest.station.settings import Settings
from postharvest.station.station import Station

PUBLIC = frozenset({"/sign-in", "/healthz", "/openapi.json", "/static/station.css", "/static/icon.svg"})
SMALL_BODY = 1_000_000
_DEVICE_PATH = re.compile(r"/api/barns/([^/]+)/(readings|frames)")
_FRAME_PATH = re.compile(r"/api/barns/[^/]+/frames")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def cookie_name(settings: Settings) -> str:
    """Browsers share cookies between a host's ports, so two stations on one machine need two names."""
    return f"key-{hashlib.sha256(f'{settings.name} {settings.port}'.encode()).hexdigest()[:8]}"


def _chosen(request: Request, name: str, allowed: tuple[str, ...]) -> str | None:
    choices = (request.query_params.get(name), request.cookies.get(name))
    return next((choice for choice in choices if choice in allowed), None)


def _may(holder: Holder, method: str, path: str) -> bool:
    if holder.role == "device":
        place = _DEVICE_PATH.fullmatch(path)
        return method == "POST" and place is not None and holder.barn in (None, place[1])
    if holder.role == "viewer":
        return (method in ("GET", "HEAD") and path not in ("/keys", "/api/keys")) or path == "/sign-out"
    return True


def _from_another_site(request: Request, *, by_cookie: bool) -> bool:
    """A browser names the page behind each POST. A cookie with no such name is not taken on trust."""
    origin = request.headers.get("origin")
    if origin is None:
        return by_cookie
    try:
        return urlsplit(origin).netloc != request.headers.get("host")
    except ValueError:
        return True


def _most_bytes(settings: Settings, path: str) -> int:
    if path == "/api/leaf":
        return settings.most_leaf_bytes
    return settings.most_frame_bytes if _FRAME_PATH.fullmatch(path) else SMALL_BODY


def _refusal(status: int, text: str) -> Response:
    return JSONResponse({"detail": text}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    def __init__(self, app: ASGIApp, station: Station) -> None:
        self._app, self._station, self._cookie = app, station, cookie_name(station.settings)

    async def _check(self, request: Request) -> Response | None:
        path, method = request.scope["path"], request.method
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        bearer = bearer if scheme.lower() == "bearer" else ""
        holder = await self._station.keyring.holder_of(bearer or request.cookies.get(self._cookie, ""))
        request.state.holder = holder
        if holder is None and path not in PUBLIC:
            if method == "GET" and not path.startswith(("/api/", "/static/")):
                return RedirectResponse("/sign-in", 303)
            return _refusal(401, tr("Sign in first, or send the header Authorization: Bearer KEY."))
        by_cookie = holder is not None and not bearer
        if method not in ("GET", "HEAD") and _from_another_site(request, by_cookie=by_cookie):
            return _refusal(403, tr("This request came from another site."))
        if holder and path not in PUBLIC and not _may(holder, method, path):
            return _refusal(403, tr("This key does not allow that."))
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, settings = Request(scope), self._station.settings
        language = _chosen(request, "language", get_args(Language)) or settings.language
        request.state.unit = _chosen(request, "unit", get_args(Unit)) or settings.unit
        most, received = _most_bytes(settings, scope["path"]), 0

        def too_large() -> str:
            return tr("The upload is over the limit of {size:g} MB.", size=most / 1e6)

        async def capped_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, too_large())
            return message

        async def guarded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault(
                    "Cache-Control", "no-cache" if scope["path"].startswith("/static/") else "no-store"
                )
            await send(message)

        with speaking(cast(Language, language)):
            refusal, length = await self._check(request), request.headers.get("content-length", "")
            if refusal is None and length.isdecimal() and int(length) > most:
                refusal = _refusal(413, too_large())
            await (refusal or self._app)(scope, capped_receive, guarded_send)
