"""Sheets as people save them give the clean file's values, or a message that names the cause."""

import pickle
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from postharvest.errors import InputError
from postharvest.files.dates import moment_at
from postharvest.files.sheets import read_sheet

CLEAN = "cure,photo,moisture\nA,1.jpg,85.5\nA,2.jpg,60\nB,3.jpg,12.25\n"
BODY = CLEAN.partition("\n")[2]


def saved(folder, text, encoding="utf-8", name="leaves.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_sheet(folder / name)


def column(*cells):
    return read_sheet(pd.DataFrame({"x": list(cells)}))


def assert_clean(sheet):
    assert sheet.labels("cure").tolist() == ["A", "A", "B"]
    assert [path.name for path in sheet.paths("photo")] == ["1.jpg", "2.jpg", "3.jpg"]
    assert sheet.numbers("moisture").tolist() == [85.5, 60, 12.25]


SAVED_AS = {
    "clean": CLEAN,
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "Chinese commas": CLEAN.replace(",", "，"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": "Cure,PHOTO,Moisture\n" + BODY,
    "title": "Trial 3, 2024\n\n" + CLEAN,
    "export details": "Operator,Lab 2,\nExported,2024-08-01,\n,,\n" + CLEAN,
    "group names above": "sample,sample,lab\n" + CLEAN,
    "header on two rows": "cure,photo,\n,,moisture\n" + BODY,
    "units row": "cure,photo,moisture\n,,(%)\n" + BODY,
    "no units": "cure,photo,moisture\n-,,-\n" + BODY,
    "blank rows": CLEAN.replace("\nB", "\n,,\n  \nB") + ",,\n",
    "empty first column": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "footer": CLEAN + "平均,,52.6\n\nWeighed on the old scale\n",
    "joined files": CLEAN.replace("\nB", "\ncure,photo,moisture\nB"),
    "percent": CLEAN.replace("85.5", "85.5%").replace("12.25", "12.25 ％"),
    "full width": CLEAN.replace("85.5", "８５．５").replace("\nB", "\nＢ"),
    "label case": CLEAN.replace("A,2", "a ,2"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_form_gives_the_clean_values(tmp_path, form):
    assert_clean(saved(tmp_path, SAVED_AS[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    ("header", "cell"), [("含水率", "1"), ("批次", "甲"), ("正面", "叶片1.jpg"), ("x", "上部"), ("温度", "1")]
)
@pytest.mark.parametrize("padding", [0, 3000])
def test_chinese_survives_however_little_of_it_there_is(tmp_path, encoding, header, cell, padding):
    sheet = saved(tmp_path, f"id,{header}\n" + "1,2\n" * padding + f"2,{cell}\n", encoding)
    assert sheet.labels(header)[-1] == cell


@pytest.mark.parametrize(("header", "cell"), [("humidité", "séché"), ("année", "été")])
def test_western_windows_text(tmp_path, header, cell):
    assert saved(tmp_path, f"id;{header}\n1;{cell}\n", "cp1252").labels(header).tolist() == [cell]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("cure,photo\n", "no rows"),
        (BODY, "no row of column names"),
        (CLEAN.replace("12.25", "12,25"), "row 4 has 4 cells"),
        (CLEAN.replace("2.jpg", '"2.jpg'), "row 3 has a quote mark"),
        ("<html><table></table></html>", "web page"),
        ("PK\x03\x04 cut short", "damaged"),
        ("a\n" + "\n" * 1_000_001, "limits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        saved(tmp_path, text)


def test_rows_are_named_as_excel_numbers_them(tmp_path):
    sheet = saved(tmp_path, "Title\n\n" + CLEAN.replace("12.25", "l2"))
    with pytest.raises(InputError, match=r"leaves.csv row 6: 'l2' in column 'moisture' is not a number"):
        pickle.loads(pickle.dumps(sheet.take([2]))).numbers("moisture")
    assert np.isnan(sheet.numbers("moisture", strict=False)).tolist() == [False, False, True]


def test_columns_are_found_loosely_but_never_guessed(tmp_path):
    sheet = saved(tmp_path, "Days Left,weight,weight\n1,2,3\n")
    assert sheet.column("days_left") == "Days Left"
    with pytest.raises(InputError, match="Did you mean 'Days Left'"):
        sheet.column("day_lft")
    with pytest.raises(InputError, match="more than one column named 'weight'"):
        sheet.numbers("weight")


def test_a_class_named_like_a_total_and_a_header_of_numbers_are_kept(tmp_path):
    assert len(saved(tmp_path, "grade,x\naverage,1\ngood,2\naverage,3\n")) == 3
    assert saved(tmp_path, "fruit,400,410\n1,0.5,0.6\n2,0.7,0.8\n").numbers("410").tolist() == [0.6, 0.8]


def test_a_first_row_with_no_numbers_in_it_is_data(tmp_path):
    sheet = saved(tmp_path, "cure,grade,moisture\nA,good,\nB,poor,4\nC,good,5\n")
    assert sheet.labels("cure").tolist() == ["A", "B", "C"]
    assert len(saved(tmp_path, "cure,stage\nA,green\n\nB,yellow\nC,1\n")) == 3
    assert len(saved(tmp_path, "Trial,August\n\ncure,stage\nA,1\nB,2\n").labels("cure")) == 2


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "5"], [1.234, 5]),
        (["0,125", "1 234,5"], [0.125, 1234.5]),
        (["12.5 g", "3g"], [12.5, 3]),
        (["−3", "1e-2", "+.5"], [-3, 0.01, 0.5]),
        (["N/A", "-", "#DIV/0!", "无", None, 1], [np.nan] * 5 + [1]),
    ],
)
def test_numbers_are_settled_by_their_column(cells, values):
    np.testing.assert_array_equal(column(*cells).numbers("x"), values)
    np.testing.assert_array_equal(column(*cells).take([0]).numbers("x"), values[:1])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["7", "1,234"], r"row 2: '1,234' .* could be 1234 or 1\.234"),
        (["85%", "0.6"], "row 2: .* a fraction or a percentage"),
        (["12 g", "0.3 kg"], "row 2: .* one unit"),
        (["1", "1.2.3"], "row 2: .* not a number"),
        ([1.0, np.inf], "row 2: .* not a finite number"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).numbers("x")


def test_a_point_is_in_doubt_beside_decimal_commas(tmp_path):
    with pytest.raises(InputError, match=r"could be 1234 or 1\.234"):
        saved(tmp_path, "a;b\n2,5;1.234\n3,5;980\n").numbers("b")


@pytest.mark.parametrize(
    "text",
    [
        "2024-08-13T14:30:00",
        "2024/8/13 14:30",
        "13.08.2024 14:30",
        "8/13/2024 2:30 PM",
        "2024年8月13日 下午2:30",
        "2024年8月13日14时30分",
        "Tue, 13 Aug 2024 14:30:00",
        "August 13th, 2024 2:30pm",
        "13-Aug-24 14:30",
        "2024:08:13 14:30:00",
        "20240813_1430",
        "2024/08/13 22:30 +08:00",
        datetime(2024, 8, 13, 14, 30),
    ],
)
def test_date_spellings(text):
    assert column(text).holds_dates("x")
    assert moment_at(column(text).times("x")[0]) == datetime(2024, 8, 13, 14, 30)


def test_day_and_month_are_settled_by_the_column():
    assert moment_at(column("01/02/2024", "13/02/2024").take([0]).times("x")[0]) == datetime(2024, 2, 1)
    assert moment_at(column("01/02/2024", "01/13/2024").times("x")[0]) == datetime(2024, 1, 2)
    assert column("12:00", "36:30").times("x").tolist() == [12, 36.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], "could be 2 January 2024 or 1 February 2024"),
        (["13/02/2024", "02/14/2024"], "some dates put the day first"),
        (["2024-02-01", "2024-02-30"], "row 2: .* not a day and time that exists"),
        (["2024-02-01", "12"], "row 2: .* not a date"),
        (["23:00", "01:00"], "Type the date too"),
        (["2024-02-01 10:00Z", "2024-02-01 11:00"], "row 2: .* no time zone"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).times("x")


def test_serial_numbers_are_dates_only_under_a_name_for_time(tmp_path):
    sheet = saved(tmp_path, "taken,timestamp,counts\n45517.50,1723550400,45517\n")
    assert {moment_at(sheet.times(name)[0]) for name in ("taken", "timestamp")} == {datetime(2024, 8, 13, 12)}
    assert sheet.times("counts").tolist() == [45517]
    sheet = saved(tmp_path, "id;time\na;45517,5\nb;N/A\nc;45518\n")
    np.testing.assert_array_equal(sheet.times("time") - sheet.times("time")[0], [0, np.nan, 12])


def test_labels_agree_but_ids_stay_apart():
    cells = [1, 1.0, " 1", "1.0", "007", "1.10", "1.1", "RIPE", "ripe", "ripe", "ripe.", "None", "n/a"]
    assert column(*cells).labels("x").tolist() == [*"1111", "007", "1.10", "1.1", *["ripe"] * 4, "None", ""]


def test_paths_are_found_as_windows_would_find_them(tmp_path):
    folder = tmp_path / "trial"
    photo = folder / "照片" / "Day1" / "Leaf.JPG"
    photo.parent.mkdir(parents=True)
    photo.touch()
    cells = [r"照片\day1\leaf.jpg", str(photo), r"D:\data\trial\照片\Day1\Leaf.JPG", "照片/Day1/Leaf"]
    sheet = saved(folder, "n,photo\n" + "".join(f"1,{cell}\n" for cell in [*cells, r"D:\other\Leaf.JPG", ""]))
    *found, elsewhere, blank = sheet.paths("photo")
    assert all(path.samefile(photo) for path in found)
    assert not elsewhere.exists()
    assert blank is None
    assert sheet.file_columns({".jpg"}) == ["photo"]


def test_folders_serve_as_sheets(tmp_path):
    for name in ["ripe/10.jpg", "ripe/2.JPG", "ripe/._2.jpg", "green/1.png", "green/Thumbs.db"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    classes = read_sheet(tmp_path)
    assert classes.table["photo"].tolist() == ["green/1.png", "ripe/2.JPG", "ripe/10.jpg"]
    assert classes.labels("label").tolist() == ["green", "ripe", "ripe"]
    assert read_sheet(tmp_path / "ripe").paths("file") == [tmp_path / "ripe/2.JPG", tmp_path / "ripe/10.jpg"]


ROWS = [["cure", "photo", "moisture"], [None, "1.jpg", 0.855], [None, "2.jpg", 0.6], ["B", "3.jpg", 0.1225]]


def write_xlsx(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write(0, 0, "Weighed in August")
        sheet = book.add_worksheet("Leaves")
        sheet.merge_range(0, 0, 0, 2, "Trial 3")
        for index, row in enumerate(ROWS, 1):
            sheet.write_row(index, 0, row, book.add_format({"num_format": "0.0%"}))
        sheet.merge_range(2, 0, 3, 0, "A")
        sheet.write_blank(2000, 16_000, None, book.add_format({"bold": True}))
    return path


def rewritten(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    before, parts[part] = parts[part], change(parts[part])
    assert before != parts[part]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


def test_xlsx_with_merged_cells_percent_format_and_a_notes_tab(tmp_path):
    path = write_xlsx(tmp_path / "a.xlsx")
    assert_clean(read_sheet(path))
    # Other programs order and quote the attributes differently.
    assert_clean(read_sheet(rewritten(path, "xl/worksheets/sheet2.xml", lambda xml: xml.replace(b'"', b"'"))))


def test_xls_with_merged_cells_and_percent_format(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Leaves", cell_overwrite_ok=True)
    for index, row in enumerate(ROWS):
        for place, cell in enumerate(row):
            sheet.write(index, place, cell, xlwt.easyxf(num_format_str="0.00%"))
        when = datetime(2024, 8, 13, 14, 30) if index else "taken"
        sheet.write(index, 3, when, xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm"))
    sheet.write_merge(1, 2, 0, 0, "A")
    book.save(tmp_path / "a.xls")
    assert_clean(read_sheet(tmp_path / "a.xls"))
    assert moment_at(read_sheet(tmp_path / "a.xls").times("taken")[0]) == datetime(2024, 8, 13, 14, 30)


def test_a_percent_sign_that_is_only_printed_scales_nothing(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["moisture"])
    book.active.append([85])
    book.active["A2"].number_format = '0"%"'
    book.save(tmp_path / "a.xlsx")
    assert read_sheet(tmp_path / "a.xlsx").numbers("moisture").tolist() == [85]


def test_two_worksheets_of_samples_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for year in (2023, 2024):
            pd.DataFrame({"photo": ["1.jpg"], "year": [year]}).to_excel(
                book, sheet_name=str(year), index=False
            )
    with pytest.raises(InputError, match=r"several worksheets: 2023, 2024.*a\.xlsx#2023"):
        read_sheet(tmp_path / "a.xlsx")
    assert read_sheet(f"{tmp_path / 'a.xlsx'}#2024").numbers("year").tolist() == [2024]


@pytest.mark.parametrize("cell", [b'<c r="XFD1000001"><v>1</v></c>', b"<c t='n' r='XFD900000'><v>1</v></c>"])
def test_one_far_cell_is_refused_before_the_range_is_allocated(tmp_path, cell):
    path = write_xlsx(tmp_path / "a.xlsx")
    rewritten(path, "xl/worksheets/sheet2.xml", lambda xml: xml.replace(b"</row>", cell + b"</row>", 1))
    with pytest.raises(InputError, match="stray cells"):
        read_sheet(path)


def test_one_long_text_shown_in_many_cells_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 13_000)
    with pytest.raises(InputError, match="unpacks to more"):
        read_sheet(tmp_path / "a.xlsx")


PIECES = [*',;\t\n\n\n" .-/:%e019ax甲０²\x00\\#~', "1.jpg", "2024", "total", "1,234", "01/02/2024", "pm"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        sheet = saved(tmp_path_factory.getbasetemp(), text)
        for name in sheet.table.columns:
            for read in (sheet.labels, sheet.paths):
                assert len(read(name)) == len(sheet)
            assert len(sheet.times(name, strict=False)) == len(sheet.numbers(name, strict=False))
    except InputError as error:
        assert "leaves.csv" in str(error)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,"]))
def test_numbers_come_back_in_any_national_spelling(tmp_path_factory, cents, marks):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    sheet = saved(tmp_path_factory.getbasetemp(), "id;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert sheet.numbers("x").tolist() == [value / 100 for value in cents]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(4, 5000), st.integers(0, 255))
def test_a_damaged_workbook_is_read_rightly_or_refused(tmp_path_factory, place, byte):
    path = write_xlsx(tmp_path_factory.getbasetemp() / "damaged.xlsx")
    data = path.read_bytes()
    path.write_bytes(data[:place] + bytes([byte]) + data[place + 1 :])
    try:
        sheet = read_sheet(path)
    except InputError:
        return
    assert_clean(sheet)
