import json
from pathlib import Path

import pytest

from poissa.cli.main import main
from poissa.registry import Registry, UnavailableError
from poissa.training.simulate import simulate_cohort


def outage(*_, **__):
    raise UnavailableError("the server does not answer")


def test_a_new_year_and_a_new_employer(model, cohort, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    Registry().register(model)

    def run(frame, *arguments, code=0):
        frame.to_csv("new.csv", index=False)
        with pytest.raises(SystemExit) as ended:
            main(["update", "new.csv", *arguments])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    assert "already learned" in run(cohort, code=1).err
    rows = simulate_cohort(80, seed=2).eval("absence_days = 3 * absence_days")
    result = json.loads(run(rows, "--promote", "--json").out)
    assert (result["name"], result["version"], result["alias"]) == (
        "sickness-absence",
        2,
        "champion",
    )
    assert result["cv_mlpd"] > result["parent_mlpd"]
    assert result["parent"] == Registry().versions()[1].parent == "models:/sickness-absence/1"
    page = Path(result["report"]).read_text()
    assert "S0000" not in page
    assert "set aside at random" in page

    assert "already learned" in run(cohort, code=1).err
    harbour = simulate_cohort(60, seed=3), "--name", "harbour"
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "register", outage)
        assert "The result is kept" in run(*harbour, code=1).err
    monkeypatch.setattr("poissa.training.update", None)
    printed = run(*harbour)
    assert "Registered harbour version 1 as champion" in printed.out
    assert Registry().load("models:/harbour@champion")[0].parent.uri == "models:/sickness-absence/2"
