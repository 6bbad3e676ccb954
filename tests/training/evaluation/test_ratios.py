"""Observed over expected, on forecasts whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from poissa.training.evaluation.evidence import gather_evidence
from poissa.training.evaluation.groups import Subgroups
from poissa.training.evaluation.ratios import RatioJudge
from poissa.training.evaluation.rows import RowScores, scored_rows

DAYS, THRESHOLDS = np.arange(367), (1, 10, 30)
# Rounded-down lognormal days at five levels of risk: half are zeros, and a few are hundreds.
CDFS = stats.norm.cdf(np.log(DAYS + 1), np.linspace(-1.2, 0.8, 5)[:, None], 1.7)
CDFS[:, -1] = 1


def simulate(people, rows_each, correlation, rng):
    """Rows whose forecasts are right, with a Gaussian copula between one person's rows."""
    person = np.arange(people).repeat(rows_each)
    risk = rng.integers(0, 5, people)[person]
    score = np.sqrt(correlation) * rng.normal(size=people)[person]
    score += np.sqrt(1 - correlation) * rng.normal(size=len(person))
    y = (CDFS[risk] < stats.norm.cdf(score)[:, None]).sum(axis=1)
    pmf = np.diff(CDFS, prepend=0)
    mean, through = pmf @ DAYS, CDFS[risk, y]
    moments = mean[risk], 0 * y, (pmf @ DAYS**2 - mean**2)[risk]
    chances = 1 - CDFS[:, np.array(THRESHOLDS) - 1][risk].T
    table = np.array([np.log(pmf[risk, y]), *moments, through - pmf[risk, y], through, *chances])
    return y, person, RowScores(table)


def evidence_of(y, person, scores, group):
    grouping = Subgroups("site", tuple(map(str, range(group.max() + 1))), group)
    rows = scored_rows(y, person, scores, None, 0)
    return gather_evidence(rows, np.ones(367), THRESHOLDS, [grouping], 0)


@pytest.mark.parametrize(
    ("people", "rows_each", "correlation", "groups"),
    [(200, 1, 0, 20), (1500, 1, 0, 4), (150, 6, 0.6, 5), (150, 4, 1, 5)],
)
def test_right_forecasts_raise_few_alarms(people, rows_each, correlation, groups):
    alarms, held = 0, []
    for seed in range(150):
        y, person, scores = simulate(people, rows_each, correlation, np.random.default_rng(seed))
        rows = scored_rows(y, person, scores, None, seed)
        judge = RatioJudge(rows, THRESHOLDS, True, 1 + groups)
        parts = [rows, *(rows.take(person % groups == group) for group in range(groups))]
        found = [judge.ratios(part, ()) for part in parts]
        alarms += any(ratio.miss for ratios in found for ratio in ratios)
        held.append([not (ratio.low > 1 or ratio.high < 1) for ratio in found[0]])
    assert alarms <= 0.05 * 150
    assert np.mean(held, axis=0).min() >= 0.92  # 95%, less two standard errors


def test_a_rare_event_gets_the_exact_poisson_interval():
    y, chance = 30 * (np.arange(20_000) < 20), np.full(20_000, 0.0005)
    scores = RowScores(np.array([*np.zeros((6, 20_000)), chance]))
    rows = scored_rows(y, np.arange(20_000), scores, None, 0)
    (found,) = RatioJudge(rows, [30], False, 1).ratios(rows, ())
    # R: poisson.test(20, 10)$conf.int
    assert (found.ratio, found.low, found.high) == pytest.approx((2, 1.22165, 3.08884), rel=1e-3)


def test_a_miss_in_one_group_is_found_there():
    y, person, scores = simulate(6000, 1, 0, np.random.default_rng(0))
    group = person % 6
    evidence = evidence_of(np.minimum(np.where(group == 2, 3 * y, y), 366), person, scores, group)
    assert {miss.group for miss in evidence.misses} - {""} == {"2"}
    assert {miss.ratio.miss for miss in evidence.misses} == {"too low"}
    days = evidence.breakdowns[0].groups[2].figures.observed_over_expected[0]
    assert days.observed == np.minimum(3 * y[group == 2], 366).sum()
    assert days.expected == pytest.approx(scores.mean_days[group == 2].sum())


@pytest.mark.parametrize("cases", [1, 9])
def test_a_small_count_is_a_miss_but_cannot_be_read_or_subtracted(cases):
    y, person, scores = simulate(6000, 1, 0, np.random.default_rng(0))
    group = person % 3
    y[group == 0] = np.minimum(y[group == 0], 29)
    y[: 3 * cases : 3] = 30
    groups = evidence_of(y, person, scores, group).breakdowns[0].groups
    ratios = [each.figures.observed_over_expected[3] for each in groups]
    assert ratios[0].miss == "too high" and np.isnan([ratios[0].observed, ratios[0].low]).all()
    assert sum(np.isnan(ratio.observed) for ratio in ratios) == 2
    assert sum(np.isnan(each.figures.thresholds[2].observed) for each in groups) == 2
