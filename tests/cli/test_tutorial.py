"""Follows docs/tutorial.md, with the server on free ports."""

import re
import runpy
import shlex
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from poissa.cli.main import app
from poissa.server import Server, Settings
from poissa.training.simulate import simulate_cohort

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run(words):
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0, result.output
    return result.output


def test_from_raw_files_to_a_served_forecast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    printed, addresses = {}, {}
    with ExitStack() as running:
        for language, title, body in BLOCK.findall(PAGE.read_text(encoding="utf-8")):
            if language != "sh":
                with Path(title or "study.toml").open("a", encoding="utf-8") as file:
                    file.write(body)
                continue
            match shlex.split(body.replace("\\\n", "")):
                case ["python", "-m", module]:
                    runpy.run_module(module, run_name="__main__")
                case ["poissa", "serve", "--port", port, "--metrics-port", _]:
                    server = running.enter_context(Server(Settings(port=0, metrics_port=0)))
                    assert server.wait_until_serving(60)
                    addresses[f"127.0.0.1:{port}"] = server.address
                case ["poissa", command, *words]:
                    words = [addresses.get(word, word) for word in words]
                    printed[command] = run(
                        [command, *words, *["--workers=1"] * (command == "train")]
                    )
                case unknown:
                    pytest.fail(f"cannot run {unknown}")

    assert "pain_impairment: read 99 as no answer" in printed["check"]
    assert "Left out email" in printed["check"]
    table = pd.read_csv("training.csv")
    truth = simulate_cohort(600, missing=0)
    assert table["absence_days"].tolist() == truth["absence_days"].tolist()
    assert table.filter(like="deps_").sum(axis=1).tolist() == truth["deps_score"].tolist()
    forecasts = pd.read_csv("forecasts.csv", index_col="employee_id")
    low, high = forecasts.loc["N1"], forecasts.loc["N2"]
    assert forecasts["error"].isna().all()
    assert high["mean_days"] > 3 * low["mean_days"]
    assert high["p_any"] > low["p_any"]
    assert high["missing"] == "bmi"


def test_the_simulated_files_replace_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spells.csv").write_text("mine")
    with pytest.raises(SystemExit, match=r"spells\.csv exists"):
        runpy.run_module("poissa.training.absence_register.example", run_name="__main__")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
