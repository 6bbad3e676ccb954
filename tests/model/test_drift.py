from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poissa.model import Request, load_model, save_model
from poissa.model.questionnaire import Question
from poissa.training.analysis.drift import _bins, drift_reference

NUMBER = Question("x", "numeric")
CATEGORY = Question("x", "categorical", tuple("abcdefghijklmnop"))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(1, 400),
    repeats=st.integers(1, 12),
    kind=st.sampled_from(["continuous", "whole", "category", "constant"]),
    gaps=st.sampled_from([0, 0.03, 0.5, 1]),
)
def test_every_bin_holds_ten_people(seed, rows, repeats, kind, gaps):
    rng = np.random.default_rng(seed)
    people = np.arange(rows) // repeats
    values = rng.lognormal(size=rows)[people] if kind != "constant" else np.full(rows, 0.3)
    if kind in ("whole", "category"):
        values = np.minimum(np.floor(values), 15)
    values[rng.random(rows) < gaps] = np.nan
    bins = _bins(values, people, CATEGORY if kind == "category" else NUMBER)
    found = bins.assign(values)
    assert np.array_equal(bins.count(np.tile(values, 50)), 50 * bins.count(values))
    if len(bins) > 1:
        assert min(len(set(people[found == at])) for at in range(len(bins))) >= 10
        counts = bins.count(values)[:-1]
        assert bins.shares == pytest.approx(counts / counts.sum())
    assert bins.shares.sum() == pytest.approx(1)
    assert not np.isin(bins.edges, values).any()
    if 0 < bins.missing_share < 1:
        assert len(set(people[np.isnan(values)])) >= 10
        assert bins.missing_share == np.isnan(values).mean()


@pytest.mark.parametrize("ones", [15, 185])
def test_a_lopsided_yes_or_no_keeps_both_bins(ones):
    values = (np.arange(200) < ones).astype(float)
    bins = _bins(values, np.arange(200), Question("x", "binary", ("no", "yes")))
    assert bins.shares.tolist() == [(200 - ones) / 200, ones / 200]


def test_rare_and_unseen_levels_share_a_bin():
    values = np.repeat([3.0, 0, 1, 2], [50, 30, 12, 4])
    bins = _bins(values, np.arange(96), CATEGORY)
    assert bins.assign(np.array([3, 0, 1, 2, 9, np.nan])).tolist() == [0, 1, 2, 2, 2, 3]


def test_a_few_unordered_levels_are_counted_in_their_bins():
    values = np.repeat([3.0, 0, 1, 2, np.nan], [50, 30, 12, 4, 7])
    bins = _bins(values, np.arange(103), Question("x", "categorical", tuple("abcde")))
    assert bins.count(np.tile(values, 100)).tolist() == [5000, 3000, 1600, 700]


def test_the_stored_reference_matches_training_and_shows_a_shift(model, cohort, tmp_path):
    answers = model.reader.read_table(cohort)
    reference = drift_reference(model, answers, np.arange(len(cohort)))
    save_model(replace(model, drift=reference), tmp_path / "model.json")
    stored = load_model(tmp_path / "model.json").drift
    assert np.array_equal(stored.assign(answers.codes), reference.assign(answers.codes))

    def forecast_shares(frame):
        levels = model.forecast(model.reader.read_table(frame), Request()).level
        return stored.forecast.count(levels)[:-1] / len(frame)

    assert forecast_shares(cohort) == pytest.approx(stored.forecast.shares)
    assert stored.forecast.shares == pytest.approx(0.2, abs=0.03)
    assert forecast_shares(cohort.assign(pain_impairment=8))[-1] > 0.3
