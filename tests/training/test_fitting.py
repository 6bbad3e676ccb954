from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import nbinom, norm

from poissa.errors import FitError, InputError
from poissa.training import Study, fit
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.fitting import part as fitting_part
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import parse_spec
from poissa.training.simulate import simulate_cohort

COLUMNS = {"response": "absence_days", "id": "employee_id"}


@pytest.fixture(scope="module")
def fresh():
    return simulate_cohort(1500, seed=9)


def mlpd(model, frame):
    return model.log_scores(model.reader.read_table(frame), frame.absence_days.to_numpy())[0].mean()


@pytest.mark.parametrize(
    "name",
    [
        "hurdle-negbin/neural",
        "hurdle-poisson/sexp",
        "hurdle-negbin/exponential:log-gaussian",
        "hurdle-negbin/linear:ep",
        "hurdle-negbin/linear:integrate",
        "zip/matern52",
        "zinb/matern52",
        "three-part/linear",
        "compound-poisson/linear",
        "ordinal/spline",
    ],
)
def test_predictors_improve_forecasts_of_fresh_rows(cohort, fresh, name):
    plain = fit(cohort, model=name.split("/")[0] + "/none", **COLUMNS)
    assert mlpd(fit(cohort, model=name, **COLUMNS), fresh) > mlpd(plain, fresh) + 0.02


def test_the_compact_form_loses_little_to_the_exact_gp(cohort, fresh):
    study = Study(**COLUMNS, fitting={"exact_rows": 1000})
    spec, scores = parse_spec("hurdle-negbin/matern52", study.fitting), []
    for at_every_row in (False, True):
        design = Design(make_dataset(cohort, study), study.fitting, 0)
        if at_every_row:
            vars(design)["inducing_points"] = design.people_inputs
        scores.append(mlpd(Fitter(design).fit(spec).model, fresh))
    assert scores[0] > scores[1] - 0.003


def test_updating_chunk_by_chunk_matches_one_fit_to_all_rows(monkeypatch, fresh):
    large, few = simulate_cohort(6000, seed=4), ["deps_score", "pain_impairment", "sex"]
    whole = fit(large, model="hurdle-negbin/linear", predictors=few, **COLUMNS)
    monkeypatch.setattr(fitting_part, "CHUNK_ROWS", 1500)
    chunked = fit(large.sort_values("absence_days"), model=whole.name, predictors=few, **COLUMNS)
    days = [model.predict(fresh, effects=True) for model in (whole, chunked)]
    assert days[1].mean_days.to_numpy() == pytest.approx(days[0].mean_days, rel=0.04)
    widths = [(d["effect_days_high.sex"] - d["effect_days_low.sex"]).mean() for d in days]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_each_point_is_the_mean_of_ten_people_however_many_rows_they_have():
    ids = np.repeat(np.arange(35), 8)
    frame = pd.DataFrame({"id": ids, "y": ids % 3, "x": ids + 0.5})
    study = Study(response="y", id="id", predictors=("x",), fitting={"warp_skewed": False})
    design = Design(make_dataset(frame, study), study.fitting, 0)
    answers = np.sort(design.inducing_points[:, 0]) * design.encoding.scale + design.encoding.centre
    # People 0-10, 11-22 and 23-34, or the same from the other end.
    assert np.sort(np.abs(answers - 17.5)) == pytest.approx([0.5, 11.5, 12])


def test_hurdles_share_their_zero_part(cohort):
    study = Study(**COLUMNS)
    fitter = Fitter(Design(make_dataset(cohort, study), study.fitting, 0))
    names = ("hurdle-negbin/linear", "three-part/linear")
    first, second = (fitter.fit(parse_spec(name, study.fitting)).parts for name in names)
    assert first[0] is second[0]
    assert first[1] is not second[1]


def test_a_part_with_few_people_is_not_fitted(cohort):
    few_long = cohort.assign(absence_days=np.where(cohort.index < 9, 50, cohort.index % 5))
    with pytest.raises(FitError, match="fewer than 10 people"):
        fit(few_long, model="three-part/linear", **COLUMNS)


@pytest.mark.parametrize(("name", "usual"), [("negbin/linear", 0), ("bernoulli/linear", 1)])
def test_a_response_that_sets_few_people_apart_is_refused(cohort, name, usual):
    days = np.where(cohort.index < 9, 1 - usual, usual)
    with pytest.raises(InputError, match="would describe those few"):
        fit(cohort.assign(absence_days=days), model=name, **COLUMNS)


@pytest.mark.parametrize(("differing", "used"), [(0, True), (1, False), (9, False), (15, True)])
def test_a_near_copy_of_a_predictor_is_not_learned(cohort, caplog, differing, used):
    nights = cohort.index % 3 == 0
    frame = cohort.assign(nights=nights, shifts=nights ^ (cohort.index < differing))
    model = fit(frame, model="negbin/linear", **COLUMNS)
    learned = {model.questionnaire.names[at] for at in model.encoding.question}
    assert set(model.questionnaire.names) - learned == (set() if used else {"shifts"})
    assert ("shifts is given no effect" in caplog.text) != used


def test_a_level_too_rare_to_learn_is_listed_as_missing(cohort, caplog):
    levels = {"work_status": {"levels": ["clerical", "specialist", "manager", "trainee"]}}
    model = fit(cohort, model="negbin/linear", columns=levels, **COLUMNS)
    assert "trainee counts as missing" in caplog.text
    assert (
        model.predict(cohort.dropna()[:1].assign(work_status="trainee")).missing.item()
        == "work_status"
    )


def test_the_preset_sets_the_priors_of_a_single_fit(cohort):
    settings = {"priors": "log-gaussian", "warp_skewed": False}
    preset = fit(cohort, model="negbin/linear", preset="thesis", **COLUMNS)
    spelled_out = fit(cohort, model="negbin/linear", fitting=settings, **COLUMNS)
    assert preset.components[0].mean == pytest.approx(spelled_out.components[0].mean)


def test_a_model_of_any_absence_claims_no_days(cohort):
    table = fit(cohort, model="bernoulli/linear", **COLUMNS).predict(cohort)
    assert table.p_any.mean() == pytest.approx((cohort.absence_days > 0).mean(), abs=0.01)
    assert table[["mean_days", "q90", "p_ge_10"]].isna().all(axis=None)


@pytest.mark.parametrize("name", ["negbin", "gamma/linear", "negbin/cubic", "negbin/linear:fast"])
def test_an_unknown_model_name_lists_the_choices(cohort, name):
    with pytest.raises(InputError, match="is one of"):
        fit(cohort, model=name, **COLUMNS)


def test_every_prior_reports_the_same_estimates(cohort):
    default, named = (
        fit(cohort, model=name, **COLUMNS).estimates
        for name in ("negbin/linear", "negbin/linear:gaussian")
    )
    assert [(e.section, e.name) for e in default] == [(e.section, e.name) for e in named]
    assert len(default) > 25
    assert all(e.low < e.mean < e.high for e in default)


def test_imputations_widen_the_interval_of_a_slope_with_missing_answers():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(600)
    frame = pd.DataFrame({"x": x, "z": x + rng.standard_normal(600)})
    frame["y"] = x + 0.3 * rng.standard_normal(600)
    frame.loc[:299, "x"] = np.nan
    model = fit(frame, response="y", model="gaussian/linear", fitting={"imputations": 8})
    assert [part.weight for part in model.components] == pytest.approx([1 / 8] * 8)
    slopes = [
        replace(model, components=(replace(part, weight=1.0),))
        .predict(pd.DataFrame({"x": [0.0, 1.0], "z": 0.0}))["mean"]
        .diff()[1]
        for part in model.components
    ]
    pooled = next(e for e in model.estimates if e.name == "x: per unit")
    assert len(set(slopes)) == 8
    assert pooled.mean == pytest.approx(np.mean(slopes))
    # Rubin's rule: the variance between imputations comes on top of that within them.
    assert (pooled.high - pooled.mean) / 1.96 > np.std(slopes)


def test_ten_draws_of_the_hyperparameters_forecast_as_a_grid_over_them_does():
    days = np.random.default_rng(0).negative_binomial(1, 0.25, 30)
    f, log_r = np.meshgrid(np.linspace(-1, 3, 161), np.linspace(-3, 4, 141))
    r, support = np.exp(log_r), np.arange(30)[:, None, None]
    pmf = nbinom.pmf(support, r, r / (r + np.exp(f)))
    posterior = pmf[days].prod(axis=0) * norm.pdf(f, 0, np.sqrt(10)) * norm.pdf(log_r, 0, 1.5)
    posterior /= posterior.sum()
    exact, mean = (pmf * posterior).sum(axis=(1, 2)), np.vdot(posterior, log_r)
    sd = np.sqrt(np.vdot(posterior, (log_r - mean) ** 2))
    frame, draws = pd.DataFrame({"days": days}), []
    for seed in range(8):
        model = fit(frame, response="days", model="negbin/none:integrate", seed=seed)
        forecast = model.predict(frame[:1], pmf=True).filter(like="pmf_").to_numpy()[0, :30]
        assert np.abs(forecast - exact).sum() / 2 < 0.04
        draws.append([np.log(part.family.dispersion) for part in model.components])
    assert np.shape(draws) == (8, 10)
    # Five independent draws would miss the mean by 0.45 sd.
    assert np.sqrt(np.mean((np.mean(draws, axis=1) - mean) ** 2)) < 0.6 * sd
    assert np.std(draws) == pytest.approx(sd, rel=0.3)


def test_the_slope_of_a_warped_input_is_per_doubling():
    rng = np.random.default_rng(0)
    history = rng.lognormal(1, 1.3, 600).round()
    frame = pd.DataFrame({"history": history, "days": rng.poisson(1 + history**0.5)})
    model = fit(frame, response="days", model="poisson/linear")
    (slope,) = (e for e in model.estimates if e.name.startswith("history"))
    assert slope.name.startswith("history: per doubling, well above ")
    low, high = model.predict(pd.DataFrame({"history": [20, 40]})).mean_days
    assert np.exp(slope.mean) == pytest.approx(high / low, rel=0.01)


def test_only_the_most_relevant_of_many_numbers_bend():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 70)).round(2)).add_prefix("x")
    frame["days"] = rng.poisson(np.exp(frame.x69.abs()))
    terms = fit(frame, response="days", model="poisson/ranks").components[0].bases[0].terms
    assert len(terms[1].inputs) == 70 and len(terms[2].inputs) == 50 and 69 in terms[2].inputs


def test_a_table_past_the_limit_is_refused_before_its_answers_are_read():
    frame = pd.DataFrame(np.zeros((100_000, 401), dtype=np.int8)).add_prefix("x")
    with pytest.raises(InputError, match="40,000,000 answers at most"):
        fit(frame.assign(days=frame.index % 7), response="days")


@pytest.mark.parametrize("model", ["negbin/ranks", "hazard/ranks+interactions", "zip/linear"])
def test_the_working_model_leads_to_the_same_mode(cohort, model, monkeypatch):
    def forecasts():
        study = Study(**COLUMNS)
        fitter = Fitter(Design(make_dataset(cohort, study), study.fitting, 0))
        return fitter.fit(parse_spec(model, study.fitting)).model.predict(cohort).mean_days

    quick = forecasts()
    monkeypatch.setattr("poissa.training.inference.mode.has_working_model", lambda space: False)
    assert np.mean(np.abs(np.log(quick / forecasts()))) < 0.03
