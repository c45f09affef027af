import mimetypes
import re
from pathlib import Path

import pytest

from postharvest.language import catalogue
from postharvest.station import web
from postharvest.station.web import api, pages

pytestmark = pytest.mark.anyio
ROUTES = sorted(
    (method, re.sub(r"{\w+}", "a", route.path))
    for route in (*api.router.routes, *pages.router.routes)
    for method in route.methods
    if route.path != "/sign-in"
)
HOSTILE = "<script>alert(1)</script>\"'{{ 7*7 }} {x}"


async def allowed(client):
    answers = [(route, await client.request(*route)) for route in ROUTES]
    return {route for route, answer in answers if answer.status_code not in (303, 401, 403)}


async def test_each_role_reaches_what_it_should_and_no_more(yard):
    await yard.start()
    assert len(ROUTES) > 30
    stranger = await yard.client()
    assert await allowed(stranger) == await allowed(await yard.client("guess")) == set()
    for path in ("/sign-in", "/healthz", "/openapi.json", "/static/station.css"):
        assert (await stranger.get(path)).status_code == 200
    for path in ("/static/station.js", "/docs", "/static/station.css/../station.js", "/api/nothing"):
        assert (await stranger.get(path)).status_code in (303, 401)
    viewer = await yard.client(await yard.issue("Wang", "viewer"))
    assert await allowed(viewer) == {
        route for route in ROUTES if route[0] == "GET" and "keys" not in route[1]
    }
    device = await yard.client(await yard.issue("scale", "device", "a"))
    assert await allowed(device) == {("POST", "/api/barns/a/readings"), ("POST", "/api/barns/a/frames")}
    assert (await device.post("/api/barns/shed/readings")).status_code == 403


async def test_a_link_signs_in_until_its_key_is_revoked_and_only_a_digest_is_stored(yard, database):
    await yard.start(database)
    made = await yard.post("keys", name="Wang", role="viewer")
    await yard.post("keys", 422, name="Wang")
    phone = await yard.client()
    answer = await phone.get(made["link"])
    assert answer.headers["location"] == "/"
    assert {"httponly", "samesite=lax"} <= set(answer.headers["set-cookie"].lower().split("; "))
    assert (await phone.get("/")).status_code == 200
    assert not any(
        made["key"].encode() in path.read_bytes() for path in yard.station.settings.data.glob("*.db*")
    )
    await yard.post("keys/revoke", name="Wang")
    assert (await phone.get("/")).status_code == 303
    await yard.post("keys/revoke", 422, name="Li")
    assert (
        await phone.get("/sign-in", params={"key": await yard.issue("scale", "device")})
    ).status_code == 401


@pytest.mark.parametrize(
    ("origin", "status"),
    [("http://station", 204), ("http://station:81", 403), ("http://other", 403), ("null", 403), (None, 403)],
)
async def test_a_cookie_counts_only_from_the_stations_own_pages(yard, origin, status):
    await yard.start()
    phone = await yard.client()
    await phone.get("/sign-in", params={"key": yard.key})
    answer = await phone.post(
        "/api/barns/a/notes", json={"text": "x"}, headers={"Origin": origin} if origin else {}
    )
    assert answer.status_code == status


async def test_uploads_are_capped_whether_or_not_they_state_their_size(yard):
    await yard.start("upload_mb = 0.01")

    async def pieces(head=b""):
        yield head
        for _ in range(300):
            yield b" " * 4000

    part = b'--x\r\nContent-Disposition: form-data; name="front"; filename="a.jpg"\r\n\r\n'
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for path, content, headers in [
        ("barns/a/frames", bytes(20_000), {}),
        ("barns/a/frames", pieces(), {}),
        ("leaf", pieces(part), form),
        ("barns/a/notes", pieces(), {"Content-Type": "application/json"}),
    ]:
        assert (await yard.http.post(f"/api/{path}", content=content, headers=headers)).status_code == 413


@pytest.mark.parametrize("query", ["", "?language=zh&unit=F"])
async def test_typed_text_stays_text_on_every_page_and_nothing_comes_from_outside(yard, query):
    await yard.start(f"name = '''{HOSTILE} '''", barn=f"name = '''{HOSTILE} '''")
    yard.bank.set(fault=1)
    await yard.round()
    await yard.post("keys", name=HOSTILE)
    await yard.post("barns/a/cure", name=HOSTILE)
    await yard.post("barns/a/cure/end", outcome="stopped", reason=HOSTILE)
    await yard.post("barns/a/cure", name=HOSTILE)
    await yard.post("barns/a/notes", text=HOSTILE)
    records = [f"/cures/{cure['id']}" for cure in await yard.get("cures")]
    for path in (
        "/",
        "/barns/a",
        "/barns/shed",
        "/barns/<script>",
        "/alarms",
        "/cures",
        "/leaf",
        "/keys",
        *records,
    ):
        page = await yard.http.get(path + query)
        assert "&lt;script&gt;alert(1)&lt;/script&gt;&#34;&#39;{{ 7*7 }} {x}" in page.text
        assert "<script>" not in page.text
        assert not re.search(r'(src|href)="(https?:)?//', page.text)
        assert "default-src 'self'" in page.headers["content-security-policy"]


async def test_the_script_runs_whatever_type_windows_has_registered_for_it(yard):
    mimetypes.add_type("text/plain", ".js")
    await yard.start()
    assert (await yard.http.get("/static/station.js")).headers["content-type"].startswith("text/javascript")


def test_every_text_in_the_templates_has_a_chinese_one():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(web.__file__).parent.rglob("*.html"))
    texts = {double or single for double, single in re.findall(r"""\btr\((?:"([^"]*)"|'([^']*)')""", source)}
    assert len(texts) > 50
    assert texts - catalogue("zh").keys() == set()
