import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score

from poissa.errors import InputError
from poissa.invitations import invite
from poissa.training.evaluation import evaluate
from poissa.training.report import write_evaluation
from poissa.training.simulate import simulate_cohort


@pytest.fixture(scope="module")
def table():
    rows, rng = simulate_cohort(3000, seed=4), np.random.default_rng(0)
    previous = rows.absence_days * rng.random(3000) + rng.exponential(8, 3000)
    contract = rng.choice(["permanent", "fixed term"], 3000)
    return rows.assign(previous_absence_days=previous, contract=contract)


@pytest.fixture(scope="module")
def found(model, table):
    return evaluate(model, table, invite="8%").evidence.invitations


def test_figures_agree_with_scikit_learn_on_the_list_that_predict_gives(model, table, found):
    lists = invite(model.predict(table), "8%"), table.previous_absence_days.rank() > 3000 - 240
    for reach, invited in zip((found.model, found.last_year), lists, strict=True):
        for case in reach.cases[1:]:
            happened = table.absence_days >= case.days
            precision = precision_score(happened, invited)
            assert case.sensitivity.value == pytest.approx(recall_score(happened, invited))
            assert case.predictive_value.value == pytest.approx(precision)
            assert case.number_to_invite.value == pytest.approx(1 / precision)
            wilson = binomtest(int((happened & invited).sum()), 240).proportion_ci(method="wilson")
            assert case.predictive_value.low == pytest.approx(wilson.low, abs=0.03)
            assert case.predictive_value.high == pytest.approx(wilson.high, abs=0.03)
        days = table.absence_days
        assert reach.share_of_days.value == pytest.approx(days[invited].sum() / days.sum())
    assert {rate.column for rate in found.rates} == {"sex", "age", "contract"}
    shown = [rate for rate in found.rates if rate.column != "age" and not math.isnan(rate.rate)]
    assert len(shown) == 4
    for rate in shown:
        members = table[rate.column].fillna("no answer").isin(rate.group.split(" + "))
        assert rate.rate == pytest.approx(lists[0][members].mean())


def test_the_page_opens_with_long_absence(model, table, tmp_path):
    found = evaluate(model, table, invite="8%")
    page = write_evaluation(found, tmp_path, "the model").read_text(encoding="utf-8")
    reached = found.evidence.invitations.model.cases[-1].sensitivity.value
    assert page.index("AUC for 30 or more days") < page.index("AUC for any absence")
    assert f"reached {reached:.0%} of those who went on to have 30 or more days" in page


def test_on_noise_it_reaches_what_a_random_pick_does(model, table):
    noise = table.assign(absence_days=np.random.default_rng(1).permutation(table.absence_days))
    found = evaluate(model, noise, invite="8%").evidence.invitations
    for share in found.model.share_of_days, found.model.cases[1].sensitivity:
        assert share.low < 0.08 < share.high
    assert found.gain.share_of_days.low < 0 < found.gain.share_of_days.high


def test_each_year_has_the_capacity_and_a_repeated_person_adds_no_certainty(model, table, found):
    twice = pd.concat([table.assign(year=2024), table.assign(year=2025)])
    again = evaluate(model, twice, invite=240).evidence.invitations
    first, second = found.model.share_of_days, again.model.share_of_days
    assert again.invited == 480 and second.value == pytest.approx(first.value)
    assert second.high - second.low == pytest.approx(first.high - first.low, rel=0.2)


def test_no_figure_or_subtraction_tells_of_a_few_people(model, table):
    few = evaluate(model, table.head(300), invite=9).evidence.invitations
    figures = few.model.share_of_days, *(case.sensitivity for case in few.model.cases)
    assert all(math.isnan(each.value) and math.isnan(each.low) for each in figures)
    assert all(math.isnan(rate.rate) for rate in few.rates)

    # The top tenth by expected days is these 297 people and three more.
    near = evaluate(model, table, invite=297, invite_by="mean_days").evidence
    assert [math.isnan(top.days) for top in near.overall.top_shares] == [False, True, False]
    risks = model.predict(table)["p_ge_30"]
    swapped = risks.mask(risks == risks.max(), 0)
    evidence = evaluate(model, table.assign(previous_absence_days=swapped), invite=240).evidence
    assert math.isnan(evidence.invitations.last_year.share_of_days.value)
    for point in evidence.overall.thresholds[-1].decisions:
        assert not 0 < abs(round(3000 * point.flagged) - 240) < 10


def test_lots_between_equal_risks_ignore_the_order_of_rows():
    forecasts = pd.DataFrame({"id": range(200), "p_any": [0.5] * 198 + [0.9, np.nan]})
    invited = invite(forecasts, "10%", id_column="id")
    assert invited.sum() == 19 and invited[198] and not invited[199]
    assert 3 < invited[:99].sum() < 15
    assert invite(forecasts[::-1], "10%", id_column="id").sort_index().equals(invited)
    with pytest.raises(InputError, match="row 2, id: an earlier row has the same id"):
        invite(forecasts.assign(id=7), 5, id_column="id")
    with pytest.raises(InputError, match="everyone has the same p_any"):
        invite(forecasts.head(50), 5)
