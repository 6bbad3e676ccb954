import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from poissa.errors import InputError
from poissa.tables import TableWriter, read_table, write_table, writing

EXTENSIONS = ["csv", "tsv", "parquet", "xlsx", "jsonl"]
RISKY = pd.DataFrame({"=name": ["=1+1", "+a", "-b", "@c", "a;=1", "'=d", "-1"], "n": -2.5})


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_frames_whose_types_change_make_one_private_file(tmp_path, extension):
    path = tmp_path / f"t.{extension}"
    with TableWriter(path) as writer:
        writer.write(pd.DataFrame({"id": ["007"], "x": [1], "error": [None], "y": [np.nan]}))
        writer.write(pd.DataFrame({"id": ["ä"], "x": [-0.5], "error": ['a, "b"'], "y": ["c"]}))
        assert not path.exists()
    assert read_table(path, text_columns=["id"]).fillna("").to_dict("list") == {
        "id": ["007", "ä"],
        "x": [1, -0.5],
        "error": ["", 'a, "b"'],
        "y": ["", "c"],
    }
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_interruption_leaves_the_old_file(tmp_path, extension):
    path = tmp_path / f"t.{extension}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), TableWriter(path) as writer:
        writer.write(RISKY)
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_risky_text_reads_back_unchanged(tmp_path, extension):
    write_table(RISKY, tmp_path / f"t.{extension}")
    assert_frame_equal(read_table(tmp_path / f"t.{extension}").reset_index(drop=True), RISKY)


def test_csv_text_is_no_formula(tmp_path):
    write_table(RISKY.astype({"=name": "category"}), tmp_path / "t.csv")
    text, numbers = zip(*csv.reader((tmp_path / "t.csv").read_text().splitlines()), strict=True)
    assert text == ("'=name", "'=1+1", "'+a", "'-b", "'@c", "a;'=1", "''=d", "-1")
    assert set(numbers[1:]) == {"-2.5"}


def test_excel_text_is_no_formula(tmp_path):
    write_table(RISKY, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert sheet["B2"].value == -2.5


def test_too_many_rows_for_excel(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_EXCEL_ROWS", 3)
    with pytest.raises(InputError, match="write CSV or Parquet"):
        write_table(RISKY, tmp_path / "t.xlsx")


@pytest.mark.parametrize(("name", "cause"), [("t.pdf", "extension"), ("no/t.csv", "folder")])
def test_a_bad_path_is_reported_on_opening(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), TableWriter(tmp_path / name):
        pytest.fail("the writer opened")
