import json
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from poissa.cli.prepare import prepare
from poissa.errors import InputError

SPELLS = """Poissaolot 2023–2024;;;;

Nro;Alkoi;Päättyi;Laji;Tunnit
0041;28.12.2023;3.1.2024;Sairaus;
0041;2.1.2024;5.1.2024;sairaus;
0042;4.3.2024;;Sairaus;3,75
0042;1.7.2024;12.7.2024;Loma;
0099;5.2.2024;5.2.2024;Sairaus;
"""
ARGUMENTS = (
    "--spells s.csv --questionnaire q.csv --register-id-column nro --start-column alkoi "
    "--end-column päättyi --sickness-type sairaus --questionnaire-date 2024-01-01 "
    "--register-start 2023-01-01 --register-end 2024-12-31 "
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.csv").write_text(SPELLS, encoding="cp1252")
    Path("q.csv").write_text("id,age\n0041,30\n0042,45\n0043,60\n")
    app = typer.Typer()
    app.command()(prepare)
    return lambda more: CliRunner().invoke(app, ARGUMENTS + more, catch_exceptions=False).stdout


def written(name):
    table = pd.read_csv(name, dtype=str).filter(
        regex="^(id|age|file|row|reason)$|(absence|potential)_days"
    )
    return table.to_csv(index=False).splitlines()


def test_a_finnish_register_becomes_a_training_table(run):
    output = run("--out t.csv --unlisted exclude --left-out l.csv")
    assert written("t.csv") == [
        "id,age,absence_days,potential_days,previous_absence_days",
        "0041,30,5,262,2",
        "0042,45,1,252,0",
    ]
    assert "Left out of questionnaire, not in the register: 1 (row 4)" in output
    assert "0043" not in output
    assert written("l.csv")[1] == "spells,8,no questionnaire"


def test_employment_holidays_and_json(run):
    Path("e.csv").write_text("a,b\nnro,start\n0041,2020-01-01\n0043,2024-12-23\n")
    Path("h.csv").write_text("day\n2024-01-01\n2024-12-25\n")
    output = run(
        "--out t.csv --employment e.csv --holidays h.csv --json "
        "--file-option employment.header_row=2"
    )
    assert written("t.csv")[1:] == ["0041,30,4,260,2", "0043,60,0,6,"]
    assert json.loads(output)["not_in_register"] == 1


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--out t.csv", "--unlisted"),
        ("--out q.csv --unlisted zero", "overwrite"),
        ("--out t.csv --file-option spells.header_row=x", "--file-option"),
    ],
)
def test_a_refusal_writes_nothing(run, more, message):
    with pytest.raises(InputError, match=message):
        run(more)
    assert sorted(path.name for path in Path().iterdir()) == ["q.csv", "s.csv"]


@pytest.mark.parametrize(
    "holidays",
    [
        "2024-01-01\n2024-12-25\n",
        "1.1.2024,a\n25.12.2024,b\n",
        "Holidays 2024\n\n,day,name\n1,1.1.2024,a\n2,25.12.2024,b\n",
    ],
)
def test_holidays_need_no_header(run, holidays):
    Path("h.csv").write_text(holidays)
    output = run("--out t.csv --unlisted exclude --holidays h.csv --keep laji=sairaus")
    assert written("t.csv")[1] == "0041,30,4,260,2"
    assert "Joined id of the questionnaire to Nro of the spells." in output
    assert "Left out of spells, not among --keep: 1 (row 7)" in output


def test_a_year_left_out_is_told_once_with_its_contract(run):
    Path("e.csv").write_text("nro,start,end\n0041,2020-01-01,\n0042,2023-12-30,\n")
    output = run("--out t.csv --employment e.csv --every-year")
    assert "Rows left out, with no day to work: 1 (from employment row 3)" in output
    assert "Left out of employment" not in output
