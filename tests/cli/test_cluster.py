import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from poissa.cli.main import app
from tests.how_to import run_how_to
from tests.training.dirichlet import diabetes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(settings="sweeps = 20\ndoublings = 0\nchains = 2", out="out", first=4000):
    deaths = [first, *range(4001, 4015), *range(900, 915)]
    pd.DataFrame({"id": [f"=P{at}" for at in range(30)], "deaths": deaths}).to_csv(
        "d.csv", index=False
    )
    Path("s.toml").write_text(f"[fitting.dp]\n{settings}")
    return CliRunner().invoke(
        app, f"cluster d.csv --response deaths --study s.toml --out {out} --json"
    )


def test_the_how_to_recovers_the_exact_posterior():
    (printed,) = run_how_to("clustering.md")
    labels = pd.read_csv("clusters/labels.csv")
    pairwise = pd.read_csv("clusters/pairwise.csv", index_col="row").drop(columns="cluster")
    found = pairwise.loc[labels["row"], labels["row"].astype(str)].to_numpy()
    assert np.abs(found - diabetes.PAIRWISE).max() < 0.03
    for method in ("least_squares", "binder", "cluster"):
        assert (3 - labels[method]).tolist() == diabetes.LEAST_SQUARES
    fits = pd.read_csv("clusters/coefficients.csv", index_col=["cluster", "term"])
    # R: glm(deaths ~ I(age - 55), poisson, offset = log(population))
    assert fits.loc["all", "mean"].tolist() == pytest.approx([-9.4245, 0.10369], rel=0.003)
    assert fits.loc["all", "sd"].tolist() == pytest.approx([0.0616, 0.00242], rel=0.15)
    assert fits.loc[("2", "intercept"), "mean"] > fits.loc[("1", "intercept"), "mean"] + 0.3
    assert "9, 7" in printed and "M-20" not in printed
    assert Path("clusters/confidence.png").read_bytes().startswith(b"\x89PNG")
    assert {path.name for path in Path().iterdir()} == {"clusters", "diabetes.csv", "study.toml"}
    assert not any(path.stat().st_mode & 0o077 for path in Path("clusters").iterdir())


def test_a_short_run_on_large_counts_says_that_it_has_not_mixed():
    result = run()
    summary = json.loads(result.stdout)
    assert result.exit_code == 1 and "have not mixed" in result.stderr
    assert (summary["mixed"], summary["cluster_sizes"]) == (False, [15, 15])
    assert "=P" not in result.output
    assert set(pd.read_csv("out/labels.csv")["warning"]) == {"not mixed"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": "mass = 0"}, "fitting.dp.mass"),
        ({"first": -7}, "row 2, deaths"),
        ({"out": "d.csv"}, "is a file"),
        ({"out": "earlier"}, "already exists"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(change, message):
    Path("earlier").mkdir()
    Path("earlier/labels.csv").write_text("kept")
    result = run(**change)
    assert result.exit_code == 1 and message in result.stderr
    assert Path("earlier/labels.csv").read_text() == "kept"
