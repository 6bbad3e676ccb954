"""The hazard family on simulated people, of whom the young are absent often and the old long."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from poissa.training import fit, train

DEFAULT = "hazard/ranks+interactions"
AGES = pd.DataFrame({"age": [25, 60], "strain": 0.0, "unit": 0})


def truth(age):
    """The chance of any absence, and of each further day once absent."""
    return expit(0.3 - 0.03 * (age - 42)), 1 - 1 / (1 + np.exp(1.8 + 0.04 * (age - 42)))


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 65, rows)
    absent, goes_on = truth(age)
    days = (rng.random(rows) < absent) * rng.geometric(1 - goes_on)
    return pd.DataFrame({"age": age, "strain": rng.normal(size=rows), "days": days})


def test_it_tells_frequent_absence_from_long_absence():
    frame, (absent, goes_on) = people(6000), truth(AGES.age.to_numpy())
    hazard, ordinal = (
        fit(frame, response="days", model=name).predict(AGES, thresholds=[15])
        for name in (DEFAULT, "ordinal/linear")
    )
    assert hazard.p_any.to_numpy() == pytest.approx(absent, abs=0.04)
    assert hazard.mean_days.to_numpy() == pytest.approx(absent / (1 - goes_on), rel=0.15)
    assert hazard.p_ge_15.to_numpy() == pytest.approx(absent * goes_on**14, rel=0.2, abs=0.005)
    assert ordinal.p_ge_15[1] < 2 * ordinal.p_ge_15[0]  # the truth is over ten times


def test_with_few_rows_it_is_close_to_one_effect_for_each_predictor():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"))
    frame["days"] = rng.negative_binomial(1, 1 / (1 + np.exp(1.5 + 0.5 * frame.a)))
    model = fit(frame, response="days", model=DEFAULT)
    x = model.encoding.impute(model.reader.read_table(frame).codes)
    level, *deviations = model.components[0].latents(x).mean.std(axis=1)
    assert max(deviations) < 0.2 * level


def test_no_answer_makes_the_tail_wilder_than_the_last_band():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"strain": rng.normal(size=400)})
    frame["days"] = rng.poisson(np.exp(1 + 0.8 * frame.strain))
    model = fit(frame, response="days", model=DEFAULT, columns={"strain": {"range": [-99, 99]}})
    forecast = model.predict(pd.DataFrame({"strain": [2.0, 99.0]}))
    assert forecast.mean_days[0] < forecast.mean_days[1] < 3 * frame.days.max()


@pytest.mark.parametrize(
    "name", ["hazard/none", "hazard/matern52", "hazard/spline:ep", "hazard/linear:gaussian"]
)
def test_it_fits_under_other_structures_and_methods(name):
    frame = people(250)
    forecast = fit(frame, response="days", model=name).predict(frame)
    assert forecast.p_any.mean() == pytest.approx(np.mean(frame.days > 0), abs=0.03)
    assert forecast.mean_days.mean() == pytest.approx(frame.days.mean(), rel=0.2)


def test_each_knot_of_a_rank_curve_is_the_rounded_mean_of_ten_people():
    frame = people(100).assign(strain=np.r_[np.arange(99.0), 104.3])
    model = fit(frame, response="days", model="ordinal/ranks", predictors=["strain"])
    (knots,), encoding = model.components[0].bases[0].terms[-1].knots, model.encoding
    means = frame.strain.to_numpy().reshape(10, 10).mean(axis=1)
    assert knots == pytest.approx(((means - encoding.centre) / encoding.scale).round(2))


def test_shuffled_days_show_no_gain_though_their_shape_is_far_from_a_negative_binomial():
    gains = []
    for seed in range(4):
        frame = people(300, seed)
        heaped = np.where(frame.days > 3, 5 * np.ceil(frame.days / 5), frame.days)
        frame["days"] = np.random.default_rng(seed).permutation(heaped)
        validation = train(frame, response="days", workers=1).model.validation
        assert not validation.learned
        gains.append(validation.gain)
    assert np.mean(gains) < 0.005
