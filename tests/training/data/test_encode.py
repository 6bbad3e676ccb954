"""The learned encoding: Gaussian EM, standardisation, imputation and group means."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.data.encode import gaussian_em
from poissa.training.study import make_study

COVARIANCE = np.array([[1, 0.8, 0.3], [0.8, 1, -0.1], [0.3, -0.1, 1]])


def design(frame, **fitting):
    study = make_study({"response": "days", "fitting": fitting})
    return Design(make_dataset(frame.assign(days=frame.index % 5), study), study.fitting, 0)


def gaussian_rows(count):
    return np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, count)


def test_em_finds_the_maximum_of_the_observed_likelihood():
    x = gaussian_rows(3000)
    x[x[:, 0] > 0.3, 1] = np.nan
    x[::4, 2] = np.nan
    seen = ~np.isnan(x)
    patterns = [(p, x[(seen == p).all(axis=1)][:, p]) for p in np.unique(seen, axis=0)]

    def unpack(theta):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = theta[3:]
        return theta[:3], root @ root.T

    def loss(theta):
        mean, cov = unpack(theta)
        return -sum(multivariate_normal.logpdf(v, mean[p], cov[p][:, p]).sum() for p, v in patterns)

    best = unpack(minimize(lambda theta: loss(theta) / len(x), [0, 0, 0, 1, 0, 1, 0, 0, 1]).x)
    for found, expected in zip(gaussian_em(x), best, strict=True):
        np.testing.assert_allclose(found, expected, atol=0.02)
    assert abs(np.nanmean(x[:, 1]) - best[0][1]) > 0.4


@pytest.mark.parametrize("name", ["1sd", "2sd", "1sd-nonbinary", "2sd-nonbinary"])
def test_the_four_standardisations(name):
    frame = pd.DataFrame({"x": 9 + 4 * gaussian_rows(200)[:, 0], "b": np.arange(200) % 4 // 3})
    scale = int(name[0]) * frame.std()
    if name.endswith("nonbinary"):
        scale["b"] = 1
    found = design(frame, standardisation=name).inputs(np.arange(200))
    np.testing.assert_allclose(found, (frame - frame.mean()) / scale, atol=1e-10)


def test_several_imputations_are_repeatable_draws_around_the_single_one():
    frame = pd.DataFrame(gaussian_rows(2000), columns=list("abc"))
    frame.loc[::2, "b"] = np.nan
    rows, several = np.arange(2000), design(frame, imputations=2, standardisation="1sd")
    single = design(frame, standardisation="1sd").inputs(rows)
    first, second = several.inputs(rows, 0), several.inputs(rows, 1)
    np.testing.assert_array_equal(first, several.inputs(rows, 0))
    np.testing.assert_array_equal(first != second, frame.isna())
    noise = (first - single)[::2, 1]
    assert noise.mean() == pytest.approx(0, abs=0.05)
    assert noise.var() == pytest.approx(1 / np.linalg.inv(COVARIANCE)[1, 1], rel=0.15)


def test_no_input_sets_a_few_people_apart():
    frame = pd.DataFrame(
        {"rare": ["yes"] * 9 + ["no"] * 91, "job": ["x"] * 4 + ["a", "b", "c"] * 32}
    )
    encoding = design(frame).encoding
    assert encoding.question.tolist() == [1, 1, 1]
    assert np.isnan(encoding.encode(np.array([[0.0, 3.0]]))).all()


def test_each_point_is_the_mean_of_ten_or_more_people():
    frame = pd.DataFrame({"id": np.arange(105) // 3, "x": np.arange(105) // 3 + 0.5})
    own = design(frame)
    means = own.inducing_points[:, 0] * own.encoding.scale + own.encoding.centre
    np.testing.assert_allclose(np.sort(means), [11 / 2, 11 + 12 / 2, 23 + 12 / 2])
