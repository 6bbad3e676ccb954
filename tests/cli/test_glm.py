import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from poissa.cli.main import app

ODD_NAME = "=$x^$ <b>[red]"


@pytest.fixture
def days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    frame = pd.DataFrame(
        {
            "days": rng.negative_binomial(1, 1 / (1 + np.exp(1 + x))),
            ODD_NAME: x,
            "team": ["pilot", *rng.choice(["a", "b"], 198), None],
        }
    )
    frame.to_csv("t.csv", sep=";", decimal=",", index=False)
    return frame["days"][:-1]


def run(arguments):
    return CliRunner().invoke(app, f"glm t.csv --response days {arguments}")


def test_json_lists_the_six_models(days):
    result = run("--json")
    found = json.loads(result.stdout)
    assert [model["family"] for model in found["models"]] == [
        *("poisson", "negbin", "hurdle-poisson", "hurdle-negbin", "zip", "zinb")
    ]
    assert (found["rows"], found["dropped_rows"], found["increments"]) == (199, 1, [])
    for model in found["models"]:
        assert model["aic"] == pytest.approx(2 * model["parameters"] - 2 * model["loglik"])
    assert "pilot" not in result.output


def test_groups_give_increments(days):
    Path("s.toml").write_text('columns.team.group = "work"')
    found = json.loads(run("--study s.toml --family poisson --json").stdout)
    assert [fit["groups"] for fit in found["increments"]] == [[], ["work"], ["work", "others"]]
    assert [fit["groups"] for fit in found["models"]] == [["work", "others"]]
    alone = stats.poisson.logpmf(days, days.mean()).sum()
    assert found["increments"][0]["loglik"] == pytest.approx(alone)
    assert f"{2 - 2 * alone:.1f}" in run("--study s.toml --family poisson").stdout


def test_tables_and_figure_keep_names_as_text(days):
    result = run("--family poisson --family hurdle-negbin --out results/glm")
    assert "Best: hurdle-negbin" in result.stdout
    assert ODD_NAME in result.stdout
    ratios = pd.read_csv("results/glm/glm_ratios.csv")
    assert ratios["part"].tolist() == ["any absence"] * 2 + ["count"] * 2
    assert ratios["low95"][2] < np.e < ratios["high95"][2]
    assert not ratios["term"][0].startswith("=")
    assert len(pd.read_csv("results/glm/glm_models.csv")) == 2
    assert ODD_NAME in ElementTree.parse("results/glm/glm_ratios.svg").getroot().itertext()

    run("--family poisson --predictors , --out results/glm")
    assert [path.name for path in Path("results/glm").iterdir()] == ["glm_models.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--family gamma", "family: choose from poisson"),
        ("--predictors height", "no column named height"),
        ("--out t.csv", "this is a file"),
    ],
)
def test_bad_arguments(days, arguments, message):
    result = run(arguments)
    assert result.exit_code == 1
    assert message in result.stderr


def test_the_figure_draws_each_ratio_where_its_axis_says(days):
    run("--family poisson --out results")
    svg = ElementTree.parse("results/glm_ratios.svg").getroot()
    ticks = {text.text: float(text.get("x")) for text in svg.findall("{*}text")}
    dots = np.array([float(dot.get("cx")) for dot in svg.findall("{*}circle")])
    drawn = 2 ** ((dots - ticks["1"]) / (ticks["2"] - ticks["1"]))
    assert drawn == pytest.approx(pd.read_csv("results/glm_ratios.csv")["ratio"], rel=0.01)
