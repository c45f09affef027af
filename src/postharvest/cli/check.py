"""`postharvest check`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from postharvest.cli.arguments import OptionalOutput, check_outputs, check_suffix
from postharvest.files.atomic import replacing
from postharvest.files.sheets import read_sheet
from postharvest.jobs.check import CheckOptions, check_sheet
from postharvest.jobs.contact_sheet import contact_sheet, describe, verdict
from postharvest.language import speaking


def check(
    sheet: Path,
    /,
    *,
    options: Annotated[CheckOptions | None, Parameter(name="*")] = None,
    output: OptionalOutput = None,
) -> int:
    """Find missing, damaged, repeated, blurred and glaring photos, impossible weights and bad cells.

    Parameters
    ----------
    sheet
        A CSV or Excel file, or a folder of photos.
    output
        The contact sheet of masks. Default: NAME-check.html in the current folder, if there are photos.
    """
    check_suffix(output, ".html")
    check_outputs([output], [sheet])
    rows, options = read_sheet(sheet), options or CheckOptions()
    with speaking(options.language):
        checked = check_sheet(rows, options)
        for line in (*(describe(rows, finding) for finding in checked.findings), *checked.notes):
            print(line)
        print(verdict(rows, checked))
        if output or checked.photos:
            output = output or Path(f"{sheet.resolve().stem}-check.html")
            with replacing(output) as draft:
                draft.write_text(contact_sheet(rows, checked), encoding="utf-8", errors="backslashreplace")
            print(f"Contact sheet: {output}")
    return 1 if any(finding.fault for finding in checked.findings) else 0
