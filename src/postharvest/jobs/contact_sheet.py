"""The page that `check` writes: its findings, and the photos with their masks. It needs no extra."""

from base64 import b64encode
from html import escape

import numpy as np

from postharvest.files.sheets import Sheet
from postharvest.jobs.check import Checked, Finding, Photo
from postharvest.language import current_language, tr

_MOST_REMARKED, _MOST_EXTREME, _MOST_OTHERS, _MOST_LINES = 300, 12, 240, 1000
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 78rem; padding: 0 1rem }
li, figcaption { overflow-wrap: anywhere }
div { display: grid; grid-template-columns: repeat(auto-fill, minmax(11rem, 1fr)); gap: 1rem }
figure { margin: 0; font-size: 13px } img { max-width: 100%; display: block } b { color: #a4262c }
"""


def verdict(sheet: Sheet, checked: Checked) -> str:
    faults = sum(finding.fault for finding in checked.findings)
    return tr(
        "{name}: {rows} rows, {photos} photos read. Faults to correct: {faults}. Worth a look: {doubts}.",
        name=sheet.name,
        rows=len(sheet),
        photos=len(checked.photos),
        faults=faults,
        doubts=len(checked.findings) - faults,
    )


def describe(sheet: Sheet, finding: Finding) -> str:
    if finding.row is None:
        return finding.text
    return tr("row {row}: {text}", row=sheet.row_numbers[finding.row], text=finding.text)


def _tiles(sheet: Sheet, title: str, photos: list[Photo]) -> str:
    figures = [
        f'<figure><img alt="" src="data:image/jpeg;base64,{b64encode(photo.seen.tile).decode()}"><figcaption>'
        f"{escape(describe(sheet, Finding(photo.row, photo.name)))} <b>{escape('; '.join(photo.remarks))}</b>"
        "</figcaption></figure>"
        for photo in photos
    ]
    return f"<h2>{escape(title)}</h2><div>{''.join(figures)}</div>" if photos else ""


def _listed(sheet: Sheet, title: str, findings: list[Finding]) -> str:
    lines = [describe(sheet, finding) for finding in findings[:_MOST_LINES]]
    if len(findings) > _MOST_LINES:
        lines.append(tr("and {count} more, which the command printed", count=len(findings) - _MOST_LINES))
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f"<h2>{escape(title)}</h2><ul>{items}</ul>" if lines else ""


def contact_sheet(sheet: Sheet, checked: Checked) -> str:
    remarked = [photo for photo in checked.photos if photo.remarks]
    others = [photo for photo in checked.photos if not photo.remarks]
    by_size = sorted(others, key=lambda photo: photo.seen.leaf_share)
    masked = any(photo.seen.leaf_share < 1 for photo in checked.photos)
    # A mask that failed is usually among the smallest or the largest.
    extreme = by_size[:_MOST_EXTREME] + by_size[-_MOST_EXTREME:] if masked and others[_MOST_OTHERS:] else []
    shown = [others[at] for at in np.linspace(0, len(others) - 1, min(len(others), _MOST_OTHERS), dtype=int)]
    notes = [verdict(sheet, checked), *checked.notes]
    if masked:
        notes.append(tr("The model sees what is inside the outline. The dimmed part is taken for backdrop."))
    title = escape(tr("Check of {name}", name=sheet.name))
    parts = [
        f'<!doctype html><html lang="{current_language()}"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style><h1>{title}</h1>',
        *(f"<p>{escape(note)}</p>" for note in notes),
        _listed(sheet, tr("Faults to correct"), [each for each in checked.findings if each.fault]),
        _listed(sheet, tr("Worth a look"), [each for each in checked.findings if not each.fault]),
        _tiles(sheet, tr("Photos named above"), remarked[:_MOST_REMARKED]),
        _tiles(sheet, tr("The smallest and largest masks"), extreme),
        _tiles(sheet, tr("Other photos ({shown} of {count})", shown=len(shown), count=len(others)), shown),
    ]
    return "\n".join(parts) + "</html>\n"
