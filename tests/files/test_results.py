import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from postharvest.errors import InputError
from postharvest.files.results import write_table
from postharvest.files.sheets import read_sheet

TYPED = (
    '编号,lot,weight,share,note,day\r\n007,1.10,85.20,85%,N/A,1\r\n12345678901234567890,1.1,8,-3,"a,b",\r\n'
)
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "{=A1}", "http://example.org"]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_bytes(TYPED.encode("gbk"))
    return read_sheet(tmp_path / "in.csv").table


def test_csv_keeps_cells_as_typed_and_tells_excel_the_encoding(tmp_path, table):
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == TYPED.encode("utf-8-sig")


def test_numbers_are_numbers_and_ids_are_text(tmp_path, table):
    table["predicted"] = np.array([0.1, np.nan], np.float32)
    write_table(table, tmp_path / "out.json")
    write_table(table, tmp_path / "out.xlsx")
    first, second = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]]
    assert list(first.values()) == cells == ["007", 1.1, 85.2, "85%", "N/A", 1, 0.1]
    assert second["predicted"] is None


def test_formulas_stay_text_and_read_back_the_same(tmp_path):
    table = pd.DataFrame({"=head": FORMULAS, "n": range(6)})
    write_table(table, tmp_path / "out.xlsx")
    write_table(table, tmp_path / "out.csv")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=head", *FORMULAS]]
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert all(line.startswith("'") for line in lines[:5])
    assert read_sheet(tmp_path / "out.csv").table.iloc[:, 0].tolist() == FORMULAS


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out.xlsx").write_bytes(b"earlier")
    with pytest.raises(InputError, match="too long for Excel"):
        write_table(pd.DataFrame({"note": ["x" * 40_000]}), tmp_path / "out.xlsx")
    with pytest.raises(InputError, match="End its name with"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / "out.xls")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
