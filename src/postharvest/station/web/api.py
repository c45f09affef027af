"""The JSON API. The pages' buttons call it too, so there is one way to do each thing."""

from functools import partial
from typing import Annotated, Any

import segno
from fastapi import APIRouter, Body, Depends, Form, HTTPException, Query, Response, UploadFile
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import BeforeValidator
from starlette.datastructures import UploadFile as ReceivedFile

from postharvest.errors import InputError
from postharvest.language import tr
from postharvest.station import control, credentials, cures
from postharvest.station.alarm_book import grouped
from postharvest.station.frames import decode, small_jpeg, take_frame
from postharvest.station.leaves import LeafAnswer, note_moisture, read_leaf
from postharvest.station.readings import post_readings
from postharvest.station.sign_in_links import address_for_people, sign_in_link
from postharvest.station.storage import queries, tables
from postharvest.station.web import bodies, views
from postharvest.station.web.context import Visitor

router = APIRouter(prefix="/api")
BEARER = Depends(HTTPBearer(auto_error=False))  # for /openapi.json; the guard does the checking
CURES_IN_A_DOWNLOAD = 50  # their sheets are built in the running station's memory
Limit = Annotated[int, Query(ge=1, le=10_000)]
Batch = Annotated[
    list[bodies.ReadingBody],
    BeforeValidator(
        lambda body: body if isinstance(body, list) else [body], bodies.ReadingBody | list[bodies.ReadingBody]
    ),
    Body(),
]
_PHOTO_BODY = {"requestBody": {"content": {"image/jpeg": {"schema": {"type": "string", "format": "binary"}}}}}


@router.get("/barns")
async def list_barns(visit: Visitor) -> list[views.BarnView]:
    """Every barn, worst first."""
    return [views.barn_view(visit, barn) for barn in views.worst_first(visit)]


@router.get("/barns/{barn}")
async def get_barn(visit: Visitor, barn: str) -> views.BarnView:
    return views.barn_view(visit, visit.barn(barn))


@router.get("/barns/{barn}/program")
async def get_program(visit: Visitor, barn: str) -> list[dict[str, float]]:
    """The controller's table as last read: set-points, and ramp and hold times, stage by stage."""
    return [step._asdict() for step in visit.barn(barn).state.program]


@router.post("/barns/{barn}/readings")
async def send_readings(visit: Visitor, barn: str, readings: Batch) -> list[dict[str, Any]]:
    """One reading or a list. With 200 they are on the disk; with 503, send them again later."""
    if len(readings) > bodies.MOST_IN_A_BATCH:
        raise InputError(f"Send {bodies.MOST_IN_A_BATCH} readings at a time at most.")
    return await post_readings(
        visit.barn(barn), [reading.posted(visit.station.clock) for reading in readings]
    )


@router.get("/barns/{barn}/readings")
async def list_readings(
    visit: Visitor, barn: str, limit: Limit = 100, before: bodies.Moment | None = None
) -> list[dict[str, Any]]:
    """Stored readings, newest first, marked ones included."""
    seconds = before and visit.station.clock.seconds_at(before.timestamp()) - 1e-6
    rows = await visit.station.store.read(
        queries.newest, tables.readings, visit.barn(barn).id, limit, seconds
    )
    return [
        {
            "time": visit.local(row["time"]),
            "id": row["key"][:-9] or None,
            "values": row["data"],
            "marks": row["marks"] or {},
        }
        for row in rows
    ]


@router.post("/barns/{barn}/frames", openapi_extra=_PHOTO_BODY)
async def send_frame(visit: Visitor, barn: str, time: bodies.Moment | None = None) -> dict[str, Any]:
    """A camera frame, as the body or as a form's one file. The same bytes twice are stored once."""
    target, request = visit.barn(barn), visit.request
    if request.headers.get("content-type", "").startswith("multipart/"):
        async with request.form(max_files=1) as form:
            files = [await part.read() for part in form.values() if isinstance(part, ReceivedFile)]
        content = files[0] if files else b""
    else:
        content = await request.body()
    return await take_frame(
        target,
        visit.station.models,
        content,
        visit.station.clock.seconds_at(time.timestamp()) if time else None,
    )


@router.get("/barns/{barn}/frames/{frame}.jpg", response_class=Response)
async def get_frame(visit: Visitor, barn: str, frame: str) -> Response:
    """A frame at a phone's size."""
    key = {"barn": visit.barn(barn).id, "digest": frame}
    row = await visit.station.store.read(queries.one, tables.frames, key)
    if not row or not row["file"] or not (path := visit.station.settings.data / row["file"]).is_file():
        raise HTTPException(404, tr("There is no such frame."))
    headers = {"Cache-Control": "private, max-age=86400, immutable"}
    return Response(await decode(small_jpeg, path), media_type="image/jpeg", headers=headers)


@router.post("/barns/{barn}/cure")
async def start_cure(visit: Visitor, barn: str, body: bodies.StartBody | None = None) -> views.BarnView:
    body = body or bodies.StartBody()
    await cures.start_cure(visit.barn(barn), visit.who, body.name, body.fresh_kg, body.inputs)
    return await get_barn(visit, barn)


@router.post("/barns/{barn}/cure/end")
async def end_cure(visit: Visitor, barn: str, body: bodies.EndBody) -> views.CureView:
    """Close the record. It does not switch the controller off."""
    cure = await cures.end_cure(visit.barn(barn), visit.who, body.outcome, body.reason, body.cure)
    return views.cure_view(visit, await visit.cure(cure.id))


@router.post("/barns/{barn}/notes", status_code=204)
async def add_note(visit: Visitor, barn: str, body: bodies.NoteBody) -> None:
    await cures.add_note(visit.barn(barn), visit.who, body.text)


@router.post("/barns/{barn}/stage")
async def correct_stage(visit: Visitor, barn: str, body: bodies.StageBody) -> views.BarnView:
    await cures.correct_stage(visit.barn(barn), visit.station.models, visit.who, body.stage, body.hours_ago)
    return await get_barn(visit, barn)


@router.post("/barns/{barn}/mode")
async def set_mode(visit: Visitor, barn: str, body: bodies.ModeBody) -> views.BarnView:
    await cures.set_mode(visit.barn(barn), visit.who, body.mode)
    return await get_barn(visit, barn)


@router.post("/barns/{barn}/advice/{advice}/accept")
async def accept_advice(visit: Visitor, barn: str, advice: str) -> views.BarnView:
    """Answers once every write has been read back; 409 if the advice has gone stale."""
    await control.accept(visit.barn(barn), advice, visit.who, visit.station.book.notice)
    return await get_barn(visit, barn)


@router.post("/barns/{barn}/advice/{advice}/dismiss")
async def dismiss_advice(visit: Visitor, barn: str, advice: str) -> views.BarnView:
    await control.dismiss(visit.barn(barn), advice, visit.who)
    return await get_barn(visit, barn)


@router.get("/barns/{barn}/log")
async def list_events(visit: Visitor, barn: str, limit: Limit = 100) -> list[views.EventView]:
    rows = await visit.station.store.read(queries.newest, tables.events, visit.barn(barn).id, limit)
    return [views.event_view(visit, row) for row in rows]


@router.get("/barns/{barn}/writes")
async def list_writes(visit: Visitor, barn: str, limit: Limit = 100) -> list[views.WriteView]:
    """What was sent to the controller, by whom (null in auto mode), why, and what was read back."""
    rows = await visit.station.store.read(queries.newest, tables.writes, visit.barn(barn).id, limit)
    return [views.write_view(visit, row) for row in rows]


@router.post("/barns/{barn}/moisture", status_code=204)
async def add_moisture(visit: Visitor, barn: str, body: bodies.MoistureBody) -> None:
    """A leaf's moisture, measured by oven or meter."""
    await note_moisture(visit.barn(barn), visit.who, body.percent, body.id)


@router.post("/leaf")
async def photograph_leaf(
    visit: Visitor, front: UploadFile, back: UploadFile | None = None, barn: Annotated[str, Form()] = ""
) -> LeafAnswer:
    """Read a leaf's moisture. With `barn`, a good reading joins that barn's record."""
    async with visit.station.leaf_lock:  # the others' photos wait on the disk
        photos = [await side.read() for side in (front, back) if side and (side is front or side.size)]
        return await read_leaf(visit.station.models, visit.barn(barn) if barn else None, visit.who, photos)


@router.get("/alarms")
async def list_alarms(visit: Visitor) -> list[list[views.AlarmView]]:
    """The alarms that stand, grouped by kind, worst first."""
    return [
        [views.alarm_view(visit, alarm) for alarm in group] for group in grouped(visit.station.book.all())
    ]


@router.post("/alarms/acknowledge")
async def acknowledge_alarms(visit: Visitor, body: bodies.AcknowledgeBody) -> dict[str, int]:
    count = visit.station.book.acknowledge(set(body.ids), visit.who)
    await visit.station.store.settle()
    return {"acknowledged": count}


@router.get("/cures")
async def list_cures(
    visit: Visitor,
    barn: str | None = None,
    limit: Limit = 100,
    skip: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[views.CureView]:
    query = partial(queries.cures, barn=visit.barn(barn).id) if barn else queries.cures
    rows = await visit.station.store.read(query, limit, skip)
    return [views.cure_view(visit, row) for row in rows]


@router.get("/export.zip", response_class=StreamingResponse)
async def export(visit: Visitor, cure: Annotated[list[str] | None, Query()] = None) -> StreamingResponse:
    """Training sheets with their frames: of the cures named, or of the last 50 flue cures that finished."""
    from postharvest.station.export import export_cures

    station = visit.station
    sheets = await station.store.read(
        export_cures, station.settings.data, station.clock, cure or (), CURES_IN_A_DOWNLOAD
    )
    headers = {"Content-Disposition": 'attachment; filename="cures.zip"'}
    return StreamingResponse(sheets.as_zip(), media_type="application/zip", headers=headers)


@router.get("/models")
async def list_models(visit: Visitor) -> list[dict[str, Any]]:
    return [
        {"job": slot.job, "file": slot.path.name, "problem": slot.problem or None}
        | (slot.file.manifest.model_dump(include={"method", "created", "simulated"}) if slot.file else {})
        for slot in visit.station.models.slots.values()
        if slot.file or slot.problem
    ]


@router.get("/keys")
async def list_keys(visit: Visitor) -> list[credentials.Holder]:
    return list((await visit.station.store.read(credentials.holders)).values())


@router.post("/keys")
async def issue_key(visit: Visitor, body: bodies.KeyBody) -> dict[str, str]:
    """The key is in this answer and nowhere else."""
    holder = credentials.Holder(body.name, body.role, visit.barn(body.barn).id if body.barn else None)
    key = await visit.station.store.read(credentials.issue, holder)
    if body.role == "device":
        return {"key": key}
    here = visit.request.base_url
    # An operator at the station's own keyboard needs a link that works on somebody's phone.
    at_the_keyboard = here.hostname in ("127.0.0.1", "localhost", "::1") and here.port
    address = address_for_people(visit.station.settings, here.port or 0) if at_the_keyboard else str(here)
    link = sign_in_link(address.rstrip("/"), key)
    return {"key": key, "link": link, "qr": segno.make(link).svg_inline(omitsize=True, light="#fff")}


@router.post("/keys/revoke", status_code=204)
async def revoke_key(visit: Visitor, body: bodies.KeyBody) -> None:
    if body.name == visit.who:
        raise InputError(tr("You cannot revoke the key that you are using."))
    await visit.station.store.read(credentials.revoke, body.name)
    await visit.station.keyring.refresh()
