import json
import traceback
import unicodedata
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from poissa.errors import InputError
from poissa.tables import ReadOptions, delimited, labelled, read_chunks, read_table, reading

CLEAN = "id,ikä,työ,bmi\n001,41,yö,22.5\n002,35,None,\n010,58,päivä,1031.25\n"
FINNISH = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "id": ["001", "002", "010"],
        "ikä": [41, 35, 58],
        "työ": ["yö", "None", "päivä"],
        "bmi": [22.5, np.nan, 1031.25],
    }
)


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, text_columns=["ID"], options=ReadOptions(**options))

    return save_and_read


def assert_clean(frame):
    assert_frame_equal(frame.reset_index(drop=True), EXPECTED)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SAVED = {
    "clean": CLEAN,
    "finnish": FINNISH,
    **{name: FINNISH.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-32")},
    **{name: FINNISH.encode(name) for name in ("mac_roman", "utf-16-le")},
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , ").replace("yö ", "yö\u00a0"),
    "space before quote": CLEAN.replace(",päivä", ', "päivä"'),
    "title": "Survey, spring\n\nExported;2024\n" + FINNISH,
    "padded title": "Survey;;;\n;;;\n" + FINNISH,
    "group names": "who,,answers,\n" + CLEAN,
    "sep line": "sep=;\n" + FINNISH,
    "empty rows": CLEAN.replace("002", "\n  \n,,,\n002") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("None,", "None,,"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "full-width": CLEAN.replace("22.5", "２２．５"),
    "marker": CLEAN.replace("None,", "None,#N/A"),
    "thousands spaces": FINNISH.replace("1031", "1\u00a0031"),
    "thousands points": FINNISH.replace("1031", "1.031"),
    "thousands commas": CLEAN.replace("1031.25", '"1,031.25"'),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_the_same(read, name):
    assert_clean(read(SAVED[name]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_a_lone_finnish_letter_far_down(read, encoding):
    frame = read(("id,x\n" + "1,ei\n" * 20_000 + "2,kyllä\n").encode(encoding))
    assert frame["x"].iloc[-1] == "kyllä"


def test_index_is_the_row_that_a_spreadsheet_shows(read):
    frame = read('Title\n\nid,Long   name \n1,"two\nlines"\n\n \n2,b\n')
    assert (frame.index.name, list(frame.index)) == ("row", [4, 7])
    assert list(frame.columns) == ["id", "Long name"]


def test_semicolons_inside_answers_are_not_separators(read):
    assert list(read("id,pain\n1,neck;back\n2,knee;hip\n")["pain"]) == ["neck;back", "knee;hip"]


def test_a_typo_spoils_one_cell(read):
    numbers = pd.to_numeric(read("id;x\n1;1,5\n2;2,x\n3;−3,25\n")["x"], errors="coerce")
    np.testing.assert_array_equal(numbers, [1.5, np.nan, -3.25])


@pytest.mark.parametrize(
    ("content", "options", "value"),
    [
        ("id,x\n1,1.234\n", {}, 1.234),
        ("id;x\n1;1,234\n", {}, 1.234),
        ("id;x\n1;239.554\n2;205.917\n", {}, 239.554),
        ("id;x;y\n1;1.234;0,5\n", {}, 1234),
        ('id,x,y\n1,"1,234",0.5\n', {}, 1234),
        ('id,x\n1,"1,234"\n', {"decimal": ","}, 1.234),
        ('id,x\n1,"1,234"\n', {"decimal": "."}, 1234),
        ('id,x\n1,"1,2"\n', {"decimal": "."}, "1,2"),
        ("id,x\n1,1.2.2024\n", {}, "1.2.2024"),
    ],
)
def test_decimal_marks(read, content, options, value):
    assert read(content, **options)["x"].iloc[0] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("id,x\n", "no rows"),
        ("id,x\n,\n", "no rows"),
        ('id,x\nsecret,"1,234"\n', "row 2, column x.*--decimal"),
        ("id;x\nsecret;950\n2;1.234\n", "row 3, column x.*--decimal"),
        ("1,41,secret\n2,35,b\n", "--header-row"),
        ("id,a,,b\nsecret,x,y,z\nq,r,s,t\n", "--header-row"),
        ('id,a\n1,2\n2,"secret\n' + "3,4\n" * 20, "row 3: a quote"),
        ("id,a,b\n1,2,3\n2,secret\n3,4,5\n", "row 3 has 2 cells"),
        ("id,a,b\n" + "1,2,3\n" * 60 + "1,2,3,secret\n", "row 62 has 4 cells"),
        ("id,a,\n" + "1,2,\n" * 60 + "1,2,secret\n", "row 62, column 3.*no name"),
        ('id,a,b\n1,2,"secret\n2,3,"x"\n', "row 2, column 3: a quote"),
        ("id,a\n1,2\nTotal,2\n", "row 3 is a totals row"),
        (("id,ä\n" + "1,2\n" * 300_000).encode() + b"1,secret\xe4\n", "--encoding"),
        (",".join(f"c{i}" for i in range(2001)) + "\n", "limit is 2,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refusals_name_the_cause_and_no_value(read, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(content)
    assert "secret" not in "".join(traceback.format_exception(caught.value, limit=0))


def test_settings_settle_what_the_file_cannot(read):
    assert_clean(read(CLEAN.encode("mac_roman"), encoding="mac_roman"))
    assert_clean(read(CLEAN.replace(",", ":"), separator=":"))
    assert_clean(read("a,b,c,d\n" + CLEAN, header_row=2))


@pytest.mark.parametrize(
    "bad", [{"encoding": "hex"}, {"separator": ";;"}, {"decimal": "x"}, {"header_row": "2-1"}]
)
def test_bad_settings(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        ReadOptions(**bad)


@pytest.mark.parametrize("extension", ["xlsx", "parquet", "jsonl", "sav", "dta", "pdf"])
def test_a_file_of_another_kind_is_refused(read, extension):
    with pytest.raises(InputError, match=rf"t\.{extension}: "):
        read(CLEAN, f"t.{extension}")


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_CELLS"])
def test_size_limits_bind_whole_tables_only(read, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 10)
    with pytest.raises(InputError, match="limit"):
        read(CLEAN)
    assert [len(chunk) for chunk in read_chunks(tmp_path / "t.csv", rows=2)] == [2, 1]


def test_workbook(tmp_path):
    rows = [[], [None, "Title"], [None, "id", "x", "day", "ok"]]
    rows += [[None, 12345678901, 1.234, date(2024, 2, 1), True], [None, "007", "2,5"]]
    frame = read_table(save_workbook(tmp_path / "t.xlsx", data=rows), text_columns=["id"])
    assert frame.loc[4].tolist() == ["12345678901", 1.234, "2024-02-01", "true"]
    assert frame.loc[5].tolist()[:2] == ["007", 2.5]


def test_several_sheets_need_a_choice(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", one=[["x"], [1]], two=[["x"], [2]])
    with pytest.raises(InputError, match="--sheet"):
        read_table(path)
    for sheet in ("TWO", 3):
        assert read_table(path, options=ReadOptions(sheet=sheet))["x"].item() == 2


def test_a_far_cell_is_refused_before_the_sheet_is_unpacked(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["AZ1000000"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="spans over"):
        read_table(tmp_path / "t.xlsx")


def test_parquet_types(tmp_path):
    columns = {"id": [12345678901.0], "a": pd.Categorical([" yes"]), "b": [datetime(2024, 2, 1)]}
    pd.DataFrame(columns, index=["r"]).to_parquet(tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", text_columns=["id"])
    assert frame.loc[1].tolist() == ["12345678901", "yes", "2024-02-01", "r"]


def test_json_lines_may_omit_keys(read):
    records = [{k: v for k, v in r.items() if pd.notna(v)} for r in EXPECTED.to_dict("records")]
    assert_clean(read("\ufeff" + "\n\n".join(map(json.dumps, records)), "t.jsonl"))


@pytest.mark.parametrize("block_cells", [8, 12, 1000])
@pytest.mark.parametrize("extension", ["sav", "dta"])
def test_value_labels_and_missing_codes(tmp_path, monkeypatch, extension, block_cells):
    monkeypatch.setattr(labelled, "_BLOCK_CELLS", block_cells)
    path = tmp_path / f"t.{extension}"
    frame = pd.DataFrame(
        {"id": [1, 2, 3, 4], "sex": [1, 2, 9, 1], "pain": [0, 10, 4, 5], "age": [30, 99, 41, 52]}
    )
    labels = {"sex": {1: "mies", 2: "nainen"}, "pain": {0: "no", 10: "worst"}, "age": {99: "eos"}}
    if extension == "sav":
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"sex": [9]})
    else:
        frame["sex"] = pd.Series([1, 2, "a", 1], dtype=object)
        pyreadstat.write_dta(
            frame, path, variable_value_labels=labels, missing_user_values={"sex": ["a"]}
        )
    assert read_table(path)["pain"].dtype == "int64"
    assert read_table(path, text_columns=["id"]).astype(object).fillna("").to_dict("list") == {
        "id": ["1", "2", "3", "4"],
        "sex": ["mies", "nainen", "", "mies"],
        "pain": [0, 10, 4, 5],
        "age": [30, "", 41, 52],
    }


def test_row_numbers_hold_across_blocks_with_uneven_rows(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    endings = np.random.default_rng(0).choice(
        ["{},a", "{},a,", '{},"a\n""b""\nc"', '{},5"a', " ", ""], 400
    )
    lines = [ending.format(row) for row, ending in enumerate(endings, 2)]
    frame = read("\n".join(["row,x", *lines]))
    assert list(frame.index) == list(frame["row"])
    assert len(frame) == sum("a" in line for line in lines)


CELLS = st.sampled_from(["1", "01", "1,5", "2.5", "1,234", "1 000", "-0,25", "x", "NA", "", "3+"])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(CELLS, min_size=1, max_size=8), st.integers(1, 4))
def test_a_cell_means_the_same_in_any_chunk(tmp_path_factory, cells, rows):
    path = tmp_path_factory.mktemp("chunks") / "t.csv"
    path.write_text("id;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells)))

    def meanings(frames):
        return [
            (row, cell if isinstance(cell, str) else f"{cell:g}")
            for frame in frames
            for row, cell in frame["x"].dropna().items()
        ]

    assert meanings(read_chunks(path, rows=rows)) == meanings([read_table(path)])


def test_a_sheet_of_notes_is_no_rival_to_the_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["Exported today"]}).to_excel(book, sheet_name="a", index=False)
        pd.DataFrame({"age": [30], "days": [2]}).to_excel(book, sheet_name="b", index=False)
    assert read_table(tmp_path / "t.xlsx").to_dict("list") == {"age": [30], "days": [2]}
