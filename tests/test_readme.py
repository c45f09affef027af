"""The README's commands run as typed, and the manual's links lead somewhere."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_readmes_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    # The set-up before them is run by .ci/run.
    commands = re.findall(r"(?:^|\.venv/bin/)postharvest (.*)", "".join(blocks), re.MULTILINE)
    assert commands[0] == "demo"
    for command in commands:
        status, _, error = cli(*shlex.split(command, comments=True))
        assert status == 0, (command, error)
    assert "the clock alone" in Path("postharvest-demo/moisture.html").read_text(encoding="utf-8")
    readings = pd.read_csv("readings.csv")
    assert (readings["moisture_predicted"] - readings["moisture"]).abs().mean() < 8


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
