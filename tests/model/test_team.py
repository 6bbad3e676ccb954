from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from poissa.model import Model
from poissa.model.component import Component
from poissa.model.encoding import VALUE, Encoding
from poissa.model.families import FAMILIES
from poissa.model.families.counts import NegativeBinomial
from poissa.model.questionnaire import Exposure, Question, Questionnaire, Response
from poissa.model.team import SmallTeamError, forecast_team
from poissa.model.team_sharing import Sharing
from poissa.model.team_total import IndependentSum
from poissa.model.terms import Basis, Constant, Linear

MEAN = np.array([1.0, 0.5, -0.3])
COVARIANCE = np.array([[0.04, 0.01, 0], [0.01, 0.02, 0], [0, 0, 0.02]])
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def regression(mean=MEAN, covariance=COVARIANCE, family=None, **parts):
    """days ~ NB(exp(w0 + w1 a + w2 b), 2) with w ~ N(mean, covariance); a and b are N(0, 1)."""
    basis = Basis((Constant(np.ones(1)), Linear(np.ones(2), np.arange(2))))
    zeros, unlearned = np.zeros(2), np.zeros((0, 2), dtype=int)
    questions = (Question("a", "numeric"), Question("b", "numeric"))
    return Model(
        "negbin/linear",
        Questionnaire(questions, **{"response": Response("days"), **parts}),
        Encoding(np.arange(2), np.full(2, VALUE), zeros, zeros, np.ones(2), np.eye(2), unlearned),
        (Component(1.0, family or NegativeBinomial(2.0), (basis,), mean, covariance),),
        sharing=Sharing(0, 0),
    )


def people(count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).standard_normal((count, 2)), columns=["a", "b"])


def forecast(model, frame, **options):
    return forecast_team(model, model.reader.read_table(frame), **options)


def true_totals(frame, draws, rng):
    """The same story, told with NumPy's own samplers."""
    weights = rng.multivariate_normal(MEAN, COVARIANCE, draws)
    x = frame[["a", "b"]].to_numpy()
    x = np.where(np.isnan(x), rng.standard_normal((draws, *x.shape)), x)
    rate = np.exp(weights[:, :1] + np.einsum("snd,sd->sn", x, weights[:, 1:]))
    if "months" in frame:
        rate *= frame["months"].to_numpy() / 12
    return np.minimum(rng.negative_binomial(2, 2 / (2 + rate)), 366).sum(axis=1)


@pytest.mark.parametrize("size", [12, 150, 600])
def test_quantiles_cover_a_known_truth(size):
    rng = np.random.default_rng(size)
    frame = people(size).mask(rng.random((size, 2)) < 0.2).assign(months=rng.uniform(3, 12, size))
    found = forecast(regression(exposure=Exposure("months", 12)), frame, quantiles=LEVELS)
    totals = true_totals(frame, 5000, rng)
    for level, days in found.quantiles.items():
        assert np.mean(totals < days) - 0.025 < level < np.mean(totals <= days) + 0.025
    assert found.sd_days == pytest.approx(totals.std(), rel=0.06)


def test_an_unasked_question_leaves_shared_doubt_about_its_weight():
    model = regression(np.array([1.0, 0.7, 0]), np.diag([0, 0.01, 0]))
    found = forecast(model, people(400).assign(a=np.nan))
    # Given w1, each rate is lognormal: its kth moment is exp(k + k² w1² / 2).
    w1 = stats.norm(0.7, 0.1).ppf((np.arange(9999) + 0.5) / 9999)
    first, second = np.exp(1 + w1**2 / 2), np.exp(2 + 2 * w1**2)
    variance = 400**2 * first.var() + 400 * np.mean(first + 1.5 * second - first**2)
    assert found.sd_days == pytest.approx(np.sqrt(variance), rel=0.1)


def test_with_known_weights_the_total_is_a_negative_binomial():
    frame = people(25) * 0
    found = forecast(regression(covariance=np.zeros((3, 3))), frame, quantiles=LEVELS)
    exact = stats.nbinom(2 * 25, 2 / (2 + np.e))
    assert list(found.quantiles.values()) == exact.ppf(LEVELS).tolist()
    assert found.sd_days == pytest.approx(exact.std(), rel=1e-3)


def test_a_large_sum_is_exact_and_stays_short():
    total, pmfs = (
        IndependentSum.of_nobody(),
        np.tile(stats.nbinom(0.5, 0.2).pmf(range(367)), (500, 1)),
    )
    for _ in range(20):
        total = total.plus(pmfs)
    assert total.pmf == pytest.approx(stats.nbinom(5000, 0.2).pmf(total.days), abs=1e-9)
    assert total.pmf.sum() == pytest.approx(1) and len(total.pmf) < 15 * np.sqrt(10_000 * 10)


@pytest.mark.parametrize("size", [15, 3000])
def test_a_team_and_a_year_move_everyones_days_together(size):
    model = replace(regression(covariance=np.zeros((3, 3))), sharing=Sharing(0.16, 0.12))
    found, rng = forecast(model, people(size) * 0, quantiles=LEVELS), np.random.default_rng(0)
    # Each member keeps the variance of their own forecast, of which the factor is one source.
    factor = rng.lognormal(-np.log(1.04) / 2, np.sqrt(np.log(1.04)), 20_000)
    shape = 1 / (1.5 / 1.04 - 1)
    totals = rng.negative_binomial(size * shape, shape / (shape + np.e * factor))
    for level, days in found.quantiles.items():
        assert np.mean(totals < days) - 0.015 < level < np.mean(totals <= days) + 0.015
    assert found.sd_days == pytest.approx(totals.std(), rel=0.03)


def test_the_team_shares_its_component():
    low, high = (regression(np.array([w, 0, 0]), np.zeros((3, 3))) for w in (0.0, 3.0))
    both = (replace(low.components[0], weight=0.7), replace(high.components[0], weight=0.3))
    found = forecast(replace(low, components=both), people(40), quantiles=(0.69, 0.71))
    assert found.quantiles[0.69] < 80 < 500 < found.quantiles[0.71]


def test_no_member_is_absent_for_longer_than_their_exposure():
    model = regression(np.array([8.0, 0, 0]), exposure=Exposure("days_at_work", 5, in_days=True))
    found = forecast(model, people(10).assign(days_at_work=5), quantiles=(0.999,))
    assert found.quantiles[0.999] == 50


def test_expectations_are_sums_and_order_does_not_matter(model, cohort):
    members = cohort.head(60)
    found, each = forecast(model, members), model.predict(members)
    assert found.mean_days == pytest.approx(each["mean_days"].sum(), rel=1e-12)
    assert found.expected_any == pytest.approx(each["p_any"].sum(), rel=1e-12)
    assert found.expected_at_least[30] == pytest.approx(each["p_ge_30"].sum(), rel=1e-12)
    assert found.sd_days > np.sqrt(np.sum(each["sd_days"] ** 2))
    shuffled = forecast(model, members.sample(frac=1, random_state=1))
    assert shuffled.quantiles == found.quantiles
    assert shuffled.sd_days == pytest.approx(found.sd_days)


def test_refused_records_are_not_members():
    frame = people(11).astype(object)
    frame.loc[0, "a"] = "unreadable"
    found = forecast(regression(), frame)
    assert (found.members, found.refused) == (10, 1)
    for few in (frame.head(10), frame.head(0)):
        with pytest.raises(SmallTeamError, match="at least 10"):
            forecast(regression(), few)


def test_a_model_of_any_absence_counts_people_but_not_days():
    model = regression(family=FAMILIES["bernoulli"], response=Response("days", 1, any_only=True))
    found = forecast(model, people(20))
    assert found.expected_any == pytest.approx(model.predict(people(20))["p_any"].sum())
    assert np.isnan([found.mean_days, found.sd_days, *found.quantiles.values()]).all()
