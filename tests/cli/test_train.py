import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from poissa.cli import progress, training_run
from poissa.cli.main import main
from poissa.registry import Registry
from poissa.training.fitting.fitter import Fitter

TRAIN = ["train", "cohort.csv", "--response", "absence_days", "--workers", "1", "--folds", "2"]
TRAIN += ["--predictors", "deps_score, pain_impairment"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cohort):
    folder = tmp_path_factory.mktemp("train")
    cohort.to_csv(folder / "cohort.csv", index=False)
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([*TRAIN, *arguments])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    return run


def test_versions_aliases_and_child_runs(run, folder):
    from mlflow import MlflowClient

    first = json.loads(run("--model", "negbin/linear", "--model", "ordinal/none", "--json").out)
    assert (first["name"], first["version"], first["alias"]) == ("sickness-absence", 1, "champion")
    scores = {row["name"]: row["cv_mlpd"] for row in first["candidates"]}
    assert first["chosen"] == max(scores, key=scores.get)
    assert Path(first["report"]).is_file()
    assert first["predictors"] == ["deps_score", "pain_impairment"]
    model = Registry().load()[0]
    assert model.validation.cv_mlpd == first["cv_mlpd"]
    assert {c.question for c in model.comparisons} == {"deps_score", "pain_impairment"}

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("sickness-absence").experiment_id])
    children = [each for each in runs if "mlflow.parentRunId" in each.data.tags]
    assert {each.info.run_name: each.data.metrics["cv_mlpd"] for each in children} == scores

    assert "version 2 as challenger" in run("--model", "hurdle-negbin/linear").out
    assert "version 3 as champion" in run("--model", "hurdle-negbin/linear", "--promote").out
    assert len({version.fingerprint for version in Registry().versions()}) == 1

    weaker = run("--preset", "thesis", "--model", "poisson/linear", "--promote")
    assert "version 4 as challenger" in weaker.out
    assert "no clear gain" in weaker.err
    assert weaker.out.startswith("This model did not learn from the answers")


def test_max_questions(run):
    printed = run("--model", "negbin/linear", "--max-questions", "1", "--name", "short", "--json")
    model = Registry().load("models:/short@champion")[0]
    assert json.loads(printed.out)["predictors"] == list(model.questionnaire.names)
    assert len(model.questionnaire.names) == 1


def test_a_run_whose_fits_all_fail_registers_nothing(run, folder, cohort):
    Path("study.toml").write_text("max_days = 9\n")
    cohort.assign(absence_days=cohort.absence_days.clip(upper=9)).to_csv("cohort.csv", index=False)
    try:
        printed = run("--study", "study.toml", "--model", "three-part/none", "--name", "x", code=1)
    finally:
        cohort.to_csv("cohort.csv", index=False)
    assert "no candidate could be fitted" in printed.err
    assert Registry().versions("x") == []


def test_an_unusable_registry_ends_the_run_before_any_fit(run, monkeypatch):
    from mlflow import MlflowClient

    Registry().prepare()
    MlflowClient("sqlite:///mlflow.db").create_experiment("in-s3", "s3://bucket/folder")
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delattr(Fitter, "fit")
    assert "extra [s3]" in run("--name", "in-s3", code=1).err


def test_a_result_outlives_an_outage(run, folder, cohort, monkeypatch):
    def write_report_then_lose_the_store(training, pages, write=training_run.write_report):
        write(training, pages)
        (folder / "mlflow.db").rename("away.db")
        (folder / "mlflow.db").write_text("not a database, though long enough for one\n" * 9)

    arguments = ("--model", "negbin/linear", "--id", "employee_id", "--name", "late", "--json")
    with monkeypatch.context() as patch:
        patch.setattr(training_run, "write_report", write_report_then_lose_the_store)
        assert "The result is kept" in run(*arguments, code=1).err
    (kept,) = folder.glob("poissa-unregistered-*")
    assert kept.stat().st_mode & 0o077 == 0
    stored = "".join(file.read_text() for file in kept.rglob("*") if file.is_file())
    assert not [person for person in cohort.employee_id if person in stored]
    assert "The result is kept" in run(*arguments, code=1).err
    Path("away.db").replace("mlflow.db")
    with monkeypatch.context() as patch:
        patch.delattr(training_run, "train")
        assert "unexpected NameError" in run(*arguments, "--seed", "1", code=70).err
        resumed = json.loads(run(*arguments).out)
    assert not kept.exists() and Path(resumed["report"]).is_file()
    again = json.loads(run(*arguments).out)
    assert (resumed["version"], resumed["alias"], again["version"]) == (1, "champion", 2)
    assert list(resumed) == list(again) and resumed["estimates"] == again["estimates"]
    assert len({Registry().load(f"models:/late/{number}")[0].digest for number in (1, 2)}) == 1


def test_progress_on_a_pipe_is_a_few_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.01)
    with progress.show_progress() as advance:
        for done in range(1000):
            advance(done, 1000)
        time.sleep(0.3)
    out, err = capsys.readouterr()
    assert out == "" and 1 <= err.count("\n") < 12
    assert err.splitlines()[-1].startswith("Comparing candidates: 999 of 1000 fits (0:00:0")


def test_the_demo_moves_a_forecast_and_leaves_nothing(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "200"}
    command = [sys.executable, "-m", "poissa", "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0
    assert all(re.search(r"\(\d:\d\d:\d\d\)$", line) for line in done.stderr.splitlines())
    days = dict(re.findall(r"^ +(before|after) +([\d.]+)", done.stdout, re.MULTILINE))
    assert float(days["after"]) > float(days["before"])
    assert "a holdout of the latest year" in done.stdout
    assert "95% interval" in done.stdout
    assert list(tmp_path.iterdir()) == []
