"""Outputs, wildcards and pipes, also as Windows has them."""

import io
import sys
from pathlib import Path

import pandas as pd
import pytest

from postharvest.cli.arguments import check_outputs, expand
from postharvest.errors import InputError
from postharvest.files.results import write_table
from postharvest.files.sheets import read_sheet


@pytest.mark.parametrize("given", ["book.xlsx", "book.xlsx#2024", "*.xlsx", "~/book.xlsx"])
def test_an_input_is_never_replaced_however_it_is_named(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    Path("book.xlsx").touch()
    with pytest.raises(InputError, match="also an input"):
        check_outputs([Path("book.xlsx")], [Path(given)])


def test_an_output_that_excel_holds_open_is_refused_before_the_work(cli, tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "out.csv").write_bytes(b"earlier")
    monkeypatch.setattr(Path, "open", locked)
    status, _, error = cli("predict", "never-opened.phm", "rows.csv", "-o", tmp_path / "out.csv")
    assert (status, "Close it" in error) == (2, True)


def test_wildcards_work_under_a_folder_with_brackets(tmp_path):
    photo = tmp_path / "trial [2024]" / "1.jpg"
    photo.parent.mkdir()
    photo.touch()
    assert expand([photo.parent / "*.jpg"]) == [photo]


def test_a_name_may_start_with_a_tilde():
    assert read_sheet("~1.jpg").table["file"].tolist() == ["~1.jpg"]


@pytest.mark.parametrize(("pipe", "written"), [("cp1252", "utf-8-sig"), ("cp936",) * 2, ("utf-8",) * 2])
def test_chinese_cells_survive_any_pipe(monkeypatch, pipe, written):
    stream = io.TextIOWrapper(io.BytesIO(), pipe, errors="backslashreplace", newline="")
    monkeypatch.setattr(sys, "stdout", stream)
    write_table(pd.DataFrame({"photo": ["叶片.jpg"]}), None)
    stream.flush()
    assert stream.buffer.getvalue() == "photo\n叶片.jpg\n".encode(written)


@pytest.mark.parametrize(
    ("cause", "status", "said"), [(KeyboardInterrupt, 130, "Stopped"), (MemoryError, 2, "memory")]
)
def test_a_run_that_is_cut_short_ends_in_one_message(cli, monkeypatch, cause, status, said):
    def stop(_):
        raise cause

    monkeypatch.setattr("postharvest.model.file.read_model_file", stop)
    ended, _, error = cli("info", "a.phm")
    assert (ended, said in error, error.count("\n")) == (status, True, 1)
