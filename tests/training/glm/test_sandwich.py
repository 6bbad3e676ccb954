"""Robust errors against textbook formulas, the jackknife and simulated coin flips."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from poissa.errors import InputError
from poissa.training.glm import fit_glms


def simulated(seed, rows=400, units=40, unit_sd=0.0, tail=0.7):
    rng = np.random.default_rng(seed)
    unit = np.arange(rows) % units
    log_rate = 1 + rng.normal(0, unit_sd, units)[unit] + rng.normal(0, tail, rows)
    columns = {"x": rng.normal(size=rows), "treated": unit % 2, "unit": unit}
    return pd.DataFrame({"days": rng.poisson(np.exp(log_rate)), **columns})


def coefficients(frame, family="poisson", predictors=("x", "treated"), **settings):
    table = fit_glms(frame, response="days", predictors=predictors, families=[family], **settings)
    return table.best.coefficients


def errors(frame, **settings):
    return np.array([c.robust_se for c in coefficients(frame, **settings)])


def test_poisson_errors_are_hc3_and_the_interval_is_the_wider():
    frame = simulated(0)
    found, x = coefficients(frame), np.column_stack([np.ones(400), frame.x, frame.treated])
    mean = np.exp(x @ [c.estimate for c in found])
    bread, residuals = np.linalg.inv(x.T * mean @ x), frame.days.to_numpy() - mean
    influence = bread @ x.T * residuals / (1 - mean * np.diag(x @ bread @ x.T))
    pooled = np.sqrt(bread.diagonal() * np.sum(residuals**2) / mean.sum())
    for c, squares, pooled_se in zip(found, influence**2, pooled, strict=True):
        se, df = np.sqrt(squares.sum()), 2 * squares.sum() ** 2 / (400 * squares.var())
        assert (c.robust_se, c.df, c.pooled_se) == pytest.approx((se, df, pooled_se), rel=1e-4)
        reach = max(stats.t.ppf(0.975, df) * se, 1.96 * pooled_se)
        assert np.subtract(c.interval(), c.estimate) == pytest.approx([-reach, reach], rel=1e-3)


@pytest.mark.parametrize("family", ["poisson", "negbin", "zip"])
def test_clustered_errors_are_near_the_jackknife(family):
    frame = simulated(1, rows=800, unit_sd=0.4)
    frame.loc[::7, "days"] = 0
    left_out = [
        [c.estimate for c in coefficients(frame[frame.unit != unit], family)] for unit in range(40)
    ]
    jackknife = np.sqrt(39 * np.var(left_out, axis=0))
    assert errors(frame, family=family, random={"unit": {}}) == pytest.approx(jackknife, rel=0.12)


def test_a_hurdles_errors_are_those_of_mancl_and_derouen():
    frame = simulated(1, rows=800, unit_sd=0.4)
    frame.loc[::7, "days"] = 0
    settings = {"predictors": ["x", "treated"], "random": {"unit": {}}}
    fit = fit_glms(frame, response="days", families=["hurdle-negbin"], **settings).best
    count, absent = fit.coefficients[3:], frame[frame.days > 0]

    def by_unit(theta):
        mean, r = np.exp(theta[0] + absent[["x", "treated"]] @ theta[1:3]), np.exp(theta[3])
        days = stats.nbinom(r, r / (r + mean))
        return np.bincount(absent.unit, days.logpmf(absent.days) - days.logsf(0))

    def derivative(function):
        return lambda t: (
            np.array([function(t + h) - function(t - h) for h in np.eye(4) / 2e3]) * 1e3
        )

    theta = np.array([*(c.estimate for c in count), np.log(fit.dispersion)])
    scores, hessians = derivative(by_unit)(theta).T, derivative(derivative(by_unit))(theta).T
    steps = np.linalg.solve(hessians.sum(axis=0) - hessians, scores[..., None])[:, :3, 0]
    assert [c.robust_se for c in count] == pytest.approx(np.linalg.norm(steps, axis=0), rel=0.03)


def test_copies_of_a_person_add_nothing():
    frame = simulated(2).assign(person=range(400))
    copies = pd.concat([frame] * 3, ignore_index=True)
    assert errors(copies, id="person") == pytest.approx(errors(frame), rel=1e-4)


def test_nested_and_crossed_groups():
    frame = simulated(3, unit_sd=0.5).assign(team=np.arange(400) % 80, year=np.arange(400) // 40)
    frame.loc[::9, "x"] = np.nan
    unit, year, rows = (errors(frame, random=by) for by in ({"unit": {}}, {"year": {}}, {}))
    nested = errors(frame, random={"unit": {}, "team": {}})
    assert nested[2] == pytest.approx(unit[2]) and unit[2] > 1.5 * rows[2]
    assert errors(frame.dropna(), random={"unit": {}}) == pytest.approx(unit)
    two_way = np.max([unit**2 + year**2 - rows**2, unit**2, year**2], axis=0)
    assert errors(frame, random={"unit": {}, "year": {}}) ** 2 == pytest.approx(two_way)


@pytest.mark.parametrize(
    ("design", "random"), [({"tail": 1.6}, {}), ({"units": 12, "unit_sd": 0.5}, {"unit": {}})]
)
def test_coin_flips_find_little(design, random):
    runs = [
        coefficients(simulated(seed, **design), predictors=["treated"], random=random)[1]
        for seed in range(150)
    ]
    assert np.mean([np.prod(c.interval()) > 0 for c in runs]) <= 0.08
    assert np.mean([abs(c.estimate) > 1.96 * c.se for c in runs]) > 0.3


@pytest.mark.parametrize(
    ("random", "cause"),
    [
        ({"unit": {"slopes": ["x"]}}, "random.unit.slopes: glm only clusters"),
        ({"treated": {}}, "cannot also be a predictor"),
        ({"site": {}}, "at least two groups"),
        ({"days": {}}, "is the response"),
        ({"absent": {}}, "absent"),
    ],
)
def test_what_cannot_act_is_refused(random, cause):
    with pytest.raises(InputError, match=cause):
        coefficients(simulated(0).assign(site="a"), random=random)
