"""The pages, drawn on the server. One small script refreshes them and sends their forms to the API."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Form, Query, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import Connection

from postharvest.curing.alarms import CHANNEL_NAMES
from postharvest.curing.messages import Unit, from_celsius
from postharvest.curing.screening import MARK_NAMES, TEMPERATURES
from postharvest.language import current_language, phrase, tr
from postharvest.station.alarm_book import THE_STATION, Alarm
from postharvest.station.barn import Barn
from postharvest.station.control import OUTCOME_NAMES
from postharvest.station.cures import MODE_NAMES
from postharvest.station.leaves import PHOTO_FAULTS, in_words
from postharvest.station.storage import queries, tables
from postharvest.station.storage.queries import Record
from postharvest.station.storage.store import StorageError
from postharvest.station.web import api, charts, views
from postharvest.station.web.context import Visit, Visitor
from postharvest.station.web.guard import cookie_name

router = APIRouter()
A_YEAR = 365 * 86400
CURES_A_PAGE = 50
LOG_LINES = 8
PHASE_NAMES = {
    "yellowing": phrase("Yellowing"),
    "colour fixing": phrase("Colour fixing"),
    "stem drying": phrase("Stem drying"),
}
WRITE_STATUS_NAMES = {
    "pending": phrase("not yet read back"),
    "confirmed": phrase("read back"),
    "not_taken": phrase("not taken"),
    "overruled": phrase("the controller holds another value"),
}
_UNITS = {"humidity": "%", "humidity_lower": "%", "weight": " kg", "weight_loss": "%"}
_UNITS |= {"yellow_share": "%", "stem_moisture": "%"}


def _amount(unit: Unit, value: float | None, channel: str = "dry_bulb") -> str:
    if value is None:
        return "–"
    if channel in TEMPERATURES:
        return f"{from_celsius(value, unit):.1f} °{unit}" if abs(value) < 1e5 else f"{value:.3g} °C"
    return f"{round(value):.6g}{_UNITS[channel]}" if channel in _UNITS else f"{value:.4g}"


def _ago(seconds: float) -> str:
    if seconds < 90:
        return tr("{count} s ago", count=max(round(seconds), 0))
    if seconds < 5400:
        return tr("{count} min ago", count=round(seconds / 60))
    if seconds < 2 * 86400:
        return tr("{count} h ago", count=round(seconds / 3600))
    return tr("{count} days ago", count=round(seconds / 86400))


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


_templates = Environment(
    loader=PackageLoader("postharvest.station.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"ago": _ago, "when": _when, "path": partial(quote, safe="")}
_templates.globals |= {
    "tr": tr,
    "in_words": in_words,
    "box": charts,
    "channel_names": CHANNEL_NAMES,
    "mark_names": MARK_NAMES,
    "mode_names": MODE_NAMES,
    "outcome_names": OUTCOME_NAMES,
    "photo_faults": PHOTO_FAULTS,
    "write_status_names": WRITE_STATUS_NAMES,
}


def render(visit: Visit, template: str, status: int = 200, **values: Any) -> Response:
    station, holder = visit.station, visit.holder
    alarms = station.book.all() if holder else []
    shared = {
        "language": current_language(),
        "unit": visit.unit,
        "amount": partial(_amount, visit.unit),
        "holder": holder,
        "operator": holder is not None and holder.role == "operator",
        "station_name": station.settings.name,
        "simulated": station.site.simulated,
        "path": visit.request.scope["path"],
        "unacknowledged": sum(alarm.acknowledged is None for alarm in alarms),
    }
    response = HTMLResponse(_templates.get_template(template).render(shared | values), status)
    for name, chosen in (("language", current_language()), ("unit", visit.unit)):
        if name in visit.request.query_params:
            response.set_cookie(name, chosen, max_age=A_YEAR, httponly=True)
    return response


@router.get("/sign-in")
async def sign_in_page(visit: Visitor, key: str | None = None) -> Response:
    return render(visit, "sign_in.html", refused=False) if key is None else await sign_in(visit, key)


@router.post("/sign-in")
async def sign_in(visit: Visitor, key: Annotated[str, Form()] = "") -> Response:
    key = key.rpartition("key=")[2].strip()  # people paste the whole link
    holder = await visit.station.keyring.holder_of(key)
    if holder is None or holder.role == "device":
        return render(visit, "sign_in.html", status=401, refused=True)
    response, secure = RedirectResponse("/", 303), visit.request.url.scheme == "https"
    response.set_cookie(
        cookie_name(visit.station.settings), key, max_age=A_YEAR, httponly=True, secure=secure
    )
    return response


@router.post("/sign-out")
async def sign_out(visit: Visitor) -> Response:
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(visit.station.settings))
    return response


def _status(barn: Barn) -> str:
    if (cure := barn.state.cure) is None:
        return tr("Running, with no cure started") if barn.state.running else tr("Idle")
    if barn.has_table and not cure.preset:
        return tr("Waiting for the controller to start")
    phase = (
        barn.period.name if barn.period else PHASE_NAMES[barn.settings.schedule.stages[cure.stage - 1].phase]
    )
    return f"{tr('Stage {stage} of {count}', stage=cure.stage, count=barn.stage_count)} · {tr(phase)}"


def _card(visit: Visit, barn: Barn) -> tuple[object, ...]:
    """A barn on the overview, as plain text: with 500 barns, a full view of each would take too long."""
    alarms, offer, now = visit.station.book.of(barn.id), barn.offer, barn.now()
    edge, news = "fine" if barn.in_use else "", ""
    if alarms:
        edge, news = alarms[0].level, " · ".join(dict.fromkeys(tr(alarm.title) for alarm in alarms))
    elif offer and offer.open:
        edge, news = "decide", " ".join(action.text(visit.unit) for action in offer.actions)
    values, ages = [], []
    for channel in ("dry_bulb", "wet_bulb" if barn.flue else "humidity"):
        if latest := barn.state.latest.get(channel):
            ages.append(now - latest.time)
            doubted = latest.mark or ages[-1] > barn.age_allowed(channel)
            values.append(
                (f"{channel} doubted" if doubted else channel, _amount(visit.unit, latest.value, channel))
            )
    mode = "" if barn.state.mode == "watch" else tr(MODE_NAMES[barn.state.mode])
    age = _ago(max(ages)) if ages else tr("No readings yet")
    return quote(barn.id), barn.name, mode, _status(barn), values, age, edge, news


@router.get("/")
async def overview(visit: Visitor) -> Response:
    own = [views.alarm_view(visit, alarm) for alarm in visit.station.book.of(THE_STATION)]
    return render(
        visit,
        "overview.html",
        cards=[_card(visit, barn) for barn in views.worst_first(visit)],
        own_alarms=own,
    )


def _history(connection: Connection, span: tuple[str, float, float], names: Sequence[str]) -> dict[str, Any]:
    history = {name: queries.between(connection, tables.metadata.tables[name], *span) for name in names}
    return history | {"trend": queries.trend(connection, *span)}


def _log(visit: Visit, events: list[Record], writes: list[Record]) -> list[views.EventView | views.WriteView]:
    lines = sorted([*events, *writes], key=lambda line: (line["time"], line.get("kind") != "start"))
    return [
        views.event_view(visit, line) if "kind" in line else views.write_view(visit, line) for line in lines
    ]


def _barn_history(connection: Connection, barn: str, start: float, end: float) -> dict[str, Any]:
    recent = {
        table.name: queries.newest(connection, table, barn, LOG_LINES)
        for table in (tables.events, tables.writes)
    }
    return recent | _history(connection, (barn, start, end), ["leaves"])


@router.get("/barns/{barn_id}")
async def barn_page(visit: Visitor, barn_id: str) -> Response:
    barn = visit.barn(barn_id)
    cure, now = barn.state.cure, barn.now()
    start = cure.started if cure else now  # an idle barn has no charts
    try:
        history = await visit.station.store.read(_barn_history, barn.id, start, now)
    except StorageError:  # the live part of the page is still worth having
        history = {"events": [], "writes": [], "leaves": [], "trend": {}}
    view, position, zero = views.barn_view(visit, barn), barn.position(), cure.hour_zero if cure else start
    periods = visit.station.settings.air_period
    if barn.flue:
        ahead = (position, view.targets) if position and view.targets else None
        drawn = charts.flue_charts(history["trend"], history["leaves"], zero, visit.unit, ahead)
        stage_names = [tr(stage.sign or PHASE_NAMES[stage.phase]) for stage in barn.settings.schedule.stages]
    else:
        bands = [period.model_dump() for period in periods]
        drawn = charts.air_charts(history["trend"], history["leaves"], zero, visit.unit, bands)
        stage_names = [tr(period.name) for period in periods]
    return render(
        visit,
        "barn.html",
        barn=view,
        live=barn,
        status_line=_status(barn),
        charts=drawn,
        stage_names=stage_names,
        log=_log(visit, history["events"], history["writes"])[::-1][:LOG_LINES],
    )


@router.get("/alarms")
async def alarms_page(visit: Visitor) -> Response:
    try:
        records = await visit.station.store.read(queries.cleared_alarms, 30)
    except StorageError:
        records = []
    past = [views.alarm_view(visit, Alarm.from_record(record)) for record in records]
    return render(visit, "alarms.html", groups=await api.list_alarms(visit), past=past)


@router.get("/leaf")
async def leaf_page(visit: Visitor, barn: str = "") -> Response:
    station = visit.station
    has_model = any(station.models.slot("moisture", one).file for one in (None, *station.barns.values()))
    curing = [one for one in station.barns.values() if one.state.cure]
    return render(visit, "leaf.html", barns=curing, chosen=barn, has_model=has_model)


@router.get("/cures")
async def cures_page(
    visit: Visitor, barn: str = "", skip: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    cures = await api.list_cures(visit, barn or None, CURES_A_PAGE + 1, skip)
    more = f"/cures?barn={quote(barn)}&skip={skip + CURES_A_PAGE}" if len(cures) > CURES_A_PAGE else None
    return render(visit, "cures.html", cures=cures[:CURES_A_PAGE], more=more)


@router.get("/cures/{cure_id}")
async def record_page(visit: Visitor, cure_id: str) -> Response:
    cure = await visit.cure(cure_id)
    plan, end = cure["plan"], cure["ended"] or visit.station.clock.now()
    names = ["events", "writes", "leaves", "alarms"]
    history = await visit.station.store.read(_history, (cure["barn"], cure["started"], end), names)
    series = (history["trend"], history["leaves"], plan["hour_zero"], visit.unit)
    began = [
        (event["time"], event["data"]["stage"]) for event in history["events"] if event["kind"] == "stage"
    ]
    ends = [time for time, _ in began[1:]] + [end]
    return render(
        visit,
        "record.html",
        cure=views.cure_view(visit, cure),
        plan=plan,
        stages=[
            (stage, visit.local(time), (until - time) / 3600)
            for (time, stage), until in zip(began, ends, strict=False)
        ],
        charts=charts.flue_charts(*series, None)
        if cure["kind"] == "flue"
        else charts.air_charts(*series, plan["periods"]),
        log=_log(
            visit, [event for event in history["events"] if event["kind"] != "stage"], history["writes"]
        ),
        alarms=[views.alarm_view(visit, Alarm.from_record(record)) for record in history["alarms"]],
        leaves=[leaf | {"time": visit.local(leaf["time"])} for leaf in history["leaves"]],
    )


@router.get("/keys")
async def keys_page(visit: Visitor) -> Response:
    return render(visit, "keys.html", keys=await api.list_keys(visit), models=await api.list_models(visit))
