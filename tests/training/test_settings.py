"""Every setting works or is refused."""

import pytest

from poissa.errors import InputError
from poissa.training import Study, fit, train
from poissa.training.glm import fit_glms

COLUMNS = {"response": "absence_days", "id": "employee_id", "predictors": ("sex", "bmi")}


def test_fit_takes_the_one_model_of_its_study(cohort):
    study = Study(**COLUMNS, models=("poisson/linear",))
    assert fit(cohort, study=study).name == "poisson/linear"
    assert fit(cohort, study=study, model="negbin/none").name == "negbin/none"


def test_a_response_of_zeros_and_ones_points_to_max_days(cohort, caplog):
    events = cohort.eval("absence_days = 1 * (absence_days > 0)")
    fit(cohort, model="negbin/linear", **COLUMNS)
    fit(events, model="bernoulli/linear", **COLUMNS)
    assert "--max-days 1" not in caplog.text
    fit(events, model="negbin/linear", **COLUMNS)
    assert "--max-days 1" in caplog.text


def test_train_takes_the_keywords_of_fit(cohort):
    settings = COLUMNS | {"model": "negbin/linear", "fitting": {"standardisation": "1sd"}}
    fitted, trained = fit(cohort, **settings), train(cohort, workers=1, **settings).model
    # The release step moves each figure a little; two sds would double the scales.
    assert trained.name == fitted.name
    assert trained.encoding.scale == pytest.approx(fitted.encoding.scale, rel=0.15)


@pytest.mark.parametrize("call", [fit, train])
@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"fitting": {"coefficient_sd": 1}}, "coefficient_sd would have no effect"),
        ({"fitting": {"g": 3, "coefficients": "lasso"}}, "fitting.g would have no effect"),
        ({"fitting": {"knots": 9}}, "needs the structure spline"),
        ({"fitting": {"points": 9}}, "or a Gaussian process"),
        ({"fitting": {"mcmc": {"chains": 2}}}, "needs the option :mcmc"),
        ({"fitting": {"spread_predictors": ["sex"]}}, "negbin-varying"),
        ({"model": "poisson/dp", "fitting": {"inference": "ep"}}, "other than poisson/dp"),
        ({"model": "negbin/linear:ep:laplace"}, ":ep and :laplace exclude each other"),
        ({"models": ["negbin/none"]}, "not both"),
        ({"validation": {"holdout_share": 0.1}}, "takes holdout_share"),
        ({"file": {"separator": ";"}}, "already read"),
        ({"study": {"response": "absence_days"}}, "expected a Study"),
        ({"model": ["negbin/none"]}, "expected a name"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(cohort, call, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        call(cohort, **COLUMNS | {"model": "negbin/linear"} | settings)


@pytest.mark.parametrize(
    "settings",
    [{"models": ["negbin/none", "poisson/none"]}, {"prune": True}, {"validation": {"folds": 3}}],
)
def test_fit_refuses_what_only_train_can_do(cohort, settings):
    with pytest.raises(InputError, match="train"):
        fit(cohort, **COLUMNS, **settings)


@pytest.mark.parametrize("call", [fit, train])
def test_a_dict_is_not_a_frame(cohort, call):
    with pytest.raises(InputError, match="DataFrame"):
        call(cohort.to_dict("list"), **COLUMNS)


def test_glm_refuses_or_names_the_settings_of_training(cohort):
    for settings in ({"errors": {"coordinates": ["age"]}}, {"fitting": {"priors": "hierarchical"}}):
        with pytest.raises(InputError, match="glm cannot use"):
            fit_glms(cohort, **COLUMNS, **settings)
    table = fit_glms(cohort, Study(**COLUMNS, prune=True), families=["poisson"])
    assert "prune" in table.notes[0]
