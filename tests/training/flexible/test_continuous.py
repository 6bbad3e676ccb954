"""Continuous responses and curved terms, on simulated data with a known truth."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from poissa.cli.main import app
from poissa.errors import InputError
from poissa.model import load_model, save_model
from poissa.model.families import FAMILIES
from poissa.model.response_kinds import kind_of
from poissa.model.terms import Spline
from poissa.training import Study, fit, train
from poissa.training.report import write_report
from poissa.training.selection.stacking import stack

CONTINUOUS = [name for name, family in FAMILIES.items() if not kind_of(family).served]


def simulated(rows=300, seed=0, noise=lambda x, rng: rng.normal(0, 0.5, len(x))):
    rng = np.random.default_rng(seed)
    x, shift = rng.uniform(-2, 2, rows), rng.choice(["day", "night"], rows)
    return pd.DataFrame({"x": x, "shift": shift, "y": 2 * x + (shift == "night") + noise(x, rng)})


def heavy(x, rng):
    return 0.5 * rng.standard_t(3, len(x))


def widening(x, rng):
    return rng.normal(0, np.exp(0.6 * x))


@pytest.mark.parametrize(("centre", "scale"), [(1e9, 1e3), (-5.0, 1e-6), (0.0, 1e12)])
@pytest.mark.parametrize("family", CONTINUOUS)
def test_units_of_the_response_do_not_matter(family, centre, scale):
    frame = simulated()
    plain, moved = (
        fit(each, response="y", model=f"{family}/linear").predict(frame[:20], effects=True)
        for each in (frame, frame.assign(y=centre + scale * frame.y))
    )
    for column, origin in {"mean": centre, "q90": centre, "sd": 0, "effect.x": 0}.items():
        np.testing.assert_allclose((moved[column] - origin) / scale, plain[column], atol=1e-3)


@pytest.mark.parametrize(
    ("model", "noise", "name", "truth", "within"),
    [
        ("gaussian/linear", lambda x, rng: rng.normal(0, 0.5, len(x)), "residual sd", 0.5, 0.03),
        ("student-t/linear", heavy, "degrees of freedom", 3, 0.7),
        ("student-t/linear", heavy, "residual scale", 0.5, 0.05),
        ("gaussian-varying/linear", widening, "x: per unit", 0.6, 0.05),
    ],
)
def test_parameters_are_recovered_and_quantiles_hold(model, noise, name, truth, within):
    fitted, fresh = (
        fit(simulated(1500, 1, noise), response="y", model=model),
        simulated(2000, 2, noise),
    )
    assert {e.name: e.mean for e in fitted.estimates}[name] == pytest.approx(truth, abs=within)
    table = fitted.predict(fresh, quantiles=(0.05, 0.5, 0.75))
    below = [np.mean(fresh.y < table[column]) for column in ("q5", "q50", "q75")]
    assert below == pytest.approx([0.05, 0.5, 0.75], abs=0.035)


def test_student_errors_ignore_a_gross_outlier():
    frame = simulated()
    wild = frame.assign(y=frame.y.mask(frame.index == 0, 1e7))
    clean, robust = (
        fit(each, response="y", model="student-t/linear").predict(frame) for each in (frame, wild)
    )
    assert np.abs(clean["mean"] - robust["mean"]).max() < 0.06


def test_a_varying_variance_does_not_collapse_under_a_gp():
    model = fit(simulated(120, 3, widening), response="y", model="gaussian-varying/matern52")
    fresh = simulated(1000, 4, widening)
    table = model.predict(fresh, quantiles=(0.05, 0.95))
    assert np.mean(fresh.y.between(table.q5, table.q95)) == pytest.approx(0.9, abs=0.05)


def test_a_varying_variance_converges_on_few_rows_with_outliers():
    for seed in range(3):
        model = fit(simulated(30, seed, heavy), response="y", model="gaussian-varying/spline")
        ends = model.predict(pd.DataFrame({"x": [-1, 1], "shift": "day"}))["mean"]
        assert ends.tolist() == pytest.approx([-2, 2], abs=0.8)


def test_gaps_widen_a_forecast_and_bad_records_are_refused_alone():
    model = fit(simulated(), response="y", model="gaussian/linear")
    table = model.predict(pd.DataFrame({"x": [0, None, 0], "shift": ["day", "day", "evening"]}))
    assert table.sd[1] == pytest.approx(np.hypot(0.5, 2 * 4 / np.sqrt(12)), rel=0.08)
    assert table.missing.tolist() == ["", "x", ""]
    assert table["mean"].isna().tolist() == (table.error != "").tolist() == [False, False, True]


def test_a_stack_mixes_its_members_and_keeps_their_estimates():
    frame = simulated()
    models = [
        fit(frame, response="y", model=name) for name in ("gaussian/none", "student-t/linear")
    ]
    weights = np.array([0.3, 0.7])
    mixed = stack(models, weights)
    means, sds = (np.array([m.predict(frame)[key] for m in models]) for key in ("mean", "sd"))
    table = mixed.predict(frame)
    assert table["mean"].to_numpy() == pytest.approx(weights @ means)
    assert (table.sd**2 + table["mean"] ** 2).to_numpy() == pytest.approx(
        weights @ (sds**2 + means**2)
    )
    assert [(e.section, e.name) for e in mixed.estimates if "Family" in e.section][1:] == [
        ("Family parameters (student-t/linear)", "degrees of freedom"),
        ("Family parameters (gaussian/none)", "residual sd"),
    ]


def test_what_a_continuous_model_cannot_do_is_refused():
    frame = simulated().assign(years=1.0)
    with pytest.raises(InputError, match="takes no exposure"):
        fit(frame, response="y", exposure="years", model="gaussian/linear")
    with pytest.raises(InputError, match="spread_predictors: z is not among"):
        fit(
            frame, response="y", model="gaussian-varying/none", fitting={"spread_predictors": ["z"]}
        )
    model = fit(frame, response="y", model="gaussian/linear")
    with pytest.raises(InputError, match="no pmf"):
        model.predict(frame, pmf=True)


def test_a_quadratic_is_exact_to_the_ends_of_the_data():
    frame = simulated(noise=lambda x, rng: 3 * x**2 + rng.normal(0, 0.05, len(x)))
    model = fit(frame, response="y", model="gaussian/polynomial", fitting={"degree": 2})
    design = np.column_stack([np.vander(frame.x, 3), frame["shift"] == "night"])
    least_squares = design @ np.linalg.lstsq(design, frame.y)[0]
    assert model.predict(frame)["mean"].to_numpy() == pytest.approx(least_squares, abs=0.005)


def test_a_count_model_gets_only_knots_with_ten_people_between_them(tmp_path):
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 10, 600)
    frame = pd.DataFrame({"x": x, "days": rng.poisson(np.exp(1.5 + np.sin(2 * x)))})
    model = fit(frame, response="days", model="poisson/spline", fitting={"knots": 200})
    (spline,) = (term for term in model.components[0].bases[0].terms if isinstance(term, Spline))
    knots = spline.low + (spline.high - spline.low) * (np.arange(spline.width) + 0.5) / spline.width
    between = np.searchsorted(knots, model.encoding.encode(x[:, None])[:, 0])
    assert spline.width > 20
    assert np.unique(between, return_counts=True)[1].min() >= 10
    save_model(model, tmp_path / "model.json")
    error = (
        np.log(load_model(tmp_path / "model.json").predict(frame).mean_days) - 1.5 - np.sin(2 * x)
    )
    assert np.sqrt(np.mean(error**2)) < 0.12


def test_leave_one_out_pruning_and_their_report(tmp_path):
    models = ("gaussian/linear", "student-t/linear")
    study = Study(response="y", models=models, prune=True, validation={"method": "loo"})
    training = train(simulated(noise=heavy), study, workers=1)
    assert training.model.name.startswith("student-t/linear")
    loo, refitted = (
        {s.name: s.cv_mlpd for s in b} for b in (training.loo_leaderboard, training.leaderboard)
    )
    assert loo[models[1]] == pytest.approx(refitted[models[1]], abs=0.03)
    assert "degrees of freedom" in write_report(training, tmp_path).read_text()


def test_the_command_reports_to_a_folder_and_registers_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    simulated(noise=widening).to_csv("scores.csv", index=False)
    command = "train scores.csv --response y --model gaussian/linear --workers 1 --json"
    command = [*command.split(), "--model", "gaussian-varying/linear"]
    result = CliRunner().invoke(app, command)
    found = json.loads(result.stdout)
    assert "Not registered" in result.stderr
    assert found["version"] is None
    ranking = ["gaussian-varying/linear", "gaussian/linear", "gaussian/none"]
    assert [each["name"] for each in found["candidates"]] == ranking
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scores-report", "scores.csv"]
    held = pd.read_csv("scores-report/tables/coverage.csv")
    assert held.held.to_numpy() == pytest.approx(held.interval, abs=0.06)
    for extra, cause in (([], "already exists"), (["--promote"], "never registered")):
        refusal = CliRunner().invoke(app, command + extra)
        assert refusal.exit_code
        assert cause in f"{refusal.stderr}{refusal.exception}"
