import numpy as np
import pytest

from poissa.model.encoding import VALUE, Encoding, missing_values
from poissa.model.nodes import Nodes, node_counts


def test_inputs_worked_by_hand():
    encoding = Encoding(
        question=np.array([0, 1, 1]),
        level=np.array([VALUE, 0, 2]),
        knee=np.array([2.0, 0, 0]),
        centre=np.array([1, 0.5, 0.25]),
        scale=np.array([2, 1, 0.5]),
        precision=np.eye(3),
        unlearned=np.array([[1, 1]]),
    )
    codes = np.array([[2 * np.sinh(3), 2], [np.nan, 0], [0, 1]])
    before = codes.copy()
    expected = np.array([[1, -0.5, 1.5], [np.nan, 0.5, -0.5], [-0.5, np.nan, np.nan]])
    np.testing.assert_allclose(encoding.encode(codes), expected)
    np.testing.assert_allclose(encoding.impute(codes), np.nan_to_num(expected))
    np.testing.assert_array_equal(codes, before)


def nodes_of_each(x, precision):
    nodes = Nodes.of(x, node_counts(x), precision)
    return np.split(nodes.x, nodes.counts.cumsum()[:-1])


@pytest.mark.parametrize("seed", range(3))
def test_gaps_and_their_nodes_follow_the_conditional_gaussian(seed):
    rng = np.random.default_rng(seed)
    covariance = np.cov(rng.normal(size=(5, 12)))
    x = np.where(rng.random((30, 5)) < 0.5, np.nan, rng.normal(size=(30, 5)))
    x[0] = np.nan
    for record, nodes in zip(x, nodes_of_each(x, np.linalg.inv(covariance)), strict=True):
        gap, seen = np.isnan(record), ~np.isnan(record)
        assert len(nodes) == gap.sum() + 1
        assert (nodes[:, seen] == record[seen]).all()
        if gap.any():
            slope = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, gap]).T
            left = covariance[gap][:, gap] - slope @ covariance[seen][:, gap]
            np.testing.assert_allclose(nodes[:, gap].mean(0), slope @ record[seen], atol=1e-10)
            np.testing.assert_allclose(np.cov(nodes[:, gap].T, ddof=0), left, atol=1e-10)


def test_rows_that_lack_the_same_inputs_get_what_each_would_alone():
    rng = np.random.default_rng(0)
    root = rng.standard_normal((12, 12))
    precision, x = root @ root.T + np.eye(12), rng.standard_normal((60, 12))
    x[:30, :6] = x[30:55, 3:9] = x[55:, 6:] = np.nan
    assert sum(len(gaps.rows) > len(gaps.covariance) for gaps in missing_values(x, precision)) == 2
    for record, nodes in zip(x, nodes_of_each(x, precision), strict=True):
        np.testing.assert_allclose(nodes, nodes_of_each(record[None], precision)[0], atol=1e-12)
