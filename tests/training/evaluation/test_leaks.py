import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from poissa.errors import InputError
from poissa.training import Study, train
from poissa.training.checking.table import check_table
from poissa.training.data.dataset import make_dataset
from poissa.training.evaluation import likely_leaks


@pytest.mark.parametrize("rows", [200, 600, 8000])
def test_leaks_are_named_and_honest_predictors_are_not(rows):
    rng = np.random.default_rng(rows)
    rate = np.exp(0.6 + 1.5 * rng.standard_normal(rows))
    last_year, days = np.minimum(rng.poisson(rate * rng.exponential(size=(2, rows))), 300)
    leaks = {
        "sick_pay": days * rng.uniform(90, 110, rows),
        "days_present": 300 - days,
        "had_a_spell": np.where((days > 0) ^ (rng.random(rows) < 0.02), "yes", "no"),
        "certificate": np.where(days > 0, rng.random(rows), np.nan),
        "long_term_benefit": np.where(days >= 10, "yes", "no"),
    }
    honest = {
        "last_year": last_year,
        "noise": rng.standard_normal(rows),
        "team": [f"team {at % (rows // 10) % 200}" for at in range(rows)],
    }
    assert 0.68 < roc_auc_score(days > 0, last_year) < 0.82
    frame = pd.DataFrame({"days": days, **leaks, **honest})
    messages = likely_leaks(make_dataset(frame, Study(response="days")))
    assert [message.split()[0] for message in messages] == list(leaks)
    assert "whether it was answered" in messages[3] and "10 or more days" in messages[4]


def test_a_leak_stops_training_until_it_is_excluded_or_named(cohort):
    frame = cohort[["absence_days", "age"]].assign(pay=cohort.absence_days * 80)
    study = Study(response="absence_days", models=["negbin/linear"], validation={"folds": 2})
    with pytest.raises(InputError, match=r"pay is a likely leak.*exclude.*predictors"):
        train(frame, study, workers=1)
    assert "pay is a likely leak" in check_table(frame, study).errors[0]
    for settings in ({"exclude": ["pay"]}, {"predictors": ["age", "Pay"]}):
        assert not check_table(frame, study.updated(**settings)).errors
        model = train(frame, study, workers=1, **settings).model
        assert ("pay" in model.questionnaire.names) == ("predictors" in settings)


def test_a_strong_history_in_a_small_table_is_no_leak():
    areas = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        takes_leave = (rng.random(150) < 0.7) ^ (rng.random((2, 150)) < 0.05)
        last_year, days = takes_leave * rng.geometric(0.15, (2, 150))
        areas.append(roc_auc_score(days > 0, last_year))
        frame = pd.DataFrame({"days": days, "last_year": last_year})
        assert not likely_leaks(make_dataset(frame, Study(response="days")))
    assert np.mean(areas) > 0.85
