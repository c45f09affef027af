"""The main paths, in a phone-sized headless Chromium."""

import re
import shutil
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.station_rig import Bank, StationProcess, barn_entry, frame, gateways, jpeg, until
from postharvest.files.photos import read_photo

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        phone = browser.new_page(viewport={"width": 360, "height": 740})
        phone.set_default_timeout(60_000)
        faults = []
        phone.on("pageerror", faults.append)
        phone.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        phone.on(
            "request",
            lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url),
        )
        yield phone
        assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_operator_runs_a_cure_from_a_phone(page, tmp_path, stack_file, leaves):
    bank, note = Bank(), "<img src=x onerror=alert(1)> 叶尖 " + "长" * 60
    with gateways([bank.device(1)]) as (address,):
        text = f"poll_seconds = 0.5\n[models]\nmoisture = '{stack_file}'\n" + barn_entry("北1", address)
        with StationProcess(tmp_path, text) as station:
            station.start()
            page.goto(station.address)
            page.get_by_label("Your sign-in link or key").fill(station.key)
            press(page, "Sign in")
            page.get_by_role("link", name="北1").click()
            page.get_by_label("Name of the cure").fill("Upper leaf")
            press(page, "Start a cure")
            expect(page.get_by_text("Stage 2 of 10")).to_be_visible()

            page.get_by_text("Control mode").click()
            page.get_by_label("Approve").check()
            press(page, "Set the mode")
            expect(page.get_by_text("Mode set to Approve.")).to_be_visible()
            page.get_by_text("Add a note").click()
            page.get_by_label("Note", exact=True).fill(note)
            station.http.post("/api/barns/北1/frames", content=frame(0.9))
            station.post("barns/北1/readings", id=1, values={"weight_loss": 30})
            expect(page.get_by_text("Move on to stage 3.")).to_be_visible()
            press(page, "Save the note")  # the refresh that brought the advice left the typing alone
            expect(page.get_by_text(note)).to_be_visible()
            assert (
                page.get_by_alt_text("Latest frame").evaluate(
                    "image => image.decode().then(() => image.naturalWidth)"
                )
                == 320
            )
            press(page, "Accept")
            expect(page.get_by_text("Stage 2 hold time: 18 h to 10 h.")).to_be_visible()
            assert bank.written == [(0x4A, 100)]
            page.get_by_text("Correct the stage").click()
            page.get_by_label("The leaf is at stage").select_option("3")
            press(page, "Save the stage")
            expect(page.get_by_text("Stage corrected to 3.")).to_be_visible()
            assert fits(page)

            bank.set(fault=1)
            page.get_by_role("link", name="Alarms").click()
            press(page, "Acknowledge")
            expect(page.get_by_text("Acknowledged by tester")).to_be_visible()

            page.get_by_role("link", name="Leaf", exact=True).click()
            front, back = (sorted(leaves.parent.rglob(f"*{side}*.jpg"))[5] for side in ("front", "back"))
            dark = {"name": "dark.jpg", "mimeType": "image/jpeg", "buffer": jpeg(read_photo(back) // 8)}
            for second, answer in (
                (dark, "retake: too dark"),
                (back, re.compile(r"^[\d.]+% \([\d.]+-[\d.]+\)$")),
            ):
                page.get_by_label("Front").set_input_files(front)
                page.get_by_label("Back").set_input_files(second)
                press(page, "Read the leaf")
                expect(page.locator("#answer strong")).to_have_text(answer)

            page.goto(f"{station.address}/barns/北1")
            page.get_by_text("End the cure", exact=True).click()
            page.get_by_label("Outcome").select_option("stopped")
            press(page, "End it")
            expect(page.get_by_text("Say why the cure did not finish.")).to_be_visible()
            page.get_by_label("Reason").fill("fan belt")
            press(page, "End it")
            expect(page.get_by_role("button", name="Start a cure")).to_be_visible()

            page.get_by_role("link", name="Cures", exact=True).click()
            page.get_by_role("link", name="Upper leaf").click()
            page.get_by_role("link", name="°F").click()
            page.get_by_role("link", name="中文").click()
            expect(page.get_by_text("100.4 / 96.8 °F")).to_be_visible()
            expect(page.get_by_text("已中止 fan belt")).to_be_visible()
            assert fits(page)
            page.emulate_media(media="print")
            expect(page.locator("nav")).to_be_hidden()
            page.emulate_media(media="screen")

            page.get_by_role("link", name="烤房", exact=True).click()
            expect(page.get_by_text("100.4 °F")).to_be_visible()
            station.kill()
            expect(page.locator("#offline")).to_be_visible()


def test_the_demo_runs_without_the_training_libraries_and_its_link_signs_in():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'matplotlib', 'onnx']))"
    program = f"{blocked}; from postharvest.cli import main; sys.exit(main())"
    command = [
        sys.executable,
        "-X",
        "utf8",
        "-c",
        program,
        "serve",
        "--demo",
        "--port",
        "0",
        "--speed",
        "900",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as demo:
        try:
            said = ""
            while "--host 0.0.0.0" not in said and (line := demo.stdout.readline()):
                said += line
            link = re.search(r"(http://127\.0\.0\.1:\d+)/sign-in\?key=\w+", said)
            assert link, said
            assert "█" in said
            with httpx.Client(base_url=link[1], follow_redirects=True, trust_env=False, timeout=60) as phone:
                assert phone.get("/api/barns").status_code == 401
                assert "Simulated" in phone.get(link[0]).text
                assert until(lambda: phone.get("/api/barns/3/writes").json(), 90)[0]["why"]
                assert phone.get("/api/barns/1/writes").json() == []
                assert until(lambda: "dry_wick" in phone.get("/api/barns/5").text)
        finally:
            demo.terminate()
        assert demo.stdout.read() == ""
