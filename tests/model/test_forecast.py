from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poissa.errors import InputError
from poissa.model.batch import Batch
from poissa.model.encoding import missing_values
from poissa.training.simulate import simulate_cohort


@pytest.fixture(scope="module")
def records():
    return simulate_cohort(700, seed=3, missing=0.05)


@pytest.fixture(scope="module")
def table(model, records):
    return model.predict(records, effects=True, pmf=True, quantiles=[0.1, 0.5, 0.999])


def test_every_summary_agrees_with_the_pmf(table):
    pmf, days = table.filter(like="pmf_").to_numpy(), np.arange(367)
    assert pmf.min() >= 0
    assert pmf.sum(axis=1) == pytest.approx(1, abs=1e-9)
    assert table.mean_days.to_numpy() == pytest.approx(pmf @ days)
    assert table.sd_days.to_numpy() ** 2 == pytest.approx(pmf @ days**2 - (pmf @ days) ** 2)
    assert table.p_any.to_numpy() == pytest.approx(1 - pmf[:, 0])
    assert table.p_ge_30.to_numpy() == pytest.approx(pmf[:, 30:].sum(axis=1))
    for column, level in {"q10": 0.1, "q50": 0.5, "q99.9": 0.999}.items():
        assert table[column].tolist() == [np.searchsorted(row.cumsum(), level) for row in pmf]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(rows=st.lists(st.integers(0, 699), min_size=1, max_size=20))
def test_a_record_gets_the_same_forecast_in_any_batch(model, records, table, rows):
    part = model.predict(records.iloc[rows], effects=True, pmf=True, quantiles=[0.1, 0.5, 0.999])
    pd.testing.assert_frame_equal(part, table.iloc[rows], atol=1e-7, rtol=0)


def test_a_bad_record_is_refused_alone_and_not_quoted(model, records, table):
    spoiled = records.head(3).astype({"sex": object, "bmi": object})
    spoiled.loc[0, "sex"], spoiled.loc[2, "bmi"] = "SECRET", "SECRET"
    result = model.predict(spoiled)
    assert [error.split(":")[0] for error in result.error] == ["sex", "", "bmi"]
    assert not result.error.str.contains("SECRET").any()
    assert result.mean_days.tolist() == pytest.approx(
        [np.nan, table.mean_days[1], np.nan], nan_ok=True
    )


def test_missing_clamped_and_ignored_columns_are_named(model, cohort):
    record = cohort.dropna().head(1).assign(age=np.nan, sex=None, bmi=1e6, shoe_size=40)
    result = model.predict(record)
    assert result[["missing", "clamped"]].iloc[0].tolist() == ["age; sex", "bmi"]
    assert result.attrs["ignored_columns"] == ["absence_days", "shoe_size"]
    with pytest.raises(InputError, match=r"lacks columns .* age"):
        model.predict(record.drop(columns="age"))


def test_no_rows_give_an_empty_table(model, cohort):
    assert list(model.predict(cohort[:0], effects=True)) == list(
        model.predict(cohort[:1], effects=True)
    )


def test_missing_answers_are_integrated_over_as_sampling_would(model, cohort):
    gone = ["deps_score", "pain_impairment", "sex", "work_status", "musculoskeletal"]
    answers = model.reader.read_table(cohort.dropna().head(1).assign(**dict.fromkeys(gone, np.nan)))
    x = model.encoding.encode(answers.codes)
    (gaps,) = missing_values(x, model.encoding.precision)
    draws = np.repeat(x, 10_000, axis=0)
    rng = np.random.default_rng(0)
    draws[:, gaps.columns[0]] = rng.multivariate_normal(
        gaps.mean[0], gaps.covariance[0], len(draws)
    )
    (component,) = model.components
    sampled = component.family.pmf(component.latents(draws), 366).mean(axis=0)
    integrated = Batch(model.questionnaire, model.encoding, answers).pmf(model.components)[0]
    plugged_in = component.family.pmf(component.latents(model.encoding.impute(answers.codes)), 366)[
        0
    ]
    assert np.abs(integrated - sampled).sum() < 0.012 < np.abs(plugged_in - sampled).sum() / 3


def test_a_mixture_forecasts_the_weighted_mean_of_its_components(model, cohort):
    (first,) = model.components
    second = replace(first, mean=first.mean / 2)
    parts = [
        replace(model, components=(c,)).predict(cohort[:9], effects=True) for c in (first, second)
    ]
    mixture = replace(model, components=(replace(first, weight=0.3), replace(second, weight=0.7)))
    columns = ["mean_days", "p_any", "effect_days.deps_score"]
    expected = 0.3 * parts[0][columns] + 0.7 * parts[1][columns]
    pd.testing.assert_frame_equal(mixture.predict(cohort[:9], effects=True)[columns], expected)


@pytest.mark.parametrize(
    "asked", [{"quantiles": [1.0]}, {"thresholds": [-1]}, {"thresholds": [2.5]}]
)
def test_impossible_summaries_are_refused(model, cohort, asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        model.predict(cohort[:1], **asked)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_asking_for_effects_leaves_the_forecast_as_it_is(model, missing):
    few = simulate_cohort(5, seed=4, missing=missing)
    plain = model.predict(few, pmf=True)
    both = model.predict(few, pmf=True, effects=True)
    pd.testing.assert_frame_equal(both[plain.columns], plain, atol=1e-9, rtol=0)
