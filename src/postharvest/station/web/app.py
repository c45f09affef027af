"""Put the routes behind the guard, and turn refusals into answers."""

import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect

from postharvest import __version__
from postharvest.errors import InputError
from postharvest.language import tr
from postharvest.station.barn import ConflictError
from postharvest.station.station import Station
from postharvest.station.storage.store import StorageError
from postharvest.station.web import api, pages
from postharvest.station.web.context import Visit
from postharvest.station.web.guard import Guard

STALLED_SECONDS = 30.0
# Windows takes these from its registry, where a script may be "text/plain", which no browser would run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def _first_problem(error: RequestValidationError) -> str:
    problem = error.errors()[0]
    if problem["type"] == "json_invalid" or isinstance(problem.get("input"), bytes):
        return "The body must be JSON, sent with the header Content-Type: application/json."
    place = ".".join(map(str, problem["loc"][1:])) or "body"
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}."


def _answering(
    status: int | None, text: Callable[[Any], str]
) -> Callable[[Request, Any], Awaitable[Response]]:
    async def answer(request: Request, error: Any) -> Response:
        code, detail = status or error.status_code, text(error).encode(errors="replace").decode()
        if request.scope["path"].startswith(("/api/", "/static/")):
            return JSONResponse({"detail": detail}, code, {"Retry-After": "5"} if code == 503 else None)
        visit = Visit(request, request.app.state.station, request.state.holder, request.state.unit)
        return pages.render(visit, "problem.html", status=code, detail=detail)

    return answer


def build_app(station: Station) -> FastAPI:
    # The interactive documentation pages load scripts from the internet, so they are left out.
    app = FastAPI(title="postharvest station", version=__version__, docs_url=None, redoc_url=None)
    app.state.station = station
    app.include_router(api.router, dependencies=[api.BEARER])
    app.include_router(pages.router, include_in_schema=False)
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))

    @app.get("/healthz")
    async def health() -> JSONResponse:
        """200 while readings are stored and alarms are checked; else 503."""
        stalled = (station.clock.now() - station.looked_at) / station.clock.speed > STALLED_SECONDS
        status = "cannot store" if station.store.failure else "stalled" if stalled else "ok"
        return JSONResponse({"status": status}, 200 if status == "ok" else 503)

    def not_stored(error: StorageError) -> str:
        return tr("The station's storage failed ({cause}). Try again later.", cause=error)

    app.add_exception_handler(HTTPException, _answering(None, lambda error: str(error.detail)))
    app.add_exception_handler(RequestValidationError, _answering(422, _first_problem))
    app.add_exception_handler(InputError, _answering(422, str))
    app.add_exception_handler(ConflictError, _answering(409, str))
    app.add_exception_handler(StorageError, _answering(503, not_stored))
    app.add_exception_handler(ClientDisconnect, _answering(400, lambda _: "The upload broke off."))
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Guard, station=station)
    return app
