import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from poissa.model.summary import Validation
from poissa.registry import NotRegisteredError, Registry
from tests.cli.test_main import run


@pytest.fixture(autouse=True)
def _working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_with_no_store_nothing_is_made(tmp_path, capsys):
    assert run("models", "--json") == 0
    assert json.loads(capsys.readouterr().out) == {"name": "sickness-absence", "versions": []}
    assert (run("models"), run("promote", "1"), run("rollback")) == (0, 1, 1)
    assert capsys.readouterr().err.count("poissa train") == 3
    assert not list(tmp_path.iterdir())


def test_list_promote_and_roll_back(model, capsys):
    def listed():
        capsys.readouterr()
        assert run("models", "--name", "mill", "--json") == 0
        found = json.loads(capsys.readouterr().out)["versions"]
        return [(each["version"], each["aliases"], each["cv_mlpd"]) for each in found]

    first = replace(model, validation=Validation("5-fold", 400, 400, -1.8124, -1.9, 0.01))
    second = replace(model, questionnaire=replace(model.questionnaire, id_column=None))
    for each in (first, second):
        Registry().register(each, name="mill")
    assert listed() == [(1, ["champion"], -1.8124), (2, ["challenger"], None)]
    assert run("models", "--name", "mill") == 0
    assert "-1.812" in capsys.readouterr().out
    assert run("promote", "2", "--name", "mill") == 1
    assert "employee_id: no longer the id" in capsys.readouterr().err
    assert run("promote", "2", "--name", "mill", "--force") == 0
    assert listed() == [(1, [], -1.8124), (2, ["champion"], None)]
    assert run("rollback", "--name", "mill") == 0
    assert "Version 1 of mill is now the champion (was 2)" in capsys.readouterr().err
    assert run("rollback", "--name", "mill") == 1


def test_with_several_models_messages_point_to_the_name(model, capsys):
    Registry().register(model, name="mill")
    assert run("models") == 0
    assert "give its --name" in capsys.readouterr().err
    with pytest.raises(NotRegisteredError, match="`poissa models --name mill`"):
        Registry().resolve("models:/mill@challenger")


def test_mlflow_launches_training_as_a_job(cohort, tmp_path, monkeypatch):
    import mlflow

    cohort.iloc[:, :5].to_csv(data := tmp_path / "the survey.csv", index=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Registry()._store.uri)
    Registry().prepare()
    options = {"response": "absence_days", "id": "employee_id", "model": "negbin/linear"}
    project = str(Path(__file__).parents[2])
    parameters = {"data": str(data), "workers": 1, **options}
    job = mlflow.projects.run(project, parameters=parameters, env_manager="local")
    (version,) = Registry().versions()
    assert (version.model, version.aliases) == ("negbin/linear", ("champion",))
    assert mlflow.MlflowClient().get_run(job.run_id).data.tags["training_run_id"] == version.run_id
