"""Simulated files shaped like the exports of survey tools, HR systems and statistics packages."""

import io
import uuid
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from poissa.errors import InputError
from poissa.tables import ReadOptions, read_chunks, read_table

BODY = "1,41,3\n2,35,0\n3,58,7\n"


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, **options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "t.csv", options=ReadOptions(**options))

    return save_and_read


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ('id,Q1,Q2\nWho,Age?,Days?\n"{""ImportId"":""a""}",b,c\n', ["id", "Q1", "Q2"]),
        ("ResponseId,Q1,Q2\nResponse ID,Age?,Days?\n", ["ResponseId", "Q1", "Q2"]),
        ("id,Age,Days\n,Open-Ended Response,Response\n", ["id", "Age", "Days"]),
        ("id,Pain,\nOpen-Ended Response,Back,Head\n", ["id", "Pain: Back", "Pain: Head"]),
    ],
)
@pytest.mark.parametrize("header_row", [None, 1])
def test_a_survey_tools_header_rows(read, header, names, header_row):
    frame = read(header + BODY, header_row=header_row)
    assert (list(frame), frame.iloc[:, 2].tolist()) == (names, [3, 0, 7])
    assert "the header is rows 1-" in frame.attrs["notes"][0]


def test_a_row_of_units_is_asked_about(read):
    text = "id,age,absent\n,years,days\n" + BODY
    with pytest.raises(InputError, match="--header-row 1-2"):
        read(text)
    assert read(text, header_row="1-2")["age"].tolist() == [41, 35, 58]
    assert len(read(text, header_row=1)) == 4


def test_a_ticked_option_that_repeats_its_heading_is_an_answer(read):
    assert len(read("who,Back pain\nann,Back pain\nbo,\ncai,Back pain\n")) == 3


def test_repeated_headings_are_numbered(read):
    assert list(read("id,Other,other\n" + BODY)) == ["id", "Other (column 2)", "other (column 3)"]


def test_a_space_before_a_quoted_separator(read):
    assert read('id, "a, b"\n1, "x, y"\n2, z\n')["a, b"].tolist() == ["x, y", "z"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("id;płeć;dział\n1;mężczyzna;księgowość\n", "cp1250"), ("id;пол\n1;мужской\n", "cp1251")],
)
def test_another_encoding_is_read_and_named(read, text, encoding):
    frame = read(text.encode(encoding))
    assert frame.equals(read(text))
    assert encoding[2:] in frame.attrs["notes"][0]
    assert read(text).attrs["notes"] == ()


@pytest.mark.parametrize("answer", ["yö päivä", "Größe", "don’t know", "5 €"])
def test_a_windows_file_with_few_accents(read, answer):
    text = "id;x\n" + "".join(f"{n};{answer}\n{n};male\n" for n in range(30))
    assert read(text.encode("cp1252"))["x"].iloc[0] == answer


def test_mixed_encodings_are_refused(read):
    with pytest.raises(InputError, match="line 3 is UTF-8, but others are not"):
        read("id,x\n1,kyllä\n".encode("cp1252") + "2,kyllä\n".encode())


def test_total_can_be_an_answer(read, tmp_path):
    assert len(read("disability,age\nnone,41\npartial,35\ntotal,58\n")) == 3
    with pytest.raises(InputError, match="row 4 is a totals row"):
        read("unit,days\na,41\nb,35\nTotal,76\n")
    with pytest.raises(InputError, match="totals row"):
        list(read_chunks(tmp_path / "t.csv", rows=1))


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (pa.array([Decimal("42.00")]), "42"),
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7))),
        (pa.array([uuid.UUID(int=255).bytes], pa.binary(16)), str(uuid.UUID(int=255))),
        (pa.array([date(9999, 12, 31)]), "9999-12-31"),
        (pa.array([datetime(9999, 12, 31)]), "9999-12-31"),
        (pa.array([datetime(2024, 3, 4, 22, tzinfo=UTC)]), "2024-03-04 22:00:00Z"),
        (pa.array([timedelta(hours=27.75)]), "27:45"),
        (pa.array(["a"], pa.string_view()), "a"),
    ],
)
def test_parquet_cells_as_text(tmp_path, cells, text):
    pq.write_table(pa.table({"x": cells}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", text_columns=["x"])["x"].item() == text


def test_a_pandas_index_and_an_ordered_category(tmp_path):
    order = ["junior", "middle", "senior"]
    frame = pd.DataFrame({"grade": pd.Categorical(["senior", "junior"], order, ordered=True)})
    frame.set_axis(pd.RangeIndex(101, 103, name="id")).to_parquet(tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet")
    assert found["id"].tolist() == [101, 102]
    assert found["grade"].dtype == frame["grade"].dtype


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_excel_shows_padded_ids_far_dates_and_midnight(tmp_path):
    book = workbook(
        ["id", "end", "at"],
        [42, date(9999, 12, 31), datetime(2024, 3, 5)],
        [43, date(2024, 1, 1), datetime(2024, 3, 5, 6)],
    )
    book.active["A2"].number_format = "000000"
    book.save(tmp_path / "t.xlsx")
    row = read_table(tmp_path / "t.xlsx", text_columns=["id"]).loc[2]
    assert row.tolist() == ["000042", "9999-12-31", "2024-03-05 00:00:00"]


def test_a_formula_never_calculated_is_no_blank(tmp_path):
    workbook(["id", "days"], [1, 2], [2, "=1+2"]).save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 3, column 2: a formula has no saved value"):
        read_table(tmp_path / "t.xlsx")


def test_zip_headers_may_disagree_on_the_time(tmp_path):
    workbook(["id", "days"], [1, 2]).save(saved := io.BytesIO())
    data = bytearray(saved.getvalue())
    for part in zipfile.ZipFile(saved).infolist():
        data[part.header_offset + 10] ^= 1
    (tmp_path / "t.xlsx").write_bytes(data)
    assert read_table(tmp_path / "t.xlsx")["days"].item() == 2


def spss(tmp_path, values, labels, **settings):
    path = tmp_path / "t.sav"
    frame = pd.DataFrame({"x": values, "n": 1})
    pyreadstat.write_sav(frame, path, variable_value_labels={"x": labels}, **settings)
    return read_table(path)["x"]


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ({1: "calm", 5: "tense"}, {1: 1, 3: 3, 5: 5}),
        ({88: "None", 77: "Don't know/Not sure"}, {3: 3, 88: 0, 77: None}),
        ({10: "north", 20: "south", 30: "west"}, {10: "north", 30: "west"}),
        ({98: "on a pension"}, {98: "on a pension"}),
    ],
)
def test_a_code_reads_the_same_alone_and_in_company(tmp_path, labels, cells):
    for codes in (list(cells), *([code] for code in cells)):
        found = [None if pd.isna(cell) else cell for cell in spss(tmp_path, codes, labels)]
        assert found == [cells[code] for code in codes]


def test_a_label_declared_missing_is_no_step_of_the_scale(tmp_path):
    labels = {1: "low", 2: "middling", 3: "high", 4: "skipped the page"}
    settings = {"variable_measure": {"x": "ordinal"}, "missing_ranges": {"x": [4]}}
    column = spss(tmp_path, [1, 3, 4], labels, **settings)
    assert list(column.cat.categories) == ["low", "middling", "high"]


@pytest.mark.parametrize("extension", ["sav", "dta"])
def test_dates_in_statistics_packages(tmp_path, extension):
    frame = pd.DataFrame({"day": [date(2024, 2, 29)], "at": [datetime(2024, 3, 4, 22, 30)]})
    getattr(pyreadstat, f"write_{extension}")(frame, path := tmp_path / f"t.{extension}")
    assert read_table(path).loc[1].tolist() == ["2024-02-29", "2024-03-04 22:30:00"]


def test_one_impossible_date_does_not_stop_the_file(tmp_path):
    column = spss(tmp_path, [13_928_544_000, 1e15], {}, variable_format={"x": "DATETIME20"})
    assert column.tolist() == ["2024-02-29", "9999-12-31"]
