"""The how-to pages on effects, coefficient priors and MCMC do what they say."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from poissa.client import Client
from poissa.model.storage import load_model
from poissa.training import fit, read_study
from tests.how_to import run_how_to
from tests.server.harness import worker
from tests.training.mixed.support import estimates


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def registered(folder):
    (path,) = folder.rglob("model.json")
    return load_model(path)


def report(folder):
    (path,) = folder.rglob("report.html")
    return path.read_text(encoding="utf-8")


def test_random_effects_win_register_and_serve_an_unseen_team(tmp_path):
    trained, _ = run_how_to("random-effects.md")
    model = registered(tmp_path)
    assert "Registered" in trained
    assert model.name == "negbin/linear"
    assert "intraclass correlation" in report(tmp_path)
    with worker(model, tmp_path) as server, Client(server.address) as client:
        served = client.predict(pd.read_csv("new.csv"), effects=True)
    written = pd.read_csv("forecasts.csv")
    assert served["pooled"].tolist() == ["", "team"]
    assert served["mean_days"].to_numpy() == pytest.approx(written["mean_days"], rel=1e-3)


def test_correlated_errors_recover_their_range(tmp_path):
    run_how_to("correlated-errors.md")
    released = estimates(registered(tmp_path))
    study = read_study("study.toml")
    exact = estimates(fit(pd.read_csv("years.csv"), model="poisson/linear", study=study))
    for name, truth in {"range": 3, "sd": 0.7}.items():
        found = exact["Correlated errors", name]
        assert found.low < truth < found.high
        assert (
            abs(released["Correlated errors", name].mean - found.mean)
            < (found.high - found.low) / 6
        )


def test_coefficient_priors_compete(tmp_path):
    (output,) = run_how_to("coefficient-priors.md")
    assert "failed" not in output
    assert "Coefficients" in report(tmp_path)


def test_two_groups_of_days_give_the_ratio_of_means(capsys):
    run_how_to("two-groups.md", "Days of absence")
    means = pd.read_csv("days.csv").groupby("group")["days"].mean()
    ratio, low, high = map(float, capsys.readouterr().out.split())
    assert ratio == pytest.approx(means["coached"] / means["control"], abs=0.005)
    assert low < 0.5 < high < 1


def test_two_groups_give_students_interval(capsys):
    pytest.importorskip("nutpie")
    run_how_to("two-groups.md", "A measurement: the Bayesian t-test")
    groups = pd.read_csv("trial.csv").groupby("group")["score"]
    result = stats.ttest_ind(groups.get_group("coached"), groups.get_group("control"))
    printed = np.array(capsys.readouterr().out.split(), dtype=float)
    low, high = result.confidence_interval()
    assert printed == pytest.approx([(low + high) / 2, low, high], abs=0.08 * (high - low))


def test_an_mcmc_model_is_registered_with_its_diagnostics(tmp_path):
    pytest.importorskip("nutpie")
    run_how_to("mcmc.md")
    assert len(registered(tmp_path).components) == 4
    assert "largest R-hat" in report(tmp_path)
