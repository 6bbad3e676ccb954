from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from poissa.model.privacy import isolate_few, safe_edges
from poissa.training.evaluation.bins import bin_of
from poissa.training.evaluation.events import CUTOFFS, auc, calibration_slope, judge_event
from poissa.training.evaluation.figures import top_shares
from poissa.training.evaluation.groups import group_column


def test_event_figures_match_scikit_learn_and_brute_force():
    rng = np.random.default_rng(0)
    chance = rng.beta(2, 4, 3000).round(2).clip(0.01, 0.99)
    y = (rng.random(3000) < expit(0.6 * logit(chance))).astype(int)
    event = judge_event(1, y, np.arange(3000), chance, np.full(3000, 0.3), CUTOFFS)
    regression = LogisticRegression(C=1e12, tol=1e-10).fit(logit(chance)[:, None], y)
    assert event.auc == pytest.approx(roc_auc_score(y, chance))
    assert event.brier == pytest.approx(brier_score_loss(y, chance))
    assert event.baseline_brier == pytest.approx(brier_score_loss(y, np.full(3000, 0.3)))
    assert event.slope == pytest.approx(regression.coef_[0, 0], abs=1e-4)
    assert sum(each.rows * each.observed for each in event.calibration) == pytest.approx(y.sum())
    for point in event.decisions:
        worth = np.where(y, 1, -point.cutoff / (1 - point.cutoff))
        assert point.net_benefit == pytest.approx(np.mean(worth * (chance >= point.cutoff)))
        assert point.net_benefit_all == pytest.approx(worth.mean())


def test_the_error_of_the_auc_counts_people_not_rows():
    rng, found = np.random.default_rng(1), []
    for _ in range(300):
        score = rng.standard_normal(200)
        happened = rng.random(200) < expit(score)
        found.append(auc(score.repeat(3), happened.repeat(3), np.arange(200).repeat(3)))
    areas, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(areas.std(), rel=0.12)


@pytest.mark.parametrize("chance", [[0.3] * 4, [0.1, 0.2, 0.7, 0.8]])
def test_constant_or_separating_forecasts_have_no_slope(chance):
    assert np.isnan(calibration_slope(np.array(chance), np.array([False, False, True, True])))


def test_an_event_of_nine_people_is_hidden_however_many_rows_they_have():
    people = np.arange(50).repeat(4)
    event = judge_event(1, 1 * (people < 9), people, np.linspace(0.1, 0.9, 200), None, CUTOFFS)
    assert np.isnan([event.observed, event.auc]).all() and not event.decisions


def test_top_shares_by_sorting_and_with_ties():
    rng, people = np.random.default_rng(2), np.arange(400)
    forecast, y = rng.random(400), rng.poisson(3, 400)
    expected = [y[np.argsort(-forecast)][:count].sum() / y.sum() for count in (20, 40, 80)]
    assert [top.days for top in top_shares(forecast, y, people)] == pytest.approx(expected)
    tied = top_shares(np.ones(400), np.sort(y), people)
    assert [top.days for top in tied] == pytest.approx([0.05, 0.1, 0.2])
    few = top_shares(forecast[:100], y[:100], people[:100])
    assert np.isnan([top.days for top in few]).tolist() == [True, False, False]


@pytest.mark.parametrize("keep_empty", [False, True])
def test_no_bin_holds_one_to_nine_people(keep_empty):
    rng, kept = np.random.default_rng(3), 0
    for _ in range(300):
        people = np.r_[0:10, rng.integers(0, 60, rng.integers(150))]
        values = rng.gamma(rng.uniform(0.3, 4), size=len(people))
        edges = safe_edges(np.arange(0, 8, 0.5), values, people, keep_empty=keep_empty)
        sizes = [len(set(people[bin_of(values, edges) == at])) for at in range(len(edges) + 1)]
        assert all(size >= 10 or (keep_empty and size == 0) for size in sizes)
        kept += len(edges)
    assert kept > 600


@pytest.mark.parametrize(
    ("sizes", "names"),
    [
        ({"a": 30, "b": 20, "x": 6, "y": 6}, ("a", "b", "smaller groups")),
        ({"a": 30, "b": 20, "x": 3}, ("a", "b and smaller groups")),
        ({"a": 30, "b": 20, None: 12}, ("a", "b", "no answer")),
        ({"a": 30, "x": 3}, ("a and smaller groups",)),
    ],
)
def test_small_groups_are_merged_so_that_none_is_left_to_subtraction(sizes, names):
    people = np.arange(sum(sizes.values())).repeat(5)
    column = pd.Series([name for name, size in sizes.items() for _ in range(5 * size)], name="site")
    grouping = group_column(column, people)
    assert grouping.names == names
    assert min(len(set(people[rows])) for rows in grouping.members()) >= 10


def test_numbers_are_banded_with_open_ends():
    ages = pd.Series(np.r_[np.arange(21, 60).repeat(3), 63], name="Age")
    grouping = group_column(ages, np.arange(len(ages)))
    assert grouping.names == ("under 30", "30–39", "40–49", "50 or more")
    assert np.bincount(grouping.of_row).tolist() == [27, 30, 30, 31]


def test_two_breakdowns_isolate_few_people_exactly_when_brute_force_says():
    rng, seen = np.random.default_rng(4), set()
    for _ in range(60):
        cells = rng.choice([0, 0, 0, 4, 30], (3, 3)) + 30 * np.eye(3, dtype=int)
        a, b = np.divmod(np.repeat(np.arange(9), cells.ravel()), 3)
        unions = [np.array(flags) for flags in product([False, True], repeat=3)]
        expected = any(0 < np.sum(u[a] != v[b]) < 10 for u in unions for v in unions)
        assert isolate_few(a, b, np.arange(len(a))) == expected
        seen.add(expected)
    assert seen == {False, True}
