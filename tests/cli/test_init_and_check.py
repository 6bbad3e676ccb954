import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from poissa.cli.main import app
from poissa.cli.study_options import read_study_table
from poissa.model.storage import save_model
from poissa.training import fit, read_study
from poissa.training.simulate import simulate_cohort

ODD = 'Työ "kuorma" [1.a] \\ #\x7f'


@pytest.fixture
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = simulate_cohort(150).iloc[:, :10].rename(columns={"bmi": ODD})
    frame["job"] = ["Astronaut"] * 3 + ["clerk", 'say "cook"', "nurse"] * 49
    frame["comment"] = [f"my own words {at}" for at in range(150)]
    frame["shifts"] = np.resize([0, 1, 1, 0, 99], 150)
    frame["weight"] = [*np.resize(np.arange(55, 94), 138), *[99] * 12]
    frame.loc[0, "age"], frame.loc[1, ODD] = 999, 7654.5
    frame.to_csv("t.csv", index=False)
    return frame


def run(*arguments):
    return CliRunner().invoke(app, arguments)


def stored_model(study):
    frame = read_study_table(Path("t.csv"), study)
    save_model(fit(frame, study=study, model="negbin/linear"), "model.json")
    return Path("model.json").read_text(encoding="utf-8")


def test_a_draft_trains_to_the_same_model_as_no_study(survey):
    assert run("init", "t.csv").exit_code == 0
    assert stored_model(read_study("study.toml")) == stored_model(
        read_study(None, response="absence_days")
    )
    text = Path("study.toml").read_text(encoding="utf-8")
    draft = tomllib.loads(text)
    assert (draft["id"], draft["exclude"]) == ("employee_id", ["comment"])
    assert draft["columns"][ODD] == {"type": "numeric"}
    assert draft["columns"]["shifts"] == {"type": "binary", "levels": ["0", "1"], "missing": [99]}
    assert not [secret for secret in ("Astronaut", "7654", "own words", "S0000") if secret in text]


def test_a_draft_keeps_the_flags_and_asks_for_a_response_it_cannot_find(survey):
    survey.rename(columns={"absence_days": "y"}).to_csv("t.csv", sep="|", index=False)
    result = run("init", "t.csv", "--separator", "|", "--exposure", "weight", "--out", "s.toml")
    assert "give --response" in result.stderr
    study = read_study("s.toml", response="y")
    assert (study.file.separator, study.exposure) == ("|", "weight")
    assert run("check", "t.csv", "--study", "s.toml", "--response", "y").exit_code == 0


def test_init_writes_nothing_over_a_file_or_for_a_wrong_column(survey):
    Path("study.toml").write_text("mine")
    assert run("init", "t.csv").exit_code == 1
    assert run("init", "t.csv", "--response", "typo", "--out", "new.toml").exit_code == 1
    assert (Path("study.toml").read_text(), Path("new.toml").exists()) == ("mine", False)


def test_check_reports_types_gaps_duplicates_and_codes(survey):
    survey.iloc[[*range(150), 5, 6]].to_csv("t.csv", index=False)
    result = run("check", "t.csv", "--json")
    found = json.loads(result.stdout)
    columns = {column["name"]: column for column in found["columns"]}
    assert (result.exit_code, found["errors"]) == (0, [])
    counts = [found[key] for key in ("rows", "people", "duplicate_rows", "repeated_ids")]
    assert counts == [152, 150, 2, 2]
    assert [columns[name]["type"] for name in ("age", "sex", "job", "comment")] == [
        *("numeric", "binary", "categorical", None)
    ]
    assert columns["age"]["missing"] == survey["age"].isna().sum() + 1
    assert columns["weight"]["suspicious_codes"] == {"99": 12}
    assert any(warning.startswith("weight: 99 may be") for warning in found["warnings"])
    text = run("check", "t.csv").output
    assert "99 (12)" in text and "first at row 152" in text
    assert "Astronaut" not in text + result.output


def test_check_lists_every_columns_error_and_starts_with_trainings(survey):
    broken = survey.astype(object)
    broken.loc[3, "absence_days"], broken.loc[4, "age"], broken.loc[7, ODD] = -2, "old", "big"
    broken.to_csv("t.csv", index=False)
    result = run("check", "t.csv", "--json")
    errors = json.loads(result.stdout)["errors"]
    assert result.exit_code == 1
    assert [error.split(":")[0] for error in errors] == [
        *("row 5, absence_days", "row 6, age", f"row 9, {ODD}")
    ]
    assert errors[0] in run("train", "t.csv", "--response", "absence_days").stderr


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ('models = ["negbin/magic"]', "unknown structure"),
        ('validation = {method = "holdout", holdout_share = 0.01}', "fewer than 10 people"),
        ('id = "typo"', "no column named typo"),
        ("colour = 1", "no such setting"),
        ("file = {header_row = 900}", "row 900 is empty"),
    ],
)
def test_check_fails_on_a_study_that_training_would_refuse(survey, study, message):
    Path("s.toml").write_text(f'response = "absence_days"\n{study}')
    result = run("check", "t.csv", "--study", "s.toml", "--json")
    (error,) = json.loads(result.stdout)["errors"]
    assert (result.exit_code, message in error) == (1, True)
