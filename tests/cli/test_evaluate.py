import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from poissa.cli.main import app
from poissa.registry import Registry, RunRecord
from poissa.training import fit
from poissa.training.data.fingerprint import fingerprint
from poissa.training.simulate import simulate_cohort

CHALLENGER = "models:/sickness-absence@challenger"


@pytest.fixture(scope="module")
def store(tmp_path_factory, model, cohort):
    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    plain = fit(cohort, response="absence_days", id="employee_id", model="negbin/none")
    Registry(uri).register(replace(model, baseline=plain.components))
    Registry(uri).register(plain)
    return uri


@pytest.fixture(autouse=True)
def table(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    rows = simulate_cohort(300, seed=9).assign(site=["[red]<b>north", "=south"] * 150)
    rows.loc[0, "smoking"], rows.loc[1:2, "absence_days"] = "SECRET", np.nan
    rows.to_csv("new.csv", index=False, sep=";", decimal=",")
    return rows[3:]


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", "new.csv", *arguments])


def test_json_counts_the_rows_and_compares_two_versions(table, model):
    result = run("--json", "--against", CHALLENGER, "--thresholds", "any, 5")
    found = json.loads(result.stdout)
    pmf = model.predict(table, pmf=True).filter(like="pmf_").to_numpy()
    observed = pmf[np.arange(297), table.absence_days.astype(int)]
    assert (found["rows"], found["refused"], found["no_response"]) == (297, 1, 2)
    assert found["mlpd"] == pytest.approx(np.log(observed).mean())
    assert found["against"]["mlpd"] == pytest.approx(found["baseline_mlpd"])
    assert found["against"]["model"] == "models:/sickness-absence/2"
    assert [event["days"] for event in found["thresholds"]] == [1, 5]
    assert [each["column"] for each in found["breakdowns"]] == ["sex", "age"]
    assert "SECRET" not in result.output
    assert found["observed_over_expected"][0]["observed"] == table.absence_days.sum()
    assert not found["training_table"]


def test_a_training_table_is_recognised_by_the_registrys_digest_too(model, cohort):
    digest = fingerprint(
        model.questionnaire.names, model.reader.read_table(cohort), cohort.absence_days.to_numpy()
    )
    Registry().register(replace(model, fingerprint=""), RunRecord(fingerprint=digest), name="old")
    cohort.to_csv("new.csv", index=False)
    result = run("--json", "--model", "models:/old/1")
    assert json.loads(result.stdout)["training_table"] and "trained on" in result.stderr


@pytest.mark.parametrize("models", [["--against", CHALLENGER], ["--model", CHALLENGER]])
def test_tables_and_the_page(models):
    result = run("--by", "site", "--by", "bmi", "--by", "employee_id", "--out", "a/b", *models)
    page = Path("a/b/evaluation.html").read_text(encoding="utf-8")
    assert result.exit_code == 0 and "no figures by employee_id" in result.stdout
    assert "&lt;b&gt;north" in page and "as refused: fewer than 10" in page
    assert "S000" not in page + result.output
    assert pd.read_csv("a/b/tables/by-bmi.csv").rows.sum() == 297
    assert pd.read_csv("a/b/tables/totals-by-site.csv").people.sum() == 297
    assert "By site, the 90% interval of total days held" in result.stdout
    assert Path("a/b/figures/days.svg").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--by", "region"], "no column named region"),
        (["--thresholds", "ten"], "whole numbers of days"),
        (["--thresholds", "400"], "from 1 to 366"),
        (["--out", "new.csv"], "this is a file"),
    ],
)
def test_bad_options_are_named(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 1 and message in result.stderr
