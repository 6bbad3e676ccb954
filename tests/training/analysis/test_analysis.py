from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from poissa.model.response_kinds import DAYS, MEASUREMENT
from poissa.model.summary import Comparison
from poissa.training import Study, fit
from poissa.training.analysis.comparisons import ComparisonDraws, average_comparisons
from poissa.training.analysis.curves import response_curves
from poissa.training.analysis.variables import chance_of_any_effect, select_variables
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import parse_spec
from poissa.training.simulate import simulate_cohort


def analysed(frame, name, **settings):
    study = Study(fitting={"warp_skewed": False}, **settings)
    data = make_dataset(frame, study, MEASUREMENT if name.startswith("gaussian") else DAYS)
    return fit(frame, model=name, study=study), data


def test_for_a_gaussian_linear_model_the_comparison_is_the_coefficient():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"u": rng.normal(5, 3, 800), "kind": rng.choice(list("aabc"), 800)})
    frame["v"] = frame.u / 3 + rng.exponential(size=800)
    frame["y"] = 0.2 * frame.u - 0.5 * frame.v + (frame.kind == "c") + rng.normal(0, 0.2, 800)
    model, data = analysed(frame, "gaussian/linear", response="y")
    x = np.column_stack([frame.u, frame.kind == "b", frame.kind == "c", frame.v, np.ones(800)])
    coefficients = np.linalg.lstsq(x, frame.y)[0][:-1]
    errors = 0.2 * np.sqrt(np.linalg.inv(x.T @ x).diagonal())[:-1]
    found = average_comparisons(model, data).summaries
    assert [(c.question, c.level) for c in found] == [
        ("u", ""),
        ("kind", "b"),
        ("kind", "c"),
        ("v", ""),
    ]
    assert (np.abs([c.mean for c in found] - coefficients) < 0.25 * errors).all()
    assert [c.high95 - c.low95 for c in found] == pytest.approx(3.92 * errors, rel=0.2)


def test_the_comparison_matches_the_double_sum_of_gelman_and_pardoe():
    names = ["deps_score", "pain_impairment", "bmi"]
    frame = simulate_cohort(200, seed=5, missing=0)[["absence_days", *names]]
    model, data = analysed(frame, "hurdle-negbin/matern52", response="absence_days")
    found = {(c.question, c.outcome): c.mean for c in average_comparisons(model, data).summaries}
    for name, outcome, column in [
        ("deps_score", "any", "p_any"),
        ("pain_impairment", "days", "mean_days"),
    ]:
        u, v = frame[name].to_numpy(), frame[names].drop(columns=name).to_numpy()
        apart = v[:, None] - v
        weights = 1 / (1 + np.einsum("ija,ab,ijb->ij", apart, np.linalg.inv(np.cov(v.T)), apart))
        weights *= np.sign(u - u[:, None])
        at = {value: model.predict(frame.assign(**{name: value}))[column] for value in set(u)}
        expected = np.array([at[value] for value in u]).T
        change = (weights * (expected - expected.diagonal()[:, None])).sum()
        assert found[name, outcome] == pytest.approx(
            change / (weights * (u - u[:, None])).sum(), rel=0.06
        )


def test_curves_recover_saturating_depression_and_pain_that_acts_on_duration():
    frame = simulate_cohort(4000, seed=6)
    predictors = ("deps_score", "pain_impairment", "sex", "musculoskeletal", "bmi")
    model, data = analysed(
        frame, "hurdle-negbin/matern52", response="absence_days", predictors=predictors
    )
    curves = {(c.question, c.outcome): c for c in response_curves(model, data)}
    depression = curves["deps_score", "any"]
    truth = 1 / (1 + np.exp(0.8 - 2.6 * (1 - np.exp(-depression.codes / 4))))
    assert np.mean((depression.low < truth) & (truth < depression.high)) > 0.85
    chance = np.interp([0, 6, 12, 18], depression.codes, depression.mean)
    assert chance[1] - chance[0] > 0.3 > 0.08 > abs(chance[3] - chance[2])
    pain = curves["pain_impairment", "days_if_any"]
    assert pain.mean == pytest.approx(1 + np.exp(1.11 + 0.25 * pain.codes), rel=0.2)
    assert np.ptp(curves["pain_impairment", "any"].mean) < 0.1


def test_variables_enter_while_all_their_signs_are_likely_right(model):
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((4, 20_000)) + np.array([[0.3], [2.1], [-5], [2.0]])
    draws = np.vstack([draws, draws[1] + 0.1, np.zeros(20_000)])
    summaries = tuple(
        Comparison(name, "", "any", row.mean(), *np.quantile(row, [0.25, 0.75, 0.025, 0.975]), 1.0)
        for name, row in zip("abcdef", draws, strict=True)
    )
    selection = select_variables(model, ComparisonDraws(summaries, draws))
    assert [step.comparison.question for step in selection.selected] == list("cebd")
    assert selection.selected[-1].joint_probability == pytest.approx(0.982 * 0.977, abs=0.005)
    assert selection.first_left_out.comparison.question == "a"
    assert [c.question for c in selection.marginal] == list("bcde")


def test_effects_are_believed_in_a_cohort_that_has_them_and_doubted_in_noise(cohort):
    study = Study(response="absence_days", id="employee_id")
    data, spec = make_dataset(cohort, study), parse_spec("hurdle-negbin/linear", study.fitting)
    shuffled = [np.random.default_rng(seed).permutation(data.y) for seed in range(10)]
    real, *noise = (
        chance_of_any_effect(Fitter(Design(replace(data, y=y), study.fitting, 0)), spec)
        for y in (data.y, *shuffled)
    )
    assert real > 0.999
    assert np.mean(np.array(noise) > 0.95) <= 0.1


def test_an_uncommon_answer_is_compared_but_gets_no_curve():
    rows = np.arange(25_000)
    frame = pd.DataFrame(
        {"y": rows % 4 + 30 * (rows < 12), "rare": np.where(rows < 12, "yes", "no")}
    )
    frame["dose"] = np.where(rows % 1500 == 20, rows % 7 + rows / 5000, np.nan)
    model, data = analysed(frame, "negbin/linear", response="y")
    for seed in range(3):
        found = {
            c.question: c
            for c in average_comparisons(model, data, seed).summaries
            if c.outcome == "days"
        }
        assert found["rare"].low95 > 10
    assert {curve.question for curve in response_curves(model, data)} == {"rare"}
