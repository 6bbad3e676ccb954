"""Follows the tutorial and the how-to of one questionnaire, with the server on free ports."""

import json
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

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run(words):
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def follow(page):
    """What each command printed, and the variables of the page's Python."""
    printed, addresses, variables = {}, {}, {}
    with ExitStack() as running:
        for language, title, body in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
            if language == "python":
                exec(re.sub(r"127[\d.:]+", lambda found: addresses[found[0]], body), variables)
                continue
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
    return printed, variables


def test_a_year_with_a_register():
    printed, variables = follow("tutorial.md")
    assert "a holdout of the latest year" in printed["train"]
    assert "working days of sickness absence" in printed["predict"]
    assert "less than a year" not in printed["predict"]
    assert pd.read_csv("forecasts.csv")["error"].isna().all()
    units = pd.read_csv("units.csv")
    assert units["members"].sum() == len(pd.read_csv("today.csv"))
    forecasts, today = pd.read_csv("forecasts.csv"), pd.read_csv("today.csv")
    full_time_days = (forecasts["mean_days"] * today["work_share"]).groupby(today["unit"]).sum()
    assert units["mean_days"].tolist() == pytest.approx(full_time_days.tolist())
    run(["predict", "today.csv", "--by=unit", "--model=models:/sickness-absence/1", "--out=u.csv"])
    plain = pd.read_csv("u.csv").sort_values("unit")
    assert plain["mean_full_time_days"].tolist() == pytest.approx(full_time_days.tolist())
    assert forecasts["invite"].sum() == int(0.08 * len(today))
    assert "in 100 people who answer like this" in Path("page.html").read_text(encoding="utf-8")
    reports = [page.read_text(encoding="utf-8") for page in Path().rglob("report.html")]
    assert any("baselines in 2022 to 2025" in report for report in reports)
    assert "version 2 as champion" in printed["update"]
    first = ["--model", "models:/sickness-absence/1", "--json"]
    checked = CliRunner().invoke(app, ["evaluate", "years.csv", *first])
    assert json.loads(checked.stdout)["rows"] == (pd.read_csv("years.csv")["year"] == 2026).sum()
    assert variables["after"] > 1.2 * variables["before"]


def test_one_questionnaire():
    printed, _ = follow("how-to/one-questionnaire.md")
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
    assert high["missing"].startswith("bmi")


def test_the_simulated_files_replace_nothing(tmp_path):
    Path("spells.csv").write_text("mine")
    with pytest.raises(SystemExit, match=r"spells\.csv exists"):
        runpy.run_module("poissa.training.absence_register.example", run_name="__main__")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
