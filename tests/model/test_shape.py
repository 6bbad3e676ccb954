import numpy as np
import pytest
from scipy.stats import entropy, nbinom

from poissa.model.families.shape import learn_shape

SMOOTH = nbinom.pmf(np.arange(367), 0.4, 0.06)


def shape_of(days, people=None):
    return learn_shape(np.asarray(days), np.arange(len(days)) if people is None else people, 0, 366)


def bump(pmf, day):
    return pmf[day] / np.sqrt(pmf[day - 1] * pmf[day + 1])


@pytest.fixture
def days():
    return np.random.default_rng(0).choice(367, 2000, p=SMOOTH / SMOOTH.sum())


def test_smooth_counts_stay_smooth(days):
    pmf = shape_of(days)
    assert pmf.sum() == pytest.approx(1)
    assert pmf.min() > 0
    assert entropy(SMOOTH, pmf) < 0.005


def test_rounding_is_learned_even_for_round_days_that_no_one_has(days):
    rounded = np.where((days > 7) & (np.arange(len(days)) % 5 > 0), np.rint(days / 5) * 5, days)
    assert 200 not in rounded
    pmf = shape_of(rounded.astype(int))
    assert min(bump(pmf, 10), bump(pmf, 200)) > 5


def test_a_heap_needs_ten_people_not_ten_rows(days):
    days = np.append(days[days != 83], [83] * 40)
    one_person = np.minimum(np.arange(len(days)), len(days) - 40)
    assert bump(shape_of(days), 83) > 5
    smoothed = shape_of(days, one_person)
    assert bump(smoothed, 83) == pytest.approx(bump(smoothed, 97), rel=0.1)
